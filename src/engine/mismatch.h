/* Explains calls that do not fit together, and fails the communicator. */
#ifndef HK_MISMATCH_H
#define HK_MISMATCH_H

#include "engine/census.h"
#include "engine/request.h"

/* Whether a tally of all ranks leaves out any that differ from the majority. */
__attribute__((cold)) bool hk_mismatch_needs_census(const hk_tally *tally, int size);
/* For a tally that holds several variants, or else quarrels. It is of the ranks that `census` shows, or of
 * all if that is NULL. */
__attribute__((cold)) void hk_mismatch_of_tally(hocket_comm *comm, const hocket_request *request,
                                                hk_tally *tally, const hk_census *census);
/* On one host: all ranks have posted the first step of `request`, and none will go further. */
__attribute__((cold)) void hk_mismatch_of_posts(hocket_comm *comm, const hocket_request *request);
__attribute__((cold)) void hk_mismatch_of_message(hocket_comm *comm, const hocket_request *receive,
                                                  int sender, hk_envelope envelope);

#endif
