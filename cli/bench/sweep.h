/* One rank's part in a benchmark. */
#ifndef CLI_BENCH_SWEEP_H
#define CLI_BENCH_SWEEP_H

#include "bench/options.h"

/* Joins the job, measures every type, reduction, root and size asked for, and returns the exit code. */
int bench_sweep(const bench_options *options);

#endif
