/* Every collective is one exchange: each rank sends the others what they need of its input. */
#include "stand_in.h"
#include "support/oracle.h"

#include <stdlib.h>
#include <string.h>

static bool reduces(stand_in_kind kind)
{
    return kind == STAND_IN_ALLREDUCE || kind == STAND_IN_REDUCE || kind == STAND_IN_REDUCE_SCATTER;
}

static bool cuts_input(stand_in_kind kind)
{
    return kind == STAND_IN_REDUCE_SCATTER || kind == STAND_IN_SCATTER || kind == STAND_IN_ALLTOALL;
}

static bool joins_output(stand_in_kind kind)
{
    return kind == STAND_IN_ALLGATHER || kind == STAND_IN_GATHER || kind == STAND_IN_ALLTOALL;
}

static bool gives(const stand_in_collective *call, int rank)
{
    return rank == call->root || (call->kind != STAND_IN_BROADCAST && call->kind != STAND_IN_SCATTER);
}

static bool takes(const stand_in_collective *call, int rank)
{
    return rank == call->root || (call->kind != STAND_IN_REDUCE && call->kind != STAND_IN_GATHER);
}

static size_t piece_bytes(const stand_in_collective *call)
{
    return call->count * oracle_size(call->dtype);
}

size_t stand_in_bytes_in(const stand_in_collective *call, int rank, int size)
{
    return gives(call, rank) ? piece_bytes(call) * (cuts_input(call->kind) ? (size_t)size : 1) : 0;
}

size_t stand_in_bytes_out(const stand_in_collective *call, int rank, int size)
{
    return takes(call, rank) ? piece_bytes(call) * (joins_output(call->kind) ? (size_t)size : 1) : 0;
}

static void deliver(const stand_in_collective *call, const char *pieces, int size)
{
    size_t bytes = piece_bytes(call);
    if (joins_output(call->kind)) {
        memcpy(call->out, pieces, bytes * (size_t)size);
    } else if (!reduces(call->kind)) {
        memcpy(call->out, pieces + bytes * (size_t)call->root, bytes);
    } else {
        const void **sources = stand_in_new(sizeof *sources * (size_t)size);
        for (int peer = 0; peer < size; peer++)
            sources[peer] = pieces + bytes * (size_t)peer;
        oracle_reduce(call->out, sources, size, call->count, call->dtype, call->op);
        free(sources);
    }
}

bool stand_in_run_collective(stand_in_wire *wire, const stand_in_collective *call)
{
    int rank = stand_in_wire_rank(wire), size = stand_in_wire_size(wire);
    size_t bytes = piece_bytes(call), count = 0;
    uint64_t signature = (uint64_t)(call->kind + 1) << 56 | (uint64_t)call->dtype << 48 |
                         (uint64_t)(reduces(call->kind) ? call->op : 0) << 40 | (uint32_t)call->root;
    char *pieces = stand_in_new(takes(call, rank) ? bytes * (size_t)size : 0);
    stand_in_message *messages = stand_in_new(sizeof *messages * 2 * (size_t)size);
    for (int peer = 0; peer < size; peer++) {
        size_t offset = bytes * (size_t)peer;
        if (gives(call, rank) && takes(call, peer)) {
            char *piece = (char *)call->in + (cuts_input(call->kind) ? offset : 0);
            messages[count++] = (stand_in_message){true, peer, piece, bytes, signature};
        }
        if (gives(call, peer) && takes(call, rank))
            messages[count++] = (stand_in_message){false, peer, pieces + offset, bytes, signature};
    }
    bool moved = stand_in_exchange(wire, messages, count);
    if (moved && bytes && takes(call, rank))
        deliver(call, pieces, size);
    free(pieces);
    free(messages);
    return moved;
}

bool stand_in_allgather(stand_in_wire *wire, const void *own, void *all, size_t bytes)
{
    stand_in_collective call = {STAND_IN_ALLGATHER, own, all, bytes, HOCKET_U8, HOCKET_SUM, 0};
    return stand_in_run_collective(wire, &call);
}
