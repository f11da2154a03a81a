/* Who drives a communicator, and how each sleeps: src/engine/progress.c and service.c.
 *
 * The includer defines advance(), which sets `moved`; ask_for_room(); STEP and PENDING; and SHARED,
 * for a rank that has several threads.
 *
 * Abstracted: a waiter sleeps after one idle round, as more rounds change nothing. The ticks of watch.c are
 * left out, because they would hide a lost wake-up. The only timer is the service thread's alert tick, which
 * the handshake in hk_service_notify relies on. There are no callbacks, and one communicator. */

#define THREAD_LOCALS byte peer, before, armed; bit moved

bit locked[RANKS], polled[RANKS], noticed[RANKS], dozing[RANKS];
byte drivers[RANKS], sleepers[RANKS];

inline lock() {
    fence();
    if :: SHARED -> preempt(); !locked[rank]; locked[rank] = true :: else fi
}

inline unlock() {
    fence();
    locked[rank] = false
}

inline give_way() {
    if :: SHARED -> unlock(); lock() :: else fi
}

inline wake_sleepers() {
    if :: sleepers[rank] -> wake(rank, THREAD) :: else fi
}

inline progress() {
    moved = false;
    advance();
    if :: moved -> wake_sleepers() :: else fi
}

inline doze() {
    arm(THREAD, STEP);
    hold(armed);
#ifndef BUG_NO_SECOND_LOOK
    progress();
#endif
    if
    :: moved -> let_go(armed)
    :: else ->
        ask_for_room();
        sleepers[rank]++;
        unlock();
        sleep(armed);
        lock();
        sleepers[rank]--
    fi;
    if :: !sleepers[rank] -> disarm(THREAD) :: else fi
}

inline drive(done) {
    drivers[rank]++;
    if :: SHARED -> disarm(SERVICE) :: else fi;
    do
    :: done -> break
    :: else ->
        progress();
        if :: !moved -> doze() :: else fi;
        moved = false;
        if :: !(done) -> give_way() :: else fi
    od;
    drivers[rank]--
}

inline notify() {
    preempt();
    noticed[rank] = true;
    preempt();
    if :: dozing[rank] -> dozing[rank] = false; poke(rank) :: else fi
}

inline leave() {
    if :: SHARED && PENDING && !drivers[rank] -> notify() :: else fi;
    moved = false;
    unlock()
}

inline drive_for_a_turn() {
    do
    :: PENDING && !drivers[rank] ->
        progress();
        if
        :: !moved ->
            arm(SERVICE, STEP);
#ifndef BUG_NO_LOOK_AFTER_ARMING
            progress();
#endif
            if :: !moved -> ask_for_room(); break :: else fi;
            disarm(SERVICE)
        :: else
        fi;
        moved = false;
        give_way()
    :: else -> break
    od
}

inline serve() {
    lock();
    if
    :: polled[rank] -> noticed[rank] = true
    :: else -> drive_for_a_turn()
    fi;
    polled[rank] = false;
    unlock()
}

inline take_notice() {
    preempt();
    alert = alert || noticed[rank];
    noticed[rank] = false
}

inline rest() {
    if :: alert :: alert = false fi; /* its span may have run out */
#ifdef BUG_NOTICE_TAKEN_BEFORE_DOZING
    take_notice();
    if :: !alert -> preempt(); dozing[rank] = true :: else fi;
#else
    if :: !alert -> preempt(); dozing[rank] = true :: else fi;
    take_notice();
#endif
    if :: alert -> preempt(); dozing[rank] = false :: else fi;
    preempt();
end_in_ppoll:
    if
    :: datagram[rank] -> dozing[rank] = false; preempt(); datagram[rank] = false
    :: alert && !datagram[rank]
    fi
}
