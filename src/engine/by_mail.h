/* Moves sends and receives between ranks of one host. */
#ifndef HK_BY_MAIL_H
#define HK_BY_MAIL_H

#include "engine/request.h"

/* Reads a peer's letters and writes ours. Returns whether anything happened. */
bool hk_by_mail_serve(hocket_comm *comm, int peer, bool even_unexpected);

#endif
