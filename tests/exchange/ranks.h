/* What the ranks of every exchange test do. */
#ifndef TEST_RANKS_H
#define TEST_RANKS_H

#include "base/error.h"
#include "library/job.h"
#include "rendezvous/exchange.h"

typedef enum route {
    FILE_STORE,
    FILE_AND_SECRET,
    FILE_AND_GROUP_ID,
    CALLBACKS,
    CALLBACKS_THAT_KEEP,
    ALLGATHER,
    SECRET_ALONE,
    GROUP_ID,
} route;

typedef struct participant {
    hocket_config config;
    hk_settings settings;
    const char *terms;
    hk_exchange *exchange;
} participant;

/* For all ranks of the test together. Makes `way` the only route. */
participant *take_route(const job_rank *me, route way);
hocket_status open_exchange(participant *self);
/* Checks every byte if it succeeds. Records differ with `salt`. */
hocket_status gather_and_check(participant *self, size_t bytes, int salt);
/* Opens, gathers twice and closes, as hocket_init does. */
hocket_status start_up(participant *self, int salt);

/* The last failure blames this rank, in words and as data. */
void check_names(int rank);
/* And gives its host and pid too. */
void check_names_process(int rank, int pid);
void check_store_is_empty(const job_rank *me);

#define EXCHANGE_TEST(function, ranks, per_root, ...)                                                  \
    JOB_TEST(function, .size = ranks, .settings = "HOCKET_RANKS_PER_ROOT=" #per_root, .no_init = true, \
             __VA_ARGS__)

#endif
