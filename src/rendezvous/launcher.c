#include "rendezvous/launcher.h"

#include "base/error.h"
#include "base/log.h"
#include "base/settings.h"
#include "base/types.h"
#include "rendezvous/launcher_mpi.h"
#include "rendezvous/unix_socket.h"

#include <stdlib.h>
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
    [HK_TORCHRUN] = {"torchrun", "TORCHELASTIC_RUN_ID", "RANK", "WORLD_SIZE",
                     .local_size = "LOCAL_WORLD_SIZE",
                     .job = {"MASTER_PORT", "TORCHELASTIC_RUN_ID", "TORCHELASTIC_RESTART_COUNT"}},
    [HK_OPEN_MPI] = {"Open MPI", "OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE",
                     .local_size = "OMPI_COMM_WORLD_LOCAL_SIZE",
                     .job = {"PMIX_NAMESPACE", "PMIX_SERVER_TMPDIR"}},
    [HK_MPICH] = {"MPICH", "MPI_LOCALNRANKS", "PMI_RANK", "PMI_SIZE", .local_size = "MPI_LOCALNRANKS",
                  .socket = "PMI_FD"},
    [HK_SLURM] = {"Slurm", "SLURM_STEP_NUM_TASKS", "SLURM_PROCID", "SLURM_STEP_NUM_TASKS",
                  .host_count = "SLURM_STEP_NUM_NODES", .job = {"SLURM_JOB_ID", "SLURM_STEP_ID"}},
};

const char *hk_launcher_variable(const char *name)
{
    const char *value = name ? getenv(name) : NULL;
    return value ? value : "";
}

static const launcher *find_launcher(void)
{
    for (size_t i = 0; i < HK_LENGTH(launchers); i++)
        if (*hk_launcher_variable(launchers[i].mark) && *hk_launcher_variable(launchers[i].rank))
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
    const char *value = hk_launcher_variable(name);
    return *value ? hk_socket_peer_pid((int)strtol(value, NULL, 10)) : 0;
}

static void name_job(const launcher *found, hk_launch *launch)
{
    int proxy = process_behind_socket(found->socket);
    if (!proxy && !*hk_launcher_variable(found->job[0]))
        return;
    /* Launchers name jobs after process ids, which repeat in containers that share a network. */
    struct stat pid_space = {0};
    stat("/proc/self/ns/pid", &pid_space);
    hk_text job = hk_text_start(launch->job, sizeof launch->job);
    hk_text_add(&job, "%s %u %llu %d", found->name, geteuid(), (unsigned long long)pid_space.st_ino, proxy);
    for (const char *const *name = found->job; *name; name++)
        hk_text_add(&job, " %s", hk_launcher_variable(*name));
}

/* Under another MPI's launcher, MPI takes each process for a job of its own, and says nothing. */
static hocket_status check_own_mpi(const hk_launch *launch)
{
    if (launch->size == 1 || (launch->kind != HK_OPEN_MPI && launch->kind != HK_MPICH))
        return HOCKET_OK;
    hk_loaded_mpi mpi = hk_mpi_find();
    if (mpi.running && mpi.size != launch->size)
        return hk_refuse(
            "%s's launcher started %d ranks, but this program's MPI_COMM_WORLD has %d; use the launcher "
            "of the MPI that the program is linked to",
            launch->launcher, launch->size, mpi.size);
    if (!mpi.running && launch->rank == 0 &&
        mpi.family == (launch->kind == HK_MPICH ? HK_OPEN_MPI_FAMILY : HK_MPICH_FAMILY))
        hk_log(HK_LOG_WARN, 0,
               "this program has loaded another MPI than that of its launcher, %s: hocket sees %d ranks, but "
               "MPI may see 1",
               launch->launcher, launch->size);
    return HOCKET_OK;
}

hocket_status hk_launch_read(hk_launch *launch)
{
    const launcher *found = find_launcher();
    *launch = (hk_launch){.size = 1, .one_host = true};
    if (!found && *hk_launcher_variable("MPI_LOCALNRANKS") && *hk_launcher_variable("PMI_PORT"))
        return hk_refuse("mpiexec -pmi-port does not tell a process its rank; leave that option out");
    if (!found)
        return HOCKET_OK;
    launch->kind = (hk_launcher_kind)(found - launchers);
    launch->launcher = found->name;
    const char *spread_name = found->local_size ? found->local_size : found->host_count;
    int spread = 0;
    if (hk_parse_int(found->size, hk_launcher_variable(found->size), 1, INT_MAX, &launch->size) ||
        hk_parse_int(found->rank, hk_launcher_variable(found->rank), 0, launch->size - 1, &launch->rank) ||
        (*hk_launcher_variable(spread_name) &&
         hk_parse_int(spread_name, hk_launcher_variable(spread_name), 1, INT_MAX, &spread)))
        return hk_failure_prefix("under %s, ", found->name);
    launch->one_host = !spread || spread == (found->local_size ? launch->size : 1);
    name_job(found, launch);
    return check_own_mpi(launch);
}
