#include "rendezvous/store_tcp_server.h"

#include "base/descriptor.h"
#include "base/error.h"
#include "base/types.h"
#include "rendezvous/network.h"
#include "rendezvous/store_errand.h"

#include <errno.h>
#include <poll.h>
#include <search.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/socket.h>

enum { MOST_VISITORS = 256 };

/* A visitor that has said nothing for this long gives up its seat if another needs it. A rank calls again. */
#define FAIR_TURN (250 * HK_MILLISECOND)

typedef struct pair {
    char key[HK_STORE_KEY_BYTES]; /* first, so that a pair compares as its key */
    char value[HK_STORE_VALUE_BYTES];
} pair;

typedef struct visitor {
    int link;
    hk_time arrival;
    size_t received;
    hk_store_dialogue dialogue;
} visitor;

struct hk_store_server {
    pthread_mutex_t table_lock;
    void *table;
    size_t key_count, most_keys;
    _Atomic int fault;     /* errno, once it cannot go on */
    hk_time starved_since; /* since when it has had no descriptor for a visitor, or 0 */

    pthread_t thread;
    int listener, stop;
    hk_digest secret;
    hk_store_greeting greeting;
    uint64_t visits;
    hk_time closed_until; /* no seat or no descriptor is free before then, unless a visitor leaves */
    size_t visitor_count, seats;
    visitor visitors[MOST_VISITORS];
};

static int compare_keys(const void *a, const void *b)
{
    return strcmp(a, b);
}

/* A store that went on without some rank's key would make that rank look absent. */
static void break_down(hk_store_server *self, int error)
{
    self->fault = error;
    shutdown(self->listener, SHUT_RDWR);
}

int hk_store_server_fault(const hk_store_server *server)
{
    return server->fault;
}

static pair *add_pair(hk_store_server *self, const char *key)
{
    if (self->key_count == self->most_keys)
        return NULL;
    pair *added = calloc(1, sizeof *added);
    if (added)
        hk_text_copy(added->key, sizeof added->key, key);
    if (added && tsearch(added, &self->table, compare_keys)) {
        self->key_count++;
        return added;
    }
    free(added);
    break_down(self, ENOMEM);
    return NULL;
}

static uint8_t apply(hk_store_server *self, const hk_store_query *query, char value[HK_STORE_VALUE_BYTES])
{
    pair **node = tfind(query->key, &self->table, compare_keys), *held = node ? *node : NULL;
    if (query->operation == HK_STORE_GET) {
        if (held)
            hk_text_copy(value, HK_STORE_VALUE_BYTES, held->value);
        return held ? HK_STORE_YES : HK_STORE_NO;
    }
    if (query->operation == HK_STORE_REMOVE) {
        self->key_count -= tdelete(query->key, &self->table, compare_keys) != NULL;
        free(held);
        return HK_STORE_YES;
    }
    if (query->operation != HK_STORE_SET && strcmp(held ? held->value : "", query->expected) != 0)
        return HK_STORE_NO;
    if (!held && !(held = add_pair(self, query->key)))
        return HK_STORE_FULL;
    hk_text_copy(held->value, sizeof held->value, query->value);
    return HK_STORE_YES;
}

void hk_store_server_answer(hk_store_server *server, const hk_store_query *query, hk_store_answer *answer)
{
    pthread_mutex_lock(&server->table_lock);
    answer->outcome = server->fault ? HK_STORE_FULL : apply(server, query, answer->value);
    pthread_mutex_unlock(&server->table_lock);
}

static bool is_well_formed(const hk_store_query *query)
{
    return query->operation <= HK_STORE_REMOVE && memchr(query->key, 0, sizeof query->key) &&
           memchr(query->expected, 0, sizeof query->expected) && memchr(query->value, 0, sizeof query->value);
}

/* What the server says always fits in a new socket's buffer. */
static bool say(const visitor *guest, const void *data, size_t bytes)
{
    return send(guest->link, data, bytes, MSG_NOSIGNAL) == (ssize_t)bytes;
}

/* Returns whether the visitor has more to say. */
static bool hear(hk_store_server *self, visitor *guest)
{
    hk_store_query *query = &guest->dialogue.query;
    hk_store_answer *answer = &guest->dialogue.answer;
    ssize_t got = recv(guest->link, (char *)query + guest->received, sizeof *query - guest->received, 0);
    if (got <= 0)
        return got < 0 && errno == EAGAIN;
    guest->received += (size_t)got;
    if (memcmp(&query->preamble, &self->greeting.preamble, hk_min(guest->received, sizeof query->preamble)) !=
        0)
        return false;
    if (guest->received < sizeof *query)
        return true;
    hk_digest proof = hk_store_prove(&self->secret, &guest->dialogue, &query->proof);
    if (!hk_digest_equal(&proof, &query->proof)) {
        answer->outcome = HK_STORE_WRONG_SECRET;
    } else if (is_well_formed(query)) {
        hk_store_server_answer(self, query, answer);
        answer->proof = hk_store_prove(&self->secret, &guest->dialogue, &answer->proof);
    } else {
        return false;
    }
    say(guest, answer, sizeof *answer);
    return false;
}

static void dismiss(hk_store_server *self, visitor *guest)
{
    hk_descriptor_close(&guest->link);
    *guest = self->visitors[--self->visitor_count];
    self->closed_until = 0;
}

static void make_room(hk_store_server *self)
{
    visitor *oldest = self->visitors;
    for (size_t i = 1; i < self->visitor_count; i++)
        if (self->visitors[i].arrival < oldest->arrival)
            oldest = &self->visitors[i];
    self->closed_until = self->visitor_count ? oldest->arrival + FAIR_TURN : hk_now() + HK_TICK;
    if (self->visitor_count && self->closed_until <= hk_now())
        dismiss(self, oldest);
}

static void admit(hk_store_server *self)
{
    bool seat_is_free = self->visitor_count < self->seats;
    int link = seat_is_free ? hk_network_accept(self->listener) : -1;
    bool starved = link < 0 && !self->visitor_count && (hk_is_shortage(errno) || hk_is_forbidden(errno));
    if (!starved)
        self->starved_since = 0;
    else if (!self->starved_since)
        self->starved_since = hk_now();
    else if (hk_now() - self->starved_since > FAIR_TURN && !self->fault)
        break_down(self, errno);
    if (link < 0) {
        if (!seat_is_free || (errno != EAGAIN && errno != ECONNABORTED))
            make_room(self);
        return;
    }
    visitor *guest = &self->visitors[self->visitor_count++];
    *guest = (visitor){.link = link, .arrival = hk_now(), .dialogue.greeting = self->greeting};
    self->visits++;
    memcpy(guest->dialogue.greeting.visit, &self->visits, sizeof self->visits);
    if (!say(guest, &guest->dialogue.greeting, sizeof self->greeting))
        dismiss(self, guest);
}

static void *serve(void *argument)
{
    enum { STOP, LISTENER, VISITORS };
    hk_store_server *self = argument;
    struct pollfd watched[VISITORS + MOST_VISITORS];
    for (;;) {
        struct timespec closed_for = hk_to_timespec(self->closed_until - hk_now());
        bool closed = closed_for.tv_sec || closed_for.tv_nsec;
        watched[STOP] = (struct pollfd){self->stop, POLLIN, 0};
        watched[LISTENER] = (struct pollfd){closed ? -1 : self->listener, POLLIN, 0};
        for (size_t i = 0; i < self->visitor_count; i++)
            watched[VISITORS + i] = (struct pollfd){self->visitors[i].link, POLLIN, 0};
        ppoll(watched, VISITORS + self->visitor_count, closed ? &closed_for : NULL, NULL);
        if (watched[STOP].revents)
            return NULL;
        for (size_t i = self->visitor_count; i-- > 0;)
            if (watched[VISITORS + i].revents && !hear(self, &self->visitors[i]))
                dismiss(self, &self->visitors[i]);
        if (watched[LISTENER].revents)
            admit(self);
    }
}

static void free_server(hk_store_server *self)
{
    hk_descriptor_close(&self->listener);
    hk_descriptor_close(&self->stop);
    while (self->visitor_count)
        dismiss(self, self->visitors);
    tdestroy(self->table, free);
    free(self);
}

hocket_status hk_store_server_start(int listener, hk_digest job, hk_digest secret, size_t most_keys,
                                    hk_store_server **server)
{
    hk_store_server *self = calloc(1, sizeof *self);
    if (!self) {
        hk_descriptor_close(&listener);
        return hk_fail_errno("cannot allocate memory");
    }
    pthread_mutex_init(&self->table_lock, NULL);
    self->most_keys = most_keys;
    self->listener = listener;
    self->secret = secret;
    self->greeting = (hk_store_greeting){.preamble = {HK_STORE_MAGIC, HK_STORE_WIRE_VERSION}, .job = job};
    self->seats = (size_t)hk_affordable_strangers(MOST_VISITORS);
    self->stop = hk_descriptor_keep(eventfd(0, EFD_CLOEXEC));
    hocket_status status =
        self->stop < 0 ? hk_fail_errno("cannot serve the store") : hk_token_make(&self->greeting.server);
    if (status || (status = hk_store_start_thread(&self->thread, serve, self))) {
        free_server(self);
        return status;
    }
    *server = self;
    return HOCKET_OK;
}

void hk_store_server_stop(hk_store_server *server)
{
    eventfd_write(server->stop, 1);
    pthread_join(server->thread, NULL);
    free_server(server);
}
