/* How a generator finds one step without making those before it. A schedule is a chain of stages:
 *
 *     return first_stage(&at) || second_stage(&at);
 *
 * A stage either holds the wanted step and fills it in, or takes its own length off the cursor's number. */
#ifndef HK_CURSOR_H
#define HK_CURSOR_H

#include "engine/step.h"

typedef struct hk_cursor {
    const hk_call *call;
    const hk_layout *layout;
    int rank;
    uint64_t number; /* of the wanted step, from the start of the current stage */
    bool last;       /* it ends the stage, or the round, that holds it */
    hk_step *step;
} hk_cursor;

static inline hk_cursor hk_cursor_start(const hk_call *call, int rank, const hk_layout *layout,
                                        uint64_t number, hk_step *step)
{
    step->send_count = step->receive_count = step->task_count = 0;
    step->meanwhile.from.bytes = 0;
    return (hk_cursor){call, layout, rank, number, false, step};
}

/* Whether the wanted step is in a stage of so many steps. If not, the cursor moves past the stage. */
static inline bool hk_within(hk_cursor *at, uint64_t steps)
{
    if (at->number >= steps) {
        at->number -= steps;
        return false;
    }
    at->last = at->number == steps - 1;
    return true;
}

static inline size_t hk_divide_up(size_t value, size_t unit)
{
    return (value + unit - 1) / unit;
}

/* The same for a stage that takes `steps` steps for each `chunk` of `bytes`. The number then counts from the
 * start of the round, and `window` is the round's part of the bytes. */
bool hk_within_rounds(hk_cursor *at, size_t bytes, size_t chunk, uint64_t steps, hk_piece *window);

/* Repeats a chain of stages for each chunk. Only a last, short window may take fewer steps. */
typedef bool hk_round(hk_cursor *at, hk_piece window);
bool hk_repeat(hk_cursor *at, size_t bytes, size_t chunk, hk_round *round);

/* The longest chunk of whole elements, up to `most`, of which `count` fit in `room`. */
size_t hk_chunk_fitting(size_t most, size_t room, int count);
/* The same for the call's chunk and a fold's operands in the scratch slot. */
size_t hk_operand_chunk(const hk_cursor *at, int count);

/* Steps in which to reach so many peers. */
static inline uint64_t hk_fan_steps(int peers)
{
    return hk_divide_up((size_t)peers, HK_STEP_FAN);
}

static inline int hk_log2_up(int value)
{
    return value > 1 ? 32 - __builtin_clz((unsigned)value - 1) : 0;
}

static inline hk_span hk_span_of(hk_slot slot, hk_piece piece)
{
    return (hk_span){slot, piece.offset, piece.bytes};
}

static inline hk_span hk_scratch(size_t offset, size_t bytes)
{
    return (hk_span){HK_SLOT_SCRATCH, offset, bytes};
}

/* What a span has of a window that counts from its start. */
static inline hk_span hk_part(hk_span span, hk_piece window)
{
    return hk_span_of(span.slot,
                      hk_piece_window((hk_piece){span.offset, span.bytes}, window.offset, window.bytes));
}

/* A span for each member of a group. */
typedef struct hk_spans {
    hk_slot slot;
    size_t base;
    hk_side side;
} hk_spans;

static inline hk_span hk_spans_at(const hk_spans *spans, int member)
{
    hk_piece piece = hk_side_piece(&spans->side, member);
    return (hk_span){spans->slot, spans->base + piece.offset, piece.bytes};
}

static inline hk_spans hk_spans_strided(hk_span first, size_t stride)
{
    return (hk_spans){first.slot, first.offset, {NULL, first.bytes, stride, SIZE_MAX, HK_EVERY_PEER}};
}

/* Cuts a span into at most `count` parts of whole cache lines. */
static inline hk_spans hk_spans_cut(hk_span whole, int count)
{
    size_t part = hk_round_up(hk_divide_up(whole.bytes, (size_t)count), HK_LINE);
    return (hk_spans){whole.slot, whole.offset, {NULL, part, part, whole.bytes, HK_EVERY_PEER}};
}

/* The call's own pieces, by rank. */
static inline hk_spans hk_inputs(const hk_cursor *at)
{
    return (hk_spans){HK_SLOT_IN, 0, at->call->sends};
}

static inline hk_spans hk_outputs(const hk_cursor *at)
{
    return (hk_spans){HK_SLOT_OUT, 0, at->call->receives};
}

static inline hk_span hk_input_for(const hk_cursor *at, int rank)
{
    return hk_span_of(HK_SLOT_IN, hk_side_piece(&at->call->sends, rank));
}

static inline hk_span hk_output_from(const hk_cursor *at, int rank)
{
    return hk_span_of(HK_SLOT_OUT, hk_side_piece(&at->call->receives, rank));
}

/* Each adds to the step, unless it has no bytes to work on. */
void hk_add_send(hk_cursor *at, int peer, hk_span span);
void hk_add_receive(hk_cursor *at, int peer, hk_span span);
void hk_add_meanwhile(hk_cursor *at, hk_span from, hk_span to);
void hk_add_copy(hk_cursor *at, hk_span from, hk_span to);
void hk_add_strided_copy(hk_cursor *at, hk_copy_task copy);
void hk_add_fold(hk_cursor *at, hk_fold_task fold);
void hk_add_pair_fold(hk_cursor *at, hk_span left, hk_span right, hk_span result, int divisor);
/* Rows for `count` ranks in the layout's order, from place `start` on. See hk_rows_task. */
void hk_add_pack(hk_cursor *at, int start, int count, hk_piece window);
void hk_add_unpack(hk_cursor *at, int start, int direction, int count, hk_piece window);

#endif
