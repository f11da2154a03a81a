/* A key-value store: the caller's callbacks, or a folder with one file a key. */
#ifndef HK_STORE_H
#define HK_STORE_H

#include <hocket.h>
#include <limits.h>
#include <stdbool.h>

typedef struct hk_store {
    hocket_store callbacks; /* used if `set` is not NULL */
    char folder[PATH_MAX];
} hk_store;

/* `setting` is the name that errors give to the address. */
hocket_status hk_store_open(hk_store *store, const char *setting, const char *address);
hocket_status hk_store_set(const hk_store *store, const char *key, const char *value);
hocket_status hk_store_get(const hk_store *store, const char *key, char *value, size_t capacity, bool *found);
void hk_store_remove(const hk_store *store, const char *key);

#endif
