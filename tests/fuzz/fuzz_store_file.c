/* What a file store finds in a key's file. The input is that file, in a folder of this process's own. */
#include "fuzz/harness.h"
#include "rendezvous/stores.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static char folder[] = "/tmp/hocket-fuzz-XXXXXX";

static void remove_folder(void)
{
    rmdir(folder);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static hk_settings settings = {.size = 2};
    static char path[sizeof folder + 8];
    if (!*path) {
        REQUIRE(mkdtemp(folder) && atexit(remove_folder) == 0);
        snprintf(path, sizeof path, "%s/key", folder);
        snprintf(settings.store, sizeof settings.store, "file://%s", folder);
    }
    FILE *file = fopen(path, "we");
    REQUIRE(file && fwrite(data, 1, size, file) == size && fclose(file) == 0);

    hk_meeting_store *store;
    hk_store_request request = {&settings, &(hocket_config)HOCKET_CONFIG_INIT, NULL, HK_FOREVER};
    char value[HK_STORE_VALUE_BYTES];
    bool found, replaced;
    REQUIRE(!hk_stores_open(&request, &store));
    REQUIRE(!store->get(store, "key", value, &found) && found && memchr(value, 0, sizeof value));
    size_t length = strlen(value);
    REQUIRE(length <= size && memcmp(value, data, length) == 0);
    REQUIRE(length == size || length == sizeof value - 1 || !data[length]);
    /* Whatever it holds, the next start must be able to replace it. */
    REQUIRE(!store->replace(store, "key", value, "new", &replaced) && replaced);
    store->remove(store, "key");
    REQUIRE(!store->get(store, "key", value, &found) && !found);
    store->close(store);
    return 0;
}
