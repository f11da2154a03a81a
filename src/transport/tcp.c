#include "transport/tcp.h"

#include "base/descriptor.h"
#include "base/error.h"
#include "base/types.h"

#include <errno.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdlib.h>
#include <sys/socket.h>

enum { MAGIC = 0x4c6b6368, CALL = 1, ACCEPTED, CROSSED, LEFT_OUT };
enum { MOST_ROUNDS = 8 }; /* over a peer's addresses, if they answer and then hang up */

#define FIRST_PATIENCE (300 * HK_MILLISECOND)    /* with one address of several; it doubles each round */
#define GREETING_PATIENCE (200 * HK_MILLISECOND) /* for its answer, when leaving */
#define REST (20 * HK_MILLISECOND)
#define CALLERS_TIME (3 * HK_SECOND) /* to greet; a rank that takes longer calls again */

static hk_link *link_at(hk_list *entry)
{
    return HK_ITEM(entry, hk_link, all);
}

hocket_status hk_tcp_init(hk_tcp *tcp, int rank, int size, const hk_peer *peers, hk_digest secret,
                          int listener)
{
    *tcp = (hk_tcp){.rank = rank, .size = size, .listener = listener, .peers = peers, .secret = secret};
    hk_list_init(&tcp->links);
    for (int seat = 0; seat < HK_TCP_SEATS; seat++)
        tcp->callers[seat].socket = -1;
    tcp->link_of = calloc((size_t)size, sizeof(hk_link *));
    if (tcp->link_of)
        return HOCKET_OK;
    hk_descriptor_close(&tcp->listener);
    return hk_fail_errno("cannot allocate memory");
}

void hk_tcp_stop_listening(hk_tcp *tcp)
{
    if (tcp->listener >= 0)
        shutdown(tcp->listener, SHUT_RDWR);
    hk_descriptor_close(&tcp->listener);
    for (int seat = 0; seat < HK_TCP_SEATS; seat++)
        hk_descriptor_close(&tcp->callers[seat].socket);
}

void hk_tcp_close(hk_tcp *tcp)
{
    if (!tcp->link_of)
        return;
    hk_tcp_stop_listening(tcp);
    HK_LIST_EACH(entry, &tcp->links) {
        hk_link *link = link_at(entry);
        hk_descriptor_close(&link->socket);
        link->state = HK_LINK_CLOSED;
        hk_link_cut(link);
        free(link);
    }
    hk_list_init(&tcp->links);
    free(tcp->link_of);
    tcp->link_of = NULL;
}

static void queue_notice(const hk_tcp *tcp, hk_link *link)
{
    if (!hk_link_queue_copy(link, tcp->notice, tcp->notice_payload))
        hk_link_close(link, HK_UNREACHABLE, ENOMEM);
}

static void queue_farewell(const hk_tcp *tcp, hk_link *link)
{
    if (!hk_link_queue_copy(link, tcp->farewell, NULL))
        hk_link_close(link, HK_UNREACHABLE, ENOMEM);
    link->last_frame_queued = true;
}

hocket_status hk_tcp_link(hk_tcp *tcp, int peer, hk_link **link)
{
    if ((*link = tcp->link_of[peer]))
        return HOCKET_OK;
    hk_link *made = malloc(sizeof *made + HK_LINK_BUFFER_BYTES);
    if (!made)
        return hk_fail_errno("cannot allocate a link to rank %d", peer);
    *made = (hk_link){.peer = peer, .socket = -1, .buffer = (char *)(made + 1)};
    hk_list_init(&made->queue);
    hk_list_init(&made->written);
    hk_list_append(&tcp->links, &made->all);
    tcp->link_count++;
    if (tcp->interrupted)
        queue_notice(tcp, made);
    if (tcp->leaving)
        queue_farewell(tcp, made);
    *link = tcp->link_of[peer] = made;
    return HOCKET_OK;
}

/* ---- Greetings ---- */

static hk_greeting greeting(const hk_tcp *tcp, uint32_t kind, int from, int to)
{
    hk_greeting made = {.magic = MAGIC, .kind = kind, .from = from, .to = to};
    made.proof = hk_hmac(&tcp->secret, sizeof tcp->secret, &made, offsetof(hk_greeting, proof));
    return made;
}

static bool is_genuine(const hk_tcp *tcp, const hk_greeting *heard)
{
    hk_greeting expected = greeting(tcp, heard->kind, heard->from, tcp->rank);
    return heard->from >= 0 && heard->from < tcp->size && heard->from != tcp->rank &&
           hk_digest_equal(&expected.proof, &heard->proof);
}

static bool greet(const hk_tcp *tcp, int socket, uint32_t kind, int peer)
{
    hk_greeting own = greeting(tcp, kind, tcp->rank, peer);
    return send(socket, &own, sizeof own, MSG_NOSIGNAL) == sizeof own;
}

/* Returns false once no greeting can come. */
static bool hear(int socket, hk_greeting *heard, size_t *bytes)
{
    ssize_t got = recv(socket, (char *)heard + *bytes, sizeof *heard - *bytes, 0);
    if (got > 0)
        *bytes += (size_t)got;
    if (got == 0)
        errno = ECONNRESET;
    return got > 0 ? *bytes < sizeof heard->magic || heard->magic == MAGIC
                   : errno == EAGAIN || errno == EINTR;
}

static void open_link(hk_link *link)
{
    /* With no timeout, only this would ever tell of a host that lost its power. */
    static const int options[][3] = {{SOL_SOCKET, SO_KEEPALIVE, 1},
                                     {IPPROTO_TCP, TCP_KEEPIDLE, 60},
                                     {IPPROTO_TCP, TCP_KEEPINTVL, 15},
                                     {IPPROTO_TCP, TCP_KEEPCNT, 40}};
    for (size_t i = 0; i < HK_LENGTH(options); i++)
        setsockopt(link->socket, options[i][0], options[i][1], &options[i][2], sizeof(int));
    link->state = HK_LINK_OPEN;
    link->error = 0;
}

/* Strays must not hold the descriptors that a link needs. A rank whose call is dropped calls again. */
static bool drop_a_caller(hk_tcp *tcp)
{
    for (int seat = 0; seat < HK_TCP_SEATS; seat++) {
        hk_caller *caller = &tcp->callers[tcp->next_seat];
        tcp->next_seat = (tcp->next_seat + 1) % HK_TCP_SEATS;
        if (caller->socket >= 0) {
            /* As for a link, the service thread may be polling it. */
            shutdown(caller->socket, SHUT_RDWR);
            hk_descriptor_close(&caller->socket);
            return true;
        }
    }
    return false;
}

/* ---- Calling ---- */

static int candidates(const hk_tcp *tcp, int peer, hk_address *ordered)
{
    const hk_peer *own = &tcp->peers[tcp->rank], *theirs = &tcp->peers[peer];
    return hk_network_candidates(&own->endpoint, &theirs->endpoint, own->network != theirs->network, ordered);
}

static void try_next_address(hk_link *link, int error, bool worth_another_round)
{
    hk_descriptor_close(&link->socket);
    link->state = HK_LINK_RESTING;
    link->retry_at = 0;
    link->candidate++;
    link->worth_another_round |= worth_another_round;
    if (link->error != ECONNREFUSED) /* the most telling: the host is there and the process is not */
        link->error = error;
}

static hocket_status dial(hk_tcp *tcp, hk_link *link, hk_time now)
{
    hk_address ordered[HK_MOST_ADDRESSES];
    int count = candidates(tcp, link->peer, ordered);
    int last_round = link->error == ECONNREFUSED ? 1 : MOST_ROUNDS;
    if (link->candidate >= count && (!link->worth_another_round || link->round >= last_round)) {
        hk_link_close(link, HK_UNREACHABLE, count ? link->error : EADDRNOTAVAIL);
    } else if (link->candidate >= count) {
        link->candidate = 0;
        link->worth_another_round = false;
        link->retry_at = now + (REST << link->round++);
    } else if ((link->socket =
                    hk_network_dial(&ordered[link->candidate], tcp->peers[link->peer].endpoint.port)) >= 0) {
        link->state = HK_LINK_DIALLING;
        link->retry_at = count > 1 ? now + (FIRST_PATIENCE << link->round) : HK_FOREVER;
    } else if (hk_is_shortage(errno) && drop_a_caller(tcp)) {
        link->retry_at = now;
    } else if (hk_is_shortage(errno) || errno == ENOSYS) {
        link->retry_at = HK_FOREVER;
        return hk_fail_errno("cannot connect to rank %d", link->peer);
    } else {
        try_next_address(link, errno, false);
    }
    return HOCKET_OK;
}

static void finish_dialling(hk_tcp *tcp, hk_link *link, hk_time now)
{
    if (poll(&(struct pollfd){.fd = link->socket, .events = POLLOUT}, 1, 0) <= 0) {
        if (now >= link->retry_at)
            try_next_address(link, ETIMEDOUT, true);
    } else if (greet(tcp, link->socket, link->herald ? LEFT_OUT : CALL, link->peer)) {
        /* From here on the peer may count the link as open, so only its answer ends the wait. */
        link->state = HK_LINK_GREETING;
        link->answer_bytes = 0;
    } else {
        try_next_address(link, errno, errno == ETIMEDOUT);
    }
}

static void hear_answer(hk_tcp *tcp, hk_link *link, hk_time now)
{
    const hk_greeting *answer = &link->answer;
    bool alive = hear(link->socket, &link->answer, &link->answer_bytes);
    if (alive && link->answer_bytes < sizeof *answer)
        return;
    if (!alive || !is_genuine(tcp, answer) || answer->from != link->peer || answer->kind == CALL) {
        try_next_address(link, ECONNRESET, true);
    } else if (answer->kind == ACCEPTED) {
        open_link(link);
    } else {
        /* The peer's own call is on its way. If that never comes, calling again shows why. */
        hk_descriptor_close(&link->socket);
        link->state = HK_LINK_RESTING;
        link->retry_at = now + FIRST_PATIENCE;
    }
}

hocket_status hk_tcp_connect(hk_tcp *tcp, hk_link *link)
{
    hk_time now = hk_now();
    do {
        hocket_status status =
            link->state == HK_LINK_RESTING && now >= link->retry_at ? dial(tcp, link, now) : HOCKET_OK;
        if (status)
            return status;
        if (link->state == HK_LINK_DIALLING)
            finish_dialling(tcp, link, now);
        if (link->state == HK_LINK_GREETING && !link->herald)
            hear_answer(tcp, link, now);
    } while (link->state == HK_LINK_RESTING && now >= link->retry_at);
    return HOCKET_OK;
}

/* ---- Being called ---- */

static hocket_status hear_caller(hk_tcp *tcp, hk_caller *caller)
{
    bool alive = hear(caller->socket, &caller->greeting, &caller->bytes);
    if (alive && caller->bytes < sizeof caller->greeting) {
        if (hk_now() >= caller->leaves_at)
            hk_descriptor_close(&caller->socket);
        return HOCKET_OK;
    }
    if (alive && caller->greeting.kind == LEFT_OUT && is_genuine(tcp, &caller->greeting))
        atomic_store(&tcp->left_out, true);
    int peer = caller->greeting.from;
    hk_link *link = NULL;
    hocket_status status = alive && caller->greeting.kind == CALL && is_genuine(tcp, &caller->greeting)
                               ? hk_tcp_link(tcp, peer, &link)
                               : HOCKET_OK;
    if (link && (link->state > HK_LINK_GREETING || (link->state == HK_LINK_GREETING && tcp->rank < peer))) {
        greet(tcp, caller->socket, CROSSED, peer);
    } else if (link && greet(tcp, caller->socket, ACCEPTED, peer)) {
        hk_descriptor_close(&link->socket);
        link->socket = caller->socket;
        caller->socket = -1;
        open_link(link);
    }
    hk_descriptor_close(&caller->socket);
    return status;
}

/* A free seat, or else the next in turn, so that strangers can delay nobody. */
static hk_caller *take_seat(hk_tcp *tcp)
{
    int taken = 0;
    for (int seat = 0; seat < HK_TCP_SEATS; seat++)
        taken += tcp->callers[seat].socket >= 0;
    if (taken >= hk_affordable_strangers(HK_TCP_SEATS))
        drop_a_caller(tcp);
    hk_caller *free_seat = tcp->callers;
    while (free_seat->socket >= 0)
        free_seat++;
    return free_seat;
}

hocket_status hk_tcp_answer(hk_tcp *tcp)
{
    hocket_status status = HOCKET_OK;
    for (int seat = 0; seat < HK_TCP_SEATS && !status; seat++)
        if (tcp->callers[seat].socket >= 0)
            status = hear_caller(tcp, &tcp->callers[seat]);
    for (int taken = 0; taken < HK_TCP_SEATS / 2 && !status && tcp->listener >= 0; taken++) {
        /* accept fails for want of a descriptor even when nobody is calling. */
        if (poll(&(struct pollfd){.fd = tcp->listener, .events = POLLIN}, 1, 0) <= 0)
            break;
        int socket = hk_network_accept(tcp->listener);
        if (socket >= 0) {
            hk_caller *caller = take_seat(tcp);
            *caller = (hk_caller){.socket = socket, .leaves_at = hk_now() + CALLERS_TIME};
            status = hear_caller(tcp, caller);
        } else if (hk_is_forbidden(errno) || (hk_is_shortage(errno) && !drop_a_caller(tcp))) {
            status = hk_fail_errno("cannot accept another rank's connection");
            hk_tcp_stop_listening(tcp);
        }
    }
    return status;
}

/* ---- Leaving ---- */

void hk_tcp_interrupt(hk_tcp *tcp, hk_frame notice, const void *payload)
{
    if (tcp->interrupted || tcp->leaving)
        return;
    tcp->interrupted = true;
    tcp->notice = notice;
    tcp->notice_payload = payload;
    HK_LIST_EACH(entry, &tcp->links) {
        hk_link_cut(link_at(entry));
        queue_notice(tcp, link_at(entry));
        hk_link_flush(link_at(entry));
    }
}

void hk_tcp_leave(hk_tcp *tcp, hk_frame farewell)
{
    if (tcp->leaving)
        return;
    tcp->leaving = true;
    tcp->farewell = farewell;
    HK_LIST_EACH(entry, &tcp->links) {
        if (!tcp->interrupted)
            hk_link_cut(link_at(entry));
        queue_farewell(tcp, link_at(entry));
        hk_link_flush(link_at(entry));
    }
}

/* None of this can fail the communicator again, or replace the failure that the caller is about to read. */
static void hurry_courier(hk_tcp *tcp, hk_link *link)
{
    hk_failure before = *hk_last_failure();
    if (hk_tcp_connect(tcp, link))
        hk_link_close(link, HK_UNREACHABLE, errno);
    hk_tcp_answer(tcp); /* the peer may be waiting for this rank in just the same way */
    *hk_last_failure() = before;
}

void hk_tcp_send_courier(hk_tcp *tcp, int peer)
{
    hk_failure before = *hk_last_failure();
    hk_link *link;
    if (hk_tcp_link(tcp, peer, &link))
        *hk_last_failure() = before;
    else
        link->courier = true;
}

bool hk_tcp_is_done_with(hk_tcp *tcp, hk_link *link, hk_time waited)
{
    if (link->told)
        return true;
    if (link->courier && link->state < HK_LINK_OPEN && waited < GREETING_PATIENCE) {
        hurry_courier(tcp, link);
        return false;
    }
    if (link->state != HK_LINK_GREETING || waited < GREETING_PATIENCE)
        return hk_link_delivered(link);
    /* The peer may be frozen. If it wakes, it must find the farewell, and not a call that ended like a death.
     */
    if (tcp->leaving) {
        link->state = HK_LINK_OPEN;
        hk_link_flush(link);
        hk_link_close(link, HK_UNREACHABLE, ETIMEDOUT);
    }
    return true;
}

/* A frozen rank's link may be too full for the farewell, and would then end like a death. Its host still
 * takes a new connection, and keeps the greeting for it. */
void hk_tcp_tell_left_out(hk_tcp *tcp, const int *survivors, int count, hk_time span)
{
    hk_link *heralds = calloc(tcp->link_count + 1, sizeof *heralds), *end = heralds;
    if (!heralds)
        return;
    for (int peer = 0, next = 0; peer < tcp->size; peer++) {
        const hk_link *link = tcp->link_of[peer];
        if (next < count && survivors[next] == peer)
            next++;
        else if (link && link->state >= HK_LINK_GREETING && link->fate == HK_PRESENT)
            *end++ = (hk_link){.peer = peer, .socket = -1, .herald = true};
    }
    for (hk_time start = hk_now();; nanosleep(&(struct timespec){.tv_nsec = HK_MILLISECOND}, NULL)) {
        bool dialling = false;
        for (hk_link *herald = heralds; herald < end; herald++)
            dialling |= !hk_tcp_connect(tcp, herald) && herald->state < HK_LINK_GREETING;
        if (!dialling || hk_now() - start >= span)
            break;
    }
    for (hk_link *herald = heralds; herald < end; herald++) {
        hk_link *link = tcp->link_of[herald->peer];
        link->told = link->state == HK_LINK_OPEN && herald->state == HK_LINK_GREETING;
        hk_descriptor_close(&herald->socket);
    }
    free(heralds);
}

/* ---- Polling ---- */

struct pollfd hk_tcp_link_events(const hk_link *link, bool attentive)
{
    bool has_output = link->state == HK_LINK_OPEN && !link->shut && !hk_list_empty(&link->queue);
    int events = POLLRDHUP;
    if (attentive || link->state == HK_LINK_GREETING)
        events |= POLLIN;
    if ((attentive && has_output) || link->state == HK_LINK_DIALLING)
        events |= POLLOUT;
    return (struct pollfd){.fd = link->socket, .events = (short)events};
}

size_t hk_tcp_list_sockets(const hk_tcp *tcp, bool attentive, struct pollfd *polled, hk_time *until)
{
    size_t count = 0;
    if (tcp->listener >= 0)
        polled[count++] = (struct pollfd){.fd = tcp->listener, .events = POLLIN};
    for (int seat = 0; seat < HK_TCP_SEATS; seat++)
        if (tcp->callers[seat].socket >= 0) {
            polled[count++] = (struct pollfd){.fd = tcp->callers[seat].socket, .events = POLLIN};
            *until = hk_earlier(*until, tcp->callers[seat].leaves_at);
        }
    HK_LIST_EACH(entry, &tcp->links) {
        const hk_link *link = link_at(entry);
        if (link->socket >= 0)
            polled[count++] = hk_tcp_link_events(link, attentive);
        if (link->state <= HK_LINK_DIALLING)
            *until = hk_earlier(*until, link->retry_at);
    }
    return count;
}

void hk_tcp_describe_addresses(const hk_tcp *tcp, hk_text *text, int rank)
{
    const hk_endpoint *endpoint = &tcp->peers[rank].endpoint;
    for (int i = 0; i < endpoint->count && i < HK_MOST_ADDRESSES; i++) {
        hk_text_add(text, "%s", i ? " or " : "");
        hk_address_describe(text, &endpoint->addresses[i], endpoint->port);
    }
}
