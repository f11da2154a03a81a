#include "schedule/stages.h"

static uint64_t star_steps(const hk_group *group, int centre)
{
    return group->me == centre ? hk_fan_steps(group->size - 1) : 1;
}

static void add_star_moves(hk_cursor *at, const hk_group *group, int centre, hk_flow flow,
                           const hk_spans *at_centre, hk_span own)
{
    if (group->me != centre) {
        (flow == HK_INWARD ? hk_add_send : hk_add_receive)(at, hk_group_rank(group, centre), own);
        return;
    }
    hk_distances fan = hk_fan_distances(at, group->size);
    for (int distance = fan.nearest; distance < fan.end; distance++) {
        int member = hk_group_wrap(group, centre + distance);
        (flow == HK_INWARD ? hk_add_receive : hk_add_send)(at, hk_group_rank(group, member),
                                                           hk_spans_at(at_centre, member));
    }
}

bool hk_star(hk_cursor *at, const hk_group *group, int centre, hk_flow flow, const hk_spans *at_centre,
             hk_span own)
{
    if (!hk_within(at, star_steps(group, centre)))
        return false;
    add_star_moves(at, group, centre, flow, at_centre, own);
    return true;
}

bool hk_star_spread(hk_cursor *at, const hk_group *group, int centre, hk_span span)
{
    hk_spans same = hk_spans_strided(span, 0);
    return hk_star(at, group, centre, HK_OUTWARD, &same, span);
}

bool hk_star_fold(hk_cursor *at, const hk_group *group, hk_span input, hk_span result, hk_span operand,
                  int divisor)
{
    hk_piece window;
    if (!hk_within_rounds(at, input.bytes, operand.bytes, hk_max(star_steps(group, 0), 1), &window))
        return false;
    hk_span own = hk_part(input, window), first = hk_scratch(operand.offset, own.bytes);
    hk_spans operands = hk_spans_strided(first, own.bytes);
    add_star_moves(at, group, 0, HK_INWARD, &operands, own);
    if (group->me == 0 && at->last)
        hk_add_fold(at,
                    (hk_fold_task){group->size, 0, divisor, own.bytes, first, own, hk_part(result, window)});
    return true;
}

bool hk_mesh_fold(hk_cursor *at, const hk_group *group, const hk_spans *inputs, size_t longest,
                  hk_span result, int divisor)
{
    hk_piece window;
    if (!hk_within_rounds(at, longest, hk_operand_chunk(at, group->size),
                          hk_max(hk_fan_steps(group->size - 1), 1), &window))
        return false;
    hk_span own = hk_part(hk_spans_at(inputs, group->me), window);
    hk_distances fan = hk_fan_distances(at, group->size);
    for (int distance = fan.nearest; distance < fan.end; distance++) {
        int to = hk_group_wrap(group, group->me + distance),
            from = hk_group_wrap(group, group->me - distance);
        hk_add_send(at, hk_group_rank(group, to), hk_part(hk_spans_at(inputs, to), window));
        hk_add_receive(at, hk_group_rank(group, from), hk_scratch((size_t)from * own.bytes, own.bytes));
    }
    if (at->last)
        hk_add_fold(at, (hk_fold_task){group->size, group->me, divisor, own.bytes, hk_scratch(0, own.bytes),
                                       own, hk_part(result, window)});
    return true;
}

bool hk_mesh_spread(hk_cursor *at, const hk_group *group, const hk_spans *spans)
{
    if (!hk_within(at, hk_fan_steps(group->size - 1)))
        return false;
    hk_distances fan = hk_fan_distances(at, group->size);
    for (int distance = fan.nearest; distance < fan.end; distance++) {
        int from = hk_group_wrap(group, group->me - distance);
        hk_add_send(at, hk_group_rank(group, group->me + distance), hk_spans_at(spans, group->me));
        hk_add_receive(at, hk_group_rank(group, from), hk_spans_at(spans, from));
    }
    return true;
}

bool hk_allreduce_in_lanes(hk_cursor *at, hk_allreduce_stage *across)
{
    const hk_layout *layout = at->layout;
    hk_group host = hk_own_host(at);
    hk_spans inputs = hk_spans_cut((hk_span){HK_SLOT_IN, 0, at->call->bytes}, layout->fewest);
    hk_spans results = hk_spans_cut((hk_span){HK_SLOT_OUT, 0, at->call->bytes}, layout->fewest);
    hk_span partial = hk_spans_at(&inputs, host.me), result = hk_spans_at(&results, host.me);
    bool one_host = layout->host_count == 1;
    if (host.size > 1 || one_host) {
        if (hk_mesh_fold(at, &host, &inputs, hk_spans_at(&inputs, 0).bytes, result,
                         one_host ? layout->size : HK_PARTIAL))
            return true;
        partial = result;
    }
    hk_group lane = hk_lane(at, host.me);
    return (result.bytes && !one_host && across(at, &lane, partial, result)) ||
           (at->call->bytes && hk_mesh_spread(at, &host, &results));
}
