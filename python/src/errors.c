#include "errors.h"

#include <string.h>

static PyObject *classes; /* by status */

bool errors_init(void)
{
    PyObject *module = PyImport_ImportModule("hocket._errors");
    classes = module ? PyObject_GetAttrString(module, "BY_STATUS") : NULL;
    Py_XDECREF(module);
    return classes != NULL;
}

static PyObject *class_of(hocket_status status)
{
    return PyTuple_GetItem(classes, (Py_ssize_t)status < PyTuple_Size(classes) ? (Py_ssize_t)status : 0);
}

bool fail(hocket_status status, const char *format, ...)
{
    va_list values;
    va_start(values, format);
    PyErr_FormatV(class_of(status), format, values);
    va_end(values);
    return false;
}

bool refuse_type(const char *name, PyObject *given, const char *wanted)
{
    PyObject *type = PyType_GetName(Py_TYPE(given));
    if (type)
        refuse("%s is of type %U; it accepts %s", name, type, wanted);
    Py_XDECREF(type);
    return false;
}

/* The library may cut a text in the middle of a character. */
static PyObject *decode(const char *text)
{
    return PyUnicode_DecodeUTF8(text, (Py_ssize_t)strlen(text), "replace");
}

PyObject *failure_capture(hocket_status status)
{
    /* All is copied before any object is made, since a garbage collection may call the library. */
    hocket_failure data = {.struct_size = sizeof data};
    hocket_last_failure(&data);
    PyObject *message = decode(hocket_last_error());
    PyObject *ranks = message ? PyTuple_New(data.rank_count) : NULL;
    for (int i = 0; ranks && i < data.rank_count; i++) {
        PyObject *rank = PyLong_FromLong(data.ranks[i]);
        if (!rank || PyTuple_SetItem(ranks, i, rank) < 0)
            Py_CLEAR(ranks);
    }
    if (!ranks) {
        Py_XDECREF(message);
        return NULL;
    }
    return Py_BuildValue("O(NNNiKN)", class_of(status), message, ranks, decode(data.host), data.pid,
                         (unsigned long long)data.call_number, decode(data.call));
}

PyObject *failure_exception(PyObject *failure)
{
    return PyObject_CallObject(PyTuple_GetItem(failure, 0), PyTuple_GetItem(failure, 1));
}

bool failure_raise(PyObject *failure)
{
    PyObject *exception = failure_exception(failure);
    if (exception)
        PyErr_SetObject((PyObject *)Py_TYPE(exception), exception);
    Py_XDECREF(exception);
    return false;
}

bool succeeded(hocket_status status)
{
    if (PyErr_Occurred())
        return false;
    if (status == HOCKET_OK)
        return true;
    PyObject *failure = failure_capture(status);
    if (failure)
        failure_raise(failure);
    Py_XDECREF(failure);
    return false;
}

PyObject *exception_take(void)
{
    PyObject *type, *exception, *traceback;
    PyErr_Fetch(&type, &exception, &traceback);
    if (!type)
        return NULL;
    PyErr_NormalizeException(&type, &exception, &traceback);
    if (traceback)
        PyException_SetTraceback(exception, traceback);
    Py_XDECREF(type);
    Py_XDECREF(traceback);
    return exception;
}

void exception_restore(PyObject *exception)
{
    if (exception)
        PyErr_Restore(Py_NewRef((PyObject *)Py_TYPE(exception)), exception,
                      PyException_GetTraceback(exception));
}

void refuse_collective(hocket_comm *comm, const char *call)
{
    PyObject *exception = exception_take();
    PyObject *reason = PyUnicode_FromFormat("%s: %S", call, exception);
    const char *text = reason ? PyUnicode_AsUTF8AndSize(reason, NULL) : NULL;
    PyThreadState *thread = PyEval_SaveThread();
    hocket_refuse(comm, text ? text : call);
    PyEval_RestoreThread(thread);
    Py_XDECREF(reason);
    exception_restore(exception);
}
