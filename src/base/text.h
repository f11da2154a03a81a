/* Builds a message in a fixed buffer. What does not fit is cut; the text is always terminated. */
#ifndef HK_TEXT_H
#define HK_TEXT_H

#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>

#define HK_PRINTF(format_index) __attribute__((format(printf, format_index, (format_index) + 1)))

typedef struct hk_text {
    char *data;
    size_t capacity, length;
    bool one_line;
} hk_text;

hk_text hk_text_start(char *buffer, size_t capacity);
/* For errors and the log, which quote hosts, paths and peers: all that is added is made plain. */
hk_text hk_text_start_line(char *buffer, size_t capacity);
/* Puts '?' for each control character, which could pass for another line or drive a terminal. */
void hk_text_make_plain(char *words);
void hk_text_add(hk_text *text, const char *format, ...) HK_PRINTF(2);
void hk_text_add_list(hk_text *text, const char *format, va_list arguments);
/* Users' text in double quotes, escaped so that it cannot pass for another line or end the quotes. */
void hk_text_add_quoted(hk_text *text, const char *value);
/* "rank 1, rank 4 and rank 7", or the first few and "12 more". */
void hk_text_add_ranks(hk_text *text, const int *ranks, int count);
void hk_text_copy(char *buffer, size_t capacity, const char *value);

#endif
