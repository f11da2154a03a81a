#include "rig.h"

#include <stdlib.h>

void take_own_npu(job_rank *me)
{
    device_load(HOCKET_MEMORY_NPU);
    device_select(me->rank);
}

hocket_status try_collective(hocket_comm *comm, collective kind, void *stream, double timeout)
{
    /* After a failure the vendor keeps its buffers. */
    static flight trips[64];
    static size_t used;
    flight *trip = &trips[used];
    trial_plan plan = trial_plain(kind, 100);
    plan.ordinary = true;
    flight_prepare(trip, comm, &plan);
    hocket_opts opts = ending_prepare(&trip->end, WAITED, stream);
    opts.timeout = timeout;
    hocket_status status = ending_await(&trip->end, trial_start(trip->attempt, &opts));
    if (status == HOCKET_OK)
        trial_expect_result(flight_land(trip));
    else
        CHECK(++used < COUNT_OF(trips));
    return status;
}

hocket_status try_transfer(hocket_comm *comm, hocket_direction direction, int peer, const hocket_opts *opts)
{
    bool sends = direction == HOCKET_SEND;
    parcel content = (sends ? parcel_to_send : parcel_to_receive)(5000, sends ? hocket_rank(comm) : peer);
    hocket_request *request = NULL;
    hocket_opts waited = *opts;
    waited.request = &request;
    hocket_status status = sends
                               ? hocket_send(comm, content.data, content.bytes, HOCKET_U8, peer, 0, &waited)
                               : hocket_recv(comm, content.data, content.bytes, HOCKET_U8, peer, 0, &waited);
    if (status == HOCKET_OK && (status = hocket_wait(request)) == HOCKET_OK)
        parcel_check(&content);
    return status;
}

void inject(const char *fault)
{
    CHECK(setenv("STAND_IN_FAULT", fault, 1) == 0);
}
