/* The first failure of an exchange, and how it reaches the other ranks: each tells all of its partners. */
#include "rendezvous/exchange_parts.h"

#include <string.h>

#define LINGER HK_SECOND
#define LINGER_AFTER_LOSS (HK_SECOND / 2) /* a death is reported within a second */

void hk_exchange_name(hk_text *text, int rank, const char *host, int pid)
{
    hk_text_add(text, "rank %d", rank);
    if (*host)
        hk_text_add(text, " (host %s, pid %d)", host, pid);
    else if (pid)
        hk_text_add(text, " (pid %d)", pid);
}

hocket_status hk_exchange_blame(int rank, const char *host, int pid)
{
    char name[160];
    hk_text text = hk_text_start(name, sizeof name);
    hk_exchange_name(&text, rank, host, pid);
    hk_failure_blame(rank, host, pid);
    return hk_failure_prefix("%s ", name);
}

static bool starts_with_verb(const char *text)
{
    return strncmp(text, "cannot ", 7) == 0 || strncmp(text, "has ", 4) == 0 || strncmp(text, "was ", 4) == 0;
}

static bool is_out_of_patience(const hk_exchange *exchange)
{
    return exchange->status == HOCKET_ERR_TIMEOUT || exchange->status == HOCKET_ERR_ABORTED;
}

void hk_exchange_fail(hk_exchange *exchange, hocket_status status)
{
    if (!status || exchange->status)
        return;
    const hk_failure *last = hk_last_failure();
    if (!last->data.rank_count) {
        if (!starts_with_verb(last->text))
            hk_failure_prefix("failed: ");
        hk_exchange_blame(exchange->self.rank, exchange->self.host, exchange->self.pid);
    }
    exchange->status = status;
    exchange->failure = *last;
    if (!*last->data.call)
        hk_text_copy(exchange->failure.data.call, sizeof last->data.call, "hocket_init");

    /* Before anyone is told, so that a rank that starts again at once finds nothing of this start. */
    if (is_out_of_patience(exchange))
        hk_door_close(exchange);
    hk_tickets_cancel(&exchange->tickets);
    for (int i = 0; i < exchange->partner_count; i++) {
        hk_partner *partner = &exchange->partners[i];
        /* A root may already count a rank that has greeted it as joined. */
        if (partner->stage == HK_PARTNER_JOINED || partner->stage == HK_PARTNER_GREETED)
            hk_frames_send(&partner->stream, HK_FRAME_FAILURE, &exchange->failure, sizeof exchange->failure);
        if (partner->stage == HK_PARTNER_JOINED && !partner->stream.queued)
            hk_partner_drop(partner);
    }
}

void hk_exchange_fail_partner(hk_exchange *exchange, hk_partner *partner, hocket_status status,
                              const char *words)
{
    hk_partner_drop(partner);
    hk_failure_set(status, "%s", words);
    hk_exchange_fail(exchange, hk_exchange_blame(partner->rank, partner->host, partner->pid));
}

static bool has_someone_to_tell(const hk_exchange *exchange)
{
    const hk_door *door = &exchange->door;
    bool open = door->local.socket >= 0;
    for (int i = 0; i < exchange->partner_count; i++) {
        const hk_partner *partner = &exchange->partners[i];
        bool can_come = partner->approach || open;
        if (partner->stream.queued || (partner->stage < HK_PARTNER_JOINED && can_come &&
                                       partner->role != HK_PARTNER_ARBITER && !is_out_of_patience(exchange)))
            return true;
    }
    /* Ranks that have not seen its store yet would take rank 0 for the one that is missing. */
    if (open && exchange->directory.store && exchange->directory.store->served_here &&
        !is_out_of_patience(exchange) && door->arrivals < exchange->topology.size - 1)
        return true;
    /* Ranks that disagree about the roots all end up here. */
    return open && exchange->self.rank == 0 && exchange->status == HOCKET_ERR_MISMATCH &&
           door->arrivals < exchange->topology.size - 1;
}

void hk_exchange_linger(hk_exchange *exchange)
{
    hk_time span = exchange->status == HOCKET_ERR_PEER_LOST ? LINGER_AFTER_LOSS : LINGER;
    hk_time until = hk_exchange_now(exchange) + hk_earlier(span, exchange->settings->timeout);
    /* The store must not hold this rank for longer either. */
    exchange->store_request.deadline = until + exchange->stopped;
    while (has_someone_to_tell(exchange) && hk_exchange_now(exchange) < until &&
           hk_exchange_turn(exchange, until))
        continue;
}
