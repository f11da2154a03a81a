#include "layout.h"

#include <stdlib.h>
#include <string.h>

bool layout_is_packed(const layout *self)
{
    if (!self->strides || self->count <= 1)
        return true;
    Py_ssize_t step = (Py_ssize_t)self->item_bytes;
    for (int axis = self->axes - 1; axis >= 0; axis--) {
        if (self->shape[axis] > 1 && self->strides[axis] != step)
            return false;
        step *= self->shape[axis];
    }
    return true;
}

/* Each axis must step over all that the axes with shorter strides reach. */
bool layout_may_overlap_itself(const layout *self)
{
    for (int axis = 0; self->strides && self->count && axis < self->axes; axis++) {
        size_t stride = (size_t)labs(self->strides[axis]), reach = self->item_bytes;
        for (int other = 0; other < self->axes; other++)
            if (other != axis && (size_t)labs(self->strides[other]) <= stride)
                reach += (size_t)labs(self->strides[other]) * (size_t)(self->shape[other] - 1);
        if (self->shape[axis] > 1 && stride < reach)
            return true;
    }
    return false;
}

static inline __attribute__((always_inline)) void copy_items(char *to, Py_ssize_t to_step, const char *from,
                                                             Py_ssize_t from_step, size_t count, size_t bytes)
{
    for (Py_ssize_t i = 0; i < (Py_ssize_t)count; i++)
        memcpy(to + i * to_step, from + i * from_step, bytes);
}

/* A size that the compiler knows turns each memcpy into one move. */
static void copy_row(char *to, Py_ssize_t to_step, const char *from, Py_ssize_t from_step, size_t count,
                     size_t bytes)
{
    if (to_step == from_step)
        memcpy(to, from, count * bytes);
    else if (bytes == 1)
        copy_items(to, to_step, from, from_step, count, 1);
    else if (bytes == 2)
        copy_items(to, to_step, from, from_step, count, 2);
    else if (bytes == 4)
        copy_items(to, to_step, from, from_step, count, 4);
    else if (bytes == 8)
        copy_items(to, to_step, from, from_step, count, 8);
    else
        copy_items(to, to_step, from, from_step, count, bytes);
}

static void copy(const layout *self, char *packed, size_t first, size_t count, bool packing)
{
    bool flat = layout_is_packed(self);
    int last = flat ? 0 : self->axes - 1;
    while (last > 0 && self->shape[last] == 1)
        last--;
    size_t bytes = self->item_bytes, row_length = flat ? self->count : (size_t)self->shape[last];
    Py_ssize_t step = flat ? (Py_ssize_t)bytes : self->strides[last];
    for (size_t next = first, end = first + count; next < end;) {
        size_t column = next % row_length, row = next / row_length;
        size_t length = end - next < row_length - column ? end - next : row_length - column;
        char *place = self->start + (Py_ssize_t)column * step;
        for (int axis = last - 1; axis >= 0; axis--) {
            place += (Py_ssize_t)(row % (size_t)self->shape[axis]) * self->strides[axis];
            row /= (size_t)self->shape[axis];
        }
        if (packing)
            copy_row(packed + next * bytes, (Py_ssize_t)bytes, place, step, length, bytes);
        else
            copy_row(place, step, packed + next * bytes, (Py_ssize_t)bytes, length, bytes);
        next += length;
    }
}

void layout_pack(const layout *self, char *packed, size_t first, size_t count)
{
    copy(self, packed, first, count, true);
}

void layout_unpack(const layout *self, char *packed, size_t first, size_t count)
{
    copy(self, packed, first, count, false);
}
