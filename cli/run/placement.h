/* Shares the cores that this process may use among the ranks. */
#ifndef CLI_RUN_PLACEMENT_H
#define CLI_RUN_PLACEMENT_H

#include <stdbool.h>

typedef struct placement placement;

/* NULL means no binding, and the next two functions accept it. */
placement *placement_plan(int ranks);
/* Binds the calling thread, if the system lets it. */
void placement_bind(const placement *plan, int rank);
void placement_free(placement *plan);

/* Prints each rank's CPUs, or why there is no binding. */
void placement_print(int ranks, bool bind);

#endif
