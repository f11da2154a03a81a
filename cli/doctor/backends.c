/* Which back ends can run. Each is tried in a process of its own, since that loads a vendor's library. */
#include "doctor/apart.h"
#include "doctor/machine.h"

#include <stdio.h>

static const char *const names[] = {"native", "ucc", "mpi", "nccl", "hccl"};
enum { BACKEND_COUNT = sizeof names / sizeof *names };

typedef struct finding {
    bool available;
    char words[1024];
} finding;

static bool probe(int index, void *results)
{
    finding *found = (finding *)results + index;
    const char *description;
    found->available = hocket_probe_backend(names[index], &description) == HOCKET_OK;
    snprintf(found->words, sizeof found->words, "%s", found->available ? description : hocket_last_error());
    return true;
}

static void refuse_setting(fact_list *facts, const char *name, const char *why)
{
    hocket_fact *setting = (hocket_fact *)facts_find(facts, "settings", "HOCKET_BACKEND");
    if (facts_starts(facts, "settings", "HOCKET_BACKEND", name) && !setting->problem)
        setting->problem = format_text("HOCKET_BACKEND is %s, which cannot run: %s", name, why);
}

void survey_backends(fact_list *facts, double seconds)
{
    static finding findings[BACKEND_COUNT];
    child_end ends[BACKEND_COUNT];
    probe(0, findings); /* the native one loads nothing, and is there even if no process can be started */
    run_apart(&(apart_job){BACKEND_COUNT, probe, findings, sizeof findings, .seconds = seconds}, ends);
    for (int i = 0; i < BACKEND_COUNT; i++) {
        finding *found = &findings[i];
        if (!found->available && ends[i].how != CHILD_DONE)
            snprintf(found->words, sizeof found->words, "the process that tried its library %s",
                     ends[i].words);
        facts_add_value(facts, "backends", names[i], found->available ? "available" : "unavailable",
                        found->words);
        if (!found->available)
            refuse_setting(facts, names[i], found->words);
    }
}
