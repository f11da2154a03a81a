/* Hands one block of shared memory from member 0, the host, to the other members on its machine, and gives
 * all one verdict. They meet on a Unix socket whose name follows from a secret that they already share.
 *
 *   host:  CHALLENGE            GRANT + memfd              VERDICT, once all have reported or one failed
 *   guest:            HELLO                      REPORT
 *
 * HELLO and GRANT each prove the secret. Start-up, hocket_split and hocket_alloc all use this. */
#ifndef HK_MEETING_H
#define HK_MEETING_H

#include "base/clock.h"
#include "base/secret.h"

/* What a wait outside any communicator needs in order to end. */
typedef struct hk_errand {
    const char *call; /* for messages: "hocket_init" */
    hk_time timeout;
    /* Fails if any rank has failed, or if `rank`, unless that is negative, is known to be gone. This is how
     * a member hears of those that never reach the socket. */
    hocket_status (*check)(void *context, int rank);
    void *check_context;
    int (*interrupt)(void *context);
    void *interrupt_context;
    uint64_t call_number; /* 0 if it has none */
} hk_errand;

typedef struct hk_meeting {
    hk_errand errand;
    hk_digest secret;
    int member, count;
    const int *ranks; /* what messages and `check` call each member */
    const int *pids;  /* by member; NULL if they are known only once they come */
    const char *memory_name;
    size_t memory_bytes;
    /* Maps the memory, and does all that must be done before any member goes on. */
    hocket_status (*attach)(void *context, int memory);
    void *attach_context;
} hk_meeting;

hocket_status hk_meet(const hk_meeting *meeting);

#endif
