/* What every fuzz target uses: a reader of the input, and checks that stop the run. */
#ifndef FUZZ_HARNESS_H
#define FUZZ_HARNESS_H

#include "base/error.h"

#include <stdbool.h>
#include <stdint.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

#define REQUIRE(condition) ((condition) ? (void)0 : fuzz_fail(__FILE__, __LINE__, #condition))
_Noreturn void fuzz_fail(const char *file, int line, const char *condition);

/* This thread's failure has that status, and its words and data are fit to show to a user. */
void require_sound_failure(hocket_status status);
/* It holds nothing that a terminal would take for a command or a new line. */
bool is_plain_text(const char *text);

/* Past its end, an input reads as zeros. */
typedef struct fuzz_input {
    const uint8_t *data;
    size_t left;
} fuzz_input;

uint8_t input_byte(fuzz_input *input);
/* A length in one byte, and then that many bytes. */
fuzz_input input_piece(fuzz_input *input);
/* Up to the next newline or zero byte, or NULL at the end. It lasts until input_forget_lines, in a block of
 * its exact size, so that a read past the terminator is caught. */
char *input_line(fuzz_input *input);
void input_forget_lines(void);
/* A count, and for each a 16-bit offset, a length and that many bytes. They overwrite parts of a
 * well-formed message, so that a short input gets deep. */
void input_damage(fuzz_input *input, void *message, size_t bytes);

/* Makes the remaining lines the whole environment. A line "=N" makes the last value N times as long. */
void input_environment(fuzz_input *input);

#endif
