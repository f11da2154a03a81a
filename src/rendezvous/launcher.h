/* Reads who this process is from the variables of the launcher that started it. */
#ifndef HK_LAUNCHER_H
#define HK_LAUNCHER_H

#include <hocket.h>
#include <stdbool.h>

typedef struct hk_launch {
    const char *launcher; /* NULL if there is none */
    int rank, size;
    bool one_host;
    char job[512]; /* the same in all ranks of this job and in no other job on this host; empty if unknown */
} hk_launch;

const char *hk_launcher_name(void);
hocket_status hk_launch_read(hk_launch *launch);

#endif
