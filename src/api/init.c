/* hocket_init: who this process is, and where it meets the others. */
#include "api/entry.h"
#include "api/form.h"
#include "rendezvous/launcher.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define GROUP_ID_PREFIX "hocket1:"

hocket_status hocket_make_group_id(hocket_group_id *id)
{
    hk_token token;
    if (!id)
        return hk_refuse("hocket_make_group_id: id is NULL");
    if (hk_token_make(&token))
        return hk_failure_prefix("hocket_make_group_id: ");
    memset(id, 0, sizeof *id);
    snprintf(id->text, sizeof id->text, GROUP_ID_PREFIX "%s", token.text);
    return HOCKET_OK;
}

const char *hocket_launcher(void)
{
    const char *rank = getenv("HOCKET_RANK");
    return rank && rank[strspn(rank, " \t\r\n")] ? "hocket" : hk_launcher_name();
}

static hocket_status identify(hk_settings *settings, const hocket_config *config, hk_launch *launch)
{
    const char *rank_name = config->rank == HOCKET_UNSET ? "HOCKET_RANK" : "config.rank";
    const char *size_name = config->size == HOCKET_UNSET ? "HOCKET_SIZE" : "config.size";
    *launch = (hk_launch){0};
    if (settings->rank == HOCKET_UNSET && settings->size == 1)
        settings->rank = 0;
    if (settings->rank == HOCKET_UNSET && settings->size == HOCKET_UNSET) {
        if (hk_launch_read(launch))
            return HOCKET_ERR_ARGUMENT;
        if (!launch->one_host)
            return hk_fail(
                HOCKET_ERR_UNSUPPORTED,
                "%s has spread this job over several hosts, but this version runs on one host only",
                launch->launcher);
        settings->rank = launch->rank;
        settings->size = launch->size;
    } else if (settings->rank == HOCKET_UNSET) {
        return hk_refuse("%s is set, but neither HOCKET_RANK nor config.rank is", size_name);
    } else if (settings->size == HOCKET_UNSET) {
        return hk_refuse("%s is set, but neither HOCKET_SIZE nor config.size is", rank_name);
    } else if (settings->rank >= settings->size) {
        return hk_refuse("%s is %d, but %s is %d, so the ranks are 0 to %d", rank_name, settings->rank,
                         size_name, settings->size, settings->size - 1);
    }
    if (settings->size > HOCKET_MAX_HOST_RANKS)
        return hk_fail(HOCKET_ERR_UNSUPPORTED, "%s is %d, but one host takes at most %d ranks",
                       launch->launcher ? "the job's size" : size_name, settings->size,
                       HOCKET_MAX_HOST_RANKS);
    return HOCKET_OK;
}

static hocket_status use_callbacks(const hocket_store *given, hk_store *store)
{
    *store = (hk_store){0};
    hocket_status status =
        hk_import_struct("config.store_callbacks", &store->callbacks, sizeof store->callbacks, given);
    if (!status && (!store->callbacks.set || !store->callbacks.get))
        return hk_refuse("config.store_callbacks needs both set and get");
    return status;
}

static hocket_status find_venue(const hk_settings *settings, const hocket_config *config, hk_launch *launch,
                                hk_store *store, hk_venue *venue)
{
    const char *group = config->group ? config->group : "";
    bool config_store = config->store && *config->store;
    if (config_store + !!config->store_callbacks + !!config->group_id > 1)
        return hk_refuse("config sets more than one of store, store_callbacks and group_id");
    if (config->group_id) {
        const char *text = config->group_id->text;
        if (strncmp(text, GROUP_ID_PREFIX, strlen(GROUP_ID_PREFIX)) != 0 ||
            !hk_token_valid(text + strlen(GROUP_ID_PREFIX)))
            return hk_refuse("config.group_id was not made by hocket_make_group_id");
        hk_venue_init(venue, NULL, text, "", group);
        return HOCKET_OK;
    }
    if (config->store_callbacks || *settings->store) {
        hk_venue_init(venue, store, settings->secret, "", group);
        return config->store_callbacks
                   ? use_callbacks(config->store_callbacks, store)
                   : hk_store_open(store, config_store ? "config.store" : "HOCKET_STORE", settings->store);
    }
    /* A rank that was given its number can still find the others through the launcher that started them. */
    if (settings->size > 1 && !launch->launcher && !*settings->secret && hk_launch_read(launch))
        return HOCKET_ERR_ARGUMENT;
    if (settings->size > 1 && !*settings->secret && !*launch->job)
        return hk_refuse("the %d ranks have nowhere to meet: set HOCKET_STORE to file:///folder, or start "
                         "them with hocket run",
                         settings->size);
    hk_venue_init(venue, NULL, settings->secret, launch->job, group);
    return HOCKET_OK;
}

/* Too big for the small stacks that some programs give their threads. */
typedef struct start_up {
    hk_settings settings;
    hk_launch launch;
    hk_store store;
    hk_reunion gathering;
} start_up;

static hocket_status start(start_up *self, const hocket_config *given, hocket_comm **comm)
{
    hocket_config config = HOCKET_CONFIG_INIT;
    hocket_status status = given ? hk_import_struct("config", &config, sizeof config, given) : HOCKET_OK;
    if (status || (status = hk_settings_read(&self->settings, &config)) ||
        (status = hk_check_choices(&self->settings)) ||
        (status = identify(&self->settings, &config, &self->launch)) ||
        (status = find_venue(&self->settings, &config, &self->launch, &self->store, &self->gathering.venue)))
        return status;
    self->gathering.meeting = (hk_meeting){.call = "hocket_init",
                                           .venue = &self->gathering.venue,
                                           .member = self->settings.rank,
                                           .count = self->settings.size,
                                           .interrupt = config.interrupt,
                                           .interrupt_context = config.interrupt_context};
    return hk_form(&self->gathering, &self->settings, comm);
}

hocket_status hocket_init(const hocket_config *config, hocket_comm **comm)
{
    if (!comm)
        return hk_refuse("hocket_init: comm is NULL");
    *comm = NULL;
    hk_descriptors_init();
    start_up *self = calloc(1, sizeof *self);
    hocket_status status = self ? start(self, config, comm) : hk_fail_errno("cannot allocate memory");
    free(self);
    return status ? hk_failure_prefix("hocket_init: ") : HOCKET_OK;
}
