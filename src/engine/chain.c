#include "engine/chain.h"

#include "base/types.h"
#include "transport/board.h"

#include <string.h>

_Static_assert(sizeof(hk_chain) <= HK_SMALL_BOARD_BYTES, "a chain fits on a board");

void hk_chain_start(hk_chain *chain)
{
    memset(chain, 0, offsetof(hk_chain, waits));
}

static bool is_same_wait(hk_wait one, hk_wait other)
{
    return one.group == other.group && one.rank == other.rank && one.in_collective == other.in_collective;
}

/* The chain has led back to `wait` if it is listed. A longer cycle is found by Brent's method: each wait that
 * makes the length a power of two becomes the landmark, and one of them meets itself again. */
static void close_at(hk_chain *chain, hk_wait wait)
{
    for (uint32_t i = 0; i < hk_chain_listed(chain) && !chain->closed; i++)
        if (is_same_wait(chain->waits[i], wait)) {
            chain->length = i;
            chain->closed = true;
        }
    if (chain->length >= HK_CHAIN_LISTED && is_same_wait(chain->landmark, wait))
        chain->closed = true;
    if (!chain->closed)
        return;
    /* What lay beyond must not make two copies of one cycle differ. */
    memset(&chain->root, 0, sizeof chain->root);
    chain->landmark = (hk_wait){0};
    for (uint32_t i = chain->length; i < HK_CHAIN_DESCRIBED; i++)
        memset(&chain->described[i], 0, sizeof *chain->described);
}

static void drop_first(hk_chain *chain)
{
    memmove(chain->waits, chain->waits + 1, (hk_chain_listed(chain) - 1) * sizeof *chain->waits);
    memmove(chain->described, chain->described + 1, (HK_CHAIN_DESCRIBED - 1) * sizeof *chain->described);
    chain->length--;
}

void hk_chain_prepend(hk_chain *chain, hk_wait wait, const hk_whereabouts *where, bool supplant)
{
    if (chain->closed)
        return;
    if (supplant && chain->length)
        drop_first(chain);
    close_at(chain, wait);
    memmove(chain->waits + 1, chain->waits, hk_min(chain->length, HK_CHAIN_LISTED - 1) * sizeof wait);
    memmove(chain->described + 1, chain->described, (HK_CHAIN_DESCRIBED - 1) * sizeof *where);
    chain->waits[0] = wait;
    chain->described[0] = *where;
    chain->length += chain->length < UINT32_MAX;
    if (!chain->closed && chain->length >= HK_CHAIN_LISTED && !(chain->length & (chain->length - 1)))
        chain->landmark = wait;
}

static void terminate(hk_whereabouts *where)
{
    where->host[sizeof where->host - 1] = where->call[sizeof where->call - 1] = '\0';
}

bool hk_chain_accept(hk_chain *chain, size_t bytes)
{
    if (bytes <= offsetof(hk_chain, waits) || bytes != hk_chain_bytes(chain) ||
        chain->root.condition > HK_CUT_OFF) {
        hk_chain_start(chain);
        return false;
    }
    hk_root *root = &chain->root;
    root->last_seen[sizeof root->last_seen - 1] = root->link[sizeof root->link - 1] = '\0';
    terminate(&root->where);
    for (int i = 0; i < HK_CHAIN_DESCRIBED; i++)
        terminate(&chain->described[i]);
    return true;
}

bool hk_chain_copy(hk_chain *to, const hk_chain *from)
{
    /* NOLINTNEXTLINE(bugprone-suspicious-memory-comparison): hk_chain_start zeroes the padding */
    bool differs = memcmp(to, from, hk_chain_bytes(from)) != 0;
    if (differs)
        memcpy(to, from, hk_chain_bytes(from));
    return differs;
}
