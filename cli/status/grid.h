/* Text in columns that are as wide as their widest cell. A column with nothing under its title is left out.
 */
#ifndef CLI_STATUS_GRID_H
#define CLI_STATUS_GRID_H

#include "base/text.h"

#include <stdio.h>

enum { MOST_COLUMNS = 8 };

typedef struct grid {
    size_t columns, count, capacity;
    char **cells;
    char words[1024];
    hk_text cell; /* the one being written */
} grid;

/* `titles` ends with NULL. */
void grid_start(grid *self, const char *const *titles);
/* Ends the cell being written. */
void grid_next(grid *self);
void grid_add(grid *self, const char *format, ...) HK_PRINTF(2);
/* Also frees it. */
void grid_print(grid *self, FILE *stream, const char *indent);

#endif
