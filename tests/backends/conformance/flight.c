#include "flight.h"

#include <stdlib.h>
#include <string.h>

enum { GUARD = 67, UNWRITTEN = 0xA5 };
static const double POLL_SECONDS = 50e-6;

/* ---- Endings ---- */

static void report(void *context, hocket_status status)
{
    ending *end = context;
    end->reported = (int)status;
    end->callbacks++;
}

hocket_opts ending_prepare(ending *end, way how, void *stream)
{
    *end = (ending){.how = how, .stream = how == BLOCKING ? NULL : stream};
    hocket_opts opts = device_opts(end->stream);
    if (how == WAITED || how == POLLED)
        opts.request = &end->request;
    if (how == CALLED_BACK) {
        opts.callback = report;
        opts.callback_context = end;
    }
    return opts;
}

hocket_status ending_await(ending *end, hocket_status started)
{
    if (started != HOCKET_OK) {
        CHECK(!end->request && end->callbacks == 0);
        return started;
    }
    if (end->how == CALLED_BACK) {
        /* No call into hocket: the request must move on by itself. Its deadline ends this loop. */
        while (end->callbacks == 0)
            job_sleep(POLL_SECONDS);
        CHECK_EQUAL(end->callbacks, 1);
        return (hocket_status)end->reported;
    }
    for (int done = 0; end->how == POLLED && hocket_test(end->request, &done) == HOCKET_OK && !done;)
        job_sleep(POLL_SECONDS);
    if (end->how == ON_STREAM)
        device_synchronize(end->stream);
    return end->how == WAITED || end->how == POLLED ? hocket_wait(end->request) : HOCKET_OK;
}

/* ---- Collectives ---- */

trial_plan flight_plan(hocket_comm *comm, collective kind, size_t piece_bytes, uint64_t seed)
{
    trial_plan plan = trial_mixed(comm, kind, piece_bytes, seed);
    plan.ordinary = true;
    return plan;
}

static bool all_devices_reduce(collective kind)
{
    return kind == ALLREDUCE || kind == REDUCE || kind == REDUCE_SCATTER;
}

trial_plan flight_sure_plan(hocket_comm *comm, collective kind, size_t piece_bytes, uint64_t seed)
{
    trial_plan plan = flight_plan(comm, kind, piece_bytes, seed);
    if (collective_has(kind, REDUCES)) {
        plan.kind = on_device() && !all_devices_reduce(kind) ? ALLREDUCE : kind;
        plan.dtype = HOCKET_F32;
        plan.op = HOCKET_SUM;
        plan.count = (piece_bytes + sizeof(float) - 1) / sizeof(float);
    }
    return plan;
}

static bool may_be_refused(const trial_plan *plan)
{
    hocket_dtype type = plan->dtype;
    bool is_common = (type == HOCKET_F32 || type == HOCKET_F16 || type == HOCKET_I32) &&
                     (plan->op == HOCKET_SUM || plan->op == HOCKET_MIN || plan->op == HOCKET_MAX);
    return on_device() && collective_has(plan->kind, REDUCES) &&
           !(is_common && all_devices_reduce(plan->kind));
}

static void *on_the_copy(const flight *trip, void *buffer)
{
    for (int i = 0; i < trip->block_count; i++) {
        uintptr_t offset = (uintptr_t)buffer - (uintptr_t)trip->blocks[i].base;
        if (offset < trip->blocks[i].bytes)
            return trip->copies[i] + offset;
    }
    return buffer;
}

void flight_prepare(flight *trip, hocket_comm *comm, const trial_plan *plan)
{
    *trip = (flight){.attempt = trial_new(comm, plan), .plan = *plan};
    trip->block_count = on_device() ? trial_blocks(trip->attempt, trip->blocks) : 0;
    for (int i = 0; i < trip->block_count; i++) {
        trip->copies[i] = device_allocate(trip->blocks[i].bytes);
        device_write(trip->copies[i], trip->blocks[i].base, trip->blocks[i].bytes);
    }
    call *arguments = trial_call(trip->attempt);
    arguments->in.buffer = on_the_copy(trip, arguments->in.buffer);
    arguments->out.buffer = on_the_copy(trip, arguments->out.buffer);
}

void flight_start(flight *trip, way how, void *stream)
{
    hocket_opts opts = ending_prepare(&trip->end, how, stream);
    trip->started = trial_start(trip->attempt, &opts);
    CHECK_EQUAL(device_current(), opts.device);
}

hocket_status flight_await(flight *trip)
{
    return ending_await(&trip->end, trip->started);
}

trial *flight_land(flight *trip)
{
    /* Freeing may wait for the device, and would hide a call that ended early. */
    for (int i = 0; i < trip->block_count; i++)
        device_read(trip->blocks[i].base, trip->copies[i], trip->blocks[i].bytes);
    for (int i = 0; i < trip->block_count; i++)
        device_free(trip->copies[i]);
    return trip->attempt;
}

bool flight_run(hocket_comm *comm, const trial_plan *plan, way how, void *stream)
{
    flight trip;
    flight_prepare(&trip, comm, plan);
    flight_start(&trip, how, stream);
    hocket_status status = flight_await(&trip);
    if (status == HOCKET_ERR_UNSUPPORTED && may_be_refused(plan)) {
        device_synchronize(stream);
        trial_expect_untouched(flight_land(&trip));
        CHECK_OK(hocket_comm_status(comm));
        return false;
    }
    CHECK_OK(status);
    trial_expect_result(flight_land(&trip));
    return true;
}

void flight_run_all(hocket_comm *comm, size_t piece_bytes, uint64_t seed, void *stream)
{
    for (collective kind = 0; kind < COLLECTIVE_COUNT; kind++) {
        trial_plan plan = flight_sure_plan(comm, kind, piece_bytes, hash_of(seed, kind));
        flight_run(comm, &plan, WAITED, stream);
    }
}

/* ---- Parcels ---- */

static unsigned char *image_of(const parcel *content, bool filled)
{
    unsigned char *image = malloc(GUARD + content->bytes + GUARD);
    CHECK(image);
    memset(image, UNWRITTEN, GUARD + content->bytes + GUARD);
    uint64_t key = hash_of(content->seed, 0);
    for (size_t at = 0; filled && at < content->bytes; at++)
        image[GUARD + at] = (unsigned char)((at * 0x9E3779B97F4A7C15 + key) >> 56);
    return image;
}

static parcel new_parcel(size_t bytes, uint64_t seed, bool filled)
{
    unsigned char *block = device_allocate(GUARD + bytes + GUARD);
    parcel made = {block + GUARD, bytes, seed};
    unsigned char *image = image_of(&made, filled);
    device_write(block, image, GUARD + bytes + GUARD);
    free(image);
    return made;
}

parcel parcel_to_send(size_t bytes, uint64_t seed)
{
    return new_parcel(bytes, seed, true);
}

parcel parcel_to_receive(size_t bytes, uint64_t seed)
{
    return new_parcel(bytes, seed, false);
}

void parcel_check(parcel *content)
{
    size_t length = GUARD + content->bytes + GUARD;
    unsigned char *expected = image_of(content, true), *found = image_of(content, false);
    device_read(found, content->data - GUARD, length);
    for (size_t at = 0; at < length; at++)
        if (found[at] != expected[at])
            FAIL("byte %td of a message of %zu is 0x%02x, not 0x%02x", (ptrdiff_t)at - GUARD, content->bytes,
                 found[at], expected[at]);
    free(expected);
    free(found);
    device_free(content->data - GUARD);
}
