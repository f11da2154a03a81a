/* HOCKET_TRACE: the timeline of one rank of one job. Calls only queue events. A thread of the trace's own
 * writes them out, so that a disk that stops answering costs events and not the job. */
#ifndef HK_TRACE_H
#define HK_TRACE_H

#include "engine/trace_event.h"

#include <hocket.h>

typedef struct hk_trace hk_trace;

hocket_status hk_trace_open(const char *path, hk_time timeout, hk_trace **trace);
/* Before the first event. */
void hk_trace_introduce(hk_trace *self, const hk_record_head *head);
/* Returns a ticket for hk_trace_end. */
uint64_t hk_trace_begin(hk_trace *self, const hk_trace_event *event);
void hk_trace_end(hk_trace *self, uint64_t ticket, const hk_trace_event *event);
/* These two wait a short while for what is queued to reach the file. */
void hk_trace_flush(hk_trace *self);
void hk_trace_close(hk_trace *self);

#endif
