/* Puts records together by job and group, and works out what each rank is doing and who holds others up. */
#ifndef CLI_STATUS_GROUPS_H
#define CLI_STATUS_GROUPS_H

#include "status/records.h"

typedef enum activity { STARTING, IDLE, IN_FLIGHT, IN_CALL, FAILED } activity;

typedef struct member {
    const record *record;
    activity activity;
    const hk_recorded_call *call; /* the one that it is in, or its last; NULL if there is none */
    int64_t since, span;          /* of the activity */
    bool behind, differs;
    const record *waits_in; /* its record in another group, in which it is waiting instead */
} member;

typedef struct group {
    const hk_record_head *head; /* of any member: the ids and the size are the same in all */
    member *members;            /* by rank */
    size_t count;
    const record *failure; /* the first to fail, or NULL */
    int64_t job_made, made;
    uint64_t differing_call; /* 0 if all agree */
} group;

typedef struct survey {
    group *groups; /* those of one job together, and each oldest first */
    size_t count;
    member *members;
} survey;

/* The survey points into `set`. Of several records of one rank in one group, it uses the most telling. */
survey survey_make(record_set *set);
void survey_free(survey *self);

static inline bool group_has_failed(const group *self)
{
    return self->failure || self->differing_call;
}

const char *group_state_name(const group *self);
const char *activity_name(activity doing);
/* How long a call took, or had lasted when the record was taken. */
int64_t call_span(const record *owner, const hk_recorded_call *call);
/* Calls `visit` for each run of ranks that have no record. */
void group_each_gap(const group *self, void (*visit)(void *context, int first, int last), void *context);

#endif
