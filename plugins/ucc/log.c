/* UCC's log is the only place where some failures show. When a task ends, the result of stopping its executor
 * overwrites its error, and an algorithm's last step overwrites that of a failed receive. The request then
 * reads as finished, with the output unwritten. */
#include "ucc/ucc_plugin.h"

#include <dlfcn.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

/* As in the log_def.h of UCC and of UCX, which an install of UCC need not have. */
enum { LEVEL_ERROR = 1 };
enum { STOP, CONTINUE };
typedef struct component {
    int level;
    char name[16];
} component;
typedef int log_handler(const char *file, unsigned line, const char *function, int level,
                        const component *from, const char *format, va_list arguments);

static _Thread_local unsigned failures;
static bool quiet;
static void (*push)(log_handler *handler);

static int hear(const char *file, unsigned line, const char *function, int level, const component *from,
                const char *format, va_list arguments)
{
    (void)file, (void)line, (void)function, (void)arguments;
    if (level != LEVEL_ERROR)
        return CONTINUE;
    failures += strncmp(format, "failure in ", strlen("failure in ")) == 0;
    /* It prints an error for each peer that has closed its connection first, which is no fault. */
    return quiet && from && strcmp(from->name, "TL_UCP") == 0 ? STOP : CONTINUE;
}

hocket_status find_log(void *library)
{
    static const char *const variables[] = {"UCC_LOG_LEVEL", "UCC_TL_UCP_LOG_LEVEL"};
    quiet = true;
    for (size_t i = 0; i < sizeof variables / sizeof *variables; i++) {
        const char *level = getenv(variables[i]);
        if (level && strcasecmp(level, "fatal") == 0)
            return hocket->fail(HOCKET_ERR_UNSUPPORTED,
                                "%s is fatal, which would hide the failures that UCC only logs",
                                variables[i]);
        quiet &= !level;
    }
    /* Older releases log through UCX. */
    void *found = dlsym(library, "ucc_log_push_handler");
    push = (void (*)(log_handler *))(found ? found : dlsym(library, "ucs_log_push_handler"));
    if (!push)
        return hocket->fail(HOCKET_ERR_UNSUPPORTED, "this UCC lacks ucc_log_push_handler");
    return HOCKET_OK;
}

void listen_to_log(void)
{
    push(hear);
}

unsigned logged_failures(void)
{
    return failures;
}
