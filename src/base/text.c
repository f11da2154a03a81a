#include "base/text.h"

#include <stdio.h>

hk_text hk_text_start(char *buffer, size_t capacity)
{
    buffer[0] = '\0';
    return (hk_text){buffer, capacity, 0, false};
}

hk_text hk_text_start_line(char *buffer, size_t capacity)
{
    buffer[0] = '\0';
    return (hk_text){buffer, capacity, 0, true};
}

void hk_text_make_plain(char *words)
{
    for (; *words; words++)
        if ((unsigned char)*words < ' ' || *words == 0x7f)
            *words = '?';
}

void hk_text_add_list(hk_text *text, const char *format, va_list arguments)
{
    size_t room = text->capacity - text->length;
    int written = vsnprintf(text->data + text->length, room, format, arguments);
    if (text->one_line)
        hk_text_make_plain(text->data + text->length);
    if (written > 0)
        text->length += (size_t)written < room ? (size_t)written : room - 1;
}

void hk_text_add(hk_text *text, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    hk_text_add_list(text, format, arguments);
    va_end(arguments);
}

void hk_text_add_quoted(hk_text *text, const char *value)
{
    enum { SHOWN = 200 };
    hk_text_add(text, "\"");
    int i = 0;
    for (; value[i] && i < SHOWN; i++) {
        unsigned char letter = (unsigned char)value[i];
        if (letter < ' ' || letter == 0x7f)
            hk_text_add(text, "\\x%02x", letter);
        else
            hk_text_add(text, letter == '"' || letter == '\\' ? "\\%c" : "%c", letter);
    }
    hk_text_add(text, value[i] ? "...\"" : "\"");
}

void hk_text_add_ranks(hk_text *text, const int *ranks, int count)
{
    enum { SHOWN = 6 };
    for (int i = 0; i < count && i < SHOWN; i++)
        hk_text_add(text, "%srank %d", i == 0 ? "" : i == count - 1 ? " and " : ", ", ranks[i]);
    if (count > SHOWN)
        hk_text_add(text, " and %d more", count - SHOWN);
}

void hk_text_copy(char *buffer, size_t capacity, const char *value)
{
    snprintf(buffer, capacity, "%.*s", (int)(capacity - 1), value);
}
