#include "rendezvous/store_wait.h"

#include "base/error.h"

#include <errno.h>
#include <poll.h>

hk_store_wait hk_store_wait_start(const hk_store_request *request, const char *awaited)
{
    return (hk_store_wait){awaited, &request->deadline, request->config->interrupt,
                           request->config->interrupt_context};
}

hocket_status hk_store_check(const hk_store_wait *wait)
{
    if (wait->interrupt && wait->interrupt(wait->interrupt_context))
        return hk_fail(HOCKET_ERR_ABORTED, "was interrupted");
    if (hk_now() >= *wait->deadline)
        return hk_fail(HOCKET_ERR_TIMEOUT, "timed out waiting for %s", wait->awaited);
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
