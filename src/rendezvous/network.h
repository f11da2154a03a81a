/* This host's addresses, and non-blocking TCP sockets between hosts. */
#ifndef HK_NETWORK_H
#define HK_NETWORK_H

#include "base/secret.h"
#include "base/text.h"

#include <hocket.h>
#include <stdbool.h>

enum { HK_MOST_ADDRESSES = 6 };

/* IPv4 is held as ::ffff:a.b.c.d, and `prefix` counts bits of that form. */
typedef struct hk_address {
    uint8_t bytes[16];
    uint8_t prefix;
} hk_address;

/* Where a process listens. Plain data, so that it can be handed to other ranks. */
typedef struct hk_endpoint {
    uint16_t port;
    uint8_t count;
    bool only_there; /* bound to its one address, not to every interface */
    hk_address addresses[HK_MOST_ADDRESSES];
} hk_endpoint;

/* Equal in two processes if they share a kernel and a network namespace, and so loopback and Unix sockets. */
hocket_status hk_network_identity(hk_token *identity);

/* The addresses to tell peers of. They come from the interfaces, never from the host's name. `interface` is
 * HOCKET_INTERFACE: a name, an address, or empty for all. `one_kernel_network` means that all ranks share
 * this network namespace, so loopback will do. */
hocket_status hk_network_addresses(const char *interface, bool one_kernel_network, hk_endpoint *own);
/* Listens on own->port, or on a free one, which it stores there, if that is 0. */
hocket_status hk_network_listen(hk_endpoint *own, int *listener);
/* The addresses at which to try a peer, likeliest first. Returns how many. With `elsewhere`, the peer is
 * known to be in another network namespace, so addresses that would lead back here are left out. */
int hk_network_candidates(const hk_endpoint *own, const hk_endpoint *peer, bool elsewhere,
                          hk_address ordered[HK_MOST_ADDRESSES]);

/* These return a descriptor, or -1 with errno set. A dialled socket turns writable once it has an outcome. */
int hk_network_dial(const hk_address *address, uint16_t port);
int hk_network_accept(int listener);

/* Numeric text only. */
bool hk_address_parse(const char *text, hk_address *address);
bool hk_address_is_loopback(const hk_address *address);
/* As 10.0.0.2:4000 or [fd00::2]:4000. Port 0 is left out. */
void hk_address_describe(hk_text *text, const hk_address *address, uint16_t port);

#endif
