/* Letters from one rank to another, in order. Each ordered pair has a small ring; a payload too big for a
 * letter goes in a block from the sender's pool, which all its peers share. */
#ifndef HK_MAIL_H
#define HK_MAIL_H

#include "transport/shm.h"

enum { HK_RING_LETTERS = 16, HK_BLOCK_BYTES = HOCKET_EAGER_BYTES };
enum { HK_SMALL_BLOCK_BYTES = 4096, HK_SMALL_BLOCKS = 128, HK_LARGE_BLOCKS = 24 };

typedef struct hk_letter {
    _Atomic uint32_t stamp;
    uint32_t bytes : 24, block : 8;
    hk_envelope envelope;
    uint64_t id;
    char data[HK_INLINE_BYTES];
} hk_letter;

typedef struct hk_mailbox {
    hk_letter letters[HK_RING_LETTERS];
    /* Written by the receiver. */
    _Alignas(HK_APART) _Atomic uint32_t taken;
    _Atomic uint64_t credit;
} hk_mailbox;

typedef struct hk_route {
    uint32_t sent, reclaimed, taken;
    uint8_t blocks[HK_RING_LETTERS];
    bool heard_from;
} hk_route;

typedef struct hk_block_stack {
    int count;
    uint8_t blocks[HK_SMALL_BLOCKS];
} hk_block_stack;

typedef struct hk_mail {
    hk_shm *shm;
    hk_route routes[HOCKET_MAX_HOST_RANKS];
    hk_block_stack small, large;
} hk_mail;

void hk_mail_init(hk_mail *mail, hk_shm *shm);

/* Sends up to HK_BLOCK_BYTES, or returns false if there is no room yet. The caller rings the doorbell. */
bool hk_mail_send(hk_mail *mail, int peer, hk_envelope envelope, uint64_t id, const void *payload,
                  size_t bytes);
/* The next letter from `peer`, or NULL. */
const hk_letter *hk_mail_peek(hk_mail *mail, int peer);
/* For a copy of the letter's `bytes` and `block`: NULL if they make no sense. */
const char *hk_mail_payload(const hk_mail *mail, int peer, const hk_letter *letter, size_t bytes,
                            unsigned block);
void hk_mail_take(hk_mail *mail, int peer);

/* How many letters `peer` has not taken yet. */
uint32_t hk_mail_unread(hk_mail *mail, int peer);
/* Takes back the blocks that a peer which is gone will never read. */
void hk_mail_forget(hk_mail *mail, int peer);

/* A running total that the receiver shows to the sender. */
void hk_mail_add_credit(hk_mail *mail, int peer, uint64_t amount);
uint64_t hk_mail_credit(const hk_mail *mail, int peer);

#endif
