#include "api/form.h"

#include "base/log.h"
#include "engine/progress.h"
#include "schedule/choice.h"
#include "schedule/forced.h"

#include <stdio.h>
#include <string.h>

hocket_status hk_check_choices(const hk_settings *settings)
{
    if (settings->backend > HK_BACKEND_NATIVE)
        return hk_fail(HOCKET_ERR_UNSUPPORTED,
                       "HOCKET_BACKEND is %s, but this version has only the native back end",
                       hk_backend_names[settings->backend]);
    if (settings->transport == HK_TRANSPORT_TCP)
        return hk_fail(HOCKET_ERR_UNSUPPORTED, "HOCKET_TRANSPORT is tcp, but this version has only shm");
    if (*settings->tuning || *settings->trace)
        return hk_fail(HOCKET_ERR_UNSUPPORTED, "%s is set, but this version has no %s files",
                       *settings->tuning ? "HOCKET_TUNING" : "HOCKET_TRACE",
                       *settings->tuning ? "tuning" : "trace");
    hk_tuning tuning;
    return hk_forced_read(settings, &tuning);
}

static hocket_status check_absent(void *context, int member)
{
    const hk_reunion *reunion = context;
    const hk_meeting *meeting = &reunion->meeting;
    return hk_status_from_outside(reunion->comm, meeting->ranks ? meeting->ranks[member] : member,
                                  meeting->call);
}

void hk_reunion_init(hk_reunion *reunion, hocket_comm *comm, const char *call, hk_token token,
                     const int *ranks, int count)
{
    token.text[HK_TOKEN_LETTERS] = '\0';
    hk_venue_init(&reunion->venue, NULL, token.text, "", "");
    reunion->comm = comm;
    reunion->meeting = (hk_meeting){.call = call,
                                    .venue = &reunion->venue,
                                    .member = comm->rank,
                                    .count = count,
                                    .ranks = ranks,
                                    .terms = "",
                                    .timeout = comm->timeout,
                                    .context = reunion,
                                    .check_absent = check_absent,
                                    .interrupt = comm->interrupt,
                                    .interrupt_context = comm->interrupt_context};
    for (int member = 0; ranks && member < count; member++)
        if (ranks[member] == comm->rank)
            reunion->meeting.member = member;
}

hocket_status hk_reunion_failed(const hk_reunion *reunion)
{
    hocket_status status = hk_failure_prefix("%s: ", reunion->meeting.call);
    return status == HOCKET_ERR_MISMATCH ? status : hk_fail_from_outside(reunion->comm);
}

static hocket_status attach(void *context, int memory)
{
    return hk_comm_attach(((hk_reunion *)context)->subject, memory);
}

/* Reading back what every peer wrote is also the test that the memory really is shared. */
static hocket_status survey_host(const hocket_comm *comm, hk_cores *cores)
{
    *cores = (hk_cores){.quota = INT32_MAX};
    for (int peer = 0; peer < comm->size; peer++) {
        const hk_identity *identity = &comm->shm.desks[peer].identity;
        if (identity->rank != peer || !identity->pid)
            return hk_fail(HOCKET_ERR_SYSTEM, "rank %d cannot see what rank %d wrote to shared memory",
                           comm->rank, peer);
        hk_cores_merge(cores, &identity->cores);
    }
    return HOCKET_OK;
}

static void describe(hocket_comm *comm, const hk_cores *cores, bool inherited)
{
    hk_text text = hk_text_start(comm->description, sizeof comm->description);
    hk_text_add(&text, "back end: native, over shm, because all ranks are on one host\n");
    hk_text_add(&text, "kernels: %s\n", comm->kernels->name);
    hk_choice_describe(comm, &text);
    hk_text_add(&text, "waiting: %s, then sleep, ", comm->crowded ? "yield" : "spin");
    if (inherited)
        hk_text_add(&text, "as in the parent communicator");
    else
        hk_text_add(&text, "for a size of %d on a core count of %d", comm->size, hk_cores_allowed(cores));
    if (!inherited && cores->quota != INT32_MAX)
        hk_text_add(&text, " with a cgroup quota of %d whole cores", cores->quota);
    hk_text_add(&text, "\n");
    for (const char *line = comm->description; *line; line += strcspn(line, "\n") + 1)
        hk_log(comm->rank ? HK_LOG_DEBUG : HK_LOG_INFO, comm->rank, "%.*s", (int)strcspn(line, "\n"), line);
}

static hocket_status settle(hocket_comm *comm, const hocket_comm *parent)
{
    hk_cores cores;
    hocket_status status = survey_host(comm, &cores);
    if (status)
        return status;
    bool inherited = parent && parent->crowded;
    hk_comm_lock(comm); /* the service thread already looks at it */
    comm->crowded = inherited || hk_cores_allowed(&cores) < comm->size || cores.quota < comm->size;
    hk_choice_tune(comm);
    hk_comm_unlock(comm);
    describe(comm, &cores, inherited);
    return HOCKET_OK;
}

/* The meeting has compared the settings. Ranks that differ only in their host make a job we cannot run. */
static hocket_status explain_failure(hocket_status status)
{
    hk_failure *failure = hk_last_failure();
    if (status != HOCKET_ERR_MISMATCH || !strstr(failure->text, ") has HOCKET_HOST_ID="))
        return status;
    failure->data.status = HOCKET_ERR_UNSUPPORTED;
    return hk_failure_prefix("this version runs on one host only: ");
}

hocket_status hk_form(hk_reunion *reunion, const hk_settings *settings, hocket_comm **formed)
{
    hk_meeting *meeting = &reunion->meeting;
    hocket_comm *comm;
    hocket_status status = hk_comm_create(meeting->member, meeting->count, &comm);
    if (status)
        return status;
    comm->timeout = meeting->timeout = settings->timeout;
    comm->interrupt = meeting->interrupt;
    comm->interrupt_context = meeting->interrupt_context;
    status = hk_forced_read(settings, &comm->tuning);

    /* auto and on mean the same on host memory, so ranks may differ in that. */
    char terms[768];
    hk_text text = hk_text_start(terms, sizeof terms);
    hk_text_add(&text, "HOCKET_ALGORITHM=");
    hk_forced_text(&comm->tuning, &text);
    hk_text_add(&text, "\nHOCKET_CUSTOM_ALLREDUCE=%s\nHOCKET_HOST_ID=",
                settings->custom_allreduce == HK_OFF ? "off" : "on");
    hk_text_add_quoted(&text, settings->host_id);
    terms[hk_min(text.length, sizeof terms - 2)] = '\n';
    terms[hk_min(text.length + 1, sizeof terms - 1)] = '\0';

    reunion->subject = comm;
    meeting->context = reunion;
    meeting->attach = attach;
    meeting->terms = terms;
    meeting->memory_name = "hocket";
    meeting->memory_bytes = comm->shm.total_bytes;
    if (!status && hk_choice_needs_runner(&comm->tuning))
        status = hk_runner_reserve(&comm->runner);
    if (!status)
        status = explain_failure(hk_meet(meeting));
    meeting->terms = NULL;
    if (!status)
        status = settle(comm, reunion->comm);
    if (status)
        hk_comm_close(comm);
    else
        *formed = comm;
    return status;
}
