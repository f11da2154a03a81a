/* src/transport/doorbell.c, on a machine with store buffers (TSO).
 *
 * A plain store waits in its thread's buffer until the core drains it. A fence and a read-modify-write wait
 * for an empty buffer, so the fence in hk_doorbell_arm, which only weaker machines need, is not checked. No
 * thread loads a word that it stores to, so nothing is forwarded. The futex has no timeout: a lost wake-up
 * is an invalid end state.
 *
 * The includer defines RANKS, THREADS and WORDS. Each thread has the locals `rank`, `peer` and `before`. */

#define THREAD 1
#define SERVICE 2
#define ARMED 3

byte memory[WORDS];
chan buffered[THREADS] = [2] of { byte, byte };

/* A thread's whole body is atomic, so that its private steps cost no states. It calls preempt() before each
 * access to what others share: a rendezvous is the one way to break an atomic sequence from within. */
chan preemption = [0] of { bit };
#define preempt() preemption ! 0

#define DRAIN(core) d_step { buffered[core] ? word, value; memory[word] = value; word = 0; value = 0 }

active proctype machine() {
    byte word, value;
end:
    do
    :: preemption ? _
    :: DRAIN(0)
    :: DRAIN(1)
#if THREADS > 2
    :: DRAIN(2)
#endif
#if THREADS > 3
    :: DRAIN(3)
#endif
    od
}

#define thread (_pid - 1)
#define store(word, value) buffered[thread] ! word, value
#define fence() (len(buffered[thread]) == 0)

byte bell[RANKS], wanted_step[RANKS];
byte futex_queue[RANKS]; /* a bit for each thread */
bit datagram[RANKS];

/* The count of rings matters only while a thread holds a value to sleep on. Otherwise it is kept at 0. */
byte holders[RANKS];

#ifdef BUG_RINGS_NOT_COUNTED
#define ONE_RING(whom) 0
#else
#define ONE_RING(whom) (holders[whom] -> ARMED + 1 : 0)
#endif

inline hold(value) {
    value = bell[rank];
    holders[rank]++
}

inline let_go(value) {
    value = 0;
    holders[rank]--;
    bell[rank] = (holders[rank] -> bell[rank] : bell[rank] & ARMED)
}

inline arm(who, wanted) {
    fence();
    if :: wanted_step[rank] != wanted -> preempt(); wanted_step[rank] = wanted :: else fi;
    preempt();
    bell[rank] = bell[rank] | who
}

inline disarm(who) {
    preempt();
    if :: bell[rank] & who -> fence(); bell[rank] = bell[rank] & ~who :: else fi
}

inline sleep(value) {
    preempt();
    futex_queue[rank] = futex_queue[rank] | (bell[rank] == value) << thread;
    let_go(value);
    !(futex_queue[rank] & 1 << thread)
}

inline poke(whom) {
    preempt();
    datagram[whom] = true
}

inline wake(whom, who) {
    preempt();
    if
    :: bell[whom] & who ->
        fence();
        before = bell[whom] & who;
        bell[whom] = (bell[whom] & ~who) + ONE_RING(whom);
        if :: before & THREAD -> preempt(); futex_queue[whom] = 0 :: else fi;
        if :: before & SERVICE -> poke(whom) :: else fi;
        before = 0
    :: else
    fi
}

/* wake() begins with the same load as hk_doorbell_ring. */
#define ring(whom) wake(whom, ARMED)

inline ring_step(step) {
    for (peer : 0 .. RANKS - 1) {
        if
        :: peer != rank ->
            preempt();
            if
            :: bell[peer] & ARMED ->
                preempt();
                if :: wanted_step[peer] == step -> wake(peer, ARMED) :: else fi
            :: else
            fi
        :: else
        fi
    };
    peer = 0
}
