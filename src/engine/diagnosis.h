/* Finds the rank at the root of a stall, by following who waits for whom within one communicator. */
#ifndef HK_DIAGNOSIS_H
#define HK_DIAGNOSIS_H

#include "engine/rank_set.h"
#include "engine/request.h"

/* In both, `awaited` holds the ranks that the request waits for; none means any rank. */
/* Keeps asking the ranks involved for a sign of life, so that a frozen one is known by the deadline. */
void hk_diagnosis_probe(hocket_comm *comm, const hocket_request *request, const hk_rank_set *awaited,
                        hk_time now);
/* Fails the communicator with TIMEOUT or DEADLOCK. */
void hk_diagnosis_fail(hocket_comm *comm, const hocket_request *request, const hk_rank_set *awaited,
                       hk_time now);

#endif
