#include "engine/answers.h"

#include "engine/by_tcp.h"
#include "engine/comm.h"
#include "engine/last_seen.h"
#include "engine/service.h"

#include <string.h>

enum { WAKE_ON_CHANGE = 1, WAKE_ON_ANSWER };

/* ---- Asking ---- */

void hk_answers_ask(hocket_comm *comm, int peer, hk_time patience)
{
    int local = hk_comm_local_index(comm, peer);
    if (local < 0) {
        hk_by_tcp_tell(comm, peer, (hk_frame){.envelope = {.kind = HK_PROBE, .count = (uint64_t)patience}},
                       NULL);
        return;
    }
    _Atomic int64_t *least = &comm->shm.desks[local].patience;
    for (int64_t seen = atomic_load(least); !seen || seen > patience;)
        if (atomic_compare_exchange_weak(least, &seen, patience))
            break;
    hk_doorbell_ask(&comm->shm, local);
}

void hk_answers_await(hocket_comm *comm, int peer, bool any)
{
    int local = hk_comm_local_index(comm, peer);
    if (local >= 0)
        atomic_store(&comm->shm.desks[local].followers[comm->shm.rank],
                     any ? WAKE_ON_ANSWER : WAKE_ON_CHANGE);
}

bool hk_answers_read_standing(const hocket_comm *comm, int peer, hk_standing *standing)
{
    bool whole =
        hk_bulletins_read(comm, peer, HK_TOPIC_STANDING, standing, sizeof *standing) == sizeof *standing;
    if (!whole)
        memset(standing, 0, sizeof *standing);
    standing->last_seen[sizeof standing->last_seen - 1] = '\0';
    standing->trouble.words[sizeof standing->trouble.words - 1] = '\0';
    return whole;
}

/* ---- Answering ---- */

static void post_chain(hocket_comm *comm, hk_topic topic, const hk_chain *chain)
{
    hk_board_post(&comm->shm, topic, chain, chain->length ? hk_chain_bytes(chain) : 0);
}

static void describe_self(hocket_comm *comm, hk_standing *standing)
{
    memset(standing, 0, sizeof *standing);
    standing->calls = comm->calls;
    if (!hk_list_empty(&comm->collectives))
        standing->first_call = HK_ITEM(comm->collectives.next, hocket_request, queue)->number;
    hk_text text = hk_text_start(standing->last_seen, sizeof standing->last_seen);
    hk_last_seen_self(comm, &text);
}

/* Returns whether the chains have changed. The standing goes last, since it vouches for them. */
static bool post(hocket_comm *comm, bool *new_trouble)
{
    hk_answers *self = &comm->answers;
    hk_chain *found = &comm->probes.scratch[0];
    hk_waits_find(&self->blocked, comm->group, self->has_caller ? &self->caller : NULL, found);
    bool changed = hk_chain_copy(&self->thread, found) || self->stale;
    self->stale = false;
    post_chain(comm, HK_TOPIC_COLLECTIVE_CHAIN, &self->collective);
    post_chain(comm, HK_TOPIC_THREAD_CHAIN, &self->thread);

    hk_standing standing;
    describe_self(comm, &standing);
    unsigned trouble_count = hk_waits_last_trouble(&standing.trouble);
    if (trouble_count == self->troubles_before)
        memset(&standing.trouble, 0, sizeof standing.trouble);
    *new_trouble = trouble_count != self->trouble_count;
    self->trouble_count = trouble_count;
    hk_board_post(&comm->shm, HK_TOPIC_STANDING, &standing, sizeof standing);
    return changed || *new_trouble;
}

static void send_answer(hocket_comm *comm, int peer)
{
    for (hk_topic topic = HK_TOPIC_COLLECTIVE_CHAIN; topic <= HK_TOPIC_STANDING; topic++)
        hk_bulletins_send(comm, peer, topic);
}

/* `asker` is a rank on another host that is owed an answer, or -1. */
static void answer(hocket_comm *comm, int asker, hk_time now)
{
    bool new_trouble, changed = post(comm, &new_trouble);
    _Atomic uint8_t *followers = comm->shm.desks[comm->shm.rank].followers;
    for (int local = 0; local < comm->shm.size; local++)
        if (atomic_load(&followers[local]) >= (changed ? WAKE_ON_CHANGE : WAKE_ON_ANSWER)) {
            atomic_store(&followers[local], 0);
            hk_doorbell_ask(&comm->shm, local);
        }
    if (!comm->spread)
        return;
    HK_LIST_EACH(entry, &comm->tcp.links) {
        const hk_link *link = HK_ITEM(entry, hk_link, all);
        /* Changes must not pile up for a peer that reads nothing. Its next probe fetches the last. */
        bool follows = now < comm->probes.sightings[link->peer].follows_until && hk_list_empty(&link->queue);
        if (link->peer == asker || new_trouble || (changed && follows))
            send_answer(comm, link->peer);
    }
}

/* Returns until when the asker counts as asking. */
static hk_time note_asker(hocket_comm *comm, hk_time patience, hk_time now)
{
    patience = patience < HK_MILLISECOND ? HK_MILLISECOND : hk_earlier(patience, HK_MOST_PATIENCE);
    if (hk_waits_note_asker(patience, now))
        hk_service_notify(comm->service, true); /* every communicator with a wait is to follow it now */
    hk_time until = now + 2 * patience + HK_SECOND;
    if (until > comm->answers.asked_until)
        comm->answers.asked_until = until;
    return until;
}

void hk_answers_hear_probe(hocket_comm *comm, int peer, hk_time patience)
{
    hk_time now = hk_now();
    comm->probes.sightings[peer].follows_until = note_asker(comm, patience, now);
    answer(comm, peer, now);
}

void hk_answers_attend(hocket_comm *comm)
{
    hk_answers *self = &comm->answers;
    _Atomic int64_t *patience = &comm->shm.desks[comm->shm.rank].patience;
    unsigned generation = hk_waits_generation();
    bool asked = atomic_load(patience), news = self->generation != generation;
    self->generation = generation;
    comm->watch.has_news |= news && !hk_list_empty(&comm->pending);
    if (comm->failed || !(asked || news || self->stale))
        return;
    hk_time now = hk_now();
    if (asked)
        note_asker(comm, atomic_exchange(patience, 0), now);
    hk_trouble last;
    if (now < self->asked_until || hk_waits_last_trouble(&last) != self->trouble_count)
        answer(comm, -1, now);
    self->stale = false;
}
