#include "engine/diagnosis.h"

#include "engine/comm.h"

static hk_time probe_interval(const hocket_request *request)
{
    return hk_earlier(request->timeout / 10, HK_SECOND);
}

static int list_ranks(const hocket_comm *comm, const bool *marked, int *ranks)
{
    int count = 0;
    for (int rank = 0; rank < comm->size; rank++)
        if (marked[rank])
            ranks[count++] = rank;
    return count;
}

void hk_diagnosis_name_awaited(const hocket_comm *comm, hk_text *text, const bool *awaited)
{
    int ranks[HOCKET_MAX_HOST_RANKS] = {0}, count = list_ranks(comm, awaited, ranks);
    hk_text_add_ranks(text, ranks, count);
    if (!count)
        hk_text_add(text, "any rank");
}

static int stalled_on(const hocket_comm *comm, int rank)
{
    int other = atomic_load(&comm->shm.desks[rank].stalled_on);
    return other < comm->size ? other : -1;
}

void hk_diagnosis_probe(hocket_comm *comm, const hocket_request *request, const bool *awaited, hk_time now)
{
    hk_watch *watch = &comm->watch;
    if (now - watch->probed < probe_interval(request))
        return;
    watch->probed = now;
    bool asked[HOCKET_MAX_HOST_RANKS] = {0};
    for (int start = 0; start < comm->size; start++)
        for (int rank = start; awaited[start] && rank >= 0 && !asked[rank]; rank = stalled_on(comm, rank)) {
            hk_probe *probe = &watch->probes[rank];
            uint32_t answers = atomic_load(&comm->shm.desks[rank].answers);
            if (answers != probe->answers || !probe->unanswered_since)
                *probe = (hk_probe){answers, now};
            asked[rank] = true;
            hk_doorbell_ask(&comm->shm, rank);
        }
}

static bool is_frozen(const hocket_comm *comm, const hocket_request *request, int rank, hk_time now)
{
    const hk_probe *probe = &comm->watch.probes[rank];
    return rank != comm->rank && probe->unanswered_since &&
           now - probe->unanswered_since >= 2 * probe_interval(request) &&
           atomic_load(&comm->shm.desks[rank].answers) == probe->answers;
}

static void add_stalled_call(const hocket_comm *comm, hk_text *text, int rank)
{
    const hk_desk *desk = &comm->shm.desks[rank];
    hk_text_add(text, "%.*s", (int)sizeof desk->stalled_call, desk->stalled_call);
}

static void fail_with_cycle(hocket_comm *comm, const hocket_request *request, const int *cycle, int length)
{
    enum { SHOWN = 5 };
    hk_text text = hk_failure_start(HOCKET_ERR_DEADLOCK);
    hk_text_add(&text, "deadlock: ");
    for (int i = 0; i < length; i++) {
        hk_comm_blame(comm, cycle[i]);
        if (i >= SHOWN)
            continue;
        hk_comm_name_rank(comm, &text, cycle[i]);
        hk_text_add(&text, " waits for rank %d in ", cycle[(i + 1) % length]);
        add_stalled_call(comm, &text, cycle[i]);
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
    if (!directly_awaited)
        return "is running but holds up the ranks that this call waits for";
    if (!hk_request_is_collective(request))
        return "is running but has not made the matching call";
    return comm->lockstep.phase == HK_PHASE_AGREEING
               ? "is running but has not made this call"
               : "is running but has stalled in the middle of this call";
}

void hk_diagnosis_fail(hocket_comm *comm, const hocket_request *request, const bool *awaited, hk_time now)
{
    enum { SHOWN = 4 };
    bool guilty[HOCKET_MAX_HOST_RANKS] = {0};
    for (int start = 0; start < comm->size; start++) {
        int path[HOCKET_MAX_HOST_RANKS], length = 0;
        for (int rank = start; awaited[start];) {
            for (int i = 0; i < length; i++)
                if (path[i] == rank) {
                    fail_with_cycle(comm, request, path + i, length - i);
                    return;
                }
            path[length++] = rank;
            int next = stalled_on(comm, rank);
            if (next < 0 || is_frozen(comm, request, rank, now)) {
                guilty[rank] = true;
                break;
            }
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
    int ranks[HOCKET_MAX_HOST_RANKS], count = list_ranks(comm, guilty, ranks);
    for (int i = 0; i < count; i++) {
        hk_comm_blame(comm, ranks[i]);
        if (i >= SHOWN)
            continue;
        hk_text_add(&text, "%s", i ? "; " : "");
        hk_comm_name_rank(comm, &text, ranks[i]);
        hk_text_add(&text, " %s",
                    is_frozen(comm, request, ranks[i], now) ? "is frozen: it answers no probe"
                                                            : conduct(comm, request, awaited[ranks[i]]));
    }
    if (count > SHOWN)
        hk_text_add(&text, "; %d more ranks are missing too", count - SHOWN);
    if (!count)
        hk_text_add(&text, "no rank has made the matching call");
    hk_comm_fail(comm);
}
