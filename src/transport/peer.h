/* What every rank knows of every other. */
#ifndef HK_PEER_H
#define HK_PEER_H

#include "rendezvous/network.h"

typedef enum hk_fate {
    HK_PRESENT,
    HK_LEFT,
    HK_DEAD,
    HK_UNREACHABLE, /* which from afar may be either of the two above */
} hk_fate;

typedef struct hk_peer {
    uint64_t network; /* equal within one network namespace */
    uint64_t place;   /* equal where ranks may share memory */
    uint64_t process; /* unlike the pid, it differs between containers */
    int32_t pid;
    char host[68];
    hk_endpoint endpoint;
} hk_peer;

/* What a message says of itself, by mail and over TCP alike. */
typedef struct hk_envelope {
    uint8_t kind, dtype;
    uint8_t internal; /* part of a collective, and so invisible to the user's receives */
    int32_t tag;
    uint64_t count;
} hk_envelope;

#endif
