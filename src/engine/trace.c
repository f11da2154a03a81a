#include "engine/trace.h"

#include "base/descriptor.h"
#include "base/list.h"
#include "base/log.h"
#include "base/thread.h"
#include "engine/trace_file.h"

#include <errno.h>
#include <limits.h>
#include <stdlib.h>

#define WRITTEN_WITHIN (100 * HK_MILLISECOND)
#define PATIENCE_IN_A_CALL (500 * HK_MILLISECOND)
#define PATIENCE_AT_THE_END (5 * HK_SECOND)
enum { QUEUE_EVENTS = 4096 };

struct hk_trace {
    hk_list link;
    pthread_t writer;
    char path[PATH_MAX];

    pthread_mutex_t mutex;
    pthread_cond_t changed;
    /* Guarded by the mutex. Tickets count events from 1; the queue holds those after `taken`. */
    uint64_t queued, taken, written, lost;
    hk_trace_event *queue;
    bool opened, urgent, closing, ended, abandoned;
    bool overdue; /* somebody has waited for the writer in vain, so nobody does until it moves */
    hk_failure failure;
    hk_record_head head;

    /* The writer's own. */
    hk_trace_file file;
    hk_time utc_offset;
    hk_trace_event queues[2][QUEUE_EVENTS];
    char lines[1 << 18];
};

/* For a program that exits without destroying its communicators. */
static pthread_mutex_t registry = PTHREAD_MUTEX_INITIALIZER;
static hk_list open_traces = {&open_traces, &open_traces};

static void forget_in_child(void)
{
    registry = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    hk_list_init(&open_traces);
}

static void watch_forks(void)
{
    pthread_atfork(NULL, NULL, forget_in_child);
}

/* Returns false once the deadline has passed. */
static bool await_change(hk_trace *self, hk_time deadline)
{
    struct timespec until = hk_to_timespec(deadline);
    return pthread_cond_clockwait(&self->changed, &self->mutex, CLOCK_MONOTONIC, &until) != ETIMEDOUT;
}

/* ---- The writer ---- */

static hocket_status write_out(hk_trace *self, const hk_trace_event *events, size_t count, bool first,
                               uint64_t lost)
{
    hk_trace_track track = {hk_trace_process_of(&self->head), self->utc_offset - self->file.base};
    hk_text text = hk_text_start(self->lines, sizeof self->lines);
    if (first)
        hk_trace_add_name(&text, &self->head);
    if (lost)
        hk_trace_add_loss(&text, &track, lost);
    hocket_status status = HOCKET_OK;
    for (size_t i = 0; i <= count && !status; i++) {
        if (i < count)
            hk_trace_add_event(&text, &track, &events[i]);
        if (i == count || text.capacity - text.length <= (size_t)2 * HK_TRACE_LONGEST_LINE) {
            status = hk_trace_file_add(&self->file, text.data, text.length);
            text.length = 0;
        }
    }
    return status;
}

/* With the mutex. Returns false once there will be nothing more to write. */
static bool await_events(hk_trace *self)
{
    while (self->queued == self->taken && !self->closing)
        pthread_cond_wait(&self->changed, &self->mutex);
    for (hk_time due = hk_now() + WRITTEN_WITHIN; !self->urgent && !self->closing && await_change(self, due);)
        continue;
    self->urgent = false;
    return self->queued != self->taken;
}

/* With the mutex, which it lets go of while it writes. */
static hocket_status write_queue(hk_trace *self)
{
    const hk_trace_event *events = self->queue;
    uint64_t count = self->queued - self->taken, lost = self->lost;
    bool first = !self->taken;
    self->queue = self->queues[events == self->queues[0]];
    self->taken = self->queued;
    self->lost = 0;
    self->overdue = false;
    pthread_cond_broadcast(&self->changed);
    pthread_mutex_unlock(&self->mutex);
    hocket_status status = write_out(self, events, count, first, lost);
    pthread_mutex_lock(&self->mutex);
    self->written = self->taken;
    pthread_cond_broadcast(&self->changed);
    return status;
}

static void *run_writer(void *argument)
{
    hk_trace *self = argument;
    hocket_status refusal = hk_trace_file_open(&self->file, self->path);
    pthread_mutex_lock(&self->mutex);
    self->failure = *hk_last_failure();
    self->opened = true;
    pthread_cond_broadcast(&self->changed);
    pthread_mutex_unlock(&self->mutex);

    hocket_status status = refusal ? refusal : hk_trace_file_add(&self->file, "", 0);
    pthread_mutex_lock(&self->mutex);
    while (!status && await_events(self))
        status = write_queue(self);
    pthread_mutex_unlock(&self->mutex);
    if (status && !refusal)
        hk_log(HK_LOG_WARN, -1, "tracing stops, because HOCKET_TRACE names %s, which %s", self->path,
               hk_last_failure()->text);
    hk_descriptor_close(&self->file.descriptor);

    pthread_mutex_lock(&self->mutex);
    self->ended = true;
    bool abandoned = self->abandoned;
    pthread_cond_broadcast(&self->changed);
    pthread_mutex_unlock(&self->mutex);
    if (abandoned)
        free(self);
    return NULL;
}

/* ---- Its clients ---- */

/* With the mutex: waits until `*progress` reaches `goal`, or the writer has ended or is overdue. */
static void await_writer(hk_trace *self, const uint64_t *progress, uint64_t goal, hk_time patience)
{
    if (*progress >= goal || self->ended || self->overdue)
        return;
    self->urgent = true;
    pthread_cond_broadcast(&self->changed);
    for (hk_time deadline = hk_now() + patience; *progress < goal && !self->ended && !self->overdue;)
        self->overdue = !await_change(self, deadline) && *progress < goal;
}

/* With the mutex. Returns its ticket, or 0 if there is no room for it. */
static uint64_t enqueue(hk_trace *self, const hk_trace_event *event)
{
    while (self->queued - self->taken == QUEUE_EVENTS && !self->ended && !self->overdue)
        await_writer(self, &self->taken, self->queued, PATIENCE_IN_A_CALL);
    if (self->queued - self->taken == QUEUE_EVENTS) {
        if (!self->lost++ && !self->ended)
            hk_log(HK_LOG_WARN, self->head.job_rank, "%s is slow to take the trace, so calls are left out",
                   self->path);
        return 0;
    }
    if (self->queued == self->taken)
        pthread_cond_broadcast(&self->changed);
    self->queue[self->queued - self->taken] = *event;
    return ++self->queued;
}

uint64_t hk_trace_begin(hk_trace *self, const hk_trace_event *event)
{
    pthread_mutex_lock(&self->mutex);
    uint64_t ticket = enqueue(self, event);
    if (ticket)
        self->queue[ticket - 1 - self->taken].call.began = hk_now(); /* after any wait for room */
    pthread_mutex_unlock(&self->mutex);
    return ticket;
}

void hk_trace_end(hk_trace *self, uint64_t ticket, const hk_trace_event *event)
{
    pthread_mutex_lock(&self->mutex);
    if (ticket > self->taken) {
        hk_trace_event *begun = &self->queue[ticket - 1 - self->taken];
        begun->parts |= HK_EVENT_ENDS;
        begun->call.ended = event->call.ended;
        begun->status = event->status;
    } else if (ticket) {
        enqueue(self, event);
    }
    pthread_mutex_unlock(&self->mutex);
}

void hk_trace_introduce(hk_trace *self, const hk_record_head *head)
{
    pthread_mutex_lock(&self->mutex);
    self->head = *head;
    pthread_mutex_unlock(&self->mutex);
}

static void flush(hk_trace *self, hk_time patience)
{
    pthread_mutex_lock(&self->mutex);
    await_writer(self, &self->written, self->queued, patience);
    pthread_mutex_unlock(&self->mutex);
}

void hk_trace_flush(hk_trace *self)
{
    flush(self, PATIENCE_IN_A_CALL);
}

__attribute__((destructor)) static void flush_at_exit(void)
{
    pthread_mutex_lock(&registry);
    HK_LIST_EACH(link, &open_traces)
        flush(HK_ITEM(link, hk_trace, link), PATIENCE_AT_THE_END);
    pthread_mutex_unlock(&registry);
}

void hk_trace_close(hk_trace *self)
{
    pthread_mutex_lock(&registry);
    hk_list_remove(&self->link);
    pthread_mutex_unlock(&registry);
    pthread_t writer = self->writer;
    pthread_mutex_lock(&self->mutex);
    self->closing = true;
    pthread_cond_broadcast(&self->changed);
    for (hk_time deadline = hk_now() + PATIENCE_AT_THE_END;
         self->opened && !self->ended && await_change(self, deadline);)
        continue;
    bool ended = self->ended;
    self->abandoned = !ended;
    if (!ended && self->opened)
        hk_log(HK_LOG_WARN, -1, "%s is slow to take the trace, so its end may be missing", self->path);
    pthread_mutex_unlock(&self->mutex);
    if (ended) {
        pthread_join(writer, NULL);
        free(self);
    } else {
        pthread_detach(writer);
    }
}

/* All ranks of a host must come to the same figure, so a reading that was interrupted is of no use. */
static hk_time measure_utc_offset(void)
{
    hk_time offset = 0, least_doubt = HK_FOREVER;
    for (int i = 0; i < 8; i++) {
        hk_time before = hk_now(), utc = hk_now_utc(), doubt = hk_now() - before;
        if (doubt < least_doubt) {
            least_doubt = doubt;
            offset = utc - before - doubt / 2;
        }
    }
    return offset;
}

static hocket_status await_opening(hk_trace *self, hk_time timeout)
{
    hk_time deadline = hk_now() + hk_earlier(timeout + HK_SECOND, 30 * HK_SECOND);
    pthread_mutex_lock(&self->mutex);
    while (!self->opened && await_change(self, deadline))
        continue;
    hocket_status status = !self->opened               ? hk_fail(HOCKET_ERR_TIMEOUT, "does not open in time")
                           : self->failure.data.status ? hk_failure_adopt(&self->failure)
                                                       : HOCKET_OK;
    pthread_mutex_unlock(&self->mutex);
    return status ? hk_failure_prefix("HOCKET_TRACE names %s, which ", self->path) : HOCKET_OK;
}

hocket_status hk_trace_open(const char *path, hk_time timeout, hk_trace **trace)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, watch_forks);
    hk_trace *self = calloc(1, sizeof *self);
    if (!self)
        return hk_fail_errno("cannot allocate memory");
    hk_text_copy(self->path, sizeof self->path, path);
    self->mutex = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    self->changed = (pthread_cond_t)PTHREAD_COND_INITIALIZER;
    self->queue = self->queues[0];
    self->utc_offset = measure_utc_offset();
    if ((errno = hk_thread_start(&self->writer, run_writer, self)) != 0) {
        hocket_status status = hk_fail_errno("cannot start a thread for HOCKET_TRACE");
        free(self);
        return status;
    }
    pthread_setname_np(self->writer, "hocket trace");
    pthread_mutex_lock(&registry);
    hk_list_append(&open_traces, &self->link);
    pthread_mutex_unlock(&registry);
    hocket_status status = await_opening(self, timeout);
    if (status)
        hk_trace_close(self);
    else
        *trace = self;
    return status;
}
