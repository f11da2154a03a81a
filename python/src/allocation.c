#include "allocation.h"

#include "parameters.h"
#include "values.h"

/* It holds the membership, so the memory outlives a close for as long as any array views it. */
typedef struct allocation {
    PyObject base;
    communicator *owner;
    void *memory;
    size_t bytes;
} allocation;

PyTypeObject *allocation_type;

static bool allocate(allocation *self, PyObject *const *values, Py_ssize_t count, PyObject *names)
{
    static const signature accepted = {"alloc", {P_COUNT, P_TIMEOUT, P_LABEL}, 1, 0};
    hocket_comm *comm = self->owner->member->comm;
    PyObject *given[PARAMETER_COUNT];
    hocket_opts opts = HOCKET_OPTS_INIT;
    if (!parameters_match(&accepted, values, count, names, given) ||
        !read_size("the size in bytes", given[P_COUNT], &self->bytes) ||
        !read_timeout(given[P_TIMEOUT], &opts.timeout) || !read_text("label", given[P_LABEL], &opts.label)) {
        refuse_collective(comm, accepted.name);
        return false;
    }
    PyThreadState *thread = PyEval_SaveThread();
    hocket_status status = hocket_alloc(comm, self->bytes, &self->memory, &opts);
    PyEval_RestoreThread(thread);
    return succeeded(status);
}

PyObject *allocation_new(communicator *owner, PyObject *const *values, Py_ssize_t count, PyObject *names)
{
    if (!membership_hold(owner->member))
        return NULL;
    allocation *self = (allocation *)PyType_GenericAlloc(allocation_type, 0);
    if (!self) {
        refuse_collective(owner->member->comm, "alloc");
        membership_release(owner->member);
        return NULL;
    }
    self->owner = (communicator *)Py_NewRef(&owner->base);
    if (!allocate(self, values, count, names))
        Py_CLEAR(self);
    return (PyObject *)self;
}

static int get_buffer(allocation *self, Py_buffer *view, int flags)
{
    return PyBuffer_FillInfo(view, &self->base, self->memory, (Py_ssize_t)self->bytes, false, flags);
}

static void deallocate(allocation *self)
{
    membership *member = self->owner->member;
    PyThreadState *thread = PyEval_SaveThread();
    hocket_free(member->comm, self->memory);
    PyEval_RestoreThread(thread);
    membership_release(member);
    Py_DECREF(self->owner);
    PyObject_Free(self);
    Py_DECREF(allocation_type);
}

PyType_Spec allocation_spec = {
    .name = "hocket._core.Allocation",
    .basicsize = sizeof(allocation),
    .flags = Py_TPFLAGS_IMMUTABLETYPE | Py_TPFLAGS_DISALLOW_INSTANTIATION,
    .slots = (PyType_Slot[]){{Py_bf_getbuffer, get_buffer}, {Py_tp_dealloc, deallocate}, {0, NULL}}};
