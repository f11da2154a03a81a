/* Waiting for requests. */
#include "api/entry.h"

#include <math.h>

static hocket_status check_request(const hocket_request *request, const char *call)
{
    return request ? hk_check_comm(request->comm, call) : hk_refuse("hocket_%s: request is NULL", call);
}

hocket_status hocket_wait(hocket_request *request)
{
    return check_request(request, "wait") ? HOCKET_ERR_ARGUMENT : hk_await(request, HK_FOREVER, NULL);
}

static hocket_status wait_for(const char *call, hocket_request *request, double seconds, int *done)
{
    if (!done)
        return hk_refuse("hocket_%s: done is NULL", call);
    *done = 0;
    if (isnan(seconds) || seconds < 0)
        return hk_refuse("hocket_%s: seconds is %g; it accepts 0 or more", call, seconds);
    if (check_request(request, call))
        return HOCKET_ERR_ARGUMENT;
    return hk_await(request, seconds > 0 ? hk_from_seconds(seconds) : 0, done);
}

hocket_status hocket_test(hocket_request *request, int *done)
{
    return wait_for("test", request, 0, done);
}

hocket_status hocket_wait_for(hocket_request *request, double seconds, int *done)
{
    return wait_for("wait_for", request, seconds, done);
}

hocket_status hocket_set_callback(hocket_request *request,
                                  void (*callback)(void *context, hocket_status status), void *context)
{
    if (check_request(request, "set_callback"))
        return HOCKET_ERR_ARGUMENT;
    if (!callback)
        return hk_refuse("hocket_set_callback: callback is NULL");
    return hk_set_callback(request, callback, context)
               ? HOCKET_OK
               : hk_refuse("hocket_set_callback: the request already has a callback");
}
