/* Start-up's frames and greetings. The library is one rank, and the input plays all the others.
 *
 * Three bytes give the size, the rank and the ranks for each root. Each move after them is a letter and the
 * connection that it is for, and for a frame a number and damage. */
#include "fuzz/harness.h"
#include "fuzz/world.h"
#include "rendezvous/exchange_parts.h"

#include <stdlib.h>
#include <string.h>
#include <sys/un.h>

enum { MOST_RANKS = 8, MOST_CONNECTIONS = 48, RECORD_BYTES = 8, ALLGATHERS = 3 };
#define TIMEOUT (100 * HK_MILLISECOND)
#define TERMS "A=1\nB=2\n"

static fuzz_input moves;
static hk_settings settings;
static int connection_count;
static struct {
    int end;
    hk_token root_name;
} connections[MOST_CONNECTIONS];

static bool answer(int end, const struct sockaddr *address)
{
    if (connection_count == MOST_CONNECTIONS || !moves.left)
        return false;
    connections[connection_count].end = end;
    memcpy(&connections[connection_count++].root_name,
           ((const struct sockaddr_un *)address)->sun_path + sizeof "hocket-", HK_TOKEN_LETTERS);
    return true;
}

static void say_frame(int end, uint32_t type, const void *body, size_t length)
{
    hk_frame *frame = hk_frame_make(type, body, length);
    size_t bytes = sizeof frame->header + length;
    char *start = (char *)frame + offsetof(hk_frame, header);
    input_damage(&moves, start, bytes);
    world_say(end, start, bytes);
    hk_frame_release(&frame);
}

static void say_greeting(int index, hk_frame_type type, int rank, bool knows_secret)
{
    struct {
        hk_frame_header header;
        hk_greeting body;
    } challenge;
    hk_greeting greeting = {.version = HK_EXCHANGE_VERSION,
                            .rank = rank,
                            .pid = 1000 + index,
                            .topology = {settings.size, settings.ranks_per_root},
                            .root_name = connections[index].root_name,
                            .host = "peer",
                            .terms = TERMS};
    if (type == HK_FRAME_HELLO && recv(connections[index].end, &challenge, sizeof challenge, 0) > 0)
        greeting.root_name = challenge.body.root_name;
    if (knows_secret)
        greeting.proof = world_master_proof;
    say_frame(connections[index].end, type, &greeting, offsetof(hk_greeting, terms) + strlen(TERMS));
}

static void speak(int index, uint8_t letter, uint8_t number)
{
    static const char zeros[MOST_RANKS * RECORD_BYTES];
    int end = connections[index].end;
    hk_failure failure = {{.status = number, .rank = 1, .rank_count = 1, .ranks = {1}}, "rank 1 failed"};
    switch (letter) {
    case 'C':
        say_greeting(index, HK_FRAME_CHALLENGE, number, false);
        break;
    case 'H':
    case 'h':
        say_greeting(index, HK_FRAME_HELLO, number, letter == 'H');
        break;
    case 'W':
        say_frame(end, HK_FRAME_WELCOME, &(hk_welcome){world_master_proof, 7, "root"}, sizeof(hk_welcome));
        break;
    case 'R':
        say_frame(end, HK_FRAME_RECORDS, zeros, number % (MOST_RANKS + 1) * (size_t)RECORD_BYTES);
        break;
    case 'S':
        say_frame(end, HK_FRAME_SEED, zeros, sizeof(hk_digest));
        break;
    case 'F':
        say_frame(end, HK_FRAME_FAILURE, &failure, sizeof failure);
        break;
    case 'I':
        say_frame(end, HK_FRAME_IMPATIENT, &(hk_impatience){number, TIMEOUT}, sizeof(hk_impatience));
        break;
    default:
        say_frame(end, number, NULL, 0);
    }
}

static bool take_turn(void)
{
    uint8_t letter = input_byte(&moves);
    int index = input_byte(&moves) % MOST_CONNECTIONS;
    if (letter == '+' && connection_count < MOST_CONNECTIONS) {
        connections[connection_count++].end = world_call();
    } else if (letter == '.' || letter == 0 || index >= connection_count) {
        return false;
    } else if (letter == '-') {
        world_hang_up(&connections[index].end);
    } else if (letter == '"') {
        fuzz_input raw = input_piece(&moves);
        world_say(connections[index].end, raw.data, raw.left);
    } else {
        speak(index, letter, input_byte(&moves));
    }
    return true;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    moves = (fuzz_input){data, size};
    connection_count = 0;
    memset(connections, 0, sizeof connections);
    settings = (hk_settings){.timeout = TIMEOUT, .secret = "secret"};
    settings.size = 2 + input_byte(&moves) % (MOST_RANKS - 1);
    settings.rank = input_byte(&moves) % settings.size;
    settings.ranks_per_root = 1 + input_byte(&moves) % MOST_RANKS;
    world_start((world_rules){.take_turn = take_turn, .answer = answer});

    hk_exchange *exchange;
    char *all = malloc((size_t)settings.size * RECORD_BYTES);
    hocket_status status = hk_exchange_open(&settings, &(hocket_config)HOCKET_CONFIG_INIT, TERMS, &exchange);
    for (int round = 0; round < ALLGATHERS && !status; round++)
        status = hk_exchange_allgather(exchange, "a record", all, RECORD_BYTES);
    hk_exchange_close(exchange, status);
    free(all);

    if (status)
        require_sound_failure(status);
    REQUIRE(status || world_proofs_accepted);
    /* Rank 0 calls nobody, and strangers who call it change nothing. */
    REQUIRE(settings.rank || world_proofs_accepted || status == HOCKET_ERR_TIMEOUT);
    REQUIRE(world_elapsed() < ALLGATHERS * (TIMEOUT + HK_SECOND) + HK_SECOND);
    world_end();
    return 0;
}
