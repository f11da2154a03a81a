/* Hands one block of shared memory from member 0, the host, to all others, and gives all one verdict.
 *
 *   host:  CHALLENGE            GRANT + memfd              VERDICT, once all have reported or one failed
 *   guest:            HELLO                      REPORT
 *
 * HELLO and GRANT each prove the secret. Start-up, hocket_split and hocket_alloc all use this. */
#ifndef HK_MEETING_H
#define HK_MEETING_H

#include "base/clock.h"
#include "rendezvous/venue.h"

typedef struct hk_meeting {
    const char *call; /* for messages: "hocket_init" */
    hk_venue *venue;
    int member, count;
    const int *ranks;  /* the rank that messages give to each member; NULL if that is its index */
    const char *terms; /* settings that all must share, as NAME=VALUE lines */
    const char *memory_name;
    size_t memory_bytes;
    hk_time timeout;

    void *context;
    /* Maps the memory, and does all that must be done before any member goes on. */
    hocket_status (*attach)(void *context, int memory);
    /* Optional: fails if a member that has not connected yet is known never to come. */
    hocket_status (*check_absent)(void *context, int member);
    int (*interrupt)(void *context);
    void *interrupt_context;
} hk_meeting;

hocket_status hk_meet(const hk_meeting *meeting);

#endif
