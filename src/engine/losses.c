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
    hk_fate fate =
        comm->watch.death.first_missed_call && comm->watch.death.rank == peer ? HK_DEAD : fate_of(comm, peer);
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

/* ---- Deaths that this rank does not wait on directly ---- */

hk_death hk_losses_hear(hocket_comm *comm, hk_death told)
{
    hk_death *known = &comm->watch.death;
    if (told.first_missed_call && told.rank >= 0 && told.rank < comm->size &&
        (!known->first_missed_call || told.first_missed_call < known->first_missed_call))
        *known = told;
    for (int local = 0; local < comm->shm.size && !known->first_missed_call; local++)
        if (hk_shm_fate(&comm->shm, local) == HK_DEAD)
            *known = (hk_death){UINT64_MAX, hk_comm_neighbour(comm, local)};
    HK_LIST_EACH(entry, &comm->tcp.links)
        if (!known->first_missed_call && HK_ITEM(entry, hk_link, all)->fate == HK_DEAD)
            *known = (hk_death){UINT64_MAX, HK_ITEM(entry, hk_link, all)->peer};
    for (int local = 0; local < comm->shm.size && known->first_missed_call; local++)
        known->first_missed_call =
            hk_min(known->first_missed_call, atomic_load(&comm->shm.desks[local].calls_begun) + 1);
    return *known;
}

static void fail_request(hocket_comm *comm, const hocket_request *request, int lost)
{
    hk_text text = start_loss(comm, lost);
    hk_comm_name_call(&text, request);
    if (!hk_request_is_collective(request))
        hk_text_add(&text, " on rank %d", comm->rank);
    hk_comm_fail(comm);
}

/* The dead rank may have finished the collective in hand. Those that it waits for can tell, or ask further.
 */
static void look_for_missed_call(hocket_comm *comm)
{
    const hocket_request *request = HK_ITEM(comm->collectives.next, hocket_request, queue);
    hk_death death = hk_losses_hear(comm, (hk_death){0});
    if (death.first_missed_call && request->number >= death.first_missed_call) {
        fail_request(comm, request, (int)death.rank);
    } else if (death.first_missed_call && !request->moved && !comm->line_moved &&
               comm->watch.death_told_in != request->number) {
        hk_rank_set awaited = {0};
        hk_watch_awaited(comm, request, &awaited);
        comm->watch.death_told_in = request->number;
        for (int i = 0; i < awaited.count && !comm->failed; i++)
            if (hk_comm_local_index(comm, awaited.ranks[i]) < 0)
                hk_by_tcp_probe(comm, awaited.ranks[i]);
    }
}

/* A rank that cannot be reached has died or left. Those that had a link to it, or share its host, know which.
 */
static void ask_about_unreachable(hocket_comm *comm, hk_rank_set *gone)
{
    int count = 0;
    for (int i = 0; i < gone->count; i++)
        count += fate_of(comm, gone->ranks[i]) == HK_UNREACHABLE;
    HK_LIST_EACH(entry, &comm->tcp.links)
        if (count > comm->watch.unreachable_count && !comm->failed &&
            HK_ITEM(entry, hk_link, all)->fate == HK_PRESENT)
            hk_by_tcp_probe(comm, HK_ITEM(entry, hk_link, all)->peer);
    comm->watch.unreachable_count = count;
    hk_death death = comm->watch.death;
    if (death.first_missed_call && fate_of(comm, (int)death.rank) == HK_UNREACHABLE)
        comm->tcp.link_of[death.rank]->fate = HK_DEAD;
}

/* ---- Ranks that a request waits on ---- */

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
    if (any_source)
        ask_about_unreachable(comm, gone);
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
        if (needed && left < 0)
            left = *peer;
    }
    /* A receive from any source can do without ranks that left, as long as one remains. This rank is one
     * until it starts to wait. */
    if (left < 0 && any_source && gone->count == comm->size - 1 && hk_watch_is_blocking(request, now))
        return gone->ranks[gone->count - 1];
    return left;
}

static void look_at_requests(hocket_comm *comm, hk_time now)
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
        fail_request(comm, request, lost);
        return;
    }
}

void hk_losses_look(hocket_comm *comm, hk_time now)
{
    look_at_requests(comm, now);
    if (comm->spread && !comm->failed && !hk_shm_notice(&comm->shm) && !hk_list_empty(&comm->collectives))
        look_for_missed_call(comm);
}
