/* One rank of a job that the network tests start. It ends by printing a status, the rank blamed and the
 * error; a wrong result makes it exit with 1 instead.
 *
 *     network_rank check BYTES   every collective and a ring of sends, with pieces of up to BYTES
 *     network_rank loop ROUNDS   allreduces until one fails, saying "running" after the first
 *     network_rank shrink ROUNDS the same, and then shrinks, checks the survivors and lists them */
#include "library/failure.h"
#include "library/message.h"
#include "library/trial.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static hocket_status try_plan(hocket_comm *comm, const trial_plan *plan)
{
    trial *attempt = trial_new(comm, plan);
    hocket_status status = trial_start(attempt, NULL);
    (status == HOCKET_OK ? trial_expect_result : trial_expect_any_output)(attempt);
    return status;
}

static hocket_status pass_round_a_ring(hocket_comm *comm, size_t bytes)
{
    int rank = hocket_rank(comm), size = hocket_size(comm), left = (rank + size - 1) % size;
    message sent = message_new(bytes, rank), received = message_blank(bytes);
    hocket_transfer ring[] = {transfer_of(HOCKET_SEND, &sent, (rank + 1) % size, 0),
                              transfer_of(HOCKET_RECV, &received, left, 0)};
    hocket_status status = hocket_batch(comm, ring, COUNT_OF(ring), NULL);
    message_free(&sent);
    if (status == HOCKET_OK)
        message_expect(&received, left);
    else
        message_free(&received);
    return status;
}

static hocket_status check_everything(hocket_comm *comm, size_t longest)
{
    hocket_status status = HOCKET_OK;
    for (size_t bytes = longest; bytes > 0 && status == HOCKET_OK; bytes /= 16) {
        for (collective kind = 0; kind < COLLECTIVE_COUNT && status == HOCKET_OK; kind++) {
            trial_plan plan = trial_mixed(comm, kind, bytes, hash_of(bytes, kind));
            status = try_plan(comm, &plan);
        }
        if (status == HOCKET_OK)
            status = pass_round_a_ring(comm, bytes);
    }
    return status;
}

static hocket_status loop_until_failure(hocket_comm *comm, size_t rounds)
{
    hocket_status status = HOCKET_OK;
    for (size_t round = 0; round < rounds && status == HOCKET_OK; round++) {
        trial_plan plan = trial_plain(ALLREDUCE, round % 2 ? 200000 : 10);
        status = try_plan(comm, &plan);
        if (round == 1 && status == HOCKET_OK) {
            puts("running");
            fflush(stdout);
        }
    }
    return status;
}

static hocket_status loop_and_shrink(hocket_comm *comm, size_t rounds)
{
    hocket_comm *survivors;
    CHECK(loop_until_failure(comm, rounds) != HOCKET_OK);
    hocket_status status = hocket_shrink(comm, NULL, &survivors);
    if (status != HOCKET_OK)
        return status;
    CHECK_OK(check_everything(survivors, 1000));
    printf("OK -1");
    for (int rank = 0; rank < hocket_size(survivors); rank++)
        printf(" %d", hocket_former_rank(survivors, rank));
    CHECK_OK(hocket_destroy(survivors));
    CHECK_OK(hocket_destroy(comm));
    exit(0);
}

int main(int argc, char **argv)
{
    CHECK_EQUAL(argc, 3);
    size_t amount = strtoull(argv[2], NULL, 10);
    job_spans_hosts = true;
    hocket_comm *comm = NULL;
    hocket_status status = hocket_init(NULL, &comm);
    if (status == HOCKET_OK)
        status = (strcmp(argv[1], "loop") == 0     ? loop_until_failure
                  : strcmp(argv[1], "shrink") == 0 ? loop_and_shrink
                                                   : check_everything)(comm, amount);
    printf("%s %d %s\n", hocket_status_name(status), status == HOCKET_OK ? -1 : last_failure().rank,
           hocket_last_error());
    CHECK_OK(hocket_destroy(comm));
    return 0;
}
