#include "engine/tally.h"

#include <string.h>

static void merge_ranks(hk_variant *into, const hk_variant *added)
{
    hk_variant before = *into;
    for (int i = 0, j = 0; i + j < HK_TALLY_RANKS && (i < before.count || j < added->count);) {
        bool own_is_lower = j == added->count || (i < before.count && before.ranks[i] < added->ranks[j]);
        int place = i + j;
        into->ranks[place] = own_is_lower ? before.ranks[i++] : added->ranks[j++];
    }
}

/* Variants past the last place are dropped. A tally that has lost any counts too few ranks. */
static void add_variant(hk_tally *tally, const hk_variant *added)
{
    for (hk_variant *known = tally->variants; known < tally->variants + tally->variant_count; known++) {
        if (memcmp(&known->fingerprint, &added->fingerprint, sizeof added->fingerprint) == 0) {
            merge_ranks(known, added);
            known->count += added->count;
            return;
        }
    }
    if (tally->variant_count < HK_TALLY_VARIANTS)
        tally->variants[tally->variant_count++] = *added;
}

void hk_tally_add_call(hk_tally *tally, int rank, hk_fingerprint fingerprint, const char *remark)
{
    hk_variant own = {.fingerprint = fingerprint, .count = 1, .ranks = {rank}};
    if (remark)
        memccpy(own.remark, remark, '\0', sizeof own.remark - 1);
    add_variant(tally, &own);
}

static uint64_t pair_of(hk_quarrel quarrel)
{
    uint32_t from = (uint32_t)quarrel.from, to = (uint32_t)quarrel.to;
    return (uint64_t)hk_min(from, to) << 32 | hk_max(from, to);
}

void hk_tally_add_quarrel(hk_tally *tally, hk_quarrel quarrel)
{
    for (hk_quarrel *known = tally->quarrels; known < tally->quarrels + tally->quarrel_count; known++) {
        if (pair_of(*known) == pair_of(quarrel)) {
            *known = quarrel.from < known->from ? quarrel : *known;
            return;
        }
        if (pair_of(quarrel) < pair_of(*known)) {
            hk_quarrel displaced = *known;
            *known = quarrel;
            quarrel = displaced;
        }
    }
    if (tally->quarrel_count < HK_LENGTH(tally->quarrels))
        tally->quarrels[tally->quarrel_count++] = quarrel;
}

void hk_tally_fold(void *out, void *copy, const void *const *sources, int source_count, size_t count)
{
    (void)count;
    hk_tally sum = {0}, added;
    for (int source = 0; source < source_count; source++) {
        memcpy(&added, sources[source], sizeof added);
        sum.balance += added.balance;
        for (size_t i = 0; i < hk_min(added.variant_count, HK_TALLY_VARIANTS); i++)
            if (added.variants[i].count > 0 && added.variants[i].count <= HOCKET_MAX_RANKS)
                add_variant(&sum, &added.variants[i]);
        for (size_t i = 0; i < hk_min(added.quarrel_count, HK_LENGTH(added.quarrels)); i++)
            hk_tally_add_quarrel(&sum, added.quarrels[i]);
    }
    memcpy(out, &sum, sizeof sum);
    if (copy)
        memcpy(copy, &sum, sizeof sum);
}
