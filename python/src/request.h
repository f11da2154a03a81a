/* hocket.Request: a call in flight. */
#ifndef BINDING_REQUEST_H
#define BINDING_REQUEST_H

#include "call.h"
#include "reaper.h"

/* Apart from its Request, since the library writes to it and the Request may be dropped first. */
typedef struct flight {
    reaper_job job;
    enum { FLYING, LANDING, LANDED } stage; /* LANDING: one thread is copying the output */
    bool started;                           /* the library has accepted the call */
    hocket_request *handle;                 /* NULL once it is freed */
    int waiters;                            /* threads that are using the handle */
    PyObject *communicator;                 /* must not be collected, and so closed, under the call */
    PyObject *failure;
    PyObject *callbacks; /* a list, or NULL */
    PyObject *watched;   /* the Request, held for as long as the reaper has the job */
    call call;
} flight;

extern PyTypeObject *request_type;
extern PyType_Spec request_spec;

/* A Request whose call the caller must prepare, and may then start with `handle` as its opts.request. */
PyObject *request_new(PyObject *communicator, flight **state);
/* A list of the Requests of a communicator's unfinished collectives that no thread waits for. */
PyObject *request_list_unattended(PyObject *communicator, PyObject *unused);

#endif
