/* What the host and the kernel share. It is C, and C++ for nvcc. */
#ifndef CUDA_LAYOUT_H
#define CUDA_LAYOUT_H

#include <hocket.h>
#include <stdalign.h>
#include <stdbool.h>

#define KERNEL_NAME "hocket_allreduce_kernel"

enum {
    LAYOUT_VERSION = 1, /* ranks compare it, so raise it with any change here or in protocol.h */
    MOST_RANKS = 8,
    LANES = 32, /* a lane is a block of the grid; few enough that all are resident at once */
    LANE_THREADS = 512,
    LANE_PACKS = 8192,
    PACK_BYTES = 16,
    MOST_BYTES = LANES * LANE_PACKS * PACK_BYTES
};

typedef struct pack {
    alignas(PACK_BYTES) uint32_t words[4];
} pack;

/* Peers write it, and only its owner reads it. Each source has a slot of LANE_PACKS / size, rounded up. */
typedef struct inbox {
    pack packs[LANE_PACKS + MOST_RANKS];
} inbox;

typedef struct lane_state {
    alignas(128) uint64_t flags[2][MOST_RANKS]; /* by parity and source: round << 32 | signature */
    uint32_t round;                             /* the last one that this rank finished */
    uint32_t taken;                             /* while a kernel runs, and for ever once one gave up */
} lane_state;

/* One rank's device memory, which all others map. All before `inboxes` starts as zeros. */
typedef struct board {
    uint64_t greetings[MOST_RANKS]; /* written by the check of peer access */
    uint64_t farewells[MOST_RANKS]; /* not 0 once that rank will never write here again */
    lane_state lanes[LANES];
    inbox inboxes[LANES][2];
} board;

/* Why the kernels of a group stop. The rank concerned, if any, is added. */
enum verdict {
    VERDICT_NONE = 0,
    VERDICT_RANK_MASK = 0xff,
    VERDICT_ABORTED = 0x100,
    VERDICT_LATE = 0x200,
    VERDICT_OTHER_CALL = 0x300,
    VERDICT_OVERLAP = 0x400
};

/* A graph replays these as they were captured, so nothing here may count calls. */
typedef struct kernel_call {
    board *boards[MOST_RANKS];
    uint32_t *verdict; /* in pinned host memory */
    const void *in;
    void *out;
    uint64_t patience; /* nanoseconds for each wait */
    uint32_t bytes, lanes;
    int rank, size;
    hocket_dtype dtype;
    bool averages, two_shot;
} kernel_call;

#endif
