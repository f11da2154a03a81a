/* The survey as JSON, with one rank on each line. docs/recorder.md lists the fields. */
#include "json.h"
#include "status/report.h"
#include "status/words.h"

#include <hocket.h>

static void print_text(FILE *stream, const char *key, const char *value)
{
    fprintf(stream, ", \"%s\": ", key);
    json_string(stream, value);
}

static void print_flag(FILE *stream, const char *key, bool value)
{
    fprintf(stream, ", \"%s\": %s", key, value ? "true" : "false");
}

static void print_count(FILE *stream, const char *key, uint64_t value)
{
    fprintf(stream, ", \"%s\": %llu", key, (unsigned long long)value);
}

static void print_rank(FILE *stream, const char *key, int rank)
{
    fprintf(stream, rank < 0 ? ", \"%s\": null" : ", \"%s\": %d", key, rank);
}

static void print_id(FILE *stream, const char *key, uint64_t id)
{
    fprintf(stream, id ? ", \"%s\": \"" HK_RECORD_ID_FORMAT "\"" : ", \"%s\": null", key,
            (unsigned long long)id);
}

static void print_moment(FILE *stream, const char *key, const record *owner, int64_t time)
{
    char words[64];
    hk_text text = hk_text_start(words, sizeof words);
    add_moment(&text, owner, time);
    print_text(stream, key, words);
}

static void print_seconds(FILE *stream, int64_t span)
{
    fprintf(stream, ", \"seconds\": %.3f", (double)span / 1e9);
}

static void print_call(FILE *stream, const record *owner, const hk_recorded_call *call)
{
    const hk_recorded_kind *kind = &owner->head.kinds[call->kind];
    fputs("{\"name\": ", stream);
    json_string(stream, kind->name);
    if (call->number)
        print_count(stream, "number", call->number);
    if (kind->traits & HK_TRAIT_COUNT)
        print_count(stream, "count", call->count);
    if (kind->traits & HK_TRAIT_DTYPE)
        print_text(stream, "dtype", hocket_dtype_name(call->dtype));
    if (kind->traits & HK_TRAIT_OP)
        print_text(stream, "op", hocket_op_name(call->op));
    if (kind->traits & HK_TRAIT_ROOT)
        print_rank(stream, "root", call->root);
    if (kind->traits & (HK_TRAIT_FROM | HK_TRAIT_TO)) {
        print_rank(stream, "peer", call->root);
        print_rank(stream, "tag", call->tag);
    }
    if (call->flags & HK_CALL_LABELLED)
        print_text(stream, kind->traits & HK_TRAIT_REFUSED ? "reason" : "label", call->label);
    print_flag(stream, "blocking", !(call->flags & HK_CALL_NONBLOCKING));
    print_text(stream, "state", call_state_name(call));
    print_moment(stream, "began", owner, call->began);
    print_seconds(stream, call_span(owner, call));
    fputc('}', stream);
}

static void print_member(FILE *stream, const member *self, int calls)
{
    const record *owner = self->record;
    const hk_record_head *head = &owner->head;
    fprintf(stream, head->rank < 0 ? "{\"rank\": null" : "{\"rank\": %d", head->rank);
    print_rank(stream, "job_rank", head->job_rank);
    print_text(stream, "host", head->host);
    fprintf(stream, ", \"pid\": %d", head->pid);
    print_text(stream, "state", activity_name(self->activity));
    print_moment(stream, "since", owner, self->since);
    print_seconds(stream, self->span);
    print_flag(stream, "frozen", head->flags & HK_RECORD_FROZEN);
    print_flag(stream, "behind", self->behind);
    print_flag(stream, "differs", self->differs);
    print_id(stream, "waits_in", self->waits_in ? self->waits_in->head.group : 0);
    print_count(stream, "last_started", head->started);
    print_count(stream, "last_finished", head->finished);
    print_count(stream, "unfinished", head->unfinished);
    fputs(", \"call\": ", stream);
    if (self->call)
        print_call(stream, owner, self->call);
    else
        fputs("null", stream);
    if (calls) {
        fputs(", \"calls\": [", stream);
        for (uint32_t i = first_listed_call(owner, calls); i < head->call_count; i++) {
            print_call(stream, owner, &owner->calls[i]);
            fputs(i + 1 < head->call_count ? ", " : "", stream);
        }
        fputc(']', stream);
    }
    fputc('}', stream);
}

typedef struct rank_list {
    FILE *stream;
    bool begun;
} rank_list;

static void print_gap(void *context, int first, int last)
{
    rank_list *list = context;
    for (int rank = first; rank <= last; rank++, list->begun = true)
        fprintf(list->stream, "%s%d", list->begun ? ", " : "", rank);
}

static void print_failure(FILE *stream, const record *owner)
{
    fputs("{\"status\": ", stream);
    json_string(stream, hocket_status_name(owner->head.status));
    print_rank(stream, "rank", owner->head.blamed);
    print_moment(stream, "time", owner, owner->head.failed);
    print_text(stream, "message", owner->head.failure);
    fputc('}', stream);
}

static void print_group(FILE *stream, const group *self, int calls)
{
    const hk_record_head *head = self->head;
    fprintf(stream, "{\"job\": \"" HK_RECORD_ID_FORMAT "\"", (unsigned long long)head->job);
    print_id(stream, "group", head->group);
    print_id(stream, "parent", head->parent);
    print_text(stream, "made_by", head->made_by);
    print_text(stream, "name", *head->name ? head->name : NULL);
    fprintf(stream, ", \"size\": %d", head->size);
    print_text(stream, "state", group_state_name(self));
    fprintf(stream, self->differing_call ? ", \"differing_call\": %llu" : ", \"differing_call\": null",
            (unsigned long long)self->differing_call);
    fputs(", \"failure\": ", stream);
    if (self->failure)
        print_failure(stream, self->failure);
    else
        fputs("null", stream);
    fputs(", \"no_record\": [", stream);
    group_each_gap(self, print_gap, &(rank_list){.stream = stream});
    fputs("], \"ranks\": [", stream);
    for (size_t i = 0; i < self->count; i++) {
        fputs(i ? ",\n    " : "\n    ", stream);
        print_member(stream, &self->members[i], calls);
    }
    fputs("]}", stream);
}

void report_json(FILE *stream, const survey *groups, const report_options *options)
{
    fputs("{\"version\": 1, \"groups\": [", stream);
    for (size_t i = 0; i < groups->count; i++) {
        fputs(i ? ",\n  " : "\n  ", stream);
        print_group(stream, &groups->groups[i], options->calls);
    }
    fputs("]}\n", stream);
}
