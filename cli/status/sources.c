#include "status/sources.h"

#include "status/words.h"

#include <ctype.h>
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <fts.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static bool complain(const char *subject, const char *fault, int error)
{
    fputs("hocket status: ", stderr);
    print_safely(stderr, subject);
    fprintf(stderr, " %s%s%s\n", fault, error ? ": " : "", error ? strerror(error) : "");
    return false;
}

static bool gather_file(record_set *set, const char *path)
{
    FILE *stream = fopen(path, "rbe");
    if (!stream)
        return complain(path, "cannot be opened", errno);
    const char *fault = records_read(set, stream);
    fclose(stream);
    return !fault || complain(path, fault, 0);
}

/* Hidden files are what copying tools leave: half a transfer, or macOS's attributes. */
static bool is_record_file(const FTSENT *entry)
{
    const char *suffix = strrchr(entry->fts_name, '.');
    struct stat facts;
    return *entry->fts_name != '.' && suffix && strcasecmp(suffix, HK_RECORD_SUFFIX) == 0 &&
           stat(entry->fts_path, &facts) == 0 && S_ISREG(facts.st_mode);
}

static bool gather_folder(record_set *set, const char *path)
{
    enum { DEEPEST = 4 };
    FTS *walk = fts_open((char *[]){(char *)path, NULL}, FTS_PHYSICAL | FTS_COMFOLLOW | FTS_NOCHDIR, NULL);
    if (!walk)
        return complain(path, "cannot be opened", errno);
    bool fine = true, found = false;
    for (FTSENT *entry; (entry = fts_read(walk)) != NULL;) {
        if (entry->fts_info == FTS_D && entry->fts_level == DEEPEST) {
            fts_set(walk, entry, FTS_SKIP);
        } else if (entry->fts_info == FTS_DNR || entry->fts_info == FTS_ERR) {
            fine = complain(entry->fts_path, "cannot be opened", entry->fts_errno);
        } else if (is_record_file(entry)) {
            found = true;
            fine &= gather_file(set, entry->fts_path);
        }
    }
    fts_close(walk);
    return fine && (found || complain(path, "holds no file whose name ends in " HK_RECORD_SUFFIX, 0));
}

bool gather_path(record_set *set, const char *path)
{
    struct stat facts;
    return stat(path, &facts) == 0 && S_ISDIR(facts.st_mode) ? gather_folder(set, path)
                                                             : gather_file(set, path);
}

typedef struct visit {
    record_set *set;
    int pid;
    bool met, frozen;
    const char *fault;
} visit;

static void add_live(void *context, const hk_record *live)
{
    visit *self = context;
    if (!self->met)
        self->frozen = hk_record_is_frozen(self->pid);
    self->met = true;
    const char *fault = records_add_live(self->set, live, self->frozen);
    if (fault)
        self->fault = fault;
}

static bool look_into(record_set *set, int pid, bool asked_for)
{
    char subject[32];
    snprintf(subject, sizeof subject, "process %d", pid);
    visit self = {.set = set, .pid = pid};
    if (!hk_record_scan_process(pid, add_live, &self) && asked_for)
        return errno == ENOENT ? complain(subject, "does not exist", 0)
                               : complain(subject, "cannot be looked into", errno);
    return !self.fault || complain(subject, self.fault, 0);
}

bool gather_process(record_set *set, int pid)
{
    return look_into(set, pid, true);
}

bool gather_host(record_set *set)
{
    DIR *processes = opendir("/proc");
    if (!processes)
        return complain("/proc", "cannot be opened", errno);
    bool fine = true;
    struct stat facts;
    for (const struct dirent *entry; (entry = readdir(processes)) != NULL;)
        if (isdigit((unsigned char)*entry->d_name) &&
            fstatat(dirfd(processes), entry->d_name, &facts, 0) == 0 && facts.st_uid == geteuid())
            fine &= look_into(set, (int)strtol(entry->d_name, NULL, 10), false);
    closedir(processes);
    return fine;
}

bool save_records(const record_set *set, const char *folder)
{
    char host[HOST_NAME_MAX + 1] = "", path[PATH_MAX];
    gethostname(host, sizeof host - 1);
    for (char *letter = host; *letter; letter++)
        if (!isalnum((unsigned char)*letter) && *letter != '.')
            *letter = '-';
    if (snprintf(path, sizeof path, "%s/host-%s-XXXXXX" HK_RECORD_SUFFIX, folder, host) >= (int)sizeof path)
        return complain(folder, "cannot be made", ENAMETOOLONG);
    if (mkdir(folder, S_IRWXU) != 0 && errno != EEXIST)
        return complain(folder, "cannot be made", errno);
    int file = mkostemps(path, (int)strlen(HK_RECORD_SUFFIX), O_CLOEXEC);
    FILE *stream = file < 0 ? NULL : fdopen(file, "wb");
    if (!stream)
        return complain(folder, "cannot be written to", errno);
    bool written = records_write(set, stream);
    if (fclose(stream) != 0 || !written) {
        complain(path, "cannot be written", errno);
        unlink(path);
        return false;
    }
    print_safely(stdout, path);
    putchar('\n');
    return true;
}
