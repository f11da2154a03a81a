/* Explains calls that do not fit together, and fails the communicator. */
#ifndef HK_MISMATCH_H
#define HK_MISMATCH_H

#include "engine/request.h"
#include "engine/tally.h"

/* For a tally of all ranks that holds several variants, or else quarrels. */
__attribute__((cold)) void hk_mismatch_of_tally(hocket_comm *comm, const hocket_request *request,
                                                hk_tally *tally);
/* On one host: all ranks have posted the first step of `request`, and none will go further. */
__attribute__((cold)) void hk_mismatch_of_posts(hocket_comm *comm, const hocket_request *request);
__attribute__((cold)) void hk_mismatch_of_message(hocket_comm *comm, const hocket_request *receive,
                                                  int sender, hk_envelope envelope);

#endif
