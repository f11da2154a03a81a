#include "status/words.h"

#include "base/utf8.h"

#include <hocket.h>
#include <limits.h>
#include <string.h>
#include <time.h>

/* Control characters, line separators, and those that change the direction of the text. */
static bool steers(const unsigned char *letter, size_t length)
{
    if (length == 1)
        return *letter < ' ' || *letter == 0x7f;
    if (length == 2)
        return letter[0] == 0xc2 && letter[1] < 0xa0;
    return letter[0] == 0xe2 && ((letter[1] == 0x80 && letter[2] >= 0xa8 && letter[2] <= 0xae) ||
                                 (letter[1] == 0x81 && letter[2] >= 0xa6 && letter[2] <= 0xa9));
}

static void add_escaping(hk_text *text, const char *value, const char *special)
{
    const unsigned char *bytes = (const unsigned char *)value;
    for (size_t at = 0, end = strlen(value), length; at < end; at += length) {
        length = hk_utf8_length(bytes + at, end - at);
        if (!length || steers(bytes + at, length)) {
            hk_text_add(text, "\\x%02x", bytes[at]);
            length = 1;
        } else {
            hk_text_add(text, "%s%.*s", strchr(special, value[at]) ? "\\" : "", (int)length, value + at);
        }
    }
}

void add_safely(hk_text *text, const char *value)
{
    add_escaping(text, value, "");
}

void print_safely(FILE *stream, const char *value)
{
    char words[4 * PATH_MAX];
    hk_text text = hk_text_start(words, sizeof words);
    add_safely(&text, value);
    fputs(words, stream);
}

void add_call(hk_text *text, const record *owner, const hk_recorded_call *call)
{
    const hk_recorded_kind *kind = &owner->head.kinds[call->kind];
    char words[CALL_WORDS_BYTES];
    hk_text arguments = hk_text_start(words, sizeof words);
    if (kind->traits & HK_TRAIT_COUNT)
        hk_text_add(&arguments, ", count %llu", (unsigned long long)call->count);
    if (kind->traits & HK_TRAIT_DTYPE)
        hk_text_add(&arguments, ", %s", or_unknown(hocket_dtype_name(call->dtype)));
    if (kind->traits & HK_TRAIT_OP)
        hk_text_add(&arguments, ", %s", or_unknown(hocket_op_name(call->op)));
    if (kind->traits & HK_TRAIT_ROOT)
        hk_text_add(&arguments, ", root %d", call->root);
    if (kind->traits & HK_TRAIT_FROM && call->root == HOCKET_ANY_SOURCE)
        hk_text_add(&arguments, ", from any rank, tag %d", call->tag);
    else if (kind->traits & (HK_TRAIT_FROM | HK_TRAIT_TO))
        hk_text_add(&arguments, ", %s rank %d, tag %d", kind->traits & HK_TRAIT_TO ? "to" : "from",
                    call->root, call->tag);
    if (call->flags & HK_CALL_LABELLED) {
        hk_text_add(&arguments, kind->traits & HK_TRAIT_REFUSED ? ", \"" : ", label \"");
        add_escaping(&arguments, call->label, "\"\\");
        hk_text_add(&arguments, "\"");
    }
    add_safely(text, kind->name);
    hk_text_add(text, "(%s)", *words ? words + strlen(", ") : "");
}

void add_span(hk_text *text, int64_t nanoseconds)
{
    long long milliseconds = nanoseconds / 1000000, seconds = milliseconds / 1000;
    if (seconds < 1)
        hk_text_add(text, "%lld ms", milliseconds);
    else if (seconds < 60)
        hk_text_add(text, "%lld.%lld s", seconds, milliseconds / 100 % 10);
    else if (seconds < 3600)
        hk_text_add(text, "%lld min %lld s", seconds / 60, seconds % 60);
    else
        hk_text_add(text, "%lld h %lld min", seconds / 3600, seconds / 60 % 60);
}

void add_moment(hk_text *text, const record *owner, int64_t time)
{
    int64_t milliseconds = owner->head.taken_utc / 1000000 - (owner->head.taken - time) / 1000000;
    if (milliseconds < 0)
        milliseconds = 0;
    char words[32] = "";
    struct tm parts;
    if (gmtime_r(&(time_t){milliseconds / 1000}, &parts))
        strftime(words, sizeof words, "%Y-%m-%dT%H:%M:%S", &parts);
    hk_text_add(text, "%s.%03dZ", words, (int)(milliseconds % 1000));
}
