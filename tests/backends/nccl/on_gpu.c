/* For `make test-gpu`. Alone, it says which GPUs and libraries the tests would use, or why there are none.
 * Given a command, as a rank of `hocket run`, it runs that with what it needs to share a GPU. */
#include "cuda_runtime/library.h"
#include "cuda_runtime/table.h"

#include <hocket.h>
#include <libgen.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static int refuse(const char *reason)
{
    fprintf(stderr, "The GPU tests cannot run here: %s\n", reason);
    return 1;
}

static int report(int devices, const char *runtime)
{
    hocket_config config = HOCKET_CONFIG_INIT;
    config.backend = "nccl";
    hocket_comm *comm;
    if (hocket_init(&config, &comm) != HOCKET_OK)
        return refuse(hocket_last_error());
    printf("%d GPU(s), through %s\n%s\n", devices, runtime, hocket_describe(comm));
    return hocket_destroy(comm) != HOCKET_OK;
}

static const char *variable(const char *name)
{
    const char *value = getenv(name);
    return value ? value : "";
}

static int run(int devices, const char *runtime, char **command)
{
    char folder[PATH_MAX], *text;
    /* NCCL refuses two ranks on one GPU, unless it takes them for ranks on different hosts. */
    if (devices < strtol(variable("HOCKET_SIZE"), NULL, 10) &&
        asprintf(&text, "test-host-%s", variable("HOCKET_RANK")) > 0)
        setenv("NCCL_HOSTID", text, 1);
    snprintf(folder, sizeof folder, "%s", runtime);
    const char *path = variable("LD_LIBRARY_PATH");
    if (asprintf(&text, "%s%s%s", path, path[0] ? ":" : "", dirname(folder)) > 0)
        setenv("LD_LIBRARY_PATH", text, 1);
    execv(command[0], command);
    perror(command[0]);
    return 1;
}

int main(int argc, char **argv)
{
    char reason[512];
    int devices = 0;
    if (!cuda_runtime_load(reason, sizeof reason))
        return refuse(reason);
    cuda.cudaGetDeviceCount(&devices);
    const char *runtime = library_file((void (*)(void))cuda.cudaGetDeviceCount);
    return argc > 1 ? run(devices, runtime, argv + 1) : report(devices, runtime);
}
