#include "store.h"

#include "values.h"

#include <string.h>

typedef struct visit {
    PyGILState_STATE state;
    PyObject *pending; /* from a signal handler; keys are still removed after that */
} visit;

static visit enter(void)
{
    PyGILState_STATE state = PyGILState_Ensure();
    return (visit){state, exception_take()};
}

/* Ctrl-C may strike inside a callback. It stays pending, as if the interrupt hook had met it. */
static int leave(python_store *self, visit entered, PyObject *result, int outcome)
{
    if (PyErr_Occurred()) {
        outcome = -1;
        PyObject **place = PyErr_ExceptionMatches(PyExc_Exception) ? &self->raised : &entered.pending;
        if (!*place)
            *place = exception_take();
        PyErr_Clear();
    }
    Py_XDECREF(result);
    exception_restore(entered.pending);
    PyGILState_Release(entered.state);
    return outcome;
}

static int set(void *context, const char *key, const char *value)
{
    python_store *self = context;
    visit entered = enter();
    return leave(self, entered, PyObject_CallMethod(self->store, "set", "ss", key, value), 0);
}

static bool copy_value(PyObject *given, char *value, size_t capacity)
{
    const char *text = PyBytes_Check(given) ? PyBytes_AsString(given) : NULL;
    if (!text && !read_text("the result of store.get", given, &text))
        return false;
    if (strlen(text) >= capacity)
        return refuse("store.get gave %zu bytes, which is more than hocket ever stores", strlen(text));
    memcpy(value, text, strlen(text) + 1);
    return true;
}

static int get(void *context, const char *key, char *value, size_t capacity)
{
    python_store *self = context;
    visit entered = enter();
    PyObject *result = PyObject_CallMethod(self->store, "get", "s", key);
    return leave(self, entered, result, is_given(result) && copy_value(result, value, capacity));
}

/* A key that stays behind does no harm. */
static void remove_key(void *context, const char *key)
{
    python_store *self = context;
    visit entered = enter();
    PyObject *result = PyObject_CallMethod(self->store, "remove", "s", key);
    if (!result && PyErr_ExceptionMatches(PyExc_Exception))
        PyErr_Clear();
    leave(self, entered, result, 0);
}

static int replace(void *context, const char *key, const char *expected, const char *value)
{
    python_store *self = context;
    visit entered = enter();
    PyObject *result = PyObject_CallMethod(self->store, "replace", "sss", key, expected, value);
    return leave(self, entered, result, result ? PyObject_IsTrue(result) : -1);
}

static void copy_records(PyObject *result, int size, char *all, size_t bytes)
{
    PyObject *records = read_items("the result of allgather", result, "a list of bytes");
    if (records && PyTuple_Size(records) != size)
        refuse("allgather gave %zd records, but there are %d ranks", PyTuple_Size(records), size);
    for (int rank = 0; rank < size && !PyErr_Occurred(); rank++) {
        PyObject *record = PyTuple_GetItem(records, rank);
        if (PyBytes_Check(record) && (size_t)PyBytes_Size(record) == bytes)
            memcpy(all + (size_t)rank * bytes, PyBytes_AsString(record), bytes);
        else
            refuse("record %d of allgather is not the %zu bytes that its rank passed", rank, bytes);
    }
    Py_XDECREF(records);
}

static int allgather_records(void *context, const void *own, void *all, size_t bytes)
{
    python_store *self = context;
    visit entered = enter();
    PyObject *result =
        PyObject_CallFunction(self->allgather, "N", PyBytes_FromStringAndSize(own, (Py_ssize_t)bytes));
    if (result)
        copy_records(result, self->size, all, bytes);
    return leave(self, entered, result, 0);
}

bool store_interrupted(python_store *self)
{
    if (!self->interrupt || self->busy)
        return false;
    visit entered = enter();
    self->busy = true;
    PyObject *result = PyObject_CallNoArgs(self->interrupt);
    self->busy = false;
    return leave(self, entered, result, result ? PyObject_IsTrue(result) : -1) != 0;
}

static bool attach_allgather(python_store *self, PyObject *allgather, hocket_config *config)
{
    if (!PyCallable_Check(allgather))
        return refuse_type("allgather", allgather, "a callable");
    if (config->size == HOCKET_UNSET)
        return refuse("allgather needs rank and size to be given");
    self->allgather = allgather;
    self->size = config->size;
    config->allgather = allgather_records;
    config->allgather_context = self;
    return true;
}

bool store_attach(python_store *self, PyObject *store, PyObject *allgather, hocket_config *config)
{
    if (self->interrupt && !PyCallable_Check(self->interrupt))
        return refuse_type("interrupt", self->interrupt, "a callable");
    if (is_given(allgather) && !attach_allgather(self, allgather, config))
        return false;
    if (!is_given(store) || PyUnicode_Check(store))
        return read_text("store", store, &config->store);
    if (!PyObject_HasAttrString(store, "set") || !PyObject_HasAttrString(store, "get"))
        return refuse_type("store", store, "a URL, or an object with the methods set and get");
    self->store = store;
    self->callbacks = (hocket_store){.struct_size = sizeof self->callbacks,
                                     .context = self,
                                     .set = set,
                                     .get = get,
                                     .remove = PyObject_HasAttrString(store, "remove") ? remove_key : NULL,
                                     .replace = PyObject_HasAttrString(store, "replace") ? replace : NULL};
    config->store_callbacks = &self->callbacks;
    return true;
}

void store_report(python_store *self, hocket_status status)
{
    if (!self->raised || !status || PyErr_Occurred()) {
        Py_XDECREF(self->raised);
        return;
    }
    succeeded(status);
    PyObject *failure = exception_take();
    PyException_SetCause(failure, self->raised);
    exception_restore(failure);
}
