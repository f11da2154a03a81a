/* Each pair of ranks has a Unix socket for each direction. The receiver writes what it expects, and only then
 * does the sender write the data. The sockets have abstract names, so nothing is left behind. */
#include "stand_in.h"

#include <errno.h>
#include <poll.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#define NAP_MS 10

struct stand_in_wire {
    int rank, size;
    const atomic_bool *aborted;
    pthread_mutex_t turn;
    int *sockets; /* by lane */
};

typedef struct expectation {
    uint64_t bytes, signature;
} expectation;

/* The messages of one exchange for one peer and direction. */
typedef struct lane {
    size_t index; /* of the one in hand */
    expectation expected;
    size_t moved; /* of the expectation, and then of the data */
    bool stuck;
} lane;

static int lane_of(int peer, bool is_send)
{
    return peer * 2 + is_send;
}

static struct sockaddr_un address_of(uint64_t token, int rank)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    snprintf(address.sun_path + 1, sizeof address.sun_path - 1, "hocket-stand-in-%016llx-%d",
             (unsigned long long)token, rank);
    return address;
}

static int new_socket(void)
{
    int descriptor = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (descriptor < 0)
        abort();
    return descriptor;
}

static bool await_input(const stand_in_wire *wire, int descriptor)
{
    struct pollfd watched = {descriptor, POLLIN, 0};
    while (!*wire->aborted)
        if (poll(&watched, 1, NAP_MS) > 0)
            return true;
    return false;
}

static bool dial(stand_in_wire *wire, uint64_t token, int peer)
{
    struct sockaddr_un address = address_of(token, peer);
    int descriptor = wire->sockets[lane_of(peer, true)] = new_socket();
    for (int nap = 200; connect(descriptor, (struct sockaddr *)&address, sizeof address) != 0;) {
        if (*wire->aborted)
            return false;
        stand_in_sleep(nap);
        nap = nap < NAP_MS * 1000 ? nap * 2 : nap;
    }
    send(descriptor, &wire->rank, sizeof wire->rank, MSG_NOSIGNAL);
    return true;
}

static bool answer(stand_in_wire *wire, int listener)
{
    while (await_input(wire, listener)) {
        int peer = -1;
        int descriptor = accept4(listener, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
        if (descriptor < 0)
            continue;
        if (await_input(wire, descriptor) && recv(descriptor, &peer, sizeof peer, 0) == sizeof peer &&
            peer >= 0 && peer < wire->size) {
            wire->sockets[lane_of(peer, false)] = descriptor;
            return true;
        }
        close(descriptor);
    }
    return false;
}

stand_in_wire *stand_in_wire_open(uint64_t token, int rank, int size, const atomic_bool *aborted)
{
    stand_in_wire *wire = stand_in_new(sizeof *wire);
    *wire = (stand_in_wire){.rank = rank, .size = size, .aborted = aborted};
    pthread_mutex_init(&wire->turn, NULL);
    wire->sockets = stand_in_new(sizeof(int) * 2 * (size_t)size);
    memset(wire->sockets, -1, sizeof(int) * 2 * (size_t)size);
    struct sockaddr_un address = address_of(token, rank);
    int listener = new_socket();
    if (bind(listener, (struct sockaddr *)&address, sizeof address) != 0 || listen(listener, size) != 0)
        stand_in_misuse("two ranks of one communicator have the number %d", rank);
    bool formed = true;
    for (int peer = 0; formed && peer < size; peer++)
        formed = dial(wire, token, peer);
    for (int peer = 0; formed && peer < size; peer++)
        formed = answer(wire, listener);
    close(listener);
    if (formed)
        return wire;
    stand_in_wire_close(wire);
    return NULL;
}

void stand_in_wire_close(stand_in_wire *wire)
{
    if (!wire)
        return;
    for (int i = 0; i < 2 * wire->size; i++)
        if (wire->sockets[i] >= 0)
            close(wire->sockets[i]);
    free(wire->sockets);
    free(wire);
}

int stand_in_wire_rank(const stand_in_wire *wire)
{
    return wire->rank;
}

int stand_in_wire_size(const stand_in_wire *wire)
{
    return wire->size;
}

/* Returns 0 once the message has moved or is stuck, and otherwise the events to poll for. */
static short advance(lane *state, const stand_in_message *message, int descriptor)
{
    const size_t head = sizeof state->expected;
    if (!message->is_send)
        state->expected = (expectation){message->bytes, message->signature};
    while (state->moved < head + message->bytes) {
        bool in_head = state->moved < head;
        char *at =
            in_head ? (char *)&state->expected + state->moved : (char *)message->data + (state->moved - head);
        size_t left = head + (in_head ? 0 : message->bytes) - state->moved;
        bool writes = message->is_send != in_head;
        ssize_t moved = writes ? send(descriptor, at, left, MSG_NOSIGNAL) : recv(descriptor, at, left, 0);
        if (moved < 0 && (errno == EAGAIN || errno == EINTR))
            return writes ? POLLOUT : POLLIN;
        state->moved += moved > 0 ? (size_t)moved : 0;
        bool differs = state->moved == head && (state->expected.bytes != message->bytes ||
                                                state->expected.signature != message->signature);
        state->stuck = moved <= 0 || differs;
        if (state->stuck)
            break;
    }
    return 0;
}

bool stand_in_exchange(stand_in_wire *wire, const stand_in_message *messages, size_t count)
{
    int lane_count = 2 * wire->size;
    lane *lanes = stand_in_new(sizeof *lanes * (size_t)lane_count);
    struct pollfd *watched = stand_in_new(sizeof *watched * (size_t)lane_count);
    size_t left = count;
    pthread_mutex_lock(&wire->turn);
    while (left && !*wire->aborted) {
        nfds_t watching = 0;
        for (int i = 0; i < lane_count; i++) {
            lane *state = &lanes[i];
            for (; state->index < count && !state->stuck; state->index++) {
                const stand_in_message *message = &messages[state->index];
                if (lane_of(message->peer, message->is_send) != i)
                    continue;
                short events = advance(state, message, wire->sockets[i]);
                if (events)
                    watched[watching++] = (struct pollfd){wire->sockets[i], events, 0};
                if (events || state->stuck)
                    break;
                state->moved = 0;
                left--;
            }
        }
        if (left)
            poll(watched, watching, NAP_MS);
    }
    pthread_mutex_unlock(&wire->turn);
    free(lanes);
    free(watched);
    return left == 0;
}
