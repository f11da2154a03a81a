#include "engine/recorder.h"

#include "base/descriptor.h"
#include "base/log.h"
#include "engine/comm.h"
#include "engine/record_file.h"
#include "engine/record_memory.h"
#include "engine/trace.h"
#include "rendezvous/identity.h"

#include <stdlib.h>
#include <unistd.h>

_Static_assert(HK_LENGTH(hk_kinds) <= HK_RECORD_KINDS, "a record names every kind");

enum { MOST_FILES = 32 }; /* of one rank in one job */

struct hk_recorder_job {
    atomic_int users, failures;
    hk_record_folder folder;
    hk_trace *trace;
};

/* Reveals nothing of the digest. */
static uint64_t id_from(hk_digest digest, const char *purpose)
{
    uint64_t id;
    digest = hk_derive(digest, purpose);
    memcpy(&id, &digest, sizeof id);
    return id >> 16;
}

static uint8_t traits_of(size_t kind)
{
    const hk_kind_facts *facts = &hk_kinds[kind];
    return (facts->counted ? HK_TRAIT_COUNT : 0) | (facts->typed ? HK_TRAIT_DTYPE : 0) |
           (facts->reduces ? HK_TRAIT_OP : 0) | (facts->rooted ? HK_TRAIT_ROOT : 0) |
           (kind == HK_SEND ? HK_TRAIT_TO : 0) | (kind == HK_RECV ? HK_TRAIT_FROM : 0) |
           (kind == HK_REFUSED ? HK_TRAIT_REFUSED : 0);
}

static void show(hk_record_head *head, uint32_t state, const char *made_by)
{
    memcpy(head->magic, HK_RECORD_MAGIC, sizeof head->magic);
    head->version = HK_RECORD_VERSION;
    head->head_bytes = sizeof *head;
    head->call_bytes = sizeof(hk_recorded_call);
    head->call_count = HK_RECORD_CALLS;
    head->pid = getpid();
    head->made = hk_coarse_now();
    gethostname(head->host, sizeof head->host - 1);
    hk_text_copy(head->made_by, sizeof head->made_by, made_by);
    for (size_t kind = 0; kind < HK_LENGTH(hk_kinds); kind++) {
        hk_text_copy(head->kinds[kind].name, sizeof head->kinds[kind].name, hk_kinds[kind].name);
        head->kinds[kind].traits = traits_of(kind);
    }
    __atomic_store_n(&head->state, state, __ATOMIC_RELEASE);
}

hocket_status hk_recorder_open(hk_recorder *self)
{
    self->record = hk_record_memory_take(&self->slot);
    return self->record ? HOCKET_OK : hk_fail_errno("cannot allocate memory");
}

/* Finding out who this process is changes the settings, which the exchange has yet to read. */
static hocket_status identify(hk_record_head *head, const hk_settings *given, const hocket_config *config)
{
    hk_settings *settings = malloc(sizeof *settings);
    if (!settings)
        return hk_fail_errno("cannot allocate memory");
    *settings = *given;
    hk_membership membership;
    hocket_status status = hk_identify(settings, config, &membership);
    /* Where they meet tells one start-up from another. A store's address may begin with a password. */
    const char *after_password = strrchr(settings->store, '@');
    bool has_store = *settings->store || config->store_callbacks || config->allgather;
    head->job = head->group = id_from(has_store ? membership.in_store : membership.on_host,
                                      after_password ? after_password : settings->store);
    head->rank = head->job_rank = settings->rank;
    head->size = settings->size;
    explicit_bzero(settings, sizeof *settings);
    free(settings);
    return status;
}

hocket_status hk_recorder_open_start_up(hk_recorder *self, const hk_settings *settings,
                                        const hocket_config *config)
{
    if (!(self->job = calloc(1, sizeof *self->job)))
        return hk_fail_errno("cannot allocate memory");
    self->job->users = 1;
    hocket_status status = hk_record_folder_choose(&self->job->folder, settings->records);
    if (status || (status = hk_recorder_open(self)) ||
        (status = identify(&self->record->head, settings, config)))
        return status;
    hk_record_head *head = &self->record->head;
    hk_text_copy(head->name, sizeof head->name, config->group ? config->group : "");
    show(head, HK_RECORD_STARTING, "hocket_init");
    return *settings->trace ? hk_trace_open(settings->trace, settings->timeout, &self->job->trace)
                            : HOCKET_OK;
}

void hk_recorder_set_rank(hk_recorder *self, int rank)
{
    self->record->head.rank = self->record->head.job_rank = rank;
}

void hk_recorder_publish(hocket_comm *comm, const hk_recorder *parent, const char *made_by)
{
    hk_recorder *self = &comm->recorder;
    const hk_record_head *above = &parent->record->head;
    hk_record_head *head = &self->record->head;
    hk_comm_lock(comm);
    /* The calls that formed the communicator are not the user's. */
    memset(self->record->calls, 0, hk_min(self->cursor, HK_RECORD_CALLS) * sizeof *self->record->calls);
    self->cursor = self->pinned = 0;
    *head = (hk_record_head){.group = id_from(comm->secret, "record"),
                             .rank = comm->rank,
                             .size = comm->size,
                             .job_rank = above->job_rank};
    bool first = __atomic_load_n(&above->state, __ATOMIC_RELAXED) == HK_RECORD_STARTING;
    head->job = first ? head->group : above->job;
    head->parent = first ? 0 : above->group;
    head->parent_call = above->finished;
    memcpy(head->name, above->name, sizeof head->name);
    self->job = parent->job;
    atomic_fetch_add(&self->job->users, 1);
    show(head, HK_RECORD_RUNNING, made_by);
    self->trace = self->job->trace;
    if (self->trace && first)
        hk_trace_introduce(self->trace, head);
    if (comm->failed)
        hk_recorder_fail(comm, &comm->failure);
    hk_comm_unlock(comm);
}

static hk_trace_event event_for(const hk_recorder *self, const hocket_request *request, uint8_t parts)
{
    hk_trace_event event = {
        .group = self->record->head.group, .thread = request->mark.thread, .parts = parts};
    hk_recorder_describe(&event.call, request);
    event.call.serial = request->mark.serial;
    return event;
}

static void trace_start(hk_recorder *self, hocket_request *request)
{
    static _Thread_local struct {
        int id;
        unsigned fork_count;
    } thread;
    if (!thread.id || thread.fork_count != hk_fork_count) {
        thread.id = gettid();
        thread.fork_count = hk_fork_count;
    }
    request->mark.thread = thread.id;
    hk_trace_event event = event_for(self, request, HK_EVENT_BEGINS);
    request->mark.ticket = hk_trace_begin(self->trace, &event);
}

static void trace_end(hk_recorder *self, const hocket_request *request, hocket_status status)
{
    hk_trace_event event = event_for(self, request, HK_EVENT_ENDS);
    event.call.ended = hk_now();
    event.status = (uint8_t)status;
    hk_trace_end(self->trace, request->mark.ticket, &event);
}

void hk_recorder_start_timed(hk_recorder *self, hocket_request *request)
{
    enum { MOST_PINNED_UNAWAITED = 64 }; /* the rest is for calls that are awaited or under way */
    request->mark.timed = true;
    hk_recorder_count(self, request);
    if (self->pinned < MOST_PINNED_UNAWAITED)
        hk_recorder_enter(self, request);
    if (self->trace)
        trace_start(self, request);
}

void hk_recorder_end_timed(hk_recorder *self, hocket_request *request, hocket_status status)
{
    if (self->trace)
        trace_end(self, request, status);
    if (request->mark.entry)
        request->mark.entry->ended = hk_coarse_now();
}

void hk_recorder_fail(hocket_comm *comm, const hk_failure *failure)
{
    hk_recorder *self = &comm->recorder;
    if (!self->job)
        return;
    hk_record_head *head = &self->record->head;
    head->failed = hk_coarse_now();
    head->status = (int32_t)failure->data.status;
    head->blamed = failure->data.rank;
    hk_text_copy(head->failure, sizeof head->failure, failure->text);
    __atomic_store_n(&head->state, HK_RECORD_FAILED, __ATOMIC_RELEASE);
    if (self->trace)
        hk_trace_flush(self->trace);
    if (!*self->job->folder.path)
        return;
    int earlier = atomic_fetch_add(&self->job->failures, 1);
    if (earlier < MOST_FILES)
        hk_record_file_write(comm, &failure->data, &self->job->folder);
    else if (earlier == MOST_FILES)
        hk_log(HK_LOG_WARN, comm->rank, "this job has had %d failures; later ones leave no file", MOST_FILES);
}

void hk_recorder_close(hk_recorder *self)
{
    __atomic_store_n(&self->record->head.state, HK_RECORD_HIDDEN, __ATOMIC_RELEASE);
    if (self->trace)
        hk_trace_flush(self->trace);
}

void hk_recorder_free(hk_recorder *self)
{
    if (self->record)
        hk_record_memory_give_back(self->record, self->slot);
    if (!self->job || atomic_fetch_sub(&self->job->users, 1) > 1)
        return;
    if (self->job->trace)
        hk_trace_close(self->job->trace);
    free(self->job);
}
