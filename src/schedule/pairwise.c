/* Allreduce by plain sends and receives. The message is cut into rounds that fit the scratch slot. In each,
 * rank r collects piece r from every peer, folds all of them in rank order, and sends the result to every
 * peer. Folding once gives the same bits as the direct-memory allreduce.
 *
 * Cost for n ranks and B bytes: each rank sends 2B(n-1)/n bytes, in 2*ceil((n-1)/HK_STEP_FAN) steps a round.
 */
#include "schedule/pairwise.h"

typedef struct round {
    size_t start, end, piece;
} round_span;

static hk_span piece_of(round_span round, int rank, hk_slot slot)
{
    size_t offset = hk_min(round.start + (size_t)rank * round.piece, round.end);
    return (hk_span){slot, offset, hk_min(round.piece, round.end - offset)};
}

static void add_move(hk_move *moves, int *count, int peer, hk_span span)
{
    if (span.bytes)
        moves[(*count)++] = (hk_move){peer, span};
}

bool hk_pairwise_allreduce(const hk_call *call, int rank, const hk_layout *layout, uint64_t number,
                           hk_step *step)
{
    int size = layout->size;
    size_t ranks = (size_t)size, round_bytes = HK_SCRATCH_BYTES / ranks / HK_LINE * HK_LINE * ranks;
    uint64_t half = size == 1 ? 1 : (ranks - 2) / HK_STEP_FAN + 1;
    round_span round = {.start = number / (2 * half) * round_bytes};
    if (round.start >= call->bytes)
        return false;
    round.end = hk_min(round.start + round_bytes, call->bytes);
    round.piece = hk_round_up((round.end - round.start + ranks - 1) / ranks, HK_LINE);

    bool collecting = number % (2 * half) < half;
    int nearest = 1 + (int)(number % half) * HK_STEP_FAN;
    hk_span own = piece_of(round, rank, HK_SLOT_IN), result = piece_of(round, rank, HK_SLOT_OUT);
    step->send_count = step->receive_count = 0;
    for (int distance = nearest; distance < size && distance < nearest + HK_STEP_FAN; distance++) {
        int to = (rank + distance) % size, from = (rank - distance + size) % size;
        add_move(step->sends, &step->send_count, to, collecting ? piece_of(round, to, HK_SLOT_IN) : result);
        add_move(step->receives, &step->receive_count, from,
                 collecting ? (hk_span){HK_SLOT_SCRATCH, (size_t)from * round.piece, own.bytes}
                            : piece_of(round, from, HK_SLOT_OUT));
    }
    step->fold.count = collecting && number % half == half - 1 && own.bytes ? size : 0;
    step->fold.own_index = rank;
    step->fold.stride = round.piece;
    step->fold.own = own;
    step->fold.result = result;
    return true;
}
