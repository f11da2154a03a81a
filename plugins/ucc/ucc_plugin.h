#ifndef UCC_PLUGIN_H
#define UCC_PLUGIN_H

#include "host_vendor/host_vendor.h"

#include <hocket_plugin.h>
#include <ucc/api/ucc.h>

/* ---- library.c ---- */

#define UCC_FUNCTIONS(X)          \
    X(ucc_get_version_string)     \
    X(ucc_status_string)          \
    X(ucc_lib_config_read)        \
    X(ucc_lib_config_release)     \
    X(ucc_init_version)           \
    X(ucc_context_config_read)    \
    X(ucc_context_config_release) \
    X(ucc_context_config_modify)  \
    X(ucc_context_create)         \
    X(ucc_context_progress)       \
    X(ucc_context_destroy)        \
    X(ucc_team_create_post)       \
    X(ucc_team_create_test)       \
    X(ucc_team_destroy)           \
    X(ucc_collective_init)        \
    X(ucc_collective_post)        \
    X(ucc_collective_finalize)

typedef struct ucc_table {
#define X(name) __typeof__(name) *(name);
    UCC_FUNCTIONS(X)
#undef X
} ucc_table;

extern const hocket_plugin_host *hocket;
extern ucc_table ucc;
/* Held for every call into UCC, whose pools belong to the process. Its own locks cost more than this one. */
extern pthread_mutex_t ucc_lock;

hocket_status load_ucc(char *description, size_t capacity);
hocket_status outcome(const char *function, ucc_status_t result);

#define CALL(function, ...) outcome(#function, ucc.function(__VA_ARGS__))

/* ---- log.c ---- */

hocket_status find_log(void *library);
/* Once UCC has started, since the last handler added is asked first. */
void listen_to_log(void);
/* How many failures UCC has logged on this thread. */
unsigned logged_failures(void);

/* ---- context.c. All need ucc_lock. ---- */

typedef struct shared_context {
    ucc_context_h handle;
    int users;
    bool one_host;
    /* Holds work that will never end, so it takes no new team and is never destroyed. */
    bool spoiled;
    /* UCC does not say whose task failed, so an error counts against every op then in flight. */
    unsigned error_count;
    ucc_status_t last_error;
} shared_context;

hocket_status make_context(bool one_host, shared_context **context);
/* Lets go of the lock while it waits. */
void release_context(shared_context *context);
/* After a call that may have moved tasks on, with the count from before it. */
void note_failures(shared_context *context, ucc_status_t result, unsigned logged_before);
void progress_context(shared_context *context);

/* ---- ops.c ---- */

typedef struct ucc_group {
    shared_context *context;
    ucc_team_h team;
    int rank, size, id;
    int tickets; /* that are not done */
    bool aborted;
    const hocket_plugin_site *site; /* only while it opens */
    hocket_status exchange_failure;
} ucc_group;

int supports_op(void *group, const hocket_plugin_op *op);
hocket_status post_op(void *group, const hocket_plugin_op *op, void **posted);
hocket_status test_op(void *group, void *ticket, int *done);

#endif
