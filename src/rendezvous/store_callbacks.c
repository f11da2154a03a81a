/* Stores that the caller supplies. */
#include "base/error.h"
#include "base/types.h"
#include "rendezvous/store_kinds.h"

#include <stdlib.h>
#include <string.h>

typedef struct callback_store {
    hk_meeting_store base;
    hocket_store callbacks;
    int (*allgather)(void *context, const void *own, void *all, size_t bytes);
    hk_store_wait wait;
    hocket_status wait_status;
} callback_store;

static _Thread_local callback_store *gathering;

static const hocket_store *callbacks_of(hk_meeting_store *store)
{
    return &((callback_store *)store)->callbacks;
}

static hocket_status outcome(bool succeeded, const char *callback, const char *key)
{
    return succeeded
               ? HOCKET_OK
               : hk_fail(HOCKET_ERR_SYSTEM, "the store's %s callback failed for the key %s", callback, key);
}

static hocket_status set_value(hk_meeting_store *store, const char *key, const char *value)
{
    const hocket_store *callbacks = callbacks_of(store);
    return outcome(callbacks->set(callbacks->context, key, value) == 0, "set", key);
}

static hocket_status get_value(hk_meeting_store *store, const char *key, char value[HK_STORE_VALUE_BYTES],
                               bool *found)
{
    const hocket_store *callbacks = callbacks_of(store);
    memset(value, 0, HK_STORE_VALUE_BYTES);
    int result = callbacks->get(callbacks->context, key, value, HK_STORE_VALUE_BYTES);
    value[HK_STORE_VALUE_BYTES - 1] = '\0';
    *found = result > 0;
    return outcome(result >= 0, "get", key);
}

static hocket_status replace_value(hk_meeting_store *store, const char *key, const char *expected,
                                   const char *value, bool *replaced)
{
    const hocket_store *callbacks = callbacks_of(store);
    int result = callbacks->replace(callbacks->context, key, expected, value);
    *replaced = result > 0;
    return outcome(result >= 0, "replace", key);
}

static void remove_key(hk_meeting_store *store, const char *key)
{
    const hocket_store *callbacks = callbacks_of(store);
    if (callbacks->remove)
        callbacks->remove(callbacks->context, key);
}

static hocket_status allgather(hk_meeting_store *store, const void *own, void *all, size_t bytes)
{
    callback_store *self = (callback_store *)store;
    callback_store *outer = gathering;
    gathering = self;
    int result = self->allgather(self->callbacks.context, own, all, bytes);
    gathering = outer;
    if (result == 0)
        return HOCKET_OK;
    return self->wait_status ? self->wait_status
                             : hk_fail(HOCKET_ERR_SYSTEM, "the callback config.allgather failed");
}

hocket_status hk_store_pause_callers_allgather(void)
{
    if (!gathering)
        return hk_refuse("hocket_init_pause: only config.allgather may call this");
    return gathering->wait_status = hk_store_pause(&gathering->wait, &(hk_time){0});
}

static void close_store(hk_meeting_store *store)
{
    free(store);
}

static hocket_status keep(const callback_store *filled, hk_meeting_store **store)
{
    callback_store *self = malloc(sizeof *self);
    if (!self)
        return hk_fail_errno("cannot allocate memory");
    *self = *filled;
    *store = &self->base;
    return HOCKET_OK;
}

hocket_status hk_store_open_callbacks(const hocket_store *given, hk_meeting_store **store)
{
    callback_store self = {.base = {.name = "config.store_callbacks",
                                    .set = set_value,
                                    .get = get_value,
                                    .remove = remove_key,
                                    .close = close_store}};
    hocket_status status = hk_import_struct(self.base.name, &self.callbacks, sizeof self.callbacks, given);
    if (status)
        return status;
    if (!self.callbacks.set || !self.callbacks.get)
        return hk_refuse("config.store_callbacks needs both set and get");
    self.base.replace = self.callbacks.replace ? replace_value : NULL;
    return keep(&self, store);
}

hocket_status hk_store_open_allgather(const hk_store_request *request, hk_meeting_store **store)
{
    const hocket_config *config = request->config;
    return keep(
        &(callback_store){.base = {.name = "config.allgather", .allgather = allgather, .close = close_store},
                          .callbacks.context = config->allgather_context,
                          .allgather = config->allgather,
                          .wait = hk_store_wait_start(request, "the other ranks in config.allgather")},
        store);
}
