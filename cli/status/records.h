/* The records that have been gathered, and the reader that lets in only those that make sense. */
#ifndef CLI_STATUS_RECORDS_H
#define CLI_STATUS_RECORDS_H

#include "engine/record.h"

#include <stdio.h>

/* Its texts are terminated, its ranks, kinds and states are in range, and its times can be subtracted. */
typedef struct record {
    hk_record_head head;
    hk_recorded_call calls[]; /* oldest first */
} record;

typedef struct record_set {
    record **items;
    size_t count, capacity;
} record_set;

/* These two return NULL, or what is wrong. The records before a bad one are kept. */
const char *records_read(record_set *set, FILE *stream);
const char *records_add_live(record_set *set, const hk_record *live, bool frozen);
bool records_write(const record_set *set, FILE *stream);
/* Keeps those whose job and group have ids that begin with these. */
void records_filter(record_set *set, const char *job, const char *group);
void records_free(record_set *set);

/* Ends the command if memory is short. */
void *resized(void *items, size_t count, size_t item_bytes);

#endif
