/* Carries the ranks' stdout and stderr to the launcher's.
 *
 * Each stream has a thread, so that a slow reader holds up neither the other stream nor the supervisor. When
 * both go to one file there is one stream, and what a rank writes to the two stays in order. */
#ifndef CLI_RUN_OUTPUT_H
#define CLI_RUN_OUTPUT_H

#include <stdbool.h>

typedef struct relay relay;

typedef struct output {
    int relay_count;
    int finishing; /* how many have been told to finish */
    relay *relays[2];
} output;

/* These three return false with errno set. */
bool output_open(output *self, int ranks, bool prefix);
/* Gives a rank's stdout and stderr, which may be one descriptor, for the caller to close. */
bool output_connect(output *self, int rank, int ends[2]);
bool output_start(output *self);

/* Prints a line on stderr, after what the ranks have written so far. Never blocks. */
__attribute__((format(printf, 2, 3))) void output_notice(output *self, const char *format, ...);

/* Tells one more stream to write what it has and stop. Returns a descriptor that is readable once it has,
 * or -1 when no stream is left. */
int output_finish_next(output *self);

bool output_reader_left(const output *self);
/* Whether a write failed for another reason, such as a full disk. */
bool output_was_lost(const output *self);

#endif
