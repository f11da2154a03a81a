/* An allgather through the launcher's PMIx server. PMIx counts its users, so MPI may start and end beside
 * hocket's use, which lasts until exit: not every release can start again once it has ended. */
#include "base/error.h"
#include "rendezvous/store_kinds.h"

#ifdef HK_HAVE_PMIX

#include "rendezvous/store_errand.h"

#include <dlfcn.h>
#include <pmix.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define LIBRARY_NAME "libpmix.so.2"

static struct {
    __typeof__(PMIx_Init) *PMIx_Init;
    __typeof__(PMIx_Finalize) *PMIx_Finalize;
    __typeof__(PMIx_Put) *PMIx_Put;
    __typeof__(PMIx_Commit) *PMIx_Commit;
    __typeof__(PMIx_Fence) *PMIx_Fence;
    __typeof__(PMIx_Get) *PMIx_Get;
    __typeof__(PMIx_Error_string) *PMIx_Error_string;
} api;

static pthread_mutex_t session_lock = PTHREAD_MUTEX_INITIALIZER;
static struct {
    pid_t owner; /* 0 until it has started */
    pmix_proc_t self;
    unsigned rounds;
} session;

typedef struct pmix_store {
    hk_meeting_store base;
    hk_store_wait wait;
    int rank, size;
} pmix_store;

typedef struct gathering {
    int rank, size;
    size_t bytes;
    char records[];
} gathering;

static hocket_status outcome(const char *call, pmix_status_t result)
{
    return result == PMIX_SUCCESS
               ? HOCKET_OK
               : hk_fail(HOCKET_ERR_SYSTEM, "%s failed: %s", call, api.PMIx_Error_string(result));
}

/* A launcher fails a job whose process leaves without this. */
static void end_session(void)
{
    if (session.owner == getpid() && pthread_mutex_trylock(&session_lock) == 0) {
        api.PMIx_Finalize(NULL, 0);
        pthread_mutex_unlock(&session_lock);
    }
}

static hocket_status start_session(void)
{
    void *library = dlopen(LIBRARY_NAME, RTLD_NOW | RTLD_GLOBAL); /* its plug-ins may count on its symbols */
    if (!library || !HK_LOAD(library, &api, PMIx_Init) || !HK_LOAD(library, &api, PMIx_Finalize) ||
        !HK_LOAD(library, &api, PMIx_Put) || !HK_LOAD(library, &api, PMIx_Commit) ||
        !HK_LOAD(library, &api, PMIx_Fence) || !HK_LOAD(library, &api, PMIx_Get) ||
        !HK_LOAD(library, &api, PMIx_Error_string))
        return hk_fail(HOCKET_ERR_UNSUPPORTED,
                       "cannot load " LIBRARY_NAME " (%s); add its folder to LD_LIBRARY_PATH, "
                       "or name another store in HOCKET_STORE",
                       dlerror());
    hocket_status status = outcome("PMIx_Init", api.PMIx_Init(&session.self, NULL, 0));
    if (!status) {
        session.owner = getpid();
        atexit(end_session);
    }
    return status;
}

static hocket_status fetch(pmix_rank_t rank, const char *key, pmix_value_t **value)
{
    pmix_proc_t peer = session.self;
    peer.rank = rank;
    return outcome("PMIx_Get", api.PMIx_Get(&peer, key, NULL, 0, value));
}

static hocket_status check_identity(const gathering *all)
{
    pmix_value_t *value;
    pmix_key_t key = PMIX_JOB_SIZE;
    hocket_status status = fetch(PMIX_RANK_WILDCARD, key, &value);
    if (status)
        return status;
    int size = (int)value->data.uint32;
    free(value);
    return hk_store_check_identity("PMIx", (int)session.self.rank, size, all->rank, all->size);
}

static hocket_status join(void *data)
{
    pthread_mutex_lock(&session_lock);
    hocket_status status = session.owner ? HOCKET_OK : start_session();
    if (!status)
        status = session.owner == getpid() ? check_identity(data)
                                           : hk_refuse("a forked child cannot use PMIx; set HOCKET_STORE");
    pthread_mutex_unlock(&session_lock);
    return status;
}

static hocket_status fetch_record(gathering *all, int rank, const char *key)
{
    pmix_value_t *value;
    hocket_status status = fetch((pmix_rank_t)rank, key, &value);
    if (status)
        return hk_failure_prefix("cannot read what rank %d left: ", rank);
    if (value->type == PMIX_BYTE_OBJECT && value->data.bo.size == all->bytes)
        memcpy(all->records + (size_t)rank * all->bytes, value->data.bo.bytes, all->bytes);
    else
        status = hk_store_refuse_record(rank);
    if (value->type == PMIX_BYTE_OBJECT)
        free(value->data.bo.bytes);
    free(value);
    return status;
}

static hocket_status gather(void *data)
{
    gathering *all = data;
    pmix_key_t key;
    pmix_value_t own = {.type = PMIX_BYTE_OBJECT,
                        .data.bo = {all->records + (size_t)all->rank * all->bytes, all->bytes}};
    pmix_info_t collect = {.key = PMIX_COLLECT_DATA, .value = {.type = PMIX_BOOL, .data.flag = true}};
    pthread_mutex_lock(&session_lock);
    snprintf(key, sizeof key, "hocket-%u", session.rounds++);
    hocket_status status = outcome("PMIx_Put", api.PMIx_Put(PMIX_GLOBAL, key, &own));
    if (!status && !(status = outcome("PMIx_Commit", api.PMIx_Commit())))
        status = outcome("PMIx_Fence", api.PMIx_Fence(NULL, 0, &collect, 1));
    for (int rank = 0; !status && rank < all->size; rank++)
        if (rank != all->rank)
            status = fetch_record(all, rank, key);
    pthread_mutex_unlock(&session_lock);
    return status;
}

static hocket_status allgather(hk_meeting_store *store, const void *own, void *all, size_t bytes)
{
    pmix_store *self = (pmix_store *)store;
    size_t total = (size_t)self->size * bytes;
    gathering *work = calloc(1, sizeof *work + total);
    if (!work)
        return hk_fail_errno("cannot allocate memory");
    *work = (gathering){self->rank, self->size, bytes};
    memcpy(work->records + (size_t)self->rank * bytes, own, bytes);
    hocket_status status = hk_store_errand(&self->wait, gather, work, sizeof *work + total);
    memcpy(all, work->records, total);
    free(work);
    return status;
}

static void close_store(hk_meeting_store *store)
{
    free(store);
}

hocket_status hk_store_open_pmix(const hk_store_request *request, hk_meeting_store **store)
{
    if (!*hk_launcher_variable("PMIX_NAMESPACE"))
        return hk_refuse("no launcher offers PMIx to this process (PMIX_NAMESPACE is not set); name another "
                         "store in HOCKET_STORE");
    hk_store_wait wait = hk_store_wait_start(request, "the launcher's PMIx server");
    gathering identity = {.rank = request->settings->rank, .size = request->settings->size};
    hocket_status status = hk_store_errand(&wait, join, &identity, sizeof identity);
    if (status)
        return status;
    pmix_store *self = malloc(sizeof *self);
    if (!self)
        return hk_fail_errno("cannot allocate memory");
    wait.awaited = "the other ranks in a PMIx fence";
    *self = (pmix_store){
        {.name = "PMIx", .allgather = allgather, .close = close_store}, wait, identity.rank, identity.size};
    *store = &self->base;
    return HOCKET_OK;
}

#else

hocket_status hk_store_open_pmix(const hk_store_request *request, hk_meeting_store **store)
{
    (void)request, (void)store;
    return hk_fail(HOCKET_ERR_UNSUPPORTED,
                   "this hocket was built without the headers of PMIx; name another store in HOCKET_STORE");
}

#endif
