#include "json.h"

#include <math.h>
#include <stdint.h>
#include <string.h>

/* The length of the character of two or more bytes that `bytes` begins with, or 0 if it is not valid. */
static size_t utf8_length(const unsigned char *bytes, size_t available)
{
    static const uint32_t smallest[] = {0, 0, 0x80, 0x800, 0x10000};
    size_t length = bytes[0] >= 0xf0 ? 4 : bytes[0] >= 0xe0 ? 3 : 2;
    if (bytes[0] < 0xc0 || bytes[0] >= 0xf8 || length > available)
        return 0;
    uint32_t code = bytes[0] & (0x7fU >> length);
    for (size_t i = 1; i < length; i++) {
        if ((bytes[i] & 0xc0) != 0x80)
            return 0;
        code = code << 6 | (bytes[i] & 0x3f);
    }
    return code < smallest[length] || code > 0x10ffff || (code >= 0xd800 && code < 0xe000) ? 0 : length;
}

void json_substring(FILE *stream, const char *text, size_t length)
{
    const unsigned char *bytes = (const unsigned char *)text;
    fputc('"', stream);
    for (size_t at = 0; at < length;) {
        size_t valid = bytes[at] < 0x80 ? 1 : utf8_length(bytes + at, length - at);
        if (valid == 0)
            fputs("\\ufffd", stream);
        else if (bytes[at] < 0x20)
            fprintf(stream, "\\u%04x", bytes[at]);
        else if (bytes[at] == '"' || bytes[at] == '\\')
            fprintf(stream, "\\%c", bytes[at]);
        else
            fwrite(bytes + at, 1, valid, stream);
        at += valid ? valid : 1;
    }
    fputc('"', stream);
}

void json_string(FILE *stream, const char *text)
{
    if (text)
        json_substring(stream, text, strlen(text));
    else
        fputs("null", stream);
}

void json_number(FILE *stream, double number)
{
    if (isfinite(number))
        fprintf(stream, "%.6g", number);
    else
        fputs("null", stream);
}
