/* One connection to a tcp:// store carries a greeting, a query and an answer, each of a fixed size. */
#ifndef HK_STORE_TCP_WIRE_H
#define HK_STORE_TCP_WIRE_H

#include "base/secret.h"
#include "rendezvous/stores.h"

#define HK_STORE_MAGIC "hocket-store"

enum { HK_STORE_WIRE_VERSION = 1 };
enum { HK_STORE_SET, HK_STORE_GET, HK_STORE_REPLACE, HK_STORE_REMOVE };
enum { HK_STORE_NO, HK_STORE_YES, HK_STORE_FULL, HK_STORE_WRONG_SECRET };

typedef struct hk_store_preamble {
    char magic[sizeof HK_STORE_MAGIC];
    uint8_t version;
} hk_store_preamble;

typedef struct hk_store_greeting {
    hk_store_preamble preamble;
    hk_digest job;    /* keeps apart launchers' jobs that were led to the same port */
    hk_token server;  /* new for each server */
    uint8_t visit[8]; /* new for each connection */
} hk_store_greeting;

typedef struct hk_store_query {
    hk_store_preamble preamble;
    hk_token nonce;
    uint8_t operation;
    char key[HK_STORE_KEY_BYTES], expected[HK_STORE_VALUE_BYTES], value[HK_STORE_VALUE_BYTES];
    hk_digest proof;
} hk_store_query;

typedef struct hk_store_answer {
    uint8_t outcome;
    char value[HK_STORE_VALUE_BYTES];
    hk_digest proof;
} hk_store_answer;

/* Each proof covers all that was said before it, so none is of use on another connection. */
typedef struct hk_store_dialogue {
    hk_store_greeting greeting;
    hk_store_query query;
    hk_store_answer answer;
} hk_store_dialogue;

static inline hk_digest hk_store_prove(const hk_digest *secret, const hk_store_dialogue *dialogue,
                                       const hk_digest *proof)
{
    return hk_hmac(secret, sizeof *secret, dialogue, (size_t)((const char *)proof - (const char *)dialogue));
}

#endif
