/* What the two sides of a meeting share. */
#ifndef HK_MEETING_WIRE_H
#define HK_MEETING_WIRE_H

#include "base/error.h"
#include "rendezvous/meeting.h"

enum { HK_WIRE_MAGIC = 0x6b636f68 };

/* A member that has not come may still be waiting for another rank in the step before the meeting. It gets
 * this long past the deadline to say so. */
#define HK_ABSENCE_GRACE (500 * HK_MILLISECOND)

typedef enum hk_wire_type {
    HK_WIRE_CHALLENGE = 1,
    HK_WIRE_HELLO,
    HK_WIRE_GRANT,
    HK_WIRE_REPORT,
    HK_WIRE_VERDICT,
    HK_WIRE_IMPATIENT, /* guest: my deadline has passed, so tell everyone who is missing */

} hk_wire_type;

typedef struct hk_wire_message {
    uint32_t magic, type;
    int32_t member, pid;
    int32_t waited_ms; /* of an IMPATIENT */
    hk_token nonce;
    hk_digest proof;
    hk_failure failure; /* of a REPORT or VERDICT; its status may be HOCKET_OK */
} hk_wire_message;

typedef enum hk_wire_result { HK_WIRE_GOT, HK_WIRE_NOTHING, HK_WIRE_CLOSED } hk_wire_result;

/* A status other than HOCKET_OK sends this thread's failure along. */
void hk_wire_start(hk_wire_message *message, hk_wire_type type, hocket_status status);
/* Anything that is not a whole message of ours counts as HK_WIRE_CLOSED. */
hk_wire_result hk_wire_receive(int socket, hk_wire_message *message, int *attached);
hk_token hk_meeting_socket_name(const hk_meeting *meeting);
hk_digest hk_wire_proof(const hk_meeting *meeting, hk_wire_type type, const hk_token *host_nonce,
                        const hk_token *guest_nonce);

/* Adds "rank 2 (host, pid)", and blames that rank. A `pid` of 0 is looked up. */
void hk_meeting_accuse(const hk_meeting *meeting, hk_text *text, int member, int pid);
/* Puts "rank 2 (host, pid) " and `words` before this thread's failure, and blames that rank. */
hocket_status hk_meeting_blame(const hk_meeting *meeting, int member, int pid, const char *words);
/* Blames this member for the failure that it has just had, unless that names a rank already. */
hocket_status hk_meeting_own_failure(const hk_meeting *meeting);
/* Asks the interrupt hook, and then the errand's check: about `member` too, unless that is negative. */
hocket_status hk_meeting_check(const hk_meeting *meeting, int member);

hocket_status hk_meet_as_host(const hk_meeting *meeting);
hocket_status hk_meet_as_guest(const hk_meeting *meeting);

#endif
