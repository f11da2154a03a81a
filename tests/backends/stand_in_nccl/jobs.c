/* Results, and the threads on which non-blocking calls go on. */
#include "parts.h"

#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

struct job {
    ncclResult_t (*work)(void *);
    void *argument;
    atomic_bool done;
    atomic_bool *is_kept; /* by the thread that began it */
    atomic_int holders;
    size_t count;
    ncclComm_t comms[];
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static char last_warning[256];
static _Thread_local atomic_bool keeps_job;

ncclResult_t warn(ncclResult_t result, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    pthread_mutex_lock(&lock);
    vsnprintf(last_warning, sizeof last_warning, format, arguments);
    pthread_mutex_unlock(&lock);
    va_end(arguments);
    return result;
}

ncclResult_t refuse(ncclResult_t result, const char *function, const char *what)
{
    stand_in_misuse("%s: %s", function, what);
    return warn(result, "%s: %s", function, what);
}

const char *ncclGetLastError(ncclComm_t comm)
{
    (void)comm;
    static _Thread_local char copy[sizeof last_warning];
    pthread_mutex_lock(&lock);
    snprintf(copy, sizeof copy, "%s", last_warning);
    pthread_mutex_unlock(&lock);
    return copy;
}

const char *ncclGetErrorString(ncclResult_t result)
{
    static const char *const texts[] = {"no error",       "unhandled cuda error", "unhandled system error",
                                        "internal error", "invalid argument",     "invalid usage",
                                        "remote error",   "in progress"};
    return (size_t)result < sizeof texts / sizeof texts[0] ? texts[result] : "unknown result code";
}

ncclResult_t ncclGetVersion(int *version)
{
    *version = stand_in_setting("STAND_IN_NCCL_VERSION", OWN_VERSION);
    return (ncclResult_t)stand_in_enter(__func__, -1).error;
}

ncclResult_t enter_comm(const char *function, ncclComm_t comm)
{
    if (!comm || !comm->live)
        return refuse(ncclInvalidArgument, function, "this is no live communicator");
    if (atomic_exchange(&comm->in_use, true))
        return refuse(ncclInvalidUsage, function, "another thread is using the communicator");
    return ncclSuccess;
}

ncclResult_t leave_comm(ncclComm_t comm, ncclResult_t result)
{
    comm->in_use = false;
    return result;
}

ncclResult_t ensure_ready(const char *function, ncclComm_t comm)
{
    ncclResult_t state = comm->state;
    if (state == ncclInProgress)
        return refuse(ncclInvalidArgument, function, "the communicator's last call is still in progress");
    if (state == ncclSuccess)
        join_job(comm);
    return state;
}

ncclResult_t check_thread(const char *function)
{
    return keeps_job ? refuse(ncclInvalidUsage, function, "this thread's last call was never joined")
                     : ncclSuccess;
}

void await_abort(ncclComm_t comm)
{
    while (!comm->aborted)
        stand_in_sleep(5000);
}

static void release(job *held)
{
    if (--held->holders == 0)
        free(held);
}

static void *run_job(void *argument)
{
    job *running = argument;
    ncclResult_t result = running->work(running->argument);
    for (size_t i = 0; i < running->count; i++) {
        ncclResult_t expected = ncclInProgress; /* a kernel may have failed meanwhile */
        atomic_compare_exchange_strong(&running->comms[i]->state, &expected, result);
    }
    running->done = true;
    release(running);
    return NULL;
}

ncclResult_t start_job(const ncclComm_t *comms, size_t count, ncclResult_t (*work)(void *), void *argument)
{
    if (comms[0]->blocking)
        return work(argument);
    job *started = stand_in_new(sizeof *started + sizeof(ncclComm_t) * count);
    *started = (job){work, argument, false, &keeps_job, (int)count + 1, count};
    for (size_t i = 0; i < count; i++) {
        ncclResult_t expected = ncclSuccess;
        atomic_compare_exchange_strong(&comms[i]->state, &expected, ncclInProgress);
        started->comms[i] = comms[i];
        comms[i]->job = started;
    }
    keeps_job = IS_OLD;
    pthread_t thread;
    if (pthread_create(&thread, NULL, run_job, started) != 0)
        abort();
    pthread_detach(thread);
    return ncclInProgress;
}

void join_job(ncclComm_t comm)
{
    job *joined = comm->job;
    if (!joined)
        return;
    for (size_t i = 0; comm->aborted && !joined->done && i < joined->count; i++)
        joined->comms[i]->aborted = true;
    while (!joined->done)
        stand_in_sleep(50);
    if (IS_OLD)
        *joined->is_kept = false;
    comm->job = NULL;
    release(joined);
}

ncclResult_t ncclCommGetAsyncError(ncclComm_t comm, ncclResult_t *asyncError)
{
    ncclResult_t result = enter_comm(__func__, comm);
    if (result != ncclSuccess)
        return result;
    result = (ncclResult_t)stand_in_enter(__func__, comm->rank).error;
    *asyncError = comm->state;
    if (!IS_OLD && *asyncError == ncclSuccess)
        join_job(comm);
    return leave_comm(comm, result);
}

ncclResult_t ncclCommCount(ncclComm_t comm, int *count)
{
    ncclResult_t result = enter_comm(__func__, comm);
    if (result != ncclSuccess)
        return result;
    result = (ncclResult_t)stand_in_enter(__func__, comm->rank).error;
    *count = comm->size;
    return leave_comm(comm, result ? result : ensure_ready(__func__, comm));
}
