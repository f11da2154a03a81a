#include "ucc/ucc_plugin.h"

#include <dlfcn.h>
#include <stdio.h>

const hocket_plugin_host *hocket;
ucc_table ucc;
pthread_mutex_t ucc_lock = PTHREAD_MUTEX_INITIALIZER;

static hocket_status fill_table(void)
{
    static const char *const sonames[] = {"libucc.so.1", NULL};
    char reason[512];
    void *library = load_library(sonames, BUILT_AGAINST, reason, sizeof reason);
    if (!library)
        return hocket->fail(HOCKET_ERR_UNSUPPORTED, "cannot load UCC (%s); add its folder to LD_LIBRARY_PATH",
                            reason);
    ucc_table table;
#define X(name)                                                    \
    if (!(table.name = (__typeof__(name) *)dlsym(library, #name))) \
        return hocket->fail(HOCKET_ERR_UNSUPPORTED, "this UCC lacks " #name);
    UCC_FUNCTIONS(X)
#undef X
    hocket_status status = find_log(library);
    if (!status)
        ucc = table;
    return status;
}

hocket_status load_ucc(char *description, size_t capacity)
{
    pthread_mutex_lock(&ucc_lock);
    hocket_status status = ucc.ucc_init_version ? HOCKET_OK : fill_table();
    pthread_mutex_unlock(&ucc_lock);
    if (!status)
        snprintf(description, capacity, "UCC %s", ucc.ucc_get_version_string());
    return status;
}

hocket_status outcome(const char *function, ucc_status_t result)
{
    if (result >= UCC_OK)
        return HOCKET_OK;
    return hocket->fail(HOCKET_ERR_BACKEND, "%s failed: %s", function, ucc.ucc_status_string(result));
}
