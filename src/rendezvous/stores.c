#include "rendezvous/stores.h"

#include "base/error.h"
#include "base/redact.h"
#include "base/types.h"
#include "rendezvous/store_kinds.h"

#include <string.h>

static hocket_status open_pmix(const hk_store_request *request, const hk_store_address *address,
                               hk_meeting_store **store)
{
    if (address->text[strlen("pmix://")])
        return hk_store_refuse_address(HOCKET_ERR_ARGUMENT, address,
                                       "it accepts pmix:// with nothing after it");
    return hk_store_is_needless(request) ? HOCKET_OK : hk_store_open_pmix(request, store);
}

static const struct {
    const char *scheme;
    hocket_status (*open)(const hk_store_request *, const hk_store_address *, hk_meeting_store **);
} schemes[] = {
    {"file://", hk_store_open_file},
    {"tcp://", hk_store_open_tcp},
    {"redis://", hk_store_open_redis},
    {"pmix://", open_pmix},
};

static hocket_status (*const launchers_stores[])(const hk_store_request *, hk_meeting_store **) = {
    [HK_TORCHRUN] = hk_store_open_torchrun,
    [HK_OPEN_MPI] = hk_store_open_mpiexec,
    [HK_MPICH] = hk_store_open_mpiexec,
    [HK_SLURM] = hk_store_open_slurm,
};

hocket_status hk_store_note_visit(hk_meeting_store *store, hocket_status status)
{
    store->out_of_reach = status == HOCKET_ERR_PEER_LOST;
    if (!status)
        store->last_answer = hk_now();
    if (!store->first_answer)
        store->first_answer = store->last_answer;
    return store->out_of_reach ? HOCKET_OK : status;
}

hocket_status hk_store_refuse_address(hocket_status status, const hk_store_address *address, const char *why)
{
    char shown[512];
    hk_text redacted = hk_text_start(shown, sizeof shown);
    hk_text_add_redacted(&redacted, "HOCKET_STORE", address->text);
    hk_text text = hk_failure_start(status);
    hk_text_add(&text, "%s is ", address->setting);
    hk_text_add_quoted(&text, shown);
    hk_text_add(&text, "; %s", why);
    return status;
}

hocket_status hk_store_check_identity(const char *launcher, int its_rank, int its_size, int rank, int size)
{
    if (rank == its_rank && size == its_size)
        return HOCKET_OK;
    return hk_refuse("to %s this process is rank %d of %d, so it cannot meet there as anything else; name a "
                     "store in HOCKET_STORE",
                     launcher, its_rank, its_size);
}

hocket_status hk_store_refuse_record(int rank)
{
    hk_failure_set(HOCKET_ERR_MISMATCH,
                   "rank %d speaks another wire version; use one hocket release on all ranks", rank);
    hk_failure_blame(rank, "", 0);
    return HOCKET_ERR_MISMATCH;
}

static hocket_status open_address(const hk_store_request *request, const hk_store_address *address,
                                  hk_meeting_store **store)
{
    for (size_t i = 0; i < HK_LENGTH(schemes); i++)
        if (strncasecmp(address->text, schemes[i].scheme, strlen(schemes[i].scheme)) == 0)
            return schemes[i].open(request, address, store);
    return hk_store_refuse_address(
        HOCKET_ERR_ARGUMENT, address,
        "it accepts tcp://host:port, file:///folder, redis://host:port/job or pmix://");
}

hocket_status hk_stores_open(const hk_store_request *request, hk_meeting_store **store)
{
    const hocket_config *config = request->config;
    bool config_store = config->store && *config->store;
    *store = NULL;
    if (config_store + !!config->store_callbacks + !!config->allgather > 1)
        return hk_refuse("config sets more than one of store, store_callbacks and allgather");
    if (config->store_callbacks)
        return hk_store_open_callbacks(config->store_callbacks, store);
    if (config->allgather)
        return hk_store_open_allgather(request, store);
    if (*request->settings->store)
        return open_address(
            request,
            &(hk_store_address){config_store ? "config.store" : "HOCKET_STORE", request->settings->store},
            store);
    const hk_launch *launch = request->launch;
    if (!launch || !launch->launcher || launch->one_host || !launchers_stores[launch->kind](request, store))
        return HOCKET_OK;
    return hk_failure_prefix("under %s, ", launch->launcher);
}
