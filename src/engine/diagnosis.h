/* Puts into words why a request stalls: the ranks at the root of its chains of waits, or their cycle. */
#ifndef HK_DIAGNOSIS_H
#define HK_DIAGNOSIS_H

#include "engine/probes.h"

void hk_diagnosis_warn(hocket_comm *comm, const hocket_request *request, const hk_awaited *awaited,
                       hk_time now);
/* Fails the communicator with TIMEOUT or DEADLOCK. */
void hk_diagnosis_fail(hocket_comm *comm, const hocket_request *request, const hk_awaited *awaited,
                       hk_time now);
/* Once a rank in another group has given up on the cycle that this request was seen in, the cycle is gone but
 * is still the cause. Fails the communicator with it, and returns true, if there was one. */
bool hk_diagnosis_fail_for_past_cycle(hocket_comm *comm, const hocket_request *request);

/* A process's rank in this communicator, or -1 if it has none or several. */
int hk_diagnosis_rank_of(const hocket_comm *comm, uint64_t process);

#endif
