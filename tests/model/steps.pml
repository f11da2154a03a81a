/* Sleep and wake-up around steps: hk_lockstep_advance in src/engine/lockstep.c, hk_progress, hk_start and
 * hk_await in progress.c, and the notice in src/transport/shm.c. No thread may be left waiting.
 *
 * Each rank makes CALLS calls of one step each, which carry no data; lockstep.pml has that. Rank 0 is one of:
 *
 *   BLOCKING     a single thread like its peers; with ABORT, the last rank aborts instead of making a call
 *   UNATTENDED   a thread that starts its calls and computes, so that the service thread has to finish them
 *   TWO_THREADS  two threads that each wait for a call of their own */

#ifdef BLOCKING
#define THREADS RANKS
#define SHARED false
#else
#define THREADS (RANKS + 1)
#define SHARED (rank == 0)
#endif

#define WORDS (RANKS * 2)
#define POST(of) ((of) * 2 + STEP % 2)

#include "doorbell.inc"

byte started[RANKS], finished[RANKS], step[RANKS];
bit notice, failed[RANKS];

#define STEP step[rank]
#define PENDING (finished[rank] < started[rank] && !failed[rank])
#define DONE(call) (finished[rank] >= (call) || failed[rank])

/* A post stays until this rank's next, so one look at all is as good as a look at each in turn. */
#define POSTED(of) ((of) >= RANKS || (of) == rank || memory[POST((of) % RANKS)] == STEP)

inline advance_lockstep() {
    if
    :: STEP == finished[rank] ->
        STEP++;
        store(POST(rank), STEP);
        moved = true;
#ifndef BUG_NO_FENCE_AFTER_POST
        fence()
#endif
    :: else
    fi;
    preempt();
    if
    :: POSTED(0) && POSTED(1) && POSTED(2) ->
        ring_step(STEP);
        finished[rank]++;
        moved = true
    :: else
    fi
}

inline advance() {
#ifdef ABORT
    preempt();
    condemned = notice;
    advance_lockstep();
    if :: condemned && !moved -> failed[rank] = true; moved = true :: else fi;
    condemned = false
#else
    if :: PENDING -> advance_lockstep() :: else fi
#endif
}

#define ask_for_room() skip

#include "waiting.inc"

inline abort() {
    preempt();
    notice = true;
#ifndef BUG_NOTICE_WITHOUT_RING
    for (peer : 0 .. RANKS - 1) { ring(peer) }
#endif
}

inline start(call) {
    lock();
    started[rank]++;
    call = started[rank];
    progress();
    wake_sleepers();
    leave()
}

inline await(call) {
    lock();
    drive(DONE(call));
    leave()
}

#ifdef BLOCKING
#define FIRST_PEER 0
#else
#define FIRST_PEER 1
#endif

bit first_call_returned;

active [RANKS - FIRST_PEER] proctype blocking_rank() {
    byte rank = thread + FIRST_PEER;
    bit condemned;
    THREAD_LOCALS;
    atomic {
        do
#ifdef ABORT
        :: rank == RANKS - 1 -> abort(); break
#endif
        :: started[rank]++;
            await(started[rank]);
            if :: started[rank] == CALLS || failed[rank] -> break :: else fi;
#ifdef TWO_THREADS
            first_call_returned /* or the next step's ring would make up for a lost one */
#endif
        od
    }
}

#ifdef UNATTENDED
active proctype caller() {
    byte rank = 0, call;
    THREAD_LOCALS;
    atomic {
        do
        :: call < CALLS -> start(call)
        :: else -> break
        od;
        if
        :: skip
        :: await(1)
        :: lock(); polled[rank] = true; progress(); leave() /* hocket_test, once */
        fi;
        finished[rank] == CALLS
    }
}

active proctype service() {
    byte rank = 0;
    bit alert;
    THREAD_LOCALS;
    atomic { do :: rest(); serve() od }
}
#endif

#ifdef TWO_THREADS
active [2] proctype caller() {
    byte rank = 0, call;
    THREAD_LOCALS;
    atomic {
        start(call);
        await(call);
        first_call_returned = first_call_returned || call == 1
    }
}
#endif
