/* An allgather through the launcher's PMIx server. PMIx counts its users, so MPI may run beside hocket's
 * session. That lasts until exit where it can: once PMIx has ended, Open MPI 4 cannot start, and starting
 * PMIx again at once can hang its server. */
#include "base/error.h"
#include "rendezvous/store_kinds.h"

#ifdef HK_HAVE_PMIX

#include "base/log.h"
#include "rendezvous/launcher_mpi.h"
#include "rendezvous/store_errand.h"

#include <dlfcn.h>
#include <pmix.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define LIBRARY_NAME "libpmix.so.2"

typedef struct pmix_api {
    __typeof__(PMIx_Init) *PMIx_Init;
    __typeof__(PMIx_Finalize) *PMIx_Finalize;
    __typeof__(PMIx_Put) *PMIx_Put;
    __typeof__(PMIx_Commit) *PMIx_Commit;
    __typeof__(PMIx_Fence) *PMIx_Fence;
    __typeof__(PMIx_Get) *PMIx_Get;
    __typeof__(PMIx_Error_string) *PMIx_Error_string;
} pmix_api;

/* For the server to notice that the connection has closed. */
#define PARTING_TIME (100 * HK_MILLISECOND)
#define INQUIRY_TIME (750 * HK_MILLISECOND)

static pthread_mutex_t session_lock = PTHREAD_MUTEX_INITIALIZER;
static struct {
    pid_t owner; /* 0 while there is none */
    pmix_api api;
    pmix_proc_t self;
    atomic_bool fenced; /* this rank's record is out, and it waits for the others */
    unsigned rounds;    /* of all sessions, because the server keeps every key until the job ends */
} session;

typedef struct pmix_store {
    hk_meeting_store base;
    hk_store_wait wait;
    pmix_api api;
    int rank, size;
} pmix_store;

typedef struct gathering {
    pmix_api api;
    int rank, size;
    size_t bytes;
    char records[];
} gathering;

static hocket_status outcome(const char *call, pmix_status_t result)
{
    return result == PMIX_SUCCESS
               ? HOCKET_OK
               : hk_fail(HOCKET_ERR_SYSTEM, "%s failed: %s", call, session.api.PMIx_Error_string(result));
}

static hocket_status load_pmix(pmix_api *api)
{
    void *library = dlopen(LIBRARY_NAME, RTLD_NOW | RTLD_GLOBAL); /* its plug-ins may count on its symbols */
    if (!library || !HK_LOAD(library, api, PMIx_Init) || !HK_LOAD(library, api, PMIx_Finalize) ||
        !HK_LOAD(library, api, PMIx_Put) || !HK_LOAD(library, api, PMIx_Commit) ||
        !HK_LOAD(library, api, PMIx_Fence) || !HK_LOAD(library, api, PMIx_Get) ||
        !HK_LOAD(library, api, PMIx_Error_string))
        return hk_fail(HOCKET_ERR_UNSUPPORTED,
                       "cannot load " LIBRARY_NAME " (%s); add its folder to LD_LIBRARY_PATH, "
                       "or name another store in HOCKET_STORE",
                       dlerror());
    return HOCKET_OK;
}

static hocket_status fetch(pmix_rank_t rank, const char *key, pmix_value_t **value)
{
    pmix_proc_t peer = session.self;
    peer.rank = rank;
    return outcome("PMIx_Get", session.api.PMIx_Get(&peer, key, NULL, 0, value));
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

static hocket_status swap_records(gathering *all)
{
    pmix_key_t key;
    pmix_value_t own = {.type = PMIX_BYTE_OBJECT,
                        .data.bo = {all->records + (size_t)all->rank * all->bytes, all->bytes}};
    pmix_info_t collect = {.key = PMIX_COLLECT_DATA, .value = {.type = PMIX_BOOL, .data.flag = true}};
    pmix_proc_t everyone = session.self;
    everyone.rank = PMIX_RANK_WILDCARD;
    snprintf(key, sizeof key, "hocket-%u", session.rounds++);
    hocket_status status = outcome("PMIx_Put", session.api.PMIx_Put(PMIX_GLOBAL, key, &own));
    if (!status && !(status = outcome("PMIx_Commit", session.api.PMIx_Commit()))) {
        session.fenced = true;
        status = outcome("PMIx_Fence", session.api.PMIx_Fence(&everyone, 1, &collect, 1));
        session.fenced = false;
    }
    for (int rank = 0; !status && rank < all->size; rank++)
        if (rank != all->rank)
            status = fetch_record(all, rank, key);
    return status;
}

/* A launcher fails a job whose process leaves without this. A session in use is left alone. */
static void end_session(void)
{
    if (pthread_mutex_trylock(&session_lock) != 0)
        return;
    if (session.owner == getpid()) {
        session.api.PMIx_Finalize(NULL, 0);
        session.owner = 0;
    }
    pthread_mutex_unlock(&session_lock);
}

static hocket_status start_session(const pmix_api *api)
{
    if (session.owner)
        return session.owner == getpid() ? HOCKET_OK
                                         : hk_refuse("a forked child cannot use PMIx; set HOCKET_STORE");
    session.api = *api;
    hocket_status status = outcome("PMIx_Init", api->PMIx_Init(&session.self, NULL, 0));
    if (!status) {
        session.owner = getpid();
        atexit(end_session);
    }
    return status;
}

static hocket_status gather(void *data)
{
    gathering *all = data;
    pthread_mutex_lock(&session_lock);
    hocket_status status = start_session(&all->api);
    if (!status && !(status = check_identity(all)))
        status = swap_records(all);
    pthread_mutex_unlock(&session_lock);
    return status;
}

/* A fence does not say who is missing. Asking for a record waits until its rank has left one. */
static atomic_int rank_asked_about;
static _Atomic hk_time asked_at;

static hocket_status ask_about_each_rank(void *size)
{
    pmix_key_t key;
    pmix_value_t *value;
    snprintf(key, sizeof key, "hocket-%u", session.rounds - 1);
    for (int rank = 0; rank < *(int *)size; rank++) {
        asked_at = hk_now();
        rank_asked_about = rank;
        if (rank == (int)session.self.rank)
            continue;
        if (fetch((pmix_rank_t)rank, key, &value))
            return hk_last_failure()->data.status;
        if (value->type == PMIX_BYTE_OBJECT)
            free(value->data.bo.bytes);
        free(value);
    }
    return HOCKET_OK;
}

static hocket_status name_missing_rank(pmix_store *self)
{
    hk_failure unnamed = *hk_last_failure();
    hk_store_wait brief = {.awaited = "PMIx", .deadline = &(hk_time){hk_now() + INQUIRY_TIME}};
    asked_at = 0;
    hocket_status status = hk_store_errand(&brief, ask_about_each_rank, &self->size, sizeof self->size);
    if (!status || !asked_at || (status == HOCKET_ERR_TIMEOUT && hk_now() - asked_at < INQUIRY_TIME / 2))
        return hk_failure_adopt(&unnamed);
    int missing = rank_asked_about;
    hk_failure_set(HOCKET_ERR_TIMEOUT, "timed out waiting for %s; rank %d never started or did not join",
                   self->wait.awaited, missing);
    hk_failure_blame(missing, "", 0);
    return HOCKET_ERR_TIMEOUT;
}

static hocket_status allgather(hk_meeting_store *store, const void *own, void *all, size_t bytes)
{
    pmix_store *self = (pmix_store *)store;
    size_t total = (size_t)self->size * bytes;
    gathering *work = calloc(1, sizeof *work + total);
    if (!work)
        return hk_fail_errno("cannot allocate memory");
    *work = (gathering){self->api, self->rank, self->size, .bytes = bytes};
    memcpy(work->records + (size_t)self->rank * bytes, own, bytes);
    hocket_status status = hk_store_errand(&self->wait, gather, work, sizeof *work + total);
    memcpy(all, work->records, total);
    free(work);
    return status == HOCKET_ERR_TIMEOUT && session.fenced ? name_missing_rank(self) : status;
}

/* It fails if it finds PMIx started. Only releases before 5 have libopen-rte. */
static bool open_mpi_5_may_start(void)
{
    hk_loaded_mpi mpi = hk_mpi_find();
    return mpi.family == HK_OPEN_MPI_FAMILY && !mpi.running &&
           !dlopen("libopen-rte.so.40", RTLD_LAZY | RTLD_NOLOAD);
}

static void close_store(hk_meeting_store *store)
{
    if (open_mpi_5_may_start()) {
        if (((pmix_store *)store)->rank == 0)
            hk_log(
                HK_LOG_WARN, 0,
                "Open MPI 5 sometimes hangs in an MPI_Init that follows a start-up through PMIx; if this "
                "program calls MPI_Init, do that before hocket_init, or name a tcp:// store in HOCKET_STORE");
        end_session();
        nanosleep(&(struct timespec){.tv_nsec = PARTING_TIME}, NULL);
    }
    free(store);
}

hocket_status hk_store_open_pmix(const hk_store_request *request, hk_meeting_store **store)
{
    if (!*hk_launcher_variable("PMIX_NAMESPACE"))
        return hk_refuse("no launcher offers PMIx to this process (PMIX_NAMESPACE is not set); name another "
                         "store in HOCKET_STORE");
    pmix_api api;
    hocket_status status = load_pmix(&api);
    if (status)
        return status;
    pmix_store *self = malloc(sizeof *self);
    if (!self)
        return hk_fail_errno("cannot allocate memory");
    *self = (pmix_store){{.name = "PMIx", .allgather = allgather, .close = close_store},
                         hk_store_wait_for_ranks(request, "the other ranks through PMIx"),
                         api,
                         request->settings->rank,
                         request->settings->size};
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
