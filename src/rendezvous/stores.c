#include "rendezvous/stores.h"

#include "base/error.h"
#include "base/types.h"
#include "rendezvous/store_kinds.h"

#include <stdio.h>
#include <string.h>

static const struct {
    const char *scheme;
    hocket_status (*open)(const hk_store_request *, const hk_store_address *, hk_meeting_store **);
} schemes[] = {
    {"file://", hk_store_open_file},
};

hocket_status hk_store_refuse_address(hocket_status status, const hk_store_address *address, const char *why)
{
    char shown[512];
    const char *host = strrchr(address->text, '@'), *slashes = strstr(address->text, "://");
    if (!host || strncasecmp(address->text, "file://", strlen("file://")) == 0)
        hk_text_copy(shown, sizeof shown, address->text);
    else
        snprintf(shown, sizeof shown, "%.*s***%s",
                 slashes && slashes < host ? (int)(slashes + 3 - address->text) : 0, address->text, host);
    hk_text text = hk_failure_start(status);
    hk_text_add(&text, "%s is ", address->setting);
    hk_text_add_quoted(&text, shown);
    hk_text_add(&text, "; %s", why);
    return status;
}

static hocket_status open_address(const hk_store_request *request, const hk_store_address *address,
                                  hk_meeting_store **store)
{
    for (size_t i = 0; i < HK_LENGTH(schemes); i++)
        if (strncasecmp(address->text, schemes[i].scheme, strlen(schemes[i].scheme)) == 0)
            return schemes[i].open(request, address, store);
    return hk_store_refuse_address(HOCKET_ERR_ARGUMENT, address, "it accepts file:///folder");
}

hocket_status hk_stores_open(const hk_store_request *request, hk_meeting_store **store)
{
    const hocket_config *config = request->config;
    bool config_store = config->store && *config->store;
    *store = NULL;
    if (config_store + !!config->store_callbacks + !!config->group_id + !!config->allgather > 1)
        return hk_refuse("config sets more than one of store, store_callbacks, group_id and allgather");
    if (config->group_id)
        return HOCKET_OK;
    if (config->store_callbacks)
        return hk_store_open_callbacks(config->store_callbacks, store);
    if (config->allgather)
        return hk_store_open_allgather(config, store);
    if (*request->settings->store)
        return open_address(
            request,
            &(hk_store_address){config_store ? "config.store" : "HOCKET_STORE", request->settings->store},
            store);
    return HOCKET_OK;
}
