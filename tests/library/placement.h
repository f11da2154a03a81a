/* Which ranks of a test's job count as one host. A placement is a letter for each rank, repeated as often as
 * needed, which becomes its HOCKET_HOST_ID: "abacba" interleaves hosts of 3, 2 and 1 ranks. */
#ifndef TEST_PLACEMENT_H
#define TEST_PLACEMENT_H

#include <stdbool.h>

#define ONE_HOST "a"
/* The one placement that is not letters: HOCKET_TRANSPORT=tcp makes each rank a host. */
#define OVER_TCP "tcp"

/* TEST_HOSTS, or NULL. */
const char *placement_asked_for(void);
int placement_host_count(const char *placement, int size);
/* Sets this process's environment. */
void placement_take(const char *placement, int rank, int size);

/* Whether this rank's job has several hosts, so that the library promises less: another order of folding,
 * and errors whose words differ between ranks. */
extern bool job_spans_hosts;

#endif
