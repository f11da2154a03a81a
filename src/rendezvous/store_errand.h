/* Runs calls that cannot be told to stop, such as a name look-up, on a thread that can be left behind. */
#ifndef HK_STORE_ERRAND_H
#define HK_STORE_ERRAND_H

#include "rendezvous/store_wait.h"

#include <pthread.h>

/* With every signal blocked. */
hocket_status hk_store_start_thread(pthread_t *thread, void *(*run)(void *), void *argument);

/* `run` works on a copy of `data`, which is copied back if it ends in time. Its failure becomes the caller's.
 */
hocket_status hk_store_errand(const hk_store_wait *wait, hocket_status (*run)(void *data), void *data,
                              size_t bytes);

#endif
