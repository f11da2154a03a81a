/* Merges several streams of bytes into one, so that each line stays whole.
 *
 * A line is kept until its newline comes. A prompt, a progress bar or a huge line cannot wait for that: it
 * is shown unfinished, and then the other sources wait for its end, but not for ever. No byte is added
 * unless two sources would otherwise share a line. */
#ifndef CLI_RUN_MERGER_H
#define CLI_RUN_MERGER_H

#include <stdbool.h>
#include <stddef.h>

enum { MERGER_CHUNK_BYTES = 65536 };

typedef struct merger merger;
typedef void merger_sink(void *context, const char *bytes, size_t length);

/* Sources 0 to ranks - 1 are the ranks; one more, which never gets a prefix, is the launcher.
 * `interactive` says that a person is watching. A merger lasts as long as the process. */
merger *merger_create(int ranks, bool prefix, bool interactive, merger_sink *sink, void *context);

/* Whether it takes a chunk now. */
bool merger_has_room(const merger *self, int index);
void merger_add(merger *self, int index, const char *bytes, size_t length);
void merger_end(merger *self, int index);

/* Writes what is due, given that the sources were waited on for `waited` more seconds. Time spent on the
 * sink does not count, so a slow reader breaks no line. Returns the seconds until more may be due. */
double merger_flush(merger *self, double waited);

#endif
