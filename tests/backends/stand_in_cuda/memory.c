#include "parts.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

typedef struct pinned {
    struct pinned *next;
    char *address;
    size_t bytes;
} pinned;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pinned *pins;

static bool is_pinned(const void *address, size_t bytes)
{
    bool found = false;
    pthread_mutex_lock(&lock);
    for (const pinned *pin = pins; pin && !found; pin = pin->next) {
        size_t offset = (uintptr_t)address - (uintptr_t)pin->address;
        found = offset < pin->bytes && bytes <= pin->bytes - offset;
    }
    pthread_mutex_unlock(&lock);
    return found;
}

void *stand_in_cuda_reach(const void *address, size_t bytes, int device)
{
    return is_pinned(address, bytes) ? (void *)address : stand_in_reach(address, bytes, device);
}

static cudaError_t allocate(void **pointer, size_t bytes, int device)
{
    *pointer = bytes ? stand_in_allocate(device, bytes) : NULL;
    return *pointer || !bytes ? cudaSuccess : fail(cudaErrorMemoryAllocation);
}

static bool starts_block(const void *address, bool imported, stand_in_block *block)
{
    return stand_in_find(address, block) && block->address == address && block->imported == imported;
}

cudaError_t cudaMalloc(void **devPtr, size_t size)
{
    ENTER_UNSAFE();
    return allocate(devPtr, size, current_device());
}

cudaError_t cudaFree(void *devPtr)
{
    ENTER_UNSAFE();
    stand_in_block block;
    if (!devPtr)
        return cudaSuccess;
    if (!starts_block(devPtr, false, &block))
        return refuse(cudaErrorInvalidValue, __func__, "this is no live allocation");
    stand_in_device_synchronize(block.device);
    stand_in_free(devPtr);
    return cudaSuccess;
}

cudaError_t cudaMallocAsync(void **devPtr, size_t size, cudaStream_t hStream)
{
    ENTER();
    int device = stand_in_cuda_stream_device(hStream);
    return device >= 0 ? allocate(devPtr, size, device)
                       : refuse(cudaErrorInvalidResourceHandle, __func__, "this is no live stream");
}

static int do_nothing(void *argument)
{
    (void)argument;
    return 0;
}

static void free_block(void *address)
{
    stand_in_free(address);
}

/* The block goes when the task is dropped, so one that a graph frees lasts as long as the graph. */
cudaError_t cudaFreeAsync(void *devPtr, cudaStream_t hStream)
{
    ENTER();
    stand_in_block block;
    if (!starts_block(devPtr, false, &block))
        return refuse(cudaErrorInvalidValue, __func__, "this is no live allocation");
    return submit(__func__, hStream, (stand_in_task){do_nothing, free_block, devPtr});
}

cudaError_t cudaHostAlloc(void **pHost, size_t size, unsigned int flags)
{
    (void)flags;
    ENTER_UNSAFE();
    if (posix_memalign(pHost, 4096, size) != 0)
        return fail(cudaErrorMemoryAllocation);
    pinned *pin = stand_in_new(sizeof *pin);
    pthread_mutex_lock(&lock);
    *pin = (pinned){pins, memset(*pHost, 0xa5, size), size};
    pins = pin;
    pthread_mutex_unlock(&lock);
    return cudaSuccess;
}

cudaError_t cudaHostGetDevicePointer(void **pDevice, void *pHost, unsigned int flags)
{
    ENTER();
    if (flags || !is_pinned(pHost, 1))
        return refuse(cudaErrorInvalidValue, __func__, "this is not pinned memory");
    *pDevice = pHost;
    return cudaSuccess;
}

cudaError_t cudaFreeHost(void *ptr)
{
    ENTER_UNSAFE();
    if (!ptr)
        return cudaSuccess;
    stand_in_device_synchronize(current_device());
    pthread_mutex_lock(&lock);
    pinned **place = &pins;
    while (*place && (*place)->address != ptr)
        place = &(*place)->next;
    pinned *pin = *place;
    if (pin)
        *place = pin->next;
    pthread_mutex_unlock(&lock);
    if (!pin)
        return refuse(cudaErrorInvalidValue, __func__, "this is not pinned memory");
    free(pin);
    free(ptr);
    return cudaSuccess;
}

cudaError_t cudaPointerGetAttributes(struct cudaPointerAttributes *attributes, const void *ptr)
{
    ENTER();
    stand_in_block block;
    *attributes = (struct cudaPointerAttributes){.device = cudaInvalidDeviceId, .hostPointer = (void *)ptr};
    if (stand_in_find(ptr, &block) && block.device < STAND_IN_FIRST_NPU) {
        *attributes = (struct cudaPointerAttributes){
            .type = cudaMemoryTypeDevice, .device = block.device, .devicePointer = (void *)ptr};
    } else if (is_pinned(ptr, 1)) {
        attributes->type = cudaMemoryTypeHost;
        attributes->device = current_device();
        attributes->devicePointer = (void *)ptr;
    }
    return cudaSuccess;
}

/* A copy, or with no source a fill. Addresses are looked up as it runs, to catch one that is freed early. */
typedef struct copy {
    void *to;
    const void *from;
    size_t bytes;
    bool to_device, from_device;
    int value;
} copy;

static void *reach(const void *address, size_t bytes, bool on_device)
{
    return on_device ? stand_in_cuda_reach(address, bytes, STAND_IN_ANY_DEVICE) : (void *)address;
}

static int run_copy(void *argument)
{
    const copy *work = argument;
    void *to = reach(work->to, work->bytes, work->to_device);
    const void *from = reach(work->from, work->bytes, work->from_device);
    if (!to || (work->from && !from)) {
        stand_in_misuse("memory was freed before a copy that uses it had run");
        return cudaErrorIllegalAddress;
    }
    if (from)
        memcpy(to, from, work->bytes);
    else
        memset(to, work->value, work->bytes);
    return 0;
}

static bool is_on_device(const void *address)
{
    stand_in_block block;
    return stand_in_find(address, &block);
}

static cudaError_t start_copy(const char *function, void *to, const void *from, size_t bytes,
                              enum cudaMemcpyKind kind, cudaStream_t stream)
{
    if (!bytes)
        return cudaSuccess;
    copy work = {to, from, bytes, is_on_device(to), is_on_device(from), 0};
    bool says_to = kind == cudaMemcpyHostToDevice || kind == cudaMemcpyDeviceToDevice;
    bool says_from = kind == cudaMemcpyDeviceToHost || kind == cudaMemcpyDeviceToDevice;
    if (kind != cudaMemcpyDefault && ((says_to != work.to_device && !is_pinned(to, bytes)) ||
                                      (says_from != work.from_device && !is_pinned(from, bytes))))
        return refuse(cudaErrorInvalidValue, function, "the direction does not fit the pointers");
    if (!reach(to, bytes, work.to_device) || !reach(from, bytes, work.from_device))
        return refuse(cudaErrorInvalidValue, function, "the copy leaves its allocation");
    if ((uintptr_t)to - (uintptr_t)from < bytes || (uintptr_t)from - (uintptr_t)to < bytes)
        return refuse(cudaErrorInvalidValue, function, "source and destination overlap");

    /* As in CUDA, pageable memory is read before the call returns, and a copy into it is waited for. */
    bool captured = capture_of(stream_of(stream)) != 0;
    bool stages = !captured && !work.from_device && !is_pinned(from, bytes);
    bool waits = !captured && !work.to_device && !is_pinned(to, bytes);
    copy *queued = stand_in_new(sizeof *queued + (stages ? bytes : 0));
    *queued = work;
    if (stages)
        queued->from = memcpy(queued + 1, from, bytes);
    cudaError_t error = submit(function, stream, (stand_in_task){run_copy, free, queued});
    return !error && waits ? fail((cudaError_t)stand_in_stream_synchronize(stream_of(stream))) : error;
}

cudaError_t cudaMemcpyAsync(void *dst, const void *src, size_t count, enum cudaMemcpyKind kind,
                            cudaStream_t stream)
{
    ENTER();
    return start_copy(__func__, dst, src, count, kind, stream);
}

cudaError_t cudaMemcpy(void *dst, const void *src, size_t count, enum cudaMemcpyKind kind)
{
    ENTER_UNSAFE();
    cudaError_t error = start_copy(__func__, dst, src, count, kind, NULL);
    return error ? error : fail((cudaError_t)stand_in_stream_synchronize(stream_of(NULL)));
}

static cudaError_t start_fill(const char *function, void *to, int value, size_t bytes, cudaStream_t stream)
{
    if (!bytes)
        return cudaSuccess;
    if (!reach(to, bytes, true))
        return refuse(cudaErrorInvalidValue, function, "this is not all device memory");
    copy *queued = stand_in_new(sizeof *queued);
    *queued = (copy){.to = to, .bytes = bytes, .to_device = true, .value = value};
    return submit(function, stream, (stand_in_task){run_copy, free, queued});
}

cudaError_t cudaMemsetAsync(void *devPtr, int value, size_t count, cudaStream_t stream)
{
    ENTER();
    return start_fill(__func__, devPtr, value, count, stream);
}

/* As in CUDA, this does not wait. */
cudaError_t cudaMemset(void *devPtr, int value, size_t count)
{
    ENTER_UNSAFE();
    return start_fill(__func__, devPtr, value, count, NULL);
}

_Static_assert(sizeof(stand_in_handle) <= sizeof(cudaIpcMemHandle_t), "a handle fits");

cudaError_t cudaIpcGetMemHandle(cudaIpcMemHandle_t *handle, void *devPtr)
{
    ENTER_UNSAFE();
    stand_in_handle exported;
    if (!stand_in_export(devPtr, &exported))
        return refuse(cudaErrorInvalidValue, __func__, "this is no allocation of this process");
    memset(handle, 0, sizeof *handle);
    memcpy(handle, &exported, sizeof exported);
    return cudaSuccess;
}

cudaError_t cudaIpcOpenMemHandle(void **devPtr, cudaIpcMemHandle_t handle, unsigned int flags)
{
    ENTER_UNSAFE();
    stand_in_handle exported;
    memcpy(&exported, &handle, sizeof exported);
    if (flags != cudaIpcMemLazyEnablePeerAccess)
        return refuse(cudaErrorInvalidValue, __func__, "the flags must be cudaIpcMemLazyEnablePeerAccess");
    if (exported.pid == getpid())
        return fail(cudaErrorDeviceUninitialized);
    int access = stand_in_setting("STAND_IN_PEER_ACCESS", 1);
    if (!access && exported.device != current_device())
        return fail(cudaErrorPeerAccessUnsupported);
    *devPtr = stand_in_import(&exported, current_device(), access == 2);
    return *devPtr ? cudaSuccess : fail(cudaErrorInvalidResourceHandle);
}

cudaError_t cudaIpcCloseMemHandle(void *devPtr)
{
    ENTER_UNSAFE();
    stand_in_block block;
    if (!starts_block(devPtr, true, &block))
        return refuse(cudaErrorInvalidValue, __func__, "this was not opened from a handle");
    stand_in_device_synchronize(block.device);
    stand_in_free(devPtr);
    return cudaSuccess;
}
