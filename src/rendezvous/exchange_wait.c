/* Waiting, with its warning and its deadline.
 *
 * A rank knows only its own partners, and most of those it waits for are waiting too. So one whose deadline
 * passes tells all roots, and the one that misses a rank, or gets no answer to a ping, gives the verdict. */
#include "base/log.h"
#include "rendezvous/exchange_parts.h"

#define PING_TIME (400 * HK_MILLISECOND)
/* How long past its deadline a rank waits for a root's verdict. */
#define GRACE HK_SECOND

typedef enum fault { NO_FAULT, UNREACHED, ABSENT, FROZEN, SLOW } fault;

static fault fault_of(const hk_partner *partner)
{
    if (!hk_partner_is_awaited(partner))
        return NO_FAULT;
    if (partner->stage < HK_PARTNER_JOINED)
        return partner->approach ? UNREACHED : ABSENT;
    return partner->silent ? FROZEN : SLOW;
}

static bool has_fault(const hk_exchange *exchange, fault vaguest)
{
    for (int i = 0; i < exchange->partner_count; i++)
        if (fault_of(&exchange->partners[i]) && fault_of(&exchange->partners[i]) <= vaguest)
            return true;
    return false;
}

static void describe_fault(const hk_exchange *exchange, fault wanted, hk_text *text, bool blame)
{
    static const char *const words[] = {
        [ABSENT] = "never arrived", [FROZEN] = "arrived and then froze", [SLOW] = "did not finish starting"};
    int ranks[HOCKET_MAX_HOST_RANKS], count = 0;
    for (int i = 0; i < exchange->partner_count; i++) {
        const hk_partner *partner = &exchange->partners[i];
        if (fault_of(partner) != wanted)
            continue;
        if (blame)
            hk_failure_blame(partner->rank, partner->host, partner->pid);
        if (wanted == UNREACHED) {
            hk_text_add(text, "; rank %d ", partner->rank);
            hk_approach_explain(exchange, partner, text);
        } else if (count++ < HOCKET_MAX_HOST_RANKS) { /* only the first few are shown */
            ranks[count - 1] = partner->rank;
        }
    }
    if (!count)
        return;
    hk_text_add(text, "; ");
    hk_text_add_ranks(text, ranks, count);
    hk_text_add(text, " %s", words[wanted]);
}

/* A root may be missing only because it waits for a store that rank 0 would serve. */
static void describe_arbiter(const hk_exchange *exchange, hk_text *text, bool blame)
{
    for (int i = 0; i < exchange->partner_count; i++) {
        const hk_partner *partner = &exchange->partners[i];
        if (partner->role != HK_PARTNER_ARBITER || partner->stage != HK_PARTNER_ABSENT ||
            !partner->approach->looked || partner->approach->ever_found)
            continue;
        hk_text_add(text, "; rank 0 never arrived");
        if (blame)
            hk_failure_blame(0, "", 0);
    }
}

static void describe(const hk_exchange *exchange, fault vaguest, hk_text *text, bool blame)
{
    const hk_door *door = &exchange->door;
    const hk_endpoint *endpoint = &door->record.endpoint;
    if (has_fault(exchange, UNREACHED))
        describe_arbiter(exchange, text, blame);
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
    if (!has_fault(exchange, vaguest))
        return;
    hk_text text = hk_failure_start(HOCKET_ERR_TIMEOUT);
    hk_text_add(&text, "timed out after %.3g s", hk_to_seconds(exchange->patience.expired));
    describe(exchange, vaguest, &text, true);
    hk_exchange_fail(exchange, HOCKET_ERR_TIMEOUT);
}

static void ping_awaited(hk_exchange *exchange)
{
    for (int i = 0; i < exchange->partner_count; i++) {
        hk_partner *partner = &exchange->partners[i];
        if (fault_of(partner) == SLOW) {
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
        ping_awaited(exchange);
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
    ping_awaited(exchange);
    if (exchange->is_root)
        patience->judge_at = hk_exchange_now(exchange) + PING_TIME;
    for (int i = 0; i < exchange->partner_count; i++) {
        hk_partner *partner = &exchange->partners[i];
        if (partner->role == HK_PARTNER_OWN_ROOT || partner->role == HK_PARTNER_NEIGHBOUR)
            hk_partner_send(exchange, partner, HK_FRAME_IMPATIENT, &impatience, sizeof impatience);
    }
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
    if (now >= patience->judge_at || now >= patience->give_up_at) {
        patience->judge_at = HK_FOREVER;
        time_out_on(exchange, FROZEN);
    }
    if (now >= patience->give_up_at)
        time_out_on(exchange, SLOW);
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

bool hk_exchange_wait(hk_exchange *exchange)
{
    while (!exchange->status && has_fault(exchange, SLOW)) {
        check_departures(exchange);
        hk_time until = exchange->status ? 0 : check_times(exchange);
        if (!exchange->status)
            hk_exchange_turn(exchange, until);
    }
    return !exchange->status;
}
