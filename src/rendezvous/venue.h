/* Where the ranks of one host meet: the name of rank 0's socket, and the secret that they prove there.
 *
 * With a store, rank 0 picks a random name and leaves it there, with a random secret unless the user gave
 * one. Without, the name is derived from what all ranks already know. */
#ifndef HK_VENUE_H
#define HK_VENUE_H

#include "base/secret.h"
#include "rendezvous/store.h"

typedef struct hk_venue {
    const hk_store *store; /* or NULL */
    char key[64];
    hk_token name;
    hk_digest secret;
    bool secret_given; /* if not, only processes of the same user are let in */
    bool published;
} hk_venue;

/* `secret` may be empty if there is a store or `job` is not empty. */
void hk_venue_init(hk_venue *venue, const hk_store *store, const char *secret, const char *job,
                   const char *group);
/* Rank 0: starts to listen, and tells the store. */
hocket_status hk_venue_open(hk_venue *venue, int *listener);
void hk_venue_close(hk_venue *venue, int *listener);
/* Other ranks: one try. *connection is -1 if rank 0 is not there yet. */
hocket_status hk_venue_connect(hk_venue *venue, int *connection);

#endif
