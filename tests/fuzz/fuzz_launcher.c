/* The variables of torchrun, the MPI launchers and Slurm, up to the store that they lead to. The input is
 * the environment. */
#include "fuzz/harness.h"
#include "fuzz/world.h"
#include "rendezvous/identity.h"
#include "rendezvous/store_kinds.h"

#include <string.h>

hocket_status __wrap_hk_store_open_planned_tcp(const hk_store_request *request, const hk_tcp_store_plan *plan,
                                               hk_meeting_store **store)
{
    (void)store;
    const char *host = plan->place.host;
    REQUIRE(plan->place.port && *host && memchr(host, 0, sizeof plan->place.host));
    /* A name that was cut short might be that of another host. */
    REQUIRE(strlen(host) < sizeof plan->place.host - 1);
    if (request->launch->kind == HK_SLURM)
        REQUIRE(!strpbrk(host, "[,"));
    return HOCKET_OK;
}

hocket_status __wrap_hk_store_open_pmix(const hk_store_request *request, hk_meeting_store **store)
{
    (void)request, (void)store;
    return hk_fail(HOCKET_ERR_UNSUPPORTED, "no PMIx");
}

/* PMI_FD could name one of this process's own descriptors. */
hocket_status __wrap_hk_store_open_pmi(const hk_store_request *request, hk_meeting_store **store)
{
    (void)request, (void)store;
    return HOCKET_OK;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static hk_settings settings;
    const hocket_config config = HOCKET_CONFIG_INIT;
    hk_membership membership;
    hk_meeting_store *store = NULL;
    world_start((world_rules){0});
    input_environment(&(fuzz_input){data, size});
    settings.rank = settings.size = HOCKET_UNSET;
    hocket_status status = hk_identify(&settings, &config, &membership);
    if (!status) {
        REQUIRE(settings.rank >= 0 && settings.rank < settings.size && settings.size <= HOCKET_MAX_RANKS);
        REQUIRE(membership.launch.launcher == hk_launcher_name());
        REQUIRE(membership.launch.launcher || settings.size == 1);
        hk_store_request request = {&settings, &config, &membership.launch, hk_now() + HK_SECOND};
        status = hk_stores_open(&request, &store);
        if (store)
            store->close(store);
    }
    if (status)
        require_sound_failure(status);
    input_forget_lines();
    world_end();
    return 0;
}
