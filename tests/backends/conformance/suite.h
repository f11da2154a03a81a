/* The suite that every back end must pass. A failed check ends the process with status 1. */
#ifndef CONFORMANCE_SUITE_H
#define CONFORMANCE_SUITE_H

#include "flight.h"

/* Runs the part of that name, or all for NULL, on the device that device_select chose. `comm` still works
 * afterwards. Returns false if there is no such part. */
bool conformance_run(hocket_comm *comm, const char *part);

void check_sizes(hocket_comm *comm, void *stream);
void check_roots(hocket_comm *comm, void *stream);
void check_reductions(hocket_comm *comm, void *stream);
void check_requests(hocket_comm *comm, void *stream);
void check_stream_order(hocket_comm *comm, void *stream);
void check_transfers(hocket_comm *comm, void *stream);
void check_batches(hocket_comm *comm, void *stream);
void check_matching(hocket_comm *comm, void *stream);
void check_splits(hocket_comm *comm, void *stream);
void check_refusals(hocket_comm *comm, void *stream);
void check_mismatches(hocket_comm *comm, void *stream);

/* One batch, in which every rank sends to every other and receives from it. */
void exchange_with_all(hocket_comm *comm, size_t bytes, way how, void *stream);

#endif
