/* Fails the communicator when a rank that a request still needs is gone. */
#ifndef HK_LOSSES_H
#define HK_LOSSES_H

#include "engine/request.h"

void hk_losses_look(hocket_comm *comm, hk_time now);
/* The same for one rank. `need` says what it is needed for. */
void hk_losses_require(hocket_comm *comm, int peer, const char *need);

#endif
