/* Moves and folds 16 bytes at a time. See protocol.h for what must be defined first. */
#ifndef CUDA_PACKS_H
#define CUDA_PACKS_H

#include "layout.h"

/* The caller's buffers may be aligned to one element only, and may end inside a pack. Every type here is made
 * of 16-bit halves, so those serve for both cases. */
DEVICE bool is_whole(const void *buffer, uint32_t bytes, uint32_t index)
{
    return (uintptr_t)buffer % PACK_BYTES == 0 && index < bytes / PACK_BYTES;
}

DEVICE pack read_input(const kernel_call *call, uint32_t index)
{
    if (is_whole(call->in, call->bytes, index))
        return ((const pack *)call->in)[index];
    pack value = {{0, 0, 0, 0}};
    UNROLLED
    for (uint32_t half = 0; half < 8; half++)
        if (index * 8 + half < call->bytes / 2)
            value.words[half / 2] |= (uint32_t)((const uint16_t *)call->in)[index * 8 + half]
                                     << half % 2 * 16;
    return value;
}

DEVICE void write_output(const kernel_call *call, uint32_t index, pack value)
{
    if (is_whole(call->out, call->bytes, index)) {
        ((pack *)call->out)[index] = value;
        return;
    }
    UNROLLED
    for (uint32_t half = 0; half < 8; half++)
        if (index * 8 + half < call->bytes / 2)
            ((uint16_t *)call->out)[index * 8 + half] = (uint16_t)(value.words[half / 2] >> half % 2 * 16);
}

DEVICE float widen(hocket_dtype dtype, uint32_t word, int part)
{
    if (dtype == HOCKET_F32)
        return float_of_bits(word);
    uint16_t half = (uint16_t)(word >> part * 16);
    return dtype == HOCKET_F16 ? float_of_f16(half) : float_of_bits((uint32_t)half << 16);
}

/* To nearest, ties to even, and with the one NaN that hocket gives on the host. */
DEVICE uint32_t narrow(hocket_dtype dtype, float value)
{
    uint32_t bits = bits_of_float(value);
    bool is_nan = (bits & 0x7fffffff) > 0x7f800000;
    if (dtype == HOCKET_F32)
        return is_nan ? 0x7fc00000 : bits;
    if (dtype == HOCKET_F16)
        return is_nan ? 0x7e00 : f16_of_float(value);
    return is_nan ? 0x7fc0 : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}

DEVICE pack fold_as(hocket_dtype dtype, const kernel_call *call, const pack *first, uint32_t stride)
{
    const int parts = dtype == HOCKET_F32 ? 1 : 2;
    /* Adding to -0 changes no operand, where adding to +0 would lose the sign of a zero. */
    float sums[8] = {-0.0F, -0.0F, -0.0F, -0.0F, -0.0F, -0.0F, -0.0F, -0.0F};
    for (int rank = 0; rank < call->size; rank++) {
        pack operand = first[(size_t)rank * stride];
        UNROLLED
        for (int i = 0; i < 4 * parts; i++)
            sums[i] += widen(dtype, operand.words[i / parts], i % parts);
    }
    pack result = {{0, 0, 0, 0}};
    UNROLLED
    for (int i = 0; i < 4 * parts; i++) {
        float value = call->averages ? sums[i] / (float)call->size : sums[i];
        result.words[i / parts] |= narrow(dtype, value) << i % parts * 16;
    }
    return result;
}

/* Folds one pack of each rank, in rank order. They lie `stride` packs apart. */
DEVICE pack fold(const kernel_call *call, const pack *first, uint32_t stride)
{
    /* A constant type in each branch keeps the sums in registers. */
    return call->dtype == HOCKET_F32   ? fold_as(HOCKET_F32, call, first, stride)
           : call->dtype == HOCKET_F16 ? fold_as(HOCKET_F16, call, first, stride)
                                       : fold_as(HOCKET_BF16, call, first, stride);
}

#endif
