/* Recorded things in words. Whatever a record holds, the words are one line that cannot steer a terminal. */
#ifndef CLI_STATUS_WORDS_H
#define CLI_STATUS_WORDS_H

#include "base/text.h"
#include "status/records.h"

enum { CALL_WORDS_BYTES = 512 };

void add_safely(hk_text *text, const char *value);
void print_safely(FILE *stream, const char *value);
/* As the library's messages have it: allreduce(count 100, f32, sum, label "loss"). */
void add_call(hk_text *text, const record *owner, const hk_recorded_call *call);
/* 12 ms, 3.4 s, 5 min 6 s or 7 h 8 min. */
void add_span(hk_text *text, int64_t nanoseconds);
/* A time of the owner's clock, as 2031-04-05T06:07:08.009Z. */
void add_moment(hk_text *text, const record *owner, int64_t time);

/* A later library may know values that this one has no name for. */
static inline const char *or_unknown(const char *name)
{
    return name ? name : "unknown";
}

#endif
