/* Whether a job could write its records and its trace. A network's file system may hang, so a child asks. */
#include "doctor/apart.h"
#include "doctor/machine.h"

#include <errno.h>
#include <libgen.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

typedef struct place {
    const char *name, *path;
    bool is_folder; /* which is made with those above it, while a file's folder must be there */
    char why_not[128];
} place;

/* NULL if it can be written. */
static const char *find_obstacle(const place *wanted)
{
    char buffer[PATH_MAX], *path = buffer;
    struct stat facts;
    bool is_folder = wanted->is_folder;
    snprintf(buffer, sizeof buffer, "%s", wanted->path);
    while (stat(path, &facts) != 0) {
        if (errno != ENOENT || is_folder != wanted->is_folder || strcmp(path, ".") == 0)
            return strerror(errno);
        path = dirname(path);
        is_folder = true;
    }
    if (is_folder ? !S_ISDIR(facts.st_mode) : !S_ISREG(facts.st_mode))
        return is_folder ? "Not a directory" : "Not a regular file";
    return access(path, is_folder ? W_OK | X_OK : W_OK | R_OK) == 0 ? NULL : strerror(errno);
}

static bool look_at(int index, void *results)
{
    place *wanted = (place *)results + index;
    const char *obstacle = find_obstacle(wanted);
    snprintf(wanted->why_not, sizeof wanted->why_not, "%s", obstacle ? obstacle : "");
    return true;
}

/* The library hides a path that holds the secret, and cuts a long one short. */
static bool is_whole(const char *path)
{
    return path && !strstr(path, "***") && !strstr(path, "...");
}

void survey_files(fact_list *facts, double seconds)
{
    const place candidates[] = {
        {"records", facts_find(facts, "job", "records")->value, .is_folder = true},
        {"trace", facts_find(facts, "settings", "HOCKET_TRACE")->value, .is_folder = false}};
    enum { MOST = sizeof candidates / sizeof *candidates };
    place places[MOST];
    child_end ends[MOST];
    int count = 0;
    for (int i = 0; i < MOST; i++)
        if (is_whole(candidates[i].path))
            places[count++] = candidates[i];
    if (count)
        run_apart(&(apart_job){count, look_at, places, (size_t)count * sizeof *places, .seconds = seconds},
                  ends);
    for (int i = 0; i < count; i++) {
        const char *why_not =
            ends[i].how == CHILD_LATE ? "Its file system does not answer" : places[i].why_not;
        if (ends[i].how == CHILD_DONE || ends[i].how == CHILD_LATE)
            facts_add_value(facts, "files", places[i].name, *why_not ? "not writable" : "writable",
                            *why_not ? why_not : NULL);
    }
}
