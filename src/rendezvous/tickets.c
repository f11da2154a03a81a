#include "rendezvous/tickets.h"

#include "base/descriptor.h"
#include "base/error.h"
#include "base/log.h"
#include "rendezvous/unix_socket.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define BEAT (100 * HK_MILLISECOND)
/* A draw on another host that has not changed for this long has lost its rank 0. */
#define LEASE (3 * HK_SECOND)

/* In the store as "NAME NETWORK LEFT TAKEN BEATS". */
typedef struct draw {
    char stored[HK_STORE_VALUE_BYTES]; /* empty if there is none */
    hk_token name, network;
    long left, taken, beats; /* none are left in what is no draw at all */
} draw;

static hocket_status read_draw(const hk_tickets *tickets, draw *current)
{
    bool found;
    int numbers = 0;
    *current = (draw){0};
    hocket_status status = tickets->store->get(tickets->store, tickets->key, current->stored, &found);
    if (status || !found)
        *current->stored = '\0';
    if (sscanf(current->stored, "%32s %32s %n", current->name.text, current->network.text, &numbers) != 2)
        return status;
    char *rest = current->stored + numbers;
    current->left = strtol(rest, &rest, 10);
    current->taken = strtol(rest, &rest, 10);
    current->beats = strtol(rest, &rest, 10) & INT32_MAX;
    if (!hk_token_valid(current->name.text) || !hk_token_valid(current->network.text) || current->left < 0 ||
        current->left >= HOCKET_MAX_RANKS || current->taken < 1 || current->taken >= HOCKET_MAX_RANKS)
        current->left = 0;
    return status;
}

/* Stores its fields, if the key still holds what they were read from. */
static hocket_status write_draw(const hk_tickets *tickets, const draw *next, bool *written)
{
    char value[HK_STORE_VALUE_BYTES];
    snprintf(value, sizeof value, "%s %s %ld %ld %ld", next->name.text, next->network.text, next->left,
             next->taken, next->beats);
    hocket_status status =
        tickets->store->replace(tickets->store, tickets->key, next->stored, value, written);
    *written = !status && *written;
    return status;
}

static void remove_draw(const hk_tickets *tickets)
{
    if (tickets->store->remove)
        tickets->store->remove(tickets->store, tickets->key);
}

static void enter(hk_directory *directory, const hk_token *name)
{
    directory->membership.in_store = hk_derive(directory->membership.in_store, name->text);
}

static void clear_dead_draw(hk_directory directory, const draw *dead, int size, int per_root)
{
    enter(&directory, &dead->name);
    for (long root = 0; root < dead->taken && root < size; root += per_root)
        hk_directory_withdraw(&directory, (int)root);
}

static hocket_status begin_draw(hk_tickets *tickets, const hk_directory *directory, draw *next, bool *begun)
{
    hocket_status status = hk_token_make(&next->name);
    if (status)
        return status;
    tickets->beacon = hk_socket_listen_for_streams(&next->name);
    if (tickets->beacon < 0)
        return hk_fail_errno("cannot listen for the other ranks");
    next->network = directory->network;
    next->left = tickets->size - 1;
    next->taken = 1;
    status = write_draw(tickets, next, begun);
    tickets->leads = *begun;
    if (!*begun)
        hk_descriptor_close(&tickets->beacon);
    return status;
}

typedef enum liveness { UNKNOWN, ALIVE, DEAD } liveness;

/* What this rank has seen of the draw in the store. */
typedef struct observation {
    draw first;
    hk_time since;
    liveness leader;
} observation;

static hocket_status observe(observation *seen, const draw *current, const hk_directory *directory)
{
    if (strcmp(current->name.text, seen->first.name.text) != 0)
        *seen = (observation){*current, hk_now(), UNKNOWN};
    if (current->left <= 0 || seen->leader == ALIVE)
        return HOCKET_OK;
    if (strcmp(current->network.text, directory->network.text) == 0) {
        int probe = hk_socket_connect_stream(&current->name);
        if (probe < 0 && errno != EAGAIN && errno != ECONNREFUSED)
            return hk_fail_errno("cannot connect to rank 0");
        seen->leader = probe >= 0 || errno == EAGAIN ? ALIVE : DEAD;
        hk_descriptor_close(&probe);
    } else if (strcmp(current->stored, seen->first.stored) != 0) {
        seen->leader = ALIVE;
    } else if (hk_now() - seen->since > LEASE) {
        seen->leader = DEAD;
    }
    return HOCKET_OK;
}

/* Leaves *rank as it is if another process was quicker, or it is too early to tell. */
static hocket_status try_to_take(hk_tickets *tickets, hk_directory *directory, int per_root,
                                 observation *seen, int *rank)
{
    draw current;
    hocket_status status = read_draw(tickets, &current);
    if (!status)
        status = observe(seen, &current, directory);
    if (status)
        return status;
    draw next = current;
    bool taken = false;
    if (current.left <= 0 || seen->leader == DEAD) {
        status = begin_draw(tickets, directory, &next, &taken);
        if (taken && current.left > 0)
            clear_dead_draw(*directory, &current, tickets->size, per_root);
    } else if (seen->leader == ALIVE) {
        next.left--;
        next.taken++;
        status = write_draw(tickets, &next, &taken);
    }
    if (!taken)
        return status;
    if (!next.left)
        remove_draw(tickets);
    tickets->draw = next.name;
    enter(directory, &next.name);
    *rank = (int)next.taken - 1;
    if (*rank < tickets->size)
        return HOCKET_OK;
    return hk_fail(HOCKET_ERR_MISMATCH, "rank %d takes the size to be %d, but rank 0 takes it to be %ld",
                   *rank, tickets->size, next.taken + next.left);
}

/* Of a random length, so that ranks that have just collided do not collide again. */
static hk_time pause_for(hk_time longest)
{
    uint64_t random = (uint64_t)hk_now() * 0x9e3779b97f4a7c15U >> 32;
    hk_time pause = (hk_time)(random % (uint64_t)longest);
    struct timespec span = hk_to_timespec(pause);
    hk_time before = hk_now();
    nanosleep(&span, NULL);
    return hk_earlier(pause, hk_now() - before); /* a signal may cut it short */
}

hocket_status hk_tickets_take(hk_tickets *tickets, hk_directory *directory, const hk_store_request *request,
                              int *rank)
{
    const hk_settings *settings = request->settings;
    const hocket_config *config = request->config;
    *tickets = (hk_tickets){.store = directory->store, .size = settings->size};
    hk_directory_key(directory, "ranks", 0, tickets->key);
    observation seen = {0};
    hk_time waited = 0, longest_pause = HK_MILLISECOND, warn_at = hk_warning_delay(settings->timeout);
    for (;;) {
        hk_time before = hk_now();
        hocket_status status = try_to_take(tickets, directory, settings->ranks_per_root, &seen, rank);
        if (status || *rank != HOCKET_UNSET)
            return status;
        if (config->interrupt && config->interrupt(config->interrupt_context))
            return hk_fail(HOCKET_ERR_ABORTED, "was interrupted before it had a rank");
        waited += hk_now() - before;
        if (waited >= settings->timeout)
            return hk_fail(HOCKET_ERR_TIMEOUT, "timed out after %.3g s; the store %s handed out no rank",
                           hk_to_seconds(settings->timeout), tickets->store->name);
        if (waited >= warn_at) {
            hk_log(HK_LOG_WARN, -1, "hocket_init has waited %.3g s for a rank from the store %s",
                   hk_to_seconds(waited), tickets->store->name);
            warn_at = HK_FOREVER;
        }
        waited += pause_for(longest_pause); /* at most as planned, so that a stop does not count */
        longest_pause = hk_earlier(2 * longest_pause, 2 * HK_TICK);
    }
}

static bool is_open(const hk_tickets *tickets, const draw *current)
{
    return current->left > 0 && strcmp(current->name.text, tickets->draw.text) == 0;
}

hocket_status hk_tickets_keep_alive(hk_tickets *tickets)
{
    if (!tickets->leads || hk_now() < tickets->next_beat)
        return HOCKET_OK;
    draw current;
    bool written;
    hocket_status status = read_draw(tickets, &current);
    tickets->next_beat = is_open(tickets, &current) ? hk_now() + BEAT : HK_FOREVER;
    current.beats++;
    return is_open(tickets, &current) ? write_draw(tickets, &current, &written) : status;
}

void hk_tickets_finish(hk_tickets *tickets)
{
    if (tickets->leads)
        hk_descriptor_close(&tickets->beacon);
    *tickets = (hk_tickets){0};
}

void hk_tickets_cancel(hk_tickets *tickets)
{
    if (!tickets->store)
        return;
    draw current;
    bool closed = false;
    /* Closed first, since a store may be unable to remove. */
    for (int tries = 0; !closed && tries < 8; tries++) {
        if (read_draw(tickets, &current) || !is_open(tickets, &current))
            break;
        current.left = 0;
        write_draw(tickets, &current, &closed);
    }
    if (closed)
        remove_draw(tickets);
    hk_tickets_finish(tickets);
}
