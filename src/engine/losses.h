/* Fails the communicator when a rank that a request still needs is gone. */
#ifndef HK_LOSSES_H
#define HK_LOSSES_H

#include "engine/watch.h"

void hk_losses_look(hocket_comm *comm, hk_time now);
/* The same for one rank. `need` says what it is needed for. */
void hk_losses_require(hocket_comm *comm, int peer, const char *need);

/* Across hosts: looks for a death among this rank's links and neighbours, adds what a peer has told, and
 * returns all that is known. */
hk_death hk_losses_hear(hocket_comm *comm, hk_death told);

#endif
