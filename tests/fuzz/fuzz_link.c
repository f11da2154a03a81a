/* A data link: its greeting, its frames, and the notices, chains, cards and proposals in them. The library is
 * rank 0 or 1 of a pair on two hosts, driven from this thread, and the input plays its program and its peer.
 *
 * The first byte is the rank. Each move after it is a letter and its arguments. An echo sends the library's
 * own frames back, with damage, so that every format that it writes is also read. */
#include "api/form.h"
#include "api/roll.h"
#include "engine/by_tcp.h"
#include "engine/chain.h"
#include "engine/matching.h"
#include "engine/service.h"
#include "fuzz/harness.h"
#include "fuzz/world.h"

#include <stdlib.h>
#include <string.h>

enum { MOST_CALLS = 8, MOST_MOVES = 64, GREETING_MAGIC = 0x4c6b6368 };
#define TIMEOUT (400 * HK_MILLISECOND)

static fuzz_input moves;
static hocket_comm *comm;
static int link_end, call_count;
static bool shrinking;
static struct {
    hocket_request *request;
    void *buffer; /* of the exact size, so that a byte written outside it is caught */
} calls[MOST_CALLS];

/* ---- A communicator without a service thread or a first barrier ---- */

hocket_status __wrap_hk_comm_attach(hocket_comm *attached, int memory)
{
    static const hk_token name = {"0123456789abcdef0123456789abcdef"};
    return hk_shm_map(&attached->shm, memory, -1, &name);
}

void __wrap_hk_service_notify(hk_service *service, bool urgent)
{
    (void)service, (void)urgent;
}

hocket_status __wrap_hocket_barrier(hocket_comm *formed, const hocket_opts *opts)
{
    return hocket_batch(formed, NULL, 0, opts);
}

static hocket_status nobody_has_failed(void *context, int rank)
{
    (void)context, (void)rank;
    return HOCKET_OK;
}

static void form(int rank)
{
    static hk_settings settings = {.rank = 0,
                                   .size = 1,
                                   .timeout = TIMEOUT,
                                   .transport = HK_TRANSPORT_TCP,
                                   .interface = "eth0",
                                   .records = "off"};
    hk_formation formation = {.errand = {.call = "fuzz", .timeout = TIMEOUT, .check = nobody_has_failed},
                              .settings = &settings,
                              .rank = rank,
                              .size = 2,
                              .peers = calloc(2, sizeof(hk_peer))};
    hk_endpoint own;
    hk_recorder start_up = {0};
    REQUIRE(!hk_recorder_open_start_up(&start_up, &settings, &(hocket_config)HOCKET_CONFIG_INIT));
    formation.parent = &start_up;
    REQUIRE(formation.peers && !hk_formation_place(&formation));
    REQUIRE(!hk_network_addresses("", false, &own) && !hk_network_listen(&own, &formation.listener));
    formation.peers[1].process = 1;
    formation.peers[0].endpoint = formation.peers[1].endpoint = own;
    REQUIRE(!hk_form(&formation, &comm));
    hk_formation_clear(&formation);
    hk_recorder_free(&start_up);
}

/* As the service thread would. */
static void serve(void)
{
    hk_comm_lock(comm);
    hk_answers_attend(comm);
    hk_by_tcp_attend(comm);
    if (!comm->failed)
        hk_deaths_spread(comm, hk_now());
    hk_comm_unlock(comm);
}

/* ---- The peer ---- */

static bool answer(int end, const struct sockaddr *address)
{
    (void)address;
    if (!moves.left)
        return false;
    world_hang_up(&link_end);
    link_end = end;
    return true;
}

static void greet(int end)
{
    hk_greeting own,
        greeting = {GREETING_MAGIC, input_byte(&moves), !comm->rank, comm->rank, world_master_proof};
    recv(end, &own, sizeof own, 0);
    input_damage(&moves, &greeting, sizeof greeting);
    world_say(end, &greeting, sizeof greeting);
}

static void call_in(void)
{
    int end = world_call();
    greet(end);
    serve();
    recv(end, &(hk_greeting){0}, sizeof(hk_greeting), 0);
    if (comm->tcp.link_of[!comm->rank] && link_end < 0)
        link_end = end;
}

static void echo(void)
{
    static char heard[256 << 10];
    ssize_t bytes = recv(link_end, heard, sizeof heard, 0);
    input_damage(&moves, heard, bytes > 0 ? (size_t)bytes : 0);
    world_say(link_end, heard, bytes > 0 ? (size_t)bytes : 0);
}

/* A kind, a count of bytes that is also its length, an id, and how much of it is sent now. */
static void say_frame(void)
{
    static struct {
        hk_frame head;
        char payload[UINT16_MAX];
    } frame;
    uint8_t kind = input_byte(&moves);
    size_t bytes = input_byte(&moves);
    bytes |= (size_t)input_byte(&moves) << 8;
    if (kind == HK_NOTICE && !bytes)
        bytes = sizeof(hk_failure);
    memset(&frame, 0, sizeof frame.head + bytes);
    frame.head = (hk_frame){{.kind = kind, .dtype = HOCKET_U8, .count = bytes}, input_byte(&moves), bytes};
    size_t held_back = hk_min(input_byte(&moves), bytes);
    input_damage(&moves, &frame, sizeof frame.head + bytes);
    world_say(link_end, &frame, sizeof frame.head + bytes - held_back);
}

static void say_bulletin(hk_topic topic, void *data, size_t bytes)
{
    input_damage(&moves, data, bytes);
    for (size_t offset = 0, piece; offset < bytes; offset += piece) {
        piece = hk_min(bytes - offset, HK_CONTROL_MOST_BYTES);
        hk_frame head = {{.kind = HK_BULLETIN, .tag = (int32_t)topic, .count = bytes}, offset, piece};
        world_say(link_end, &head, sizeof head);
        world_say(link_end, (char *)data + offset, piece);
    }
}

/* An answer to a probe: whether it is in the collective, half its chain's length, and the root's condition,
 * or 4 for a cycle. */
static void say_chain(void)
{
    static hk_chain chain;
    hk_standing standing = {.first_call = input_byte(&moves) % 2, .last_seen = "it was here"};
    hk_topic topic = standing.first_call ? HK_TOPIC_COLLECTIVE_CHAIN : HK_TOPIC_THREAD_CHAIN;
    memset(&chain, 0, sizeof chain);
    chain.length = 2U * input_byte(&moves);
    uint8_t condition = input_byte(&moves);
    chain.closed = condition == 4;
    chain.root = (hk_root){{.process = 7}, {7, "far", "barrier()"}, .condition = condition % 4};
    for (uint32_t i = 0; i < hk_chain_listed(&chain); i++)
        chain.waits[i] = (hk_wait){i, i < 2 ? comm->group : i, (int32_t)(comm->rank + 1 + i) % 2, 1, 1};
    say_bulletin(topic, &chain, hk_chain_bytes(&chain));
    say_bulletin(HK_TOPIC_STANDING, &standing, sizeof standing);
}

static void say_proposal(void)
{
    static hk_proposal proposal;
    memset(&proposal, 0, offsetof(hk_proposal, seats[2]));
    proposal.id = 1;
    proposal.count = 2;
    proposal.seats[1].rank = 1;
    proposal.seats[0].attempt = proposal.seats[1].attempt = input_byte(&moves);
    say_bulletin(HK_TOPIC_PROPOSAL, &proposal, offsetof(hk_proposal, seats[2]));
}

static void speak(uint8_t letter)
{
    if (letter == 'g') {
        greet(link_end);
    } else if (letter == 'e') {
        echo();
    } else if (letter == 'f') {
        say_frame();
    } else if (letter == 'h') {
        say_chain();
    } else if (letter == 'c') {
        say_bulletin(HK_TOPIC_CARD, &(hk_card){HK_CARD_JOINED, 1, .patience = TIMEOUT, .time_left = TIMEOUT},
                     sizeof(hk_card));
    } else if (letter == 'p') {
        say_proposal();
    } else if (letter == '"') {
        fuzz_input raw = input_piece(&moves);
        world_say(link_end, raw.data, raw.left);
    } else if (letter == '-') {
        world_hang_up(&link_end);
    }
}

/* ---- The program ---- */

static void start_call(uint8_t letter)
{
    size_t count = input_byte(&moves);
    count = count == UINT8_MAX ? HOCKET_EAGER_BYTES + 1 : count;
    if (call_count == MOST_CALLS)
        return;
    hocket_opts opts = HOCKET_OPTS_INIT;
    opts.request = &calls[call_count].request;
    void *buffer = calls[call_count++].buffer = calloc(letter == 'x' ? 4 * count : count, 1);
    int peer = letter == '*' ? HOCKET_ANY_SOURCE : !comm->rank;
    hocket_status status =
        letter == 's'   ? hocket_send(comm, buffer, count, HOCKET_U8, peer, 0, &opts)
        : letter == 'a' ? hocket_allreduce(comm, buffer, buffer, count, HOCKET_U8, HOCKET_SUM, &opts)
        : letter == 'x' ? hocket_alltoall(comm, buffer, (char *)buffer + 2 * count, count, HOCKET_U8, &opts)
                        : hocket_recv(comm, buffer, count, HOCKET_U8, peer, 0, &opts);
    if (status)
        require_sound_failure(status);
}

/* Returns whether any call is unfinished. */
static bool drive(void)
{
    bool unfinished = false;
    serve();
    for (int i = 0, done; i < call_count; i++) {
        hocket_status status =
            calls[i].request ? hocket_test(calls[i].request, &done) : (done = 1, HOCKET_OK);
        if (status)
            require_sound_failure(status);
        unfinished |= !done;
    }
    return unfinished;
}

static void let_time_pass(void)
{
    nanosleep(&(struct timespec){.tv_nsec = TIMEOUT / 4}, NULL);
}

static void speak_during_shrink(void)
{
    if (shrinking)
        speak(input_byte(&moves));
}

static void shrink(void)
{
    hocket_comm *survivors;
    shrinking = true;
    hocket_status status = hocket_shrink(comm, NULL, &survivors);
    shrinking = false;
    if (status)
        require_sound_failure(status);
    else
        REQUIRE(hocket_size(survivors) <= 2 &&
                hocket_former_rank(survivors, hocket_rank(survivors)) == comm->rank);
    hocket_destroy(survivors);
    moves.left = 0;
}

static void make_move(uint8_t letter)
{
    if (letter && strchr("sr*ax", letter))
        start_call(letter);
    else if (letter == '+')
        call_in();
    else if (letter == '?')
        world_say(world_call(), "hc", input_byte(&moves) % 3);
    else if (letter == '.')
        let_time_pass();
    else if (letter == 'k')
        shrink();
    else
        speak(letter);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    moves = (fuzz_input){data, size};
    link_end = -1;
    call_count = 0;
    memset(calls, 0, sizeof calls);
    world_start((world_rules){.answer = answer, .take_turn_in_sleep = speak_during_shrink});
    form(input_byte(&moves) % 2);
    for (int made = 0; made < MOST_MOVES && moves.left; made++) {
        make_move(input_byte(&moves));
        drive();
    }
    moves.left = 0;
    /* Whatever was said, no call outlasts its deadline by much. */
    for (hk_time start = world_elapsed(); drive(); let_time_pass())
        REQUIRE(world_elapsed() - start < TIMEOUT + 3 * HK_SECOND);
    hocket_status status = hocket_comm_status(comm);
    if (status)
        require_sound_failure(status);
    for (int i = 0; i < call_count; i++) {
        if (calls[i].request)
            hocket_wait(calls[i].request);
        free(calls[i].buffer);
    }
    hocket_destroy(comm);
    world_end();
    return 0;
}
