/* A context is made without an out-of-band allgather, and each team swaps addresses instead. Only then does
 * UCC ask UCX to survive a dead peer, where it would abort the process, and only then is teardown no barrier.
 */
#include "ucc/ucc_plugin.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define FAREWELL_SECONDS 0.5

static ucc_lib_h library; /* lasts until exit, since a context may too */

static pid_t owner;
static bool exiting;

/* hocket's own thread must be out of UCX before that is unloaded. */
static void stop_progress(void)
{
    if (owner != getpid())
        return;
    pthread_mutex_lock(&ucc_lock);
    exiting = true;
    pthread_mutex_unlock(&ucc_lock);
}

/* UCC passes no settings on to UCX but the environment's. The user's own win. */
static bool suggest(const char *variable, const char *value)
{
    return !getenv(variable) && setenv(variable, value, 0) == 0;
}

static hocket_status start_library(void)
{
    ucc_lib_params_t params = {.mask = UCC_LIB_PARAM_FIELD_THREAD_MODE, .thread_mode = UCC_THREAD_SINGLE};
    ucc_lib_config_h config;
    hocket_status status = CALL(ucc_lib_config_read, NULL, NULL, &config);
    if (status)
        return status;
    status = CALL(ucc_init_version, UCC_API_MAJOR, UCC_API_MINOR, &params, config, &library);
    ucc.ucc_lib_config_release(config);
    owner = getpid();
    if (!status)
        listen_to_log();
    if (!status && atexit(stop_progress) != 0)
        return hocket->fail(HOCKET_ERR_SYSTEM, "cannot add an exit handler");
    return status;
}

/* UCX warns of a variable for a transport that is not in use. `names` ends in NULL. */
static bool may_use(const char *const *names)
{
    const char *transports = getenv("UCX_TLS");
    bool named = false;
    while (transports && *names)
        named |= strstr(transports, *names++) != NULL;
    return !transports || named != (*transports == '^');
}

static hocket_status create(shared_context *context)
{
    static const char *const queues[] = {"all", "sm", "shm", "mm", "posix", "sysv", NULL};
    static const char *const direct_reads[] = {"all", "sm", "shm", "cma", NULL};
    /* When it is to survive a dead peer, UCX passes shared memory over without the first two. Without the
     * third, it listens on every interface. */
    struct {
        const char *variable, *value;
        bool applies;
    } settings[] = {{"UCX_MM_ERROR_HANDLING", "y", may_use(queues)},
                    {"UCX_CMA_MEMORY_INVALIDATE", "y", may_use(direct_reads)},
                    {"UCX_TLS", "sm,self", context->one_host}};
    ucc_context_config_h config;
    hocket_status status = CALL(ucc_context_config_read, library, NULL, &config);
    if (status)
        return status;
    for (size_t i = 0; i < sizeof settings / sizeof *settings; i++)
        settings[i].applies = settings[i].applies && suggest(settings[i].variable, settings[i].value);
    /* With no task of its own, UCC would move UCX on only at every thousandth call. */
    if (!(status = CALL(ucc_context_config_modify, config, NULL, "THROTTLE_PROGRESS", "0")))
        status = CALL(ucc_context_create, library, &(ucc_context_params_t){0}, config, &context->handle);
    for (size_t i = 0; i < sizeof settings / sizeof *settings; i++)
        if (settings[i].applies)
            unsetenv(settings[i].variable);
    ucc.ucc_context_config_release(config);
    return status;
}

hocket_status make_context(bool one_host, shared_context **context)
{
    shared_context *self = malloc(sizeof *self);
    if (!self)
        return hocket->fail(HOCKET_ERR_SYSTEM, "cannot allocate memory");
    *self = (shared_context){.users = 1, .one_host = one_host};
    signal_handlers handlers; /* UCC loads the rest of UCX only now */
    save_handlers(&handlers);
    hocket_status status = library ? HOCKET_OK : start_library();
    if (!status)
        status = create(self);
    restore_handlers(&handlers);
    if (status)
        free(self);
    else
        *context = self;
    return status;
}

void note_failures(shared_context *context, ucc_status_t result, unsigned logged_before)
{
    if (result >= UCC_OK && logged_failures() == logged_before)
        return;
    context->last_error = result < UCC_OK ? result : UCC_ERR_NO_MESSAGE;
    context->error_count++;
    context->spoiled = true;
}

void progress_context(shared_context *context)
{
    unsigned logged = logged_failures();
    note_failures(context, exiting ? UCC_OK : ucc.ucc_context_progress(context->handle), logged);
}

typedef struct farewell {
    ucc_context_h context;
    atomic_bool one_has_left; /* of the two threads; the other frees this */
} farewell;

static void *destroy(void *argument)
{
    farewell *self = argument;
    if (CALL(ucc_context_destroy, self->context))
        hocket->log("UCC could not destroy a context");
    if (atomic_exchange(&self->one_has_left, true))
        free(self);
    return NULL;
}

/* UCC flushes each connection first, and for that UCX may wait for the peer without end. */
void release_context(shared_context *context)
{
    if (--context->users)
        return;
    farewell *task = context->spoiled ? NULL : calloc(1, sizeof *task);
    if (task)
        task->context = context->handle;
    free(context);
    if (!task || start_quiet_thread(destroy, task) != 0) {
        free(task);
        return;
    }
    pthread_mutex_unlock(&ucc_lock);
    for (double end = seconds_now() + FAREWELL_SECONDS; !task->one_has_left && seconds_now() < end;)
        pause_briefly();
    if (atomic_exchange(&task->one_has_left, true))
        free(task);
    pthread_mutex_lock(&ucc_lock);
}
