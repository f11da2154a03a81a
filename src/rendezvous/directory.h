/* Where each root listens: a record in the store, or without a store a name that all ranks can derive. */
#ifndef HK_DIRECTORY_H
#define HK_DIRECTORY_H

#include "rendezvous/identity.h"
#include "rendezvous/network.h"
#include "rendezvous/stores.h"
#include "rendezvous/topology.h"

typedef struct hk_root_record {
    hk_token name;        /* of its Unix socket; with a store, new for each start */
    hk_token network;     /* in which that socket can be reached */
    hk_token secret;      /* "-" if the user gave one */
    hk_topology topology; /* zero without a store */
    hk_endpoint endpoint; /* has no addresses until a rank elsewhere needs them */
    uint8_t failed;       /* in an allgather: it could not listen */
} hk_root_record;

typedef struct hk_directory {
    hk_meeting_store *store; /* or NULL */
    hk_membership membership;
    hk_token network;
    hk_root_record *gathered; /* one a rank, from a store of the allgather kind */
    int gathered_count;
} hk_directory;

/* What this process would publish as `rank`. */
hocket_status hk_directory_make_record(const hk_directory *directory, int rank, hk_topology topology,
                                       hk_root_record *record);
/* One try. What it finds in a store of keys may be left over from an earlier start. */
hocket_status hk_directory_find(const hk_directory *directory, int root, hk_root_record *record, bool *found);
bool hk_directory_is_near(const hk_directory *directory, const hk_root_record *record);
/* The secret that this root expects to have proved. */
hk_digest hk_directory_secret(const hk_directory *directory, const hk_root_record *record);

/* ---- A store of keys ---- */

bool hk_directory_has_keys(const hk_directory *directory);
void hk_directory_key(const hk_directory *directory, const char *kind, int root,
                      char key[HK_STORE_KEY_BYTES]);
hocket_status hk_directory_publish(const hk_directory *directory, int root, const hk_root_record *record);
void hk_directory_withdraw(const hk_directory *directory, int root);
/* A rank in another network namespace leaves a note that asks the root to listen on TCP. */
hocket_status hk_directory_leave_note(const hk_directory *directory, int root, const hk_root_record *record);
hocket_status hk_directory_find_note(const hk_directory *directory, int root, const hk_root_record *record,
                                     bool *found);
void hk_directory_remove_note(const hk_directory *directory, int root);

/* ---- A store of the allgather kind ---- */

/* Called by all `size` ranks. `spread` says whether they are in more than one network namespace. */
hocket_status hk_directory_gather(hk_directory *directory, int size, const hk_root_record *own, bool *spread);

void hk_directory_close(hk_directory *directory);

#endif
