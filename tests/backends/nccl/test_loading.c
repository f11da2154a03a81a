/* Which libraries the plug-in takes, and what it says when it cannot run. */
#include "library/job.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/sendfile.h>
#include <unistd.h>

static hocket_status start_nccl(job_rank *me)
{
    hocket_config config = HOCKET_CONFIG_INIT;
    config.backend = "nccl";
    return hocket_init(&config, &me->comm);
}

static const struct {
    const char *variable, *value, *says;
} OBSTACLES[] = {
    {"STAND_IN_DEVICES", "0", "there is no usable GPU: cudaGetDeviceCount failed: cudaErrorNoDevice"},
    {"STAND_IN_CUDA_VERSION", "11080", "the CUDA runtime is 11.8; CUDA 12 or later is needed"},
    {"STAND_IN_NCCL_VERSION", "21805", "is NCCL 2.18.5; 2.19 or later is needed"},
    {"NCCL_COMM_BLOCKING", "1", "NCCL_COMM_BLOCKING=1"},
    {"NCCL_COMM_ID", "127.0.0.1:1", "NCCL_COMM_ID"},
};

static void one_ranks_obstacle_is_told_to_all(job_rank *me)
{
    if (me->rank == 1)
        setenv(OBSTACLES[me->variant].variable, OBSTACLES[me->variant].value, 1);
    CHECK_STATUS(start_nccl(me), HOCKET_ERR_UNSUPPORTED);
    CHECK_ERROR_SAYS(OBSTACLES[me->variant].says);
    CHECK_ERROR_SAYS("rank 1");
}

static void host_calls_load_no_vendor(job_rank *me)
{
    CHECK_OK(hocket_barrier(me->comm, NULL));
    CHECK(!dlopen("libnccl.so.2", RTLD_NOW | RTLD_NOLOAD));
}

static void load_copy(const char *original, const char *folder, const char *name)
{
    char path[512];
    snprintf(path, sizeof path, "%s/%s", folder, name);
    int from = open(original, O_RDONLY), to = open(path, O_WRONLY | O_CREAT, 0700);
    CHECK(from >= 0 && to >= 0);
    while (sendfile(to, from, NULL, MIB) > 0) {
    }
    close(from);
    close(to);
    CHECK(dlopen(path, RTLD_NOW | RTLD_LOCAL));
    unlink(path);
}

/* As PyTorch does: by path, privately, and in some wheels under another name. The search path has a newer
 * one. */
static void the_nccl_that_is_loaded_is_used(job_rank *me)
{
    const char *name = me->variant ? "libnccl-0123abcd.so.2" : "libnccl.so.2";
    load_copy(COMMON_LIBRARY, me->folder, "libnccl-net.so");
    load_copy(OLD_NCCL_LIBRARY, me->folder, name);
    CHECK_OK(start_nccl(me));
    CHECK_TEXT(hocket_describe(me->comm), "NCCL 2.21.5");
    CHECK_TEXT(hocket_describe(me->comm), name);
}

static void the_cuda_that_is_loaded_is_used(job_rank *me)
{
    CHECK(dlopen(OTHER_CUDA_LIBRARY, RTLD_NOW | RTLD_LOCAL));
    CHECK_OK(start_nccl(me));
    CHECK_TEXT(hocket_describe(me->comm), "CUDA 12.1");
}

#ifdef REAL_NCCL_LIBRARY
/* The real libraries load without a GPU, which shows that they have every function of the tables. */
static void the_real_nccl_has_what_is_needed(job_rank *me)
{
    CHECK(dlopen(REAL_NCCL_LIBRARY, RTLD_NOW | RTLD_LOCAL));
    CHECK_OK(start_nccl(me));
    CHECK_TEXT(hocket_describe(me->comm), REAL_NCCL_LIBRARY);
}

static void the_real_cuda_has_what_is_needed(job_rank *me)
{
    setenv("CUDA_VISIBLE_DEVICES", "", 1);
    CHECK(dlopen(REAL_CUDA_LIBRARY, RTLD_NOW | RTLD_LOCAL));
    CHECK_STATUS(start_nccl(me), HOCKET_ERR_UNSUPPORTED);
    CHECK_ERROR_SAYS("there is no usable GPU");
}
#endif

static const struct CMUnitTest TESTS[] = {
    JOB_TEST(one_ranks_obstacle_is_told_to_all, .size = 2, .no_init = true, .variant = 0),
    JOB_TEST(one_ranks_obstacle_is_told_to_all, .size = 2, .no_init = true, .variant = 1),
    JOB_TEST(one_ranks_obstacle_is_told_to_all, .size = 2, .no_init = true, .variant = 2),
    JOB_TEST(one_ranks_obstacle_is_told_to_all, .size = 2, .no_init = true, .variant = 3),
    JOB_TEST(one_ranks_obstacle_is_told_to_all, .size = 2, .no_init = true, .variant = 4),
    JOB_TEST(host_calls_load_no_vendor, .size = 1),
    JOB_TEST(the_nccl_that_is_loaded_is_used, .size = 1, .no_init = true),
    JOB_TEST(the_nccl_that_is_loaded_is_used, .size = 1, .no_init = true, .variant = 1),
    JOB_TEST(the_cuda_that_is_loaded_is_used, .size = 1, .no_init = true),
#ifdef REAL_NCCL_LIBRARY
    JOB_TEST(the_real_nccl_has_what_is_needed, .size = 1, .no_init = true),
    JOB_TEST(the_real_cuda_has_what_is_needed, .size = 1, .no_init = true),
#endif
};
JOB_MAIN(TESTS)
