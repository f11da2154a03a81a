/* HOCKET_* settings, forced algorithms, store URLs, interfaces and group ids. The input is the environment,
 * in which GROUP_ID and ALGORITHM stand for those fields of the config. */
#include "base/types.h"
#include "fuzz/harness.h"
#include "fuzz/world.h"
#include "rendezvous/identity.h"
#include "rendezvous/stores.h"
#include "schedule/forced.h"

#include <stdlib.h>
#include <string.h>

static bool passes(hocket_status status)
{
    if (status)
        require_sound_failure(status);
    REQUIRE(!status || status == HOCKET_ERR_ARGUMENT || status == HOCKET_ERR_UNSUPPORTED);
    return !status;
}

static bool is_choice(int value, const char *const *names)
{
    for (int i = 0; names[i]; i++)
        if (i == value)
            return true;
    return false;
}

static void check_algorithms(hk_settings *settings)
{
    hk_tuning first = {0}, second = {0};
    if (!passes(hk_forced_read(settings, &first)))
        return;
    hk_text text = hk_text_start(settings->algorithm, sizeof settings->algorithm);
    hk_forced_text(&first, &text);
    REQUIRE(hk_forced_read(settings, &second) == HOCKET_OK);
    REQUIRE(memcmp(first.forced, second.forced, sizeof first.forced) == 0);
}

/* A rank that is alone has its store's address checked, and opens nothing. */
static void check_store(hk_settings *settings, const hocket_config *config)
{
    static const char with_password[] = "redis://:hunter2@";
    hk_meeting_store *store;
    settings->size = 1;
    bool accepted = passes(hk_stores_open(&(hk_store_request){settings, config, NULL, 0}, &store));
    REQUIRE(!store);
    REQUIRE(!accepted || !*settings->store || strstr(settings->store, "://"));
    if (!accepted && strncmp(settings->store, with_password, strlen(with_password)) == 0 &&
        !strstr(settings->store + strlen(with_password), "hunter2"))
        REQUIRE(!strstr(hocket_last_error(), "hunter2"));
}

static void check_identity(hk_settings *settings, hocket_config config)
{
    hocket_group_id id;
    hk_membership membership;
    const char *text = getenv("GROUP_ID");
    memset(&id, 'a', sizeof id);
    if (text) {
        memcpy(id.text, text, hk_min(strlen(text) + 1, sizeof id.text));
        config.group_id = &id;
    }
    if (!passes(hk_identify(settings, &config, &membership)))
        return;
    REQUIRE(settings->size >= 1 && settings->size <= HOCKET_MAX_RANKS);
    REQUIRE(settings->rank >= HOCKET_UNSET && settings->rank < settings->size);
    REQUIRE(!text ||
            (strlen(text) == strlen(HK_GROUP_ID_PREFIX) + HK_TOKEN_LETTERS && membership.secret_given));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static hk_settings settings;
    hocket_config config = HOCKET_CONFIG_INIT;
    hk_endpoint endpoint;
    world_start((world_rules){0});
    input_environment(&(fuzz_input){data, size});
    config.algorithm = getenv("ALGORITHM");
    if (passes(hk_settings_read(&settings, &config))) {
        REQUIRE(settings.timeout > 0 && settings.timeout <= HK_FOREVER && settings.ranks_per_root >= 1);
        REQUIRE(is_choice(settings.backend, hk_backend_names));
        REQUIRE(is_choice(settings.transport, hk_transport_names));
        REQUIRE(is_choice(settings.custom_allreduce, hk_switch_names));
        if (passes(hk_network_addresses(settings.interface, false, &endpoint)))
            REQUIRE(endpoint.count == 1);
        check_algorithms(&settings);
        check_identity(&settings, config);
        check_store(&settings, &config);
    }
    input_forget_lines();
    world_end();
    return 0;
}
