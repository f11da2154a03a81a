#include "engine/deaths.h"

#include "engine/by_tcp.h"
#include "engine/comm.h"

/* A neighbour's death wakes nobody, so it has to be looked for. */
#define LOOK_INTERVAL (5 * HK_TICK)

/* The host keeps one word, in which an earlier call is a smaller number. */
enum { RANK_BITS = 17 };
#define NO_CALL_YET (UINT64_MAX >> RANK_BITS)
_Static_assert(HOCKET_MAX_RANKS <= 1 << RANK_BITS, "a rank fits");

static hk_death unpack(const hocket_comm *comm, uint64_t word)
{
    return (hk_death){word >> RANK_BITS, (int)(word % (1U << RANK_BITS)) % comm->size};
}

hk_death hk_deaths_known(const hocket_comm *comm)
{
    return unpack(comm, atomic_load(&comm->shm.header->death));
}

void hk_deaths_hear(hocket_comm *comm, hk_death death)
{
    if (!death.first_missed_call || death.rank < 0 || death.rank >= comm->size)
        return;
    uint64_t call = hk_min(death.first_missed_call, NO_CALL_YET);
    for (int local = 0; local < comm->shm.size; local++)
        call = hk_min(call, atomic_load(&comm->shm.desks[local].calls_begun) + 1);
    _Atomic uint64_t *word = &comm->shm.header->death;
    for (uint64_t seen = atomic_load(word); !seen || call < seen >> RANK_BITS;)
        if (atomic_compare_exchange_weak(word, &seen, call << RANK_BITS | (uint64_t)death.rank)) {
            for (int local = 0; local < comm->shm.size; local++)
                hk_doorbell_ask(&comm->shm, local);
            return;
        }
}

/* A rank that exited after a failure in another group told only those that can see its death. They get a head
 * start, so that the error which spreads is one that gives the cause. */
static void note_death(hocket_comm *comm, int peer, hk_time now)
{
    hk_deaths *self = &comm->deaths;
    if (!self->first_seen)
        self->first_seen = now;
    hk_answers_read_standing(comm, peer, &comm->probes.standing);
    if (!comm->probes.standing.trouble.status || now - self->first_seen >= LOOK_INTERVAL)
        hk_deaths_hear(comm, (hk_death){NO_CALL_YET, peer});
}

static void look_for_deaths(hocket_comm *comm, hk_time now)
{
    HK_LIST_EACH(entry, &comm->tcp.links)
        if (HK_ITEM(entry, hk_link, all)->fate == HK_DEAD)
            note_death(comm, HK_ITEM(entry, hk_link, all)->peer, now);
    /* A neighbour that has yet to join looks dead. */
    if (!comm->linked || now - comm->deaths.looked < HK_TICK / 2)
        return;
    comm->deaths.looked = now;
    for (int local = 0; local < comm->shm.size; local++)
        if (hk_shm_fate(&comm->shm, local) == HK_DEAD)
            note_death(comm, hk_comm_neighbour(comm, local), now);
}

hk_time hk_deaths_spread(hocket_comm *comm, hk_time now)
{
    if (!atomic_load(&comm->shm.header->death))
        look_for_deaths(comm, now);
    uint64_t word = atomic_load(&comm->shm.header->death);
    if (word != comm->deaths.told) {
        hk_death death = unpack(comm, comm->deaths.told = word);
        hk_frame frame = {
            .envelope = {.kind = HK_DEATH, .tag = death.rank, .count = death.first_missed_call}};
        HK_LIST_EACH(entry, &comm->tcp.links)
            hk_by_tcp_tell(comm, HK_ITEM(entry, hk_link, all)->peer, frame, NULL);
    }
    bool nothing_to_find = word || (comm->shm.size == 1 && !comm->deaths.first_seen);
    return nothing_to_find ? HK_FOREVER : (now / LOOK_INTERVAL + 1) * LOOK_INTERVAL;
}
