/* Stream capture. A graph is its tasks in the order of capture, which is one of the orders that CUDA allows.
 */
#include "parts.h"

#include <pthread.h>
#include <stdlib.h>

#define MAX_JOINED 16

struct CUgraph_st {
    atomic_int holders; /* its handle, its instances, and their launches */
    stand_in_task *tasks;
    size_t count;
};

typedef struct capture {
    struct capture *next;
    uint64_t number;
    pthread_t thread;
    enum cudaStreamCaptureMode mode;
    bool spoiled;
    stand_in_stream *streams[MAX_JOINED]; /* it began on the first */
    int stream_count;
    cudaGraph_t graph;
} capture;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static capture *captures;
static _Thread_local enum cudaStreamCaptureMode thread_mode = cudaStreamCaptureModeGlobal;

static capture *numbered(uint64_t number)
{
    capture *each = captures;
    while (each && each->number != number)
        each = each->next;
    return each;
}

static capture *holding(const stand_in_stream *stream)
{
    for (capture *each = captures; each; each = each->next)
        for (int i = 0; i < each->stream_count; i++)
            if (each->streams[i] == stream)
                return each;
    return NULL;
}

bool breaks_capture(const char *function)
{
    bool breaks = false;
    pthread_mutex_lock(&lock);
    for (capture *each = captures; each && thread_mode != cudaStreamCaptureModeRelaxed; each = each->next) {
        if (pthread_equal(each->thread, pthread_self())
                ? each->mode != cudaStreamCaptureModeRelaxed
                : each->mode == cudaStreamCaptureModeGlobal && thread_mode == cudaStreamCaptureModeGlobal)
            breaks = each->spoiled = true;
    }
    pthread_mutex_unlock(&lock);
    if (breaks)
        stand_in_misuse("%s: called during a capture", function);
    return breaks;
}

static bool touches_capture(int device, bool spoil)
{
    bool touches = false;
    pthread_mutex_lock(&lock);
    for (capture *each = captures; each; each = each->next) {
        if (is_blocking(each->streams[0]) && stand_in_stream_device(each->streams[0]) == device) {
            touches = true;
            each->spoiled |= spoil;
        }
    }
    pthread_mutex_unlock(&lock);
    return touches;
}

bool default_stream_breaks_capture(int device)
{
    return touches_capture(device, true);
}

uint64_t capture_of(const stand_in_stream *stream)
{
    pthread_mutex_lock(&lock);
    const capture *found = holding(stream);
    uint64_t number = found ? found->number : 0;
    pthread_mutex_unlock(&lock);
    return number;
}

void spoil_capture(uint64_t number)
{
    pthread_mutex_lock(&lock);
    capture *found = numbered(number);
    if (found)
        found->spoiled = true;
    pthread_mutex_unlock(&lock);
}

bool join_capture(uint64_t number, stand_in_stream *stream)
{
    pthread_mutex_lock(&lock);
    capture *found = numbered(number);
    bool joins = found && found->stream_count < MAX_JOINED;
    if (joins)
        found->streams[found->stream_count++] = stream;
    pthread_mutex_unlock(&lock);
    return joins;
}

cudaError_t capture_task(uint64_t number, stand_in_task task)
{
    pthread_mutex_lock(&lock);
    capture *found = numbered(number);
    bool taken = found && !found->spoiled;
    if (taken) {
        cudaGraph_t graph = found->graph;
        stand_in_task *tasks = realloc(graph->tasks, sizeof task * (graph->count + 1));
        if (!tasks)
            abort();
        graph->tasks = tasks;
        graph->tasks[graph->count++] = task;
    }
    pthread_mutex_unlock(&lock);
    return taken ? cudaSuccess : fail(cudaErrorStreamCaptureInvalidated);
}

cudaError_t cudaThreadExchangeStreamCaptureMode(enum cudaStreamCaptureMode *mode)
{
    ENTER();
    enum cudaStreamCaptureMode earlier = thread_mode;
    thread_mode = *mode;
    *mode = earlier;
    return cudaSuccess;
}

cudaError_t cudaStreamIsCapturing(cudaStream_t stream, enum cudaStreamCaptureStatus *pCaptureStatus)
{
    ENTER();
    const stand_in_stream *asked = stream_of(stream);
    if (!asked)
        return refuse(cudaErrorInvalidResourceHandle, __func__, "this is no live stream");
    if (is_default(stream) && touches_capture(current_device(), false))
        return fail(cudaErrorStreamCaptureImplicit);
    pthread_mutex_lock(&lock);
    const capture *found = holding(asked);
    *pCaptureStatus = !found           ? cudaStreamCaptureStatusNone
                      : found->spoiled ? cudaStreamCaptureStatusInvalidated
                                       : cudaStreamCaptureStatusActive;
    pthread_mutex_unlock(&lock);
    return cudaSuccess;
}

cudaError_t cudaStreamBeginCapture(cudaStream_t stream, enum cudaStreamCaptureMode mode)
{
    ENTER();
    static uint64_t begun;
    stand_in_stream *origin = stream_of(stream);
    if (is_default(stream) || !origin)
        return refuse(cudaErrorStreamCaptureUnsupported, __func__, "this stream cannot be captured");
    if (capture_of(origin))
        return refuse(cudaErrorIllegalState, __func__, "the stream is already being captured");
    cudaGraph_t graph = stand_in_new(sizeof *graph);
    graph->holders = 1;
    capture *added = stand_in_new(sizeof *added);
    pthread_mutex_lock(&lock);
    *added = (capture){captures, ++begun, pthread_self(), mode, false, {origin}, 1, graph};
    captures = added;
    pthread_mutex_unlock(&lock);
    return cudaSuccess;
}

static void release_graph(void *argument)
{
    cudaGraph_t graph = argument;
    if (--graph->holders > 0)
        return;
    for (size_t i = 0; i < graph->count; i++)
        if (graph->tasks[i].drop)
            graph->tasks[i].drop(graph->tasks[i].argument);
    free(graph->tasks);
    free(graph);
}

cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t *pGraph)
{
    ENTER();
    const stand_in_stream *origin = stream_of(stream);
    *pGraph = NULL;
    pthread_mutex_lock(&lock);
    capture **place = &captures;
    while (*place && (*place)->streams[0] != origin)
        place = &(*place)->next;
    capture *ended = *place;
    if (ended)
        *place = ended->next;
    pthread_mutex_unlock(&lock);
    if (!ended)
        return refuse(cudaErrorIllegalState, __func__, "no capture began on this stream");
    cudaError_t error = ended->spoiled ? cudaErrorStreamCaptureInvalidated : cudaSuccess;
    if (ended->mode != cudaStreamCaptureModeRelaxed && !pthread_equal(ended->thread, pthread_self()))
        error = cudaErrorStreamCaptureWrongThread;
    if (error)
        release_graph(ended->graph);
    else
        *pGraph = ended->graph;
    free(ended);
    return fail(error);
}

cudaError_t cudaGraphInstantiateWithFlags(cudaGraphExec_t *pGraphExec, cudaGraph_t graph,
                                          unsigned long long flags)
{
    (void)flags;
    ENTER();
    if (!graph)
        return refuse(cudaErrorInvalidValue, __func__, "there is no graph");
    graph->holders++;
    *pGraphExec = (cudaGraphExec_t)graph;
    return cudaSuccess;
}

static int replay(void *argument)
{
    cudaGraph_t graph = argument;
    int error = 0;
    for (size_t i = 0; !error && i < graph->count; i++)
        error = graph->tasks[i].run(graph->tasks[i].argument);
    return error;
}

cudaError_t cudaGraphLaunch(cudaGraphExec_t graphExec, cudaStream_t stream)
{
    ENTER();
    ((cudaGraph_t)graphExec)->holders++;
    return submit(__func__, stream, (stand_in_task){replay, release_graph, graphExec});
}

cudaError_t cudaGraphExecDestroy(cudaGraphExec_t graphExec)
{
    ENTER();
    release_graph(graphExec);
    return cudaSuccess;
}

cudaError_t cudaGraphDestroy(cudaGraph_t graph)
{
    ENTER();
    release_graph(graph);
    return cudaSuccess;
}
