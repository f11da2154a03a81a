/* Connections and bytes of the start-up exchange at its busiest process, for records of the given lengths.
 *
 *     hocket run -n 256 startup_traffic measure BYTES...
 *     startup_traffic simulate SIZE PER_ROOT BYTES...
 *
 * Both print "CONNECTIONS SENT RECEIVED", each the most of any one process. */
#include "base/descriptor.h"
#include "base/error.h"
#include "rendezvous/exchange.h"
#include "rendezvous/greeting.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/types.h>

/* As long as hocket_init's are by default. */
#define TERMS "HOCKET_ALGORITHM=auto\nHOCKET_CUSTOM_ALLREDUCE=on\nHOCKET_TRANSPORT=auto or shm\n"

enum { MOST_ALLGATHERS = 8, MOST_RECORD_BYTES = 512 };

typedef struct traffic {
    uint64_t connections, sent, received;
} traffic;

typedef struct workload {
    int allgathers;
    size_t record_bytes[MOST_ALLGATHERS];
} workload;

static void keep_most(traffic *most, traffic one)
{
    most->connections = one.connections > most->connections ? one.connections : most->connections;
    most->sent = one.sent > most->sent ? one.sent : most->sent;
    most->received = one.received > most->received ? one.received : most->received;
}

static int report(traffic most)
{
    printf("%llu %llu %llu\n", (unsigned long long)most.connections, (unsigned long long)most.sent,
           (unsigned long long)most.received);
    return 0;
}

/* ---- Measuring: the linker sends the library's socket calls through these ---- */

static traffic counted;

int __real_connect(int socket, const void *address, unsigned length);
int __real_accept4(int listener, void *address, unsigned *length, int flags);
ssize_t __real_send(int socket, const void *data, size_t bytes, int flags);
ssize_t __real_recv(int socket, void *data, size_t bytes, int flags);
__typeof__(__real_connect) __wrap_connect;
__typeof__(__real_accept4) __wrap_accept4;
__typeof__(__real_send) __wrap_send;
__typeof__(__real_recv) __wrap_recv;

int __wrap_connect(int socket, const void *address, unsigned length)
{
    int result = __real_connect(socket, address, length);
    counted.connections += result == 0;
    return result;
}

int __wrap_accept4(int listener, void *address, unsigned *length, int flags)
{
    int accepted = __real_accept4(listener, address, length, flags);
    counted.connections += accepted >= 0;
    return accepted;
}

ssize_t __wrap_send(int socket, const void *data, size_t bytes, int flags)
{
    ssize_t sent = __real_send(socket, data, bytes, flags);
    counted.sent += sent > 0 ? (uint64_t)sent : 0;
    return sent;
}

ssize_t __wrap_recv(int socket, void *data, size_t bytes, int flags)
{
    ssize_t received = __real_recv(socket, data, bytes, flags);
    counted.received += received > 0 ? (uint64_t)received : 0;
    return received;
}

static hocket_status run_and_collect(hk_exchange *exchange, int size, workload work, traffic *most)
{
    static const char record[MOST_RECORD_BYTES];
    void *all = calloc((size_t)size, sizeof record);
    hocket_status status = all ? HOCKET_OK : hk_fail_errno("cannot allocate memory");
    for (int i = 0; i < work.allgathers && !status; i++)
        status = hk_exchange_allgather(exchange, record, all, work.record_bytes[i]);
    traffic own = counted;
    if (!status)
        status = hk_exchange_allgather(exchange, &own, all, sizeof own);
    for (int rank = 0; rank < size && !status; rank++)
        keep_most(most, ((const traffic *)all)[rank]);
    free(all);
    return status;
}

static int measure(workload work)
{
    static hk_settings settings;
    const hocket_config config = HOCKET_CONFIG_INIT;
    hk_exchange *exchange = NULL;
    traffic most = {0};
    hk_descriptors_init();
    hocket_status status = hk_settings_read(&settings, &config);
    if (!status)
        status = hk_exchange_open(&settings, &config, TERMS, &exchange);
    if (!status)
        status = run_and_collect(exchange, settings.size, work, &most);
    hk_exchange_close(exchange, status);
    if (status)
        fprintf(stderr, "%s\n", hocket_last_error());
    return status ? 1 : settings.rank == 0 ? report(most) : 0;
}

/* ---- Simulating: the frames that the exchange sends, along the real topology ---- */

static void add_frame(traffic *ranks, int from, int to, size_t bytes)
{
    ranks[from].sent += sizeof(hk_frame_header) + bytes;
    ranks[to].received += sizeof(hk_frame_header) + bytes;
}

static void add_connection(traffic *ranks, int caller, int root)
{
    ranks[caller].connections++;
    ranks[root].connections++;
    add_frame(ranks, root, caller, offsetof(hk_greeting, terms));
    add_frame(ranks, caller, root, offsetof(hk_greeting, terms) + strlen(TERMS));
    add_frame(ranks, root, caller, sizeof(hk_welcome));
}

static void add_served_rank(traffic *ranks, hk_topology topology, int rank, workload work)
{
    int root = hk_topology_root_of(topology, rank);
    add_connection(ranks, rank, root);
    add_frame(ranks, root, rank, sizeof(hk_digest));
    for (int i = 0; i < work.allgathers; i++) {
        add_frame(ranks, rank, root, work.record_bytes[i]);
        add_frame(ranks, root, rank, work.record_bytes[i] * (size_t)topology.size);
    }
}

static void add_root(traffic *ranks, hk_topology topology, int root, workload work)
{
    int neighbours[HK_MOST_NEIGHBOURS], count = hk_topology_neighbours(topology, root, neighbours);
    for (int i = 0; i < count; i++)
        if (neighbours[i] < root)
            add_connection(ranks, root, neighbours[i]);
    for (int step = 0; step < hk_topology_steps(topology); step++) {
        hk_bruck_step bruck = hk_topology_step(topology, root, step);
        add_frame(ranks, root, bruck.to, sizeof(hk_digest));
        add_frame(ranks, root, bruck.to, 0); /* the roll call */
        for (int i = 0; i < work.allgathers; i++)
            add_frame(ranks, root, bruck.to, work.record_bytes[i] * (size_t)bruck.sent.count);
    }
}

static int simulate(hk_topology topology, workload work)
{
    traffic most = {0}, *ranks = calloc((size_t)topology.size, sizeof *ranks);
    if (!ranks)
        return 1;
    for (int rank = 0; rank < topology.size; rank++)
        (rank == hk_topology_root_of(topology, rank) ? add_root : add_served_rank)(ranks, topology, rank,
                                                                                   work);
    for (int rank = 0; rank < topology.size; rank++)
        keep_most(&most, ranks[rank]);
    free(ranks);
    return report(most);
}

static bool read_workload(char **words, int count, workload *work)
{
    work->allgathers = count;
    for (int i = 0; i < count && i < MOST_ALLGATHERS; i++) {
        int bytes;
        if (hk_parse_int("BYTES", words[i], 0, MOST_RECORD_BYTES, &bytes))
            return false;
        work->record_bytes[i] = (size_t)bytes;
    }
    return count <= MOST_ALLGATHERS;
}

int main(int argc, char **argv)
{
    workload work;
    hk_topology topology;
    if (argc > 2 && strcmp(argv[1], "measure") == 0 && read_workload(argv + 2, argc - 2, &work))
        return measure(work);
    if (argc > 4 && strcmp(argv[1], "simulate") == 0 && read_workload(argv + 4, argc - 4, &work) &&
        !hk_parse_int("SIZE", argv[2], 1, HOCKET_MAX_RANKS, &topology.size) &&
        !hk_parse_int("PER_ROOT", argv[3], 1, INT_MAX, &topology.per_root))
        return simulate(topology, work);
    fputs("usage: startup_traffic measure BYTES... | simulate SIZE PER_ROOT BYTES...\n", stderr);
    return 2;
}
