#include "engine/probes.h"

#include "engine/comm.h"
#include "engine/last_seen.h"

#include <string.h>

/* Returns whether the peer has been silent for too long. */
static bool probe(hocket_comm *comm, int peer, hk_time now)
{
    hk_probes *self = &comm->probes;
    hk_sighting *seen = &self->sightings[peer];
    bool fresh = self->round - seen->round > 1 || !seen->asked_at;
    hk_answers_await(comm, peer, fresh || !seen->heard);
    uint32_t version = hk_bulletins_version(comm, peer, HK_TOPIC_STANDING);
    if (version != seen->version)
        seen->unanswered = false;
    seen->heard = !fresh && (seen->heard || version != seen->version);
    seen->version = version;
    seen->round = self->round;
    /* One probe at a time, so that none pile up for a frozen rank. */
    if (!seen->unanswered && (fresh || now - seen->asked_at >= self->patience / 2)) {
        seen->unanswered = true;
        seen->asked_at = now;
        hk_answers_ask(comm, peer, self->patience);
    } else if (seen->unanswered && hk_comm_local_index(comm, peer) >= 0) {
        hk_answers_ask(comm, peer, self->patience); /* the datagram that wakes it may have found no room */
    }
    return seen->unanswered && now - seen->asked_at >= self->patience && peer != comm->rank;
}

static void locate(const hocket_comm *comm, int rank, const hocket_request *request, hk_whereabouts *where)
{
    memset(where, 0, sizeof *where);
    where->pid = comm->peers[rank].pid;
    hk_text_copy(where->host, sizeof where->host, comm->peers[rank].host);
    hk_text text = hk_text_start(where->call, sizeof where->call);
    hk_request_describe(&text, request);
}

/* Every collective that has finished here was begun by all, and one that is past its check too. */
static uint64_t last_call_begun(const hocket_comm *comm, int peer)
{
    if (hk_list_empty(&comm->collectives))
        return comm->calls;
    uint64_t first = HK_ITEM(comm->collectives.next, hocket_request, queue)->number;
    int local = hk_comm_local_index(comm, peer);
    if (comm->spread && local >= 0)
        return atomic_load(&comm->shm.desks[local].calls_begun);
    return first - (comm->spread ? comm->across.phase <= HK_SPREAD_AGREEING
                                 : comm->lockstep.phase <= HK_PHASE_AGREEING);
}

static void explain_silence(hocket_comm *comm, int peer, hk_root *root)
{
    hk_text text = hk_text_start(root->last_seen, sizeof root->last_seen);
    uint64_t begun = last_call_begun(comm, peer);
    root->has_begun_it = root->call_number && begun >= root->call_number;
    if (comm->probes.sightings[peer].heard && hk_answers_read_standing(comm, peer, &comm->probes.standing))
        hk_text_add(&text, "when it last answered, %s", comm->probes.standing.last_seen);
    else
        hk_last_seen_peer(comm, &text, begun);
    const hk_link *link = hk_comm_local_index(comm, peer) < 0 ? comm->tcp.link_of[peer] : NULL;
    root->condition = link && !hk_link_is_acknowledged(link) ? HK_CUT_OFF : HK_FROZEN;
    if (root->condition != HK_CUT_OFF)
        return;
    text = hk_text_start(root->link, sizeof root->link);
    hk_text_add(&text, "the link to it at ");
    hk_tcp_describe_addresses(&comm->tcp, &text, peer);
    hk_text_add(&text, " from rank %d at ", comm->rank);
    hk_tcp_describe_addresses(&comm->tcp, &text, comm->rank);
    hk_text_add(&text, link->state < HK_LINK_GREETING ? " never connected" : " carries nothing");
}

static bool read_chain(const hocket_comm *comm, int peer, hk_topic topic, hk_chain *chain)
{
    return hk_chain_accept(chain, hk_bulletins_read(comm, peer, topic, chain, sizeof *chain));
}

/* Returns whether the chain is that of the peer's part in this group's collectives. */
static bool ask_why(hocket_comm *comm, const hocket_request *request, int peer, hk_time now, hk_chain *chain)
{
    hk_standing *standing = &comm->probes.standing;
    bool silent = probe(comm, peer, now);
    bool heard =
        !silent && comm->probes.sightings[peer].heard && hk_answers_read_standing(comm, peer, standing);
    bool in_line = heard && standing->first_call && standing->first_call <= request->number;
    if (in_line && read_chain(comm, peer, HK_TOPIC_COLLECTIVE_CHAIN, chain))
        return true;
    if (heard && !in_line && read_chain(comm, peer, HK_TOPIC_THREAD_CHAIN, chain))
        return false;

    hk_chain_start(chain);
    hk_root *root = &chain->root;
    root->who.process = comm->peers[peer].process;
    root->who.group = comm->group;
    root->who.rank = peer;
    root->call_number = request->number;
    locate(comm, peer, request, &root->where);
    if (silent) {
        explain_silence(comm, peer, root);
    } else if (heard) {
        root->condition = HK_RUNNING;
        root->has_begun_it = request->number && standing->calls >= request->number;
        root->gave_up_on_cycle = standing->trouble.status == HOCKET_ERR_DEADLOCK;
        root->timed_out = standing->trouble.status == HOCKET_ERR_TIMEOUT;
        hk_text_copy(root->last_seen, sizeof root->last_seen, standing->last_seen);
    }
    return false;
}

const hk_chain *hk_probes_follow(hocket_comm *comm, const hocket_request *request, const hk_awaited *awaited,
                                 int peer, hk_time now)
{
    hk_chain *chain = &comm->probes.scratch[0];
    bool same_wait = ask_why(comm, request, peer, now, chain);
    hk_whereabouts where;
    locate(comm, comm->rank, request, &where);
    hk_wait wait = {comm->peers[comm->rank].process, comm->group, comm->rank,
                    hk_request_is_collective(request), (uint16_t)awaited->set.count};
    hk_chain_prepend(chain, wait, &where, same_wait);
    return chain;
}

static int weight(const hk_chain *chain, const hk_awaited *awaited)
{
    return !chain->closed                         ? chain->root.condition
           : awaited->any || awaited->with_vendor ? -1
                                                  : HK_CUT_OFF + 1;
}

const hk_chain *hk_probes_follow_all(hocket_comm *comm, const hocket_request *request,
                                     const hk_awaited *awaited, hk_time now)
{
    hk_chain *best = &comm->probes.scratch[1];
    for (int i = 0; i < awaited->set.count && !comm->failed; i++) {
        const hk_chain *chain = hk_probes_follow(comm, request, awaited, awaited->set.ranks[i], now);
        /* A detour through a rank that waits for this one too would look like a cycle to that rank. */
        int gain = i ? weight(chain, awaited) - weight(best, awaited) : 1;
        if (gain > 0 || (gain == 0 && !chain->closed && chain->length < best->length))
            hk_chain_copy(best, chain);
    }
    bool telling =
        awaited->set.count && (!awaited->with_vendor || (!best->closed && best->root.condition >= HK_FROZEN));
    return telling && !comm->failed ? best : NULL;
}
