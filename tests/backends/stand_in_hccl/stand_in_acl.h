/* A stand-in for ACL, the runtime of Ascend NPUs. These declarations are written apart from the plug-in's, so
 * that a slip in either shows. STAND_IN_NPUS is the number of devices, 8 unless set. */
#ifndef STAND_IN_ACL_H
#define STAND_IN_ACL_H

#include <stand_in.h>

enum {
    ACL_BAD_PARAMETER = 100000,
    ACL_STARTED_TWICE = 100002,
    ACL_BAD_DEVICE = 107001,
    ACL_NO_CONTEXT = 107002,
    ACL_STREAM_NOT_IN_CONTEXT = 107003,
    ACL_NO_MEMORY = 207001
};

int aclInit(const char *settings);
int aclrtGetVersion(int32_t *major, int32_t *minor, int32_t *patch);
const char *aclGetRecentErrMsg(void);
int aclrtGetDeviceCount(uint32_t *count);
int aclrtSetDevice(int32_t device);
int aclrtGetDevice(int32_t *device);
int aclrtCreateContext(void **context, int32_t device);
int aclrtGetCurrentContext(void **context);
int aclrtSetCurrentContext(void *context);

int aclrtMalloc(void **memory, size_t bytes, int policy);
int aclrtFree(void *memory);
int aclrtMemcpy(void *to, size_t room, const void *from, size_t bytes, int way);
int aclrtMemcpyAsync(void *to, size_t room, const void *from, size_t bytes, int way, void *stream);

int aclrtCreateStream(void **stream);
int aclrtDestroyStream(void *stream);
int aclrtSynchronizeStream(void *stream);
int aclrtCreateEventExWithFlag(void **event, uint32_t flags);
int aclrtDestroyEvent(void *event);
int aclrtRecordEvent(void *event, void *stream);
int aclrtQueryEventStatus(void *event, int *status);
int aclrtStreamWaitEvent(void *stream, void *event);

/* A model replays its tasks one by one, in the order in which they were captured. */
int aclmdlRICaptureBegin(void *stream, int mode);
int aclmdlRICaptureGetInfo(void *stream, int *status, void **model);
int aclmdlRICaptureEnd(void *stream, void **model);
int aclmdlRIExecuteAsync(void *model, void *stream);
int aclmdlRIDestroy(void *model);

/* ---- For the stand-in for HCCL, and for tests ---- */

/* This thread's, or NULL and -1. */
void *stand_in_acl_context(void);
int stand_in_acl_device(void);
/* The injected error, or ACL_NO_CONTEXT, or 0. */
int stand_in_acl_enter(const char *function);
/* Leaves a message for aclGetRecentErrMsg, and returns `error`. */
int stand_in_acl_fail(int error, const char *function, const char *reason);
/* The same, for a use that the vendor forbids. */
int stand_in_acl_refuse(int error, const char *function, const char *reason);
/* Where the CPU reaches bytes of this thread's device, or NULL. */
void *stand_in_acl_reach(const void *address, size_t bytes);
/* Whether it is a live stream of this thread's context. */
bool stand_in_acl_owns(void *stream);
bool stand_in_acl_is_captured(void *stream);
/* Queues the task, or captures it. */
void stand_in_acl_launch(void *stream, stand_in_task task);
int stand_in_acl_live_handles(void); /* streams and events */

#endif
