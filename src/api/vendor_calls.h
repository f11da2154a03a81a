/* Hands checked calls to a vendor's back end. */
#ifndef HK_VENDOR_CALLS_H
#define HK_VENDOR_CALLS_H

#include "engine/comm.h"

static inline bool hk_is_for_vendor(const hocket_request *request)
{
    return __builtin_expect(request->call.place || request->comm->vendor.host.plugin, 0);
}

/* In place of planning and dispatching it. `options` may be NULL for host memory. */
hocket_status hk_vendor_collective(hocket_request *request, const hocket_opts *options);

/* Leaves the data of a prepared send or receive on the host to the vendor, unless it is small enough to ride
 * on its own check. */
static inline void hk_vendor_claim_transfer(hocket_request *request)
{
    if (__builtin_expect(request->comm->vendor.host.plugin != NULL, 0) &&
        request->call.bytes > HOCKET_EAGER_BYTES) {
        request->stage = HK_CHECKING;
        hk_messages_strip(request);
    }
}

/* `request` is the send, the receive or the batch, with its options applied. */
hocket_status hk_device_transfers(hocket_request *request, const hocket_transfer *transfers, size_t count,
                                  const hocket_opts *options);

#endif
