/* The kinds of store that hk_stores_open chooses from. */
#ifndef HK_STORE_KINDS_H
#define HK_STORE_KINDS_H

#include "rendezvous/stores.h"

/* An address as the user gave it. */
typedef struct hk_store_address {
    const char *setting; /* what errors call it */
    const char *text;
} hk_store_address;

/* Names the setting and its value, without any password, and then says why. */
hocket_status hk_store_refuse_address(hocket_status status, const hk_store_address *address, const char *why);

hocket_status hk_store_open_callbacks(const hocket_store *given, hk_meeting_store **store);
hocket_status hk_store_open_allgather(const hocket_config *config, hk_meeting_store **store);
hocket_status hk_store_open_file(const hk_store_request *request, const hk_store_address *address,
                                 hk_meeting_store **store);

#endif
