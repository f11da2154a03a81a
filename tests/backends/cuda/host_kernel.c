/* What protocol.h needs, with the same orderings as kernel.cu and no stronger. */
#include "host_kernel.h"

#include <math.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#define DEVICE static inline
#define UNROLLED
#define SPINS_PER_LOOK 1

typedef struct team {
    const kernel_call *call;
    pthread_barrier_t barrier;
    bool votes[MOST_HOST_THREADS];
} team;

typedef struct worker {
    uint32_t lane, thread, threads;
    team *team;
} worker;

static bool all_agree(const worker *me, bool vote)
{
    if (me->threads == 1)
        return vote;
    me->team->votes[me->thread] = vote;
    pthread_barrier_wait(&me->team->barrier);
    for (uint32_t thread = 0; thread < me->threads; thread++)
        vote &= me->team->votes[thread];
    pthread_barrier_wait(&me->team->barrier);
    return vote;
}

#define load_acquire(flag) __atomic_load_n(flag, __ATOMIC_ACQUIRE)
#define store_release(flag, value) __atomic_store_n(flag, value, __ATOMIC_RELEASE)
#define load_word(word) __atomic_load_n(word, __ATOMIC_RELAXED)
#define store_word(word, value) __atomic_store_n(word, value, __ATOMIC_RELAXED)
#define try_take(lock) (__atomic_exchange_n(lock, 1, __ATOMIC_ACQUIRE) == 0)
#define give_back(lock) __atomic_store_n(lock, 0, __ATOMIC_RELEASE)

static uint64_t nanoseconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}

static void relax(void)
{
    nanosleep(&(struct timespec){.tv_nsec = 20000}, NULL);
}

static float float_of_bits(uint32_t bits)
{
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

static uint32_t bits_of_float(float value)
{
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

static float float_of_f16(uint16_t half)
{
    uint32_t magnitude = half & 0x7fff;
    float value = magnitude > 0x7c00    ? NAN
                  : magnitude == 0x7c00 ? INFINITY
                                        : float_of_bits(magnitude << 13) * 0x1p112F;
    return half >> 15 ? -value : value;
}

static uint16_t f16_of_float(float value)
{
    uint32_t bits = bits_of_float(fabsf(value));
    uint32_t magnitude = fabsf(value) >= 65520     ? 0x7c00
                         : fabsf(value) < 0x1p-14F ? (uint32_t)lrintf(fabsf(value) * 0x1p24F)
                                                   : (bits - (112 << 23) + 0xfff + (bits >> 13 & 1)) >> 13;
    return (uint16_t)(magnitude | (signbit(value) ? 0x8000 : 0));
}

#include "cuda/protocol.h"

static void *run_lanes(void *argument)
{
    worker *me = argument;
    for (me->lane = 0; me->lane < me->team->call->lanes; me->lane++)
        run_allreduce(me->team->call, me);
    return NULL;
}

void run_on_host(const kernel_call *call, uint32_t threads)
{
    team block = {.call = call};
    worker workers[MOST_HOST_THREADS] = {{0, 0, threads, &block}};
    pthread_t helpers[MOST_HOST_THREADS];
    if (threads > MOST_HOST_THREADS || pthread_barrier_init(&block.barrier, NULL, threads) != 0)
        abort();
    for (uint32_t thread = 1; thread < threads; thread++) {
        workers[thread] = (worker){0, thread, threads, &block};
        if (pthread_create(&helpers[thread], NULL, run_lanes, &workers[thread]) != 0)
            abort();
    }
    run_lanes(&workers[0]);
    for (uint32_t thread = 1; thread < threads; thread++)
        pthread_join(helpers[thread], NULL);
    pthread_barrier_destroy(&block.barrier);
}
