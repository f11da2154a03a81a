/* System calls that a sandbox forbids or a signal interrupts. */
#include "ordeal.h"

#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <unistd.h>

enum { ANY_FAMILY = -1 };

typedef struct denial {
    const char *name;
    int call, error;
    int family; /* of a socket */
} denial;

#define DENY(call, error)                    \
    {                                        \
#call, SYS_##call, error, ANY_FAMILY \
    }

static const denial HARMLESS[] = {
    DENY(process_vm_readv, EPERM), /* open-mpi/ompi#4948 */
    DENY(getrandom, ENOSYS),
    DENY(memfd_create, EPERM),
    DENY(clone3, ENOSYS),
    DENY(sched_getaffinity, ENOSYS),
    DENY(sched_yield, EPERM),
    DENY(madvise, EPERM),
    DENY(uname, EPERM),
    {"netlink", SYS_socket, EAFNOSUPPORT, AF_NETLINK},
    {"IPv6", SYS_socket, EAFNOSUPPORT, AF_INET6},
};

static const denial FATAL[] = {
    DENY(socket, EPERM), DENY(bind, EACCES),  DENY(listen, EPERM),    DENY(accept4, ENOSYS),
    DENY(ppoll, ENOSYS), DENY(clone3, EPERM), DENY(ftruncate, EPERM),
};

static void deny(const ordeal *plan, int rank)
{
    (void)rank;
    const denial *denied = plan->must_succeed ? &HARMLESS[plan->kind] : &FATAL[plan->kind];
    struct sock_filter rules[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, (unsigned)denied->call, 0, 3),
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, args[0])),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, (unsigned)denied->family, 0, denied->family != ANY_FAMILY),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | (unsigned)denied->error),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    CHECK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
    CHECK(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){COUNT_OF(rules), rules}) == 0);
    CHECK(syscall(denied->call, denied->family, 0, 0, 0, 0, 0) == -1 && errno == denied->error);
    ordeal_note_trouble();
}

static const ordeal_setting ON_EVERY_RANK[] = {
    {ONE_HOST, .size = 3, .per_root = 3, .store = IN_FILES, .victim = EVERY_RANK},
    {"aab", .size = 3, .per_root = 2, .store = OVER_A_PORT, .victim = EVERY_RANK},
};

static void a_job_does_without_the_calls_that_it_can(job_rank *me)
{
    for (size_t i = 0; i < COUNT_OF(ON_EVERY_RANK); i++)
        for (int kind = 0; kind < (int)COUNT_OF(HARMLESS); kind++)
            ordeal_start(me, &(ordeal){HARMLESS[kind].name, ON_EVERY_RANK[i], .kind = kind, .begin = deny,
                                       .must_succeed = true});
    ordeal_finish_all();
}

/* Each victim is a root and its host's first rank, and so needs them all. */
static void a_call_that_it_cannot_do_without_is_named(job_rank *me)
{
    static const ordeal_setting SETTINGS[] = {
        {ONE_HOST, .size = 3, .per_root = 3, .store = IN_FILES, .victim = 0},
        {"aabb", .size = 4, .per_root = 2, .store = IN_FILES, .victim = 2},
    };
    for (size_t i = 0; i < COUNT_OF(SETTINGS); i++)
        for (int kind = 0; kind < (int)COUNT_OF(FATAL); kind++)
            ordeal_start(me, &(ordeal){FATAL[kind].name, SETTINGS[i], .kind = kind, .begin = deny,
                                       .must_fail = true, .victim_says = "sandbox"});
    ordeal_finish_all();
}

/* ---- Signals ---- */

static void ignore_signal(int number)
{
    (void)number;
}

/* As under a sampling profiler: every sleep and system call may end with EINTR. */
static void raise_storm(void)
{
    CHECK(sigaction(SIGALRM, &(struct sigaction){.sa_handler = ignore_signal}, NULL) == 0);
    CHECK(setitimer(ITIMER_REAL, &(struct itimerval){{0, 300}, {0, 300}}, NULL) == 0);
}

static void start_storm(const ordeal *plan, int rank)
{
    (void)plan, (void)rank;
    raise_storm();
    ordeal_note_trouble();
}

static void start_storm_without_memfd(const ordeal *plan, int rank)
{
    deny(plan, rank);
    start_storm(plan, rank);
}

static void signals_fail_no_start(job_rank *me)
{
    ordeal plan = {"signals", {"aab", .size = 3, .per_root = 2, .victim = EVERY_RANK}, .must_succeed = true};
    plan.begin = start_storm;
    for (ordeal_store store = IN_FILES; store <= BY_SECRET_ALONE; store++) {
        plan.setting.store = store;
        if (store != IN_REDIS)
            ordeal_start(me, &plan);
    }
    plan.begin = start_storm_without_memfd;
    while (HARMLESS[plan.kind].call != SYS_memfd_create)
        plan.kind++;
    ordeal_start(me, &plan);
    ordeal_finish_all();
}

static int find_nothing(void *context, const char *key, char *value, size_t capacity)
{
    (void)context, (void)key, (void)value, (void)capacity;
    return 0;
}

static int keep_nothing(void *context, const char *key, const char *value)
{
    (void)context, (void)key, (void)value;
    return 0;
}

static int replace_nothing(void *context, const char *key, const char *expected, const char *value)
{
    (void)expected;
    return keep_nothing(context, key, value);
}

/* Process 0 waits as a root, 1 for its root, and 2 for a rank. */
static void signals_move_no_deadline(job_rank *me)
{
    hocket_config config = HOCKET_CONFIG_INIT;
    config.store_callbacks =
        &(hocket_store){sizeof(hocket_store), NULL, keep_nothing, find_nothing, NULL, replace_nothing};
    config.timeout = 0.5;
    if (me->rank == 2)
        unsetenv("HOCKET_RANK");
    raise_storm();
    double start = job_now();
    CHECK_STATUS(hocket_init(&config, &me->comm), HOCKET_ERR_TIMEOUT);
    CHECK(job_now() - start >= config.timeout && job_now() - start < PROMPT_SECONDS);
    CHECK(setitimer(ITIMER_REAL, &(struct itimerval){0}, NULL) == 0);
}

static const struct CMUnitTest TESTS[] = {
    ORDEAL_TEST(a_job_does_without_the_calls_that_it_can),
    ORDEAL_TEST(a_call_that_it_cannot_do_without_is_named),
    ORDEAL_TEST(signals_fail_no_start),
    JOB_TEST(signals_move_no_deadline, .size = 3, .no_init = true),
};

JOB_MAIN(TESTS)
