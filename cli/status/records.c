#include "status/records.h"

#include "commands.h"

#include <errno.h>
#include <hocket.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_HEAD_BYTES = 1 << 16, MOST_CALL_BYTES = 1 << 10, MOST_CALLS = 1 << 12 };

#define TERMINATE(text) ((text)[sizeof(text) - 1] = '\0')

void *resized(void *items, size_t count, size_t item_bytes)
{
    void *grown = reallocarray(items, count ? count : 1, item_bytes);
    if (!grown) {
        fputs("hocket status: out of memory; name fewer files\n", stderr);
        exit(EXIT_USAGE);
    }
    return grown;
}

static bool is_time(int64_t time)
{
    return time >= 0;
}

static bool accept_call(hk_recorded_call *call, const hk_record_head *head)
{
    TERMINATE(call->label);
    return call->kind < HK_RECORD_KINDS && *head->kinds[call->kind].name && call->state <= HK_CALL_FAILED &&
           is_time(call->began) && is_time(call->ended);
}

static bool accept_record(record *self)
{
    hk_record_head *head = &self->head;
    TERMINATE(head->host);
    TERMINATE(head->name);
    TERMINATE(head->made_by);
    TERMINATE(head->failure);
    for (int kind = 0; kind < HK_RECORD_KINDS; kind++)
        TERMINATE(head->kinds[kind].name);
    for (uint32_t i = 0; i < head->call_count; i++)
        if (!accept_call(&self->calls[i], head))
            return false;
    int least_rank = head->state == HK_RECORD_STARTING ? -1 : 0;
    return head->state >= HK_RECORD_STARTING && head->state <= HK_RECORD_FAILED && head->size >= 1 &&
           head->size <= HOCKET_MAX_RANKS && head->rank >= least_rank && head->rank < head->size &&
           is_time(head->made) && is_time(head->failed) && is_time(head->taken) && is_time(head->taken_utc);
}

/* `head` says how the calls are laid out. What a later version has added at their ends is dropped. */
static const char *add(record_set *set, const hk_record_head *head, const char *calls)
{
    record *fresh = resized(NULL, 1, sizeof *fresh + head->call_count * sizeof *fresh->calls);
    fresh->head = *head;
    fresh->head.head_bytes = sizeof *head;
    fresh->head.call_bytes = sizeof *fresh->calls;
    for (size_t i = 0; i < head->call_count; i++)
        memcpy(&fresh->calls[i], calls + i * head->call_bytes, sizeof *fresh->calls);
    if (!accept_record(fresh)) {
        free(fresh);
        return "holds a record that makes no sense";
    }
    if (set->count == set->capacity)
        set->items = resized(set->items, set->capacity = 2 * set->capacity + 16, sizeof(record *));
    set->items[set->count++] = fresh;
    return NULL;
}

static const char *refuse_version(uint32_t version)
{
    static char words[160];
    snprintf(words, sizeof words,
             "has format version %u, but this command reads version %d; use the hocket that the job uses",
             version, HK_RECORD_VERSION);
    return words;
}

static const char *refuse_short_read(FILE *stream)
{
    static char words[160];
    if (!ferror(stream))
        return "is cut short; its rank may have been killed while writing it, or a copy did not finish";
    snprintf(words, sizeof words, "cannot be read: %s", strerror(errno));
    return words;
}

static const char *check_head(const hk_record_head *head, size_t bytes, bool first)
{
    size_t magic_bytes = bytes < sizeof head->magic ? bytes : sizeof head->magic;
    if (memcmp(head->magic, HK_RECORD_MAGIC, magic_bytes) != 0)
        return !first ? "is damaged: other bytes follow its records"
               : memmem(head, bytes < 16 ? bytes : 16, "hkt", 3)
                   ? "was changed as if it were text; copy it again, as binary"
                   : "is not a record of hocket's";
    if (bytes < offsetof(hk_record_head, checksum))
        return NULL;
    if (head->version != HK_RECORD_VERSION)
        return refuse_version(head->version);
    bool sound = head->head_bytes >= sizeof *head && head->head_bytes <= MOST_HEAD_BYTES &&
                 head->call_bytes >= sizeof(hk_recorded_call) && head->call_bytes <= MOST_CALL_BYTES &&
                 head->call_count <= MOST_CALLS;
    return sound ? NULL : "is damaged: a record has impossible sizes";
}

static const char *read_rest(record_set *set, FILE *stream, const hk_record_head *head)
{
    size_t bytes = head->head_bytes + (size_t)head->call_count * head->call_bytes;
    char *whole = memcpy(resized(NULL, bytes, 1), head, sizeof *head);
    const char *fault = fread(whole + sizeof *head, 1, bytes - sizeof *head, stream) < bytes - sizeof *head
                            ? refuse_short_read(stream)
                        : hk_record_checksum(whole, bytes) != head->checksum
                            ? "is damaged: a record does not match its checksum"
                            : add(set, head, whole + head->head_bytes);
    free(whole);
    return fault;
}

const char *records_read(record_set *set, FILE *stream)
{
    for (bool first = true;; first = false) {
        hk_record_head head = {0};
        size_t bytes = fread(&head, 1, sizeof head, stream);
        if (!bytes && !ferror(stream))
            return first ? "is empty" : NULL;
        const char *fault = check_head(&head, bytes, first);
        if (!fault)
            fault = bytes < sizeof head ? refuse_short_read(stream) : read_rest(set, stream, &head);
        if (fault)
            return fault;
    }
}

const char *records_add_live(record_set *set, const hk_record *live, bool frozen)
{
    static hk_record copy;
    if (!hk_record_copy(live, &copy))
        return NULL;
    if (copy.head.version != HK_RECORD_VERSION)
        return refuse_version(copy.head.version);
    if (copy.head.head_bytes != sizeof copy.head || copy.head.call_bytes != sizeof *copy.calls)
        return "runs a later hocket; use the command that came with it";
    copy.head.flags |= frozen ? HK_RECORD_FROZEN : 0;
    return add(set, &copy.head, (const char *)copy.calls);
}

bool records_write(const record_set *set, FILE *stream)
{
    for (size_t i = 0; i < set->count; i++) {
        record *each = set->items[i];
        size_t bytes = sizeof *each + each->head.call_count * sizeof *each->calls;
        each->head.checksum = hk_record_checksum(each, bytes);
        if (fwrite(each, 1, bytes, stream) < bytes)
            return false;
    }
    return true;
}

static bool id_begins_with(uint64_t id, const char *start)
{
    char digits[20];
    snprintf(digits, sizeof digits, HK_RECORD_ID_FORMAT, (unsigned long long)id);
    return strncasecmp(digits, start, strlen(start)) == 0;
}

void records_filter(record_set *set, const char *job, const char *group)
{
    size_t kept = 0;
    for (size_t i = 0; i < set->count; i++)
        if (id_begins_with(set->items[i]->head.job, job) && id_begins_with(set->items[i]->head.group, group))
            set->items[kept++] = set->items[i];
        else
            free(set->items[i]);
    set->count = kept;
}

void records_free(record_set *set)
{
    for (size_t i = 0; i < set->count; i++)
        free(set->items[i]);
    free(set->items);
    *set = (record_set){0};
}
