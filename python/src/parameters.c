#include "parameters.h"

#include <string.h>

const char *const parameter_names[PARAMETER_COUNT] = {
    [P_NONE] = "",
    [P_DATA] = "data",
    [P_OUT] = "out",
    [P_OP] = "op",
    [P_ROOT] = "root",
    [P_COUNTS] = "counts",
    [P_OFFSETS] = "offsets",
    [P_OUT_COUNTS] = "out_counts",
    [P_OUT_OFFSETS] = "out_offsets",
    [P_PEER] = "peer",
    [P_TAG] = "tag",
    [P_SENDS] = "sends",
    [P_RECVS] = "recvs",
    [P_TIMEOUT] = "timeout",
    [P_LABEL] = "label",
    [P_DTYPE] = "dtype",
    [P_STREAM] = "stream",
    [P_PEER_DEVICE] = "peer_device",
    [P_ADDRESS] = "address",
    [P_COUNT] = "count",
    [P_OWNER] = "owner",
    [P_SHAPE] = "shape",
    [P_STRIDES] = "strides",
    [P_READONLY] = "readonly",
    [P_MEMORY] = "memory",
    [P_DEVICE] = "device",
};

static PyObject *interned[PARAMETER_COUNT];

bool parameters_init(void)
{
    for (parameter each = 0; each < PARAMETER_COUNT; each++)
        if (!(interned[each] = PyUnicode_InternFromString(parameter_names[each])))
            return false;
    return true;
}

static parameter find(PyObject *name)
{
    for (parameter each = 0; each < PARAMETER_COUNT; each++)
        if (name == interned[each])
            return each;
    for (parameter each = 0; each < PARAMETER_COUNT; each++)
        if (PyUnicode_Compare(name, interned[each]) == 0)
            return each;
    return P_NONE;
}

static bool complain(const char *format, const signature *accepted, PyObject *name)
{
    PyErr_Format(PyExc_TypeError, format, accepted->name, name);
    return false;
}

static bool match_names(const signature *accepted, PyObject *const *values, PyObject *names, uint32_t *seen,
                        PyObject *given[PARAMETER_COUNT])
{
    uint32_t allowed = accepted->by_name;
    for (const parameter *each = accepted->positional; *each; each++)
        allowed |= BIT(*each);
    for (Py_ssize_t i = 0, count = PyTuple_Size(names); i < count; i++) {
        PyObject *name = PyTuple_GetItem(names, i);
        parameter which = find(name);
        if (!(allowed & BIT(which)))
            return complain("%s() got an unexpected keyword argument %R", accepted, name);
        if (*seen & BIT(which))
            return complain("%s() got multiple values for argument %R", accepted, name);
        *seen |= BIT(which);
        given[which] = values[i] == Py_None ? NULL : values[i];
    }
    return true;
}

bool parameters_match(const signature *accepted, PyObject *const *values, Py_ssize_t count, PyObject *names,
                      PyObject *given[PARAMETER_COUNT])
{
    uint32_t seen = 0;
    memset(given, 0, sizeof(PyObject *[PARAMETER_COUNT]));
    for (Py_ssize_t i = 0; i < count; i++) {
        parameter which = accepted->positional[i];
        if (!which) {
            PyErr_Format(PyExc_TypeError, "%s() takes at most %zd positional arguments (%zd given)",
                         accepted->name, i, count);
            return false;
        }
        seen |= BIT(which);
        given[which] = values[i] == Py_None ? NULL : values[i];
    }
    if (names && !match_names(accepted, values + count, names, &seen, given))
        return false;
    for (Py_ssize_t i = count; i < accepted->required; i++)
        if (!(seen & BIT(accepted->positional[i])))
            return complain("%s() is missing its argument %R", accepted, interned[accepted->positional[i]]);
    return true;
}

bool parameters_require(PyObject *const given[PARAMETER_COUNT], uint32_t needed)
{
    for (; needed; needed &= needed - 1)
        if (!given[__builtin_ctz(needed)])
            return refuse("%s is None, but this rank needs it", parameter_names[__builtin_ctz(needed)]);
    return true;
}
