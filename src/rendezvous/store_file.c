/* file:///folder: one private file a key. */
#include "base/descriptor.h"
#include "base/error.h"
#include "rendezvous/store_kinds.h"
#include "rendezvous/store_wait.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { NAME_ROOM = HK_STORE_KEY_BYTES + 16 };

typedef struct file_store {
    hk_meeting_store base;
    hk_store_wait wait;
    char name[PATH_MAX];
    char *folder; /* within `name` */
} file_store;

typedef struct file_path {
    char text[PATH_MAX];
} file_path;

static file_path path_of(const file_store *self, const char *key, const char *ending)
{
    file_path path;
    snprintf(path.text, sizeof path.text, "%s/%s%s", self->folder, key, ending);
    return path;
}

/* An NFS client trusts what it last saw of a folder for up to a minute, unless the folder is opened. */
static void refresh_folder(const file_store *self)
{
    int folder = hk_descriptor_keep(open(self->folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC));
    hk_descriptor_close(&folder);
}

static hocket_status set_value(hk_meeting_store *store, const char *key, const char *value)
{
    /* Readers never see half a value, and mkostemp keeps other users from reading it at all. */
    file_store *self = (file_store *)store;
    file_path draft = path_of(self, key, ".XXXXXX"), final = path_of(self, key, "");
    int file = mkostemp(draft.text, O_CLOEXEC);
    if (file < 0)
        return hk_fail_errno("cannot write to the store folder %s", self->folder);
    errno = ENOSPC; /* what a short write means */
    bool written = write(file, value, strlen(value)) == (ssize_t)strlen(value);
    if (close(file) == 0 && written && rename(draft.text, final.text) == 0) /* NFS reports at the close */
        return HOCKET_OK;
    hocket_status status = hk_fail_errno("cannot write %s", final.text);
    unlink(draft.text);
    return status;
}

static hocket_status get_value(hk_meeting_store *store, const char *key, char value[HK_STORE_VALUE_BYTES],
                               bool *found)
{
    file_store *self = (file_store *)store;
    file_path path = path_of(self, key, "");
    memset(value, 0, HK_STORE_VALUE_BYTES);
    refresh_folder(self);
    int file = hk_descriptor_keep(open(path.text, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOFOLLOW));
    *found = file >= 0 && read(file, value, HK_STORE_VALUE_BYTES - 1) >= 0;
    hk_descriptor_close(&file);
    /* ESTALE: another host has just replaced or removed it. */
    return *found || errno == ENOENT || errno == ESTALE ? HOCKET_OK
                                                        : hk_fail_errno("cannot read %s", path.text);
}

static bool is_still_named(const file_store *self, int file, const file_path *path)
{
    struct stat held, named;
    refresh_folder(self);
    return fstat(file, &held) == 0 && stat(path->text, &named) == 0 && held.st_ino == named.st_ino;
}

/* A record lock, because NFS shares it between hosts and it ends with its holder. */
static hocket_status take_lock(const file_store *self, const file_path *path, int *file)
{
    hocket_status status = HOCKET_OK;
    for (hk_time pause = 0; !status;) {
        *file = hk_descriptor_keep(open(path->text, O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0600));
        bool locked = *file >= 0 && fcntl(*file, F_OFD_SETLK, &(struct flock){.l_type = F_WRLCK}) == 0;
        if (locked && is_still_named(self, *file, path))
            break;
        bool contended = locked || errno == ESTALE || (*file >= 0 && (errno == EAGAIN || errno == EACCES));
        hk_descriptor_close(file);
        status =
            contended ? hk_store_pause(&self->wait, &pause) : hk_fail_errno("cannot lock %s", path->text);
    }
    return status;
}

static hocket_status replace_value(hk_meeting_store *store, const char *key, const char *expected,
                                   const char *value, bool *replaced)
{
    file_store *self = (file_store *)store;
    file_path lock_path = path_of(self, key, ".lock");
    char current[HK_STORE_VALUE_BYTES];
    bool found;
    int lock;
    *replaced = false;
    hocket_status status = take_lock(self, &lock_path, &lock);
    if (status)
        return status;
    if (!(status = get_value(store, key, current, &found)) && strcmp(current, expected) == 0) {
        status = set_value(store, key, value);
        *replaced = status == HOCKET_OK;
    }
    unlink(lock_path.text);
    hk_descriptor_close(&lock);
    return status;
}

static void remove_key(hk_meeting_store *store, const char *key)
{
    file_path path = path_of((file_store *)store, key, "");
    unlink(path.text);
}

static void close_store(hk_meeting_store *store)
{
    free(store);
}

/* As mkdir -p, with folders that only this user can enter. */
static bool make_folders(char *path)
{
    for (char *slash = strchr(path + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        mkdir(path, 0700);
        *slash = '/';
    }
    struct stat facts;
    if ((mkdir(path, 0700) != 0 && errno != EEXIST) || stat(path, &facts) != 0)
        return false;
    errno = ENOTDIR;
    return S_ISDIR(facts.st_mode);
}

hocket_status hk_store_open_file(const hk_store_request *request, const hk_store_address *address,
                                 hk_meeting_store **store)
{
    if (address->text[strlen("file://")] != '/')
        return hk_store_refuse_address(HOCKET_ERR_ARGUMENT, address,
                                       "it accepts file:///folder, with an absolute path");
    if (strlen(address->text) > PATH_MAX - NAME_ROOM)
        return hk_store_refuse_address(HOCKET_ERR_ARGUMENT, address, "the path is too long");
    if (hk_store_is_needless(request))
        return HOCKET_OK;
    file_store *self = calloc(1, sizeof *self);
    if (!self)
        return hk_fail_errno("cannot allocate memory");
    self->base =
        (hk_meeting_store){self->name, set_value, get_value, replace_value, remove_key, .close = close_store};
    self->wait = hk_store_wait_start(request, self->name);
    hk_text_copy(self->name, sizeof self->name, address->text);
    self->folder = self->name + strlen("file://");
    if (make_folders(self->folder)) {
        *store = &self->base;
        return HOCKET_OK;
    }
    char why[192], words[128];
    snprintf(why, sizeof why, "that folder cannot be used: %s", strerror_r(errno, words, sizeof words));
    free(self);
    return hk_store_refuse_address(HOCKET_ERR_ARGUMENT, address, why);
}
