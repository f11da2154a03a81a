#include "status/grid.h"

#include "status/records.h"

#include <stdlib.h>
#include <string.h>

void grid_start(grid *self, const char *const *titles)
{
    *self = (grid){0};
    self->cell = hk_text_start(self->words, sizeof self->words);
    for (; titles[self->columns]; self->columns++)
        grid_add(self, "%s", titles[self->columns]);
}

void grid_next(grid *self)
{
    if (self->count == self->capacity)
        self->cells = resized(self->cells, self->capacity = 2 * self->capacity + 64, sizeof *self->cells);
    size_t bytes = self->cell.length + 1;
    self->cells[self->count++] = memcpy(resized(NULL, bytes, 1), self->words, bytes);
    self->cell = hk_text_start(self->words, sizeof self->words);
}

void grid_add(grid *self, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    hk_text_add_list(&self->cell, format, arguments);
    va_end(arguments);
    grid_next(self);
}

static int width_of(const char *cell)
{
    int width = 0;
    for (; *cell; cell++)
        width += (*cell & 0xc0) != 0x80;
    return width;
}

void grid_print(grid *self, FILE *stream, const char *indent)
{
    int widths[MOST_COLUMNS] = {0};
    for (size_t i = self->count; i--;) {
        int *widest = &widths[i % self->columns], width = width_of(self->cells[i]);
        if (width > *widest && (i >= self->columns || *widest))
            *widest = width;
    }
    for (size_t row = 0; row < self->count; row += self->columns) {
        fputs(indent, stream);
        int gap = 0;
        for (size_t column = 0; column < self->columns; column++) {
            char *cell = self->cells[row + column];
            if (widths[column] && *cell) {
                fprintf(stream, "%*s%s", gap, "", cell);
                gap = -width_of(cell);
            }
            gap += widths[column] ? widths[column] + 2 : 0;
            free(cell);
        }
        fputc('\n', stream);
    }
    free(self->cells);
}
