/* One TCP connection, as frames in each direction. Nothing here blocks, and payloads are not copied on the
 * way out. transport/tcp.h makes the connections. */
#ifndef HK_LINK_H
#define HK_LINK_H

#include "base/clock.h"
#include "base/list.h"
#include "base/secret.h"
#include "transport/peer.h"

enum { HK_FRAME_MOST_BYTES = 1 << 20, HK_LINK_BUFFER_BYTES = 24 << 10 };

/* In the byte order of the host; every supported one is little-endian. A change needs a new
 * HK_EXCHANGE_VERSION, in rendezvous/greeting.h. */
typedef struct hk_frame {
    hk_envelope envelope;
    uint64_t id;
    uint64_t bytes; /* of the payload that follows */
} hk_frame;

typedef struct hk_outgoing {
    hk_list link;
    hk_frame frame;
    const char *payload;
    size_t written; /* of frame and payload together */
    bool owned;     /* the link made it, and frees it */
} hk_outgoing;

typedef struct hk_greeting {
    uint32_t magic, kind;
    int32_t from, to;
    hk_digest proof;
} hk_greeting;

typedef enum hk_link_state {
    HK_LINK_RESTING,  /* until `retry_at` */
    HK_LINK_DIALLING, /* with other addresses to try, until `retry_at` */
    HK_LINK_GREETING,
    HK_LINK_OPEN,
    HK_LINK_CLOSED,
} hk_link_state;

typedef struct hk_link {
    hk_list all; /* in hk_tcp.links */
    int peer, socket;
    hk_link_state state;
    hk_fate fate;
    int error; /* errno, if the peer is unreachable */

    int candidate, round;
    bool worth_another_round;
    hk_time retry_at;
    hk_greeting answer;
    size_t answer_bytes;

    hk_list queue, written; /* outgoing frames; the owner takes its own from `written` */
    bool last_frame_queued, shut;
    bool courier; /* the notice is worth dialling for */
    bool herald;  /* it is no link, and only tells the peer that it was left out */
    bool told;    /* a herald has reached the peer, so the rest of the queue does not matter */

    /* The payload of the last frame read goes to `destination`, or nowhere if that is NULL. */
    char *destination;
    size_t remaining;
    size_t start, end;
    char *buffer;
} hk_link;

/* `outgoing` and its payload must stay as they are until it turns up in `written`, or until hk_link_cut. */
void hk_link_queue(hk_link *link, hk_outgoing *outgoing);
/* Queues a copy. Returns false if there is no memory. */
bool hk_link_queue_copy(hk_link *link, hk_frame frame, const void *payload);
/* Writes what it can. After the last frame it ends its direction of the connection. Returns whether it wrote.
 */
bool hk_link_flush(hk_link *link);

/* One read, into the destination and then the buffer. Returns whether anything happened. */
bool hk_link_fill(hk_link *link);
/* The next frame, if its head has arrived. `payload` is NULL unless all of that has too. */
bool hk_link_peek(const hk_link *link, hk_frame *frame, const char **payload);
/* Moves past the frame that was peeked at, sending its payload to `destination`. */
void hk_link_take(hk_link *link, const hk_frame *frame, char *destination);

/* Lets go of all memory that is not the link's own, and keeps the stream whole. */
void hk_link_cut(hk_link *link);
/* `fate` stands unless one is known already. */
void hk_link_close(hk_link *link, hk_fate fate, int error);
/* Whether the peer's host has everything that was queued. */
bool hk_link_delivered(const hk_link *link);
/* Whether the peer's host takes what is sent, even if the process reads none of it. */
bool hk_link_is_acknowledged(const hk_link *link);

#endif
