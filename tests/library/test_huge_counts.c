/* Counts and offsets past 2^32, in little memory: most of each buffer is one window mapped many times. */
#include "failure.h"
#include "trial.h"

#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

/* The window does not divide 2^32, and the first and last are private, so a position that wraps shows. */
#define TWO_TO_32 ((size_t)1 << 32)
#define WINDOW (8 * MIB + 64 * KIB)
#define WINDOWS (TWO_TO_32 / WINDOW + 2)
#define LAST_WINDOW ((WINDOWS - 1) * WINDOW)
#define COUNT (LAST_WINDOW + 12345)

enum { UNWRITTEN = 0xA5 };
/* One of each: the first window, the repeated one, and the last. */
static const size_t DISTINCT_WINDOWS[] = {0, WINDOW, LAST_WINDOW};

static uint8_t *reserve(void)
{
    uint8_t *buffer = mmap(NULL, WINDOWS * WINDOW, PROT_READ | PROT_WRITE,
                           MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    CHECK(buffer != MAP_FAILED);
    return buffer;
}

static uint8_t *map_windows(void)
{
    uint8_t *buffer = reserve();
    int window = memfd_create("window", 0);
    CHECK(window >= 0 && ftruncate(window, WINDOW) == 0);
    for (size_t at = WINDOW; at < LAST_WINDOW; at += WINDOW)
        CHECK(mmap(buffer + at, WINDOW, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED | MAP_POPULATE, window,
                   0) != MAP_FAILED);
    close(window);
    return buffer;
}

static uint8_t input_of(int rank, size_t at)
{
    return (uint8_t)(at % 251 + 100 * (size_t)rank);
}

/* Bit r of `ranks` says whether rank r's input is in the sum. Clears the buffer for the next call. */
static void check_sum_and_clear(uint8_t *out, unsigned ranks)
{
    for (size_t i = 0; i < COUNT_OF(DISTINCT_WINDOWS); i++) {
        for (size_t at = DISTINCT_WINDOWS[i]; at < DISTINCT_WINDOWS[i] + WINDOW; at++) {
            uint8_t sum = (ranks & 1 ? input_of(0, at) : 0) + (ranks & 2 ? input_of(1, at) : 0);
            if (out[at] != (at < COUNT ? sum : UNWRITTEN))
                FAIL("element %zu is %d", at, out[at]);
        }
        memset(out + DISTINCT_WINDOWS[i], UNWRITTEN, WINDOW);
    }
}

static void counts_past_2_to_32(job_rank *me)
{
    uint8_t *in = map_windows(), *out = map_windows();
    for (size_t i = 0; i < COUNT_OF(DISTINCT_WINDOWS); i++) {
        for (size_t at = DISTINCT_WINDOWS[i]; at < DISTINCT_WINDOWS[i] + WINDOW; at++)
            in[at] = input_of(me->rank, at);
        memset(out + DISTINCT_WINDOWS[i], UNWRITTEN, WINDOW);
    }

    job_note("allreduce");
    CHECK_OK(hocket_allreduce(me->comm, in, out, COUNT, HOCKET_U8, HOCKET_SUM, NULL));
    check_sum_and_clear(out, 1 | 2);

    job_note("broadcast");
    CHECK_OK(hocket_broadcast(me->comm, me->rank == 1 ? in : out, COUNT, HOCKET_U8, 1, NULL));
    if (me->rank == 0)
        check_sum_and_clear(out, 2);

    job_note("send");
    if (me->rank == 0) {
        CHECK_OK(hocket_send(me->comm, in, COUNT, HOCKET_U8, 1, 0, NULL));
    } else {
        CHECK_OK(hocket_recv(me->comm, out, COUNT, HOCKET_U8, 0, 0, NULL));
        check_sum_and_clear(out, 1);
    }
}

static void offsets_past_2_to_32(job_rank *me)
{
    enum { PIECE = 100000 };
    /* Cut to 32 bits, the two pieces would coincide. */
    const size_t counts[] = {PIECE, PIECE}, offsets[] = {TWO_TO_32 + 7, 7};
    uint8_t *in = reserve(), *out = reserve();
    for (int peer = 0; peer < 2; peer++)
        for (size_t i = 0; i < PIECE; i++)
            in[offsets[peer] + i] = input_of(2 * me->rank + peer, i);
    CHECK_OK(hocket_alltoallv(me->comm, in, counts, offsets, out, counts, offsets, HOCKET_U8, NULL));
    for (int peer = 0; peer < 2; peer++)
        for (size_t i = 0; i < PIECE; i++)
            CHECK_EQUAL(out[offsets[peer] + i], input_of(2 * peer + me->rank, i));
}

static void counts_that_differ_by_2_to_32_mismatch(job_rank *me)
{
    size_t count = 5 + (me->rank == 1 ? TWO_TO_32 : 0);
    uint8_t *buffer = reserve();
    CHECK_STATUS(hocket_allreduce(me->comm, buffer, buffer, count, HOCKET_U8, HOCKET_SUM, NULL),
                 HOCKET_ERR_MISMATCH);
    check_error_has_number(TWO_TO_32 + 5);
}

static const struct CMUnitTest TESTS[] = {
    JOB_TEST(counts_past_2_to_32, .size = 2, .slow_across_hosts = true),
    JOB_TEST(offsets_past_2_to_32, .size = 2),
    JOB_TEST(counts_that_differ_by_2_to_32_mismatch, .size = 2),
};

JOB_MAIN(TESTS)
