#include "failure.h"

#include "trial.h"

#include <stdio.h>
#include <string.h>
#include <unistd.h>

hocket_failure last_failure(void)
{
    hocket_failure failure = {.struct_size = sizeof failure};
    CHECK_OK(hocket_last_failure(&failure));
    return failure;
}

void check_error_names_rank(int rank)
{
    char words[32];
    snprintf(words, sizeof words, "rank %d", rank);
    CHECK_ERROR_SAYS(words);
}

void check_error_has_number(unsigned long long number)
{
    char digits[32];
    snprintf(digits, sizeof digits, "%llu", number);
    CHECK_ERROR_SAYS(digits);
}

void check_blame(hocket_status status, int culprit)
{
    char host[72] = "";
    CHECK(gethostname(host, sizeof host - 1) == 0);
    check_error_names_rank(culprit);
    check_error_has_number((unsigned long long)job_pid(culprit));
    CHECK_ERROR_SAYS(host);

    hocket_failure failure = last_failure();
    CHECK_STATUS(failure.status, status);
    CHECK_EQUAL(failure.rank, culprit);
    CHECK_EQUAL(failure.pid, job_pid(culprit));
    CHECK_TEXT(failure.host, host);
    bool listed = false;
    for (int i = 0; i < failure.rank_count; i++)
        listed |= failure.ranks[i] == culprit;
    CHECK(listed);
}

int check_culprits(int first, int step, int count)
{
    hocket_failure failure = last_failure();
    CHECK(failure.rank_count > 0);
    if (!job_spans_hosts)
        CHECK_EQUAL(failure.rank_count, count);
    for (int i = 0; i < failure.rank_count; i++) {
        int rank = failure.ranks[i];
        CHECK(rank >= first && rank < first + step * count && (rank - first) % step == 0);
        CHECK(i == 0 || rank > failure.ranks[i - 1]);
    }
    return failure.ranks[0];
}

#define CHECK_REPEATS(expression)                      \
    do {                                               \
        CHECK_STATUS(expression, status);              \
        CHECK(strcmp(hocket_last_error(), text) == 0); \
    } while (0)

void check_failure_is_shared_and_lasts(hocket_comm *comm, hocket_status status)
{
    char text[4096];
    snprintf(text, sizeof text, "%s", hocket_last_error());
    job_agree(job_spans_hosts ? hocket_status_name(last_failure().status) : text);

    double start = job_now();
    int32_t value = 0;
    int peer = (hocket_rank(comm) + 1) % hocket_size(comm);
    void *memory = NULL;
    hocket_comm *part = NULL;
    CHECK_STATUS(hocket_comm_status(comm), status);
    CHECK_REPEATS(hocket_barrier(comm, NULL));
    CHECK_REPEATS(hocket_allreduce(comm, &value, &value, 1, HOCKET_I32, HOCKET_SUM, NULL));
    CHECK_REPEATS(hocket_send(comm, &value, 1, HOCKET_I32, peer, 0, NULL));
    CHECK_REPEATS(hocket_recv(comm, &value, 1, HOCKET_I32, peer, 0, NULL));
    CHECK_REPEATS(hocket_alloc(comm, 64, &memory, NULL));
    CHECK_REPEATS(hocket_split(comm, 0, 0, NULL, &part));
    CHECK(!memory && !part);

    /* A non-blocking call may report it at its start or at its wait. */
    hocket_request *request = NULL;
    hocket_opts opts = opts_with_request(&request);
    hocket_status started = hocket_barrier(comm, &opts);
    CHECK((started == HOCKET_OK) == (request != NULL));
    CHECK_REPEATS(request ? hocket_wait(request) : started);
    CHECK(job_now() - start < PROMPT_SECONDS);
}

void check_failure(hocket_comm *comm, hocket_status status, int culprit)
{
    check_blame(status, culprit);
    check_failure_is_shared_and_lasts(comm, status);
}
