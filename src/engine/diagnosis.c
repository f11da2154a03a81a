#include "engine/diagnosis.h"

#include "engine/by_tcp.h"
#include "engine/comm.h"

#include <string.h>

enum { MOST_FAR_PROBES = 64 }; /* each may cost a socket */

typedef struct view {
    uint32_t answers;
    int stalled_on;
    const char *stalled_call;
} view;

static view look_at(const hocket_comm *comm, int rank)
{
    int local = hk_comm_local_index(comm, rank);
    const hk_sighting *sighting = &comm->watch.sightings[rank];
    view seen = {sighting->answers, sighting->answers ? sighting->stalled_on : -1, sighting->stalled_call};
    if (local >= 0) {
        const hk_desk *desk = &comm->shm.desks[local];
        seen = (view){atomic_load(&desk->answers), atomic_load(&desk->stalled_on), desk->stalled_call};
    }
    if (seen.stalled_on >= comm->size)
        seen.stalled_on = -1;
    return seen;
}

static hk_time probe_interval(const hocket_request *request)
{
    return hk_earlier(request->timeout / 10, HK_SECOND);
}

static void probe(hocket_comm *comm, int rank, bool again, hk_time now)
{
    hk_sighting *sighting = &comm->watch.sightings[rank];
    int local = hk_comm_local_index(comm, rank);
    uint32_t answers = look_at(comm, rank).answers;
    if (sighting->unanswered_since && !again)
        return;
    if (answers != sighting->answers_seen || !sighting->unanswered_since) {
        sighting->answers_seen = answers;
        sighting->unanswered_since = now;
        if (local < 0)
            hk_by_tcp_probe(comm, rank);
    }
    if (local >= 0)
        hk_doorbell_ask(&comm->shm, local);
}

void hk_diagnosis_probe(hocket_comm *comm, const hocket_request *request, const hk_rank_set *awaited,
                        hk_time now)
{
    bool again = now - comm->watch.probed >= probe_interval(request);
    if (again)
        comm->watch.probed = now;
    hk_rank_set asked = {0};
    int far_probes = 0;
    for (int i = 0; i < awaited->count; i++)
        for (int rank = awaited->ranks[i]; rank >= 0 && !comm->failed && hk_rank_set_add(&asked, rank);
             rank = look_at(comm, rank).stalled_on)
            if (hk_comm_local_index(comm, rank) >= 0 || far_probes++ < MOST_FAR_PROBES)
                probe(comm, rank, again, now);
}

static bool is_silent(const hocket_comm *comm, const hocket_request *request, int rank, hk_time now)
{
    const hk_sighting *sighting = &comm->watch.sightings[rank];
    return rank != comm->rank && sighting->unanswered_since &&
           now - sighting->unanswered_since >= 2 * probe_interval(request) &&
           look_at(comm, rank).answers == sighting->answers_seen;
}

/* The collectives of one communicator cannot deadlock, so ranks that wait for each other in nothing else have
 * lost a link. */
static bool are_all_in_collectives(const hocket_comm *comm, const int *cycle, int length)
{
    for (int i = 0; i < length; i++)
        if (strncmp(look_at(comm, cycle[i]).stalled_call, "call ", strlen("call ")) != 0)
            return false;
    return true;
}

static void fail_with_cycle(hocket_comm *comm, const hocket_request *request, const int *cycle, int length)
{
    enum { SHOWN = 5 };
    bool cut_off = comm->spread && are_all_in_collectives(comm, cycle, length);
    hk_text text = hk_failure_start(cut_off ? HOCKET_ERR_TIMEOUT : HOCKET_ERR_DEADLOCK);
    hk_text_add(&text, cut_off ? "a link between these ranks carries nothing (see HOCKET_INTERFACE): "
                               : "deadlock: ");
    for (int i = 0; i < length; i++) {
        hk_comm_blame(comm, cycle[i]);
        if (i >= SHOWN)
            continue;
        hk_comm_name_rank(comm, &text, cycle[i]);
        if (cut_off) {
            hk_text_add(&text, " at ");
            hk_tcp_describe_addresses(&comm->tcp, &text, cycle[i]);
        }
        hk_text_add(&text, " waits for rank %d in ", cycle[(i + 1) % length]);
        hk_text_add(&text, "%.*s", HK_STALLED_CALL_BYTES, look_at(comm, cycle[i]).stalled_call);
        hk_text_add(&text, "; ");
    }
    if (length > SHOWN)
        hk_text_add(&text, "%d more ranks close the cycle; ", length - SHOWN);
    hk_text_add(&text, "rank %d gave up after %.3g s in ", comm->rank, hk_to_seconds(request->timeout));
    hk_comm_name_call(&text, request);
    hk_comm_fail(comm);
}

static const char *conduct(const hocket_comm *comm, const hocket_request *request, bool directly_awaited)
{
    if (!hk_request_is_collective(request))
        return directly_awaited ? "has not made the matching call"
                                : "holds up the ranks that this call waits for";
    if (comm->spread ? comm->across.phase != HK_SPREAD_AGREEING : comm->lockstep.phase != HK_PHASE_AGREEING)
        return "has stalled in the middle of this call";
    return directly_awaited || comm->spread ? "has not made this call"
                                            : "holds up the ranks that this call waits for";
}

static void explain(hocket_comm *comm, hk_text *text, const hocket_request *request, int rank,
                    bool directly_awaited, hk_time now)
{
    hk_comm_name_rank(comm, text, rank);
    bool silent = is_silent(comm, request, rank, now);
    if (!silent && hk_comm_local_index(comm, rank) < 0 && !look_at(comm, rank).answers) {
        hk_text_add(text, " is as far as the chain of waiting ranks could be followed in that time");
    } else if (!silent) {
        hk_text_add(text, " is running but %s", conduct(comm, request, directly_awaited));
    } else if (hk_comm_local_index(comm, rank) >= 0) {
        hk_text_add(text, " is frozen: it answers no probe");
    } else {
        hk_text_add(text, " is frozen or cut off: it answers no probe on the link from rank %d to ",
                    comm->rank);
        hk_tcp_describe_addresses(&comm->tcp, text, rank);
        const hk_link *link = comm->tcp.link_of[rank];
        if (link && link->state < HK_LINK_GREETING)
            hk_text_add(text, ", which never connected (see HOCKET_INTERFACE)");
    }
}

void hk_diagnosis_fail(hocket_comm *comm, const hocket_request *request, const hk_rank_set *awaited,
                       hk_time now)
{
    enum { SHOWN = 4 };
    hk_rank_set guilty = {0};
    for (const int *start = awaited->ranks; start < awaited->ranks + awaited->count; start++) {
        int path[HOCKET_MAX_HOST_RANKS], length = 0;
        for (int rank = *start;;) {
            for (int i = 0; i < length; i++)
                if (path[i] == rank) {
                    fail_with_cycle(comm, request, path + i, length - i);
                    return;
                }
            int next = look_at(comm, rank).stalled_on;
            if (next < 0 || length == HOCKET_MAX_HOST_RANKS || is_silent(comm, request, rank, now)) {
                hk_rank_set_add(&guilty, rank);
                break;
            }
            path[length++] = rank;
            rank = next;
        }
    }

    hk_text text = hk_failure_start(HOCKET_ERR_TIMEOUT);
    hk_comm_name_call(&text, request);
    if (hk_request_is_collective(request))
        hk_text_add(&text, ",");
    else
        hk_text_add(&text, " on rank %d", comm->rank);
    hk_text_add(&text, " timed out after %.3g s: ", hk_to_seconds(request->timeout));
    for (int i = 0; i < guilty.count; i++) {
        hk_comm_blame(comm, guilty.ranks[i]);
        if (i >= SHOWN)
            continue;
        hk_text_add(&text, "%s", i ? "; " : "");
        explain(comm, &text, request, guilty.ranks[i], hk_rank_set_has(awaited, guilty.ranks[i]), now);
    }
    if (guilty.count > SHOWN)
        hk_text_add(&text, "; %d more ranks are missing too", guilty.count - SHOWN);
    if (!guilty.count)
        hk_text_add(&text, "no rank has made the matching call");
    hk_comm_fail(comm);
}
