/* A call in the memory under test, made in any of the ways that a caller has, from its start to its check. */
#ifndef CONFORMANCE_FLIGHT_H
#define CONFORMANCE_FLIGHT_H

#include "device.h"
#include "library/job.h"
#include "library/trial.h"

#include <stdatomic.h>

typedef enum way {
    BLOCKING,  /* with no stream */
    ON_STREAM, /* blocking, and then the stream is waited for */
    WAITED,
    POLLED,
    CALLED_BACK,
    WAY_COUNT
} way;

typedef struct ending {
    way how;
    void *stream;
    hocket_request *request;
    atomic_int callbacks, reported;
} ending;

/* The options for a call that is to end in this way. `end` must not move until ending_await. */
hocket_opts ending_prepare(ending *end, way how, void *stream);
/* The result of the call, given what its start returned. */
hocket_status ending_await(ending *end, hocket_status started);

/* ---- A collective ---- */

typedef struct flight {
    trial *attempt;
    trial_plan plan;
    int block_count;
    pool blocks[2];
    unsigned char *copies[2]; /* on the device */
    ending end;
    hocket_status started;
} flight;

/* As trial_mixed, with inputs on which all vendors agree. */
trial_plan flight_plan(hocket_comm *comm, collective kind, size_t piece_bytes, uint64_t seed);
/* A mixed plan that no back end may refuse: reductions are sums of f32, and on a device have no scan or
 * v-form, which become an allreduce. */
trial_plan flight_sure_plan(hocket_comm *comm, collective kind, size_t piece_bytes, uint64_t seed);
void flight_prepare(flight *trip, hocket_comm *comm, const trial_plan *plan);
void flight_start(flight *trip, way how, void *stream);
hocket_status flight_await(flight *trip);
/* Brings the buffers back, for one of the trial_expect functions. */
trial *flight_land(flight *trip);
/* All of the above. The result must be right; or, of a reduction that a device may lack, be UNSUPPORTED with
 * the buffers untouched. Returns whether it was served. */
bool flight_run(hocket_comm *comm, const trial_plan *plan, way how, void *stream);
/* Runs every collective: the proof that a communicator works. */
void flight_run_all(hocket_comm *comm, size_t piece_bytes, uint64_t seed, void *stream);

/* ---- The buffer of a send or a receive: seeded, guarded and unaligned ---- */

typedef struct parcel {
    unsigned char *data;
    size_t bytes;
    uint64_t seed;
} parcel;

parcel parcel_to_send(size_t bytes, uint64_t seed);
parcel parcel_to_receive(size_t bytes, uint64_t seed);
/* Either kind must now hold the bytes of its seed. Frees it. */
void parcel_check(parcel *content);

#endif
