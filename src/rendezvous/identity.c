#include "rendezvous/identity.h"

#include "base/error.h"

#include <string.h>

hk_digest hk_derive(hk_digest from, const char *text)
{
    return hk_hmac(&from, sizeof from, text, strlen(text));
}

static const char *size_name(const hocket_config *config)
{
    return config->size == HOCKET_UNSET ? "HOCKET_SIZE" : "config.size";
}

hocket_status hk_refuse_missing_rank(const hocket_config *config)
{
    return hk_refuse("%s is set, but neither HOCKET_RANK nor config.rank is, and there is no store that can "
                     "hand out ranks",
                     size_name(config));
}

static hocket_status find_rank(hk_settings *settings, const hocket_config *config, hk_launch *launch)
{
    const char *rank_name = config->rank == HOCKET_UNSET ? "HOCKET_RANK" : "config.rank";
    if (settings->rank == HOCKET_UNSET && settings->size == 1)
        settings->rank = 0;
    if (settings->rank == HOCKET_UNSET && settings->size == HOCKET_UNSET) {
        if (hk_launch_read(launch))
            return HOCKET_ERR_ARGUMENT;
        settings->rank = launch->rank;
        settings->size = launch->size;
    } else if (settings->size == HOCKET_UNSET) {
        return hk_refuse("%s is set, but neither HOCKET_SIZE nor config.size is", rank_name);
    } else if (settings->rank >= settings->size) {
        return hk_refuse("%s is %d, but %s is %d, so the ranks are 0 to %d", rank_name, settings->rank,
                         size_name(config), settings->size, settings->size - 1);
    }
    if (settings->size > HOCKET_MAX_RANKS)
        return hk_fail(HOCKET_ERR_UNSUPPORTED, "%s is %d, but a job takes at most %d ranks",
                       launch->launcher ? "the job's size" : size_name(config), settings->size,
                       HOCKET_MAX_RANKS);
    return HOCKET_OK;
}

static bool is_group_id(const char *text)
{
    return strncmp(text, HK_GROUP_ID_PREFIX, strlen(HK_GROUP_ID_PREFIX)) == 0 &&
           hk_token_valid(text + strlen(HK_GROUP_ID_PREFIX));
}

hocket_status hk_identify(hk_settings *settings, const hocket_config *config, hk_membership *membership)
{
    static const hk_digest nothing;
    hk_launch *launch = &membership->launch;
    *membership = (hk_membership){0};
    hocket_status status = find_rank(settings, config, launch);
    if (status)
        return status;
    if (config->group_id && !is_group_id(config->group_id->text))
        return hk_refuse("config.group_id was not made by hocket_make_group_id");

    const char *id = config->group_id ? config->group_id->text : "";
    const char *secret = *id ? id : settings->secret;
    /* A rank that was given its number can still find the others through the launcher that started them. */
    if (settings->size > 1 && !launch->launcher && !*secret && !*settings->store &&
        !config->store_callbacks && !config->allgather && hk_launch_read(launch))
        return HOCKET_ERR_ARGUMENT;

    hk_digest group = hk_derive(hk_derive(nothing, "group"), config->group ? config->group : "");
    membership->secret = hk_derive(nothing, secret);
    membership->secret_given = *secret != '\0';
    /* Only on one host do all ranks have the same name for their launcher's job. */
    membership->in_store = hk_derive(hk_derive(group, id), *id || !launch->one_host ? "" : launch->job);
    membership->on_host = hk_derive(hk_derive(group, secret), *id ? "" : launch->job);
    membership->can_meet_on_host = *secret || *launch->job;
    /* A launcher's store may need all the processes that it started, under the numbers that it gave them. */
    if (launch->rank != settings->rank || launch->size != settings->size)
        launch->launcher = NULL;
    return HOCKET_OK;
}
