/* Waiting, with its warning and its deadline.
 *
 * A rank knows only its own partners, and most of those it waits for are waiting too. So one whose deadline
 * passes tells all roots, and the one that misses a rank, or gets no answer to a ping, gives the verdict. */
#include "base/log.h"
#include "rendezvous/exchange_parts.h"

#define PING_TIME (400 * HK_MILLISECOND)
/* How long past its deadline a rank waits for a root's verdict. */
#define GRACE HK_SECOND

/* A store that rank 0 serves for this long has shown which roots are missing. If it goes later, rank 0 has
 * most likely given up on the same ones. */
#define TELLING_SPAN (500 * HK_MILLISECOND)

typedef enum fault { NO_FAULT, UNREACHED, ABSENT, FROZEN, SLOW } fault;

static fault fault_of(const hk_exchange *exchange, const hk_partner *partner)
{
    /* Once time is up, a silent partner is the cause even if some other rank is the one that needs it. */
    if (partner->stage == HK_PARTNER_JOINED && partner->silent && exchange->patience.expired)
        return FROZEN;
    if (!hk_partner_is_awaited(partner))
        return NO_FAULT;
    if (partner->stage < HK_PARTNER_JOINED)
        return partner->approach ? UNREACHED : ABSENT;
    return partner->silent ? FROZEN : SLOW;
}

static bool has_fault(const hk_exchange *exchange, fault vaguest)
{
    for (int i = 0; i < exchange->partner_count; i++) {
        fault found = fault_of(exchange, &exchange->partners[i]);
        if (found && found <= vaguest)
            return true;
    }
    return false;
}

static void describe_fault(const hk_exchange *exchange, fault wanted, hk_text *text, bool blame)
{
    static const char *const words[] = {[UNREACHED] = "arrived and then froze",
                                        [ABSENT] = "never started or did not join",
                                        [FROZEN] = "arrived and then froze",
                                        [SLOW] = "did not finish starting"};
    int ranks[HOCKET_MAX_HOST_RANKS], count = 0;
    const hk_partner *first = NULL;
    for (int i = 0; i < exchange->partner_count; i++) {
        const hk_partner *partner = &exchange->partners[i];
        if (fault_of(exchange, partner) != wanted)
            continue;
        bool unseen = wanted == UNREACHED && !hk_approach_is_unanswered(exchange, partner);
        if (blame)
            hk_failure_blame(partner->rank, unseen ? "" : partner->host, unseen ? 0 : partner->pid);
        if (unseen) {
            hk_text_add(text, "; rank %d ", partner->rank);
            hk_approach_explain(exchange, partner, text);
        } else if (count++ < HOCKET_MAX_HOST_RANKS) { /* only the first few are shown */
            ranks[count - 1] = partner->rank;
            first = first ? first : partner;
        }
    }
    if (!first)
        return;
    hk_text_add(text, "; ");
    if (count == 1)
        hk_exchange_name(text, first->rank, first->host, first->pid);
    else
        hk_text_add_ranks(text, ranks, count);
    hk_text_add(text, " %s", words[wanted]);
}

/* Without its store nobody can be found, so the others are not to blame. Returns whether that is the case. */
static bool describe_lost_store(const hk_exchange *exchange, hk_text *text, bool blame)
{
    const hk_meeting_store *store = exchange->directory.store;
    if (!store || !store->out_of_reach || !has_fault(exchange, ABSENT))
        return false;
    if (!store->served_by_rank_0) {
        hk_text_add(text, "; the store %s cannot be reached", store->name);
        return false;
    }
    if (store->last_answer - store->first_answer >= hk_earlier(TELLING_SPAN, exchange->settings->timeout / 4))
        return false;
    hk_text_add(text, "; rank 0, which serves the store %s, " HK_SERVER_IS_GONE, store->name);
    if (blame)
        hk_failure_blame(0, "", 0);
    return true;
}

static void describe(const hk_exchange *exchange, fault vaguest, hk_text *text, bool blame)
{
    const hk_door *door = &exchange->door;
    const hk_endpoint *endpoint = &door->record.endpoint;
    if (describe_lost_store(exchange, text, blame))
        return;
    for (fault wanted = UNREACHED; wanted <= vaguest; wanted++)
        describe_fault(exchange, wanted, text, blame);
    if (door->bad_secrets && door->local.socket >= 0)
        hk_text_add(text, "; a process with another HOCKET_SECRET was turned away");
    if (door->tcp.socket < 0 || !has_fault(exchange, ABSENT))
        return;
    hk_text_add(text, "; ranks on other hosts must reach rank %d at ", exchange->self.rank);
    for (int i = 0; i < endpoint->count; i++) {
        hk_text_add(text, i ? " or " : "");
        hk_address_describe(text, &endpoint->addresses[i], endpoint->port);
    }
    hk_text_add(text, " (see HOCKET_INTERFACE)");
}

static void time_out_on(hk_exchange *exchange, fault vaguest)
{
    if (exchange->status || !has_fault(exchange, vaguest))
        return;
    hk_text text = hk_failure_start(HOCKET_ERR_TIMEOUT);
    hk_text_add(&text, "timed out after %.3g s", hk_to_seconds(exchange->patience.expired));
    describe(exchange, vaguest, &text, true);
    hk_exchange_fail(exchange, HOCKET_ERR_TIMEOUT);
}

static void ping(hk_exchange *exchange, bool only_awaited)
{
    for (int i = 0; i < exchange->partner_count; i++) {
        hk_partner *partner = &exchange->partners[i];
        if (partner->stage == HK_PARTNER_JOINED && !partner->silent &&
            (!only_awaited || hk_partner_is_awaited(partner))) {
            partner->silent = true;
            hk_partner_send(exchange, partner, HK_FRAME_PING, NULL, 0);
        }
    }
}

/* A rank that waits only for ranks that answer leaves the warning to whoever is next to the cause. */
static void warn(hk_exchange *exchange, hk_time now)
{
    hk_patience *patience = &exchange->patience;
    fault vaguest = patience->pinged ? FROZEN : ABSENT;
    patience->warn_at = HK_FOREVER;
    if (has_fault(exchange, vaguest)) {
        char words[1024];
        hk_text text = hk_text_start(words, sizeof words);
        describe(exchange, vaguest, &text, false);
        hk_log(HK_LOG_WARN, exchange->self.rank, "hocket_init has waited %.3g s%s",
               hk_to_seconds(now - patience->began), words);
    } else if (!patience->pinged) {
        ping(exchange, true);
        patience->pinged = true;
        patience->warn_at = now + hk_earlier(PING_TIME, hk_warning_delay(exchange->settings->timeout));
    }
}

void hk_patience_start(hk_exchange *exchange)
{
    hk_time now = hk_exchange_now(exchange);
    exchange->patience = (hk_patience){.began = now,
                                       .warn_at = now + hk_warning_delay(exchange->settings->timeout),
                                       .judge_at = HK_FOREVER,
                                       .give_up_at = HK_FOREVER};
}

void hk_patience_lose(hk_exchange *exchange, hk_impatience impatience)
{
    hk_patience *patience = &exchange->patience;
    if (patience->expired || impatience.allgathers < exchange->allgathers)
        return;
    patience->expired = impatience.timeout;
    time_out_on(exchange, ABSENT);
    if (exchange->status)
        return;
    ping(exchange, false);
    /* Until all have arrived, a root may be waiting for the store. */
    if (exchange->is_root || exchange->allgathers)
        patience->judge_at = hk_exchange_now(exchange) + PING_TIME;
    for (int i = 0; i < exchange->partner_count; i++) {
        hk_partner *partner = &exchange->partners[i];
        if (partner->role == HK_PARTNER_OWN_ROOT || partner->role == HK_PARTNER_NEIGHBOUR)
            hk_partner_send(exchange, partner, HK_FRAME_IMPATIENT, &impatience, sizeof impatience);
    }
}

static void judge(hk_exchange *exchange)
{
    if (hk_exchange_now(exchange) < exchange->patience.judge_at)
        return;
    exchange->patience.judge_at = HK_FOREVER;
    time_out_on(exchange, FROZEN);
}

void hk_patience_check_between(hk_exchange *exchange)
{
    hk_time timeout = exchange->settings->timeout;
    if (hk_exchange_now(exchange) >= exchange->patience.began + timeout)
        hk_patience_lose(exchange, (hk_impatience){exchange->allgathers, timeout});
    judge(exchange);
}

/* Returns when it next has something to do. */
static hk_time check_times(hk_exchange *exchange)
{
    hk_patience *patience = &exchange->patience;
    hk_time now = hk_exchange_now(exchange), timeout = exchange->settings->timeout;
    bool overdue = patience->give_up_at != HK_FOREVER;
    if (now >= patience->warn_at)
        warn(exchange, now);
    if (!overdue && now >= patience->began + timeout) {
        overdue = true;
        patience->give_up_at = now + GRACE;
        hk_patience_lose(exchange, (hk_impatience){exchange->allgathers, timeout});
    }
    judge(exchange);
    if (now >= patience->give_up_at) {
        time_out_on(exchange, FROZEN);
        time_out_on(exchange, SLOW);
    }
    return hk_earlier(hk_earlier(patience->warn_at, patience->judge_at),
                      overdue ? patience->give_up_at : patience->began + timeout);
}

static void check_departures(hk_exchange *exchange)
{
    for (int i = 0; i < exchange->partner_count; i++) {
        hk_partner *partner = &exchange->partners[i];
        if (partner->stage == HK_PARTNER_GONE && hk_partner_is_awaited(partner))
            hk_exchange_fail_partner(exchange, partner, HOCKET_ERR_PEER_LOST,
                                     "left before start-up was over");
    }
}

static bool awaits_anyone(const hk_exchange *exchange)
{
    for (int i = 0; i < exchange->partner_count; i++)
        if (hk_partner_is_awaited(&exchange->partners[i]))
            return true;
    return false;
}

bool hk_exchange_wait(hk_exchange *exchange)
{
    while (!exchange->status && awaits_anyone(exchange)) {
        check_departures(exchange);
        hk_time until = exchange->status ? 0 : check_times(exchange);
        if (!exchange->status)
            hk_exchange_turn(exchange, until);
    }
    return !exchange->status;
}
