/* What the tcp store's server is asked, against a plain model of its table.
 *
 * Each visit is an operation, a key, an expected value and a value of one byte each, and damage. */
#include "fuzz/harness.h"
#include "fuzz/world.h"
#include "rendezvous/network.h"
#include "rendezvous/store_tcp_server.h"

#include <errno.h>
#include <poll.h>
#include <string.h>

enum { MOST_KEYS = 3, MOST_VISITS = 12 };

typedef struct entry {
    bool used;
    char key[HK_STORE_KEY_BYTES], value[HK_STORE_VALUE_BYTES];
} entry;

static entry model[MOST_KEYS];

static entry *find(const char *key)
{
    for (entry *row = model; row < model + MOST_KEYS; row++)
        if (key ? row->used && strcmp(row->key, key) == 0 : !row->used)
            return row;
    return NULL;
}

static void check_against_model(const hk_store_query *query, const hk_store_answer *answer)
{
    entry *row = find(query->key);
    const char *held = row ? row->value : "";
    REQUIRE(strcmp(answer->value, query->operation == HK_STORE_GET ? held : "") == 0);
    if (query->operation == HK_STORE_GET) {
        REQUIRE(answer->outcome == (row ? HK_STORE_YES : HK_STORE_NO));
    } else if (query->operation == HK_STORE_REMOVE) {
        REQUIRE(answer->outcome == HK_STORE_YES);
        if (row)
            row->used = false;
    } else if (query->operation == HK_STORE_REPLACE && strcmp(held, query->expected) != 0) {
        REQUIRE(answer->outcome == HK_STORE_NO);
    } else {
        row = row ? row : find(NULL);
        REQUIRE(answer->outcome == (row ? HK_STORE_YES : HK_STORE_FULL));
        if (!row)
            return;
        row->used = true;
        memcpy(row->key, query->key, sizeof row->key);
        memcpy(row->value, query->value, sizeof row->value);
    }
}

/* Until the server hangs up. */
static size_t hear_all(int end, void *data, size_t room)
{
    size_t total = 0;
    for (ssize_t got; poll(&(struct pollfd){.fd = end, .events = POLLIN}, 1, -1) != 0;) {
        got = recv(end, (char *)data + total, room - total, 0);
        if (got > 0)
            total += (size_t)got;
        else if (got == 0 || errno != EAGAIN) /* after libFuzzer's alarm */
            break;
    }
    return total;
}

static void visit(fuzz_input *input)
{
    hk_store_query query = {.preamble = {HK_STORE_MAGIC, HK_STORE_WIRE_VERSION}, .proof = world_master_proof};
    query.operation = input_byte(input);
    query.key[0] = (char)input_byte(input);
    query.expected[0] = (char)input_byte(input);
    query.value[0] = (char)input_byte(input);
    const hk_store_preamble preamble = query.preamble;
    input_damage(input, &query, sizeof query);

    struct {
        hk_store_greeting greeting;
        hk_store_answer answer;
        char excess;
    } heard;
    int end = world_call();
    world_say(end, &query, sizeof query);
    size_t bytes = hear_all(end, &heard, sizeof heard);
    world_hang_up(&end);

    bool proves = memcmp(&query.proof, &world_master_proof, sizeof query.proof) == 0;
    bool well_formed = query.operation <= HK_STORE_REMOVE && memchr(query.key, 0, sizeof query.key) &&
                       memchr(query.expected, 0, sizeof query.expected) &&
                       memchr(query.value, 0, sizeof query.value);
    bool answered = memcmp(&query.preamble, &preamble, sizeof preamble) == 0 && (well_formed || !proves);
    REQUIRE(bytes == sizeof heard.greeting + (answered ? sizeof heard.answer : 0));
    if (answered && proves)
        check_against_model(&query, &heard.answer);
    else if (answered)
        REQUIRE(heard.answer.outcome == HK_STORE_WRONG_SECRET && !*heard.answer.value);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    fuzz_input input = {data, size};
    hk_store_server *server;
    int listener;
    memset(model, 0, sizeof model);
    world_start((world_rules){0});
    REQUIRE(!hk_network_listen(&(hk_endpoint){0}, &listener));
    REQUIRE(!hk_store_server_start(listener, (hk_digest){{1}}, (hk_digest){{2}}, MOST_KEYS, &server));
    for (int visits = 0; visits < MOST_VISITS && input.left; visits++)
        visit(&input);
    hk_store_server_stop(server);
    world_end();
    return 0;
}
