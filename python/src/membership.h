/* This process's place in one communicator, and when it may be given up. All is guarded by the GIL. */
#ifndef BINDING_MEMBERSHIP_H
#define BINDING_MEMBERSHIP_H

#include "errors.h"

/* Outside Python's heap, since those that are still open are closed after the interpreter has gone. */
typedef struct membership {
    struct membership *previous, *next;
    hocket_comm *comm; /* NULL once it is destroyed */
    int rank, size;
    int holds; /* by running calls and by allocations */
    bool closed;
} membership;

typedef struct communicator {
    PyObject base;
    membership *member;
} communicator;

bool membership_init(void);

/* An instance of `type` for the result of a call that makes a communicator, or None if that made none. */
PyObject *membership_adopt(PyTypeObject *type, hocket_status status, hocket_comm *comm);
void membership_deallocate(communicator *self);

/* Keeps `comm` from being destroyed. Raises an exception if the communicator is closed. */
bool membership_hold(membership *self);
void membership_release(membership *self);
void membership_close(membership *self);

#endif
