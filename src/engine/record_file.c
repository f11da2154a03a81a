#include "engine/record_file.h"

#include "base/descriptor.h"
#include "base/log.h"
#include "base/thread.h"
#include "engine/comm.h"
#include "engine/record_memory.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#define PATIENCE (400 * HK_MILLISECOND)
enum { MOST_GROUPS = 8, MOST_NEIGHBOURS = 2 };

/* The trouble in one group is often explained by what its ranks were doing in another. And the rank at the
 * root of it may be frozen, or never hear of the failure, so its neighbours on the host save its records. */
typedef struct parcel {
    hk_record_folder folder;
    char job_name[32], file_name[64];
    int neighbours[MOST_NEIGHBOURS], neighbour_count; /* pids */
    atomic_bool one_has_left;                         /* of the writer and the waiter; the other frees it */
    atomic_int error;                                 /* ETIMEDOUT until the writer knows better */
    int first, count;                                 /* `first` of the process that is being read */
    hk_record spare, records[MOST_GROUPS * (1 + MOST_NEIGHBOURS)];
} parcel;

/* While a writer is stuck on a disk, later failures do not wait for theirs. */
static atomic_int stuck_writers;

/* The failed group matters most, then those with unfinished calls, then those last used. */
static int64_t interest(const parcel *self, const hk_record *record)
{
    if (record->head.group == self->records[0].head.group)
        return INT64_MAX;
    uint32_t count = record->head.call_count;
    return (count ? record->calls[count - 1].began : record->head.made) +
           (record->head.unfinished ? HK_FOREVER : 0);
}

static void consider(void *context, const hk_record *live)
{
    parcel *self = context;
    const hk_record_head *own = &self->records[0].head, *head = &self->spare.head;
    if (live->head.version != HK_RECORD_VERSION || live->head.head_bytes != sizeof *own ||
        live->head.call_bytes != own->call_bytes || live->head.job != own->job ||
        !hk_record_copy(live, &self->spare) || (head->group == own->group && head->rank == own->rank))
        return;
    hk_record *least = &self->records[self->first];
    if (self->count - self->first < MOST_GROUPS) {
        self->records[self->count++] = self->spare;
        return;
    }
    for (hk_record *record = least; record < self->records + self->count; record++)
        if (interest(self, record) < interest(self, least))
            least = record;
    if (interest(self, least) < interest(self, &self->spare))
        *least = self->spare;
}

static void add_neighbour(parcel *self, int pid)
{
    self->first = self->count;
    hk_record_scan_process(pid, consider, self);
    if (hk_record_is_frozen(pid))
        for (int i = self->first; i < self->count; i++)
            self->records[i].head.flags |= HK_RECORD_FROZEN;
}

static int write_all(int file, const char *bytes, size_t count)
{
    for (ssize_t written; count; bytes += written, count -= (size_t)written)
        if ((written = write(file, bytes, count)) <= 0)
            return written ? errno : ENOSPC;
    return 0;
}

/* Returns 0 or an errno value. */
static int store(parcel *self)
{
    int folder = hk_record_folder_open(&self->folder, self->job_name);
    if (folder < 0)
        return errno;
    int file = hk_descriptor_keep(
        openat(folder, self->file_name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, S_IRUSR | S_IWUSR));
    int error = file < 0 ? errno : 0;
    for (hk_record *record = self->records; !error && record < self->records + self->count; record++)
        error = write_all(file, (const char *)record, hk_record_seal(record));
    if (error && file >= 0)
        unlinkat(folder, self->file_name, 0);
    /* Closing may wait for a server, so it must not hold the lock that hk_descriptor_close takes. */
    if (file >= 0)
        dup3(folder, file, O_CLOEXEC);
    hk_descriptor_close(&file);
    hk_descriptor_close(&folder);
    return error;
}

static void *deliver(void *argument)
{
    parcel *self = argument;
    for (int i = 0; i < self->neighbour_count; i++)
        add_neighbour(self, self->neighbours[i]);
    atomic_store(&self->error, store(self));
    hk_record_folder_prune(&self->folder);
    if (atomic_exchange(&self->one_has_left, true)) {
        atomic_fetch_sub(&stuck_writers, 1);
        free(self);
    }
    return NULL;
}

/* On a thread of its own, since a disk may never answer, and a file size limit raises a signal. Frees it. */
static int deliver_in_time(parcel *self)
{
    pthread_t writer;
    int error = hk_thread_start(&writer, deliver, self);
    if (error) {
        free(self);
        return error;
    }
    struct timespec deadline = hk_to_timespec(hk_now_utc() + (atomic_load(&stuck_writers) ? 0 : PATIENCE));
    if (pthread_timedjoin_np(writer, NULL, &deadline) != 0)
        pthread_detach(writer);
    error = atomic_load(&self->error);
    if (atomic_exchange(&self->one_has_left, true))
        free(self);
    else
        atomic_fetch_add(&stuck_writers, 1);
    return error;
}

static void pack(parcel *self, const hocket_comm *comm, const hocket_failure *failure)
{
    hk_record_copy(comm->recorder.record, &self->records[self->count++]);
    hk_record_memory_scan(consider, self);
    const hk_record_head *head = &self->records[0].head;
    snprintf(self->file_name, sizeof self->file_name, "rank-%d-" HK_RECORD_ID_FORMAT HK_RECORD_SUFFIX,
             head->job_rank, (unsigned long long)head->group);
    for (int i = 0; i < failure->rank_count && i < MOST_NEIGHBOURS; i++) {
        int rank = failure->ranks[i];
        if (rank >= 0 && rank < comm->size && comm->peers[rank].pid != head->pid &&
            comm->peers[rank].network == comm->peers[comm->rank].network)
            self->neighbours[self->neighbour_count++] = comm->peers[rank].pid;
    }
    self->error = ETIMEDOUT;
}

/* As one word that a shell takes as it is. */
static void add_job_folder(hk_text *text, const char *top, const char *job_name)
{
    bool plain = !top[strspn(top, "/._-+0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ")];
    hk_text_add(text, "%s", plain ? "" : "'");
    for (; *top; top++)
        hk_text_add(text, *top == '\'' ? "'\\''" : "%c", *top);
    hk_text_add(text, "/%s%s", job_name, plain ? "" : "'");
}

void hk_record_file_write(hocket_comm *comm, const hocket_failure *failure, const hk_record_folder *folder)
{
    char job_name[sizeof(((parcel *)0)->job_name)], reason[128];
    snprintf(job_name, sizeof job_name, "job-" HK_RECORD_ID_FORMAT,
             (unsigned long long)comm->recorder.record->head.job);
    int error = ENOMEM;
    parcel *self = calloc(1, sizeof *self);
    if (self) {
        self->folder = *folder;
        hk_text_copy(self->job_name, sizeof self->job_name, job_name);
        pack(self, comm, failure);
        error = deliver_in_time(self);
    }
    char place[1024];
    hk_text text = hk_text_start(place, sizeof place);
    add_job_folder(&text, folder->path, job_name);
    const char *status = hocket_status_name(failure->status);
    if (!error)
        hk_log(HK_LOG_ERROR, comm->rank, "%s; to see the last calls, run: hocket status %s", status, place);
    else if (error == ETIMEDOUT)
        hk_log(HK_LOG_ERROR, comm->rank, "%s; the last calls are still being written to %s", status, place);
    else
        hk_log(HK_LOG_ERROR, comm->rank, "%s; cannot save the last calls in %s (see HOCKET_RECORDS): %s",
               status, folder->path,
               error == EPERM && folder->is_default ? "others own it or may write to it"
                                                    : strerror_r(error, reason, sizeof reason));
}
