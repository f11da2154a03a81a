/* A survey, for people or for programs. */
#ifndef CLI_STATUS_REPORT_H
#define CLI_STATUS_REPORT_H

#include "status/groups.h"

typedef struct report_options {
    bool all;  /* a row for each rank, however many there are */
    int calls; /* how many recent ones to list for each */
} report_options;

void report_tables(FILE *stream, const survey *groups, const report_options *options);
void report_json(FILE *stream, const survey *groups, const report_options *options);

/* Where the last `wanted` calls of a record begin. */
static inline uint32_t first_listed_call(const record *owner, int wanted)
{
    return owner->head.call_count > (uint32_t)wanted ? owner->head.call_count - (uint32_t)wanted : 0;
}

static inline const char *call_state_name(const hk_recorded_call *call)
{
    return call->state == HK_CALL_FINISHED ? "finished"
           : call->state == HK_CALL_FAILED ? "failed"
                                           : "unfinished";
}

#endif
