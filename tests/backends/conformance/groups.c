/* Parts of a communicator, each with groups of the vendor's own. */
#include "suite.h"

static hocket_comm *split(hocket_comm *comm, int color, int key)
{
    hocket_comm *part = NULL;
    CHECK_OK(hocket_split(comm, color, key, NULL, &part));
    CHECK((part != NULL) == (color >= 0));
    return part;
}

static void prove(hocket_comm *comm, uint64_t seed, void *stream)
{
    if (!comm)
        return;
    flight_run_all(comm, 200, seed, stream);
    exchange_with_all(comm, HOCKET_EAGER_BYTES + 1, WAITED, stream);
}

static void parent_and_part_at_once(hocket_comm *parent, hocket_comm *part, void *stream)
{
    flight calls[4];
    for (size_t i = 0; i < COUNT_OF(calls); i++) {
        hocket_comm *comm = i % 2 ? part : parent;
        trial_plan plan = flight_sure_plan(comm, i < 2 ? ALLREDUCE : ALLTOALLV, 5000, i);
        flight_prepare(&calls[i], comm, &plan);
    }
    for (size_t i = 0; i < COUNT_OF(calls); i++)
        flight_start(&calls[i], WAITED, stream);
    for (size_t i = COUNT_OF(calls); i-- > 0;) {
        CHECK_OK(flight_await(&calls[i]));
        trial_expect_result(flight_land(&calls[i]));
    }
}

void check_splits(hocket_comm *comm, void *stream)
{
    int rank = hocket_rank(comm), size = hocket_size(comm);
    flight_run_all(comm, 8, 0, stream); /* so that the parent has a group to split */

    hocket_comm *half = split(comm, rank % 2, rank);
    CHECK_EQUAL(hocket_rank(half), rank / 2);
    prove(half, 1, stream);
    parent_and_part_at_once(comm, half, stream);
    CHECK_OK(hocket_destroy(half));

    hocket_comm *reversed = split(comm, 0, -rank);
    CHECK_EQUAL(hocket_rank(reversed), size - 1 - rank);
    prove(reversed, 2, stream);
    /* A part of a part, which leaves a rank out and outlives its parent. */
    hocket_comm *rest = split(reversed, rank == 0 ? -1 : 5, 0);
    CHECK_OK(hocket_destroy(reversed));
    prove(rest, 3, stream);
    CHECK_OK(hocket_destroy(rest));
    prove(comm, 4, stream);
}
