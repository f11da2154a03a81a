/* Pairwise exchange: every rank sends straight to every other, HK_STEP_FAN at a time. No byte is forwarded,
 * and a reduction folds all operands at once in rank order, which gives the bits of the direct-memory path.
 *
 * Cost for n ranks: n - 1 peers, and n / HK_STEP_FAN steps a chunk. Each rank sends n - 1 pieces; an
 * allreduce cuts its message into n pieces and does that twice. */
#include "schedule/generators.h"
#include "schedule/stages.h"

bool hk_pairwise_allreduce(const hk_call *call, int rank, const hk_layout *layout, uint64_t number,
                           hk_step *step)
{
    hk_cursor at = hk_cursor_start(call, rank, layout, number, step);
    hk_group all = hk_all_ranks(&at);
    hk_spans inputs = hk_spans_cut((hk_span){HK_SLOT_IN, 0, call->bytes}, all.size);
    hk_spans results = hk_spans_cut((hk_span){HK_SLOT_OUT, 0, call->bytes}, all.size);
    return hk_mesh_fold(&at, &all, &inputs, hk_spans_at(&inputs, 0).bytes, hk_spans_at(&results, rank),
                        all.size) ||
           (call->bytes && hk_mesh_spread(&at, &all, &results));
}

bool hk_pairwise_reduce_scatter(const hk_call *call, int rank, const hk_layout *layout, uint64_t number,
                                hk_step *step)
{
    hk_cursor at = hk_cursor_start(call, rank, layout, number, step);
    hk_group all = hk_all_ranks(&at);
    hk_spans inputs = hk_inputs(&at);
    return hk_mesh_fold(&at, &all, &inputs, call->longest, hk_output_from(&at, rank), all.size);
}

/* In turn t, ranks r and t - r swap a chunk, so a rank in place has sent what it is about to overwrite. In an
 * alltoallv ranks stop after different rounds, but none before the end of any piece that it shares. */
bool hk_pairwise_exchange(const hk_call *call, int rank, const hk_layout *layout, uint64_t number,
                          hk_step *step)
{
    hk_cursor at = hk_cursor_start(call, rank, layout, number, step);
    hk_group all = hk_all_ranks(&at);
    hk_piece window;
    size_t chunk = hk_operand_chunk(&at, HK_STEP_FAN);
    if (!hk_within_rounds(&at, call->longest, chunk, hk_fan_steps(all.size), &window))
        return false;
    int first = (int)at.number * HK_STEP_FAN;
    for (int turn = first; turn < all.size && turn < first + HK_STEP_FAN; turn++) {
        int peer = hk_group_wrap(&all, turn - rank);
        hk_span sent = hk_part(hk_input_for(&at, peer), window);
        hk_span received = hk_part(hk_output_from(&at, peer), window);
        if (peer == rank) {
            hk_add_meanwhile(&at, sent, received);
            continue;
        }
        hk_span landing = hk_scratch((size_t)step->receive_count * window.bytes, received.bytes);
        hk_add_send(&at, peer, sent);
        hk_add_receive(&at, peer, call->private_input ? landing : received);
        if (call->private_input)
            hk_add_copy(&at, landing, received);
    }
    return true;
}
