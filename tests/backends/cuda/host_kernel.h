/* The kernel's own source, run by host threads. */
#ifndef TEST_HOST_KERNEL_H
#define TEST_HOST_KERNEL_H

#include "cuda/layout.h"

enum { MOST_HOST_THREADS = 4 };

/* Runs the lanes one after another, each with `threads` threads. All addresses must be the CPU's. */
void run_on_host(const kernel_call *call, uint32_t threads);

#endif
