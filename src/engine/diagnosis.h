/* Finds the rank at the root of a stall, by following who waits for whom within one communicator. */
#ifndef HK_DIAGNOSIS_H
#define HK_DIAGNOSIS_H

#include "engine/request.h"

/* In each, `awaited` marks the ranks that the request waits for; none means any rank. */
void hk_diagnosis_name_awaited(const hocket_comm *comm, hk_text *text, const bool *awaited);
/* Keeps asking the ranks involved for a sign of life, so that a frozen one is known by the deadline. */
void hk_diagnosis_probe(hocket_comm *comm, const hocket_request *request, const bool *awaited, hk_time now);
/* Fails the communicator with TIMEOUT or DEADLOCK. */
void hk_diagnosis_fail(hocket_comm *comm, const hocket_request *request, const bool *awaited, hk_time now);

#endif
