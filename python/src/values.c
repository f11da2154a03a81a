#include "values.h"

#include <stdio.h>
#include <string.h>
#include <strings.h>

/* Words a TypeError of Python's as a refusal, and lets any other exception through. */
static bool reword(const char *name, PyObject *given, const char *wanted)
{
    if (!PyErr_ExceptionMatches(PyExc_TypeError))
        return false;
    PyErr_Clear();
    return refuse_type(name, given, wanted);
}

static bool read_between(const char *name, PyObject *given, long long least, long long most, long long *value)
{
    if (!is_given(given))
        return true;
    int overflow;
    long long number = PyLong_AsLongLongAndOverflow(given, &overflow);
    if (number == -1 && PyErr_Occurred())
        return reword(name, given, "an integer");
    if (overflow || number < least || number > most)
        return refuse("%s is %S, which is out of range", name, given);
    *value = number;
    return true;
}

bool read_int(const char *name, PyObject *given, int *value)
{
    long long number = *value;
    bool read = read_between(name, given, INT_MIN, INT_MAX, &number);
    *value = (int)number;
    return read;
}

bool read_size(const char *name, PyObject *given, size_t *value)
{
    long long number = (long long)*value;
    bool read = read_between(name, given, 0, PY_SSIZE_T_MAX, &number);
    *value = (size_t)number;
    return read;
}

bool read_text(const char *name, PyObject *given, const char **value)
{
    if (!is_given(given))
        return true;
    if (!PyUnicode_Check(given))
        return refuse_type(name, given, "a str");
    Py_ssize_t length;
    *value = PyUnicode_AsUTF8AndSize(given, &length);
    return *value && (strlen(*value) == (size_t)length || refuse("%s holds a null character", name));
}

bool read_seconds(const char *name, PyObject *given, double *value)
{
    if (!is_given(given))
        return true;
    *value = PyFloat_AsDouble(given);
    if (*value == -1 && PyErr_Occurred())
        return reword(name, given, "a number of seconds");
    return *value >= 0 || refuse("%s is %R; it accepts seconds, or math.inf for no limit", name, given);
}

bool read_timeout(PyObject *given, double *value)
{
    if (!is_given(given))
        return true;
    return read_seconds("timeout", given, value) &&
           (*value > 0 || refuse("timeout is 0; it accepts more than that, or None for the default"));
}

/* A value of an enumeration that counts from 0, by its number or its name. */
static bool read_choice(const char *name, PyObject *given, const char *(*name_of)(int), int *value)
{
    if (!is_given(given))
        return true;
    const char *text = NULL;
    if (PyLong_Check(given)) {
        if (!read_int(name, given, value))
            return false;
        if (name_of(*value))
            return true;
    } else if (PyUnicode_Check(given) && !read_text(name, given, &text)) {
        return false;
    }
    for (*value = 0; text && name_of(*value); ++*value)
        if (strcasecmp(text, name_of(*value)) == 0)
            return true;
    char names[256] = "";
    for (int each = 0; name_of(each); each++)
        snprintf(names + strlen(names), sizeof names - strlen(names), "%s%s", each ? ", " : "",
                 name_of(each));
    return refuse("%s is %R; it accepts %s", name, given, names);
}

static const char *dtype_name(int dtype)
{
    return hocket_dtype_name((hocket_dtype)dtype);
}

static const char *op_name(int op)
{
    return hocket_op_name((hocket_op)op);
}

bool read_dtype(PyObject *given, hocket_dtype *value)
{
    int number = (int)*value;
    bool read = read_choice("dtype", given, dtype_name, &number);
    *value = (hocket_dtype)number;
    return read;
}

bool read_op(PyObject *given, hocket_op *value)
{
    int number = (int)*value;
    bool read = read_choice("op", given, op_name, &number);
    *value = (hocket_op)number;
    return read;
}

PyObject *read_items(const char *name, PyObject *given, const char *wanted)
{
    PyObject *items = PySequence_Tuple(given);
    if (!items)
        reword(name, given, wanted);
    return items;
}

bool read_sizes(const char *name, PyObject *given, int size, size_t *values)
{
    if (!is_given(given))
        return true;
    PyObject *items = read_items(name, given, "a sequence of integers");
    if (!items)
        return false;
    bool read = PyTuple_Size(items) == size ||
                refuse("%s has %zd entries, but there are %d ranks", name, PyTuple_Size(items), size);
    for (int rank = 0; read && rank < size; rank++) {
        PyObject *item = PyTuple_GetItem(items, rank);
        values[rank] = 0;
        read = is_given(item) && read_size(name, item, &values[rank]);
        if (!read && (!PyErr_Occurred() || PyErr_ExceptionMatches(PyExc_ValueError))) {
            PyErr_Clear();
            refuse("%s[%d] is %R; it accepts an integer, 0 or more", name, rank, item);
        }
    }
    Py_DECREF(items);
    return read;
}
