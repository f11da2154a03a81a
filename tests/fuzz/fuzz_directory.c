/* What a start reads from its store: roots' records, notes, the draw that hands out ranks, and gathered
 * records.
 *
 * Two bytes give the kind of run and the rank. For a store of keys, each line after them is what the next
 * read finds, with @ for this process's network and * for a name. For a store that gathers, damage follows.
 */
#include "fuzz/harness.h"
#include "fuzz/world.h"
#include "rendezvous/exchange_parts.h"
#include "rendezvous/store_kinds.h"

#include <string.h>

enum { SIZE = 4, GATHERS = 'g', UNNUMBERED = 'u', ANSWERS = 'a' };
#define TIMEOUT (50 * HK_MILLISECOND)

static fuzz_input values;
static hk_token network;
static char last_value[HK_STORE_VALUE_BYTES];
static int removals;

static int set(void *context, const char *key, const char *value)
{
    (void)context;
    REQUIRE(strlen(key) < HK_STORE_KEY_BYTES && !key[strspn(key, "abcdefghijklmnopqrstuvwxyz0123456789-")]);
    REQUIRE(strlen(value) < HK_STORE_VALUE_BYTES - 1 && is_plain_text(value));
    hk_text_copy(last_value, sizeof last_value, value);
    return 0;
}

static int get(void *context, const char *key, char *value, size_t capacity)
{
    (void)context, (void)key;
    hk_text text = hk_text_start(value, capacity);
    for (uint8_t letter; (letter = input_byte(&values)) && letter != '\n';)
        if (letter == '@' || letter == '*')
            hk_text_add(&text, "%s", letter == '@' ? network.text : "0123456789abcdef0123456789abcdef");
        else
            hk_text_add(&text, "%c", letter);
    return *value != '\0';
}

static int get_last_value(void *context, const char *key, char *value, size_t capacity)
{
    (void)context, (void)key;
    hk_text_copy(value, capacity, last_value);
    return 1;
}

static int replace(void *context, const char *key, const char *expected, const char *value)
{
    (void)expected;
    return set(context, key, value) == 0;
}

/* No value may make a rank flood the store. */
static void count_removal(void *context, const char *key)
{
    (void)context, (void)key;
    REQUIRE(++removals < 1000);
}

static int allgather(void *context, const void *own, void *all, size_t bytes)
{
    (void)context;
    for (size_t rank = 0; rank < SIZE; rank++) {
        hk_root_record *record = memcpy((char *)all + rank * bytes, own, bytes);
        hk_text_copy(record->name.text, sizeof record->name, "0123456789abcdef0123456789abcdef");
    }
    input_damage(&values, all, SIZE * bytes);
    return 0;
}

static bool answer(int end, const struct sockaddr *address)
{
    (void)end, (void)address;
    return values.left > 0;
}

static void check_a_record_reads_back(hocket_store callbacks)
{
    hk_directory reader = {0}, writer = {0};
    hk_root_record first, second;
    bool found;
    REQUIRE(!hk_store_open_callbacks(&callbacks, &reader.store));
    callbacks.get = get_last_value;
    REQUIRE(!hk_store_open_callbacks(&callbacks, &writer.store));
    REQUIRE(!hk_directory_find(&reader, 0, &first, &found));
    if (found) {
        REQUIRE(!hk_directory_publish(&writer, 0, &first));
        REQUIRE(!hk_directory_find(&writer, 0, &second, &found) && found);
        REQUIRE(strcmp(first.name.text, second.name.text) == 0);
        REQUIRE(strcmp(first.secret.text, second.secret.text) == 0);
        REQUIRE(first.endpoint.port == second.endpoint.port && first.endpoint.count == second.endpoint.count);
        REQUIRE(memcmp(first.endpoint.addresses, second.endpoint.addresses,
                       first.endpoint.count * sizeof(hk_address)) == 0);
    }
    hk_directory_close(&reader);
    hk_directory_close(&writer);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static hk_settings settings;
    const hocket_store callbacks = {sizeof callbacks, NULL, set, get, count_removal, replace};
    hocket_config config = HOCKET_CONFIG_INIT;
    values = (fuzz_input){data, size};
    removals = 0;
    uint8_t kind = input_byte(&values), rank = input_byte(&values) % SIZE;
    REQUIRE(*network.text || !hk_network_identity(&network));
    fuzz_input start = values;
    check_a_record_reads_back(callbacks);
    values = start;

    settings = (hk_settings){.rank = kind == UNNUMBERED ? HOCKET_UNSET : rank,
                             .size = SIZE,
                             .ranks_per_root = 2,
                             .timeout = TIMEOUT};
    config.store_callbacks = kind == GATHERS ? NULL : &callbacks;
    config.allgather = kind == GATHERS ? allgather : NULL;
    world_start((world_rules){.answer = kind == ANSWERS || kind == UNNUMBERED ? answer : NULL});
    hk_exchange *exchange;
    hocket_status status = hk_exchange_open(&settings, &config, "", &exchange);
    if (!status) {
        REQUIRE(settings.rank >= 0 && settings.rank < SIZE);
        status = hk_exchange_allgather(exchange, "", (char[SIZE]){0}, 1);
    }
    hk_exchange_close(exchange, status);
    require_sound_failure(status); /* no other rank ever speaks */
    REQUIRE(world_elapsed() < 3 * HK_SECOND);
    world_end();
    return 0;
}
