#include "engine/losses.h"

#include "engine/by_tcp.h"
#include "engine/comm.h"

#include <errno.h>
#include <string.h>

/* Of a rank on another host, only a link tells. */
static hk_fate fate_of(hocket_comm *comm, int peer)
{
    int local = hk_comm_local_index(comm, peer);
    if (local >= 0)
        return hk_shm_fate(&comm->shm, local);
    const hk_link *link = comm->tcp.link_of[peer];
    return link ? link->fate : HK_PRESENT;
}

static void explain_unreachable(hocket_comm *comm, hk_text *text, int peer)
{
    char words[128];
    int error = comm->tcp.link_of[peer]->error;
    hk_text_add(text, " cannot be reached at ");
    hk_tcp_describe_addresses(&comm->tcp, text, peer);
    hk_text_add(text, " from rank %d at ", comm->rank);
    hk_tcp_describe_addresses(&comm->tcp, text, comm->rank);
    hk_text_add(text, " (%s: %s)", strerror_r(error, words, sizeof words),
                error == ECONNREFUSED || error == ECONNRESET ? "it has probably died or left"
                                                             : "see HOCKET_INTERFACE");
}

static hk_text start_loss(hocket_comm *comm, int peer)
{
    hk_fate fate = fate_of(comm, peer);
    hk_text text = hk_failure_start(HOCKET_ERR_PEER_LOST);
    hk_comm_blame(comm, peer);
    hk_comm_name_rank(comm, &text, peer);
    if (fate == HK_UNREACHABLE)
        explain_unreachable(comm, &text, peer);
    else
        hk_text_add(&text, fate == HK_DEAD ? " died, or exited without hocket_destroy,"
                                           : " destroyed its communicator");
    hk_text_add(&text, " while it was still needed for ");
    return text;
}

void hk_losses_require(hocket_comm *comm, int peer, const char *need)
{
    if (comm->failed || fate_of(comm, peer) == HK_PRESENT)
        return;
    hk_text text = start_loss(comm, peer);
    hk_text_add(&text, "%s", need);
    hk_comm_fail(comm);
}

/* Takes in all that the ranks which are gone have left behind. Returns whether there are any. */
static bool survey(hocket_comm *comm, hk_rank_set *gone)
{
    hk_rank_set awaited = {0};
    bool any_source = false;
    HK_LIST_EACH(link, &comm->pending)
        if (!hk_watch_is_queued(comm, HK_ITEM(link, hocket_request, pending)))
            any_source |= hk_watch_awaited(comm, HK_ITEM(link, hocket_request, pending), &awaited);
    bool all_matter = any_source || !hk_list_empty(&comm->collectives);
    for (int local = 0; local < comm->shm.size; local++) {
        int peer = hk_comm_neighbour(comm, local);
        if ((all_matter || hk_rank_set_has(&awaited, peer) || hk_mail_unread(&comm->messages.mail, local)) &&
            fate_of(comm, peer) != HK_PRESENT) {
            hk_mail_forget(&comm->messages.mail, local);
            hk_rank_set_add(gone, peer);
        }
    }
    if (gone->count)
        hk_messages_drain(comm);
    if (!comm->spread)
        return gone->count;
    /* A receive from any source would not hear of a death without a link. Large jobs cannot afford them all.
     */
    for (int peer = 0;
         any_source && comm->size <= HOCKET_MAX_HOST_RANKS && peer < comm->size && !comm->failed; peer++)
        if (hk_comm_local_index(comm, peer) < 0)
            hk_by_tcp_link(comm, peer);
    HK_LIST_EACH(entry, &comm->tcp.links) {
        hk_link *link = HK_ITEM(entry, hk_link, all);
        if (link->fate == HK_PRESENT || !(any_source || hk_rank_set_has(&awaited, link->peer)))
            continue;
        hk_by_tcp_serve(comm, link, true);
        hk_rank_set_add(gone, link->peer);
    }
    return gone->count;
}

/* A death outranks a departure, which may only be its result. */
static int lost_rank(hocket_comm *comm, const hocket_request *request, const hk_rank_set *gone, hk_time now)
{
    hk_rank_set awaited = {0};
    bool any_source = hk_watch_awaited(comm, request, &awaited);
    /* In lock-step, a rank cannot have finished a step that another has yet to post. */
    bool all_needed = any_source || (hk_request_is_collective(request) && !comm->spread && awaited.count &&
                                     comm->lockstep.phase != HK_PHASE_SCHEDULED);
    int left = -1;
    for (const int *peer = gone->ranks; peer < gone->ranks + gone->count; peer++) {
        bool needed = hk_rank_set_has(&awaited, *peer);
        hk_fate fate = fate_of(comm, *peer);
        if ((needed || all_needed) && fate == HK_DEAD)
            return *peer;
        if ((needed || (any_source && fate == HK_UNREACHABLE)) && left < 0)
            left = *peer;
    }
    /* A receive from any source can do without ranks that left, as long as one remains. This rank is one
     * until it starts to wait. */
    if (left < 0 && any_source && gone->count == comm->size - 1 && hk_watch_is_blocking(request, now))
        return gone->ranks[gone->count - 1];
    return left;
}

void hk_losses_look(hocket_comm *comm, hk_time now)
{
    hk_rank_set gone = {0};
    /* A notice says more than the departure that follows it. */
    if (!survey(comm, &gone) || comm->failed || hk_shm_notice(&comm->shm))
        return;
    HK_LIST_EACH(link, &comm->pending) {
        const hocket_request *request = HK_ITEM(link, hocket_request, pending);
        int lost = hk_watch_is_queued(comm, request) ? -1 : lost_rank(comm, request, &gone, now);
        if (lost < 0)
            continue;
        /* A rank that left because it failed gets a moment: for its notice to arrive by another way, and to
         * be the first to exit, which is whom launchers blame. */
        if (fate_of(comm, lost) != HK_DEAD && !comm->watch.departure_seen)
            comm->watch.departure_seen = now;
        if (fate_of(comm, lost) != HK_DEAD &&
            now - comm->watch.departure_seen < hk_earlier(HK_TICK, request->timeout / 4))
            return;
        hk_text text = start_loss(comm, lost);
        hk_comm_name_call(&text, request);
        if (!hk_request_is_collective(request))
            hk_text_add(&text, " on rank %d", comm->rank);
        hk_comm_fail(comm);
        return;
    }
}
