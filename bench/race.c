/* Races hocket against one peer inside the same processes. race.py builds and starts it, and
 * docs/performance.md explains the method.
 *
 * Usage: race COLLECTIVE[,COLLECTIVE...] BYTES...
 * Prints a line a round: collective, bytes, the peer's microseconds a call, hocket's. */
#include "race.h"

#include <hocket.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { ROUNDS = 9 };

static const char *const names[COLLECTIVES] = {"allreduce", "allgather", "reduce_scatter", "alltoall",
                                               "broadcast"};
static int rank, size;
static hocket_comm *comm;

static _Noreturn void give_up(const char *what, const char *detail)
{
    fprintf(stderr, "race: rank %d: %s: %s\n", rank, what, detail);
    MPI_Abort(MPI_COMM_WORLD, 1);
    exit(1);
}

static hocket_status call_hocket(const race_call *call)
{
    switch (call->kind) {
    case ALLREDUCE:
        return hocket_allreduce(comm, call->in, call->out, call->whole, HOCKET_F32, HOCKET_SUM, NULL);
    case ALLGATHER:
        return hocket_allgather(comm, call->in, call->out, call->share, HOCKET_F32, NULL);
    case REDUCE_SCATTER:
        return hocket_reduce_scatter(comm, call->in, call->out, call->share, HOCKET_F32, HOCKET_SUM, NULL);
    case ALLTOALL:
        return hocket_alltoall(comm, call->in, call->out, call->share, HOCKET_F32, NULL);
    default:
        return hocket_broadcast(comm, call->in, call->whole, HOCKET_F32, 0, NULL);
    }
}

static void hocket_run(const race_call *call)
{
    if (call_hocket(call) != HOCKET_OK)
        give_up("hocket", hocket_last_error());
}

static float *allocate(size_t count)
{
    float *buffer = malloc(count * sizeof *buffer);
    if (!buffer)
        give_up("malloc", "out of memory");
    return buffer;
}

/* Sums of small whole numbers are exact in any order, so the two libraries must agree to the bit. */
static const float *answer_of(contender *run, const race_call *call)
{
    for (size_t i = 0; i < call->whole; i++) {
        call->in[i] = (float)((i * 7 + (size_t)rank * 13) % 251);
        call->out[i] = -1;
    }
    run(call);
    return call->kind == BROADCAST ? call->in : call->out;
}

static void compare_answers(const race_call *call)
{
    size_t bytes = (call->kind == REDUCE_SCATTER ? call->share : call->whole) * sizeof(float);
    float *expected = memcpy(allocate(call->whole), answer_of(peer_run, call), bytes);
    if (memcmp(expected, answer_of(hocket_run, call), bytes) != 0)
        give_up("the libraries' results differ", names[call->kind]);
    free(expected);
}

/* Microseconds a call, on the slowest rank. An input that stayed the same would stay in every cache. */
static double time_batch(contender *run, const race_call *call)
{
    size_t bytes = call->whole * sizeof(float);
    int calls = bytes <= 32 << 10 ? 500 : bytes <= 1 << 20 ? 60 : bytes <= 8 << 20 ? 6 : 1;
    size_t rewritten = call->kind == ALLGATHER           ? call->share * sizeof(float)
                       : call->kind == BROADCAST && rank ? 0
                                                         : bytes;
    MPI_Barrier(MPI_COMM_WORLD);
    double start = MPI_Wtime();
    for (int i = 0; i < calls; i++) {
        memset(call->in, 0x3c + i % 2, rewritten);
        run(call);
    }
    double seconds = MPI_Wtime() - start;
    MPI_Allreduce(MPI_IN_PLACE, &seconds, 1, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
    return seconds / calls * 1e6;
}

static void race(collective kind, const char *bytes)
{
    size_t share = strtoull(bytes, NULL, 10) / sizeof(float) / (size_t)size, whole = share * (size_t)size;
    if (!share)
        give_up("not a size of at least one float a rank", bytes);
    race_call call = {kind, allocate(whole), allocate(whole), whole, share};
    double times[ROUNDS][2];
    compare_answers(&call);
    for (int round = 0; round < ROUNDS; round++) {
        times[round][0] = time_batch(peer_run, &call);
        times[round][1] = time_batch(hocket_run, &call);
    }
    for (int round = 0; rank == 0 && round < ROUNDS; round++)
        printf("%s %s %.4f %.4f\n", names[kind], bytes, times[round][0], times[round][1]);
    free(call.in);
    free(call.out);
}

int main(int argc, char **argv)
{
    /* Output that woke the launcher would take a core from the next cell. */
    static char output[1 << 20];
    setvbuf(stdout, output, _IOFBF, sizeof output);
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    if (argc < 3)
        give_up("usage", "race COLLECTIVE[,COLLECTIVE...] BYTES...");
    peer_start(rank, size);
    if (hocket_init(NULL, &comm) != HOCKET_OK)
        give_up("hocket", hocket_last_error());
    if (hocket_size(comm) != size)
        give_up("hocket and MPI count different ranks", "is this the launcher of another MPI?");
    for (const char *name = strtok(argv[1], ","); name; name = strtok(NULL, ",")) {
        collective kind = 0;
        while (kind < COLLECTIVES && strcmp(name, names[kind]) != 0)
            kind++;
        if (kind == COLLECTIVES)
            give_up("no such collective", name);
        for (int i = 2; i < argc; i++)
            race(kind, argv[i]);
    }
    fflush(stdout);
    hocket_destroy(comm);
    MPI_Finalize();
    return 0;
}
