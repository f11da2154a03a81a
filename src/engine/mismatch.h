/* Explains calls that do not fit together, and fails the communicator. */
#ifndef HK_MISMATCH_H
#define HK_MISMATCH_H

#include "engine/request.h"
#include "transport/mail.h"

/* All ranks have posted the first step of `request`, and none will go further. */
__attribute__((cold)) void hk_mismatch_of_calls(hocket_comm *comm, const hocket_request *request);
__attribute__((cold)) void hk_mismatch_of_pieces(hocket_comm *comm, const hocket_request *request);
__attribute__((cold)) void hk_mismatch_of_message(hocket_comm *comm, const hocket_request *receive,
                                                  int sender, hk_envelope envelope);

#endif
