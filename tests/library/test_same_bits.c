/* Sums whose bits depend on the order of folding: the same on every rank and every run, and close to true. */
#include "job.h"
#include "support/oracle.h"
#include "trial.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* A prime, so that the same values fall in every part of the buffer and meet each order of folding. */
enum { PERIOD = 1009 };

typedef struct sum {
    hocket_dtype dtype;
    double roundoff; /* relative, of one rounding */
    size_t count;
} sum;

/* Of mixed sign and magnitude, and far from overflow and underflow. */
static uint64_t input_bits(hocket_dtype dtype, int rank, size_t index)
{
    uint64_t luck = hash_of(rank, index % PERIOD);
    double value = ldexp(1 + (double)(luck >> 32) / 0x1p32, (int)(luck >> 1 & 7) - 3);
    return oracle_encode(dtype, luck % 2 ? -value : value);
}

/* Each input passes fewer roundings than there are ranks. */
static void check_accuracy(const job_rank *me, const sum *task, const unsigned char *out)
{
    size_t element = oracle_size(task->dtype);
    for (size_t index = 0; index < task->count; index += 1 + task->count / 500) {
        double exact = 0, magnitude = 0;
        for (int rank = 0; rank < me->size; rank++) {
            double value = oracle_decode(task->dtype, input_bits(task->dtype, rank, index));
            exact += value;
            magnitude += fabs(value);
        }
        uint64_t bits = 0;
        memcpy(&bits, out + index * element, element);
        double got = oracle_decode(task->dtype, bits);
        if (!(fabs(got - exact) <= me->size * task->roundoff * magnitude))
            FAIL("element %zu is %g, not about %g", index, got, exact);
    }
}

/* Runs differ in who is late, and in whether they are in place or in the background. */
static uint64_t digest_of_run(const job_rank *me, const sum *task, int run)
{
    size_t element = oracle_size(task->dtype), bytes = task->count * element;
    unsigned char *in = malloc(2 * bytes), *out = in + (run % 2 ? 0 : bytes);
    CHECK(in);
    for (size_t index = 0; index < task->count && index < PERIOD; index++)
        memcpy(in + index * element, &(uint64_t){input_bits(task->dtype, me->rank, index)}, element);
    for (size_t done = PERIOD * element; done < bytes; done *= 2)
        memcpy(in + done, in, done < bytes - done ? done : bytes - done);

    if (me->rank == run % me->size)
        job_sleep(0.003);
    hocket_request *request = NULL;
    hocket_opts opts = opts_with_request(hash_of(me->rank, run) % 2 ? &request : NULL);
    CHECK_OK(hocket_allreduce(me->comm, in, out, task->count, task->dtype, HOCKET_SUM, &opts));
    if (request)
        CHECK_OK(hocket_wait(request));

    check_accuracy(me, task, out);
    uint64_t digest = 0;
    for (size_t at = 0; at < bytes; at += sizeof(uint64_t)) {
        uint64_t word = 0;
        memcpy(&word, out + at, bytes - at < sizeof word ? bytes - at : sizeof word);
        digest = hash_of(digest, word);
    }
    free(in);
    return digest;
}

static void random_sums_agree_and_repeat(job_rank *me)
{
    static const size_t COUNTS[] = {1, 7, 1000, 30011, 1000000};
    enum { CASES = 2 * COUNT_OF(COUNTS), RUNS = 3 };
    uint64_t first[CASES];
    for (int run = 0; run < RUNS; run++) {
        for (size_t i = 0; i < CASES; i++) {
            sum task = {i % 2 ? HOCKET_F16 : HOCKET_F32, i % 2 ? 0x1p-11 : 0x1p-24, COUNTS[i / 2]};
            job_note("%zu %s, run %d", task.count, hocket_dtype_name(task.dtype), run);
            uint64_t digest = digest_of_run(me, &task, run);
            char text[32];
            snprintf(text, sizeof text, "%016" PRIx64, digest);
            job_agree(text);
            if (run == 0)
                first[i] = digest;
            CHECK(digest == first[i]);
        }
        if (run == 1)
            job_restart(me, NULL);
    }
}

static const struct CMUnitTest TESTS[] = {
    JOB_TEST(random_sums_agree_and_repeat, .size = 3),
    JOB_TEST(random_sums_agree_and_repeat, .size = 5),
    JOB_TEST(random_sums_agree_and_repeat, .size = 7),
};

JOB_MAIN(TESTS)
