#include "span.h"

#include "parameters.h"
#include "values.h"

#include <string.h>

PyTypeObject *span_type;

static bool count_elements(layout *where, const int64_t *shape)
{
    size_t bytes;
    bool overflow = false;
    if (shape)
        where->count = 1;
    for (int axis = 0; shape && axis < where->axes; axis++)
        overflow |= shape[axis] < 0 || __builtin_mul_overflow(where->count, shape[axis], &where->count);
    if (overflow || __builtin_mul_overflow(where->count, where->item_bytes, &bytes) || bytes > PY_SSIZE_T_MAX)
        return refuse("the array would overflow the address space");
    return where->start || !bytes || refuse("the array has %zu elements, but no memory", where->count);
}

PyObject *span_new(layout where, const int64_t *shape, const int64_t *strides, PyObject *owner)
{
    where.item_bytes = hocket_dtype_size(where.dtype);
    if (!count_elements(&where, shape))
        return NULL;
    Py_ssize_t *axes = NULL;
    if (shape && strides) {
        if (!(axes = PyMem_Calloc(2 * (size_t)where.axes, sizeof *axes)))
            return PyErr_NoMemory();
        for (int axis = 0; axis < where.axes; axis++) {
            axes[axis] = shape[axis];
            axes[where.axes + axis] = (Py_ssize_t)((size_t)strides[axis] * where.item_bytes);
        }
        where.shape = axes;
        where.strides = axes + where.axes;
    }
    span *self = PyObject_GC_New(span, span_type);
    if (!self) {
        PyMem_Free(axes);
        return NULL;
    }
    self->layout = where;
    self->owner = Py_XNewRef(owner);
    self->axes = axes;
    PyObject_GC_Track(self);
    return &self->base;
}

/* Returns how many there are, or -1. */
static int read_axes(const char *name, PyObject *given, int64_t values[MOST_AXES])
{
    PyObject *items = read_items(name, given, "a sequence of integers");
    if (!items)
        return -1;
    Py_ssize_t count = PyTuple_Size(items);
    if (count > MOST_AXES)
        refuse("%s has %zd axes; an array has at most %d", name, count, MOST_AXES);
    for (Py_ssize_t axis = 0; axis < count && !PyErr_Occurred(); axis++)
        values[axis] = PyLong_AsLongLong(PyTuple_GetItem(items, axis));
    Py_DECREF(items);
    return PyErr_Occurred() ? -1 : (int)count;
}

static bool read_memory(PyObject *given, hocket_memory *memory)
{
    static const char *const names[] = {
        [HOCKET_MEMORY_HOST] = "host", [HOCKET_MEMORY_CUDA] = "cuda", [HOCKET_MEMORY_NPU] = "npu"};
    const char *name = NULL;
    if (!read_text("memory", given, &name))
        return false;
    for (*memory = HOCKET_MEMORY_HOST; *memory <= HOCKET_MEMORY_NPU; ++*memory)
        if (!name || strcmp(name, names[*memory]) == 0)
            return true;
    return refuse("memory is %R; it accepts host, cuda, npu", given);
}

static PyObject *with_axes(layout where, PyObject *const given[PARAMETER_COUNT])
{
    int64_t shape[MOST_AXES], strides[MOST_AXES];
    if (!is_given(given[P_SHAPE]) || !is_given(given[P_STRIDES]))
        return refuse("shape and strides must be given together"), NULL;
    where.axes = read_axes("shape", given[P_SHAPE], shape);
    int stride_count = where.axes < 0 ? -1 : read_axes("strides", given[P_STRIDES], strides);
    if (stride_count < 0)
        return NULL;
    if (stride_count != where.axes)
        return refuse("shape has %d axes, but strides has %d", where.axes, stride_count), NULL;
    span *self = (span *)span_new(where, shape, strides, given[P_OWNER]);
    if (self && self->layout.count != where.count) {
        refuse("count is %zu, but shape makes %zu elements", where.count, self->layout.count);
        Py_CLEAR(self);
    }
    return (PyObject *)self;
}

PyObject *span_from_address(PyObject *module, PyObject *const *values, Py_ssize_t count, PyObject *names)
{
    (void)module;
    static const signature accepted = {.name = "from_address",
                                       .positional = {P_ADDRESS, P_COUNT, P_DTYPE, P_OWNER},
                                       .required = 3,
                                       .by_name = BIT(P_SHAPE) | BIT(P_STRIDES) | BIT(P_READONLY) |
                                                  BIT(P_MEMORY) | BIT(P_DEVICE)};
    PyObject *given[PARAMETER_COUNT];
    layout where = {.device = HOCKET_UNSET};
    size_t address = 0;
    int read_only = 0;
    if (!parameters_match(&accepted, values, count, names, given) ||
        !parameters_require(given, BIT(P_ADDRESS) | BIT(P_COUNT) | BIT(P_DTYPE)) ||
        !read_size("address", given[P_ADDRESS], &address) ||
        !read_size("count", given[P_COUNT], &where.count) || !read_dtype(given[P_DTYPE], &where.dtype) ||
        (names && (!read_memory(given[P_MEMORY], &where.memory) ||
                   !read_int("device", given[P_DEVICE], &where.device) ||
                   !read_int("readonly", given[P_READONLY], &read_only))))
        return NULL;
    where.start = (char *)address; /* NOLINT(performance-no-int-to-ptr) */
    where.read_only = read_only;
    if (given[P_SHAPE] || given[P_STRIDES])
        return with_axes(where, given);
    return span_new(where, NULL, NULL, given[P_OWNER]);
}

static int traverse(span *self, visitproc visit, void *arg)
{
    Py_VISIT(Py_TYPE(&self->base));
    Py_VISIT(self->owner);
    return 0;
}

static void deallocate(span *self)
{
    PyObject_GC_UnTrack(self);
    Py_XDECREF(self->owner);
    PyMem_Free(self->axes);
    PyObject_GC_Del(self);
    Py_DECREF(span_type);
}

static PyObject *represent(span *self)
{
    return PyUnicode_FromFormat("<hocket.Span of %zu %s at %p>", self->layout.count,
                                hocket_dtype_name(self->layout.dtype), self->layout.start);
}

PyType_Spec span_spec = {
    .name = "hocket.Span",
    .basicsize = sizeof(span),
    .flags = Py_TPFLAGS_HAVE_GC | Py_TPFLAGS_IMMUTABLETYPE | Py_TPFLAGS_DISALLOW_INSTANTIATION,
    .slots = (PyType_Slot[]){{Py_tp_doc, "Memory that any call takes as an array. from_address makes one."},
                             {Py_tp_traverse, traverse},
                             {Py_tp_dealloc, deallocate},
                             {Py_tp_repr, represent},
                             {0, NULL}}};
