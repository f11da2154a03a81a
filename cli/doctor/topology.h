/* Ranks, GPUs and NICs, and the path between each two. */
#ifndef CLI_DOCTOR_TOPOLOGY_H
#define CLI_DOCTOR_TOPOLOGY_H

#include <hocket.h>
#include <stdbool.h>

enum { MOST_DEVICES = 256, MOST_ROWS = HOCKET_MAX_HOST_RANKS + MOST_DEVICES };

/* Nearest first. */
typedef enum path_kind {
    PATH_SELF,
    PATH_NVLINK,
    PATH_XGMI,
    PATH_CACHE,
    PATH_SWITCH,
    PATH_SWITCHES,
    PATH_HOST_BRIDGE,
    PATH_NODE,
    PATH_SOCKET,
    PATH_SYSTEM,
    PATH_KINDS
} path_kind;

extern const struct path_words {
    const char *cell, *meaning;
} path_words[PATH_KINDS];

typedef enum row_kind { ROW_RANK, ROW_GPU, ROW_NIC } row_kind;

typedef struct topology_row {
    row_kind kind;
    char name[16];
    char cpus[256], numa[64]; /* lists such as 0-3,8 */
    char bus[16];             /* these three are empty where they do not apply or are not known */
    char devices[96];         /* the operating system's names for it */
    char model[128];
} topology_row;

/* Plain data, since it comes from another process. */
typedef struct topology {
    char error[256];    /* if it is not empty, nothing else counts */
    const char *source; /* "machine", or the variable that stands in for it */
    const char *ignored_source;
    int ranks;
    bool bound;
    int packages, numa_nodes, cores, cpus;
    int row_count, devices_left_out;
    topology_row rows[MOST_ROWS];
    unsigned char paths[MOST_ROWS][MOST_ROWS];
} topology;

/* Places the ranks as `hocket run` would. */
void topology_read(topology *result, int ranks, double seconds);

#endif
