/* Opening and closing the exchange. docs/startup.md has the whole picture. */
#include "rendezvous/exchange_parts.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { SPARE_SEATS = 32 };

/* How long a rank looks for its roots before it checks that rank 0 agrees on which they are. */
#define ARBITER_DELAY (200 * HK_MILLISECOND)

/* So that a request under way at the deadline does not put the blame on the store. */
#define STORE_GRACE (250 * HK_MILLISECOND)

static hocket_status open_store(hk_exchange *exchange)
{
    const hk_settings *settings = exchange->settings;
    hk_directory *directory = &exchange->directory;
    const hk_membership *membership = &directory->membership;
    exchange->config.group_id = NULL; /* it names the group, whatever the store */
    exchange->store_request =
        (hk_store_request){.settings = settings,
                           .config = &exchange->config,
                           .launch = membership->launch.launcher ? &membership->launch : NULL,
                           .deadline = exchange->patience.began + settings->timeout + STORE_GRACE};
    /* Alone, this only has a bad address refused. */
    hocket_status status = hk_stores_open(&exchange->store_request, &directory->store);
    if (status || settings->size == 1) {
        hk_directory_close(directory);
        return status;
    }
    if (settings->rank == HOCKET_UNSET && !(directory->store && directory->store->replace))
        return hk_refuse_missing_rank(&exchange->config);
    if (!directory->store && !membership->can_meet_on_host)
        return hk_refuse("the %d ranks have nowhere to meet: set HOCKET_STORE to file:///folder or "
                         "tcp://host:port, or start them with hocket run",
                         settings->size);
    return directory->store ? hk_network_identity(&directory->network) : HOCKET_OK;
}

static hocket_status allocate_seats(hk_exchange *exchange, int served, int neighbours)
{
    size_t others = (size_t)neighbours + 3; /* its own root, the arbiter and a rival */
    size_t partners = (size_t)served + others;
    size_t strangers = exchange->is_root ? partners + SPARE_SEATS : 1;
    size_t sockets = partners + others * HK_MOST_ADDRESSES + strangers + 2;
    exchange->door.most_strangers = (int)strangers;
    exchange->partners = calloc(partners, sizeof *exchange->partners);
    exchange->door.strangers = calloc(strangers, sizeof *exchange->door.strangers);
    exchange->polled = calloc(sockets, sizeof *exchange->polled);
    exchange->ready_flags = calloc(sockets, sizeof *exchange->ready_flags);
    return exchange->partners && exchange->door.strangers && exchange->polled && exchange->ready_flags
               ? HOCKET_OK
               : hk_fail_errno("cannot allocate memory");
}

static hocket_status choose_partners(hk_exchange *exchange)
{
    int rank = exchange->self.rank, root = hk_topology_root_of(exchange->topology, rank);
    int neighbours[HK_MOST_NEIGHBOURS];
    exchange->is_root = rank == root;
    int served = exchange->is_root ? hk_topology_group(exchange->topology, rank).count - 1 : 0;
    int neighbour_count =
        exchange->is_root ? hk_topology_neighbours(exchange->topology, rank, neighbours) : 0;
    hocket_status status = allocate_seats(exchange, served, neighbour_count);
    if (status)
        return status;
    bool added = exchange->is_root || hk_partner_add(exchange, root, HK_PARTNER_OWN_ROOT, true);
    for (int i = 1; i <= served; i++)
        hk_partner_add(exchange, rank + i, HK_PARTNER_SERVED, false);
    for (int i = 0; added && i < neighbour_count; i++)
        added = hk_partner_add(exchange, neighbours[i], HK_PARTNER_NEIGHBOUR, neighbours[i] < rank);
    if (added && rank != 0 && !hk_partner_find(exchange, 0)) {
        hk_partner *arbiter = hk_partner_add(exchange, 0, HK_PARTNER_ARBITER, true);
        if (arbiter)
            arbiter->approach->next_look =
                hk_exchange_now(exchange) + hk_earlier(ARBITER_DELAY, exchange->settings->timeout / 10);
        added = arbiter;
    }
    return added ? HOCKET_OK : hk_fail_errno("cannot allocate memory");
}

/* A root that has failed takes part too, so that the others need not wait for it. */
static hocket_status spread_records(hk_exchange *exchange)
{
    hk_directory *directory = &exchange->directory;
    hk_root_record *own = &exchange->door.record;
    own->network = directory->network;
    bool spread = true;
    for (int round = 0; round < 2 && spread; round++) {
        if (round == 1 && exchange->is_root && !exchange->status)
            hk_exchange_fail(exchange, hk_door_open_tcp(exchange));
        own->failed = exchange->status != HOCKET_OK;
        hocket_status status = hk_directory_gather(directory, exchange->topology.size, own, &spread);
        if (status)
            return status;
    }
    for (int rank = 0; rank < exchange->topology.size; rank++)
        if (directory->gathered[rank].failed) {
            hk_failure_set(HOCKET_ERR_SYSTEM, "cannot listen for the other ranks; its own error says why");
            return hk_exchange_blame(rank, "", 0);
        }
    return HOCKET_OK;
}

static hocket_status draw_seed(hk_exchange *exchange)
{
    hk_token random;
    hocket_status status = hk_token_make(&random);
    if (!status)
        exchange->seed = hk_derive(exchange->seed, random.text);
    return status;
}

static hocket_status take_place(hk_exchange *exchange, hk_settings *settings, const char *terms)
{
    hk_greeting *self = &exchange->self;
    if (strlen(terms) >= sizeof self->terms)
        return hk_refuse("the settings that all ranks must share take over %zu bytes",
                         sizeof self->terms - 1);
    hk_text_copy(self->terms, sizeof self->terms, terms);
    gethostname(self->host, sizeof self->host - 1);
    self->version = HK_EXCHANGE_VERSION;
    self->pid = getpid();
    hocket_status status = hk_identify(settings, &exchange->config, &exchange->directory.membership);
    self->topology = exchange->topology = (hk_topology){settings->size, settings->ranks_per_root};
    if (!status)
        status = open_store(exchange);
    if (!status && settings->rank == HOCKET_UNSET)
        status = hk_tickets_take(&exchange->tickets, &exchange->directory, &exchange->store_request,
                                 &settings->rank);
    self->rank = settings->rank;
    if (!status)
        status = choose_partners(exchange);
    return !status && exchange->is_root ? draw_seed(exchange) : status;
}

static void release(hk_exchange *exchange)
{
    const hk_failure kept = *hk_last_failure();
    hk_door_close(exchange);
    for (int i = 0; i < exchange->partner_count; i++) {
        hk_partner *partner = &exchange->partners[i];
        hk_partner_drop(partner);
        /* A root that this rank met removes the note itself. */
        if (partner->approach && partner->approach->left_note && !partner->pid && exchange->directory.store)
            hk_directory_remove_note(&exchange->directory, partner->rank);
        free(partner->approach);
        hk_frame_release(&partner->records[0]);
        hk_frame_release(&partner->records[1]);
    }
    hk_tickets_cancel(&exchange->tickets);
    hk_directory_close(&exchange->directory);
    free(exchange->partners);
    free(exchange->door.strangers);
    free(exchange->polled);
    free(exchange->ready_flags);
    explicit_bzero(exchange, sizeof *exchange);
    free(exchange);
    *hk_last_failure() = kept;
}

hocket_status hk_exchange_open(hk_settings *settings, const hocket_config *config, const char *terms,
                               hk_exchange **exchange)
{
    *exchange = NULL;
    hk_exchange *self = calloc(1, sizeof *self);
    if (!self)
        return hk_fail_errno("cannot allocate memory");
    self->settings = settings;
    self->config = *config;
    self->door.local.socket = self->door.tcp.socket = -1;
    self->next_hook = hk_now() + HK_TICK;
    hk_patience_start(self);
    hocket_status status = take_place(self, settings, terms);
    if (status) {
        release(self);
        return status;
    }
    if (self->is_root && settings->size > 1)
        hk_exchange_fail(self, hk_door_open(self));
    if (self->directory.store && self->directory.store->allgather)
        status = spread_records(self);
    /* There is nobody to tell yet, and this rank is not the one to blame. */
    if (status == HOCKET_ERR_TIMEOUT && !self->status) {
        release(self);
        return status;
    }
    hk_exchange_fail(self, status);
    if (self->status) {
        status = hk_failure_adopt(&self->failure);
        hk_exchange_close(self, status);
        return status;
    }
    *exchange = self;
    return HOCKET_OK;
}

hk_digest hk_exchange_secret(const hk_exchange *exchange)
{
    const hk_digest *secret = &exchange->directory.membership.secret;
    return hk_hmac(secret, sizeof *secret, &exchange->seed, sizeof exchange->seed);
}

hocket_status hk_exchange_check(hk_exchange *exchange)
{
    exchange->next_hook = hk_now() + HK_TICK; /* whoever waits now calls it */
    if (!exchange->status)
        hk_exchange_turn(exchange, 0);
    if (!exchange->status)
        hk_patience_check_between(exchange);
    return exchange->status ? hk_failure_adopt(&exchange->failure) : HOCKET_OK;
}

void hk_exchange_close(hk_exchange *exchange, hocket_status status)
{
    if (!exchange)
        return;
    const hk_failure kept = *hk_last_failure();
    hk_exchange_fail(exchange, status);
    if (exchange->status)
        hk_exchange_linger(exchange);
    for (int i = 0; i < exchange->partner_count && !exchange->status; i++)
        if (exchange->partners[i].stage == HK_PARTNER_JOINED)
            hk_frames_send(&exchange->partners[i].stream, HK_FRAME_GOODBYE, NULL, 0);
    release(exchange);
    *hk_last_failure() = kept;
}
