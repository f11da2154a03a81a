#include "base/log.h"
#include "engine/comm.h"
#include "engine/diagnosis.h"
#include "engine/losses.h"

/* A rank that has been blocked this long shows its peers whom it waits for. */
#define STALL_SHOWN_AFTER (100 * HK_MILLISECOND)
#define POLL_COUNTS_FOR (250 * HK_MILLISECOND)

bool hk_watch_awaited(hocket_comm *comm, const hocket_request *request, hk_rank_set *awaited)
{
    if (!hk_request_is_collective(request))
        return hk_messages_awaited(comm, request, awaited);
    if (comm->spread)
        hk_spread_awaited(comm, awaited);
    else
        hk_lockstep_awaited(comm, awaited);
    return false;
}

bool hk_watch_is_queued(const hocket_comm *comm, const hocket_request *request)
{
    return hk_request_is_collective(request) && comm->collectives.next != &request->queue;
}

bool hk_watch_is_blocking(const hocket_request *request, hk_time now)
{
    return request->waiters || (request->polled_at && now - request->polled_at < POLL_COUNTS_FOR);
}

static hk_rank_set awaited_by(hocket_comm *comm, const hocket_request *request)
{
    hk_rank_set set = {0};
    /* A send that waits for no rank of its own waits for the blocks that others have not read. */
    if (!hk_watch_awaited(comm, request, &set) && !set.count)
        for (int local = 0; local < comm->shm.size; local++)
            if (hk_mail_unread(&comm->messages.mail, local))
                hk_rank_set_add(&set, hk_comm_neighbour(comm, local));
    return set;
}

static void show_stall(hocket_comm *comm, const hocket_request *request)
{
    hk_desk *desk = &comm->shm.desks[comm->shm.rank];
    hk_rank_set set = awaited_by(comm, request);
    if (!comm->watch.shows_stall) {
        hk_text text = hk_text_start(desk->stalled_call, sizeof desk->stalled_call);
        hk_request_describe(&text, request);
    }
    atomic_store(&desk->stalled_on, set.count ? set.ranks[0] : -1);
    comm->watch.shows_stall = true;
}

void hk_watch_clear_stall(hocket_comm *comm)
{
    atomic_store(&comm->shm.desks[comm->shm.rank].stalled_on, -1);
    comm->watch.shows_stall = false;
}

void hk_watch_hear_status(hocket_comm *comm, int peer, int stalled_on, const char *stalled_call)
{
    hk_sighting *sighting = &comm->watch.sightings[peer];
    /* A new link in the chain of waits is followed at once, or a long chain would outlast the deadline. */
    comm->watch.has_news |= stalled_on >= 0 && (!sighting->answers || sighting->stalled_on != stalled_on);
    sighting->answers++;
    sighting->stalled_on = stalled_on;
    hk_text_copy(sighting->stalled_call, sizeof sighting->stalled_call, stalled_call);
}

static void warn(hocket_comm *comm, const hocket_request *request, hk_time now)
{
    char words[1024];
    hk_text text = hk_text_start(words, sizeof words);
    hk_rank_set set = awaited_by(comm, request);
    hk_request_describe(&text, request);
    hk_text_add(&text, hk_request_is_collective(request) ? ", has" : " has");
    hk_text_add(&text, " waited %.3g s for %s", hk_to_seconds(now - request->since),
                set.count ? "" : "any rank");
    hk_text_add_ranks(&text, set.ranks, set.count);
    hk_log(HK_LOG_WARN, comm->rank, "%s", words);
}

static void look_for_stalls(hocket_comm *comm, hk_time now, hk_time stopped)
{
    hk_watch *watch = &comm->watch;
    bool line_moved = comm->line_moved, warned = false;
    const hocket_request *blocked = NULL, *stalled = NULL;
    comm->line_moved = false;
    watch->shortest = HK_FOREVER;
    HK_LIST_EACH(link, &comm->pending) {
        hocket_request *request = HK_ITEM(link, hocket_request, pending);
        if (hk_request_is_collective(request) && !hk_watch_is_queued(comm, request))
            line_moved |= request->moved;
        if (request->moved || (line_moved && hk_request_is_collective(request)))
            request->since = now;
        else
            request->since += stopped;
        request->moved = false;
        watch->shortest = hk_earlier(watch->shortest, request->timeout);

        hk_time waited = now - request->since;
        if (!blocked && hk_watch_is_blocking(request, now) &&
            waited >= hk_earlier(STALL_SHOWN_AFTER, request->timeout / 10))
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
    hk_rank_set set = awaited_by(comm, stalled);
    if (now - stalled->since >= stalled->timeout)
        hk_diagnosis_fail(comm, stalled, &set, now);
    else
        hk_diagnosis_probe(comm, stalled, &set, now);
}

void hk_watch_look(hocket_comm *comm, hk_time now)
{
    hk_time stopped = hk_time_stopped(comm->watch.last, now);
    comm->watch.last = now;
    comm->watch.has_news = false;
    if (!comm->failed)
        hk_losses_look(comm, now);
    if (!comm->failed)
        look_for_stalls(comm, now, stopped);
}
