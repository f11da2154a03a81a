/* A few ranks out of any number, in rising order. Those that do not fit are left out. */
#ifndef HK_RANK_SET_H
#define HK_RANK_SET_H

#include <hocket.h>
#include <stdbool.h>

typedef struct hk_rank_set {
    int count;
    int ranks[HOCKET_MAX_HOST_RANKS];
} hk_rank_set;

static inline bool hk_rank_set_has(const hk_rank_set *set, int rank)
{
    for (int i = set->count - 1; i >= 0 && set->ranks[i] >= rank; i--)
        if (set->ranks[i] == rank)
            return true;
    return false;
}

/* Returns whether it was added. */
static inline bool hk_rank_set_add(hk_rank_set *set, int rank)
{
    if (set->count == HOCKET_MAX_HOST_RANKS || hk_rank_set_has(set, rank))
        return false;
    int place = set->count++;
    for (; place > 0 && set->ranks[place - 1] > rank; place--)
        set->ranks[place] = set->ranks[place - 1];
    set->ranks[place] = rank;
    return true;
}

#endif
