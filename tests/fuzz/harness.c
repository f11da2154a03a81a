#include "fuzz/harness.h"

#include "base/types.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { MOST_LINES = 64, LONGEST_VALUE = 10000 };

static char *lines[MOST_LINES];
static size_t line_count;
static char **real_environment;

void fuzz_fail(const char *file, int line, const char *condition)
{
    /* libFuzzer closes stderr, which the library logs to. */
    printf("%s:%d: does not hold: %s\nlast error: %s\n", file, line, condition, hk_last_failure()->text);
    fflush(stdout);
    abort();
}

bool is_plain_text(const char *text)
{
    while ((unsigned char)*text >= ' ' && *text != 0x7f)
        text++;
    return !*text;
}

void require_sound_failure(hocket_status status)
{
    const hk_failure *failure = hk_last_failure();
    REQUIRE(status != HOCKET_OK && hocket_status_name(status) && failure->data.status == status);
    REQUIRE(*failure->text && memchr(failure->text, 0, sizeof failure->text));
    REQUIRE(memchr(failure->data.host, 0, sizeof failure->data.host));
    REQUIRE(memchr(failure->data.call, 0, sizeof failure->data.call));
    REQUIRE(is_plain_text(failure->text));
    REQUIRE(is_plain_text(failure->data.host) && is_plain_text(failure->data.call));
    REQUIRE(failure->data.rank_count >= 0 && failure->data.rank_count <= HOCKET_MAX_HOST_RANKS);
}

uint8_t input_byte(fuzz_input *input)
{
    if (!input->left)
        return 0;
    input->left--;
    return *input->data++;
}

fuzz_input input_piece(fuzz_input *input)
{
    size_t length = input_byte(input);
    fuzz_input piece = {input->data, hk_min(length, input->left)};
    input->data += piece.left;
    input->left -= piece.left;
    return piece;
}

char *input_line(fuzz_input *input)
{
    if (!input->left || line_count == MOST_LINES)
        return NULL;
    size_t length = 0;
    while (length < input->left && input->data[length] && input->data[length] != '\n')
        length++;
    char *line = lines[line_count++] = strndup((const char *)input->data, length);
    input->data += length;
    input->left -= length;
    input_byte(input);
    return line;
}

void input_forget_lines(void)
{
    if (real_environment)
        environ = real_environment;
    while (line_count)
        free(lines[--line_count]);
}

void input_damage(fuzz_input *input, void *message, size_t bytes)
{
    for (int count = input_byte(input) % 8; count && bytes; count--) {
        size_t offset = input_byte(input);
        offset = (offset | (size_t)input_byte(input) << 8) % bytes;
        for (size_t end = hk_min(offset + input_byte(input), bytes); offset < end && input->left; offset++)
            ((uint8_t *)message)[offset] = input_byte(input);
    }
}

static void lengthen(char **entry, size_t times)
{
    const char *value = strchr(*entry, '=') + 1;
    size_t start = (size_t)(value - *entry), length = strlen(value);
    size_t total = hk_min(hk_min(times, LONGEST_VALUE) * length, LONGEST_VALUE);
    char *longer = calloc(start + total + 1, 1);
    REQUIRE(longer);
    for (size_t i = 0; i < start + total; i++)
        longer[i] = (*entry)[i < start ? i : start + (i - start) % length];
    for (size_t i = 0; i < line_count; i++)
        if (lines[i] == *entry)
            lines[i] = longer;
    free(*entry);
    *entry = longer;
}

void input_environment(fuzz_input *input)
{
    static char *entries[MOST_LINES + 1];
    size_t count = 0;
    for (char *line; (line = input_line(input));)
        if (*line == '=' && count)
            lengthen(&entries[count - 1], strtoul(line + 1, NULL, 10));
        else if (strchr(line, '='))
            entries[count++] = line;
    entries[count] = NULL;
    real_environment = real_environment ? real_environment : environ;
    environ = entries;
}
