/* Where an array's elements lie, and copies between that and a packed form. */
#ifndef BINDING_LAYOUT_H
#define BINDING_LAYOUT_H

#include <Python.h>
#include <hocket.h>
#include <stdbool.h>

enum { MOST_AXES = 64 };

typedef struct layout {
    char *start;
    size_t count, item_bytes;
    int axes;
    const Py_ssize_t *shape, *strides; /* strides are in bytes; NULL means packed in row-major order */
    hocket_dtype dtype;
    hocket_memory memory;
    int device;
    bool read_only;
} layout;

bool layout_is_packed(const layout *self);
/* False means that no two elements share a byte. */
bool layout_may_overlap_itself(const layout *self);

/* Both copy `count` elements from number `first` on, which keep their place in `packed`. */
void layout_pack(const layout *self, char *packed, size_t first, size_t count);
void layout_unpack(const layout *self, char *packed, size_t first, size_t count);

#endif
