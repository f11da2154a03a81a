/* The process's one service thread. It lives while any communicator does. It drives requests that nobody
 * waits for, answers peers' probes and calls, and holds the locks whose release tells peers that this process
 * died. */
#ifndef HK_SERVICE_H
#define HK_SERVICE_H

#include "engine/comm.h"

hocket_status hk_service_acquire(hk_service **service);
/* Returns once the thread serves `comm`, whose memory is mapped. */
hocket_status hk_service_attach(hocket_comm *comm);
/* For a closed communicator: undoes both of the above. */
void hk_service_release(hocket_comm *comm);
/* Has the thread close every communicator, and does not wait for that. */
void hk_service_close_all(void);

int hk_service_socket(const hk_service *service);
const hk_token *hk_service_name(const hk_service *service);

/* Says that a request was left unfinished. The thread looks within a millisecond, or at once if `urgent`.
 * A caller that waits soon after it starts a call thus pays for no system call. */
void hk_service_notify(hk_service *service, bool urgent);

#endif
