/* Finds one of NVIDIA's libraries, preferring the copy that the process already uses. */
#ifndef CUDA_RUNTIME_LIBRARY_H
#define CUDA_RUNTIME_LIBRARY_H

#include <stddef.h>

/* Tries a loaded file named STEM.so* or STEM-HASH.so* (as wheels rename them), then each of `sonames`, which
 * ends in NULL, on the search path, and then in `folder`. On failure, returns NULL and says why. */
void *library_open(const char *stem, const char *const *sonames, const char *folder, char *reason,
                   size_t capacity);
/* The file that a function was loaded from. */
const char *library_file(void (*function)(void));

#endif
