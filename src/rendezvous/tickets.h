/* Hands out ranks in order of joining, through one key that is only changed with the store's `replace`.
 *
 * The first to come begins a draw and is rank 0. The draw's random name goes into all other keys of the
 * start. A draw that is full, or whose rank 0 has died, is replaced by whoever comes next. */
#ifndef HK_TICKETS_H
#define HK_TICKETS_H

#include "rendezvous/directory.h"

/* All zero if ranks were not handed out. */
typedef struct hk_tickets {
    hk_meeting_store *store; /* NULL once the draw is over */
    char key[HK_STORE_KEY_BYTES];
    hk_token draw;
    int size;
    bool leads;
    int beacon; /* of rank 0: a socket that shows ranks on its host that it lives */
    hk_time next_beat;
} hk_tickets;

/* Makes the directory's keys those of the draw. */
hocket_status hk_tickets_take(hk_tickets *tickets, hk_directory *directory, const hk_store_request *request,
                              int *rank);
/* Rank 0 shows ranks on other hosts that it lives. To be called often. */
hocket_status hk_tickets_keep_alive(hk_tickets *tickets);
/* All have arrived. */
void hk_tickets_finish(hk_tickets *tickets);
/* The start has failed, so nobody else may join this draw. */
void hk_tickets_cancel(hk_tickets *tickets);

#endif
