/* Sends, receives and batches. On a device a send holds its stream until it is received. */
#include "suite.h"

static const size_t SIZES[] = {0, 1, 1021, HOCKET_EAGER_BYTES, HOCKET_EAGER_BYTES + 1, MIB + 3};
enum { SIZE_COUNT = COUNT_OF(SIZES) };

static uint64_t seed_of(int from, int to, size_t number)
{
    return hash_of(hash_of(from, to), number);
}

static hocket_status start(hocket_comm *comm, bool sends, const parcel *content, int peer, int tag,
                           const hocket_opts *opts)
{
    return sends ? hocket_send(comm, content->data, content->bytes, HOCKET_U8, peer, tag, opts)
                 : hocket_recv(comm, content->data, content->bytes, HOCKET_U8, peer, tag, opts);
}

/* Each size by itself, and then all of them in flight at once. */
static void send_all_sizes(hocket_comm *comm, int from, int to, void *stream)
{
    bool sends = hocket_rank(comm) == from;
    for (int together = 0; together < 2; together++) {
        parcel contents[SIZE_COUNT];
        ending ends[SIZE_COUNT];
        for (size_t i = 0; i < SIZE_COUNT; i++)
            contents[i] = (sends ? parcel_to_send : parcel_to_receive)(SIZES[i], seed_of(from, to, i));
        for (size_t i = 0; i < SIZE_COUNT; i++) {
            job_note("%zu bytes from rank %d to rank %d", SIZES[i], from, to);
            uint64_t luck = seed_of(from, to, i + (sends ? SIZE_COUNT : 0));
            way how = (way)(together ? WAITED + luck % (WAY_COUNT - WAITED) : luck % WAY_COUNT);
            hocket_opts opts = ending_prepare(&ends[i], how, stream);
            CHECK_OK(start(comm, sends, &contents[i], sends ? to : from, 0, &opts));
            if (!together) {
                CHECK_OK(ending_await(&ends[i], HOCKET_OK));
                parcel_check(&contents[i]);
            }
        }
        for (size_t i = SIZE_COUNT; together && i-- > 0;) {
            CHECK_OK(ending_await(&ends[i], HOCKET_OK));
            parcel_check(&contents[i]);
        }
    }
}

void check_transfers(hocket_comm *comm, void *stream)
{
    int rank = hocket_rank(comm), size = hocket_size(comm);
    for (int from = 0; from < size && size > 1; from++)
        if (rank == from || rank == (from + 1) % size)
            send_all_sizes(comm, from, (from + 1) % size, stream);
}

void exchange_with_all(hocket_comm *comm, size_t bytes, way how, void *stream)
{
    enum { EACH_WAY = 2, MOST = 2 * EACH_WAY * JOB_MAX_RANKS };
    static hocket_transfer transfers[MOST];
    static parcel contents[MOST];
    int rank = hocket_rank(comm), size = hocket_size(comm), peers[JOB_MAX_RANKS];
    size_t count = 0;
    job_note("a batch of %zu bytes with each of %d ranks", bytes, size);
    shuffle(peers, size, hash_of(rank, bytes));
    for (int i = 0; i < size * 2 * EACH_WAY; i++) {
        /* All sends come first, so that only a batch can get through. */
        int peer = peers[i % size];
        bool sends = i < size * EACH_WAY;
        size_t number = (size_t)(i / size % EACH_WAY);
        if (peer == rank && on_device())
            continue;
        contents[count] = sends ? parcel_to_send(bytes / (number + 1), seed_of(rank, peer, number))
                                : parcel_to_receive(bytes / (number + 1), seed_of(peer, rank, number));
        transfers[count] = (hocket_transfer){.direction = sends ? HOCKET_SEND : HOCKET_RECV,
                                             .buffer = contents[count].data,
                                             .count = contents[count].bytes,
                                             .dtype = HOCKET_U8,
                                             .peer = peer};
        count++;
    }
    ending end;
    hocket_opts opts = ending_prepare(&end, how, stream);
    CHECK_OK(ending_await(&end, hocket_batch(comm, transfers, count, &opts)));
    for (size_t i = 0; i < count; i++)
        parcel_check(&contents[i]);
}

void check_batches(hocket_comm *comm, void *stream)
{
    for (size_t i = 0; i < SIZE_COUNT; i++)
        exchange_with_all(comm, SIZES[i] < MIB ? SIZES[i] : 300 * KIB, (way)(i % WAY_COUNT), stream);
}

static void tags_pick_the_message(hocket_comm *comm)
{
    enum { TAGS = 4 };
    int rank = hocket_rank(comm), size = hocket_size(comm);
    int next = (rank + 1) % size, previous = (rank + size - 1) % size;
    parcel contents[2 * TAGS];
    ending ends[2 * TAGS];
    for (int i = 0; i < 2 * TAGS; i++) {
        bool sends = i < TAGS;
        int number = sends ? i : 2 * TAGS - 1 - i;
        size_t bytes = number == 1 ? 100 : 2 * HOCKET_EAGER_BYTES;
        contents[i] = sends ? parcel_to_send(bytes, seed_of(rank, next, (size_t)number))
                            : parcel_to_receive(bytes, seed_of(previous, rank, (size_t)number));
        hocket_opts opts = ending_prepare(&ends[i], WAITED, NULL);
        /* Tags that differ only in bits that a vendor may lack. */
        CHECK_OK(start(comm, sends, &contents[i], sends ? next : previous, number << 29, &opts));
        if (i == TAGS - 1)
            flight_run_all(comm, 64, 2, NULL); /* an unmatched send blocks no collective */
    }
    for (int i = 0; i < 2 * TAGS; i++) {
        CHECK_OK(ending_await(&ends[i], HOCKET_OK));
        parcel_check(&contents[i]);
    }
}

static void any_source_says_who_sent(hocket_comm *comm, size_t bytes, int tag)
{
    int rank = hocket_rank(comm);
    if (rank > 0) {
        parcel content = parcel_to_send(bytes, seed_of(rank, 0, bytes));
        CHECK_OK(start(comm, true, &content, 0, tag, NULL));
        parcel_check(&content);
        return;
    }
    bool seen[JOB_MAX_RANKS] = {true};
    for (int i = 1; i < hocket_size(comm); i++) {
        int source = -1;
        hocket_opts opts = HOCKET_OPTS_INIT;
        opts.source = &source;
        parcel content = parcel_to_receive(bytes, 0);
        CHECK_OK(start(comm, false, &content, HOCKET_ANY_SOURCE, tag, &opts));
        CHECK(source > 0 && source < hocket_size(comm) && !seen[source]);
        seen[source] = true;
        content.seed = seed_of(source, 0, bytes);
        parcel_check(&content);
    }
}

static void devices_match_in_order_only(hocket_comm *comm, void *stream)
{
    int rank = hocket_rank(comm), next = (rank + 1) % hocket_size(comm);
    parcel content = parcel_to_send(100, 1);
    hocket_opts opts = device_opts(stream);
    CHECK_STATUS(start(comm, true, &content, next, 1, &opts), HOCKET_ERR_UNSUPPORTED);
    CHECK_STATUS(start(comm, false, &content, HOCKET_ANY_SOURCE, 0, &opts), HOCKET_ERR_UNSUPPORTED);
    CHECK_STATUS(start(comm, true, &content, rank, 0, &opts), HOCKET_ERR_UNSUPPORTED);
    parcel_check(&content);
    exchange_with_all(comm, 100, WAITED, stream);
}

void check_matching(hocket_comm *comm, void *stream)
{
    if (on_device()) {
        devices_match_in_order_only(comm, stream);
        return;
    }
    tags_pick_the_message(comm);
    any_source_says_who_sent(comm, 100, 1);
    any_source_says_who_sent(comm, 2 * HOCKET_EAGER_BYTES, 2);
}
