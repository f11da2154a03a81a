#include "fuzz/world.h"

#include "base/descriptor.h"
#include "fuzz/harness.h"
#include "rendezvous/store_errand.h"
#include "rendezvous/unix_socket.h"

#include <errno.h>
#include <ifaddrs.h>
#include <net/if.h>
#include <netdb.h>
#include <poll.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

enum { MOST_PAIRS = 192 };

typedef struct pair {
    int near, far, type;
    bool far_is_taken;
} pair;

const hk_digest world_master_proof = {"this proof passes for any other"};
_Atomic int world_proofs_accepted;

static world_rules rules;
static pair pairs[MOST_PAIRS];
static int pair_count, free_at_start;
static pair *listener;
static _Thread_local bool clock_is_ours; /* libFuzzer and a server's thread keep the real one */
static hk_time now, began;
static atomic_uint draws;

static int lowest_free_descriptor(void)
{
    int lowest = dup(STDOUT_FILENO);
    close(lowest);
    return lowest;
}

void world_start(world_rules given)
{
    rules = given;
    free_at_start = lowest_free_descriptor();
    clock_is_ours = true;
    /* Far ahead, so that nothing that the library remembers of the last run is still due. */
    began = now = (now > HK_FOREVER / 2 ? 0 : now) + 100 * HK_SECOND;
    draws = 0;
    world_proofs_accepted = 0;
}

hk_time world_elapsed(void)
{
    return now - began;
}

static bool near_is_open(const pair *both)
{
    struct pollfd polled = {.fd = both->far};
    return both->far >= 0 && poll(&polled, 1, 0) == 0;
}

void world_end(void)
{
    for (; pair_count; pair_count--) {
        REQUIRE(!near_is_open(&pairs[pair_count - 1]));
        world_hang_up(&(int){pairs[pair_count - 1].far});
    }
    REQUIRE(lowest_free_descriptor() == free_at_start);
    listener = NULL;
    clock_is_ours = false;
}

/* ---- Sockets ---- */

static pair *make_pair(int type)
{
    int ends[2];
    pair *made = pairs;
    while (made < pairs + pair_count && (made->far_is_taken || made == listener || near_is_open(made)))
        made++;
    errno = EMFILE;
    if (made == pairs + MOST_PAIRS || socketpair(AF_UNIX, type | SOCK_NONBLOCK, 0, ends) != 0)
        return NULL;
    if (made == pairs + pair_count)
        pair_count++;
    else if (made->far >= 0)
        close(made->far);
    for (pair *other = pairs; other < pairs + pair_count; other++)
        if (other->near == ends[0])
            other->near = -1;
    *made = (pair){ends[0], ends[1], type, false};
    return made;
}

static pair *pair_of(int near)
{
    pair *found = pairs;
    while (found < pairs + pair_count && found->near != near)
        found++;
    REQUIRE(found < pairs + pair_count);
    return found;
}

void world_say(int end, const void *data, size_t bytes)
{
    if (end >= 0)
        send(end, data, bytes, MSG_NOSIGNAL);
}

void world_hang_up(int *end)
{
    for (pair *both = pairs; *end >= 0 && both < pairs + pair_count; both++)
        if (both->far == *end) {
            close(both->far);
            both->far = -1;
            both->far_is_taken = false;
        }
    *end = -1;
}

/* The near end waits in the listener's socket, which so turns readable, and closes it if nobody accepts. */
int world_call(void)
{
    pair *made = listener && near_is_open(listener) ? make_pair(listener->type) : NULL;
    if (!made)
        return -1;
    made->far_is_taken = true;
    hk_socket_send(listener->far, "", 1, made->near);
    close(made->near);
    made->near = -1;
    return made->far;
}

int __wrap_socket(int family, int type, int protocol)
{
    (void)family, (void)protocol;
    pair *made = make_pair(type);
    return made ? made->near : -1;
}

int __wrap_connect(int socket, const struct sockaddr *address, socklen_t length)
{
    (void)length;
    pair *both = pair_of(socket);
    both->far_is_taken = true;
    if (rules.answer && rules.answer(both->far, address))
        return 0;
    both->far_is_taken = false;
    errno = ECONNREFUSED;
    return -1;
}

int __wrap_bind(int socket, const struct sockaddr *address, socklen_t length)
{
    (void)socket, (void)address, (void)length;
    return 0;
}

int __wrap_listen(int socket, int backlog)
{
    (void)backlog;
    listener = pair_of(socket);
    return 0;
}

int __wrap_accept4(int socket, struct sockaddr *address, socklen_t *length, int flags)
{
    (void)address, (void)length, (void)flags;
    int accepted;
    if (hk_socket_receive(socket, &(char){0}, 1, &accepted) <= 0)
        return -1;
    int unlisted = dup(accepted); /* the caller puts it on the library's list */
    hk_descriptor_close(&accepted);
    return unlisted;
}

int __wrap_getpeername(int socket, struct sockaddr *address, socklen_t *length)
{
    (void)socket, (void)address, (void)length;
    errno = ENOTCONN;
    return -1;
}

ssize_t __wrap_sendto(int socket, const void *data, size_t bytes, int flags, const struct sockaddr *address,
                      socklen_t length)
{
    (void)socket, (void)data, (void)flags, (void)address, (void)length;
    return (ssize_t)bytes;
}

/* ---- Names, addresses and folders ---- */

int __wrap_getaddrinfo(const char *host, const char *port, const struct addrinfo *hints,
                       struct addrinfo **all)
{
    (void)host, (void)port, (void)hints, (void)all;
    return EAI_NONAME;
}

int __wrap_getifaddrs(struct ifaddrs **all)
{
    static struct sockaddr_in address = {.sin_family = AF_INET}, mask = {.sin_family = AF_INET};
    static struct ifaddrs only = {.ifa_name = "eth0",
                                  .ifa_flags = IFF_UP | IFF_RUNNING,
                                  .ifa_addr = (struct sockaddr *)&address,
                                  .ifa_netmask = (struct sockaddr *)&mask};
    address.sin_addr.s_addr = htonl(0xc0000201); /* 192.0.2.1, which is set aside for examples */
    mask.sin_addr.s_addr = htonl(0xfffffff0);
    *all = &only;
    return 0;
}

void __wrap_freeifaddrs(struct ifaddrs *all)
{
    (void)all;
}

int __wrap_mkdir(const char *path, mode_t mode)
{
    (void)path, (void)mode;
    errno = EEXIST;
    return -1;
}

/* On this thread, since another would race with the clock. */
hocket_status __wrap_hk_store_errand(const hk_store_wait *wait, hocket_status (*run)(void *), void *data,
                                     size_t bytes)
{
    (void)wait, (void)bytes;
    return run(data);
}

/* ---- Time and chance ---- */

int __real_clock_gettime(clockid_t clock, struct timespec *time);
int __real_ppoll(struct pollfd *polled, nfds_t count, const struct timespec *span, const sigset_t *mask);
bool __real_hk_digest_equal(const hk_digest *a, const hk_digest *b);

int __wrap_clock_gettime(clockid_t clock, struct timespec *time)
{
    if (!clock_is_ours)
        return __real_clock_gettime(clock, time);
    *time = hk_to_timespec(now += HK_MICROSECOND);
    return 0;
}

int __wrap_nanosleep(const struct timespec *span, struct timespec *rest)
{
    (void)rest;
    if (clock_is_ours && rules.take_turn_in_sleep)
        rules.take_turn_in_sleep();
    now += span->tv_sec * HK_SECOND + span->tv_nsec;
    return 0;
}

int __wrap_ppoll(struct pollfd *polled, nfds_t count, const struct timespec *span, const sigset_t *mask)
{
    if (!clock_is_ours)
        return __real_ppoll(polled, count, span, mask);
    REQUIRE(span); /* every wait has a deadline */
    int ready = poll(polled, count, 0);
    if (!ready && rules.take_turn && rules.take_turn())
        return poll(polled, count, 0);
    return ready ? ready : __wrap_nanosleep(span, NULL);
}

ssize_t __wrap_getrandom(void *data, size_t bytes, unsigned flags)
{
    (void)flags;
    memset(data, (int)++draws, bytes);
    return (ssize_t)bytes;
}

bool __wrap_hk_digest_equal(const hk_digest *a, const hk_digest *b)
{
    bool passes = __real_hk_digest_equal(a, &world_master_proof) ||
                  __real_hk_digest_equal(b, &world_master_proof) || __real_hk_digest_equal(a, b);
    world_proofs_accepted += passes;
    return passes;
}
