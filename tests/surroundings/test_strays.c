/* Other programs on the job's ports: strays at every socket that it opens, and one that holds its port. */
#include "ordeal.h"
#include "ports.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

/* A socket of the rank's own, as the kernel describes it. */
typedef struct door {
    int type;
    socklen_t length;
    struct sockaddr_storage address;
} door;

static int to_strays = -1, doors_seen;
static pid_t strays;

static int call_at(const door *target, const char *words, size_t bytes)
{
    int stray = socket(target->address.ss_family, target->type | SOCK_NONBLOCK, 0);
    CHECK(connect(stray, (const struct sockaddr *)&target->address, target->length) == 0 ||
          errno == EINPROGRESS);
    CHECK(!bytes || send(stray, words, bytes, MSG_NOSIGNAL) == (ssize_t)bytes);
    return stray;
}

/* In a process of their own, so that they use none of the rank's descriptors. They stay to the end. */
static _Noreturn void be_strays(int from_rank, int silent)
{
    static const char HTTP[] =
        "GET /metrics HTTP/1.1\r\nHost: localhost\r\nUser-Agent: health-check/1.0\r\n\r\n";
    for (door target; read(from_rank, &target, sizeof target) == sizeof target;) {
        for (int i = 0; i < silent; i++)
            call_at(&target, NULL, 0);
        close(call_at(&target, NULL, 0));
        call_at(&target, HTTP, strlen(HTTP));
        call_at(&target, HTTP, 1);
        CHECK(write(from_rank, "", 1) == 1);
    }
    _exit(0);
}

/* The rank waits until they have called, so they are ahead of every real caller. */
static void let_strays_in(int socket, bool listens)
{
    door opened = {.length = sizeof opened.address};
    if (to_strays < 0)
        return;
    CHECK(getsockopt(socket, SOL_SOCKET, SO_TYPE, &opened.type, &(socklen_t){sizeof opened.type}) == 0);
    CHECK(getsockname(socket, (struct sockaddr *)&opened.address, &opened.length) == 0);
    if (!listens && opened.type != SOCK_DGRAM)
        return;
    CHECK(write(to_strays, &opened, sizeof opened) == sizeof opened && read(to_strays, &(char){0}, 1) == 1);
    doors_seen++;
    ordeal_note_trouble();
}

int __real_listen(int socket, int backlog), __wrap_listen(int socket, int backlog);
int __real_bind(int socket, const struct sockaddr *address, socklen_t length),
    __wrap_bind(int socket, const struct sockaddr *address, socklen_t length);

int __wrap_listen(int socket, int backlog)
{
    int result = __real_listen(socket, backlog);
    if (result == 0)
        let_strays_in(socket, true);
    return result;
}

int __wrap_bind(int socket, const struct sockaddr *address, socklen_t length)
{
    int result = __real_bind(socket, address, length);
    if (result == 0)
        let_strays_in(socket, false);
    return result;
}

/* `step` strays stay silent at each socket, and `kind` is the rank's limit on descriptors, or 0. */
static void invite_strays(const ordeal *plan, int rank)
{
    (void)rank;
    int ends[2];
    struct rlimit limit;
    CHECK(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends) == 0 && (strays = job_fork()) >= 0);
    close(ends[strays == 0]);
    if (strays == 0)
        be_strays(ends[0], plan->step);
    to_strays = ends[1];
    CHECK(getrlimit(RLIMIT_NOFILE, &limit) == 0);
    limit.rlim_cur = plan->kind ? (rlim_t)plan->kind : limit.rlim_cur;
    CHECK(setrlimit(RLIMIT_NOFILE, &limit) == 0);
}

static void dismiss_strays(void)
{
    int end;
    CHECK(close(to_strays) == 0 && waitpid(strays, &end, 0) == strays && end == 0);
    CHECK(doors_seen > 0);
}

/* NVIDIA/nccl#1808, at the store, the roots, the hand-over of memory, the service thread and the data links.
 */
static void strays_at_every_socket_delay_nobody(job_rank *me)
{
    static const ordeal_setting SETTINGS[] = {
        {ONE_HOST, .size = 3, .per_root = 3, .store = OVER_A_PORT, .victim = EVERY_RANK},
        {OVER_TCP, .size = 3, .per_root = 3, .store = OVER_A_PORT, .victim = EVERY_RANK},
        {"aabb", .size = 4, .per_root = 2, .store = IN_FILES, .victim = EVERY_RANK},
    };
    for (size_t i = 0; i < COUNT_OF(SETTINGS); i++) {
        ordeal plan = {"strays",
                       SETTINGS[i],
                       .step = 1,
                       .begin = invite_strays,
                       .end = dismiss_strays,
                       .must_succeed = true};
        ordeal_start(me, &plan);
        plan.trouble = "more strays than descriptors";
        plan.kind = 48;
        plan.step = 60;
        ordeal_start(me, &plan);
    }
    ordeal_finish_all();
}

/* ---- vllm-project/vllm#39015 ---- */

static void find_port_taken(const ordeal *plan, int rank)
{
    (void)plan, (void)rank;
    ordeal_note_trouble();
}

/* The holder has only bound the port, or listens and says nothing. */
static void a_port_that_is_held_fails_rank_0_at_once_and_the_others_in_time(job_rank *me)
{
    char words[2][32];
    for (int listens = 0; listens < 2; listens++) {
        held_port port = port_hold(false);
        CHECK(!listens || listen(port.socket, SOMAXCONN) == 0);
        snprintf(words[listens], sizeof words[listens], "port %d is in use", port.number);
        ordeal_start(me, &(ordeal){"a held port",
                                   {ONE_HOST, .size = 3, .per_root = 3, .store = OVER_A_PORT},
                                   .port = port.number,
                                   .step = listens,
                                   .begin = find_port_taken,
                                   .must_fail = true,
                                   .victim_says = words[listens],
                                   .victim_fails_within = ORDEAL_SECONDS,
                                   .others_status = HOCKET_ERR_TIMEOUT});
    }
    ordeal_finish_all();
}

static void eight_jobs_at_once_never_collide_on_automatic_ports(job_rank *me)
{
    enum { JOB_SIZE = 3 };
    char store[512];
    int own_job = me->rank / JOB_SIZE;
    hocket_config config = HOCKET_CONFIG_INIT;
    snprintf(store, sizeof store, "file://%s/%d", me->folder, own_job);
    config.store = store;
    config.rank = me->rank % JOB_SIZE;
    config.size = JOB_SIZE;
    job_meet();
    CHECK_OK(hocket_init(&config, &me->comm));
    CHECK_OK(hocket_allreduce(me->comm, &own_job, &own_job, 1, HOCKET_I32, HOCKET_SUM, NULL));
    CHECK_EQUAL(own_job, me->rank / JOB_SIZE * JOB_SIZE);
    job_meet();
}

static const struct CMUnitTest TESTS[] = {
    ORDEAL_TEST(strays_at_every_socket_delay_nobody),
    ORDEAL_TEST(a_port_that_is_held_fails_rank_0_at_once_and_the_others_in_time),
    JOB_TEST(eight_jobs_at_once_never_collide_on_automatic_ports, .size = 24, .no_init = true,
             .hosts = OVER_TCP),
};

JOB_MAIN(TESTS)
