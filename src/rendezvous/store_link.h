/* Short TCP connections to a store's server. */
#ifndef HK_STORE_LINK_H
#define HK_STORE_LINK_H

#include "rendezvous/network.h"
#include "rendezvous/store_wait.h"

typedef struct hk_store_place {
    char host[256]; /* without brackets */
    uint16_t port;
    int count;
    hk_address addresses[HK_MOST_ADDRESSES];
} hk_store_place;

/* Reads host:port or [IPv6]:port. Returns what follows it, or NULL if it is neither. */
const char *hk_store_place_parse(const char *text, hk_store_place *place);
void hk_store_place_describe(hk_text *text, const hk_store_place *place);
/* Fills in the addresses of place->host. */
hocket_status hk_store_place_resolve(const hk_store_wait *wait, hk_store_place *place);

/* A server that is not there, or that hangs up, gives HOCKET_ERR_PEER_LOST in all that follows. */
hocket_status hk_store_send(const hk_store_wait *wait, int link, const void *data, size_t bytes);
hocket_status hk_store_receive(const hk_store_wait *wait, int link, void *data, size_t bytes);
hocket_status hk_store_receive_some(const hk_store_wait *wait, int link, void *data, size_t room,
                                    size_t *bytes);

typedef hocket_status hk_store_talk(const hk_store_wait *wait, int link, void *context);
/* Connects, talks and hangs up. */
hocket_status hk_store_visit(const hk_store_wait *wait, hk_store_place *place, hk_store_talk *talk,
                             void *context);
/* Before another visit to a server that was not there. A timeout says why it was not. */
hocket_status hk_store_pause_for_server(const hk_store_wait *wait, hk_time *pause);
/* Visits until the server is there. */
hocket_status hk_store_insist(const hk_store_wait *wait, hk_store_place *place, hk_store_talk *talk,
                              void *context);
/* One brief visit, whose outcome is dropped. Keeps this thread's last failure. */
void hk_store_tidy(const hk_store_wait *wait, hk_store_place *place, hk_store_talk *talk, void *context);

#endif
