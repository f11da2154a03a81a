/* Streams, events and captured models. A NULL stream is the device's default one. */
#include "stand_in_acl.h"

#include <pthread.h>
#include <stdlib.h>

enum { FOR_STREAMS = 1, FOR_HOST = 2, MAX_TASKS = 256 };

typedef struct acl_model {
    stand_in_task tasks[MAX_TASKS];
    int count;
} acl_model;

typedef struct acl_stream {
    struct acl_stream *next;
    stand_in_stream *queue;
    void *context;
    _Atomic(acl_model *) capture;
    bool has_unjoined_work; /* captured since its last event */
} acl_stream;

typedef struct acl_event {
    stand_in_event *mark;
    uint32_t flags;
    int device;
    bool recorded;
    acl_model *capture; /* of its last record */
} acl_event;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static acl_stream *streams;
static atomic_int live_handles;

int stand_in_acl_live_handles(void)
{
    return live_handles;
}

/* ---- Streams ---- */

bool stand_in_acl_owns(void *stream)
{
    pthread_mutex_lock(&lock);
    acl_stream *found = streams;
    while (found && found != stream)
        found = found->next;
    bool owned = found && found->context == stand_in_acl_context();
    pthread_mutex_unlock(&lock);
    return owned;
}

static int enter_with(const char *function, void *stream)
{
    int error = stand_in_acl_enter(function);
    if (!error && stream && !stand_in_acl_owns(stream))
        return stand_in_acl_refuse(ACL_STREAM_NOT_IN_CONTEXT, function, "the stream is not of this context");
    return error;
}

static stand_in_stream *queue_of(const acl_stream *stream)
{
    return stream ? stream->queue : stand_in_default_stream(STAND_IN_FIRST_NPU + stand_in_acl_device());
}

static acl_model *capture_of(const acl_stream *stream)
{
    return stream ? stream->capture : NULL;
}

bool stand_in_acl_is_captured(void *stream)
{
    return capture_of(stream) != NULL;
}

void stand_in_acl_launch(void *stream, stand_in_task task)
{
    acl_model *model = capture_of(stream);
    if (!model) {
        stand_in_enqueue(queue_of(stream), task);
        return;
    }
    if (model->count == MAX_TASKS)
        abort();
    model->tasks[model->count++] = task;
    ((acl_stream *)stream)->has_unjoined_work = true;
}

int aclrtCreateStream(void **stream)
{
    int error = stand_in_acl_enter(__func__);
    if (error)
        return error;
    acl_stream *made = *stream = stand_in_new(sizeof *made);
    made->queue = stand_in_stream_create(STAND_IN_FIRST_NPU + stand_in_acl_device());
    made->context = stand_in_acl_context();
    pthread_mutex_lock(&lock);
    made->next = streams;
    streams = made;
    pthread_mutex_unlock(&lock);
    live_handles++;
    return 0;
}

/* As the real one, it waits for what is queued. */
int aclrtDestroyStream(void *stream)
{
    int error = stream ? enter_with(__func__, stream) : ACL_BAD_PARAMETER;
    if (error)
        return error;
    acl_stream *doomed = stream, **link = &streams;
    stand_in_stream_synchronize(doomed->queue);
    pthread_mutex_lock(&lock);
    while (*link != doomed)
        link = &(*link)->next;
    *link = doomed->next;
    pthread_mutex_unlock(&lock);
    stand_in_stream_destroy(doomed->queue);
    free(doomed);
    live_handles--;
    return 0;
}

int aclrtSynchronizeStream(void *stream)
{
    int error = enter_with(__func__, stream);
    if (!error && capture_of(stream))
        return stand_in_acl_refuse(ACL_BAD_PARAMETER, __func__, "the stream is being captured");
    return error ? error : stand_in_stream_synchronize(queue_of(stream));
}

/* ---- Events ---- */

int aclrtCreateEventExWithFlag(void **event, uint32_t flags)
{
    int error = stand_in_acl_enter(__func__);
    if (error)
        return error;
    if (!(flags & (FOR_STREAMS | FOR_HOST)))
        return stand_in_acl_refuse(ACL_BAD_PARAMETER, __func__, "the flags give the event no use");
    acl_event *made = *event = stand_in_new(sizeof *made);
    *made = (acl_event){.mark = stand_in_event_create(), .flags = flags, .device = stand_in_acl_device()};
    live_handles++;
    return 0;
}

int aclrtDestroyEvent(void *event)
{
    int error = event ? stand_in_acl_enter(__func__) : ACL_BAD_PARAMETER;
    if (error)
        return error;
    stand_in_event_destroy(((acl_event *)event)->mark);
    free(event);
    live_handles--;
    return 0;
}

int aclrtRecordEvent(void *event, void *stream)
{
    acl_event *self = event;
    int error = enter_with(__func__, stream);
    if (error)
        return error;
    if (self->device != stand_in_acl_device())
        return stand_in_acl_refuse(ACL_BAD_PARAMETER, __func__, "the event is of another device");
    self->recorded = true;
    if ((self->capture = capture_of(stream)))
        ((acl_stream *)stream)->has_unjoined_work = false;
    else
        stand_in_event_record(self->mark, queue_of(stream));
    return 0;
}

int aclrtQueryEventStatus(void *event, int *status)
{
    const acl_event *self = event;
    int error = stand_in_acl_enter(__func__);
    if (!error && self->capture)
        return stand_in_acl_refuse(ACL_BAD_PARAMETER, __func__, "the event was recorded in a capture");
    *status = self->recorded && stand_in_event_is_done(self->mark) && !stand_in_event_error(self->mark);
    return error;
}

int aclrtStreamWaitEvent(void *stream, void *event)
{
    const acl_event *self = event;
    int error = enter_with(__func__, stream);
    if (error)
        return error;
    if (!(self->flags & FOR_STREAMS) || !self->recorded || self->device != stand_in_acl_device())
        return stand_in_acl_refuse(ACL_BAD_PARAMETER, __func__, "no stream here can wait for this event");
    if (capture_of(stream) ? capture_of(stream) != self->capture : self->capture && !stream)
        return stand_in_acl_refuse(ACL_BAD_PARAMETER, __func__, "the wait crosses the edge of a capture");
    if (self->capture)
        ((acl_stream *)stream)->capture = self->capture;
    else
        stand_in_stream_wait(queue_of(stream), self->mark);
    return 0;
}

/* ---- Capture ---- */

int aclmdlRICaptureBegin(void *stream, int mode)
{
    (void)mode;
    int error = stream ? enter_with(__func__, stream) : ACL_BAD_PARAMETER;
    if (!error)
        ((acl_stream *)stream)->capture = stand_in_new(sizeof(acl_model));
    return error;
}

int aclmdlRICaptureGetInfo(void *stream, int *status, void **model)
{
    if (!stand_in_acl_owns(stream))
        return ACL_STREAM_NOT_IN_CONTEXT;
    *model = capture_of(stream);
    *status = *model != NULL;
    return 0;
}

int aclmdlRICaptureEnd(void *stream, void **model)
{
    int error = enter_with(__func__, stream);
    if (error || !(*model = capture_of(stream)))
        return error ? error : ACL_BAD_PARAMETER;
    bool joined = true;
    pthread_mutex_lock(&lock);
    for (acl_stream *each = streams; each; each = each->next) {
        if (each->capture != *model)
            continue;
        joined &= each == stream || !each->has_unjoined_work;
        each->capture = NULL;
        each->has_unjoined_work = false;
    }
    pthread_mutex_unlock(&lock);
    return joined ? 0 : stand_in_acl_refuse(ACL_BAD_PARAMETER, __func__, "a stream has not joined again");
}

int aclmdlRIExecuteAsync(void *model, void *stream)
{
    const acl_model *self = model;
    int error = enter_with(__func__, stream);
    for (int i = 0; !error && i < self->count; i++)
        stand_in_enqueue(queue_of(stream),
                         (stand_in_task){self->tasks[i].run, NULL, self->tasks[i].argument});
    return error;
}

int aclmdlRIDestroy(void *model)
{
    acl_model *self = model;
    for (int i = 0; i < self->count; i++)
        self->tasks[i].drop(self->tasks[i].argument);
    free(self);
    return 0;
}
