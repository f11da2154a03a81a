/* A bad argument is refused at once, by name, with the buffers untouched and the communicator usable. */
#include "failure.h"
#include "message.h"
#include "support/oracle.h"
#include "trial.h"

#include <math.h>
#include <string.h>

enum { COUNT = 6, ELEMENT = sizeof(float) };

#define CHECK_REFUSED(expression, name) \
    (CHECK_STATUS(expression, HOCKET_ERR_ARGUMENT), CHECK_ERROR_SAYS(name))

/* ---- Options, which every call takes ---- */

static const char LONGEST_LABEL[] = "123456789-123456789-123456789-123456789-123456789-123456789-123";
static const char TOO_LONG_LABEL[] = "123456789-123456789-123456789-123456789-123456789-123456789-1234";
_Static_assert(sizeof LONGEST_LABEL == HOCKET_MAX_LABEL + 1, "the labels straddle the limit");

enum { BAD_OPTS_COUNT = 6 };

/* Returns the name of the field that it spoiled. */
static const char *spoil_opts(hocket_opts *opts, int way)
{
    switch (way) {
    case 0:
        opts->label = TOO_LONG_LABEL;
        return "label";
    case 1:
    case 2:
        opts->timeout = way == 1 ? -1 : NAN;
        return "timeout";
    case 3:
        opts->memory = (hocket_memory)77;
        return "memory";
    default:
        opts->struct_size = way == 4 ? 0 : sizeof(size_t) - 1;
        return "struct_size";
    }
}

/* ---- Collectives ---- */

typedef enum flaw {
    NULL_IN,
    NULL_OUT,
    MISALIGNED_IN,
    MISALIGNED_OUT,
    OVERLAP,
    DTYPE_TOO_HIGH,
    DTYPE_NEGATIVE,
    OP_TOO_HIGH,
    ROOT_TOO_HIGH,
    ROOT_NEGATIVE,
    COUNT_OVERFLOWS,
    TOTAL_OVERFLOWS,
    NULL_COUNTS,
    OFFSET_OVERFLOWS,
    OUTPUT_PIECES_OVERLAP,
    FLAW_COUNT
} flaw;

/* As bare words, `in` and `out` would be found in almost any sentence. */
static const char NAMES_IN[] = "in is", NAMES_OUT[] = "out is", NAMES_BOTH[] = "in and out";

static void shift(call_side *side, ptrdiff_t bytes)
{
    side->buffer = (char *)side->buffer + bytes;
}

static const char *spoil_buffers(call *arguments, flaw way)
{
    bool one_buffer = arguments->kind == BROADCAST;
    call_side *in = &arguments->in, *out = &arguments->out;
    if (way == NULL_OUT || way == MISALIGNED_OUT) {
        out->buffer = way == NULL_OUT ? NULL : (char *)out->buffer + 1;
        return one_buffer ? "buffer" : NAMES_OUT;
    }
    if (one_buffer)
        return NULL;
    if (way == OVERLAP) {
        in->buffer = out->buffer;
        shift(in, ELEMENT);
        return NAMES_BOTH;
    }
    if (way == NULL_IN)
        in->buffer = NULL;
    else
        shift(in, 2);
    return NAMES_IN;
}

static const char *spoil_counts(call *arguments, flaw way, int size)
{
    collective kind = arguments->kind;
    bool pieces = collective_has(kind, SCATTERS | GATHERS), gathers = collective_has(kind, GATHERS);
    if (!collective_has(kind, VARIES)) {
        if (way != COUNT_OVERFLOWS && (way != TOTAL_OVERFLOWS || !pieces || size == 1))
            return NULL;
        /* In bytes, each wraps round to a small number. */
        arguments->in.count = SIZE_MAX / ELEMENT / (way == TOTAL_OVERFLOWS ? (size_t)size : 1) + 2;
        return pieces ? "count_per_rank" : "count";
    }
    static size_t offsets[HOCKET_MAX_HOST_RANKS];
    for (int rank = 0; rank < size; rank++)
        offsets[rank] = (size_t)rank * COUNT;
    call_side *side = gathers ? &arguments->out : &arguments->in;
    const char *counts = kind == REDUCE_SCATTERV ? "counts" : gathers ? "out_counts" : "in_counts";
    if (way == NULL_COUNTS) {
        side->counts = NULL;
        return counts;
    }
    if (way == COUNT_OVERFLOWS || way == TOTAL_OVERFLOWS) {
        side->counts[size - 1] = way == COUNT_OVERFLOWS ? SIZE_MAX / ELEMENT + 2 : SIZE_MAX;
        return counts;
    }
    if (kind == REDUCE_SCATTERV || (way == OUTPUT_PIECES_OVERLAP && (!gathers || size == 1)))
        return NULL;
    offsets[size - 1] = way == OFFSET_OVERFLOWS ? SIZE_MAX - 1 : COUNT - 1;
    side->offsets = offsets;
    return gathers ? "out_offsets" : "in_offsets";
}

/* Returns the name of the argument that it spoiled, or NULL if this collective cannot have the flaw. */
static const char *spoil(call *arguments, flaw way, int size)
{
    if (!collective_has(arguments->kind, HAS_DATA))
        return NULL;
    switch (way) {
    case DTYPE_TOO_HIGH:
    case DTYPE_NEGATIVE:
        arguments->dtype = (hocket_dtype)(way == DTYPE_TOO_HIGH ? DTYPE_COUNT : -1);
        return "dtype";
    case OP_TOO_HIGH:
        arguments->op = (hocket_op)OP_COUNT;
        return collective_has(arguments->kind, REDUCES) ? "op" : NULL;
    case ROOT_TOO_HIGH:
    case ROOT_NEGATIVE:
        arguments->root = way == ROOT_TOO_HIGH ? size : -1;
        return collective_has(arguments->kind, ROOTED) ? "root" : NULL;
    default:
        return way <= OVERLAP ? spoil_buffers(arguments, way) : spoil_counts(arguments, way, size);
    }
}

/* Every rank names itself as the root, so that all use all their arguments and all are refused. */
static void check_refusal(const job_rank *me, collective kind, int way, bool nonblocking)
{
    trial_plan plan = trial_plain(kind, COUNT);
    plan.root = me->rank;
    trial *attempt = trial_new(me->comm, &plan);
    hocket_request *request = (hocket_request *)attempt;
    hocket_opts opts = opts_with_request(nonblocking ? &request : NULL);
    const char *name = way < FLAW_COUNT ? spoil(trial_call(attempt), (flaw)way, me->size)
                                        : spoil_opts(&opts, way - FLAW_COUNT);
    job_note("%s with flaw %d", collective_name(kind), way);
    if (kind == EXSCAN && (way == NULL_OUT || way == MISALIGNED_OUT || way == OVERLAP) && me->rank == 0)
        name = spoil(trial_call(attempt), DTYPE_NEGATIVE, me->size); /* its `out` is unused */
    if (name) {
        CHECK_REFUSED(trial_start(attempt, &opts), name);
        CHECK_STATUS(last_failure().status, HOCKET_ERR_ARGUMENT);
        CHECK(!nonblocking || opts.struct_size != sizeof opts || request == NULL);
    }
    trial_expect_untouched(attempt);
}

static void ranks_that_were_all_refused_carry_on(job_rank *me)
{
    for (collective kind = 0; kind < COLLECTIVE_COUNT; kind++) {
        for (int way = 0; way < FLAW_COUNT + BAD_OPTS_COUNT; way++) {
            check_refusal(me, kind, way, false);
            check_refusal(me, kind, way, true);
            trial_plan plan = trial_mixed(me->comm, kind, 100, way);
            trial_run(me->comm, &plan);
        }
    }
}

static void a_refusal_waits_for_no_peer(job_rank *me)
{
    if (me->rank != 0)
        job_await(1);
    for (int round = 0; round < 1000; round++)
        check_refusal(me, ALLREDUCE, NULL_IN, round % 2);
    job_post();
    trial_run_all(me->comm, 100, 1);
}

static void pairs_that_make_no_sense_are_refused(job_rank *me)
{
    for (collective kind = 0; kind < COLLECTIVE_COUNT; kind++) {
        for (int pair = 0; pair < DTYPE_COUNT * OP_COUNT && collective_has(kind, REDUCES); pair++) {
            trial_plan plan = trial_plain(kind, pair % 2);
            plan.dtype = (hocket_dtype)(pair / OP_COUNT);
            plan.op = (hocket_op)(pair % OP_COUNT);
            if (oracle_accepts(plan.dtype, plan.op))
                continue;
            trial *attempt = trial_new(me->comm, &plan);
            CHECK_REFUSED(trial_start(attempt, NULL), hocket_op_name(plan.op));
            CHECK_ERROR_SAYS(hocket_dtype_name(plan.dtype));
            trial_expect_untouched(attempt);
        }
    }
    trial_run_all(me->comm, 100, 1);
}

static void only_the_stated_in_place_form_is_accepted(job_rank *me)
{
    float data[16] = {0};
    float *next_ranks_piece = data + 2 * ((me->rank + 1) % me->size);
    CHECK_REFUSED(hocket_allgather(me->comm, next_ranks_piece, data, 2, HOCKET_F32, NULL), NAMES_BOTH);
    CHECK_REFUSED(hocket_reduce_scatter(me->comm, data, next_ranks_piece, 2, HOCKET_F32, HOCKET_SUM, NULL),
                  NAMES_BOTH);
    const size_t counts[] = {2, 2, 2}, reversed[] = {4, 2, 0};
    CHECK_REFUSED(hocket_alltoallv(me->comm, data, counts, NULL, data, counts, reversed, HOCKET_F32, NULL),
                  NAMES_BOTH);

    /* Buffers that only touch do not overlap. */
    data[7] = 1;
    CHECK_OK(hocket_allreduce(me->comm, data, data + 8, 8, HOCKET_F32, HOCKET_SUM, NULL));
    CHECK(data[15] == 3);
}

static void the_edges_of_what_is_allowed_are_accepted(job_rank *me)
{
    hocket_opts opts = opts_with_timeout(INFINITY);
    opts.label = LONGEST_LABEL;
    CHECK_OK(hocket_barrier(me->comm, &opts));
    opts = opts_with_timeout(HOCKET_NEVER);
    opts.label = "";
    CHECK_OK(hocket_barrier(me->comm, &opts));

    struct {
        hocket_opts known;
        void *from_a_later_version[4];
    } larger = {.known = HOCKET_OPTS_INIT};
    larger.known.struct_size = sizeof larger;
    CHECK_OK(hocket_barrier(me->comm, &larger.known));

    /* What lies past an older caller's struct is not the library's to read. */
    opts = opts_with_timeout(30);
    opts.struct_size = offsetof(hocket_opts, label);
    memset((char *)&opts + opts.struct_size, 0xFF, sizeof opts - opts.struct_size);
    CHECK_OK(hocket_barrier(me->comm, &opts));
}

static void device_memory_is_unsupported(job_rank *me)
{
    hocket_opts choices[] = {HOCKET_OPTS_INIT, HOCKET_OPTS_INIT, HOCKET_OPTS_INIT};
    choices[0].memory = HOCKET_MEMORY_CUDA;
    choices[1].memory = HOCKET_MEMORY_NPU;
    choices[2].stream = choices;
    for (size_t i = 0; i < COUNT_OF(choices); i++) {
        trial_plan plan = trial_plain(ALLREDUCE, COUNT);
        trial *attempt = trial_new(me->comm, &plan);
        CHECK_STATUS(trial_start(attempt, &choices[i]), HOCKET_ERR_UNSUPPORTED);
        trial_expect_untouched(attempt);
        CHECK_STATUS(hocket_send(me->comm, NULL, 0, HOCKET_U8, 0, 0, &choices[i]), HOCKET_ERR_UNSUPPORTED);
    }
    trial_run_all(me->comm, 100, 1);
}

/* ---- Transfers ---- */

static void check_transfer_refused(hocket_comm *comm, hocket_transfer bad, hocket_opts opts, const char *name)
{
    job_note("bad %s", name);
    hocket_request *request = (hocket_request *)&bad;
    opts.request = &request;
    if (bad.direction == HOCKET_SEND)
        CHECK_REFUSED(hocket_send(comm, bad.buffer, bad.count, bad.dtype, bad.peer, bad.tag, &opts), name);
    else if (bad.direction == HOCKET_RECV)
        CHECK_REFUSED(hocket_recv(comm, bad.buffer, bad.count, bad.dtype, bad.peer, bad.tag, &opts), name);

    /* Had the good ones started, they would spoil the exchange that ends the test. */
    char stray[2] = {0};
    hocket_transfer batch[] = {{HOCKET_SEND, &stray[0], 1, HOCKET_U8, 1, 0, NULL},
                               {HOCKET_RECV, &stray[1], 1, HOCKET_U8, 1, 0, NULL},
                               bad};
    CHECK_REFUSED(hocket_batch(comm, batch, COUNT_OF(batch), &opts), name);
    CHECK(opts.struct_size != sizeof opts || request == NULL);
}

static void refuse_transfers(hocket_comm *comm, hocket_direction direction)
{
    float data[2] = {0};
    const hocket_opts plain = HOCKET_OPTS_INIT;
    const struct {
        const char *name;
        hocket_transfer transfer;
    } cases[] = {
        {"buffer", {direction, NULL, 1, HOCKET_F32, 1, 0, NULL}},
        {"buffer", {direction, (char *)data + 1, 1, HOCKET_F32, 1, 0, NULL}},
        {"count", {direction, data, SIZE_MAX / ELEMENT + 2, HOCKET_F32, 1, 0, NULL}},
        {"dtype", {direction, data, 1, (hocket_dtype)DTYPE_COUNT, 1, 0, NULL}},
        {"peer", {direction, data, 1, HOCKET_F32, -1, 0, NULL}},
        {"peer", {direction, data, 1, HOCKET_F32, 2, 0, NULL}},
        {"peer", {HOCKET_SEND, data, 1, HOCKET_F32, HOCKET_ANY_SOURCE, 0, NULL}},
        {"tag", {direction, data, 1, HOCKET_F32, 1, -1, NULL}},
        {"direction", {(hocket_direction)2, data, 1, HOCKET_F32, 1, 0, NULL}},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        check_transfer_refused(comm, cases[i].transfer, plain, cases[i].name);
    for (int way = 0; way < BAD_OPTS_COUNT; way++) {
        hocket_opts opts = plain;
        const char *name = spoil_opts(&opts, way);
        check_transfer_refused(comm, (hocket_transfer){direction, data, 1, HOCKET_F32, 1, 0, NULL}, opts,
                               name);
    }
}

static void a_refused_transfer_affects_nothing(job_rank *me)
{
    if (me->rank == 0) {
        refuse_transfers(me->comm, HOCKET_SEND);
        refuse_transfers(me->comm, HOCKET_RECV);
        CHECK_REFUSED(hocket_batch(me->comm, NULL, 1, NULL), "transfers");
        CHECK_REFUSED(hocket_batch(me->comm, &(hocket_transfer){0}, HOCKET_MAX_BATCH + 1, NULL), "count");
    }
    send_seeded(me->comm, 100, me->rank, 1 - me->rank, 0);
    recv_seeded(me->comm, 100, 1 - me->rank, 1 - me->rank, 0);
    trial_run_all(me->comm, 100, 1);
}

/* ---- Handles ---- */

static void null_handles_are_refused(job_rank *me)
{
    for (collective kind = 0; kind < COLLECTIVE_COUNT; kind++) {
        trial_plan plan = trial_plain(kind, COUNT);
        trial *attempt = trial_new(me->comm, &plan);
        CHECK_REFUSED(call_issue(NULL, trial_call(attempt), NULL), "comm");
        trial_expect_untouched(attempt);
    }
    void *memory = NULL;
    hocket_comm *part = NULL;
    int done = 0;
    CHECK_REFUSED(hocket_send(NULL, NULL, 0, HOCKET_U8, 0, 0, NULL), "comm");
    CHECK_REFUSED(hocket_recv(NULL, NULL, 0, HOCKET_U8, 0, 0, NULL), "comm");
    CHECK_REFUSED(hocket_batch(NULL, NULL, 0, NULL), "comm");
    CHECK_REFUSED(hocket_split(NULL, 0, 0, NULL, &part), "comm");
    CHECK_REFUSED(hocket_alloc(NULL, 1, &memory, NULL), "comm");
    CHECK_REFUSED(hocket_free(NULL, &memory), "comm");
    CHECK_REFUSED(hocket_abort(NULL), "comm");
    CHECK_REFUSED(hocket_comm_status(NULL), "comm");
    CHECK_REFUSED(hocket_init(NULL, NULL), "comm");
    CHECK_REFUSED(hocket_make_group_id(NULL), "id");
    CHECK_REFUSED(hocket_split(me->comm, 0, 0, NULL, NULL), "part");
    CHECK_REFUSED(hocket_alloc(me->comm, 1, NULL, NULL), "pointer");
    CHECK_REFUSED(hocket_wait(NULL), "request");
    CHECK_REFUSED(hocket_test(NULL, &done), "request");
    CHECK_REFUSED(hocket_wait_for(NULL, 0, &done), "request");
    CHECK_STATUS(hocket_last_failure(NULL), HOCKET_ERR_ARGUMENT);
    CHECK(hocket_rank(NULL) == -1 && hocket_size(NULL) == -1);

    hocket_request *request = NULL;
    hocket_opts opts = opts_with_request(&request);
    CHECK_STATUS(hocket_alloc(me->comm, 1, &memory, &opts), HOCKET_ERR_UNSUPPORTED);
    CHECK_ERROR_SAYS("request");
    CHECK_OK(hocket_barrier(me->comm, &opts));
    CHECK_REFUSED(hocket_test(request, NULL), "done");
    CHECK_REFUSED(hocket_wait_for(request, -1, &done), "seconds");
    CHECK_REFUSED(hocket_wait_for(request, NAN, &done), "seconds");
    CHECK_OK(hocket_wait(request));
}

static const struct CMUnitTest TESTS[] = {
    JOB_TEST(ranks_that_were_all_refused_carry_on, .size = 1),
    JOB_TEST(ranks_that_were_all_refused_carry_on, .size = 3),
    JOB_TEST(a_refusal_waits_for_no_peer, .size = 3),
    JOB_TEST(pairs_that_make_no_sense_are_refused, .size = 2),
    JOB_TEST(only_the_stated_in_place_form_is_accepted, .size = 3),
    JOB_TEST(the_edges_of_what_is_allowed_are_accepted, .size = 2),
    JOB_TEST(device_memory_is_unsupported, .settings = "HOCKET_BACKEND=native", .size = 2),
    JOB_TEST(a_refused_transfer_affects_nothing, .size = 2),
    JOB_TEST(null_handles_are_refused, .size = 2),
};

JOB_MAIN(TESTS)
