/* Turns the library's failures into exceptions. */
#ifndef BINDING_ERRORS_H
#define BINDING_ERRORS_H

#include <Python.h>
#include <hocket.h>
#include <stdbool.h>

bool errors_init(void);

/* Raises the class for `status`, with a message in the format of PyErr_Format. Returns false. */
bool fail(hocket_status status, const char *format, ...);
#define refuse(...) fail(HOCKET_ERR_ARGUMENT, __VA_ARGS__)
/* Refuses `given`, by its type, because `name` accepts only `wanted`. */
bool refuse_type(const char *name, PyObject *given, const char *wanted);

/* This thread's last failure, in a form that can be kept: an exception would hold its traceback's frames. */
PyObject *failure_capture(hocket_status status);
PyObject *failure_exception(PyObject *failure);
bool failure_raise(PyObject *failure);

/* For the result of a library call. An exception that a signal handler raised during the call wins. */
bool succeeded(hocket_status status);

/* Takes the pending exception, or NULL, out of the way; and puts it back, over any other. */
PyObject *exception_take(void);
void exception_restore(PyObject *exception);

/* Tells the peers that the pending exception stopped this rank's collective. */
void refuse_collective(hocket_comm *comm, const char *call);

#endif
