/* The calls that make a communicator. */
#ifndef BINDING_JOINING_H
#define BINDING_JOINING_H

#include "membership.h"

PyObject *join_job(PyTypeObject *type, PyObject *values, PyObject *named);
PyObject *join_part(communicator *parent, PyObject *values, PyObject *named);
PyObject *join_survivors(communicator *parent, PyObject *values, PyObject *named);

#endif
