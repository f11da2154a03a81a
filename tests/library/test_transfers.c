/* Sends, receives and batches: what matches what, and what may wait for what. */
#include "job.h"
#include "message.h"
#include "trial.h"

#include <string.h>

static const size_t MIXED_BYTES[] = {8, WAITING_BYTES, 0, 3000, HOCKET_EAGER_BYTES, 33, 300 * KIB, 1};

static size_t mixed_bytes(int index)
{
    return MIXED_BYTES[(size_t)index % COUNT_OF(MIXED_BYTES)];
}

static void sizes_around_powers_of_two(job_rank *me)
{
    for (size_t power = 1; power <= 4 * MIB; power *= 2) {
        for (size_t bytes = power - 1; bytes <= power + 1; bytes++) {
            for (int sender = 0; sender < 2; sender++) {
                if (me->rank == sender)
                    send_seeded(me->comm, bytes, bytes + sender, 1 - sender, 0);
                else
                    recv_seeded(me->comm, bytes, bytes + sender, sender, 0);
            }
        }
    }
}

static void counts_are_in_elements(job_rank *me)
{
    enum { COUNT = 5 };
    _Alignas(8) unsigned char buffer[128];
    for (hocket_dtype dtype = 0; dtype <= HOCKET_C128; dtype++) {
        memset(buffer, me->rank + 7, sizeof buffer);
        if (me->rank == 0) {
            CHECK_OK(hocket_send(me->comm, buffer, COUNT, dtype, 1, INT32_MAX, NULL));
            CHECK_OK(hocket_send(me->comm, NULL, 0, dtype, 1, 0, NULL));
            continue;
        }
        CHECK_OK(hocket_recv(me->comm, buffer, COUNT, dtype, 0, INT32_MAX, NULL));
        CHECK_OK(hocket_recv(me->comm, NULL, 0, dtype, 0, 0, NULL));
        for (size_t at = 0; at < sizeof buffer; at++)
            CHECK_EQUAL(buffer[at], at < COUNT * hocket_dtype_size(dtype) ? 7 : 8);
    }
}

enum { SENDS_FIRST, RECEIVES_FIRST, ANY_ORDER };

/* Rank 0 sends in order, over `tags` tags. Rank 1 takes the tags in a shuffled order. */
static void exchange_tagged(const job_rank *me, int tags, int per_tag)
{
    enum { MAX = 128 };
    message messages[MAX];
    hocket_request *requests[MAX];
    int order[MAX];
    int count = tags * per_tag;
    CHECK(count <= MAX);
    shuffle(order, tags, 1);
    bool waits = me->variant != ANY_ORDER && (me->rank == 0) == (me->variant == RECEIVES_FIRST);
    if (waits)
        job_meet();
    for (int i = 0; i < count; i++) {
        int index = me->rank == 0 ? i : i % per_tag * tags + order[i / per_tag];
        messages[index] =
            me->rank == 0 ? message_new(mixed_bytes(index), index) : message_blank(mixed_bytes(index));
        requests[index] =
            (me->rank == 0 ? start_send : start_recv)(me->comm, &messages[index], 1 - me->rank, index % tags);
    }
    if (!waits && me->variant != ANY_ORDER)
        job_meet();
    for (int index = count - 1; index >= 0; index--) {
        CHECK_OK(hocket_wait(requests[index]));
        message_expect(&messages[index], index);
    }
}

static void each_tag_matches_in_order(job_rank *me)
{
    exchange_tagged(me, 1, 100);
    exchange_tagged(me, 100, 1);
    exchange_tagged(me, 7, 16);
}

static void a_waiting_send_holds_up_no_other_tag(job_rank *me)
{
    if (me->rank == 0) {
        message first = message_new(MIB, 1);
        hocket_request *request = start_send(me->comm, &first, 1, 1);
        send_seeded(me->comm, MIB, 2, 1, 2);
        send_seeded(me->comm, MIB, 3, 2, 1);
        job_post();
        CHECK_OK(hocket_wait(request));
        message_free(&first);
    } else if (me->rank == 1) {
        recv_seeded(me->comm, MIB, 2, 0, 2);
        job_await(1);
        recv_seeded(me->comm, MIB, 1, 0, 1);
    } else {
        recv_seeded(me->comm, MIB, 3, 0, 1);
    }
}

static void any_source_says_who_sent(job_rank *me)
{
    enum { EACH = 20, TAG = 3, OTHER_TAG = 4, MAX_RANKS = 8 };
    size_t bytes = (size_t)me->variant;
    if (me->rank != 0) {
        send_seeded(me->comm, 4, me->rank, 0, OTHER_TAG);
        for (int i = 0; i < EACH; i++)
            send_seeded(me->comm, bytes, hash_of(me->rank, i), 0, TAG);
        return;
    }
    int seen[MAX_RANKS] = {0};
    for (int i = 0; i < EACH * (me->size - 1); i++) {
        int source = -1;
        hocket_request *request = NULL;
        hocket_opts opts = opts_with_request(i % 2 ? &request : NULL);
        opts.source = &source;
        message received = message_blank(bytes);
        CHECK_OK(hocket_recv(me->comm, received.data, bytes, HOCKET_U8, HOCKET_ANY_SOURCE, TAG, &opts));
        if (request)
            CHECK_OK(hocket_wait(request));
        CHECK(source >= 1 && source < me->size);
        message_expect(&received, hash_of(source, seen[source]++));
    }
    for (int peer = 1; peer < me->size; peer++)
        recv_seeded(me->comm, 4, peer, peer, OTHER_TAG);
}

static void the_earlier_receive_wins_whether_or_not_it_names_its_source(job_rank *me)
{
    static const int SOURCES[] = {0, HOCKET_ANY_SOURCE, 0, HOCKET_ANY_SOURCE, HOCKET_ANY_SOURCE, 0};
    message received[COUNT_OF(SOURCES)];
    hocket_request *requests[COUNT_OF(SOURCES)];
    if (me->rank == 0) {
        job_await(1);
        for (size_t i = 0; i < COUNT_OF(SOURCES); i++)
            send_seeded(me->comm, 100, i, 1, 0);
        return;
    }
    for (size_t i = 0; i < COUNT_OF(SOURCES); i++) {
        received[i] = message_blank(100);
        requests[i] = start_recv(me->comm, &received[i], SOURCES[i], 0);
    }
    job_post();
    for (size_t i = 0; i < COUNT_OF(SOURCES); i++) {
        CHECK_OK(hocket_wait(requests[i]));
        message_expect(&received[i], i);
    }
}

/* Together they are larger than all the staging space that a communicator may have. */
static void thousands_of_unmatched_sends_block_no_collective(job_rank *me)
{
    enum { COUNT = 4000 };
    static message sent[COUNT];
    static hocket_request *requests[COUNT];
    static const size_t BYTES[] = {8, 0, 1000, 30 * KIB, 8, 8, 40};
    int right = (me->rank + 1) % me->size, left = (me->rank + me->size - 1) % me->size;
    for (int tag = 0; tag < COUNT; tag++) {
        sent[tag] = message_new(tag % 500 ? BYTES[tag % COUNT_OF(BYTES)] : MIB, tag);
        requests[tag] = start_send(me->comm, &sent[tag], right, tag);
    }
    trial_run_all(me->comm, 100, 1);
    trial_run_all(me->comm, 200 * KIB, 2);
    for (int tag = COUNT - 1; tag >= 0; tag--)
        recv_seeded(me->comm, sent[tag].bytes, tag, left, tag);
    for (int tag = 0; tag < COUNT; tag++) {
        CHECK_OK(hocket_wait(requests[tag]));
        message_free(&sent[tag]);
    }
}

/* The receiver is busy elsewhere, in a collective or outside the library, until the last has returned. */
static void blocking_eager_sends_need_no_receiver(job_rank *me)
{
    enum { COUNT = 3000 };
    bool in_barrier = me->variant;
    for (int i = 0; i < COUNT && me->rank == 0; i++)
        send_seeded(me->comm, i % 16 ? (size_t)i : HOCKET_EAGER_BYTES, i, 1, 0);
    if (in_barrier)
        CHECK_OK(hocket_barrier(me->comm, NULL));
    else
        job_meet();
    if (me->rank == 0)
        return;
    job_await_exit(0);
    for (int i = 0; i < COUNT; i++)
        recv_seeded(me->comm, i % 16 ? (size_t)i : HOCKET_EAGER_BYTES, i, 0, 0);
}

static void only_an_eager_send_finishes_unmatched(job_rank *me)
{
    if (me->rank == 1) {
        job_await(1);
        recv_seeded(me->comm, WAITING_BYTES, 2, 0, 2);
        recv_seeded(me->comm, HOCKET_EAGER_BYTES, 1, 0, 1);
        return;
    }
    send_seeded(me->comm, HOCKET_EAGER_BYTES, 1, 1, 1);
    message larger = message_new(WAITING_BYTES, 2);
    hocket_request *request = start_send(me->comm, &larger, 1, 2);
    int done = 1;
    CHECK_OK(hocket_wait_for(request, 0.2, &done));
    CHECK(!done);
    job_post();
    CHECK_OK(hocket_wait(request));
    message_free(&larger);
}

static void sends_take_no_call_number(job_rank *me)
{
    for (int round = 0; round < 20; round++) {
        if (me->rank == 0)
            send_seeded(me->comm, 64, round, 1, 0);
        trial_plan plan = trial_mixed(me->comm, ALLGATHER, 64, round);
        trial_run(me->comm, &plan);
        if (me->rank == 1)
            recv_seeded(me->comm, 64, round, 0, 0);
    }
}

static void a_rank_sends_to_itself(job_rank *me)
{
    send_seeded(me->comm, 100, 1, me->rank, 0);
    recv_seeded(me->comm, 100, 1, HOCKET_ANY_SOURCE, 0);
    for (int i = 0; i < (int)COUNT_OF(MIXED_BYTES); i++) {
        message sent = message_new(mixed_bytes(i), i), received = message_blank(mixed_bytes(i));
        hocket_request *request = start_send(me->comm, &sent, me->rank, 0);
        recv_seeded(me->comm, sent.bytes, i, me->rank, 0);
        CHECK_OK(hocket_wait(request));
        message_free(&sent);

        request = start_recv(me->comm, &received, me->rank, 0);
        send_seeded(me->comm, received.bytes, i, me->rank, 0);
        CHECK_OK(hocket_wait(request));
        message_expect(&received, i);
    }
}

/* Every rank lists its transfers in another order, so a batch that ran them in turn would deadlock. */
static void a_batch_exchanges_with_everybody(job_rank *me)
{
    enum { MAX = 2 * 33 };
    for (int round = 0; round < 4; round++) {
        message messages[MAX];
        hocket_transfer transfers[MAX];
        uint64_t seeds[MAX];
        int order[MAX], sources[MAX];
        int count = 2 * me->size;
        shuffle(order, count, hash_of(round, me->rank));
        for (int i = 0; i < count; i++) {
            bool sends = order[i] % 2;
            int peer = order[i] / 2, from = sends ? me->rank : peer, to = sends ? peer : me->rank;
            size_t bytes = mixed_bytes(round + 3 * from + to) / (me->size > 8 && (from + to) % 4 ? 64 : 1);
            seeds[i] = hash_of(hash_of(from, to), round);
            messages[i] = sends ? message_new(bytes, seeds[i]) : message_blank(bytes);
            transfers[i] = transfer_of(sends ? HOCKET_SEND : HOCKET_RECV, &messages[i],
                                       !sends && round == 3 ? HOCKET_ANY_SOURCE : peer, from + 100 * round);
            sources[i] = -1;
            transfers[i].source = sends ? NULL : &sources[i];
        }
        hocket_request *request = NULL;
        hocket_opts opts = opts_with_request(round % 2 ? &request : NULL);
        CHECK_OK(hocket_batch(me->comm, transfers, (size_t)count, &opts));
        explicit_bzero(transfers, sizeof transfers);
        if (request)
            CHECK_OK(hocket_wait(request));
        for (int i = 0; i < count; i++) {
            CHECK_EQUAL(sources[i], order[i] % 2 ? -1 : order[i] / 2);
            message_expect(&messages[i], seeds[i]);
        }
    }
    CHECK_OK(hocket_batch(me->comm, NULL, 0, NULL));
}

static void a_batch_matches_plain_calls_in_listed_order(job_rank *me)
{
    enum { COUNT = COUNT_OF(MIXED_BYTES) };
    message messages[COUNT];
    hocket_transfer transfers[COUNT];
    for (int i = 0; i < COUNT; i++) {
        if (me->rank == 1) {
            recv_seeded(me->comm, mixed_bytes(i), i, 0, 0);
            continue;
        }
        messages[i] = message_new(mixed_bytes(i), i);
        transfers[i] = transfer_of(HOCKET_SEND, &messages[i], 1, 0);
    }
    if (me->rank == 0) {
        CHECK_OK(hocket_batch(me->comm, transfers, COUNT, NULL));
        for (int i = 0; i < COUNT; i++)
            message_free(&messages[i]);
    }
}

static void a_long_stream_stays_in_order(job_rank *me)
{
    for (int i = 0; i < 30000; i++) {
        size_t bytes = hash_of(i, 0) % (i % 100 ? 200 : 100 * KIB);
        if (me->rank != 0)
            send_seeded(me->comm, bytes, hash_of(me->rank, i), 0, 0);
        for (int peer = 1; peer < me->size && me->rank == 0; peer++)
            recv_seeded(me->comm, bytes, hash_of(peer, i), peer, 0);
    }
}

/* The sender may be made to wait, but must get going again once the receiver catches up. */
static void a_flood_of_eager_sends_reaches_a_late_receiver(job_rank *me)
{
    for (int i = 0; i < 2000; i++) {
        if (me->rank == 0) {
            send_seeded(me->comm, HOCKET_EAGER_BYTES, i, 1, 0);
            continue;
        }
        if (i % 1000 == 0)
            job_sleep(0.3);
        recv_seeded(me->comm, HOCKET_EAGER_BYTES, i, 0, 0);
    }
}

static const struct CMUnitTest TESTS[] = {
    JOB_TEST(sizes_around_powers_of_two, .size = 2),
    JOB_TEST(sizes_around_powers_of_two, .size = 2, .prepare = job_pin_to_one_core,
             .slow_across_hosts = true),
    JOB_TEST(counts_are_in_elements, .size = 2),
    JOB_TEST(each_tag_matches_in_order, .size = 2, .variant = SENDS_FIRST),
    JOB_TEST(each_tag_matches_in_order, .size = 2, .variant = RECEIVES_FIRST),
    JOB_TEST(each_tag_matches_in_order, .size = 2, .variant = ANY_ORDER),
    JOB_TEST(a_waiting_send_holds_up_no_other_tag, .size = 3),
    JOB_TEST(any_source_says_who_sent, .size = 8, .variant = 16),
    JOB_TEST(any_source_says_who_sent, .size = 5, .variant = 200000),
    JOB_TEST(the_earlier_receive_wins_whether_or_not_it_names_its_source, .size = 2),
    JOB_TEST(thousands_of_unmatched_sends_block_no_collective, .size = 2),
    JOB_TEST(thousands_of_unmatched_sends_block_no_collective, .size = 3,
             .settings = "HOCKET_ALGORITHM=pairwise", .slow_across_hosts = true),
    JOB_TEST(blocking_eager_sends_need_no_receiver, .size = 2, .variant = false),
    JOB_TEST(blocking_eager_sends_need_no_receiver, .size = 2, .variant = true),
    JOB_TEST(only_an_eager_send_finishes_unmatched, .size = 2),
    JOB_TEST(sends_take_no_call_number, .size = 3),
    JOB_TEST(a_rank_sends_to_itself, .size = 1),
    JOB_TEST(a_rank_sends_to_itself, .size = 3),
    JOB_TEST(a_batch_exchanges_with_everybody, .size = 2),
    JOB_TEST(a_batch_exchanges_with_everybody, .size = 5),
    JOB_TEST(a_batch_exchanges_with_everybody, .size = 33, .slow_across_hosts = true),
    JOB_TEST(a_batch_matches_plain_calls_in_listed_order, .size = 2),
    JOB_TEST(a_long_stream_stays_in_order, .size = 2),
    JOB_TEST(a_long_stream_stays_in_order, .size = 4, .slow_across_hosts = true),
    JOB_TEST(a_flood_of_eager_sends_reaches_a_late_receiver, .size = 2, .slow_across_hosts = true),
};

JOB_MAIN(TESTS)
