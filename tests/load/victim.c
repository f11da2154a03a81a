/* Brings the fault about. A kernel timer sends the signal, so it lands between any two instructions. */
#include "scene.h"

#include <pthread.h>
#include <signal.h>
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
    double when = the->fault_at = job_now() + plot->delay;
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
    the->victim_step = step;
}

void victim_before_destroy(void)
{
    if (has_aborter)
        CHECK(pthread_join(aborter, NULL) == 0);
}

void victim_ends(void)
{
    victim_begins(STEP_COUNT, NULL);
    if (the->plot.fault == FAULT_KILL || story_stalls(&the->plot))
        await_release();
}

void victim_attend(void)
{
    const story *plot = &the->plot;
    if (!story_stalls(plot) || the->finished < plot->size - 1 || !the->fault_at || job_now() < the->fault_at)
        return;
    the->released = true;
    /* Again and again, since the timer may be yet to stop it. */
    kill(job_pid(plot->victim), plot->wakes ? SIGCONT : SIGKILL);
}
