/* What the servers of the tcp, torchrun and Redis stores answer.
 *
 * The first byte picks the store. Then each letter is a request, followed by what the server says:
 * damage to a greeting and an answer for tcp, and otherwise a piece, how often its
 * last byte repeats in fours, and whether the server then hangs up. */
#include "fuzz/harness.h"
#include "fuzz/world.h"
#include "rendezvous/store_kinds.h"
#include "rendezvous/store_tcp_wire.h"

#include <stdlib.h>
#include <string.h>

enum { TCP = 't', TORCH = 'p', REDIS_WITH_PASSWORD = 'R', MOST_REQUESTS = 4 };
#define TIMEOUT (50 * HK_MILLISECOND)
#define PASSWORD "hunter2"

static fuzz_input script;
static uint8_t kind;
static int server;

static void say_reply(void)
{
    char filler[4 * UINT8_MAX];
    fuzz_input piece = input_piece(&script);
    memset(filler, piece.left ? piece.data[piece.left - 1] : 0, sizeof filler);
    world_say(server, piece.data, piece.left);
    world_say(server, filler, 4 * (size_t)input_byte(&script));
    if (input_byte(&script) % 2)
        shutdown(server, SHUT_WR);
}

static bool answer(int end, const struct sockaddr *address)
{
    (void)address;
    server = script.left ? end : -1;
    if (server >= 0 && kind == TCP) {
        struct {
            hk_store_greeting greeting;
            hk_store_answer answer;
        } said = {{.preamble = {HK_STORE_MAGIC, HK_STORE_WIRE_VERSION}, .job = world_master_proof},
                  {HK_STORE_YES, "value", world_master_proof}};
        input_damage(&script, &said, sizeof said);
        world_say(end, &said, sizeof said);
    }
    return server >= 0;
}

static bool take_turn(void)
{
    if (kind == TCP || !script.left)
        return false;
    say_reply();
    return true;
}

static hocket_status open_store(hk_store_request *request, hk_settings *settings, hk_meeting_store **store)
{
    static const hk_launch torchrun = {.launcher = "torchrun", .kind = HK_TORCHRUN, .rank = 1, .size = 2};
    if (!getenv("MASTER_ADDR")) {
        setenv("MASTER_ADDR", "192.0.2.2", 1);
        setenv("MASTER_PORT", "1", 1);
        setenv("TORCHELASTIC_USE_AGENT_STORE", "True", 1);
    }
    request->launch = kind == TORCH ? &torchrun : NULL;
    hk_text_copy(settings->store, sizeof settings->store,
                 kind == TORCH                 ? ""
                 : kind == TCP                 ? "tcp://192.0.2.2:1"
                 : kind == REDIS_WITH_PASSWORD ? "redis://:" PASSWORD "@192.0.2.2:1/job"
                                               : "redis://192.0.2.2:1/job");
    return hk_stores_open(request, store);
}

static hocket_status ask(hk_meeting_store *store, uint8_t letter)
{
    char value[HK_STORE_VALUE_BYTES];
    bool yes = false;
    int proofs_before = world_proofs_accepted;
    hocket_status status = HOCKET_OK;
    memset(value, 'x', sizeof value);
    if (letter == 's') {
        status = store->set(store, "key", "value");
    } else if (letter == 'r' && store->replace) {
        status = store->replace(store, "key", "old", "new", &yes);
    } else if (letter == 'd') {
        store->remove(store, "key");
    } else {
        status = store->get(store, "key", value, &yes);
        REQUIRE(memchr(value, 0, sizeof value) && (yes || !*value));
    }
    REQUIRE(!(yes && status));
    REQUIRE(!yes || kind != TCP || world_proofs_accepted >= proofs_before + 2); /* the job and the secret */
    return status;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static hk_settings settings = {.rank = 1, .size = 2};
    script = (fuzz_input){data, size};
    kind = input_byte(&script);
    world_start((world_rules){.take_turn = take_turn, .answer = answer});
    hk_meeting_store *store;
    hk_store_request request = {&settings, &(hocket_config)HOCKET_CONFIG_INIT, NULL, hk_now() + TIMEOUT};
    REQUIRE(!open_store(&request, &settings, &store) && store);
    for (int asked = 0; asked < MOST_REQUESTS && script.left; asked++) {
        hocket_status status = ask(store, input_byte(&script));
        if (!status)
            continue;
        require_sound_failure(status);
        REQUIRE(!strstr(hocket_last_error(), PASSWORD) || memmem(data, size, PASSWORD, strlen(PASSWORD)));
    }
    store->close(store);
    REQUIRE(world_elapsed() < TIMEOUT + MOST_REQUESTS * (300 * HK_MILLISECOND));
    world_end();
    return 0;
}
