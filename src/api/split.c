/* hocket_split: one allgather of colours and keys, and then a meeting for each colour. */
#include "api/entry.h"
#include "api/form.h"
#include "schedule/forced.h"

typedef struct ballot {
    int32_t color, key;
    hk_token token;
} ballot;

static hocket_status read_config(const hocket_comm *comm, const hocket_config *given, hocket_config *config,
                                 hk_settings *settings)
{
    *settings = (hk_settings){.timeout = comm->timeout, .custom_allreduce = comm->tuning.custom_allreduce};
    hocket_status status = given ? hk_import_struct("config", config, sizeof *config, given) : HOCKET_OK;
    if (status)
        return status;
    /* The two settings constrain each other, so giving either one drops what the parent had. */
    hk_text inherited = hk_text_start(settings->algorithm, sizeof settings->algorithm);
    if (config->algorithm || config->custom_allreduce)
        settings->custom_allreduce = HK_AUTO;
    else
        hk_forced_text(&comm->tuning, &inherited);
    status = hk_settings_override(settings, config);
    return status ? status : hk_check_choices(settings);
}

/* The old ranks of this colour, by key and then by old rank. */
static int list_members(const ballot *ballots, int size, int color, int *ranks)
{
    int count = 0;
    for (int rank = 0; rank < size; rank++) {
        if (ballots[rank].color != color)
            continue;
        int place = count++;
        for (; place > 0 && ballots[ranks[place - 1]].key > ballots[rank].key; place--)
            ranks[place] = ranks[place - 1];
        ranks[place] = rank;
    }
    return count;
}

hocket_status hocket_split(hocket_comm *comm, int color, int key, const hocket_config *config,
                           hocket_comm **part)
{
    if (part)
        *part = NULL;
    if (hk_check_comm(comm, "split"))
        return HOCKET_ERR_ARGUMENT;
    hocket_config own_config = HOCKET_CONFIG_INIT;
    hk_settings settings;
    ballot own = {.color = color, .key = key}, ballots[HOCKET_MAX_HOST_RANKS];
    if (!part)
        hk_failure_set(HOCKET_ERR_ARGUMENT, "part is NULL");
    if (!part || read_config(comm, config, &own_config, &settings) || hk_token_make(&own.token))
        return hk_refuse_call(comm, HK_SPLIT);

    hocket_request request;
    hk_enter(comm, &request, HK_SPLIT, NULL, NULL);
    request.timeout = settings.timeout;
    hocket_status status = hk_exchange_records(&request, &own, ballots, sizeof own);
    if (status || color < 0)
        return status;

    int ranks[HOCKET_MAX_HOST_RANKS] = {0}, count = list_members(ballots, comm->size, color, ranks);
    hk_reunion reunion;
    hk_reunion_init(&reunion, comm, "hocket_split", ballots[ranks[0]].token, ranks, count);
    if (own_config.interrupt) {
        reunion.meeting.interrupt = own_config.interrupt;
        reunion.meeting.interrupt_context = own_config.interrupt_context;
    }
    return hk_form(&reunion, &settings, part) ? hk_reunion_failed(&reunion) : HOCKET_OK;
}
