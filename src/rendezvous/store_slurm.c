/* Where the tasks of a Slurm step meet: in PMIx if srun offers it, or else at the step's first node. */
#include "base/error.h"
#include "base/secret.h"
#include "rendezvous/store_kinds.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Below the ports that Linux and Kubernetes hand out, and torchrun's defaults. */
enum { FIRST_PORT = 20000, PORT_COUNT = 7000 };

/* The first of "rack[2-3]n[01-04,07],gpu1" is rack2n01. */
static bool first_node(const char *list, char *node, size_t capacity)
{
    hk_text text = hk_text_start(node, capacity);
    while (*list && *list != ',') {
        bool range = *list == '[';
        size_t length = range ? strspn(list + 1, "0123456789") : strcspn(list, ",[");
        hk_text_add(&text, "%.*s", (int)length, list + range);
        const char *last = range ? strchr(list, ']') : list + length - 1;
        if (!length || !last)
            return false;
        list = last + 1;
    }
    return text.length && text.length < capacity - 1; /* a name that was cut may be another node's */
}

static uint16_t choose_port(const char *step)
{
    long reserved = strtol(hk_launcher_variable("SLURM_STEP_RESV_PORTS"), NULL, 10);
    if (reserved >= 1 && reserved <= UINT16_MAX)
        return (uint16_t)reserved;
    hk_digest spread = hk_hmac("port", strlen("port"), step, strlen(step));
    return (uint16_t)(FIRST_PORT +
                      (spread.bytes[0] << 16 | spread.bytes[1] << 8 | spread.bytes[2]) % PORT_COUNT);
}

hocket_status hk_store_open_slurm(const hk_store_request *request, hk_meeting_store **store)
{
    if (strncmp(hk_launcher_variable("PMIX_NAMESPACE"), "slurm.", strlen("slurm.")) == 0) {
        hocket_status status = hk_store_open_pmix(request, store);
        if (status != HOCKET_ERR_UNSUPPORTED)
            return status;
    }
    char step[128];
    snprintf(step, sizeof step, "Slurm %s.%s", hk_launcher_variable("SLURM_JOB_ID"),
             hk_launcher_variable("SLURM_STEP_ID"));
    /* Task 0 need not be on the first node. */
    bool serves = strcmp(hk_launcher_variable("SLURM_NODEID"), "0") == 0 &&
                  strcmp(hk_launcher_variable("SLURM_LOCALID"), "0") == 0;
    hk_tcp_store_plan plan = {.place.port = choose_port(step),
                              .role = serves ? HK_STORE_SERVER : HK_STORE_CLIENT,
                              .any_rank_serves = true,
                              .job = step};
    const char *nodes = hk_launcher_variable("SLURM_STEP_NODELIST");
    if (!first_node(nodes, plan.place.host, sizeof plan.place.host))
        return hk_store_refuse_address(HOCKET_ERR_ARGUMENT, &(hk_store_address){"SLURM_STEP_NODELIST", nodes},
                                       "that is no list of nodes, so set HOCKET_STORE");
    return hk_store_open_planned_tcp(request, &plan, store);
}
