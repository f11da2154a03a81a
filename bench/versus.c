/* Times a small allreduce in two builds of the library, taking turns inside the same processes.
 *
 * Usage: hocket run -n 2 versus OLD/libhocket.so NEW/libhocket.so BYTES
 * Prints the quartiles of the new build's time over the old one's. Where a communicator lies in memory shifts
 * its time by more than most changes do, so each build is timed on many. */
#include <dlfcn.h>
#include <hocket.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { COMMS = 64, ROUNDS = 16 * COMMS, CALLS = 2000, MOST_BYTES = 1 << 16 };

typedef struct build {
    __typeof__(hocket_allreduce) *allreduce;
    hocket_comm *comms[COMMS];
    double times[ROUNDS];
} build;

static _Noreturn void give_up(const char *why)
{
    fprintf(stderr, "versus: %s\n", why);
    exit(1);
}

#define FROM(library, function) ((__typeof__(function) *)dlsym(library, #function))

static int load(build *self, const char *path, const char *name)
{
    void *library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    if (!library)
        give_up(dlerror());
    hocket_config config = HOCKET_CONFIG_INIT;
    config.group = name;
    self->allreduce = FROM(library, hocket_allreduce);
    hocket_status status = FROM(library, hocket_init)(&config, &self->comms[0]);
    for (int i = 1; i < COMMS && !status; i++)
        status = FROM(library, hocket_split)(self->comms[0], 0, 0, NULL, &self->comms[i]);
    if (status)
        give_up(FROM(library, hocket_last_error)());
    return FROM(library, hocket_rank)(self->comms[0]);
}

static double now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec * 1e6 + (double)time.tv_nsec / 1e3;
}

static void time_batch(build *self, int round, size_t bytes)
{
    static float in[MOST_BYTES / sizeof(float)], out[MOST_BYTES / sizeof(float)];
    double start = 0;
    for (int i = -CALLS / 10; i < CALLS; i++) {
        if (i == 0)
            start = now();
        memset(in, 0x3c + i % 2, bytes);
        if (self->allreduce(self->comms[round % COMMS], in, out, bytes / sizeof *in, HOCKET_F32, HOCKET_SUM,
                            NULL))
            give_up("an allreduce failed");
    }
    self->times[round] = (now() - start) / CALLS;
}

static int ascending(const void *one, const void *other)
{
    return (*(const double *)one > *(const double *)other) - (*(const double *)one < *(const double *)other);
}

int main(int argc, char **argv)
{
    static build builds[2];
    static double ratios[ROUNDS];
    size_t bytes = argc == 4 ? strtoull(argv[3], NULL, 10) : 0;
    if (!bytes || bytes > MOST_BYTES)
        give_up("usage: versus OLD/libhocket.so NEW/libhocket.so BYTES, with at most 65536 bytes");
    load(&builds[0], argv[1], "old");
    int rank = load(&builds[1], argv[2], "new");
    for (int round = 0; round < ROUNDS; round++) {
        int first = round / COMMS % 2;
        time_batch(&builds[first], round, bytes);
        time_batch(&builds[!first], round, bytes);
        ratios[round] = builds[1].times[round] / builds[0].times[round];
    }
    qsort(ratios, ROUNDS, sizeof *ratios, ascending);
    qsort(builds[0].times, ROUNDS, sizeof *ratios, ascending);
    if (rank == 0)
        printf("%zu bytes: new / old = %.3f (quartiles %.3f and %.3f); old takes %.3f us\n", bytes,
               ratios[ROUNDS / 2], ratios[ROUNDS / 4], ratios[ROUNDS * 3 / 4], builds[0].times[ROUNDS / 2]);
    return 0;
}
