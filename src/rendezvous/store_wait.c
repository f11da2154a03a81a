#include "rendezvous/store_wait.h"

#include "base/error.h"
#include "base/log.h"

#include <errno.h>
#include <poll.h>

hk_store_wait hk_store_wait_start(const hk_store_request *request, const char *awaited)
{
    return (hk_store_wait){.awaited = awaited,
                           .deadline = &request->deadline,
                           .interrupt = request->config->interrupt,
                           .interrupt_context = request->config->interrupt_context};
}

hk_store_wait hk_store_wait_for_ranks(const hk_store_request *request, const char *awaited)
{
    hk_store_wait wait = hk_store_wait_start(request, awaited);
    wait.began = hk_now();
    wait.warn_at = wait.began + hk_warning_delay(request->deadline - wait.began);
    wait.rank = request->settings->rank;
    return wait;
}

static void warn_once(const hk_store_wait *wait, hk_time now)
{
    static _Thread_local hk_time warned_for;
    if (!wait->warn_at || now < wait->warn_at || warned_for == wait->warn_at)
        return;
    warned_for = wait->warn_at;
    hk_log(HK_LOG_WARN, wait->rank, "hocket_init has waited %.3g s for %s", hk_to_seconds(now - wait->began),
           wait->awaited);
}

hocket_status hk_store_check(const hk_store_wait *wait)
{
    if (wait->interrupt && wait->interrupt(wait->interrupt_context))
        return hk_fail(HOCKET_ERR_ABORTED, "was interrupted");
    hk_time now = hk_now();
    if (now >= *wait->deadline)
        return hk_fail(HOCKET_ERR_TIMEOUT, "timed out waiting for %s%s", wait->awaited,
                       wait->warn_at
                           ? "; some rank never started or did not join, and a tcp:// or file:// store "
                             "in HOCKET_STORE would say which"
                           : "");
    warn_once(wait, now);
    return HOCKET_OK;
}

hocket_status hk_store_pause(const hk_store_wait *wait, hk_time *pause)
{
    *pause = hk_earlier(*pause + *pause / 2 + 500 * HK_MICROSECOND, HK_TICK);
    struct timespec span = hk_to_timespec(hk_earlier(*pause, *wait->deadline - hk_now()));
    nanosleep(&span, NULL);
    return hk_store_check(wait);
}

hocket_status hk_store_await(const hk_store_wait *wait, int descriptor, short events)
{
    hocket_status status = HOCKET_OK;
    while (!status) {
        struct timespec span = hk_to_timespec(hk_earlier(HK_TICK, *wait->deadline - hk_now()));
        int ready = ppoll(&(struct pollfd){descriptor, events, 0}, 1, &span, NULL);
        if (ready > 0)
            break;
        status = ready < 0 && errno != EINTR ? hk_fail_errno("cannot wait for %s", wait->awaited)
                                             : hk_store_check(wait);
    }
    return status;
}
