/* The flight recorder: keeps a communicator's recent calls where `hocket status` can see them, and leaves
 * them in a file if it fails. All but opening and freeing needs the communicator's lock.
 *
 * A blocking call is entered only once it has to wait, or else as it ends. A short one costs one coarse time
 * stamp and a cache line of stores. */
#ifndef HK_RECORDER_H
#define HK_RECORDER_H

#include "base/error.h"
#include "base/settings.h"
#include "engine/record.h"
#include "engine/request.h"

#include <string.h>

/* What the communicators that stem from one hocket_init share. */
typedef struct hk_recorder_job hk_recorder_job;

typedef struct hk_recorder {
    hk_record *record;
    int slot;
    unsigned cursor;
    unsigned pinned; /* entries of unfinished or failed calls, which newer ones do not replace */
    struct hk_trace *trace;
    hk_recorder_job *job; /* NULL until it is published */
} hk_recorder;

enum { HK_MOST_PINNED = 96 };

/* For hocket_init, before it waits for anything. Free it even if this fails. */
hocket_status hk_recorder_open_start_up(hk_recorder *self, const hk_settings *settings,
                                        const hocket_config *config);
/* Once a store has handed this process its rank. */
void hk_recorder_set_rank(hk_recorder *self, int rank);
/* For a new communicator. It stays hidden, and writes no file, until it is published. */
hocket_status hk_recorder_open(hk_recorder *self);
/* `parent` is the recorder of the start-up or communicator that made this one, by the function `made_by`. */
void hk_recorder_publish(hocket_comm *comm, const hk_recorder *parent, const char *made_by);
/* After its requests have ended with a failure that the ranks share. */
void hk_recorder_fail(hocket_comm *comm, const hk_failure *failure);
/* After the last request has ended. */
void hk_recorder_close(hk_recorder *self);
void hk_recorder_free(hk_recorder *self);

void hk_recorder_start_timed(hk_recorder *self, hocket_request *request);
void hk_recorder_end_timed(hk_recorder *self, hocket_request *request, hocket_status status);

/* Sets all but the serial and the times. */
static inline void hk_recorder_describe(hk_recorded_call *entry, const hocket_request *request)
{
    const hk_call *call = &request->call;
    entry->number = request->number;
    entry->count = call->count;
    entry->root = call->root;
    entry->tag = call->kind == HK_SEND || call->kind == HK_RECV ? request->transfer.tag : 0;
    entry->kind = call->kind;
    entry->dtype = call->dtype;
    entry->op = call->op;
    entry->flags = (request->on_heap ? HK_CALL_NONBLOCKING : 0) | (call->label ? HK_CALL_LABELLED : 0);
    entry->state = HK_CALL_UNFINISHED;
    if (call->label)
        memccpy(entry->label, call->label, '\0', sizeof entry->label);
}

static inline void hk_recorder_count(hk_recorder *self, hocket_request *request)
{
    hk_record_head *head = &self->record->head;
    request->mark.began = hk_coarse_now();
    request->mark.serial = ++head->calls;
    head->unfinished++;
    if (request->number)
        head->started = request->number;
}

/* Gives a request an entry, unless it has one or there is none to give. */
static inline void hk_recorder_enter(hk_recorder *self, hocket_request *request)
{
    if (request->mark.entry)
        return;
    if (!request->mark.serial)
        hk_recorder_count(self, request);
    if (__builtin_expect(self->pinned == HK_MOST_PINNED, 0))
        return;
    hk_recorded_call *entry;
    do
        entry = &self->record->calls[self->cursor++ % HK_RECORD_CALLS];
    while (__builtin_expect(self->pinned && entry->state != HK_CALL_FINISHED, 0));
    self->pinned++;
    request->mark.entry = entry;
    __atomic_store_n(&entry->serial, 0, __ATOMIC_RELAXED);
    __atomic_thread_fence(__ATOMIC_RELEASE);
    hk_recorder_describe(entry, request);
    entry->began = entry->ended = request->mark.began;
    __atomic_store_n(&entry->serial, request->mark.serial, __ATOMIC_RELEASE);
}

/* A request has been accepted, and has its number. */
static inline void hk_recorder_start(hk_recorder *self, hocket_request *request)
{
    if (request->on_heap | (self->trace != NULL))
        hk_recorder_start_timed(self, request);
}

/* A thread waits for it, or polls it. */
static inline void hk_recorder_await(hk_recorder *self, hocket_request *request)
{
    hk_recorder_enter(self, request);
    request->mark.timed = true;
    if (request->mark.entry)
        request->mark.entry->flags |= HK_CALL_AWAITED;
}

static inline void hk_recorder_end(hk_recorder *self, hocket_request *request, hocket_status status)
{
    hk_recorder_enter(self, request);
    if (request->mark.timed || status)
        hk_recorder_end_timed(self, request, status);
    hk_record_head *head = &self->record->head;
    head->unfinished--;
    if (request->number && !status)
        head->finished = request->number;
    if (request->mark.entry) {
        __atomic_store_n(&request->mark.entry->state, status ? HK_CALL_FAILED : HK_CALL_FINISHED,
                         __ATOMIC_RELEASE);
        self->pinned -= !status;
    }
}

#endif
