/* Stages that several algorithms share, in which members of a group reach each other directly. Each returns
 * whether it holds the wanted step. `divisor` is as in hk_fold_task. */
#ifndef HK_STAGES_H
#define HK_STAGES_H

#include "schedule/group.h"

typedef enum hk_flow { HK_INWARD, HK_OUTWARD } hk_flow;

/* Moves each other member's `own` to or from its span at the centre. */
bool hk_star(hk_cursor *at, const hk_group *group, int centre, hk_flow flow, const hk_spans *at_centre,
             hk_span own);
/* Copies the centre's span to the same place on the others. */
bool hk_star_spread(hk_cursor *at, const hk_group *group, int centre, hk_span span);
/* Member 0 folds all members' `input` into its `result`, as much at a time as the span `operand` holds. The
 * other operands follow that span. */
bool hk_star_fold(hk_cursor *at, const hk_group *group, hk_span input, hk_span result, hk_span operand,
                  int divisor);

/* The distances, in a group of `size`, that the cursor's step of an all-to-all stage covers. */
typedef struct hk_distances {
    int nearest, end;
} hk_distances;

static inline hk_distances hk_fan_distances(const hk_cursor *at, int size)
{
    int nearest = 1 + (int)at->number * HK_STEP_FAN;
    return (hk_distances){nearest, nearest + HK_STEP_FAN < size ? nearest + HK_STEP_FAN : size};
}

/* Each member folds its span of all members' `inputs` into its `result`. No span exceeds `longest`. */
bool hk_mesh_fold(hk_cursor *at, const hk_group *group, const hk_spans *inputs, size_t longest,
                  hk_span result, int divisor);
/* Each member copies its span to the same place on the others. */
bool hk_mesh_spread(hk_cursor *at, const hk_group *group, const hk_spans *spans);

/* Leaves the reduction of a group's `input` in every member's `result`, which may be the same bytes. */
typedef bool hk_allreduce_stage(hk_cursor *at, const hk_group *group, hk_span input, hk_span result);
/* An allreduce on two levels. The message is cut into as many lanes as the smallest host has ranks. One rank
 * of each host folds a lane of its host's inputs, joins `across` with the other hosts, and shares the lane.
 */
bool hk_allreduce_in_lanes(hk_cursor *at, hk_allreduce_stage *across);

#endif
