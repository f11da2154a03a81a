/* Exchanges across network namespaces that the test makes. */
#include "library/usage.h"
#include "namespaces.h"
#include "ranks.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum { SKIPPED = 77 };

/* Hosts 0, 1 and 2 take ranks 0 to 2, 3 and 4, and 5. */
static int enter_one_of_three_hosts(const job_rank *me, bool *makes_it)
{
    static const int FIRST_RANKS[] = {0, 3, 5};
    int host = (me->rank >= 3) + (me->rank >= 5);
    namespaces_enter_host(me->rank, FIRST_RANKS[host]);
    *makes_it = me->rank == FIRST_RANKS[host];
    return host;
}

static void enter_own_host(const job_rank *me)
{
    namespaces_enter_host(me->rank, me->rank);
    namespaces_ip("addr add 10.7.0.%d/24 dev eth0", me->rank + 1);
}

static void three_hosts_meet(job_rank *me)
{
    bool makes_it;
    int host = enter_one_of_three_hosts(me, &makes_it);
    if (makes_it)
        namespaces_ip("addr add 10.7.0.%d/24 dev eth0", host + 1);
    participant *self = take_route(me, (route)me->variant);
    int descriptors = count_descriptors();
    for (int round = 0; round < 3; round++) {
        CHECK_OK(open_exchange(self));
        CHECK_OK(gather_and_check(self, 512, round));
        job_agree(hk_token_from_digest(hk_exchange_secret(self->exchange)).text);
        hk_exchange_close(self->exchange, HOCKET_OK);
    }
    CHECK_EQUAL(count_descriptors(), descriptors);
    check_store_is_empty(me);
}

static void starts_in_a_row_share_the_store_that_rank_0_serves(job_rank *me)
{
    enter_own_host(me);
    participant *self = take_route(me, FILE_STORE);
    self->config.store = "tcp://10.7.0.1:4000";
    for (int round = 0; round < 5; round++)
        CHECK_OK(start_up(self, round));
}

static void a_missing_rank_0_is_named_when_it_would_serve_the_store(job_rank *me)
{
    enter_own_host(me);
    participant *self = take_route(me, FILE_STORE);
    self->config.store = "tcp://10.7.0.1:4000";
    self->config.timeout = 0.3;
    if (me->rank > 0) {
        CHECK_STATUS(start_up(self, 0), HOCKET_ERR_TIMEOUT);
        CHECK_ERROR_SAYS("tcp://10.7.0.1:4000");
        check_names(0);
    }
    job_meet();
}

static void hosts_with_only_ipv6_meet(job_rank *me)
{
    namespaces_enter_host(me->rank, me->rank);
    namespaces_ip("addr add fd07::%d/64 dev eth0 nodad", me->rank + 1);
    CHECK_OK(start_up(take_route(me, FILE_STORE), 0));
}

static int check_no_listener(void *calls)
{
    ++*(int *)calls;
    CHECK_EQUAL(namespaces_count_tcp_listeners(), 0);
    return 0;
}

static void a_job_on_one_host_opens_no_port(job_rank *me)
{
    int calls = 0;
    namespaces_enter_host(me->rank, 0);
    if (me->rank == 0)
        namespaces_ip("addr add 10.7.0.1/24 dev eth0");
    participant *self = take_route(me, (route)me->variant);
    self->config.interrupt = check_no_listener;
    self->config.interrupt_context = &calls;
    CHECK_OK(open_exchange(self));
    if (me->rank == me->size - 1)
        job_sleep(0.2);
    CHECK_OK(gather_and_check(self, 8, 0));
    CHECK(calls > 0 || me->rank == me->size - 1);
    hk_exchange_close(self->exchange, HOCKET_OK);
}

/* Rank 1 sends what is meant for rank 0's first two addresses to a card that does not exist. */
static void addresses_that_swallow_packets_delay_little(job_rank *me)
{
    namespaces_enter_host(me->rank, me->rank);
    for (int subnet = 1; subnet <= 3; subnet++) {
        namespaces_ip("addr add 10.7.%d.%d/24 dev eth0", subnet, me->rank + 1);
        if (me->rank == 1 && subnet < 3)
            namespaces_ip("neigh add 10.7.%d.1 lladdr 02:00:00:00:00:99 dev eth0", subnet);
    }
    participant *self = take_route(me, FILE_STORE);
    double start = job_now();
    CHECK_OK(start_up(self, 0));
    CHECK(job_now() - start >= 0.2 && job_now() - start < PROMPT_SECONDS / 2);
}

static void a_root_out_of_reach_is_named_with_its_address(job_rank *me)
{
    namespaces_enter_host(me->rank, me->rank);
    namespaces_ip("addr add 10.7.%d.1/24 dev eth0", me->rank);
    participant *self = take_route(me, FILE_STORE);
    self->config.timeout = me->rank ? 0.4 : 0.6;
    CHECK_STATUS(start_up(self, 0), HOCKET_ERR_TIMEOUT);
    check_names(1 - me->rank);
    CHECK_ERROR_SAYS("10.7.0.1");
    CHECK_ERROR_SAYS("HOCKET_INTERFACE");
    check_store_is_empty(me);
}

static void a_root_names_an_interface_that_it_lacks(job_rank *me)
{
    enter_own_host(me);
    participant *self = take_route(me, (route)me->variant);
    self->config.timeout = 0.4;
    if (me->rank == 0)
        setenv("HOCKET_INTERFACE", "eth7", 1);
    CHECK(start_up(self, 0) != HOCKET_OK);
    check_names(0);
    if (me->rank == 0)
        CHECK_ERROR_SAYS("eth7");
}

static void a_death_on_another_host_is_reported_at_once(job_rank *me)
{
    enter_own_host(me);
    participant *self = take_route(me, FILE_STORE);
    CHECK_OK(open_exchange(self));
    CHECK_OK(gather_and_check(self, 8, 0));
    job_meet();
    if (me->rank == me->variant)
        raise(SIGKILL);
    double start = job_now();
    CHECK_STATUS(gather_and_check(self, 8, 1), HOCKET_ERR_PEER_LOST);
    hk_exchange_close(self->exchange, HOCKET_ERR_PEER_LOST);
    CHECK(job_now() - start < PROMPT_SECONDS);
    check_names_process(me->variant, job_pid(me->variant));
}

/* Neither can reach the other's Unix socket, so only the store shows the clash. */
static void a_root_claimed_on_two_hosts_is_named_on_both(job_rank *me)
{
    enter_own_host(me);
    participant *self = take_route(me, FILE_STORE);
    self->config.rank = 0;
    CHECK_STATUS(start_up(self, 0), HOCKET_ERR_MISMATCH);
    check_names(0);
    CHECK_ERROR_SAYS("claimed twice");
    check_store_is_empty(me);
}

static int die_once_listening(void *context)
{
    (void)context;
    return namespaces_count_tcp_listeners() ? raise(SIGKILL) : 0;
}

/* Process 2 is a rank 0 that opens a port for process 3, and dies with its address in the store. */
static void a_stale_address_is_given_up_for_the_new_one(job_rank *me)
{
    enter_own_host(me);
    participant *self = take_route(me, FILE_STORE);
    self->config.rank = me->rank % 2;
    self->config.size = me->rank < 2 ? 2 : 3;
    if (me->rank >= 2) {
        self->config.interrupt = me->rank == 2 ? die_once_listening : NULL;
        self->config.timeout = me->rank == 2 ? 0 : 0.3;
        CHECK(start_up(self, 0) != HOCKET_OK);
        return;
    }
    job_await_exit(2);
    job_await_exit(3);
    if (me->rank == 0)
        job_sleep(0.1);
    CHECK_OK(start_up(self, 0));
}

/* Process 0 begins to hand out ranks and dies. The others can tell only from its silence in the store. */
static void ranks_are_handed_out_across_hosts_after_a_crash(job_rank *me)
{
    enter_own_host(me);
    participant *self = take_route(me, FILE_STORE);
    unsetenv("HOCKET_RANK");
    self->config.size = me->size - 1;
    if (me->rank == 0) {
        CHECK_OK(open_exchange(self));
        raise(SIGKILL);
    }
    job_await_exit(0);
    CHECK_OK(start_up(self, 0));
    CHECK_OK(start_up(self, 1));
}

static const struct CMUnitTest TESTS[] = {
    EXCHANGE_TEST(three_hosts_meet, 6, 128, .variant = FILE_STORE),
    EXCHANGE_TEST(three_hosts_meet, 6, 2, .variant = FILE_AND_GROUP_ID),
    EXCHANGE_TEST(three_hosts_meet, 6, 1, .variant = CALLBACKS),
    EXCHANGE_TEST(three_hosts_meet, 6, 2, .variant = ALLGATHER),
    EXCHANGE_TEST(starts_in_a_row_share_the_store_that_rank_0_serves, 4, 2, .variant = 0),
    EXCHANGE_TEST(a_missing_rank_0_is_named_when_it_would_serve_the_store, 4, 2, .variant = 0),
    EXCHANGE_TEST(hosts_with_only_ipv6_meet, 3, 2, .variant = 0),
    EXCHANGE_TEST(a_job_on_one_host_opens_no_port, 4, 2, .variant = FILE_STORE),
    EXCHANGE_TEST(a_job_on_one_host_opens_no_port, 4, 2, .variant = ALLGATHER),
    EXCHANGE_TEST(addresses_that_swallow_packets_delay_little, 2, 128, .variant = 0),
    EXCHANGE_TEST(a_root_out_of_reach_is_named_with_its_address, 2, 128, .variant = 0),
    EXCHANGE_TEST(a_root_names_an_interface_that_it_lacks, 2, 128, .variant = FILE_STORE),
    EXCHANGE_TEST(a_root_names_an_interface_that_it_lacks, 2, 128, .variant = ALLGATHER),
    EXCHANGE_TEST(a_death_on_another_host_is_reported_at_once, 4, 2, .variant = 3, .killed = 1 << 3),
    EXCHANGE_TEST(a_root_claimed_on_two_hosts_is_named_on_both, 2, 128, .variant = 0),
    EXCHANGE_TEST(a_stale_address_is_given_up_for_the_new_one, 4, 128, .killed = 1 << 2),
    EXCHANGE_TEST(ranks_are_handed_out_across_hosts_after_a_crash, 4, 2, .killed = 1),
};

int main(int argc, char **argv)
{
    if (!namespaces_make_network()) {
        puts("skipped: this needs user and network namespaces, and the ip command");
        return SKIPPED;
    }
    if (argc > 1)
        cmocka_set_test_filter(argv[1]);
    return cmocka_run_group_tests(TESTS, NULL, NULL);
}
