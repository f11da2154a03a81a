/* pytorch/pytorch#135355: one rank on IPv4 and another on IPv6, in a network namespace of the test's own. */
#include "exchange/namespaces.h"
#include "ordeal.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum { SKIPPED = 77 };

/* `kind` says whether rank 1 takes IPv6. */
static void choose_a_family(const ordeal *plan, int rank)
{
    setenv("HOCKET_INTERFACE", rank == 1 && plan->kind ? "::1" : "127.0.0.1", 1);
    ordeal_note_trouble();
}

static void ranks_may_listen_on_ipv4_and_ipv6(job_rank *me)
{
    namespaces_ip("link set lo up");
    ordeal plan = {"::1",
                   {OVER_TCP, .size = 3, .per_root = 3, .store = OVER_A_PORT, .victim = EVERY_RANK},
                   .kind = true,
                   .begin = choose_a_family,
                   .must_succeed = true};
    ordeal_start(me, &plan);
    ordeal_finish_all();

    int setting = open("/proc/sys/net/ipv6/conf/lo/disable_ipv6", O_WRONLY | O_CLOEXEC);
    CHECK(write(setting, "1", 1) == 1 && close(setting) == 0);
    plan.trouble = "no IPv6";
    plan.kind = false;
    ordeal_start(me, &plan);
    ordeal_start(me, &(ordeal){"::1 without IPv6",
                               {OVER_TCP, .size = 3, .per_root = 3, .victim = 1},
                               .kind = true,
                               .begin = choose_a_family,
                               .must_fail = true,
                               .victim_says = "HOCKET_INTERFACE is \"::1\""});
    ordeal_finish_all();
}

static const struct CMUnitTest TESTS[] = {ORDEAL_TEST(ranks_may_listen_on_ipv4_and_ipv6)};

int main(int argc, char **argv)
{
    if (namespaces_make_network())
        return job_main(argc, argv, TESTS, COUNT_OF(TESTS));
    puts("this needs user and network namespaces, and the ip command");
    return SKIPPED;
}
