/* Matches the arguments of a METH_FASTCALL function to its parameters, with no tuple or dictionary. */
#ifndef BINDING_PARAMETERS_H
#define BINDING_PARAMETERS_H

#include "errors.h"

typedef enum parameter {
    P_NONE,
    P_DATA,
    P_OUT,
    P_OP,
    P_ROOT,
    P_COUNTS,
    P_OFFSETS,
    P_OUT_COUNTS,
    P_OUT_OFFSETS,
    P_PEER,
    P_TAG,
    P_SENDS,
    P_RECVS,
    P_TIMEOUT,
    P_LABEL,
    P_DTYPE,
    P_STREAM,
    P_PEER_DEVICE,
    P_ADDRESS,
    P_COUNT,
    P_OWNER,
    P_SHAPE,
    P_STRIDES,
    P_READONLY,
    P_MEMORY,
    P_DEVICE,
    PARAMETER_COUNT
} parameter;

#define BIT(parameter) (UINT32_C(1) << (parameter))

enum { MOST_POSITIONAL = 6 };

typedef struct signature {
    const char *name;
    parameter positional[MOST_POSITIONAL + 1]; /* these may be named too */
    int required;                              /* the first so many of them */
    uint32_t by_name;                          /* those that can only be named */
} signature;

extern const char *const parameter_names[PARAMETER_COUNT];

bool parameters_init(void);
/* Leaves NULL in `given` for what is absent or None. */
bool parameters_match(const signature *accepted, PyObject *const *values, Py_ssize_t count, PyObject *names,
                      PyObject *given[PARAMETER_COUNT]);
/* Refuses the call if one of `needed` was absent or None. */
bool parameters_require(PyObject *const given[PARAMETER_COUNT], uint32_t needed);

/* For a PyMethodDef, whose field has the type of the plainest kind of function. */
#define AS_METHOD(function) ((PyCFunction)(void (*)(void))(function))

#endif
