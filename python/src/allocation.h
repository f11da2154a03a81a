/* Memory from hocket_alloc, as an object with the buffer protocol. */
#ifndef BINDING_ALLOCATION_H
#define BINDING_ALLOCATION_H

#include "membership.h"

extern PyTypeObject *allocation_type;
extern PyType_Spec allocation_spec;

PyObject *allocation_new(communicator *owner, PyObject *const *values, Py_ssize_t count, PyObject *names);

#endif
