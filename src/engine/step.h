/* One step of a schedule: transfers that run together, and then an optional reduction. A step names
 * bytes by slot and offset, never by address, so a schedule can be run without any memory behind it. */
#ifndef HK_STEP_H
#define HK_STEP_H

#include "engine/call.h"

enum { HK_STEP_FAN = 8, HK_SCRATCH_BYTES = 1 << 20 };

typedef enum hk_slot { HK_SLOT_IN, HK_SLOT_OUT, HK_SLOT_SCRATCH } hk_slot;

typedef struct hk_span {
    hk_slot slot;
    size_t offset, bytes;
} hk_span;

typedef struct hk_move {
    int peer;
    hk_span span;
} hk_move;

struct hk_step {
    int send_count, receive_count;
    hk_move sends[HK_STEP_FAN], receives[HK_STEP_FAN];
    /* Operand i lies in the scratch slot at i * stride, except number `own_index`, which is `own`. */
    struct {
        int count; /* 0 for no reduction */
        int own_index;
        size_t stride;
        hk_span own, result;
    } fold;
};

/* Where a span lies in this rank's memory. */
char *hk_step_address(const hk_call *call, char *scratch, hk_span span);
/* Does the step's local work, once its transfers are over. */
void hk_step_compute(const hk_call *call, char *scratch, const hk_step *step);

#endif
