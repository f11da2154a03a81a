/* What every failure of a communicator must look like. */
#ifndef TEST_FAILURE_H
#define TEST_FAILURE_H

#include "job.h"

hocket_failure last_failure(void);
void check_error_names_rank(int rank);
void check_error_has_number(unsigned long long number);

/* The last error is `status`, and blames `culprit` with its host and pid, in words and as data. */
void check_blame(hocket_status status, int culprit);

/* Of the `count` ranks first, first + step and so on, the last error lists all, or across hosts some, in
 * order and with no other. Returns the first that it lists. */
int check_culprits(int first, int step, int count);

/* Every kind of call now repeats the last error at once. On one host, it reads the same on all ranks that
 * call this. */
void check_failure_is_shared_and_lasts(hocket_comm *comm, hocket_status status);

/* Both of the above. */
void check_failure(hocket_comm *comm, hocket_status status, int culprit);

#endif
