#include "rendezvous/launcher.h"

#include "base/error.h"
#include "base/settings.h"
#include "base/types.h"

#include <stdlib.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

typedef struct launcher {
    const char *name;
    const char *mark; /* a variable that only this launcher sets */
    const char *rank, *size;
    const char *local_size, *host_count; /* one of the two */
    const char *job[4];                  /* variables that tell one job from another */
    const char *socket;                  /* or a descriptor whose other end does */
} launcher;

/* Innermost first: torchrun and mpirun are themselves often started by Slurm. */
static const launcher launchers[] = {
    {"torchrun", "TORCHELASTIC_RUN_ID", "RANK", "WORLD_SIZE", .local_size = "LOCAL_WORLD_SIZE",
     .job = {"MASTER_PORT", "TORCHELASTIC_RUN_ID", "TORCHELASTIC_RESTART_COUNT"}},
    {"Open MPI", "OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE",
     .local_size = "OMPI_COMM_WORLD_LOCAL_SIZE", .job = {"PMIX_NAMESPACE", "PMIX_SERVER_TMPDIR"}},
    {"MPICH", "MPI_LOCALNRANKS", "PMI_RANK", "PMI_SIZE", .local_size = "MPI_LOCALNRANKS", .socket = "PMI_FD"},
    {"Slurm", "SLURM_STEP_NUM_TASKS", "SLURM_PROCID", "SLURM_STEP_NUM_TASKS",
     .host_count = "SLURM_STEP_NUM_NODES", .job = {"SLURM_JOB_ID", "SLURM_STEP_ID"}},
};

static const char *variable(const char *name)
{
    const char *value = name ? getenv(name) : NULL;
    return value ? value : "";
}

static const launcher *find_launcher(void)
{
    for (size_t i = 0; i < HK_LENGTH(launchers); i++)
        if (*variable(launchers[i].mark) && *variable(launchers[i].rank))
            return &launchers[i];
    return NULL;
}

const char *hk_launcher_name(void)
{
    const launcher *found = find_launcher();
    return found ? found->name : NULL;
}

/* MPI in this process talks over the same descriptor, so it is only looked at, never read or written. */
static int process_behind_socket(const char *name)
{
    struct ucred peer;
    socklen_t length = sizeof peer;
    const char *value = variable(name);
    if (!*value || getsockopt((int)strtol(value, NULL, 10), SOL_SOCKET, SO_PEERCRED, &peer, &length) != 0)
        return 0;
    return peer.pid;
}

static void name_job(const launcher *found, hk_launch *launch)
{
    int proxy = process_behind_socket(found->socket);
    if (!proxy && !*variable(found->job[0]))
        return;
    /* Launchers name jobs after process ids, which repeat in containers that share a network. */
    struct stat pid_space = {0};
    stat("/proc/self/ns/pid", &pid_space);
    hk_text job = hk_text_start(launch->job, sizeof launch->job);
    hk_text_add(&job, "%s %u %llu %d", found->name, geteuid(), (unsigned long long)pid_space.st_ino, proxy);
    for (const char *const *name = found->job; *name; name++)
        hk_text_add(&job, " %s", variable(*name));
}

hocket_status hk_launch_read(hk_launch *launch)
{
    const launcher *found = find_launcher();
    *launch = (hk_launch){.size = 1, .one_host = true};
    if (!found)
        return HOCKET_OK;
    launch->launcher = found->name;
    const char *spread_name = found->local_size ? found->local_size : found->host_count;
    int spread = 0;
    if (hk_parse_int(found->size, variable(found->size), 1, INT_MAX, &launch->size) ||
        hk_parse_int(found->rank, variable(found->rank), 0, launch->size - 1, &launch->rank) ||
        (*variable(spread_name) && hk_parse_int(spread_name, variable(spread_name), 1, INT_MAX, &spread)))
        return hk_failure_prefix("under %s, ", found->name);
    launch->one_host = !spread || spread == (found->local_size ? launch->size : 1);
    name_job(found, launch);
    return HOCKET_OK;
}
