/* Letters: src/transport/mail.c, the small sends of src/engine/messages.c, and hk_doorbell_ask.
 *
 * Rank 0 sends LETTERS letters to rank 1 and then, if RANKS is 3, one to rank 2. Each payload goes in the
 * letter or in one of BLOCKS blocks. Rank 1 may compute until all are sent, and then only its service thread
 * can make room. Every letter must arrive whole and in order, and no thread may be left waiting.
 *
 * Abstracted: the ring has 2 letters, and blocks have one size. A payload is the letter's number. It skips
 * the store buffer: that is the soonest it could overwrite another, and it precedes its stamp anyway. Offers,
 * credit, tags and has_written_to are left out. */

#define THREADS (RANKS + 1)
#define SHARED (rank == 1)
#define RING 2
#define NO_BLOCK BLOCKS

#define LETTER(to, number) (((to) - 1) * RING + (number) % RING)
#define STAMP(to, number) LETTER(to, number)
#define TAKEN(to) (2 * RING + (to) - 1)
#define WORDS (2 * RING + 2)
#define PAYLOAD(to, number) ((to) * 16 + (number))

#include "doorbell.inc"

byte letter_block[2 * RING], letter_data[2 * RING], pool[BLOCKS];
bit asked[RANKS];

/* The sender's own. */
byte sent[RANKS], reclaimed[RANKS], route_blocks[2 * RING] = NO_BLOCK;
byte free_blocks = (1 << BLOCKS) - 1;
byte outbox; /* whom the unfinished send is for, or 0 */
bit needs_block;

/* Each receiver's own. Letters taken beyond those received are the early messages. */
byte taken[RANKS], receives[RANKS];

#define ALL_SENT (sent[1] == LETTERS && sent[RANKS - 1])
#define STEP 0
#define PENDING (rank == 0 && outbox || taken[rank] < receives[rank])

hidden byte payload_is_right; /* names the assertion, in spin's report */

inline release(block) {
    if :: block != NO_BLOCK -> free_blocks = free_blocks | 1 << block :: else fi;
    block = NO_BLOCK
}

inline reclaim(to) {
    if :: reclaimed[to] != sent[to] -> preempt() :: else fi;
    do
    :: reclaimed[to] != memory[TAKEN(to)] && reclaimed[to] != sent[to] ->
        release(route_blocks[LETTER(to, reclaimed[to])]);
        reclaimed[to]++
    :: else -> break
    od
}

#define UNREAD(to) (sent[to] - reclaimed[to])
#define RING_IS_FULL (UNREAD(outbox) == RING)

inline write_letter() {
    if :: RING_IS_FULL -> reclaim(outbox) :: else fi;
    /* Rank 2's letter is the last, so only rank 1 can be holding blocks. */
    if :: !RING_IS_FULL && needs_block && !free_blocks -> reclaim(1) :: else fi;
    if
    :: !RING_IS_FULL && (!needs_block || free_blocks) ->
        letter = LETTER(outbox, sent[outbox]);
        letter_block[letter] = (needs_block -> (free_blocks & 1 -> 0 : 1) : NO_BLOCK);
        route_blocks[letter] = letter_block[letter];
        if
        :: needs_block ->
            pool[letter_block[letter]] = PAYLOAD(outbox, sent[outbox]);
            free_blocks = free_blocks & ~(1 << letter_block[letter])
        :: else -> letter_data[letter] = PAYLOAD(outbox, sent[outbox])
        fi;
        sent[outbox]++;
        store(letter, sent[outbox]);
        peer = outbox; outbox = 0; needs_block = false; letter = 0; moved = true;
        fence();
        ring(peer);
        peer = 0
    :: else
    fi
}

inline check_payload(number) {
    letter = LETTER(rank, number);
    if
    :: letter_block[letter] == NO_BLOCK ->
        payload_is_right = letter_data[letter] == PAYLOAD(rank, number);
        letter_data[letter] = 0 /* wiped, so that old payloads do not multiply the states */
    :: else ->
        payload_is_right = pool[letter_block[letter]] == PAYLOAD(rank, number);
        pool[letter_block[letter]] = 0
    fi;
    assert(payload_is_right);
    letter_block[letter] = 0;
    letter = 0
}

inline read_letters(even_unexpected) {
    do
    :: count < RING && (even_unexpected || PENDING) ->
        preempt();
        if :: memory[STAMP(rank, taken[rank])] != taken[rank] + 1 -> break :: else fi;
#ifdef BUG_TAKEN_BEFORE_READ
        store(TAKEN(rank), taken[rank] + 1);
        preempt();
        check_payload(taken[rank]);
#else
        check_payload(taken[rank]);
        store(TAKEN(rank), taken[rank] + 1);
#endif
        taken[rank]++;
        count++
    :: else -> break
    od;
    if
    :: count ->
        count = 0;
        moved = true;
#ifndef BUG_NO_FENCE_AFTER_TAKING
        fence();
#endif
        ring(0)
    :: else
    fi
}

inline advance() {
    if
    :: rank == 0 -> write_letter()
    :: else -> read_letters(false)
    fi
}

inline ask(whom) {
    preempt();
    if :: !asked[whom] -> asked[whom] = true; poke(whom) :: else fi
}

inline ask_for_room() {
    if
    :: rank == 0 ->
        reclaim(1);
#ifdef BUG_ASKS_ONLY_ADDRESSEE
        if :: UNREAD(1) && outbox == 1 -> ask(1) :: else fi
#else
        if :: UNREAD(1) -> ask(1) :: else fi
#endif
    :: else
    fi
}

#include "waiting.inc"

inline answer() {
    preempt();
    was_asked = asked[rank];
#ifndef BUG_ANSWERS_AFTER_DRAIN
    if :: was_asked -> preempt(); asked[rank] = false :: else fi
#endif
}

inline drain() {
    if
    :: was_asked ->
        was_asked = false;
        read_letters(true);
        if :: moved -> wake_sleepers(); moved = false :: else fi;
#ifdef BUG_ANSWERS_AFTER_DRAIN
        preempt();
        asked[rank] = false
#endif
    :: else
    fi
}

active [RANKS] proctype caller() {
    byte rank = thread, letter, count;
    THREAD_LOCALS;
    atomic {
        if
        :: rank < 2
        :: rank == 1 -> ALL_SENT
        :: rank == 2 && sent[1] == LETTERS /* any earlier, it would only go to sleep */
        fi;
        do
        :: (rank == 0 -> ALL_SENT : receives[rank] == (rank == 1 -> LETTERS : 1)) -> break
        :: else ->
            lock();
            if
            :: rank == 0 ->
                outbox = (sent[1] < LETTERS -> 1 : 2);
                if :: needs_block = true :: skip fi
            :: else -> receives[rank]++
            fi;
            drive(!PENDING);
            leave()
        od
    }
}

/* Every call here blocks, so there is nothing for it to drive. */
active proctype service() {
    byte rank = 1, letter, count;
    bit alert, was_asked;
    THREAD_LOCALS;
    atomic {
        do
        :: rest();
            answer();
            lock();
            drain();
            unlock()
        od
    }
}
