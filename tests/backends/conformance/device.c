#include "device.h"

#include "library/job.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

/* CUDA and ACL number these alike. */
enum { TO_DEVICE = 1, TO_HOST = 2, WITHIN_DEVICE = 3 };
enum { CUDA_STREAM_NON_BLOCKING = 1, ACL_HUGE_PAGES_FIRST = 0, ACL_ALREADY_STARTED = 100002 };

static hocket_memory kind = HOCKET_MEMORY_HOST;
static void *runtime;
static _Thread_local int selected = HOCKET_UNSET;

static void *find(const char *name)
{
    void *function = dlsym(runtime, name);
    if (!function)
        FAIL("the device's runtime lacks %s", name);
    return function;
}

static void check(int result, const char *name)
{
    if (result != 0)
        FAIL("%s returned %d", name, result);
}

#define CALL(name, parameters, ...) check(((int(*) parameters)find(name))(__VA_ARGS__), name)

static bool is_cuda(void)
{
    return kind == HOCKET_MEMORY_CUDA;
}

bool on_device(void)
{
    return kind != HOCKET_MEMORY_HOST;
}

void device_load(hocket_memory memory)
{
    static const char *const CUDA[] = {"libcudart.so.13", "libcudart.so.12", "libcudart.so", NULL};
    static const char *const ACL[] = {"libacl_rt.so", "libascendcl.so", NULL};
    kind = memory;
    if (!on_device())
        return;
    for (const char *const *name = is_cuda() ? CUDA : ACL; *name && !runtime; name++)
        runtime = dlopen(*name, RTLD_NOW | RTLD_LOCAL);
    if (!runtime)
        FAIL("cannot load the device's runtime: %s", dlerror());
    if (!is_cuda()) {
        int result = ((int (*)(const char *))find("aclInit"))(NULL);
        check(result == ACL_ALREADY_STARTED ? 0 : result, "aclInit");
    }
}

int device_count(void)
{
    int count = 1;
    if (on_device())
        CALL(is_cuda() ? "cudaGetDeviceCount" : "aclrtGetDeviceCount", (int *), &count);
    CHECK(count > 0);
    return count;
}

void device_select(int number)
{
    if (!on_device())
        return;
    selected = number % device_count();
    CALL(is_cuda() ? "cudaSetDevice" : "aclrtSetDevice", (int), selected);
}

int device_current(void)
{
    int device = HOCKET_UNSET;
    if (on_device())
        CALL(is_cuda() ? "cudaGetDevice" : "aclrtGetDevice", (int *), &device);
    return device;
}

hocket_opts device_opts(void *stream)
{
    hocket_opts opts = HOCKET_OPTS_INIT;
    opts.memory = kind;
    opts.device = selected;
    opts.stream = stream;
    return opts;
}

void *device_allocate(size_t bytes)
{
    void *memory = NULL;
    if (!on_device())
        memory = malloc(bytes);
    else if (is_cuda())
        CALL("cudaMalloc", (void **, size_t), &memory, bytes);
    else
        CALL("aclrtMalloc", (void **, size_t, int), &memory, bytes, ACL_HUGE_PAGES_FIRST);
    CHECK(memory);
    return memory;
}

void device_free(void *memory)
{
    if (on_device())
        CALL(is_cuda() ? "cudaFree" : "aclrtFree", (void *), memory);
    else
        free(memory);
}

static void copy(void *to, const void *from, size_t bytes, int way)
{
    if (!on_device())
        memcpy(to, from, bytes);
    else if (is_cuda())
        CALL("cudaMemcpy", (void *, const void *, size_t, int), to, from, bytes, way);
    else
        CALL("aclrtMemcpy", (void *, size_t, const void *, size_t, int), to, bytes, from, bytes, way);
}

void device_write(void *to, const void *from, size_t bytes)
{
    copy(to, from, bytes, TO_DEVICE);
    /* cudaMemcpy may return once the bytes are staged. */
    if (is_cuda())
        device_synchronize(NULL);
}

void device_read(void *to, const void *from, size_t bytes)
{
    copy(to, from, bytes, TO_HOST);
}

void *device_new_stream(void)
{
    void *stream = NULL;
    if (is_cuda())
        CALL("cudaStreamCreateWithFlags", (void **, unsigned), &stream, CUDA_STREAM_NON_BLOCKING);
    else if (on_device())
        CALL("aclrtCreateStream", (void **), &stream);
    return stream;
}

void device_copy_on(void *stream, void *to, const void *from, size_t bytes)
{
    if (!on_device())
        memcpy(to, from, bytes);
    else if (is_cuda())
        CALL("cudaMemcpyAsync", (void *, const void *, size_t, int, void *), to, from, bytes, WITHIN_DEVICE,
             stream);
    else
        CALL("aclrtMemcpyAsync", (void *, size_t, const void *, size_t, int, void *), to, bytes, from, bytes,
             WITHIN_DEVICE, stream);
}

void device_synchronize(void *stream)
{
    if (on_device())
        CALL(is_cuda() ? "cudaStreamSynchronize" : "aclrtSynchronizeStream", (void *), stream);
}
