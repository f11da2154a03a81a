#include "membership.h"

#include "reaper.h"

#include <stdlib.h>

static membership all = {.previous = &all, .next = &all};

/* Peers then see a rank that left, and sends that finished early are still delivered. This runs after every
 * atexit handler, so those may still communicate. */
static void close_all(void)
{
    reaper_stop();
    for (membership *each = all.next; each != &all; each = each->next)
        hocket_close(each->comm);
}

bool membership_init(void)
{
    return Py_AtExit(close_all) == 0 || fail(HOCKET_ERR_SYSTEM, "Python has no room for an exit function");
}

static void destroy(hocket_comm *comm)
{
    PyThreadState *thread = PyEval_SaveThread();
    hocket_destroy(comm);
    PyEval_RestoreThread(thread);
}

PyObject *membership_adopt(PyTypeObject *type, hocket_status status, hocket_comm *comm)
{
    if (!succeeded(status)) {
        destroy(comm);
        return NULL;
    }
    if (!comm)
        return Py_NewRef(Py_None);
    membership *member = malloc(sizeof *member);
    communicator *self = member ? (communicator *)PyType_GenericAlloc(type, 0) : NULL;
    if (!self) {
        free(member);
        destroy(comm);
        return PyErr_NoMemory();
    }
    *member = (membership){.previous = &all,
                           .next = all.next,
                           .comm = comm,
                           .rank = hocket_rank(comm),
                           .size = hocket_size(comm)};
    all.next->previous = member;
    all.next = member;
    self->member = member;
    return &self->base;
}

bool membership_hold(membership *self)
{
    if (self->closed)
        return fail(HOCKET_ERR_ABORTED, "the communicator is closed");
    self->holds++;
    return true;
}

void membership_release(membership *self)
{
    if (--self->holds || !self->closed)
        return;
    hocket_comm *comm = self->comm;
    self->comm = NULL;
    destroy(comm);
}

void membership_close(membership *self)
{
    if (self->closed)
        return;
    self->closed = true;
    self->holds++;
    PyThreadState *thread = PyEval_SaveThread();
    hocket_close(self->comm);
    PyEval_RestoreThread(thread);
    membership_release(self);
}

void membership_deallocate(communicator *self)
{
    PyTypeObject *type = Py_TYPE(&self->base);
    membership *member = self->member;
    membership_close(member);
    member->previous->next = member->next;
    member->next->previous = member->previous;
    free(member);
    ((freefunc)PyType_GetSlot(type, Py_tp_free))(self);
    Py_DECREF(type);
}
