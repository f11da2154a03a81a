#include "bench/buffers.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { PAGE_BYTES = 4096, HOST_NAME_BYTES = 72 };

/* The number after `key` at the start of a line, or infinity. */
static double number_in_file(const char *path, const char *key)
{
    double number = INFINITY;
    FILE *file = fopen(path, "re");
    if (!file)
        return number;
    for (char line[128]; isinf(number) && fgets(line, sizeof line, file);) {
        if (strncmp(line, key, strlen(key)) != 0)
            continue;
        char *end;
        double found = strtod(line + strlen(key), &end);
        if (end != line + strlen(key))
            number = found;
    }
    fclose(file);
    return number;
}

/* Inside a container, the root of the cgroup tree carries the container's limit. */
static double available_bytes(void)
{
    return fmin(1024 * number_in_file("/proc/meminfo", "MemAvailable:"),
                number_in_file("/sys/fs/cgroup/memory.max", ""));
}

typedef struct host {
    char name[HOST_NAME_BYTES];
    double available_bytes;
} host;

/* malloc grants more than there is, and the kernel would then kill some process or other to find it. */
static bool hosts_have_room(const host *hosts, int ranks, double bytes_per_rank, char *why, size_t capacity)
{
    for (int rank = 0; rank < ranks; rank++) {
        int neighbours = 0;
        for (int other = 0; other < ranks; other++)
            neighbours += strcmp(hosts[other].name, hosts[rank].name) == 0;
        if (neighbours * bytes_per_rank > hosts[rank].available_bytes) {
            snprintf(why, capacity,
                     "cannot allocate the buffers: they take %.0f MiB on %s, which has %.0f MiB to spare; "
                     "lower -e",
                     neighbours * bytes_per_rank / (1 << 20), hosts[rank].name,
                     hosts[rank].available_bytes / (1 << 20));
            return false;
        }
    }
    return true;
}

static allocation check_room(hocket_comm *comm, double bytes_per_rank, char *why, size_t capacity)
{
    host own = {.available_bytes = available_bytes()};
    gethostname(own.name, sizeof own.name - 1);
    host *hosts = calloc((size_t)hocket_size(comm), sizeof *hosts);
    allocation outcome = FAILED;
    if (!hosts)
        snprintf(why, capacity, "out of memory");
    else if (hocket_allgather(comm, &own, hosts, sizeof own, HOCKET_U8, NULL) != HOCKET_OK)
        snprintf(why, capacity, "%s", hocket_last_error());
    else
        outcome =
            hosts_have_room(hosts, hocket_size(comm), bytes_per_rank, why, capacity) ? ALLOCATED : TOO_LARGE;
    free(hosts);
    return outcome;
}

static bool allocate(hocket_comm *comm, bool shared, size_t bytes, void **pointer)
{
    if (shared)
        return hocket_alloc(comm, bytes, pointer, NULL) == HOCKET_OK;
    *pointer = aligned_alloc(PAGE_BYTES, bytes);
    return *pointer != NULL;
}

static size_t whole_pages(size_t bytes)
{
    return (bytes / PAGE_BYTES + 1) * PAGE_BYTES;
}

allocation buffers_allocate(buffers *memory, hocket_comm *comm, const bench_options *options, char *why,
                            size_t capacity)
{
    int ranks = hocket_size(comm);
    size_t piece = options->max_bytes / (size_t)collective_pieces(options->kind, ranks);
    size_t in_bytes = whole_pages(piece * (size_t)collective_input_pieces(options->kind, ranks));
    size_t out_bytes = whole_pages(options->max_bytes);
    *memory = (buffers){.shared = options->shared_buffers, .counts = calloc((size_t)ranks, sizeof(size_t))};
    allocation room = check_room(comm, (double)in_bytes + (double)out_bytes, why, capacity);
    if (room != ALLOCATED)
        return room;
    if (!allocate(comm, memory->shared, in_bytes, &memory->in) ||
        !allocate(comm, memory->shared, out_bytes, &memory->out) || !memory->counts) {
        snprintf(why, capacity, "cannot allocate the buffers for %zu bytes: %s", options->max_bytes,
                 memory->shared && !memory->out ? hocket_last_error() : "out of memory");
        return FAILED;
    }
    return ALLOCATED;
}

void buffers_free(buffers *memory, hocket_comm *comm)
{
    if (memory->shared) {
        hocket_free(comm, memory->in);
        hocket_free(comm, memory->out);
    } else {
        free(memory->in);
        free(memory->out);
    }
    free(memory->counts);
}
