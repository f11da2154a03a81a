/* The server of a tcp:// store: a table of keys, and a thread that answers for it. */
#ifndef HK_STORE_TCP_SERVER_H
#define HK_STORE_TCP_SERVER_H

#include "rendezvous/store_tcp_wire.h"

typedef struct hk_store_server hk_store_server;

/* Takes over the listener, even if it fails. */
hocket_status hk_store_server_start(int listener, hk_digest job, hk_digest secret, size_t most_keys,
                                    hk_store_server **server);
/* For the process that runs it, which needs no connection. */
void hk_store_server_answer(hk_store_server *server, const hk_store_query *query, hk_store_answer *answer);
/* The errno for which it has stopped serving, or 0. It then answers HK_STORE_FULL. */
int hk_store_server_fault(const hk_store_server *server);
void hk_store_server_stop(hk_store_server *server);

#endif
