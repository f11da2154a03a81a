/* What MPICH's launcher answers in PMI-1. Each line of the input is its next answer. */
#include "rendezvous/store_pmi.c" /* NOLINT(bugprone-suspicious-include): each run needs a new session */

#include "base/descriptor.h"
#include "fuzz/harness.h"
#include "fuzz/world.h"

enum { SIZE = 2, RECORD_BYTES = 3 };

static fuzz_input answers;
static int launcher;
static const char *last_answer;

int __wrap_atexit(void (*function)(void))
{
    (void)function;
    return 0;
}

static bool answer(int end, const struct sockaddr *address)
{
    (void)address;
    launcher = end;
    return true;
}

static bool take_turn(void)
{
    const char *line = input_line(&answers);
    if (!line)
        return false;
    last_answer = line;
    world_say(launcher, line, strlen(line));
    world_say(launcher, "\n", 1);
    return true;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    answers = (fuzz_input){data, size};
    memset(&session, 0, sizeof session);
    world_start((world_rules){.take_turn = take_turn, .answer = answer});
    hk_time deadline = hk_now() + HK_TICK;
    pmi_store store = {.wait = {.awaited = "the launcher", .deadline = &deadline},
                       .link = hk_network_dial(&(hk_address){0}, 1),
                       .size = SIZE};
    uint8_t all[SIZE][RECORD_BYTES] = {{0}};
    hocket_status status = allgather(&store.base, "abc", all, RECORD_BYTES);
    if (status) {
        require_sound_failure(status);
    } else {
        char letters[32];
        snprintf(letters, sizeof letters, " value=%02x%02x%02x", all[1][0], all[1][1], all[1][2]);
        REQUIRE(strcasestr(last_answer, letters));
    }
    end_session();
    hk_descriptor_close(&store.link);
    input_forget_lines();
    world_end();
    return 0;
}
