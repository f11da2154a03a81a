/* The vendor's part of one call, as a few ops. What a vendor lacks is built here, once for all of them. */
#ifndef HK_JOB_H
#define HK_JOB_H

#include "engine/call.h"
#include "engine/plugins.h"

/* A vendor's communicator. */
typedef struct hk_group {
    const hk_plugin *plugin; /* NULL if there is none */
    void *handle;
} hk_group;

typedef enum hk_job_way {
    HK_WAY_NONE, /* it cannot be done */
    HK_WAY_CHECK_ONLY,
    HK_WAY_DIRECT,
    HK_WAY_ALLTOALLV,
    HK_WAY_FOLDED,  /* on the host: an alltoallv of slices, hocket's own kernels, and another alltoallv */
    HK_WAY_REDUCES, /* a reduce to each rank */
} hk_job_way;

typedef struct hk_job_step {
    hocket_plugin_op op;
    void *ticket;
} hk_job_step;

typedef struct hk_job {
    struct hk_job *buried_before;
    hk_group group;
    hk_job_way way;
    int posted, finished, step_count;
    size_t scratch_bytes;
    char *scratch;
    void *arrays; /* that the ops point to */
    hk_job_step steps[];
} hk_job;

/* The same on every rank. */
hk_job_way hk_job_choose(hk_group group, const hk_call *call);
/* These give NULL if there is no memory. */
hk_job *hk_job_for_collective(hk_group group, const hk_call *call, hk_job_way way, int size);
/* The caller fills in `*transfers`. */
hk_job *hk_job_for_transfers(hk_group group, size_t count, hocket_plugin_transfer **transfers);
/* Readies the op of step `posted` of a collective, whose `scratch` is there by now. On the host, the steps
 * before must have finished. */
void hk_job_prepare(hk_job *job, const hk_call *call, int rank, int size);
/* After the last step. */
void hk_job_conclude(hk_job *job, const hk_call *call, int rank, int size);

void hk_job_free(hk_job *job);
/* For one that the vendor may never finish with. */
void hk_job_bury(hk_job *job);

#endif
