#include "engine/mismatch.h"

#include "engine/comm.h"

#include <string.h>

static void describe_variant(hk_text *text, hk_variant *variant)
{
    variant->remark[sizeof variant->remark - 1] = '\0';
    hk_call call = hk_call_from_fingerprint(variant->fingerprint, variant->remark);
    hk_call_describe(text, &call, 0);
}

/* The commonest call, or the lowest rank's among equals. A refused call never counts as that. */
static hk_variant *majority_of(hk_tally *tally)
{
    hk_variant *best = NULL;
    for (hk_variant *variant = tally->variants; variant < tally->variants + tally->variant_count; variant++)
        if ((uint8_t)variant->fingerprint.shape != HK_REFUSED &&
            (!best || variant->count > best->count ||
             (variant->count == best->count && variant->ranks[0] < best->ranks[0])))
            best = variant;
    return best ? best : tally->variants;
}

static void explain_calls(hocket_comm *comm, const hocket_request *request, hk_tally *tally)
{
    hk_text text = hk_failure_start(HOCKET_ERR_MISMATCH);
    hocket_failure *failure = &hk_last_failure()->data;
    hk_variant *majority = majority_of(tally);
    int unshown = comm->size - majority->count;
    hk_text_add(&text, "call %llu differs between ranks: ", (unsigned long long)request->number);
    for (hk_variant *variant = tally->variants; variant < tally->variants + tally->variant_count; variant++) {
        if (variant == majority)
            continue;
        if (!failure->rank_count) {
            hk_text call = hk_text_start(failure->call, sizeof failure->call);
            describe_variant(&call, variant);
        }
        int listed = (int)hk_min((size_t)variant->count, HK_TALLY_RANKS);
        for (int i = 0; i < listed; i++)
            hk_comm_blame(comm, variant->ranks[i]);
        hk_comm_name_rank(comm, &text, variant->ranks[0]);
        hk_text_add(&text, " made ");
        describe_variant(&text, variant);
        if (listed > 1) {
            hk_text_add(&text, ", as did ");
            hk_text_add_ranks(&text, variant->ranks + 1, variant->count - 1);
        }
        hk_text_add(&text, ", ");
        unshown -= variant->count;
    }
    if (unshown > 0)
        hk_text_add(&text, "%d more differ too, ", unshown);
    if (majority->count == 1)
        hk_text_add(&text, "while rank %d made ", majority->ranks[0]);
    else
        hk_text_add(&text, "while %d of the %d ranks made ", majority->count, comm->size);
    describe_variant(&text, majority);
    failure->call_number = request->number;
}

static bool is_party(hk_quarrel quarrel, int rank)
{
    return quarrel.from == rank || quarrel.to == rank;
}

static void explain_pieces(hocket_comm *comm, const hocket_request *request, const hk_tally *tally)
{
    hk_text text = hk_failure_start(HOCKET_ERR_MISMATCH);
    hk_quarrel first = tally->quarrels[0], last = tally->quarrels[tally->quarrel_count > 1];
    if (is_party(last, first.from) || !is_party(last, first.to))
        hk_comm_blame(comm, first.from);
    if (is_party(last, first.to) || !is_party(last, first.from))
        hk_comm_blame(comm, first.to);
    hk_text_add(&text, "the counts of ");
    hk_comm_name_call(&text, request);
    hk_text_add(&text, ", do not fit together");
    unsigned long long element = hk_dtypes[request->call.dtype].size;
    for (const hk_quarrel *quarrel = tally->quarrels; quarrel < tally->quarrels + tally->quarrel_count;
         quarrel++) {
        hk_text_add(&text, quarrel == tally->quarrels ? ": " : "; ");
        hk_comm_name_rank(comm, &text, quarrel->from);
        hk_text_add(&text, " sends %llu elements to ", quarrel->sent / element);
        hk_comm_name_rank(comm, &text, quarrel->to);
        hk_text_add(&text, ", which expects %llu", quarrel->expected / element);
    }
}

static void explain(hocket_comm *comm, const hocket_request *request, hk_tally *tally)
{
    tally->variant_count = (uint32_t)hk_min(tally->variant_count, HK_TALLY_VARIANTS);
    tally->quarrel_count = (uint32_t)hk_min(tally->quarrel_count, HK_LENGTH(tally->quarrels));
    if (tally->variant_count > 1)
        explain_calls(comm, request, tally);
    else
        explain_pieces(comm, request, tally);
}

void hk_mismatch_of_tally(hocket_comm *comm, const hocket_request *request, hk_tally *tally)
{
    explain(comm, request, tally);
    hk_comm_fail(comm);
}

static const hk_fingerprint *posted_by(const hocket_comm *comm, int rank)
{
    return &hk_shm_post(&comm->shm, rank, comm->lockstep.step)->fingerprint;
}

void hk_mismatch_of_posts(hocket_comm *comm, const hocket_request *request)
{
    const hk_desk *desks = comm->shm.desks;
    int alike[HOCKET_MAX_HOST_RANKS] = {0};
    for (int rank = 0; rank < comm->size; rank++)
        for (int other = 0; other < comm->size; other++)
            alike[rank] += memcmp(posted_by(comm, rank), posted_by(comm, other), sizeof(hk_fingerprint)) == 0;
    /* The commonest calls go in first, so that rarer ones cannot take their places. */
    hk_tally tally = {0};
    for (int count = comm->size; count > 0; count--)
        for (int rank = 0; rank < comm->size; rank++)
            if (alike[rank] == count)
                hk_tally_add_call(&tally, rank, *posted_by(comm, rank), desks[rank].remark);
    for (int to = 0; to < comm->size && tally.variant_count == 1; to++)
        for (int from = 0; from < comm->size; from++)
            if (desks[from].claims[to].sent != desks[to].claims[from].expected)
                hk_tally_add_quarrel(&tally, (hk_quarrel){from, to, desks[from].claims[to].sent,
                                                          desks[to].claims[from].expected});
    explain(comm, request, &tally);
    /* A tally lists only a few ranks, but here all are known. */
    for (int rank = 0; rank < comm->size; rank++)
        if (memcmp(posted_by(comm, rank), &majority_of(&tally)->fingerprint, sizeof(hk_fingerprint)) != 0)
            hk_comm_blame(comm, rank);
    hk_comm_fail(comm);
}

void hk_mismatch_of_message(hocket_comm *comm, const hocket_request *receive, int sender,
                            hk_envelope envelope)
{
    hk_call sent = {.kind = HK_SEND, .dtype = envelope.dtype, .root = comm->rank, .count = envelope.count};
    hk_text text = hk_failure_start(HOCKET_ERR_MISMATCH);
    hk_comm_blame(comm, sender);
    hk_comm_blame(comm, comm->rank);
    hk_text_add(&text, "a send and its receive differ: ");
    hk_comm_name_rank(comm, &text, sender);
    hk_text_add(&text, " made ");
    hk_call_describe(&text, &sent, envelope.tag);
    hk_text_add(&text, ", while ");
    hk_comm_name_rank(comm, &text, comm->rank);
    hk_text_add(&text, " made ");
    hk_comm_name_call(&text, receive);
    hk_comm_fail(comm);
}
