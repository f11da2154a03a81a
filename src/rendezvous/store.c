#include "rendezvous/store.h"

#include "base/error.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { KEY_ROOM = 128 };

static bool has_scheme(const char *address, const char *scheme)
{
    return strncasecmp(address, scheme, strlen(scheme)) == 0;
}

/* As mkdir -p, with folders that only this user can enter. */
static bool make_folders(char *path)
{
    for (char *slash = strchr(path + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        mkdir(path, 0700);
        *slash = '/';
    }
    return mkdir(path, 0700) == 0 || errno == EEXIST;
}

static hocket_status refuse_address(hocket_status status, const char *setting, const char *address,
                                    const char *why)
{
    hk_text text = hk_failure_start(status);
    hk_text_add(&text, "%s is ", setting);
    hk_text_add_quoted(&text, address);
    hk_text_add(&text, "; %s", why);
    return status;
}

hocket_status hk_store_open(hk_store *store, const char *setting, const char *address)
{
    if (has_scheme(address, "tcp://") || has_scheme(address, "redis://"))
        return refuse_address(HOCKET_ERR_UNSUPPORTED, setting, address,
                              "this version supports only file:///folder");
    if (!has_scheme(address, "file:///"))
        return refuse_address(HOCKET_ERR_ARGUMENT, setting, address,
                              "it accepts file:///folder, with an absolute path");
    if (strlen(address) > PATH_MAX - KEY_ROOM)
        return refuse_address(HOCKET_ERR_ARGUMENT, setting, address, "the path is too long");
    *store = (hk_store){0};
    hk_text_copy(store->folder, sizeof store->folder, address + strlen("file://"));

    struct stat facts;
    char why[192], words[128];
    if (make_folders(store->folder) && stat(store->folder, &facts) == 0) {
        if (S_ISDIR(facts.st_mode))
            return HOCKET_OK;
        errno = ENOTDIR;
    }
    snprintf(why, sizeof why, "that folder cannot be used: %s", strerror_r(errno, words, sizeof words));
    return refuse_address(HOCKET_ERR_ARGUMENT, setting, address, why);
}

typedef struct file_path {
    char text[PATH_MAX + KEY_ROOM];
} file_path;

static file_path path_of(const hk_store *store, const char *key, const char *ending)
{
    file_path path;
    snprintf(path.text, sizeof path.text, "%s/%s%s", store->folder, key, ending);
    return path;
}

hocket_status hk_store_set(const hk_store *store, const char *key, const char *value)
{
    if (store->callbacks.set)
        return store->callbacks.set(store->callbacks.context, key, value) == 0
                   ? HOCKET_OK
                   : hk_fail(HOCKET_ERR_SYSTEM, "the store's set callback failed for the key %s", key);

    /* Readers never see half a value, and mkostemp keeps other users from reading it at all. */
    file_path draft = path_of(store, key, ".XXXXXX"), final = path_of(store, key, "");
    int file = mkostemp(draft.text, O_CLOEXEC);
    if (file < 0)
        return hk_fail_errno("cannot write to the store folder %s", store->folder);
    errno = ENOSPC; /* what a short write means */
    bool written = write(file, value, strlen(value)) == (ssize_t)strlen(value);
    if (close(file) == 0 && written && rename(draft.text, final.text) == 0)
        return HOCKET_OK;
    hocket_status status = hk_fail_errno("cannot write %s", final.text);
    unlink(draft.text);
    return status;
}

hocket_status hk_store_get(const hk_store *store, const char *key, char *value, size_t capacity, bool *found)
{
    memset(value, 0, capacity);
    if (store->callbacks.set) {
        int result = store->callbacks.get(store->callbacks.context, key, value, capacity);
        value[capacity - 1] = '\0';
        *found = result > 0;
        return result >= 0
                   ? HOCKET_OK
                   : hk_fail(HOCKET_ERR_SYSTEM, "the store's get callback failed for the key %s", key);
    }
    file_path path = path_of(store, key, "");
    int file = open(path.text, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOFOLLOW);
    *found = file >= 0;
    if (file < 0)
        return errno == ENOENT ? HOCKET_OK : hk_fail_errno("cannot read %s", path.text);
    hocket_status status =
        read(file, value, capacity - 1) >= 0 ? HOCKET_OK : hk_fail_errno("cannot read %s", path.text);
    close(file);
    return status;
}

void hk_store_remove(const hk_store *store, const char *key)
{
    if (!store->callbacks.set) {
        file_path path = path_of(store, key, "");
        unlink(path.text);
    } else if (store->callbacks.remove) {
        store->callbacks.remove(store->callbacks.context, key);
    }
}
