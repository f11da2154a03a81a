#include "base/log.h"
#include "engine/comm.h"
#include "engine/diagnosis.h"

#include <string.h>

/* A rank that has been blocked this long shows its peers whom it waits for. */
#define STALL_SHOWN_AFTER (100 * HK_MILLISECOND)

typedef struct awaited {
    bool ranks[HOCKET_MAX_HOST_RANKS];
    bool any_source;
} awaited;

static hocket_request *request_at(hk_list *link)
{
    return HK_ITEM(link, hocket_request, pending);
}

static void add_awaited(hocket_comm *comm, const hocket_request *request, awaited *set)
{
    if (hk_request_is_collective(request))
        hk_lockstep_awaited(comm, set->ranks);
    else
        set->any_source |= hk_messages_awaited(comm, request, set->ranks);
}

/* Those behind the first collective wait for whatever it waits for. */
static bool is_queued(const hocket_comm *comm, const hocket_request *request)
{
    return hk_request_is_collective(request) && comm->collectives.next != &request->queue;
}

/* ---- Lost peers ---- */

static hk_text start_loss(hocket_comm *comm, int peer, hk_fate fate)
{
    hk_text text = hk_failure_start(HOCKET_ERR_PEER_LOST);
    hk_comm_blame(comm, peer);
    hk_comm_name_rank(comm, &text, peer);
    hk_text_add(&text,
                fate == HK_DEAD ? " died, or exited without hocket_destroy," : " destroyed its communicator");
    hk_text_add(&text, " while it was still needed for ");
    return text;
}

hocket_status hk_watch_require(hocket_comm *comm, int peer, const char *need)
{
    hk_fate fate = hk_shm_fate(&comm->shm, peer);
    if (fate == HK_PRESENT)
        return hk_comm_status(comm);
    hk_text text = start_loss(comm, peer, fate);
    hk_text_add(&text, "%s", need);
    return hk_comm_fail(comm);
}

/* A death outranks a departure, which may only be its result. A receive from any source can do without
 * ranks that left in good order, as long as one remains. */
static int lost_rank(const hocket_comm *comm, const awaited *set, const hk_fate *fates)
{
    int left = -1, last_gone = -1, gone_count = 0;
    for (int peer = 0; peer < comm->size; peer++) {
        if (fates[peer] == HK_PRESENT)
            continue;
        if (fates[peer] == HK_DEAD && (set->ranks[peer] || set->any_source))
            return peer;
        if (set->ranks[peer] && left < 0)
            left = peer;
        last_gone = peer;
        gone_count++;
    }
    return left < 0 && set->any_source && gone_count == comm->size - 1 ? last_gone : left;
}

static void look_for_losses(hocket_comm *comm)
{
    awaited all = {0};
    HK_LIST_EACH(link, &comm->pending)
        if (!is_queued(comm, request_at(link)))
            add_awaited(comm, request_at(link), &all);
    hk_fate fates[HOCKET_MAX_HOST_RANKS] = {HK_PRESENT};
    bool any_gone = false;
    for (int peer = 0; peer < comm->size; peer++) {
        bool matters = all.ranks[peer] || all.any_source || hk_mail_unread(&comm->messages.mail, peer);
        fates[peer] = matters ? hk_shm_fate(&comm->shm, peer) : HK_PRESENT;
        if (fates[peer] != HK_PRESENT)
            hk_mail_forget(&comm->messages.mail, peer);
        any_gone |= fates[peer] != HK_PRESENT;
    }
    if (!any_gone)
        return;
    /* It may have done its part just before it went, so who is awaited is worked out again. */
    hk_messages_drain(comm);
    HK_LIST_EACH(link, &comm->pending) {
        awaited set = {0};
        if (!is_queued(comm, request_at(link)))
            add_awaited(comm, request_at(link), &set);
        int lost = lost_rank(comm, &set, fates);
        if (lost < 0)
            continue;
        /* Launchers blame the first process to fail. One that left because it failed gets a moment to exit.
         */
        if (fates[lost] == HK_LEFT && !comm->watch.saw_departure) {
            comm->watch.saw_departure = true;
            return;
        }
        hk_text text = start_loss(comm, lost, fates[lost]);
        hk_comm_name_call(&text, request_at(link));
        if (!hk_request_is_collective(request_at(link)))
            hk_text_add(&text, " on rank %d", comm->rank);
        hk_comm_fail(comm);
        return;
    }
}

/* ---- Stalls ---- */

static awaited awaited_by(hocket_comm *comm, const hocket_request *request)
{
    awaited set = {0};
    add_awaited(comm, request, &set);
    /* A send that waits for no rank of its own waits for the blocks that others have not read. */
    if (!set.any_source && !memchr(set.ranks, true, (size_t)comm->size))
        for (int peer = 0; peer < comm->size; peer++)
            set.ranks[peer] = hk_mail_unread(&comm->messages.mail, peer) > 0;
    return set;
}

static void show_stall(hocket_comm *comm, const hocket_request *request)
{
    hk_desk *desk = &comm->shm.desks[comm->rank];
    awaited set = awaited_by(comm, request);
    const bool *first = memchr(set.ranks, true, (size_t)comm->size);
    if (!comm->watch.shows_stall) {
        hk_text text = hk_text_start(desk->stalled_call, sizeof desk->stalled_call);
        hk_request_describe(&text, request);
    }
    atomic_store(&desk->stalled_on, first ? (int32_t)(first - set.ranks) : -1);
    comm->watch.shows_stall = true;
}

void hk_watch_clear_stall(hocket_comm *comm)
{
    atomic_store(&comm->shm.desks[comm->rank].stalled_on, -1);
    comm->watch.shows_stall = false;
}

static void warn(hocket_comm *comm, const hocket_request *request, hk_time now)
{
    char words[1024];
    hk_text text = hk_text_start(words, sizeof words);
    awaited set = awaited_by(comm, request);
    hk_request_describe(&text, request);
    hk_text_add(&text, hk_request_is_collective(request) ? ", has" : " has");
    hk_text_add(&text, " waited %.3g s for ", hk_to_seconds(now - request->since));
    hk_diagnosis_name_awaited(comm, &text, set.ranks);
    hk_log(HK_LOG_WARN, comm->rank, "%s", words);
}

static void look_for_stalls(hocket_comm *comm, hk_time now)
{
    hk_watch *watch = &comm->watch;
    bool line_moved = comm->lockstep.moved, warned = false;
    const hocket_request *blocked = NULL, *stalled = NULL;
    comm->lockstep.moved = false;
    watch->shortest = HK_FOREVER;
    HK_LIST_EACH(link, &comm->pending) {
        hocket_request *request = request_at(link);
        if (hk_request_is_collective(request) && !is_queued(comm, request))
            line_moved |= request->moved;
        if (request->moved || (line_moved && hk_request_is_collective(request)))
            request->since = now;
        request->moved = false;
        watch->shortest = hk_earlier(watch->shortest, request->timeout);

        hk_time waited = now - request->since;
        if (!blocked && request->waiters && waited >= hk_earlier(STALL_SHOWN_AFTER, request->timeout / 10))
            blocked = request;
        if (waited < hk_warning_delay(request->timeout))
            continue;
        if (!request->warned && !warned)
            warn(comm, request, now);
        warned = request->warned = true;
        if (!stalled || request->since + request->timeout < stalled->since + stalled->timeout)
            stalled = request;
    }
    if (blocked)
        show_stall(comm, blocked);
    else if (watch->shows_stall)
        hk_watch_clear_stall(comm);
    if (!stalled || stalled->timeout == HK_FOREVER)
        return;
    awaited set = awaited_by(comm, stalled);
    if (now - stalled->since >= stalled->timeout)
        hk_diagnosis_fail(comm, stalled, set.ranks, now);
    else
        hk_diagnosis_probe(comm, stalled, set.ranks, now);
}

void hk_watch_look(hocket_comm *comm, hk_time now)
{
    comm->watch.last = now;
    if (comm->failed)
        return;
    look_for_losses(comm);
    if (!comm->failed)
        look_for_stalls(comm, now);
}
