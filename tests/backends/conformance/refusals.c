/* Calls that must fail: bad arguments, and ranks that disagree. */
#include "suite.h"

typedef enum flaw { BAD_ROOT, BAD_PAIR, NO_OUTPUT, FLAW_COUNT } flaw;

void check_refusals(hocket_comm *comm, void *stream)
{
    for (flaw spoiled = 0; spoiled < FLAW_COUNT; spoiled++) {
        trial_plan plan = trial_plain(spoiled == BAD_ROOT ? BROADCAST : ALLREDUCE, 50);
        flight refused;
        flight_prepare(&refused, comm, &plan);
        call *arguments = trial_call(refused.attempt);
        if (spoiled == BAD_ROOT)
            arguments->root = hocket_size(comm);
        else if (spoiled == BAD_PAIR)
            arguments->op = HOCKET_BXOR;
        else
            arguments->out.buffer = NULL;
        flight_start(&refused, spoiled == BAD_PAIR ? WAITED : BLOCKING, stream);
        CHECK_STATUS(flight_await(&refused), HOCKET_ERR_ARGUMENT);
        trial_expect_untouched(flight_land(&refused));
        flight_run_all(comm, 40, spoiled, stream);
    }
}

typedef enum difference {
    IN_COUNT,
    IN_COUNT_FROM_ZERO,
    IN_TYPE,
    IN_REDUCTION,
    IN_ROOT,
    IN_COLLECTIVE,
    IN_ONE_PIECE,
    IN_BEING_REFUSED,
    IN_A_MESSAGE,
    DIFFERENCE_COUNT
} difference;

/* What a vendor may still write to after a failure. */
static struct {
    flight trip;
    parcel content;
} abandoned[DIFFERENCE_COUNT];

static void collectives_differ(hocket_comm *comm, difference what, void *stream)
{
    bool is_odd_one = hocket_rank(comm) == 1;
    trial_plan plan = trial_plain(what == IN_ROOT        ? BROADCAST
                                  : what == IN_ONE_PIECE ? ALLTOALLV
                                                         : ALLREDUCE,
                                  64);
    if (is_odd_one) {
        plan.count = what == IN_COUNT ? 63 : what == IN_COUNT_FROM_ZERO ? 0 : plan.count;
        plan.dtype = what == IN_TYPE ? HOCKET_I32 : plan.dtype;
        plan.op = what == IN_REDUCTION ? HOCKET_MAX : what == IN_BEING_REFUSED ? HOCKET_BXOR : plan.op;
        plan.root = what == IN_ROOT;
        plan.kind = what == IN_COLLECTIVE ? ALLGATHER : plan.kind;
    }
    flight *trip = &abandoned[what].trip;
    flight_prepare(trip, comm, &plan);
    if (is_odd_one && what == IN_ONE_PIECE)
        trial_call(trip->attempt)->out.counts[0]--;
    flight_start(trip, WAITED, stream);
    if (is_odd_one && what == IN_BEING_REFUSED)
        CHECK_STATUS(flight_await(trip), HOCKET_ERR_ARGUMENT);
    else
        CHECK_STATUS(flight_await(trip), HOCKET_ERR_MISMATCH);
    /* On the host the check comes first, so nothing is in the vendor's hands. */
    if (!on_device())
        trial_expect_any_output(flight_land(trip));
}

static void messages_differ(hocket_comm *comm, void *stream)
{
    int rank = hocket_rank(comm);
    if (rank > 1)
        return;
    parcel *content = &abandoned[IN_A_MESSAGE].content;
    *content = parcel_to_send(2 * HOCKET_EAGER_BYTES - (size_t)rank, 1);
    ending end;
    hocket_opts opts = ending_prepare(&end, WAITED, stream);
    hocket_status status = rank == 0
                               ? hocket_send(comm, content->data, content->bytes, HOCKET_U8, 1, 0, &opts)
                               : hocket_recv(comm, content->data, content->bytes, HOCKET_U8, 0, 0, &opts);
    CHECK_STATUS(ending_await(&end, status), HOCKET_ERR_MISMATCH);
    if (!on_device())
        parcel_check(content);
}

void check_mismatches(hocket_comm *comm, void *stream)
{
    (void)stream;
    if (hocket_size(comm) == 1)
        return;
    for (difference what = 0; what < DIFFERENCE_COUNT; what++) {
        /* A stream with a mismatched call on it may never move again. */
        void *doomed = device_new_stream();
        hocket_comm *part = NULL;
        CHECK_OK(hocket_split(comm, 0, 0, NULL, &part));
        trial_plan first = flight_sure_plan(part, ALLREDUCE, 4, what);
        flight_run(part, &first, WAITED, doomed);
        if (what == IN_A_MESSAGE)
            exchange_with_all(part, 1, WAITED, doomed);
        CHECK_OK(hocket_barrier(comm, NULL));
        if (what == IN_A_MESSAGE)
            messages_differ(part, doomed);
        else
            collectives_differ(part, what, doomed);
        job_note("after difference %d", what);
        CHECK_STATUS(hocket_barrier(part, NULL), HOCKET_ERR_MISMATCH);
        CHECK_OK(hocket_barrier(comm, NULL));
        CHECK_OK(hocket_destroy(part));
    }
}
