/* Devices, contexts, errors and memory. As in ACL, a thread can do nothing until it has a context. */
#include "stand_in_acl.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_DEVICES = 64, MAX_CONTEXTS = 2 * MAX_DEVICES };
enum { TO_DEVICE = 1, TO_HOST = 2, WITHIN_DEVICE = 3 };

/* A context is the address of its slot. The first are each device's default one. */
static atomic_int devices_of_contexts[MAX_CONTEXTS];
static atomic_int context_count = MAX_DEVICES;
static atomic_bool started;
static _Thread_local atomic_int *current;
static _Thread_local char message[256];
static _Thread_local bool message_is_new;

int stand_in_acl_fail(int error, const char *function, const char *reason)
{
    snprintf(message, sizeof message, "EE9999: %s failed.\n\t%s", function, reason);
    message_is_new = true;
    return error;
}

int stand_in_acl_refuse(int error, const char *function, const char *reason)
{
    stand_in_misuse("%s: %s", function, reason);
    return stand_in_acl_fail(error, function, reason);
}

const char *aclGetRecentErrMsg(void)
{
    bool is_new = message_is_new;
    message_is_new = false;
    return is_new ? message : NULL;
}

static int injected(const char *function)
{
    int error = stand_in_enter(function, -1).error;
    return error ? stand_in_acl_fail(error, function, "an injected fault") : 0;
}

int stand_in_acl_enter(const char *function)
{
    return current ? injected(function)
                   : stand_in_acl_refuse(ACL_NO_CONTEXT, function, "this thread has no context");
}

int aclInit(const char *settings)
{
    (void)settings;
    return atomic_exchange(&started, true) ? ACL_STARTED_TWICE : 0;
}

int aclrtGetVersion(int32_t *major, int32_t *minor, int32_t *patch)
{
    *major = *minor = *patch = 0;
    return 0;
}

/* ---- Devices and contexts ---- */

static int device_count(void)
{
    int count = stand_in_setting("STAND_IN_NPUS", 8);
    return count < MAX_DEVICES ? count : MAX_DEVICES;
}

int aclrtGetDeviceCount(uint32_t *count)
{
    *count = (uint32_t)device_count();
    return injected(__func__);
}

static int take_context(const char *function, int slot, int device)
{
    int error = injected(function);
    if (error)
        return error;
    if (device < 0 || device >= device_count() || slot >= MAX_CONTEXTS)
        return stand_in_acl_fail(ACL_BAD_DEVICE, function, "there is no such device");
    current = &devices_of_contexts[slot];
    *current = device;
    return 0;
}

int aclrtSetDevice(int32_t device)
{
    return take_context(__func__, device, device);
}

int aclrtCreateContext(void **context, int32_t device)
{
    int error = take_context(__func__, context_count++, device);
    *context = error ? NULL : current;
    return error;
}

void *stand_in_acl_context(void)
{
    return current;
}

int stand_in_acl_device(void)
{
    return current ? *current : -1;
}

int aclrtGetDevice(int32_t *device)
{
    *device = stand_in_acl_device();
    return current ? 0 : ACL_NO_CONTEXT;
}

int aclrtGetCurrentContext(void **context)
{
    *context = current;
    return current ? 0 : ACL_NO_CONTEXT;
}

int aclrtSetCurrentContext(void *context)
{
    if ((uintptr_t)context - (uintptr_t)devices_of_contexts >= sizeof devices_of_contexts)
        return stand_in_acl_refuse(ACL_BAD_PARAMETER, __func__, "that is no context");
    int error = injected(__func__);
    current = error ? current : context;
    return error;
}

/* ---- Memory ---- */

void *stand_in_acl_reach(const void *address, size_t bytes)
{
    return stand_in_reach(address, bytes, STAND_IN_FIRST_NPU + stand_in_acl_device());
}

int aclrtMalloc(void **memory, size_t bytes, int policy)
{
    int error = stand_in_acl_enter(__func__);
    if (error)
        return error;
    if (bytes == 0 || policy < 0 || policy > 2)
        return stand_in_acl_refuse(ACL_BAD_PARAMETER, __func__, "a size of 0, or an unknown policy");
    *memory = stand_in_allocate(STAND_IN_FIRST_NPU + stand_in_acl_device(), bytes);
    return *memory ? 0 : stand_in_acl_fail(ACL_NO_MEMORY, __func__, "the device is full");
}

/* Unlike cudaFree, it waits for no stream. */
int aclrtFree(void *memory)
{
    int error = stand_in_acl_enter(__func__);
    if (!error && !stand_in_free(memory))
        return stand_in_acl_refuse(ACL_BAD_PARAMETER, __func__, "that is no block of device memory");
    return error;
}

typedef struct copy {
    void *to;
    const void *from;
    size_t bytes;
} copy;

static int plan_copy(const char *function, copy *plan, size_t room, int way)
{
    int error = stand_in_acl_enter(function);
    if (error)
        return error;
    if (way != TO_HOST)
        plan->to = stand_in_acl_reach(plan->to, plan->bytes);
    if (way != TO_DEVICE)
        plan->from = stand_in_acl_reach(plan->from, plan->bytes);
    if (way < TO_DEVICE || way > WITHIN_DEVICE || room < plan->bytes || !plan->to || !plan->from)
        return stand_in_acl_refuse(ACL_BAD_PARAMETER, function, "the bytes are not where the call says");
    return 0;
}

static int run_copy(void *argument)
{
    const copy *plan = argument;
    memcpy(plan->to, plan->from, plan->bytes);
    return 0;
}

int aclrtMemcpy(void *to, size_t room, const void *from, size_t bytes, int way)
{
    copy plan = {to, from, bytes};
    int error = plan_copy(__func__, &plan, room, way);
    return error ? error : run_copy(&plan);
}

int aclrtMemcpyAsync(void *to, size_t room, const void *from, size_t bytes, int way, void *stream)
{
    copy plan = {to, from, bytes};
    int error = plan_copy(__func__, &plan, room, way);
    if (error)
        return error;
    if (stream && !stand_in_acl_owns(stream))
        return stand_in_acl_refuse(ACL_STREAM_NOT_IN_CONTEXT, __func__, "the stream is not of this context");
    copy *kept = memcpy(stand_in_new(sizeof plan), &plan, sizeof plan);
    stand_in_acl_launch(stream, (stand_in_task){run_copy, free, kept});
    return 0;
}
