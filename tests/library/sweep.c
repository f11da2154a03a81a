#include "sweep.h"

#include "job.h"

/* More ranks get shorter pieces, to bound the bytes that the whole job touches. */
static size_t longest_piece(collective kind, size_t ranks)
{
    size_t buffer = ranks <= 3 ? 4 * MIB : ranks <= 8 ? 2 * MIB : MIB / 2;
    return collective_has(kind, SCATTERS | GATHERS) ? buffer / ranks : buffer;
}

void sweep_sizes(hocket_comm *comm, collective kind, const pool *shared)
{
    size_t ranks = (size_t)hocket_size(comm);
    for (size_t bytes = 4; bytes <= longest_piece(kind, ranks); bytes *= 2) {
        for (int step = -1; step <= 1; step++) {
            uint64_t seed = hash_of(hash_of(bytes, step), hash_of(ranks, shared != NULL));
            trial_plan plan = trial_mixed(comm, kind, bytes, seed);
            plan.count += (size_t)step;
            plan.pool = shared;
            plan.pooled = !shared ? NEVER : hash_of(seed, kind) % 2 ? ALWAYS : SOMETIMES;
            trial_run(comm, &plan);
        }
    }
}
