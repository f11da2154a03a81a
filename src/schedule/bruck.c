/* Bruck's algorithms, for short pieces. Pieces lie in rows of the scratch slot, turned so that this rank's or
 * host's come first, and in step k rows move a distance of 2^k.
 *
 * Cost for n ranks on h hosts: an allgather takes log h steps between hosts, in which each host receives
 * each piece once. An alltoall takes log n steps that send up to n / 2 pieces each. */
#include "schedule/generators.h"
#include "schedule/stages.h"

/* The ranks on `count` hosts from `first` on, going round. */
static size_t ranks_on(const hk_layout *layout, int first, int count)
{
    int end = first + count, hosts = layout->host_count;
    int end_place = end > hosts ? layout->size + layout->host_start[end - hosts] : layout->host_start[end];
    return (size_t)(end_place - layout->host_start[first]);
}

static bool gather_hosts(hk_cursor *at, size_t width)
{
    hk_group leaders = hk_lane(at, 0);
    if (!hk_within(at, (uint64_t)hk_log2_up(leaders.size)))
        return false;
    int distance = 1 << at->number, source = hk_group_wrap(&leaders, leaders.me + distance);
    int count = 2 * distance <= leaders.size ? distance : leaders.size - distance;
    hk_add_send(at, hk_group_rank(&leaders, leaders.me - distance),
                hk_scratch(0, ranks_on(at->layout, leaders.me, count) * width));
    hk_add_receive(at, hk_group_rank(&leaders, source),
                   hk_scratch(ranks_on(at->layout, leaders.me, distance) * width,
                              ranks_on(at->layout, source, count) * width));
    return true;
}

static bool allgather_round(hk_cursor *at, hk_piece window)
{
    hk_group host = hk_own_host(at);
    hk_span own = hk_scratch(0, window.bytes);
    hk_spans rows = hk_spans_strided(own, window.bytes);
    int size = at->layout->size;
    if (hk_within(at, 1)) {
        hk_add_pack(at, host.first + host.me, 1, window);
        return true;
    }
    if (hk_star(at, &host, 0, HK_INWARD, &rows, own) || (host.me == 0 && gather_hosts(at, window.bytes)) ||
        hk_star_spread(at, &host, 0, hk_scratch(0, (size_t)size * window.bytes)))
        return true;
    if (!hk_within(at, 1))
        return false;
    hk_add_unpack(at, host.first, 1, size, window);
    return true;
}

bool hk_bruck_allgather(const hk_call *call, int rank, const hk_layout *layout, uint64_t number,
                        hk_step *step)
{
    hk_cursor at = hk_cursor_start(call, rank, layout, number, step);
    return hk_repeat(&at, call->longest, hk_chunk_fitting(call->chunk, HK_SCRATCH_BYTES, layout->size),
                     allgather_round);
}

/* The bytes of the rows whose numbers have the bit `distance`. They are at most half of all. */
static size_t moving_bytes(int size, int distance, size_t width)
{
    int rest = size % (2 * distance);
    return (size_t)(size / (2 * distance) * distance + (rest > distance ? rest - distance : 0)) * width;
}

/* Row i starts as the piece for the rank i places ahead, and ends as the one from i places behind. Step 0
 * only packs; each later one trades what the one before put in the outbox. */
bool hk_bruck_alltoall(const hk_call *call, int rank, const hk_layout *layout, uint64_t number, hk_step *step)
{
    hk_cursor at = hk_cursor_start(call, rank, layout, number, step);
    hk_group all = hk_ranks_by_host(&at);
    hk_piece window;
    if (!hk_within_rounds(&at, call->longest, hk_chunk_fitting(call->chunk, HK_SCRATCH_BYTES / 2, all.size),
                          1 + (uint64_t)hk_log2_up(all.size), &window))
        return false;
    size_t width = window.bytes, outbox = (size_t)all.size * width,
           inbox = outbox + (size_t)(all.size / 2) * width;
    int next = 1 << at.number, distance = next / 2;
    if (distance) {
        size_t bytes = moving_bytes(all.size, distance, width), run = (size_t)distance * width;
        hk_add_send(&at, hk_group_rank(&all, all.me + distance), hk_scratch(outbox, bytes));
        hk_add_receive(&at, hk_group_rank(&all, all.me - distance), hk_scratch(inbox, bytes));
        hk_add_strided_copy(
            &at, (hk_copy_task){hk_scratch(inbox, bytes), hk_scratch(run, bytes), run, run, 2 * run});
    } else {
        hk_add_pack(&at, all.me, all.size, window);
    }
    if (at.last) {
        hk_add_unpack(&at, all.me, -1, all.size, window);
    } else {
        size_t bytes = moving_bytes(all.size, next, width), run = (size_t)next * width;
        hk_add_strided_copy(
            &at, (hk_copy_task){hk_scratch(run, bytes), hk_scratch(outbox, bytes), run, 2 * run, run});
    }
    return true;
}

bool hk_schedule_small_alltoall(const hk_call *call, int rank, const hk_layout *layout, uint64_t number,
                                hk_step *step)
{
    hk_side pieces = {NULL, call->bytes, call->bytes, call->bytes * (size_t)layout->size, HK_EVERY_PEER};
    hk_call planned = {
        .sends = pieces, .receives = pieces, .longest = call->bytes, .chunk = HK_SCRATCH_BYTES};
    return hk_bruck_alltoall(&planned, rank, layout, number, step);
}
