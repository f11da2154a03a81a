/* What start-up calls in Python: a store or an allgather to meet through, and an interrupt hook. */
#ifndef BINDING_STORE_H
#define BINDING_STORE_H

#include "errors.h"

/* Starts from zero, and lasts until hocket_init returns. */
typedef struct python_store {
    hocket_store callbacks;
    PyObject *store, *allgather, *interrupt; /* borrowed */
    int size;
    bool busy;        /* in `interrupt`, which may itself wait on another communicator */
    PyObject *raised; /* the first exception of a callback */
} python_store;

/* `store` may be a URL, an object, or absent. config->size must be read already. */
bool store_attach(python_store *self, PyObject *store, PyObject *allgather, hocket_config *config);
/* Whether `interrupt` asks for start-up to end, or has raised an exception. */
bool store_interrupted(python_store *self);
/* If a callback raised an exception that matters, raises the failure with that as its cause. */
void store_report(python_store *self, hocket_status status);

#endif
