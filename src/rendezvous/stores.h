/* Where ranks first hear of each other. A store is of one of two kinds: keys and values, or one allgather
 * among all ranks. No call outlasts the deadline or ignores the interrupt hook, and none leaves a
 * connection of ours open; one to the launcher may stay until exit. */
#ifndef HK_STORES_H
#define HK_STORES_H

#include "base/settings.h"
#include "rendezvous/launcher.h"

enum { HK_STORE_KEY_BYTES = 128, HK_STORE_VALUE_BYTES = 512 }; /* terminators included */

/* Of rank 0, when nothing answers at its store. */
#define HK_SERVER_IS_GONE "never started, has died or given up, or is out of reach"

typedef struct hk_meeting_store hk_meeting_store;

struct hk_meeting_store {
    const char *name; /* for messages; never holds a password */

    /* Keys are letters, digits and '-'; values are printable text. NULL in the allgather kind. */
    hocket_status (*set)(hk_meeting_store *store, const char *key, const char *value);
    /* One try. A server that is not up yet counts as not found. */
    hocket_status (*get)(hk_meeting_store *store, const char *key, char value[HK_STORE_VALUE_BYTES],
                         bool *found);
    /* Atomically stores `value` if the key holds `expected`, where "" means that it is absent. NULL if this
     * store cannot, which only matters for handing out ranks. */
    hocket_status (*replace)(hk_meeting_store *store, const char *key, const char *expected,
                             const char *value, bool *replaced);
    void (*remove)(hk_meeting_store *store, const char *key);

    /* NULL in the other kind. At most HK_STORE_VALUE_BYTES a rank. */
    hocket_status (*allgather)(hk_meeting_store *store, const void *own, void *all, size_t bytes);

    /* Frees it, and stops its server if this process runs one. Every rank is past needing it by then. */
    void (*close)(hk_meeting_store *store);

    /* For a store with a server: when a `get` first and last reached it, or 0, and whether the last did not.
     */
    hk_time first_answer, last_answer;
    bool out_of_reach;
    bool served_by_rank_0, served_here;
};

typedef struct hk_store_request {
    const hk_settings *settings; /* `rank` is HOCKET_UNSET if ranks are to be handed out */
    const hocket_config *config;
    const hk_launch *launch; /* NULL if the launcher is not to be used */
    hk_time deadline;
} hk_store_request;

/* The first that applies: the config's callbacks, the store setting, or the launcher's own store if the job
 * may span hosts. With none, *store is NULL. The request must outlive the store. */
hocket_status hk_stores_open(const hk_store_request *request, hk_meeting_store **store);

/* hocket_init_pause. */
hocket_status hk_store_pause_callers_allgather(void);

#endif
