/* Reads plain arguments. Each reader takes NULL or None to mean "not given", and then changes nothing. One
 * that returns false has raised an exception that names the argument. */
#ifndef BINDING_VALUES_H
#define BINDING_VALUES_H

#include "errors.h"

static inline bool is_given(PyObject *value)
{
    return value && value != Py_None;
}

bool read_int(const char *name, PyObject *given, int *value);
bool read_size(const char *name, PyObject *given, size_t *value);
/* The text lasts as long as `given`. */
bool read_text(const char *name, PyObject *given, const char **value);
/* Seconds, 0 or more; and for a timeout, more than 0. */
bool read_seconds(const char *name, PyObject *given, double *value);
bool read_timeout(PyObject *given, double *value);
bool read_dtype(PyObject *given, hocket_dtype *value);
bool read_op(PyObject *given, hocket_op *value);
/* One for each of `size` ranks. */
bool read_sizes(const char *name, PyObject *given, int size, size_t *values);
/* A tuple of the items of `given`, which must be there. */
PyObject *read_items(const char *name, PyObject *given, const char *wanted);

#endif
