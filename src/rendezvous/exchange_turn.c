/* One turn of the exchange: poll all sockets, and serve those that are ready. */
#include "rendezvous/exchange_parts.h"

#include <errno.h>

/* No turn takes this long unless the process was stopped, by Ctrl-Z or a debugger. */
#define LONGEST_TURN HK_SECOND

hk_time hk_exchange_now(const hk_exchange *exchange)
{
    return hk_now() - exchange->stopped;
}

/* Tries come quickly at first, when the other rank is most likely just behind. */
hk_time hk_exchange_backoff(hk_time waited, hk_time longest)
{
    return hk_earlier(100 * HK_MICROSECOND + waited / 8, longest);
}

static void watch(hk_exchange *exchange, int *count, int socket, short events, bool *ready)
{
    /* ppoll refuses more entries than the descriptor limit, even unused ones, so only open ones go in. */
    if (socket < 0)
        return;
    exchange->polled[*count] = (struct pollfd){.fd = socket, .events = events};
    exchange->ready_flags[(*count)++] = ready;
}

static void watch_stream(hk_exchange *exchange, int *count, hk_frame_stream *stream)
{
    watch(exchange, count, stream->socket, stream->queued ? POLLIN | POLLOUT : POLLIN, &stream->ready);
}

static void poll_sockets(hk_exchange *exchange, hk_time until)
{
    hk_door *door = &exchange->door;
    hk_time now = hk_exchange_now(exchange);
    int count = 0;
    for (int i = 0; i < exchange->partner_count; i++) {
        hk_partner *partner = &exchange->partners[i];
        watch_stream(exchange, &count, &partner->stream);
        for (int j = 0; partner->approach && j < partner->approach->attempt_count; j++)
            watch_stream(exchange, &count, &partner->approach->attempts[j].stream);
    }
    for (int i = 0; i < door->stranger_count; i++)
        watch_stream(exchange, &count, &door->strangers[i].stream);
    if (now >= door->paused_until) {
        watch(exchange, &count, door->local.socket, POLLIN, &door->local.ready);
        watch(exchange, &count, door->tcp.socket, POLLIN, &door->tcp.ready);
    }
    struct timespec span = hk_to_timespec(hk_earlier(until - now, HK_TICK));
    int ready = ppoll(exchange->polled, (nfds_t)count, &span, NULL);
    for (int i = 0; i < count && ready > 0; i++)
        *exchange->ready_flags[i] = exchange->polled[i].revents != 0;
    if (ready < 0 && errno != EINTR)
        hk_exchange_fail(exchange, hk_fail_errno("cannot wait for the other ranks"));
}

/* All that may use the store. */
static hk_time search(hk_exchange *exchange)
{
    hk_time next = hk_door_advance(exchange);
    for (int i = 0; i < exchange->partner_count; i++) {
        hk_partner *partner = &exchange->partners[i];
        if (partner->approach && partner->stage == HK_PARTNER_ABSENT)
            next = hk_earlier(next, hk_approach_advance(exchange, partner));
    }
    if (!exchange->status)
        hk_exchange_fail(exchange, hk_tickets_keep_alive(&exchange->tickets));
    return next;
}

static bool call_hook(hk_exchange *exchange)
{
    const hocket_config *config = &exchange->config;
    if (!config->interrupt || hk_now() < exchange->next_hook)
        return true;
    exchange->next_hook = hk_now() + HK_TICK;
    if (!config->interrupt(config->interrupt_context))
        return true;
    hk_exchange_fail(exchange, hk_fail(HOCKET_ERR_ABORTED, "was interrupted"));
    return false;
}

static void serve(hk_exchange *exchange)
{
    /* Partners first: what a rank said before it left comes ahead of its call in a second start. */
    for (int i = 0; i < exchange->partner_count; i++)
        if (exchange->partners[i].stream.ready)
            hk_partner_serve(exchange, &exchange->partners[i]);
    hk_door_serve_strangers(exchange);
    hk_door_admit(exchange, &exchange->door.local);
    hk_door_admit(exchange, &exchange->door.tcp);
}

bool hk_exchange_turn(hk_exchange *exchange, hk_time until)
{
    hocket_status status_before = exchange->status;
    hk_time next = search(exchange);
    /* The search is left out of the gap, or a slow store would put the deadline off for ever. */
    hk_time before = hk_now();
    poll_sockets(exchange, exchange->status == status_before ? hk_earlier(until, next) : 0);
    serve(exchange);
    bool go_on = call_hook(exchange);
    hk_time gap = hk_now() - before;
    if (gap > LONGEST_TURN) {
        exchange->stopped += gap - HK_TICK;
        exchange->store_request.deadline += gap - HK_TICK;
    }
    return go_on;
}
