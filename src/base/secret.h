/* Random tokens, and HMAC-SHA-256 to prove a secret. Written here because the core links libc alone. */
#ifndef HK_SECRET_H
#define HK_SECRET_H

#include <hocket.h>
#include <stdbool.h>

enum { HK_DIGEST_BYTES = 32, HK_TOKEN_LETTERS = 32 };

typedef struct hk_digest {
    uint8_t bytes[HK_DIGEST_BYTES];
} hk_digest;

/* 128 bits as terminated hexadecimal text. */
typedef struct hk_token {
    char text[HK_TOKEN_LETTERS + 1];
} hk_token;

hocket_status hk_token_make(hk_token *token);
hk_token hk_token_from_digest(hk_digest digest);
bool hk_token_valid(const char *text);

hk_digest hk_hmac(const void *key, size_t key_bytes, const void *message, size_t message_bytes);
/* Takes the same time wherever the two differ. */
bool hk_digest_equal(const hk_digest *a, const hk_digest *b);

#endif
