#include "api/roll.h"

#include "engine/by_tcp.h"
#include "engine/losses.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

_Static_assert(sizeof(hk_proposal) <= HK_LARGE_BOARD_BYTES, "a proposal fits on a board");

#define MOST_PATIENCE (60 * HK_SECOND)

/* ---- Who is there ---- */

static bool is_marked(const uint8_t *bits, int rank)
{
    return bits[rank / 8] >> rank % 8 & 1;
}

static void note_dead(hk_roll *self, int rank)
{
    self->changed |= !is_marked(self->own.dead, rank);
    self->own.dead[rank / 8] |= (uint8_t)(1 << rank % 8);
}

/* Only the kernel's word counts as a death. A refused connection may be a firewall's, unless it stayed on
 * this host. */
static bool is_seen_gone(hocket_comm *comm, int peer)
{
    hk_fate fate = hk_losses_fate(comm, peer);
    if (fate == HK_UNREACHABLE)
        return comm->tcp.link_of[peer]->error == ECONNREFUSED &&
               comm->peers[peer].network == comm->peers[comm->rank].network;
    return fate != HK_PRESENT;
}

static void read_card(hk_roll *self, int peer, hk_time now)
{
    hk_entry *entry = &self->entries[peer];
    uint32_t version = hk_bulletins_version(self->comm, peer, HK_TOPIC_CARD);
    hk_card card;
    if (version == entry->card_version ||
        hk_bulletins_read(self->comm, peer, HK_TOPIC_CARD, &card, sizeof card) != sizeof card)
        return;
    card.patience = card.patience < 0 ? 0 : hk_earlier(card.patience, MOST_PATIENCE);
    card.time_left = card.time_left < 0 ? 0 : hk_earlier(card.time_left, HK_FOREVER);
    for (size_t i = 0; i < sizeof card.dead; i++) {
        self->changed |= (card.dead[i] & ~self->own.dead[i]) != 0;
        self->own.dead[i] |= card.dead[i];
    }
    entry->card = card;
    entry->card_version = version;
    entry->heard_at = now;
}

static hk_presence presence_of(hk_roll *self, int peer, hk_time now)
{
    const hk_entry *entry = &self->entries[peer];
    if (is_seen_gone(self->comm, peer))
        note_dead(self, peer);
    if (is_marked(self->own.dead, peer))
        return HK_GONE;
    if (hk_losses_fate(self->comm, peer) == HK_UNREACHABLE)
        return HK_OUT_OF_REACH;
    bool spent = self->comm->refused_attempts && entry->card.attempt <= self->comm->refused_attempts[peer];
    return entry->card.state == HK_CARD_JOINED && !spent && now - entry->heard_at < entry->card.patience
               ? HK_JOINED
               : HK_ABSENT;
}

/* If every rank spoke to every other at once, a large job would run out of sockets. So the more ranks there
 * are that should lead first, the longer a rank holds back. */
static bool leads(const hk_roll *self, hk_time now)
{
    enum { MOST_DOUBLINGS = 12 };
    unsigned ahead = 0, doublings = 0;
    for (int peer = 0; peer < self->comm->rank; peer++)
        ahead += self->entries[peer].presence == HK_ABSENT;
    for (; ahead; ahead /= 2)
        doublings++;
    return self->lowest_since &&
           now - self->lowest_since >= self->own.patience / 2 * doublings / MOST_DOUBLINGS;
}

static void show_card(hk_roll *self, hk_time now)
{
    hocket_comm *comm = self->comm;
    if (self->changed || now - self->posted >= self->own.patience / 5) {
        self->own.time_left = self->deadline - now;
        hk_board_post(&comm->shm, HK_TOPIC_CARD, &self->own, sizeof self->own);
        self->posted = now;
        self->changed = false;
    }
    uint32_t version = hk_bulletins_version(comm, comm->rank, HK_TOPIC_CARD);
    bool to_all = leads(self, now) || (self->own.proposal && self->proposer == comm->rank);
    for (int peer = 0; comm->spread && peer < comm->size; peer++) {
        hk_entry *entry = &self->entries[peer];
        const hk_link *link = comm->tcp.link_of[peer];
        bool needs_it = to_all || peer == self->leader || (self->own.proposal && peer == self->proposer);
        /* Cards must not pile up for a rank that reads nothing. */
        if (needs_it && entry->presence <= HK_JOINED && entry->told_version != version &&
            (!link || !entry->told_version || hk_list_empty(&link->queue))) {
            hk_bulletins_send(comm, peer, HK_TOPIC_CARD);
            entry->told_version = version;
        }
    }
}

void hk_roll_call(hk_roll *self, hk_time now)
{
    hocket_comm *comm = self->comm;
    hk_time stopped = hk_time_stopped(self->looked, now);
    self->looked = now;
    self->deadline += stopped;
    self->lowest_since = stopped ? 0 : self->lowest_since;
    /* If this rank was held up, the cards that it finds too old must not be ones that it has yet to read. */
    if (comm->spread)
        hk_by_tcp_attend(comm);
    hk_death death = hk_deaths_known(comm);
    if (death.first_missed_call)
        note_dead(self, death.rank);
    for (int peer = 0; peer < comm->size; peer++)
        if (peer != comm->rank)
            read_card(self, peer, now);
    self->leader = comm->rank;
    for (int peer = comm->size - 1; peer >= 0; peer--) {
        self->entries[peer].presence = peer == comm->rank ? HK_JOINED : presence_of(self, peer, now);
        if (self->entries[peer].presence == HK_JOINED)
            self->leader = peer;
    }
    if (self->leader != comm->rank)
        self->lowest_since = 0;
    else if (!self->lowest_since)
        self->lowest_since = now;
    show_card(self, now);
    self->entries[comm->rank].card = self->own;
    self->entries[comm->rank].heard_at = self->posted;
    /* Last, so that whoever looks for a verdict next finds one that was sent before any death seen above. */
    if (comm->spread)
        hk_by_tcp_attend(comm);
}

/* ---- Proposing ---- */

typedef struct count {
    int of[HK_GONE + 1];
    bool any_engaged;
    hk_time deadline; /* the earliest */
} count;

static count take_count(const hk_roll *self)
{
    count taken = {.deadline = self->deadline};
    for (const hk_entry *entry = self->entries; entry < self->entries + self->comm->size; entry++) {
        taken.of[entry->presence]++;
        if (entry->presence != HK_JOINED)
            continue;
        taken.any_engaged |= entry->card.proposal != 0;
        taken.deadline = hk_earlier(taken.deadline, entry->heard_at + entry->card.time_left);
    }
    return taken;
}

/* Ranks beyond a cut link may have gone on as the job. Ranks that are only late have not. */
static hocket_status refuse_minority(const hk_roll *self, const count *taken)
{
    const hocket_comm *comm = self->comm;
    hk_rank_set missing = {0};
    bool cut_off = taken->of[HK_OUT_OF_REACH];
    for (int peer = 0; peer < comm->size; peer++) {
        hk_presence presence = self->entries[peer].presence;
        const hk_link *link = comm->spread ? comm->tcp.link_of[peer] : NULL;
        if (presence == HK_ABSENT || presence == HK_OUT_OF_REACH)
            hk_rank_set_add(&missing, peer);
        cut_off |= presence == HK_ABSENT && link && !hk_link_is_acknowledged(link);
    }
    hk_text text = hk_failure_start(cut_off ? HOCKET_ERR_ABORTED : HOCKET_ERR_TIMEOUT);
    for (int i = 0; i < missing.count; i++)
        hk_comm_blame(comm, missing.ranks[i]);
    hk_text_add(&text,
                "only %d of the %d ranks not known to be dead joined by the deadline, which is no majority; ",
                taken->of[HK_JOINED], comm->size - taken->of[HK_GONE]);
    hk_comm_name_rank(comm, &text, missing.ranks[0]);
    hk_text_add(&text, "%s", missing.count > 1 ? " did not, nor did " : " did not");
    hk_text_add_ranks(&text, missing.ranks + 1, missing.count - 1);
    if (cut_off)
        hk_text_add(&text, "; ranks that cannot be reached may have gone on without this one");
    return hk_last_failure()->data.status;
}

static hocket_status check_card(const hk_roll *self, int peer, const hk_card *card)
{
    const hocket_comm *comm = self->comm;
    hocket_status status =
        hk_offspring_compare(self->offspring, comm, peer, &card->terms, comm->rank, &self->own.terms);
    if (status || !*card->no_backend)
        return status;
    hk_text text = hk_failure_start(HOCKET_ERR_UNSUPPORTED);
    hk_comm_blame(comm, peer);
    hk_comm_name_rank(comm, &text, peer);
    hk_text_add(&text, " cannot run the %s back end, which HOCKET_BACKEND asks for: %.*s",
                hk_backend_names[self->offspring->settings.backend], (int)sizeof card->no_backend,
                card->no_backend);
    return HOCKET_ERR_UNSUPPORTED;
}

static hocket_status fill_seats(hk_roll *self)
{
    const hocket_comm *comm = self->comm;
    hk_proposal *proposal = &self->proposal;
    hocket_status status = HOCKET_OK;
    proposal->calls_completed = UINT64_MAX;
    for (int peer = 0; peer < comm->size; peer++) {
        const hk_card *card = &self->entries[peer].card;
        if (self->entries[peer].presence != HK_JOINED)
            continue;
        hk_seat *seat = memset(&proposal->seats[proposal->count++], 0, sizeof *seat);
        seat->rank = peer;
        seat->attempt = card->attempt;
        seat->endpoint = card->endpoint;
        proposal->calls_completed = hk_min(proposal->calls_completed, card->calls_completed);
        if (!status)
            status = check_card(self, peer, card);
    }
    return status;
}

static size_t proposal_bytes(const hk_proposal *proposal)
{
    return offsetof(hk_proposal, seats) + (size_t)proposal->count * sizeof(hk_seat);
}

hocket_status hk_roll_propose(hk_roll *self, hk_time now)
{
    hocket_comm *comm = self->comm;
    if (!leads(self, now) || self->proposed == self->own.attempt)
        return HOCKET_OK;
    count taken = take_count(self);
    bool majority = 2 * taken.of[HK_JOINED] > comm->size - taken.of[HK_GONE];
    /* A rank that has only just come to lead has not heard from all who joined. */
    bool closing_time = now >= taken.deadline && now - self->lowest_since >= self->own.patience;
    if (taken.any_engaged || !(closing_time || (majority && !taken.of[HK_ABSENT])))
        return HOCKET_OK;

    hk_proposal *proposal = memset(&self->proposal, 0, offsetof(hk_proposal, seats));
    hocket_status status = hk_token_make(&proposal->token);
    if (status)
        return status;
    proposal->id = hk_label_hash(proposal->token.text) | 1;
    status = fill_seats(self);
    if (!majority)
        status = refuse_minority(self, &taken);
    if (status)
        proposal->refusal = *hk_last_failure();
    hk_board_post(&comm->shm, HK_TOPIC_PROPOSAL, proposal, proposal_bytes(proposal));
    self->proposed = self->own.attempt;
    for (int i = 0; comm->spread && i < proposal->count; i++) {
        hk_bulletins_send(comm, proposal->seats[i].rank, HK_TOPIC_PROPOSAL);
        if (comm->tcp.link_of[proposal->seats[i].rank])
            hk_by_tcp_write(comm, comm->tcp.link_of[proposal->seats[i].rank]);
    }
    return HOCKET_OK;
}

/* ---- Taking up a proposal ---- */

static bool has_seat(const hk_roll *self, size_t bytes)
{
    const hk_proposal *proposal = &self->proposal;
    if (bytes < offsetof(hk_proposal, seats) || proposal->count < 1 || proposal->count > self->comm->size ||
        bytes != proposal_bytes(proposal) || !proposal->id)
        return false;
    bool found = false;
    for (int i = 0, last = -1; i < proposal->count; last = proposal->seats[i++].rank) {
        const hk_seat *seat = &proposal->seats[i];
        if (seat->rank <= last || seat->rank >= self->comm->size || seat->endpoint.count > HK_MOST_ADDRESSES)
            return false;
        found |= seat->rank == self->comm->rank && seat->attempt == self->own.attempt;
    }
    return found;
}

/* This rank may try again before the others have withdrawn the cards that were refused. */
static void remember_refusal(hocket_comm *comm, const hk_proposal *proposal)
{
    if (!comm->refused_attempts)
        comm->refused_attempts = calloc((size_t)comm->size, sizeof *comm->refused_attempts);
    for (int i = 0; comm->refused_attempts && i < proposal->count; i++)
        comm->refused_attempts[proposal->seats[i].rank] = proposal->seats[i].attempt;
}

bool hk_roll_find_proposal(hk_roll *self)
{
    hocket_comm *comm = self->comm;
    for (int peer = 0; peer <= comm->rank; peer++) {
        uint32_t version = hk_bulletins_version(comm, peer, HK_TOPIC_PROPOSAL);
        if (version == self->entries[peer].proposal_version)
            continue;
        self->entries[peer].proposal_version = version;
        self->proposer = peer;
        size_t bytes =
            hk_bulletins_read(comm, peer, HK_TOPIC_PROPOSAL, &self->proposal, sizeof self->proposal);
        if (!has_seat(self, bytes))
            continue;
        if (self->proposal.refusal.data.status)
            remember_refusal(comm, &self->proposal);
        return true;
    }
    return false;
}

/* The proposer watches every member, and the members watch the proposer. */
hocket_status hk_roll_check_proposal(const hk_roll *self)
{
    const hocket_comm *comm = self->comm;
    for (const hk_seat *seat = self->proposal.seats; seat < self->proposal.seats + self->proposal.count;
         seat++) {
        const hk_entry *entry = &self->entries[seat->rank];
        bool watched = comm->rank == self->proposer || seat->rank == self->proposer;
        bool strayed = entry->presence != HK_JOINED || entry->card.attempt > seat->attempt ||
                       (entry->card.attempt == seat->attempt && entry->card.proposal &&
                        entry->card.proposal != self->proposal.id);
        if (seat->rank == comm->rank || !(entry->presence == HK_GONE || (watched && strayed)))
            continue;
        hk_text text =
            hk_failure_start(entry->presence == HK_ABSENT ? HOCKET_ERR_TIMEOUT : HOCKET_ERR_PEER_LOST);
        hk_comm_blame(comm, seat->rank);
        hk_comm_name_rank(comm, &text, seat->rank);
        hk_text_add(&text, " %s while the survivors' communicator was being made",
                    entry->presence == HK_GONE     ? "died or left"
                    : entry->presence == HK_JOINED ? "gave up"
                                                   : "stopped answering");
        return hk_last_failure()->data.status;
    }
    return HOCKET_OK;
}
