/* Starts and ends MPI for a program that has not. Both calls wait for every rank with no deadline, and must
 * be made on one thread, so a thread is kept for them. */
#include "mpi/mpi_plugin.h"

#include <errno.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* For ranks that failed together to end together, before the launcher kills those that have not said why. */
#define SECONDS_AFTER_FAILURE 2.0

typedef enum stage { UNTOUCHED, STARTING, RUNNING, FAILED, ENDED } stage;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct {
    _Atomic stage stage;
    int result;
    pid_t owner;
    sem_t time_to_end;
    double timeout;
    atomic_bool failure;
    pid_t neighbours[HOCKET_MAX_HOST_RANKS];
    atomic_int neighbour_count;
} runtime;

static pthread_mutex_t entrance = PTHREAD_MUTEX_INITIALIZER;
static atomic_bool ending, exiting;

static bool says_yes(int (*question)(int *))
{
    int answer = 0;
    return question(&answer) == MPI_SUCCESS && answer;
}

bool mpi_is_running(void)
{
    return runtime.stage != STARTING && says_yes(mpi.MPI_Initialized) && !says_yes(mpi.MPI_Finalized);
}

bool mpi_is_ending(void)
{
    return atomic_load_explicit(&ending, memory_order_relaxed);
}

bool enter_mpi(void)
{
    pthread_mutex_lock(&entrance);
    if (!ending && !exiting)
        return true;
    pthread_mutex_unlock(&entrance);
    return false;
}

void leave_mpi(void)
{
    pthread_mutex_unlock(&entrance);
}

static void bar_entrance(atomic_bool *reason)
{
    pthread_mutex_lock(&entrance);
    *reason = true;
    pthread_mutex_unlock(&entrance);
}

/* The first thing that MPI_Finalize does is to delete the attributes of MPI_COMM_SELF. */
static int notice_ending(MPI_Comm comm, int key, void *value, void *unused)
{
    (void)comm, (void)key, (void)value, (void)unused;
    bar_entrance(&ending);
    return MPI_SUCCESS;
}

static int never_copy(MPI_Comm comm, int key, void *unused, void *value, void *copy, int *is_copied)
{
    (void)comm, (void)key, (void)unused, (void)value, (void)copy;
    *is_copied = false;
    return MPI_SUCCESS;
}

void note_failure(void)
{
    runtime.failure = true;
}

static bool exists(pid_t pid)
{
    return kill(pid, 0) == 0 || errno != ESRCH;
}

void note_neighbour(int pid)
{
    pthread_mutex_lock(&lock);
    int place = 0;
    while (place < runtime.neighbour_count && runtime.neighbours[place] != pid)
        place++;
    /* One in another pid namespace cannot be watched. */
    if (place == runtime.neighbour_count && place < HOCKET_MAX_HOST_RANKS && exists(pid)) {
        runtime.neighbours[place] = pid;
        runtime.neighbour_count++;
    }
    pthread_mutex_unlock(&lock);
}

static bool a_neighbour_is_gone(void)
{
    for (int i = 0; i < runtime.neighbour_count; i++)
        if (!exists(runtime.neighbours[i]))
            return true;
    return false;
}

static void *keep_mpi(void *unused)
{
    signal_handlers handlers;
    int level;
    save_handlers(&handlers);
    int result = mpi.MPI_Init_thread(NULL, NULL, MPI_THREAD_MULTIPLE, &level);
    restore_handlers(&handlers);
    /* MPI raises an error on these two if it has no other communicator to blame. */
    if (!result && !(result = mpi.MPI_Comm_set_errhandler(mpi.world, mpi.errors_return)))
        result = mpi.MPI_Comm_set_errhandler(mpi.self, mpi.errors_return);
    runtime.result = result;
    runtime.stage = result ? FAILED : RUNNING;
    if (result)
        return unused;
    while (sem_wait(&runtime.time_to_end) != 0)
        ;
    if (CALL(MPI_Finalize))
        hocket->log("MPI_Finalize failed");
    runtime.stage = ENDED;
    return unused;
}

/* A launcher fails the job if a rank leaves without MPI_Finalize, so a healthy rank waits for slow ones. */
static void end_mpi(int exit_code, void *unused)
{
    (void)unused;
    if (runtime.owner != getpid())
        return;
    bar_entrance(&exiting);
    if (runtime.stage != RUNNING || ending)
        return;
    fflush(NULL); /* the launcher may kill a rank that waits */
    hocket->leave();
    sem_post(&runtime.time_to_end);
    double now = seconds_now(), deadline = now + runtime.timeout;
    for (double pause = 1e-3; runtime.stage != ENDED && now < deadline; now = seconds_now()) {
        if (deadline > now + SECONDS_AFTER_FAILURE && (exit_code || runtime.failure || a_neighbour_is_gone()))
            deadline = now + SECONDS_AFTER_FAILURE;
        usleep((useconds_t)(pause * 1e6));
        pause *= pause < 0.02 ? 1.2 : 1;
    }
    if (runtime.stage != ENDED)
        hocket->log("leaving before MPI_Finalize has ended, since some rank has not reached it");
}

static hocket_status begin(const hocket_plugin_site *site)
{
    hocket_status status = check_launcher(site->size);
    if (status)
        return status;
    runtime.timeout = site->timeout > SECONDS_AFTER_FAILURE ? site->timeout : SECONDS_AFTER_FAILURE;
    sem_init(&runtime.time_to_end, 0, 0);
    runtime.stage = STARTING;
    int error = start_quiet_thread(keep_mpi, NULL);
    if (!error)
        return HOCKET_OK;
    runtime.stage = UNTOUCHED;
    return hocket->fail(HOCKET_ERR_SYSTEM, "cannot start a thread for MPI: %s", strerror(error));
}

/* Only once MPI runs, so that ours comes before the exit handlers of all that MPI has loaded. */
static hocket_status watch_for_the_end(void)
{
    int key;
    hocket_status status = CALL(MPI_Comm_create_keyval, never_copy, notice_ending, &key, NULL);
    if (status || (status = CALL(MPI_Comm_set_attr, mpi.self, key, NULL)))
        return status;
    runtime.owner = getpid();
    return on_exit(end_mpi, NULL) == 0 ? HOCKET_OK
                                       : hocket->fail(HOCKET_ERR_SYSTEM, "cannot add an exit handler");
}

static hocket_status check_thread(void)
{
    int level, is_main;
    hocket_status status = CALL(MPI_Query_thread, &level);
    if (status || level >= MPI_THREAD_SERIALIZED || (status = CALL(MPI_Is_thread_main, &is_main)) || is_main)
        return status;
    return hocket->fail(HOCKET_ERR_UNSUPPORTED,
                        "only the thread that started MPI may call it; "
                        "use that thread, or ask MPI_Init_thread for MPI_THREAD_MULTIPLE");
}

hocket_status require_mpi(const hocket_plugin_site *site)
{
    pthread_mutex_lock(&lock);
    bool is_needed =
        runtime.stage == UNTOUCHED && !says_yes(mpi.MPI_Initialized) && !says_yes(mpi.MPI_Finalized);
    hocket_status status = is_needed ? begin(site) : HOCKET_OK;
    pthread_mutex_unlock(&lock);
    while (!status && runtime.stage == STARTING && !(status = site->check(site->context)))
        pause_briefly();
    if (status)
        return status;
    if (runtime.stage == FAILED)
        return outcome("MPI_Init_thread", runtime.result);
    if (ending || !mpi_is_running())
        return hocket->fail(HOCKET_ERR_UNSUPPORTED,
                            "MPI_Finalize has been called, and MPI cannot start twice");
    if ((status = check_thread()))
        return status;
    pthread_mutex_lock(&lock);
    status = runtime.owner ? HOCKET_OK : watch_for_the_end();
    pthread_mutex_unlock(&lock);
    return status;
}
