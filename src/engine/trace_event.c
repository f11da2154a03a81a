#include "engine/trace_event.h"

#include "base/utf8.h"
#include "engine/call.h"

#include <string.h>

/* Without the quotes around it. */
static void add_escaped(hk_text *text, const char *value, size_t capacity)
{
    const unsigned char *bytes = (const unsigned char *)value;
    for (size_t at = 0, length = strnlen(value, capacity - 1); at < length;) {
        size_t valid = hk_utf8_length(bytes + at, length - at);
        /* Perfetto may show a \u escape as it is written, so few get one. A backslash must: Perfetto 52 drops
         * the rest of a trace after a string that ends in a doubled one. */
        if (!valid)
            hk_text_add(text, "\xef\xbf\xbd");
        else if (bytes[at] < ' ' || bytes[at] == '\\')
            hk_text_add(text, "\\u%04x", bytes[at]);
        else if (bytes[at] == '"')
            hk_text_add(text, "\\\"");
        else
            hk_text_add(text, "%.*s", (int)valid, value + at);
        at += valid ? valid : 1;
    }
}

/* Not as a double, whose decimal point follows the program's locale. */
static void add_microseconds(hk_text *text, const char *key, hk_time time)
{
    long long size = time < 0 ? -time : time;
    hk_text_add(text, ",\"%s\":%s%lld.%03lld", key, time < 0 ? "-" : "", size / 1000, size % 1000);
}

int hk_trace_process_of(const hk_record_head *head)
{
    return (int)(head->job % (INT32_MAX / HOCKET_MAX_RANKS) + 1) * HOCKET_MAX_RANKS + head->job_rank;
}

void hk_trace_add_name(hk_text *text, const hk_record_head *head)
{
    int process = hk_trace_process_of(head);
    hk_text_add(text,
                ",{\"ph\":\"M\",\"name\":\"process_name\",\"pid\":%d,\"args\":{\"name\":\"rank %d (host ",
                process, head->job_rank);
    add_escaped(text, head->host, sizeof head->host);
    hk_text_add(text, ", pid %d), job " HK_RECORD_ID_FORMAT "\"}}\n", head->pid,
                (unsigned long long)head->job);
    hk_text_add(text,
                ",{\"ph\":\"M\",\"name\":\"process_sort_index\",\"pid\":%d,\"args\":{\"sort_index\":%d}}\n",
                process, process);
}

static void add_arguments(hk_text *text, const hk_trace_event *event)
{
    const hk_recorded_call *call = &event->call;
    const hk_kind_facts *facts = &hk_kinds[call->kind];
    hk_text_add(text, "\"group\":\"" HK_RECORD_ID_FORMAT "\"", (unsigned long long)event->group);
    if (call->number)
        hk_text_add(text, ",\"call\":%llu", (unsigned long long)call->number);
    if (facts->counted)
        hk_text_add(text, ",\"count\":%llu", (unsigned long long)call->count);
    if (facts->typed)
        hk_text_add(text, ",\"dtype\":\"%s\"", hocket_dtype_name(call->dtype));
    if (facts->reduces)
        hk_text_add(text, ",\"op\":\"%s\"", hocket_op_name(call->op));
    if (facts->rooted)
        hk_text_add(text, ",\"root\":%d", call->root);
    if (call->kind == HK_RECV && call->root == HOCKET_ANY_SOURCE)
        hk_text_add(text, ",\"peer\":\"any\",\"tag\":%d", call->tag);
    else if (call->kind == HK_SEND || call->kind == HK_RECV)
        hk_text_add(text, ",\"peer\":%d,\"tag\":%d", call->root, call->tag);
    if (call->flags & HK_CALL_LABELLED) {
        hk_text_add(text, ",\"%s\":\"", call->kind == HK_REFUSED ? "reason" : "label");
        add_escaped(text, call->label, sizeof call->label);
        hk_text_add(text, "\"");
    }
}

/* A blocking call is a slice of its thread. The others overlap, so each is a slice with an id of its own. */
static void add_line(hk_text *text, const hk_trace_track *track, const hk_trace_event *event, int parts)
{
    const hk_recorded_call *call = &event->call;
    bool overlaps = call->flags & HK_CALL_NONBLOCKING;
    hk_text_add(text, ",{\"ph\":\"%c\",\"name\":\"%s\",\"cat\":\"hocket\",\"pid\":%d,\"tid\":%d",
                (overlaps ? " be" : " BEX")[parts], hk_kinds[call->kind].name, track->process, event->thread);
    if (overlaps)
        hk_text_add(text, ",\"id2\":{\"local\":\"" HK_RECORD_ID_FORMAT "-%llu\"}",
                    (unsigned long long)event->group, (unsigned long long)call->serial);
    add_microseconds(text, "ts", (parts & HK_EVENT_BEGINS ? call->began : call->ended) + track->offset);
    if (parts == (HK_EVENT_BEGINS | HK_EVENT_ENDS))
        add_microseconds(text, "dur", call->ended - call->began);
    hk_text_add(text, ",\"args\":{");
    if (parts & HK_EVENT_BEGINS)
        add_arguments(text, event);
    if (parts & HK_EVENT_ENDS && event->status)
        hk_text_add(text, "%s\"error\":\"%s\"", parts & HK_EVENT_BEGINS ? "," : "",
                    hocket_status_name(event->status));
    hk_text_add(text, "}}\n");
}

void hk_trace_add_event(hk_text *text, const hk_trace_track *track, const hk_trace_event *event)
{
    if (event->call.flags & HK_CALL_NONBLOCKING && event->parts == (HK_EVENT_BEGINS | HK_EVENT_ENDS)) {
        add_line(text, track, event, HK_EVENT_BEGINS);
        add_line(text, track, event, HK_EVENT_ENDS);
    } else {
        add_line(text, track, event, event->parts);
    }
}

void hk_trace_add_loss(hk_text *text, const hk_trace_track *track, uint64_t lost_events)
{
    hk_text_add(text, ",{\"ph\":\"i\",\"s\":\"p\",\"name\":\"calls were left out\",\"pid\":%d,\"tid\":0",
                track->process);
    add_microseconds(text, "ts", hk_now() + track->offset);
    hk_text_add(text, ",\"args\":{\"events\":%llu}}\n", (unsigned long long)lost_events);
}
