#include "api/entry.h"

#include <errno.h>
#include <math.h>
#include <string.h>

hocket_status hk_check_options(hocket_request *request, const hocket_opts *given, hocket_opts *options)
{
    *options = (hocket_opts)HOCKET_OPTS_INIT;
    hocket_status status = HOCKET_OK;
    if (given->struct_size == sizeof *options)
        *options = *given;
    else
        status = hk_import_struct("opts", options, sizeof *options, given);
    if (options->request)
        *options->request = NULL;
    if (status)
        return status;
    if (isnan(options->timeout) || options->timeout < 0)
        return hk_refuse("opts.timeout is %g; it accepts seconds, HOCKET_NEVER, or 0 for the default",
                         options->timeout);
    if (options->label && strnlen(options->label, HOCKET_MAX_LABEL + 1) > HOCKET_MAX_LABEL)
        return hk_refuse("opts.label is longer than %d bytes", HOCKET_MAX_LABEL);
    if ((unsigned)options->memory > HOCKET_MEMORY_NPU)
        return hk_refuse("opts.memory is %d, which is no hocket_memory", (int)options->memory);
    if (options->memory == HOCKET_MEMORY_HOST && options->stream)
        return hk_fail(HOCKET_ERR_UNSUPPORTED, "opts.stream is set, but opts.memory is the host's");
    request->call.place = (uint8_t)options->memory;
    if (options->timeout > 0)
        request->timeout = hk_from_seconds(options->timeout);
    if (options->label && *options->label)
        request->call.label = options->label;
    request->callback = options->callback;
    request->callback_context = options->callback_context;
    return HOCKET_OK;
}

void hk_refuse_comm(const hocket_comm *comm, const char *call)
{
    hk_failure_set(HOCKET_ERR_ARGUMENT,
                   comm ? "hocket_%s: comm belongs to the process that this one was forked from"
                        : "hocket_%s: comm is NULL",
                   call);
}

hocket_status hk_refuse_buffer(const char *name, const void *buffer, size_t bytes, hocket_dtype dtype)
{
    if (!buffer)
        return hk_refuse("%s is NULL, but the call needs %zu bytes there", name, bytes);
    return hk_refuse("%s is %p, which is not aligned to the %d bytes that %s needs", name, buffer,
                     hk_dtypes[dtype].alignment, hk_dtypes[dtype].name);
}

hocket_status hk_start_clone(hocket_comm *comm, hocket_request *clone, const hocket_opts *options)
{
    if (clone)
        return hk_start(clone, options ? options->request : NULL);
    /* The call cannot take its place in the order, so the ranks can no longer be kept in step. */
    errno = ENOMEM;
    hk_failure_set_errno("rank %d cannot allocate a request", comm->rank);
    hk_comm_blame(comm, comm->rank);
    return hk_fail_from_outside(comm);
}

static hocket_status refuse(hocket_comm *comm, hk_kind kind, bool collective)
{
    hk_comm_blame(comm, comm->rank);
    hk_failure refusal = *hk_last_failure();
    hk_text_copy(refusal.data.call, sizeof refusal.data.call, hk_kinds[kind].name);
    hocket_status status;
    if (collective) {
        hocket_request request = {.call = {.kind = HK_REFUSED, .label = refusal.text}};
        hk_request_init(&request, comm, comm->timeout);
        status = hk_start_clone(comm, hk_request_clone(&request, 0), NULL);
    } else {
        status = hocket_comm_status(comm);
    }
    return status ? status : hk_failure_adopt(&refusal);
}

hocket_status hk_refuse_call(hocket_comm *comm, hk_kind kind)
{
    hk_failure_prefix("hocket_%s: ", hk_kinds[kind].name);
    return refuse(comm, kind, kind < HK_REFUSED);
}

hocket_status hocket_refuse(hocket_comm *comm, const char *reason)
{
    if (comm && hk_check_comm(comm, "refuse"))
        return HOCKET_ERR_ARGUMENT;
    /* Copied first, since it may be the text of hocket_last_error. */
    char copy[sizeof hk_last_failure()->text];
    hk_text_copy(copy, sizeof copy, reason ? reason : "no reason was given");
    hk_failure_set(HOCKET_ERR_ARGUMENT, "%s", copy);
    return comm ? refuse(comm, HK_REFUSED, true) : HOCKET_ERR_ARGUMENT;
}
