#include "engine/waits.h"

#include <stdatomic.h>

#define SETTLE_SPAN (100 * HK_MILLISECOND)

typedef struct process_state {
    pthread_mutex_t lock;
    atomic_uint generation, served;
    hk_list blocked;
    hk_time patience, patience_lasts_until;
    hk_trouble trouble;
    unsigned trouble_count;
} process_state;

static process_state state;

static void reset(void)
{
    state = (process_state){.lock = PTHREAD_MUTEX_INITIALIZER};
    hk_list_init(&state.blocked);
}

__attribute__((constructor)) static void start(void)
{
    reset();
    pthread_atfork(NULL, NULL, reset);
}

unsigned hk_waits_generation(void)
{
    return atomic_load(&state.generation);
}

void hk_waits_mark_served(unsigned generation)
{
    if (atomic_load(&state.served) != generation)
        atomic_store(&state.served, generation);
}

void hk_waits_settle(void)
{
    unsigned wanted = hk_waits_generation();
    for (hk_time start = hk_now();
         (int)(wanted - atomic_load(&state.served)) > 0 && hk_now() - start < SETTLE_SPAN;)
        nanosleep(&(struct timespec){.tv_nsec = 100 * HK_MICROSECOND}, NULL);
}

bool hk_waits_list(hk_blocked *blocked, uint64_t group, const pthread_t *thread, const hk_chain *chain)
{
    pthread_mutex_lock(&state.lock);
    bool news = hk_chain_copy(&blocked->chain, chain) || !blocked->listed;
    if (!blocked->listed)
        hk_list_append(&state.blocked, &blocked->link);
    blocked->listed = true;
    blocked->group = group;
    blocked->has_thread = thread != NULL;
    if (thread)
        blocked->thread = *thread;
    atomic_fetch_add(&state.generation, news);
    pthread_mutex_unlock(&state.lock);
    return news;
}

void hk_waits_unlist(hk_blocked *blocked)
{
    pthread_mutex_lock(&state.lock);
    hk_list_remove(&blocked->link);
    blocked->listed = false;
    atomic_fetch_add(&state.generation, 1);
    pthread_mutex_unlock(&state.lock);
}

static int likelihood(const hk_blocked *blocked, const hk_blocked *own, uint64_t group,
                      const pthread_t *caller)
{
    /* Threads of one process may be different ranks of one group. */
    if (blocked != own && blocked->group == group)
        return 0;
    if (!blocked->has_thread)
        return blocked == own ? 2 : 1;
    if (blocked == own)
        return 4;
    return !caller || pthread_equal(*caller, blocked->thread) ? 3 : 0;
}

void hk_waits_find(const hk_blocked *own, uint64_t group, const pthread_t *caller, hk_chain *found)
{
    const hk_blocked *cause = NULL;
    int best = 0;
    pthread_mutex_lock(&state.lock);
    HK_LIST_EACH(link, &state.blocked) {
        int score = likelihood(HK_ITEM(link, hk_blocked, link), own, group, caller);
        if (score > best) {
            best = score;
            cause = HK_ITEM(link, hk_blocked, link);
        }
    }
    hk_chain_start(found);
    if (cause)
        hk_chain_copy(found, &cause->chain);
    pthread_mutex_unlock(&state.lock);
}

bool hk_waits_note_asker(hk_time patience, hk_time now)
{
    pthread_mutex_lock(&state.lock);
    bool news = now >= state.patience_lasts_until || patience < state.patience;
    if (news || patience == state.patience) {
        state.patience = patience;
        state.patience_lasts_until = now + 2 * patience + HK_SECOND;
    }
    atomic_fetch_add(&state.generation, news);
    pthread_mutex_unlock(&state.lock);
    return news;
}

hk_time hk_waits_patience(hk_time now)
{
    pthread_mutex_lock(&state.lock);
    hk_time patience = now < state.patience_lasts_until ? state.patience : HK_FOREVER;
    pthread_mutex_unlock(&state.lock);
    return patience;
}

void hk_waits_note_trouble(const hk_trouble *trouble)
{
    pthread_mutex_lock(&state.lock);
    state.trouble = *trouble;
    state.trouble_count++;
    atomic_fetch_add(&state.generation, 1);
    pthread_mutex_unlock(&state.lock);
}

unsigned hk_waits_last_trouble(hk_trouble *trouble)
{
    pthread_mutex_lock(&state.lock);
    *trouble = state.trouble;
    unsigned count = state.trouble_count;
    pthread_mutex_unlock(&state.lock);
    return count;
}
