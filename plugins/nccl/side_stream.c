#include "group.h"

hocket_status make_side_stream(nccl_group *group)
{
    hocket_status status = CUDA(cudaStreamCreateWithFlags, &group->side_stream, cudaStreamNonBlocking);
    if (status == HOCKET_OK)
        status = CUDA(cudaEventCreateWithFlags, &group->forked, cudaEventDisableTiming);
    if (status == HOCKET_OK)
        status = CUDA(cudaEventCreateWithFlags, &group->joined, cudaEventDisableTiming);
    return status;
}

void free_side_stream(nccl_group *group)
{
    if (group->side_stream)
        note_cuda("cudaStreamDestroy", cuda.cudaStreamDestroy(group->side_stream));
    if (group->forked)
        note_cuda("cudaEventDestroy", cuda.cudaEventDestroy(group->forked));
    if (group->joined)
        note_cuda("cudaEventDestroy", cuda.cudaEventDestroy(group->joined));
}

bool is_per_thread(cudaStream_t stream)
{
    return stream == cudaStreamPerThread;
}

static hocket_status follow(cudaStream_t stream, cudaStream_t earlier, cudaEvent_t event)
{
    hocket_status status = CUDA(cudaEventRecord, event, earlier);
    return status == HOCKET_OK ? CUDA(cudaStreamWaitEvent, stream, event, 0) : status;
}

hocket_status fork_from(const nccl_group *group, cudaStream_t stream)
{
    return follow(group->side_stream, stream, group->forked);
}

hocket_status join_to(const nccl_group *group, cudaStream_t stream)
{
    return follow(stream, group->side_stream, group->joined);
}
