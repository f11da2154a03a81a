/* Reading a command line. Each function that returns false has said why on stderr. */
#ifndef CLI_ARGUMENTS_H
#define CLI_ARGUMENTS_H

#include "commands.h"

#include <getopt.h>
#include <stdbool.h>
#include <stddef.h>

/* Options that have no letter take codes from here up. */
enum { FIRST_LONG_OPTION = 256 };

/* One option of a command line, with the name that the user gave it. */
typedef struct argument {
    const command *command;
    int code; /* '?' for an unknown option or a missing value, which has been reported */
    char name[32];
    const char *value;
} argument;

/* `of` is NULL before a subcommand is known. Always returns false. */
__attribute__((format(printf, 2, 3))) bool usage_error(const command *of, const char *format, ...);

/* As getopt_long, whose `letters` must ask for ':' on a missing value. False after the last option. */
bool next_argument(argument *next, int argc, char **argv, const char *letters, const struct option *names);

bool parse_integer(const argument *given, int least, int most, int *value);
bool parse_seconds(const argument *given, double *seconds);
/* A number of bytes, with an optional K, M, G or T for a power of 1024. */
bool parse_bytes(const argument *given, size_t *bytes);

#endif
