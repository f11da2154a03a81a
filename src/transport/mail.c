#include "transport/mail.h"

#include "base/copy.h"

enum { NO_BLOCK = 255, SMALL_POOL_BYTES = HK_SMALL_BLOCKS * HK_SMALL_BLOCK_BYTES };

_Static_assert(sizeof(hk_letter) == HK_LINE, "a letter is one line");
_Static_assert(sizeof(hk_mailbox) == HK_MAILBOX_BYTES, "the layout leaves this much room");
_Static_assert(SMALL_POOL_BYTES + HK_LARGE_BLOCKS * HK_BLOCK_BYTES == HK_MAIL_POOL_BYTES,
               "blocks fill the pool");

static char *pool_of(const hk_shm *shm, int rank)
{
    return shm->mail + (size_t)rank * shm->mail_stride;
}

static hk_mailbox *mailbox(const hk_shm *shm, int from, int to)
{
    return (hk_mailbox *)(pool_of(shm, from) + HK_MAIL_POOL_BYTES) + to;
}

static char *block_of(const hk_shm *shm, int rank, size_t block)
{
    return pool_of(shm, rank) + (block < HK_SMALL_BLOCKS
                                     ? block * HK_SMALL_BLOCK_BYTES
                                     : SMALL_POOL_BYTES + (block - HK_SMALL_BLOCKS) * HK_BLOCK_BYTES);
}

static void release(hk_mail *mail, uint8_t *block)
{
    hk_block_stack *stack = *block < HK_SMALL_BLOCKS ? &mail->small : &mail->large;
    if (*block != NO_BLOCK)
        stack->blocks[stack->count++] = *block;
    *block = NO_BLOCK;
}

void hk_mail_init(hk_mail *mail, hk_shm *shm)
{
    mail->shm = shm;
    for (int block = HK_SMALL_BLOCKS + HK_LARGE_BLOCKS - 1; block >= 0; block--)
        release(mail, &(uint8_t){(uint8_t)block});
}

uint32_t hk_mail_unread(hk_mail *mail, int peer)
{
    hk_route *route = &mail->routes[peer];
    if (route->reclaimed == route->sent)
        return 0;
    uint32_t taken =
        atomic_load_explicit(&mailbox(mail->shm, mail->shm->rank, peer)->taken, memory_order_acquire);
    while (route->reclaimed != taken && route->reclaimed != route->sent)
        release(mail, &route->blocks[route->reclaimed++ % HK_RING_LETTERS]);
    return route->sent - route->reclaimed;
}

void hk_mail_forget(hk_mail *mail, int peer)
{
    hk_route *route = &mail->routes[peer];
    for (uint32_t letter = route->reclaimed; letter != route->sent; letter++)
        release(mail, &route->blocks[letter % HK_RING_LETTERS]);
}

static unsigned take_block(hk_mail *mail, int peer, size_t bytes)
{
    hk_block_stack *stack = bytes <= HK_SMALL_BLOCK_BYTES ? &mail->small : &mail->large;
    /* Worth a cache miss: it keeps a long transfer within the few blocks that are still in the cache. */
    if (stack == &mail->large)
        hk_mail_unread(mail, peer);
    for (int other = 0; !stack->count && other < mail->shm->size; other++)
        hk_mail_unread(mail, other);
    return stack->count ? stack->blocks[--stack->count] : NO_BLOCK;
}

bool hk_mail_send(hk_mail *mail, int peer, hk_envelope envelope, uint64_t id, const void *payload,
                  size_t bytes)
{
    hk_shm *shm = mail->shm;
    hk_route *route = &mail->routes[peer];
    if (route->sent - route->reclaimed == HK_RING_LETTERS && hk_mail_unread(mail, peer) == HK_RING_LETTERS)
        return false;
    unsigned block = NO_BLOCK;
    if (bytes > HK_INLINE_BYTES && (block = take_block(mail, peer, bytes)) == NO_BLOCK)
        return false;

    hk_letter *letter = &mailbox(shm, shm->rank, peer)->letters[route->sent % HK_RING_LETTERS];
    if (bytes)
        hk_copy(block == NO_BLOCK ? letter->data : block_of(shm, shm->rank, block), payload, bytes);
    letter->bytes = (uint32_t)bytes;
    letter->block = block;
    letter->envelope = envelope;
    letter->id = id;
    route->blocks[route->sent % HK_RING_LETTERS] = (uint8_t)block;
    atomic_store_explicit(&letter->stamp, ++route->sent, memory_order_release);
    if (route->sent == 1)
        atomic_store_explicit(&shm->desks[shm->rank].has_written_to[peer], 1, memory_order_release);
    return true;
}

const hk_letter *hk_mail_peek(hk_mail *mail, int peer)
{
    const hk_shm *shm = mail->shm;
    hk_route *route = &mail->routes[peer];
    /* Looking into a mailbox that was never used would allocate its page. */
    if (!route->heard_from) {
        if (!atomic_load_explicit(&shm->desks[peer].has_written_to[shm->rank], memory_order_acquire))
            return NULL;
        route->heard_from = true;
    }
    const hk_letter *letter = &mailbox(shm, peer, shm->rank)->letters[route->taken % HK_RING_LETTERS];
    return atomic_load_explicit(&letter->stamp, memory_order_acquire) == route->taken + 1 ? letter : NULL;
}

const char *hk_mail_payload(const hk_mail *mail, int peer, const hk_letter *letter, size_t bytes,
                            unsigned block)
{
    if (bytes <= HK_INLINE_BYTES)
        return letter->data;
    if (block >= HK_SMALL_BLOCKS + HK_LARGE_BLOCKS ||
        bytes > (size_t)(block < HK_SMALL_BLOCKS ? HK_SMALL_BLOCK_BYTES : HK_BLOCK_BYTES))
        return NULL;
    return block_of(mail->shm, peer, block);
}

void hk_mail_take(hk_mail *mail, int peer)
{
    atomic_store_explicit(&mailbox(mail->shm, peer, mail->shm->rank)->taken, ++mail->routes[peer].taken,
                          memory_order_release);
}

void hk_mail_add_credit(hk_mail *mail, int peer, uint64_t amount)
{
    _Atomic uint64_t *credit = &mailbox(mail->shm, peer, mail->shm->rank)->credit;
    atomic_store_explicit(credit, atomic_load_explicit(credit, memory_order_relaxed) + amount,
                          memory_order_relaxed);
}

uint64_t hk_mail_credit(const hk_mail *mail, int peer)
{
    return atomic_load_explicit(&mailbox(mail->shm, mail->shm->rank, peer)->credit, memory_order_relaxed);
}
