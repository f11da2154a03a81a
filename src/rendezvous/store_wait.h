/* How a store waits: until the deadline, and calling the interrupt hook on the way. */
#ifndef HK_STORE_WAIT_H
#define HK_STORE_WAIT_H

#include "rendezvous/stores.h"

typedef struct hk_store_wait {
    const char *awaited;     /* for messages */
    const hk_time *deadline; /* its owner may move it between calls */
    int (*interrupt)(void *context);
    void *interrupt_context;
    hk_time began, warn_at; /* 0 unless it waits for all ranks, which the exchange then cannot watch */
    int rank;
} hk_store_wait;

hk_store_wait hk_store_wait_start(const hk_store_request *request, const char *awaited);
/* For a store that gathers. */
hk_store_wait hk_store_wait_for_ranks(const hk_store_request *request, const char *awaited);
/* Fails once the deadline has passed or the hook says so. */
hocket_status hk_store_check(const hk_store_wait *wait);
/* Between tries. `pause` starts at 0 and grows. */
hocket_status hk_store_pause(const hk_store_wait *wait, hk_time *pause);
/* Until `events` or an error on the descriptor. */
hocket_status hk_store_await(const hk_store_wait *wait, int descriptor, short events);

#endif
