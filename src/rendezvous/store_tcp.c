/* tcp://host:port: who serves it, and how the others ask. */
#include "base/descriptor.h"
#include "base/error.h"
#include "base/types.h"
#include "rendezvous/store_kinds.h"
#include "rendezvous/store_tcp_server.h"

#include <errno.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

/* How long the server of an earlier start-up may take to close, and how long another job's may. */
#define CLOSING_TIME (500 * HK_MILLISECOND)
#define OTHER_JOB_TIME (5 * HK_SECOND)

#define FROZEN "froze or is out of reach"

enum { SPARE_KEYS = 1024, KEYS_A_RANK = 4 };

typedef struct tcp_store {
    hk_meeting_store base;
    hk_store_wait wait;
    hk_store_place place;
    hk_endpoint served; /* where this process would listen */
    bool may_serve;
    hk_store_server *server; /* if it does */
    size_t most_keys;
    hk_digest job, secret;
    uint64_t server_met;
    hk_store_dialogue dialogue;
    char name[384];
} tcp_store;

/* A rank may start again before the last start-up's server has closed, and what it set there would be lost.
 */
static _Atomic uint64_t spent_server;
static _Atomic hk_time spent_until;

static hocket_status hear_greeting(const hk_store_wait *wait, int link, tcp_store *self)
{
    hk_store_greeting *greeting = &self->dialogue.greeting;
    hocket_status status = hk_store_receive(wait, link, &greeting->preamble, sizeof greeting->preamble);
    if (status)
        return status;
    if (memcmp(greeting->preamble.magic, HK_STORE_MAGIC, sizeof HK_STORE_MAGIC) != 0)
        return hk_fail(HOCKET_ERR_SYSTEM,
                       "port %d is in use by another program: what answers at %s is no hocket store",
                       self->place.port, self->name);
    if (greeting->preamble.version != HK_STORE_WIRE_VERSION)
        return hk_fail(
            HOCKET_ERR_MISMATCH,
            "%s speaks wire version %d, but this rank speaks %d; use one hocket release on all ranks",
            self->name, greeting->preamble.version, HK_STORE_WIRE_VERSION);
    if ((status = hk_store_receive(wait, link, (char *)greeting + sizeof greeting->preamble,
                                   sizeof *greeting - sizeof greeting->preamble)))
        return status;
    uint64_t server;
    memcpy(&server, greeting->server.text, sizeof server);
    if (!hk_digest_equal(&greeting->job, &self->job) || (server == spent_server && hk_now() < spent_until))
        return hk_fail(HOCKET_ERR_PEER_LOST, "another start-up is using %s", self->name);
    self->server_met = server;
    return HOCKET_OK;
}

static hocket_status talk(const hk_store_wait *wait, int link, void *context)
{
    tcp_store *self = context;
    hk_store_query *query = &self->dialogue.query;
    hk_store_answer *answer = &self->dialogue.answer;
    hocket_status status = hear_greeting(wait, link, self);
    if (status || (status = hk_token_make(&query->nonce)))
        return status;
    query->proof = hk_store_prove(&self->secret, &self->dialogue, &query->proof);
    if ((status = hk_store_send(wait, link, query, sizeof *query)) ||
        (status = hk_store_receive(wait, link, answer, sizeof *answer)))
        return status;
    hk_digest proof = hk_store_prove(&self->secret, &self->dialogue, &answer->proof);
    if (answer->outcome == HK_STORE_WRONG_SECRET || !hk_digest_equal(&proof, &answer->proof))
        return hk_refuse("this rank's secret is not that of the rank that serves %s; give all ranks the same "
                         "HOCKET_SECRET, and each job its own port",
                         self->name);
    return HOCKET_OK;
}

/* Succeeds without a server if the port is taken. */
static hocket_status try_to_serve(tcp_store *self)
{
    int listener;
    hocket_status status = hk_network_listen(&self->served, &listener);
    if (status)
        return errno == EADDRINUSE ? HOCKET_OK : hk_failure_prefix("cannot serve %s: ", self->name);
    status = hk_store_server_start(listener, self->job, self->secret, self->most_keys, &self->server);
    self->base.served_here = !status;
    return status;
}

static hocket_status ask_once(tcp_store *self)
{
    hocket_status status = self->may_serve && !self->server ? try_to_serve(self) : HOCKET_OK;
    if (status || !self->server)
        return status ? status : hk_store_visit(&self->wait, &self->place, talk, self);
    hk_store_server_answer(self->server, &self->dialogue.query, &self->dialogue.answer);
    return HOCKET_OK;
}

static tcp_store *pose(hk_meeting_store *store, uint8_t operation, const char *key, const char *expected,
                       const char *value)
{
    tcp_store *self = (tcp_store *)store;
    hk_store_query *query = &self->dialogue.query;
    self->dialogue = (hk_store_dialogue){
        .query = {.preamble = {HK_STORE_MAGIC, HK_STORE_WIRE_VERSION}, .operation = operation}};
    hk_text_copy(query->key, sizeof query->key, key);
    hk_text_copy(query->expected, sizeof query->expected, expected);
    hk_text_copy(query->value, sizeof query->value, value);
    return self;
}

static hocket_status blame_server(const tcp_store *self, const char *words)
{
    if (!self->base.served_by_rank_0)
        return hk_last_failure()->data.status;
    hk_failure_blame(0, "", 0);
    return hk_failure_prefix("rank 0, which serves the store, %s; ", words);
}

static hocket_status check_room(const tcp_store *self)
{
    if (self->dialogue.answer.outcome != HK_STORE_FULL)
        return HOCKET_OK;
    if (self->server && (errno = hk_store_server_fault(self->server)))
        return hk_fail_errno("cannot serve %s", self->name);
    hk_failure_set(HOCKET_ERR_SYSTEM, "%s has no room for another key, or cannot allocate memory",
                   self->name);
    return blame_server(self, "refused a request");
}

static hocket_status write_value(tcp_store *self, bool *written)
{
    hocket_status status;
    hk_time pause = 0;
    *written = false;
    while ((status = ask_once(self)) == HOCKET_ERR_PEER_LOST)
        if ((status = hk_store_pause_for_server(&self->wait, &pause)))
            return status == HOCKET_ERR_TIMEOUT ? blame_server(self, HK_SERVER_IS_GONE) : status;
    if (status)
        return status == HOCKET_ERR_TIMEOUT ? blame_server(self, FROZEN) : status;
    *written = self->dialogue.answer.outcome == HK_STORE_YES;
    return check_room(self);
}

static hocket_status set_value(hk_meeting_store *store, const char *key, const char *value)
{
    return write_value(pose(store, HK_STORE_SET, key, "", value), &(bool){false});
}

static hocket_status replace_value(hk_meeting_store *store, const char *key, const char *expected,
                                   const char *value, bool *replaced)
{
    return write_value(pose(store, HK_STORE_REPLACE, key, expected, value), replaced);
}

static hocket_status get_value(hk_meeting_store *store, const char *key, char value[HK_STORE_VALUE_BYTES],
                               bool *found)
{
    tcp_store *self = pose(store, HK_STORE_GET, key, "", "");
    hk_store_answer *answer = &self->dialogue.answer;
    hocket_status status = ask_once(self);
    *found = !status && answer->outcome == HK_STORE_YES;
    answer->value[sizeof answer->value - 1] = '\0';
    hk_text_copy(value, HK_STORE_VALUE_BYTES, *found ? answer->value : "");
    if (status == HOCKET_ERR_TIMEOUT)
        return blame_server(self, FROZEN);
    return hk_store_note_visit(store, status ? status : check_room(self));
}

static void remove_key(hk_meeting_store *store, const char *key)
{
    tcp_store *self = pose(store, HK_STORE_REMOVE, key, "", "");
    if (self->server)
        hk_store_server_answer(self->server, &self->dialogue.query, &self->dialogue.answer);
    else if (self->server_met)
        hk_store_tidy(&self->wait, &self->place, talk, self);
}

static void close_store(hk_meeting_store *store)
{
    tcp_store *self = (tcp_store *)store;
    if (self->server) {
        hk_store_server_stop(self->server);
    } else if (self->server_met) {
        spent_until = hk_now() + 2 * CLOSING_TIME;
        spent_server = self->server_met;
    }
    free(self);
}

static bool is_own_address(const hk_address *address)
{
    int probe;
    hk_endpoint endpoint = {.count = 1, .only_there = true, .addresses = {*address}};
    bool own = hk_network_listen(&endpoint, &probe) == HOCKET_OK || hk_is_shortage(errno);
    hk_descriptor_close(&probe);
    return own;
}

static bool means_loopback_everywhere(const char *host)
{
    static const char *const names[] = {"localhost",  "localhost.localdomain", "localhost4",
                                        "localhost6", "ip6-localhost",         "ip6-loopback"};
    for (size_t i = 0; i < HK_LENGTH(names); i++)
        if (strcasecmp(host, names[i]) == 0)
            return true;
    return false;
}

/* Other hosts may resolve a name differently, as they do one that is 127.0.1.1 here, so a name is served on
 * every interface. Returns whether it leads to this host. */
static bool choose_where_to_listen(tcp_store *self, const hk_launch *launch)
{
    const hk_store_place *place = &self->place;
    hk_address numeric;
    self->served = (hk_endpoint){.port = place->port, .count = 1, .addresses = {place->addresses[0]}};
    self->served.only_there =
        hk_address_parse(place->host, &numeric) || means_loopback_everywhere(place->host);
    for (int i = 0; i < place->count; i++)
        if (is_own_address(&place->addresses[i])) {
            self->served.addresses[0] = place->addresses[i];
            self->served.only_there |= launch && launch->launcher && launch->one_host;
            return true;
        }
    return false;
}

static hocket_status serve(tcp_store *self, hk_time patience)
{
    hk_store_wait wait = self->wait;
    wait.deadline = &(hk_time){hk_earlier(*wait.deadline, hk_now() + patience)};
    hocket_status status = HOCKET_OK;
    for (hk_time pause = 0; !status && !(status = try_to_serve(self)) && !self->server;)
        status = hk_store_pause(&wait, &pause);
    if (status != HOCKET_ERR_TIMEOUT)
        return status;
    return hk_fail(
        HOCKET_ERR_SYSTEM,
        "cannot serve %s: port %d is in use, by another program or because rank 0 is claimed twice; "
        "choose another in HOCKET_STORE",
        self->name, self->place.port);
}

static hocket_status take_role(tcp_store *self, const hk_store_request *request,
                               const hk_tcp_store_plan *plan)
{
    /* A launcher's server listens on every interface, whatever its own name means to it. */
    self->served = (hk_endpoint){.port = self->place.port};
    if (plan->job && plan->role == HK_STORE_SERVER)
        return serve(self, OTHER_JOB_TIME);
    self->base.served_by_rank_0 = plan->role == HK_STORE_CLIENT && !plan->any_rank_serves;
    hocket_status status = hk_store_place_resolve(&self->wait, &self->place);
    if (status || plan->role == HK_STORE_CLIENT)
        return status;
    self->may_serve = choose_where_to_listen(self, request->launch);
    if (plan->role == HK_STORE_SERVER)
        return serve(self, CLOSING_TIME);
    return self->may_serve ? try_to_serve(self) : HOCKET_OK;
}

hocket_status hk_store_open_planned_tcp(const hk_store_request *request, const hk_tcp_store_plan *plan,
                                        hk_meeting_store **store)
{
    tcp_store *self = calloc(1, sizeof *self);
    if (!self)
        return hk_fail_errno("cannot allocate memory");
    const char *job = plan->job ? plan->job : "", *secret = request->settings->secret;
    self->base =
        (hk_meeting_store){self->name, set_value, get_value, replace_value, remove_key, .close = close_store};
    self->wait = hk_store_wait_start(request, self->name);
    self->place = plan->place;
    self->most_keys =
        SPARE_KEYS + KEYS_A_RANK * (size_t)(request->settings->size > 0 ? request->settings->size : 0);
    self->job = hk_hmac(HK_STORE_MAGIC, sizeof HK_STORE_MAGIC, job, strlen(job));
    self->secret = hk_hmac(&self->job, sizeof self->job, secret, strlen(secret));
    hk_text name = hk_text_start(self->name, sizeof self->name);
    hk_text_add(&name, "tcp://");
    hk_store_place_describe(&name, &self->place);
    hocket_status status = take_role(self, request, plan);
    if (status)
        close_store(&self->base);
    else
        *store = &self->base;
    return status;
}

hocket_status hk_store_open_tcp(const hk_store_request *request, const hk_store_address *address,
                                hk_meeting_store **store)
{
    int rank = request->settings->rank;
    hk_tcp_store_plan plan = {.role = rank == HOCKET_UNSET ? HK_STORE_FIRST_TO_BIND
                                      : rank               ? HK_STORE_CLIENT
                                                           : HK_STORE_SERVER};
    const char *rest = hk_store_place_parse(address->text + strlen("tcp://"), &plan.place);
    if (!rest || (*rest && strcmp(rest, "/") != 0))
        return hk_store_refuse_address(
            HOCKET_ERR_ARGUMENT, address,
            "it accepts tcp://host:port or tcp://[IPv6]:port, with a port from 1 to 65535");
    return hk_store_is_needless(request) ? HOCKET_OK : hk_store_open_planned_tcp(request, &plan, store);
}
