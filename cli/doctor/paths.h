/* What lies between two rows of the matrix. */
#ifndef CLI_DOCTOR_PATHS_H
#define CLI_DOCTOR_PATHS_H

#include "doctor/topology.h"

#include <hwloc.h>

typedef struct path_end {
    hwloc_const_cpuset_t cpus; /* a rank's own, or those nearest to a device */
    hwloc_obj_t device;        /* NULL for a rank */
} path_end;

void paths_find(hwloc_topology_t machine, const path_end *ends, topology *result);

#endif
