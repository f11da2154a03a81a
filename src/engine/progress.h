/* Starts requests, moves them on, and waits for them. Whoever holds a communicator's lock may drive it. */
#ifndef HK_PROGRESS_H
#define HK_PROGRESS_H

#include "engine/request.h"

/* With the lock: a bounded amount of work on every request. Returns whether anything happened. */
bool hk_progress(hocket_comm *comm, int spins);
/* With the lock: lets other threads have it, if any are waiting. */
void hk_give_way(hocket_comm *comm);

/* A blocking call, whose request may be on the stack. */
hocket_status hk_run(hocket_request *request);
/* A heap request. It is freed if this fails. Without `handle`, it is also freed when it is done. */
hocket_status hk_start(hocket_request *request, hocket_request **handle);
/* Drives a heap request for up to `span`. With `done` NULL it also frees it. */
hocket_status hk_await(hocket_request *request, hk_time span, int *done);
/* Gives up a handle, as if hk_start had had none. Returns the communicator's status. */
hocket_status hk_detach(hocket_request *request);
/* With the lock, for a user: runs the callbacks that are due, and lets go of both. */
void hk_leave(hocket_comm *comm);
/* Runs the callback at once if the request is done. Returns false if it already has one. */
bool hk_set_callback(hocket_request *request, void (*callback)(void *, hocket_status), void *context);

/* These take the lock themselves, and run the callbacks that a failure makes due. */
/* As hk_comm_fail. */
hocket_status hk_fail_from_outside(hocket_comm *comm);
/* As hk_comm_status. */
hocket_status hk_status_from_outside(hocket_comm *comm);
/* The same for a thread in the meeting of a split or an alloc, which needs `peer` unless that is negative. */
hocket_status hk_status_from_meeting(hocket_comm *comm, int peer);

#endif
