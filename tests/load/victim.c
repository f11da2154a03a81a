/* Brings the fault about. A kernel timer sends the signal, so it lands between any two instructions. */
#include "scene.h"

#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <time.h>
#include <unistd.h>

static pthread_t aborter;
static bool has_aborter;

static void signal_at(int number, double when)
{
    timer_t timer;
    struct sigevent event = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = number};
    struct itimerspec setting = {.it_value = {(time_t)when, (long)((when - (double)(time_t)when) * 1e9)}};
    CHECK(timer_create(CLOCK_MONOTONIC, &event, &timer) == 0);
    CHECK(timer_settime(timer, TIMER_ABSTIME, &setting, NULL) == 0);
}

static void *abort_in_time(void *world)
{
    double left = the->fault_at - job_now();
    job_sleep(left > 0 ? left : 0);
    CHECK_OK(hocket_abort(world));
    return NULL;
}

static void await_release(void)
{
    while (!the->released)
        job_sleep(0.01);
}

static void set_up_fault(hocket_comm *world)
{
    const story *plot = &the->plot;
    double when = job_now() + plot->delay;
    the->fault_at = when;
    switch (plot->fault) {
    case FAULT_KILL:
        signal_at(SIGKILL, when);
        break;
    case FAULT_EXIT:
        _exit(0);
    case FAULT_PAUSE:
        signal_at(SIGCONT, when + plot->timeout / 3);
        /* fall through */
    case FAULT_FREEZE:
        signal_at(SIGSTOP, when);
        break;
    case FAULT_SKIP:
        await_release();
        break;
    default:
        CHECK(pthread_create(&aborter, NULL, abort_in_time, world) == 0);
        has_aborter = true;
    }
}

void victim_begins(int step, hocket_comm *world)
{
    if (!the->fault_at || job_now() < the->fault_at)
        the->landed_step = step;
    if (step == the->plot.aim)
        set_up_fault(world);
    /* There is to be a failure to recover from. */
    if (step == STEP_COUNT - 2 && the->plot.sequel == SEQUEL_SHRINK) {
        victim_joins_aborter();
        while (job_now() < the->fault_at + 0.01)
            job_sleep(0.001);
    }
    the->victim_step = step;
}

void victim_joins_aborter(void)
{
    if (has_aborter)
        CHECK(pthread_join(aborter, NULL) == 0);
    has_aborter = false;
}

void victim_ends(void)
{
    victim_begins(STEP_COUNT, NULL);
    if (the->plot.fault == FAULT_KILL || story_stalls(&the->plot))
        await_release();
}

void second_victim_begins(void)
{
    const story *plot = &the->plot;
    double when = job_now() + plot->second_delay;
    if (plot->second_fault == FAULT_PAUSE)
        signal_at(SIGCONT, when + plot->timeout / 3);
    signal_at(plot->second_fault == FAULT_KILL ? SIGKILL : SIGSTOP, when);
}

void second_victim_awaits_fate(void)
{
    const shrinking *first = &the->shrinkings[0][the->plot.second_victim];
    /* A shrink that was quicker than the fault does not spare it. */
    if (job_now() < first->began_at + the->plot.second_delay && !the->all_released)
        raise(the->plot.second_fault == FAULT_KILL ? SIGKILL : SIGSTOP);
    while (the->plot.second_fault == FAULT_KILL || !the->all_released)
        job_sleep(0.01);
}

static bool is_stopped(pid_t pid)
{
    char path[32], state = 0;
    snprintf(path, sizeof path, "/proc/%d/stat", pid);
    FILE *file = fopen(path, "r");
    bool stopped = file && fscanf(file, "%*d (%*[^)]) %c", &state) == 1 && state == 'T';
    if (file)
        fclose(file);
    return stopped;
}

/* Called again and again, since a timer may be yet to stop the rank. */
static void release(int rank)
{
    /* A needless SIGCONT could cancel the stop that a leak checker waits for at exit. */
    if (!the->plot.wakes || is_stopped(job_pid(rank)))
        kill(job_pid(rank), the->plot.wakes ? SIGCONT : SIGKILL);
}

static bool all_others_have_recovered(void)
{
    const story *plot = &the->plot;
    int others = plot->size - (plot->fault != FAULT_ABORT && !plot->thaw) -
                 (plot->second_fault == FAULT_KILL || plot->second_fault == FAULT_FREEZE);
    return the->recovered >= others;
}

void victim_attend(void)
{
    const story *plot = &the->plot;
    if (the->finished < plot->size - 1 || !the->fault_at || job_now() < the->fault_at)
        return;
    if (!the->all_failed_at)
        the->all_failed_at = job_now();
    if (plot->sequel != SEQUEL_SHRINK || all_others_have_recovered())
        the->all_released = true;
    if (story_stalls(plot) &&
        (plot->thaw ? job_now() >= the->all_failed_at + plot->thaw : the->all_released)) {
        the->released = true;
        release(plot->victim);
    }
    if (plot->second_fault == FAULT_FREEZE && the->all_released)
        release(plot->second_victim);
}
