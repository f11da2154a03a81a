/* The loops of every kernel. They are inlined with a constant recipe, so its calls through pointers vanish.
 *
 * No loop has a scalar head or tail. The first and last vectors of a buffer are handled on their own, and
 * overlap a middle whose stores are aligned. */
#ifndef HK_REDUCE_LOOPS_H
#define HK_REDUCE_LOOPS_H

#include "reduce/formats.h"

#include <stdbool.h>

#define UNROLLED _Pragma("GCC unroll 4")

enum { MAX_BLOCK_VECTORS = 4 };

typedef struct recipe {
    const format *format;
    operation *combine;
    bool averages;
    int block_vectors; /* how many vectors one turn of the main loop folds */
} recipe;

typedef struct running_total {
    vector part[MAX_PARTS];
} running_total;

ALWAYS_INLINE void start(const recipe *r, running_total *total, vector elements)
{
    UNROLLED
    for (int p = 0; p < r->format->parts; p++)
        total->part[p] = r->format->widen(elements, p);
}

ALWAYS_INLINE void accumulate(const recipe *r, running_total *total, vector elements)
{
    UNROLLED
    for (int p = 0; p < r->format->parts; p++)
        total->part[p] = r->combine(total->part[p], r->format->widen(elements, p));
}

ALWAYS_INLINE vector finish(const recipe *r, const running_total *total, int source_count)
{
    vector result = {0};
    UNROLLED
    for (int p = 0; p < r->format->parts; p++) {
        vector part = r->averages ? r->format->divide(total->part[p], source_count) : total->part[p];
        result |= r->format->narrow(part, p);
    }
    return result;
}

ALWAYS_INLINE vector fold_vector(const recipe *r, const void *const *sources, int source_count, size_t offset)
{
    running_total total;
    start(r, &total, load(sources[0], offset));
    for (int s = 1; s < source_count; s++)
        accumulate(r, &total, load(sources[s], offset));
    return finish(r, &total, source_count);
}

ALWAYS_INLINE void fold_block(const recipe *r, int vectors, void *out, void *copy, const void *const *sources,
                              int source_count, size_t offset)
{
    running_total totals[MAX_BLOCK_VECTORS];
    vector results[MAX_BLOCK_VECTORS];
    UNROLLED
    for (int v = 0; v < vectors; v++)
        start(r, &totals[v], load(sources[0], offset + v * sizeof(vector)));
    for (int s = 1; s < source_count; s++) {
        UNROLLED
        for (int v = 0; v < vectors; v++)
            accumulate(r, &totals[v], load(sources[s], offset + v * sizeof(vector)));
    }
    UNROLLED
    for (int v = 0; v < vectors; v++) {
        results[v] = finish(r, &totals[v], source_count);
        store(out, offset + v * sizeof(vector), results[v]);
    }
    if (copy) {
        UNROLLED
        for (int v = 0; v < vectors; v++)
            store(copy, offset + v * sizeof(vector), results[v]);
    }
}

/* For a vector's worth of bytes or more. */
ALWAYS_INLINE void fold_long(const recipe *r, void *out, void *copy, const void *const *sources,
                             int source_count, size_t bytes)
{
    /* An output may be a source, so the two ends are read before the middle is written, and stored after. */
    size_t last = bytes - sizeof(vector);
    vector head = fold_vector(r, sources, source_count, 0);
    vector tail = fold_vector(r, sources, source_count, last);
    if (last > sizeof(vector)) {
        size_t block = r->block_vectors * sizeof(vector);
        size_t offset = sizeof(vector) - ((uintptr_t)out % sizeof(vector) & -r->format->element_bytes);
        if (r->block_vectors > 1)
            for (; offset + block <= bytes; offset += block)
                fold_block(r, r->block_vectors, out, copy, sources, source_count, offset);
        for (; offset < last; offset += sizeof(vector))
            fold_block(r, 1, out, copy, sources, source_count, offset);
    }
    store(out, 0, head);
    store(out, last, tail);
    if (copy) {
        store(copy, 0, head);
        store(copy, last, tail);
    }
}

/* For under 16 bytes. */
ALWAYS_INLINE void fold_short(const recipe *r, void *out, void *copy, const void *const *sources,
                              int source_count, size_t bytes)
{
    if (bytes == 0)
        return;
    running_total total;
    start(r, &total, load_short(sources[0], bytes));
    for (int s = 1; s < source_count; s++)
        accumulate(r, &total, load_short(sources[s], bytes));
    vector result = finish(r, &total, source_count);
    store_short(out, bytes, result);
    if (copy)
        store_short(copy, bytes, result);
}

#endif
