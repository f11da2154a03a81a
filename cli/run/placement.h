/* Shares the cores that this process may use among the ranks. */
#ifndef CLI_RUN_PLACEMENT_H
#define CLI_RUN_PLACEMENT_H

#include <hwloc.h>
#include <stdbool.h>

typedef struct placement placement;

/* NULL means no binding, and the functions that take a plan accept it. */
placement *placement_plan(int ranks);
/* For showing: it reads the topology even where a job would not need it. NULL if it cannot. */
placement *placement_plan_always(int ranks);
/* NULL if the rank is not bound, or memory ran out. The caller frees it. */
hwloc_bitmap_t placement_cpus(const placement *plan, int rank);
/* Binds the calling thread, if the system lets it. */
void placement_bind(const placement *plan, int rank);
void placement_free(placement *plan);

/* Prints each rank's CPUs, or why there is no binding. */
void placement_print(int ranks, bool bind);

#endif
