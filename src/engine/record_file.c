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
#define PATIENCE_AT_EXIT (2 * HK_SECOND)
enum { MOST_GROUPS = 8, MOST_NEIGHBOURS = 2 };

/* The trouble in one group is often explained by what its ranks were doing in another. And the rank at the
 * root of it may be frozen, or never hear of the failure, so its neighbours on the host save its records. */
typedef struct parcel {
    hk_record_folder folder;
    char job_name[32], hidden_name[64];
    int neighbours[MOST_NEIGHBOURS], neighbour_count; /* pids */
    atomic_bool one_has_left;                         /* of the writer and the waiter; the other frees it */
    int first, count;                                 /* `first` of the process that is being read */
    hk_record spare, records[MOST_GROUPS * (1 + MOST_NEIGHBOURS)];
} parcel;

/* While a writer is stuck on a disk, later failures do not wait for theirs. */
static atomic_int late_writers;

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

/* Never over another file. */
static int rename_within(int folder, const char *from, const char *to)
{
    bool renamed = renameat2(folder, from, folder, to, RENAME_NOREPLACE) == 0 ||
                   ((errno == EINVAL || errno == ENOSYS) && linkat(folder, from, folder, to, 0) == 0);
    return renamed ? 0 : errno;
}

/* Under a hidden name at first, since a launcher may kill the rank at any moment. Returns 0 or an errno
 * value.
 */
static int store(parcel *self)
{
    int folder = hk_record_folder_open(&self->folder, self->job_name);
    if (folder < 0)
        return errno;
    int file = hk_descriptor_keep(
        openat(folder, self->hidden_name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, S_IRUSR | S_IWUSR));
    int error = file < 0 ? errno : 0;
    for (hk_record *record = self->records; !error && record < self->records + self->count; record++)
        error = write_all(file, (const char *)record, hk_record_seal(record));
    if (file >= 0) {
        /* Closing may wait for a server, so it must not hold the lock that hk_descriptor_close takes. */
        dup3(folder, file, O_CLOEXEC);
        error = error ? error : rename_within(folder, self->hidden_name, self->hidden_name + 1);
        unlinkat(folder, self->hidden_name, 0);
    }
    hk_descriptor_close(&file);
    hk_descriptor_close(&folder);
    return error;
}

static void log_error(int rank, hocket_status status, const hk_record_folder *folder, int error)
{
    char reason[128];
    hk_log(HK_LOG_ERROR, rank, "%s; cannot save the last calls in %s (see HOCKET_RECORDS): %s",
           hocket_status_name(status), folder->path,
           error == EPERM && folder->is_default ? "others own it or may write to it"
                                                : strerror_r(error, reason, sizeof reason));
}

/* The folder is one word that a shell takes as it is. */
static void log_place(const parcel *self)
{
    const char *top = self->folder.path;
    bool plain = !top[strspn(top, "/._-+0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ")];
    char place[1536];
    hk_text text = hk_text_start(place, sizeof place);
    for (; *top; top++)
        hk_text_add(&text, *top == '\'' ? "'\\''" : "%c", *top);
    const char *quote = plain ? "" : "'";
    hk_log(HK_LOG_ERROR, self->records[0].head.rank,
           "%s; to see the last calls, run: hocket status %s%s/%s%s",
           hocket_status_name(self->records[0].head.status), quote, place, self->job_name, quote);
}

static void *deliver(void *argument)
{
    parcel *self = argument;
    for (int i = 0; i < self->neighbour_count; i++)
        add_neighbour(self, self->neighbours[i]);
    int error = store(self);
    if (error)
        log_error(self->records[0].head.rank, self->records[0].head.status, &self->folder, error);
    else
        log_place(self);
    hk_record_folder_prune(&self->folder);
    if (atomic_exchange(&self->one_has_left, true)) {
        free(self);
        atomic_fetch_sub(&late_writers, 1);
    }
    return NULL;
}

/* A shared disk is slow when all the ranks of a large job write to it at once, and they are about to exit. */
__attribute__((destructor)) static void await_late_writers(void)
{
    for (hk_time end = hk_now() + PATIENCE_AT_EXIT; atomic_load(&late_writers) > 0 && hk_now() < end;)
        nanosleep(&(struct timespec){.tv_nsec = 10 * HK_MILLISECOND}, NULL);
}

static void forget_in_child(void)
{
    late_writers = 0;
}

static void watch_forks(void)
{
    pthread_atfork(NULL, NULL, forget_in_child);
}

static void await_writer(parcel *self, pthread_t writer)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, watch_forks);
    struct timespec deadline = hk_to_timespec(hk_now_utc() + (atomic_load(&late_writers) > 0 ? 0 : PATIENCE));
    if (pthread_timedjoin_np(writer, NULL, &deadline) != 0) {
        pthread_detach(writer);
        hk_log(HK_LOG_WARN, self->records[0].head.rank, "the last calls are still being written to %s",
               self->folder.path);
    }
    if (atomic_exchange(&self->one_has_left, true))
        free(self);
    else
        atomic_fetch_add(&late_writers, 1);
}

static void pack(parcel *self, const hocket_comm *comm, const hocket_failure *failure)
{
    hk_record_copy(comm->recorder.record, &self->records[self->count++]);
    hk_record_memory_scan(consider, self);
    const hk_record_head *head = &self->records[0].head;
    snprintf(self->job_name, sizeof self->job_name, "job-" HK_RECORD_ID_FORMAT,
             (unsigned long long)head->job);
    snprintf(self->hidden_name, sizeof self->hidden_name, ".rank-%d-" HK_RECORD_ID_FORMAT HK_RECORD_SUFFIX,
             head->job_rank, (unsigned long long)head->group);
    for (int i = 0; i < failure->rank_count && i < MOST_NEIGHBOURS; i++) {
        int rank = failure->ranks[i];
        if (rank >= 0 && rank < comm->size && comm->peers[rank].pid != head->pid &&
            comm->peers[rank].network == comm->peers[comm->rank].network)
            self->neighbours[self->neighbour_count++] = comm->peers[rank].pid;
    }
}

/* On a thread of its own, since a disk may never answer, and a file size limit raises a signal. */
void hk_record_file_write(hocket_comm *comm, const hocket_failure *failure, const hk_record_folder *folder)
{
    parcel *self = calloc(1, sizeof *self);
    pthread_t writer;
    int error = ENOMEM;
    if (self) {
        self->folder = *folder;
        pack(self, comm, failure);
        error = hk_thread_start(&writer, deliver, self);
    }
    if (error) {
        log_error(comm->rank, failure->status, folder, error);
        free(self);
    } else {
        await_writer(self, writer);
    }
}
