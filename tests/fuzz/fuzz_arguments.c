/* Numbers, seconds and sizes on the command line. The input is one value. */
#include "arguments.h"
#include "fuzz/harness.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static size_t bytes_of(const char *text)
{
    size_t bytes;
    REQUIRE(parse_bytes(&(argument){.name = "-b", .value = text}, &bytes));
    return bytes;
}

static void check_size(const argument *given)
{
    size_t bytes;
    char text[32];
    if (!parse_bytes(given, &bytes))
        return;
    REQUIRE(bytes <= SIZE_MAX / 4 + 1 && strchr("0123456789.", *given->value));
    if (bytes >= 1ULL << 40)
        return;
    if (!given->value[strspn(given->value, "0123456789")])
        REQUIRE(bytes == strtoull(given->value, NULL, 10));
    snprintf(text, sizeof text, "%zuKiB", bytes);
    REQUIRE(bytes_of(text) == 1024 * bytes);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    argument given = {.name = "-x", .value = input_line(&(fuzz_input){data, size})};
    int number;
    double seconds;
    if (!given.value)
        return 0;
    if (parse_integer(&given, -5, 1000, &number))
        REQUIRE(number >= -5 && number <= 1000 && number == strtod(given.value, NULL));
    if (parse_seconds(&given, &seconds))
        REQUIRE(seconds >= 0);
    check_size(&given);
    input_forget_lines();
    return 0;
}
