/* Runs work in child processes, with a deadline. A sick machine is just where a driver or a rank hangs or
 * crashes, and the report must still come out. */
#ifndef CLI_DOCTOR_APART_H
#define CLI_DOCTOR_APART_H

#include <stdbool.h>
#include <stddef.h>

typedef struct child_end {
    enum { CHILD_DONE, CHILD_FAILED, CHILD_CRASHED, CHILD_LATE, CHILD_NOT_STARTED } how;
    char words[96]; /* such as "was killed by signal 11 (Segmentation fault)" */
} child_end;

typedef struct apart_job {
    int count;
    bool (*work)(int index, void *results);
    void *results; /* what the children write here comes back */
    size_t results_bytes;
    double seconds;
    bool fail_together; /* once one has failed, the others have only a moment more */
} apart_job;

/* Needs no descriptor, which may be what the machine lacks. */
void run_apart(const apart_job *job, child_end *ends);

#endif
