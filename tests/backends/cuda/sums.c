#include "sums.h"

#include "support/oracle.h"

#include <stdlib.h>
#include <string.h>

enum { MARGIN = 64, GUARD = 0x5a, MOST_SOURCES = MOST_RANKS + 1 };
/* The oracle is slow, so long buffers repeat. The period is a prime, which no share of a lane divides. */
#define PERIOD ((size_t)4099)

static size_t bytes_of(const sum_case *sum)
{
    return sum->count * oracle_size(sum->dtype);
}

static void *operands(const sum_case *sum, int rank)
{
    void *values = malloc(PERIOD * oracle_size(sum->dtype));
    CHECK(values);
    oracle_fill(values, PERIOD, sum->dtype, (sum->seed + sum->count) * MOST_SOURCES + (uint64_t)rank);
    return values;
}

/* Between two margins. It frees `period`. */
static char *repeat(const sum_case *sum, void *period)
{
    size_t bytes = bytes_of(sum), step = PERIOD * oracle_size(sum->dtype);
    char *all = malloc(MARGIN + bytes + MARGIN);
    CHECK(all);
    memset(all, GUARD, MARGIN + bytes + MARGIN);
    for (size_t done = 0; done < bytes; done += step)
        memcpy(all + MARGIN + done, period, bytes - done < step ? bytes - done : step);
    free(period);
    return all;
}

static char *read_output(const sum_case *sum)
{
    char *found = malloc(MARGIN + bytes_of(sum) + MARGIN);
    CHECK(found);
    CHECK_CUDA(cudaMemcpy, found, sum->out - MARGIN, MARGIN + bytes_of(sum) + MARGIN, cudaMemcpyDeviceToHost);
    return found;
}

void load_case(hocket_comm *comm, sum_case *sum)
{
    size_t element = oracle_size(sum->dtype), half = (bytes_of(sum) / MARGIN + 4) * MARGIN;
    if (!sum->block)
        CHECK_CUDA(cudaMalloc, (void **)&sum->block, 2 * half);
    sum->out = sum->block + MARGIN + sum->offset * element;
    sum->in = sum->in_place ? sum->out : sum->block + half + MARGIN + sum->offset / 2 * element;
    char *own = repeat(sum, operands(sum, hocket_rank(comm)));
    CHECK_CUDA(cudaMemset, sum->block, GUARD, 2 * half);
    CHECK_CUDA(cudaMemcpy, sum->in, own + MARGIN, bytes_of(sum), cudaMemcpyHostToDevice);
    CHECK_CUDA(cudaStreamSynchronize, NULL);
    free(own);
}

hocket_status start_case(hocket_comm *comm, const sum_case *sum, hocket_opts opts)
{
    return hocket_allreduce(comm, sum->in, sum->out, sum->count, sum->dtype, sum->op, &opts);
}

hocket_status await_case(hocket_comm *comm, const sum_case *sum, hocket_opts opts)
{
    hocket_request *request = NULL;
    opts.request = &request;
    hocket_status status = start_case(comm, sum, opts);
    return status == HOCKET_OK ? hocket_wait(request) : status;
}

void check_case(hocket_comm *comm, const sum_case *sum)
{
    job_note("%zu of %s, %s, offset %zu, in place %d", sum->count, hocket_dtype_name(sum->dtype),
             hocket_op_name(sum->op), sum->offset, sum->in_place);
    int size = hocket_size(comm);
    void *sources[MOST_SOURCES], *period = operands(sum, 0);
    for (int rank = 0; rank < size; rank++)
        sources[rank] = operands(sum, rank);
    oracle_reduce(period, (const void *const *)sources, size, sum->count < PERIOD ? sum->count : PERIOD,
                  sum->dtype, sum->op);
    char *wanted = repeat(sum, period), *found = read_output(sum);
    CHECK(memcmp(found, wanted, MARGIN + bytes_of(sum) + MARGIN) == 0);
    for (int rank = 0; rank < size; rank++)
        free(sources[rank]);
    free(wanted);
    free(found);
}

void run_case(hocket_comm *comm, sum_case sum)
{
    load_case(comm, &sum);
    CHECK_OK(await_case(comm, &sum, on_stream(rig_stream)));
    check_case(comm, &sum);
    CHECK_CUDA(cudaFree, sum.block);
}

void check_spoiled(const sum_case *sum)
{
    char *found = read_output(sum);
    for (size_t i = 0; i < bytes_of(sum); i++)
        CHECK_EQUAL((unsigned char)found[MARGIN + i], 0xff);
    free(found);
}
