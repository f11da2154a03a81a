/* A file in the Trace Event Format, to which any number of processes add events, one on each line. Each takes
 * a lock and moves the closing bracket, so the file is whole JSON after every addition. It is the format's
 * array form, which Perfetto opens even if a writer was killed in the middle of a line. */
#ifndef HK_TRACE_FILE_H
#define HK_TRACE_FILE_H

#include "base/clock.h"
#include "base/error.h"

enum { HK_TRACE_LONGEST_LINE = 2048 };

typedef struct hk_trace_file {
    int descriptor;
    /* Nanoseconds since 1970 at which its time is 0. Times since 1970 itself would lose digits in a double.
     */
    hk_time base;
} hk_trace_file;

/* Makes the file, or checks that it is empty or a trace of hocket's. Close it even if this fails. */
hocket_status hk_trace_file_open(hk_trace_file *file, const char *path);
/* Each line of `events` begins with a comma. With none, this only settles the base, which must come first.
 * It waits for as long as another process holds the file. */
hocket_status hk_trace_file_add(hk_trace_file *file, const char *events, size_t bytes);

#endif
