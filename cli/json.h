/* The values that printf cannot be trusted to write as JSON. */
#ifndef CLI_JSON_H
#define CLI_JSON_H

#include <stddef.h>
#include <stdio.h>

/* NULL gives null. A byte that is not part of valid UTF-8 gives U+FFFD. */
void json_string(FILE *stream, const char *text);
void json_substring(FILE *stream, const char *text, size_t length);
/* An infinity or a NaN gives null. */
void json_number(FILE *stream, double number);

#endif
