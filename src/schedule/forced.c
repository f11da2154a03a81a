#include "schedule/forced.h"

#include "base/error.h"
#include "schedule/algorithms.h"

#include <string.h>

enum { EVERY_KIND = HK_KIND_BIT(HK_ALLTOALLV + 1) - HK_KIND_BIT(HK_ALLREDUCE) };

/* Returns whether any of the collectives has an algorithm of that name. */
static bool force(hk_tuning *tuning, unsigned kinds, const char *name)
{
    bool automatic = hk_is_word(name, "auto"), found = automatic;
    for (int kind = HK_ALLREDUCE; kind <= HK_ALLTOALLV; kind++) {
        if (automatic && (kinds & HK_KIND_BIT(kind)))
            tuning->forced[kind] = NULL;
        for (const hk_algorithm *row = hk_algorithms; row->name; row++)
            if ((row->kinds & kinds & HK_KIND_BIT(kind)) && hk_is_word(name, row->name)) {
                tuning->forced[kind] = row;
                found = true;
            }
    }
    return found;
}

static void list_names(hk_text *text, unsigned kinds)
{
    hk_text_add(text, "auto");
    for (const hk_algorithm *row = hk_algorithms; row->name; row++) {
        const hk_algorithm *first = hk_algorithms;
        while (first < row && !((first->kinds & kinds) && strcmp(first->name, row->name) == 0))
            first++;
        if (first == row && (row->kinds & kinds))
            hk_text_add(text, ", %s", row->name);
    }
}

/* `kind` is the collective that the bad entry names, or HK_BARRIER. */
static hocket_status refuse(const hk_settings *settings, hk_kind kind)
{
    hk_text text = hk_failure_start(HOCKET_ERR_ARGUMENT);
    hk_text_add(&text, "%s is ", settings->algorithm_from_config ? "config.algorithm" : "HOCKET_ALGORITHM");
    hk_text_add_quoted(&text, settings->algorithm);
    if (kind != HK_BARRIER) {
        hk_text_add(&text, "; for %s it accepts ", hk_kinds[kind].name);
        list_names(&text, HK_KIND_BIT(kind));
    } else {
        hk_text_add(&text, "; it accepts ");
        list_names(&text, EVERY_KIND);
        hk_text_add(&text, ", or a list such as allgather:bruck,allreduce:ring");
    }
    return HOCKET_ERR_ARGUMENT;
}

static hocket_status read_entry(const hk_settings *settings, hk_tuning *tuning, char *entry)
{
    char *colon = strchr(entry, ':');
    if (!colon)
        return force(tuning, EVERY_KIND, entry) ? HOCKET_OK : refuse(settings, HK_BARRIER);
    *colon = '\0';
    for (hk_kind kind = HK_ALLREDUCE; kind <= HK_ALLTOALLV; kind++)
        if (hk_is_word(entry, hk_kinds[kind].name))
            return force(tuning, HK_KIND_BIT(kind), colon + 1) ? HOCKET_OK : refuse(settings, kind);
    return refuse(settings, HK_BARRIER);
}

hocket_status hk_forced_read(const hk_settings *settings, hk_tuning *tuning)
{
    char entries[sizeof settings->algorithm];
    hk_text_copy(entries, sizeof entries, settings->algorithm);
    force(tuning, EVERY_KIND, "auto");
    tuning->custom_allreduce = settings->custom_allreduce;
    for (char *rest = *entries ? entries : NULL; rest;)
        if (read_entry(settings, tuning, strsep(&rest, ",")))
            return HOCKET_ERR_ARGUMENT;
    const hk_algorithm *allreduce = tuning->forced[HK_ALLREDUCE];
    if (allreduce && settings->custom_allreduce == (allreduce->schedule ? HK_ON : HK_OFF))
        return hk_refuse(
            "HOCKET_ALGORITHM is %s, which %s the direct-memory allreduce, but HOCKET_CUSTOM_ALLREDUCE is %s",
            allreduce->name, allreduce->schedule ? "is not" : "is",
            hk_switch_names[settings->custom_allreduce]);
    return HOCKET_OK;
}

static bool means(const hk_tuning *tuning, const char *name)
{
    hk_tuning bare = {0};
    force(&bare, EVERY_KIND, name);
    return memcmp(bare.forced, tuning->forced, sizeof bare.forced) == 0;
}

void hk_forced_text(const hk_tuning *tuning, hk_text *text)
{
    const char *bare = "auto", *separator = "";
    for (int kind = HK_ALLREDUCE; kind <= HK_ALLTOALLV; kind++)
        bare = tuning->forced[kind] ? tuning->forced[kind]->name : bare;
    if (means(tuning, bare)) {
        hk_text_add(text, "%s", bare);
        return;
    }
    for (int kind = HK_ALLREDUCE; kind <= HK_ALLTOALLV; kind++)
        if (tuning->forced[kind]) {
            hk_text_add(text, "%s%s:%s", separator, hk_kinds[kind].name, tuning->forced[kind]->name);
            separator = ",";
        }
}

hocket_status hk_forced_check(const hk_tuning *tuning, int size, bool spread)
{
    const hk_algorithm *allreduce = tuning->forced[HK_ALLREDUCE];
    if (spread && allreduce && !allreduce->schedule)
        return hk_fail(
            HOCKET_ERR_UNSUPPORTED,
            "HOCKET_ALGORITHM is %s, which needs all ranks to share memory, but some are reached over TCP",
            allreduce->name);
    if (size > HK_MOST_SCHEDULED_RANKS)
        return hk_fail(HOCKET_ERR_UNSUPPORTED, "the size is %d, but a communicator has at most %d ranks",
                       size, HK_MOST_SCHEDULED_RANKS);
    return HOCKET_OK;
}
