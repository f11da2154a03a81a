/* What the files of the exchange share. One thread runs it, in turns: poll, then serve what is ready. */
#ifndef HK_EXCHANGE_PARTS_H
#define HK_EXCHANGE_PARTS_H

#include "base/error.h"
#include "rendezvous/directory.h"
#include "rendezvous/exchange.h"
#include "rendezvous/greeting.h"
#include "rendezvous/tickets.h"

#include <poll.h>

enum { HK_MOST_RECORD_BYTES = 512 };

typedef enum hk_partner_role {
    HK_PARTNER_OWN_ROOT,
    HK_PARTNER_SERVED,    /* a rank of this root's group */
    HK_PARTNER_NEIGHBOUR, /* another root; the higher rank calls the lower */
    /* No allgather needs these two. */
    HK_PARTNER_ARBITER, /* rank 0, called if this rank may be looking for roots that the others do not have */
    HK_PARTNER_RIVAL,   /* another process that claims to be this root, called to be told so */
} hk_partner_role;

typedef enum hk_partner_stage {
    HK_PARTNER_ABSENT,
    HK_PARTNER_GREETED,
    HK_PARTNER_JOINED,
    HK_PARTNER_GONE
} hk_partner_stage;

/* One address of a root. The first attempt to bring that root's challenge wins. */
typedef struct hk_attempt {
    hk_frame_stream stream;
    hk_address address;
    int error; /* of the last try, or 0 */
} hk_attempt;

/* The search for a root. */
typedef struct hk_approach {
    hk_root_record record;
    bool found, left_note;
    bool challenged; /* so it was alive, and if it stops answering it is lost */
    hk_time began, next_look, next_dial;
    int attempt_count, dialled;
    hk_attempt attempts[HK_MOST_ADDRESSES];
    hk_digest expected_proof;
    char last_outcome[512]; /* of trying the addresses in a record that is gone */
} hk_approach;

typedef struct hk_partner {
    int rank, pid;
    char host[72];
    hk_partner_role role;
    hk_partner_stage stage;
    hk_approach *approach; /* NULL if it calls us */
    hk_frame_stream stream;
    hk_digest mask;
    hk_frame *records[2]; /* not used yet, oldest first: it may be one allgather ahead */
    bool needed;          /* this rank waits for its records */
    bool silent;          /* it has not answered a ping */
} hk_partner;

/* A connection that has yet to prove the secret. */
typedef struct hk_stranger {
    hk_frame_stream stream;
    hk_token nonce;
    hk_time since;
} hk_stranger;

typedef struct hk_listener {
    int socket;
    bool ready;
} hk_listener;

/* Where a root lets ranks in, until all of the job have arrived. */
typedef struct hk_door {
    hk_root_record record;
    hk_token replaced; /* the name in the record that was in the store before */
    bool published;
    hk_listener local, tcp;
    hk_time next_look, paused_until;
    int arrivals, bad_secrets;
    int stranger_count, most_strangers;
    hk_stranger *strangers;
} hk_door;

typedef struct hk_impatience {
    int64_t allgathers; /* that the impatient rank had finished */
    hk_time timeout;
} hk_impatience;

/* The times of one allgather. HK_FOREVER stands for one that is not due. */
typedef struct hk_patience {
    hk_time began, warn_at, judge_at, give_up_at;
    bool pinged;
    hk_time expired; /* the timeout that has passed on some rank, or 0 */
} hk_patience;

struct hk_exchange {
    const hk_settings *settings;
    hocket_config config;
    hk_store_request store_request;
    hk_directory directory;
    hk_tickets tickets;
    hk_topology topology;
    hk_greeting self; /* this rank, as a HELLO gives it */
    bool is_root;
    hk_door door;
    int partner_count; /* the served ranks come first, in order */
    hk_partner *partners;
    hk_endpoint own_addresses;

    struct pollfd *polled;
    bool **ready_flags;
    hk_time stopped; /* how long the process has been stopped in all */
    hk_time next_hook;
    hk_patience patience;

    int64_t allgathers;
    hk_digest seed; /* the greatest that any root drew */
    hocket_status status;
    hk_failure failure; /* the first */
};

/* ---- exchange_turn.c ---- */

/* A clock that stands still while the process is stopped. */
hk_time hk_exchange_now(const hk_exchange *exchange);
/* How long to wait before asking the store again, or trying a socket again. */
hk_time hk_exchange_backoff(hk_time waited, hk_time longest);
/* Polls until `until` at the latest, serves what is ready, and returns false if the hook interrupts. */
bool hk_exchange_turn(hk_exchange *exchange, hk_time until);

/* ---- exchange_partner.c ---- */

hk_partner *hk_partner_add(hk_exchange *exchange, int rank, hk_partner_role role, bool called_by_us);
/* Of those that allgathers need; NULL if it is none. */
hk_partner *hk_partner_find(hk_exchange *exchange, int rank);
bool hk_partner_is_awaited(const hk_partner *partner);
void hk_partner_join(hk_exchange *exchange, hk_partner *partner, const char *host, int pid);
void hk_partner_send(hk_exchange *exchange, hk_partner *partner, hk_frame_type type, const void *body,
                     size_t length);
void hk_partner_send_seed(hk_exchange *exchange, hk_partner *partner);
void hk_partner_serve(hk_exchange *exchange, hk_partner *partner);
void hk_partner_drop(hk_partner *partner);

/* ---- exchange_approach.c ---- */

/* Returns when it next has something to do. */
hk_time hk_approach_advance(hk_exchange *exchange, hk_partner *root);
void hk_approach_take_answer(hk_exchange *exchange, hk_partner *root, const hk_frame *answer);
/* It has taken the connection, so it was there, and says nothing. */
bool hk_approach_is_unanswered(const hk_exchange *exchange, const hk_partner *root);
/* Why any other root has not answered, as words to follow its name. */
void hk_approach_explain(const hk_exchange *exchange, const hk_partner *root, hk_text *text);
void hk_approach_stop(hk_approach *approach);

/* ---- exchange_door.c and exchange_admission.c ---- */

hocket_status hk_door_open(hk_exchange *exchange);
hocket_status hk_door_open_tcp(hk_exchange *exchange);
/* Returns when it next has something to do. */
hk_time hk_door_advance(hk_exchange *exchange);
void hk_door_close(hk_exchange *exchange);
void hk_door_admit(hk_exchange *exchange, hk_listener *listener);
void hk_door_serve_strangers(hk_exchange *exchange);

/* ---- exchange_failure.c ---- */

/* Takes this thread's failure as that of the exchange, unless that has one, and tells all partners. One that
 * blames no rank is blamed on this one. Does nothing for HOCKET_OK. */
void hk_exchange_fail(hk_exchange *exchange, hocket_status status);
/* Adds "rank 2 (host a, pid 70)", as far as those are known. */
void hk_exchange_name(hk_text *text, int rank, const char *host, int pid);
/* Puts "rank 2 (host, pid) " before this thread's failure, and blames that rank. */
hocket_status hk_exchange_blame(int rank, const char *host, int pid);
void hk_exchange_fail_partner(hk_exchange *exchange, hk_partner *partner, hocket_status status,
                              const char *words);
/* Stays for a moment after a failure, to tell ranks that are still on their way. */
void hk_exchange_linger(hk_exchange *exchange);

/* ---- exchange_wait.c ---- */

void hk_patience_start(hk_exchange *exchange);
void hk_patience_lose(hk_exchange *exchange, hk_impatience impatience);
/* Between allgathers, where another wait has the deadline but may not see who holds it up. */
void hk_patience_check_between(hk_exchange *exchange);
/* Until no partner is awaited. Returns false once the exchange has failed. */
bool hk_exchange_wait(hk_exchange *exchange);

#endif
