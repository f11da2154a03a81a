#include "engine/mismatch.h"

#include "engine/comm.h"

#include <stdlib.h>

static void describe_variant(hk_text *text, const hk_variant *variant)
{
    char remark[sizeof variant->remark];
    hk_text_copy(remark, sizeof remark, variant->remark);
    hk_call call = hk_call_from_fingerprint(variant->fingerprint, remark);
    hk_call_describe(text, &call, 0);
}

static int by_lowest_rank(const void *one, const void *other)
{
    int first = ((const hk_variant *)one)->ranks[0], second = ((const hk_variant *)other)->ranks[0];
    return (first > second) - (first < second);
}

/* As in engine/census.h. */
static const hk_variant *majority_of(const hk_tally *tally)
{
    const hk_variant *best = NULL;
    for (const hk_variant *variant = tally->variants; variant < tally->variants + tally->variant_count;
         variant++)
        if ((uint8_t)variant->fingerprint.shape != HK_REFUSED &&
            (!best || variant->count > best->count ||
             (variant->count == best->count && variant->ranks[0] < best->ranks[0])))
            best = variant;
    return best ? best : tally->variants;
}

bool hk_mismatch_needs_census(const hk_tally *tally, int size)
{
    const hk_variant *majority = majority_of(tally);
    int known = majority->count;
    for (const hk_variant *variant = tally->variants; variant < tally->variants + tally->variant_count;
         variant++)
        known += variant == majority ? 0 : (int)hk_min((size_t)variant->count, HK_TALLY_RANKS);
    return known < size;
}

static void blame_minority(hocket_comm *comm, const hk_tally *tally, const hk_census *census)
{
    hk_rank_set minority = {0};
    const hk_variant *majority = majority_of(tally);
    for (int rank = 0; census && rank < comm->size; rank++)
        if (census->keys[rank] != census->shown[0])
            hk_rank_set_add(&minority, rank);
    for (const hk_variant *variant = tally->variants; variant < tally->variants + tally->variant_count;
         variant++)
        for (int i = 0; !census && variant != majority && i < variant->count && i < HK_TALLY_RANKS; i++)
            hk_rank_set_add(&minority, variant->ranks[i]);
    for (int i = 0; i < minority.count; i++)
        hk_comm_blame(comm, minority.ranks[i]);
}

static void explain_calls(hocket_comm *comm, const hocket_request *request, hk_tally *tally,
                          const hk_census *census)
{
    hk_text text = hk_failure_start(HOCKET_ERR_MISMATCH);
    hocket_failure *failure = &hk_last_failure()->data;
    qsort(tally->variants, tally->variant_count, sizeof *tally->variants, by_lowest_rank);
    blame_minority(comm, tally, census);
    const hk_variant *majority = majority_of(tally);
    int unshown = comm->size - majority->count;
    hk_text_add(&text, "call %llu differs between ranks: ", (unsigned long long)request->number);
    for (const hk_variant *variant = tally->variants; variant < tally->variants + tally->variant_count;
         variant++) {
        if (variant == majority)
            continue;
        if (!*failure->call) {
            hk_text call = hk_text_start(failure->call, sizeof failure->call);
            describe_variant(&call, variant);
        }
        hk_comm_name_rank(comm, &text, variant->ranks[0]);
        hk_text_add(&text, " made ");
        describe_variant(&text, variant);
        if (variant->count > 1) {
            hk_text_add(&text, ", as did ");
            hk_text_add_ranks(&text, variant->ranks + 1, variant->count - 1);
        }
        hk_text_add(&text, ", ");
        unshown -= variant->count;
    }
    if (unshown > 0)
        hk_text_add(&text, "%d more %s too, ", unshown, unshown == 1 ? "differs" : "differ");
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

void hk_mismatch_of_tally(hocket_comm *comm, const hocket_request *request, hk_tally *tally,
                          const hk_census *census)
{
    if (tally->variant_count > 1)
        explain_calls(comm, request, tally, census);
    else
        explain_pieces(comm, request, tally);
    hk_comm_fail(comm);
}

static hk_fingerprint posted_by(const hocket_comm *comm, int rank)
{
    return hk_shm_post(&comm->shm, rank, comm->lockstep.step)->fingerprint;
}

void hk_mismatch_of_posts(hocket_comm *comm, const hocket_request *request)
{
    const hk_desk *desks = comm->shm.desks;
    uint64_t keys[HOCKET_MAX_HOST_RANKS] = {0}, scratch[HOCKET_MAX_HOST_RANKS];
    for (int rank = 0; rank < comm->size; rank++)
        keys[rank] = hk_census_key(posted_by(comm, rank));
    hk_census census = hk_census_take(keys, scratch, comm->size);
    hk_tally tally = {0};
    for (int rank = 0; rank < comm->size; rank++)
        if (hk_census_shows(&census, rank))
            hk_tally_add_call(&tally, rank, posted_by(comm, rank), desks[rank].remark);
    for (int to = 0; to < comm->size && tally.variant_count == 1; to++)
        for (int from = 0; from < comm->size; from++)
            if (desks[from].claims[to].sent != desks[to].claims[from].expected)
                hk_tally_add_quarrel(&tally, (hk_quarrel){from, to, desks[from].claims[to].sent,
                                                          desks[to].claims[from].expected});
    hk_mismatch_of_tally(comm, request, &tally, &census);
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
