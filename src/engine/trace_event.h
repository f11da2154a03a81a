/* What the trace shows of a call, and its JSON. */
#ifndef HK_TRACE_EVENT_H
#define HK_TRACE_EVENT_H

#include "base/clock.h"
#include "base/text.h"
#include "engine/record.h"

/* A call that ends before it is written out is one event. Otherwise its beginning is written first, so that
 * the trace of a job that hangs shows where. */
enum { HK_EVENT_BEGINS = 1, HK_EVENT_ENDS = 2 };

typedef struct hk_trace_event {
    hk_recorded_call call; /* with exact times */
    uint64_t group;
    int32_t thread;
    uint8_t parts, status;
} hk_trace_event;

/* Where one rank's events go in the timeline. */
typedef struct hk_trace_track {
    int process;    /* made up, because pids repeat between hosts, and one process may be in several jobs */
    hk_time offset; /* from the monotonic clock to the file's */
} hk_trace_track;

int hk_trace_process_of(const hk_record_head *head);
/* Each adds at most two lines, as engine/trace_file.h takes them. */
void hk_trace_add_name(hk_text *text, const hk_record_head *head);
void hk_trace_add_event(hk_text *text, const hk_trace_track *track, const hk_trace_event *event);
void hk_trace_add_loss(hk_text *text, const hk_trace_track *track, uint64_t lost_events);

#endif
