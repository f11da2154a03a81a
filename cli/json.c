#include "json.h"

#include "base/utf8.h"

#include <math.h>
#include <string.h>

void json_substring(FILE *stream, const char *text, size_t length)
{
    const unsigned char *bytes = (const unsigned char *)text;
    fputc('"', stream);
    for (size_t at = 0; at < length;) {
        size_t valid = hk_utf8_length(bytes + at, length - at);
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
