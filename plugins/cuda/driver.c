/* The runtime does all but load and launch the kernel, which it can do only for code that links it. */
#include "group.h"

#include <dlfcn.h>
#include <stdarg.h>
#include <stdio.h>

cuda_driver driver;

bool refuse(reason *why, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    if (!why->text[0])
        vsnprintf(why->text, sizeof why->text, format, arguments);
    va_end(arguments);
    return false;
}

static bool fill_table(reason *why)
{
    void *library = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE);
    if (!library)
        return refuse(why, "the CUDA driver cannot be loaded: %s", dlerror());
    cuda_driver table;
#define X(name)                                                        \
    if (!(table.name = (__typeof__(table.name))dlsym(library, #name))) \
        return refuse(why, "the CUDA driver lacks %s", #name);
    DRIVER_FUNCTIONS(X)
#undef X
    driver = table;
    return true;
}

bool load_libraries(reason *why)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    if (!cuda_runtime_load(why->text, sizeof why->text))
        return false;
    pthread_mutex_lock(&lock);
    bool loaded = driver.cuLaunchKernel || fill_table(why);
    pthread_mutex_unlock(&lock);
    return loaded;
}

bool runtime_succeeded(reason *why, const char *function, cudaError_t error)
{
    if (error == cudaSuccess)
        return true;
    reason cause;
    cuda_explain(function, error, cause.text, sizeof cause.text);
    return refuse(why, "%s", cause.text);
}

bool driver_succeeded(reason *why, const char *function, CUresult result)
{
    if (result == CUDA_SUCCESS)
        return true;
    const char *name = NULL;
    if (driver.cuGetErrorName(result, &name) != CUDA_SUCCESS)
        name = "an unknown error";
    return refuse(why, "%s failed: %s (%d)", function, name, (int)result);
}

bool enter_device(const kernel_group *group, cuda_visit *visit, reason *why)
{
    /* A new thread is on device 0 without a context, and the driver, unlike the runtime, binds none. */
    return runtime_succeeded(why, "cudaSetDevice", cuda_enter(group->device, visit)) &&
           RUNTIME(why, cudaSetDevice, group->device);
}

bool copy_now(const kernel_group *group, void *to, const void *from, size_t bytes, reason *why)
{
    return RUNTIME(why, cudaMemcpyAsync, to, from, bytes, cudaMemcpyDefault, group->own_stream) &&
           RUNTIME(why, cudaStreamSynchronize, group->own_stream);
}
