#include "engine/mismatch.h"

#include "engine/comm.h"

#include <string.h>

static hk_fingerprint fingerprint_of(const hocket_comm *comm, int rank)
{
    return hk_shm_post(&comm->shm, rank, comm->lockstep.step)->fingerprint;
}

static bool same_call(const hocket_comm *comm, int one, int other)
{
    hk_fingerprint first = fingerprint_of(comm, one), second = fingerprint_of(comm, other);
    return memcmp(&first, &second, sizeof first) == 0;
}

static void describe_call_of(const hocket_comm *comm, hk_text *text, int rank)
{
    char remark[sizeof comm->shm.desks->remark];
    hk_text_copy(remark, sizeof remark, comm->shm.desks[rank].remark);
    hk_call call = hk_call_from_fingerprint(fingerprint_of(comm, rank), remark);
    hk_call_describe(text, &call, 0);
}

/* The lowest rank among those that made the commonest call. A refused call never counts as that. */
static int speaker_for_majority(const hocket_comm *comm, int *majority)
{
    int speaker = 0;
    *majority = 0;
    for (int rank = 0; rank < comm->size; rank++) {
        int alike = 0;
        for (int other = rank; other < comm->size; other++)
            alike += same_call(comm, rank, other);
        if (alike > *majority && (uint8_t)fingerprint_of(comm, rank).shape != HK_REFUSED) {
            *majority = alike;
            speaker = rank;
        }
    }
    return speaker;
}

void hk_mismatch_of_calls(hocket_comm *comm, const hocket_request *request)
{
    enum { SHOWN = 3 };
    hk_text text = hk_failure_start(HOCKET_ERR_MISMATCH);
    hocket_failure *failure = &hk_last_failure()->data;
    int majority, speaker = speaker_for_majority(comm, &majority);
    hk_text_add(&text, "call %llu differs between ranks: ", (unsigned long long)request->number);
    for (int rank = 0; rank < comm->size; rank++) {
        if (same_call(comm, rank, speaker))
            continue;
        hk_comm_blame(comm, rank);
        if (failure->rank_count > SHOWN)
            continue;
        hk_comm_name_rank(comm, &text, rank);
        hk_text_add(&text, " made ");
        describe_call_of(comm, &text, rank);
        hk_text_add(&text, ", ");
    }
    if (failure->rank_count > SHOWN)
        hk_text_add(&text, "%d more differ too, ", failure->rank_count - SHOWN);
    if (majority == 1)
        hk_text_add(&text, "while rank %d made ", speaker);
    else
        hk_text_add(&text, "while %d of the %d ranks made ", majority, comm->size);
    describe_call_of(comm, &text, speaker);

    hk_text call = hk_text_start(failure->call, sizeof failure->call);
    describe_call_of(comm, &call, failure->rank_count ? failure->rank : speaker);
    failure->call_number = request->number;
    hk_comm_fail(comm);
}

static bool piece_differs(const hocket_comm *comm, int from, int to)
{
    return comm->shm.desks[from].claims[to].sent != comm->shm.desks[to].claims[from].expected;
}

void hk_mismatch_of_pieces(hocket_comm *comm, const hocket_request *request)
{
    int quarrels[HOCKET_MAX_HOST_RANKS] = {0}, most = 0;
    for (int from = 0; from < comm->size; from++)
        for (int to = 0; to < comm->size; to++)
            if (piece_differs(comm, from, to)) {
                quarrels[from]++;
                quarrels[to] += to != from;
            }
    for (int rank = 0; rank < comm->size; rank++)
        most = quarrels[rank] > most ? quarrels[rank] : most;

    hk_text text = hk_failure_start(HOCKET_ERR_MISMATCH);
    for (int rank = 0; rank < comm->size; rank++)
        if (quarrels[rank] == most)
            hk_comm_blame(comm, rank);
    hk_text_add(&text, "the counts of ");
    hk_comm_name_call(&text, request);
    hk_text_add(&text, ", do not fit together");
    int culprit = hk_last_failure()->data.rank;
    uint64_t element = hk_dtypes[request->call.dtype].size;
    for (int i = 0; i < 2 * comm->size; i++) {
        int from = i % 2 ? i / 2 : culprit, to = i % 2 ? culprit : i / 2;
        if (!piece_differs(comm, from, to))
            continue;
        hk_text_add(&text, ": ");
        hk_comm_name_rank(comm, &text, from);
        hk_text_add(&text, " sends %llu elements to ",
                    (unsigned long long)(comm->shm.desks[from].claims[to].sent / element));
        hk_comm_name_rank(comm, &text, to);
        hk_text_add(&text, ", which expects %llu",
                    (unsigned long long)(comm->shm.desks[to].claims[from].expected / element));
        break;
    }
    if (most > 1)
        hk_text_add(&text, "; rank %d has %d such pieces", culprit, most);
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
