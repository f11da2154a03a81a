/* The messages of the meeting that hands out shared memory. The library is the host or a guest.
 *
 * Two bytes give the count and the member. Each move after them is a letter and the connection that it is
 * for, and for a message its type, a number and damage. */
#include "base/descriptor.h"
#include "fuzz/harness.h"
#include "fuzz/world.h"
#include "rendezvous/meeting_wire.h"
#include "rendezvous/unix_socket.h"

#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

enum { MOST_CONNECTIONS = 48, MEMORY_BYTES = 4096 };
#define TIMEOUT (100 * HK_MILLISECOND)

static fuzz_input moves;
static int ends[MOST_CONNECTIONS], end_count, attachments;

static bool answer(int end, const struct sockaddr *address)
{
    (void)address;
    if (end_count == MOST_CONNECTIONS || !moves.left)
        return false;
    ends[end_count++] = end;
    return true;
}

/* An 'M' proves the secret, and an 'm' does not. The number is the member, the status and the memory's size.
 */
static void say_message(int end, uint8_t letter)
{
    hk_wire_message message;
    hk_wire_start(&message, input_byte(&moves), HOCKET_OK);
    uint8_t number = input_byte(&moves);
    message.member = message.waited_ms = number;
    message.failure = (hk_failure){{.status = number, .rank = 1, .rank_count = 1}, "rank 1 failed"};
    if (letter == 'M')
        message.proof = world_master_proof;
    int memory = message.type == HK_WIRE_GRANT && number ? memfd_create("fuzz", 0) : -1;
    REQUIRE(memory < 0 || ftruncate(memory, (off_t)number * MEMORY_BYTES) == 0);
    input_damage(&moves, &message, sizeof message);
    hk_socket_send(end, &message, sizeof message, memory);
    close(memory);
}

static void check_no_memory_for_strangers(void)
{
    for (int i = 0; i < end_count; i++)
        for (int memory; hk_socket_receive(ends[i], &(char){0}, 1, &memory) > 0; hk_descriptor_close(&memory))
            REQUIRE(memory < 0 || world_proofs_accepted);
}

static bool take_turn(void)
{
    uint8_t letter = input_byte(&moves);
    int index = input_byte(&moves) % MOST_CONNECTIONS;
    if (letter == '+' && end_count < MOST_CONNECTIONS) {
        ends[end_count++] = world_call();
    } else if (letter == '.' || letter == 0 || index >= end_count) {
        return false;
    } else if (letter == '-') {
        world_hang_up(&ends[index]);
    } else if (letter == '"') {
        fuzz_input raw = input_piece(&moves);
        world_say(ends[index], raw.data, raw.left);
    } else {
        say_message(ends[index], letter);
    }
    return true;
}

static hocket_status nobody_has_failed(void *context, int rank)
{
    (void)context, (void)rank;
    return HOCKET_OK;
}

static hocket_status attach(void *context, int memory)
{
    (void)context;
    struct stat facts;
    REQUIRE(fstat(memory, &facts) == 0 && facts.st_size == MEMORY_BYTES);
    attachments++;
    return HOCKET_OK;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    moves = (fuzz_input){data, size};
    end_count = attachments = 0;
    hk_meeting meeting = {.errand = {.call = "fuzz", .timeout = TIMEOUT, .check = nobody_has_failed},
                          .count = 2 + input_byte(&moves) % 3,
                          .ranks = (const int[]){10, 11, 12, 13},
                          .memory_name = "fuzz",
                          .memory_bytes = MEMORY_BYTES,
                          .attach = attach};
    meeting.member = input_byte(&moves) % meeting.count;
    world_start((world_rules){.take_turn = take_turn, .answer = answer});
    hocket_status status = hk_meet(&meeting);
    check_no_memory_for_strangers();
    if (status)
        require_sound_failure(status);
    REQUIRE(attachments <= 1 && (status || attachments));
    if (meeting.member)
        REQUIRE(!attachments || world_proofs_accepted);
    else
        REQUIRE(status ? world_proofs_accepted || status == HOCKET_ERR_TIMEOUT
                       : world_proofs_accepted >= meeting.count - 1);
    REQUIRE(world_elapsed() < TIMEOUT + HK_SECOND);
    world_end();
    return 0;
}
