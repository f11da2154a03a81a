/* hocket_split: one allgather of colours and keys, and then each colour forms its communicator. */
#include "api/entry.h"
#include "api/form.h"
#include "schedule/forced.h"

#include <stdlib.h>
#include <string.h>

typedef struct ballot {
    int32_t color, key;
    uint64_t terms[HK_TERM_COUNT]; /* a hash of each line */
    hk_token token;
    hk_endpoint endpoint;
} ballot;

typedef struct division {
    hocket_config config;
    hk_settings settings;
    char terms[HK_TERMS_BYTES];
    hk_formation formation;
    ballot own;
    int *members; /* old ranks, by new rank; the end of the same allocation */
    ballot ballots[];
} division;

static hocket_status read_config(const hocket_comm *comm, const hocket_config *given, hocket_config *config,
                                 hk_settings *settings, char *terms)
{
    *settings = (hk_settings){.timeout = comm->timeout,
                              .transport = comm->transport,
                              .custom_allreduce = comm->tuning.custom_allreduce};
    hk_text_copy(settings->interface, sizeof settings->interface, comm->interface);
    hocket_status status = given ? hk_import_struct("config", config, sizeof *config, given) : HOCKET_OK;
    if (status)
        return status;
    /* The two settings constrain each other, so giving either one drops what the parent had. */
    hk_text inherited = hk_text_start(settings->algorithm, sizeof settings->algorithm);
    if (config->algorithm || config->custom_allreduce)
        settings->custom_allreduce = HK_AUTO;
    else
        hk_forced_text(&comm->tuning, &inherited);
    status = hk_settings_override(settings, config);
    return status ? status : hk_check_choices(settings, terms);
}

static hocket_status prepare(hocket_comm *comm, division *self, const hocket_config *config)
{
    self->config = (hocket_config)HOCKET_CONFIG_INIT;
    hocket_status status = read_config(comm, config, &self->config, &self->settings, self->terms);
    if (status || (status = hk_token_make(&self->own.token)))
        return status;
    char *rest = self->terms;
    for (int term = 0; term < HK_TERM_COUNT; term++)
        self->own.terms[term] = hk_label_hash(strsep(&rest, "\n"));
    self->formation.settings = &self->settings;
    bool may_spread = self->own.color >= 0 && (comm->spread || self->settings.transport == HK_TRANSPORT_TCP);
    return may_spread ? hk_formation_listen(&self->formation, comm->peers, comm->size, &self->own.endpoint)
                      : HOCKET_OK;
}

static int by_key_and_rank(const void *one, const void *other, void *context)
{
    const ballot *ballots = context;
    int first = *(const int *)one, second = *(const int *)other;
    if (ballots[first].key != ballots[second].key)
        return ballots[first].key < ballots[second].key ? -1 : 1;
    return first - second;
}

static hocket_status compare_terms(const hocket_comm *comm, const division *self)
{
    const char *line = self->terms;
    for (int term = 0; term < HK_TERM_COUNT; term++, line += strlen(line) + 1)
        for (const int *rank = self->members; rank < self->members + self->formation.size; rank++)
            if (self->ballots[*rank].terms[term] != self->ballots[self->members[0]].terms[term]) {
                hk_text text = hk_failure_start(HOCKET_ERR_MISMATCH);
                hk_comm_blame(comm, *rank);
                hk_comm_name_rank(comm, &text, *rank);
                hk_text_add(&text, " has another %.*s than rank %d", (int)strcspn(line, "="), line,
                            self->members[0]);
                return HOCKET_ERR_MISMATCH;
            }
    return HOCKET_OK;
}

static hocket_status gather_members(hocket_comm *comm, division *self)
{
    hk_formation *formation = &self->formation;
    for (int rank = 0; rank < comm->size; rank++)
        if (self->ballots[rank].color == self->own.color)
            self->members[formation->size++] = rank;
    qsort_r(self->members, (size_t)formation->size, sizeof *self->members, by_key_and_rank, self->ballots);
    if (!(formation->peers = calloc(hk_max((size_t)formation->size, 1), sizeof *formation->peers)))
        return hk_fail_errno("cannot allocate memory");
    for (int rank = 0; rank < formation->size; rank++) {
        formation->peers[rank] = comm->peers[self->members[rank]];
        formation->peers[rank].endpoint = self->ballots[self->members[rank]].endpoint;
        if (self->members[rank] == comm->rank)
            formation->rank = rank;
    }
    formation->known_as = self->members;
    formation->parent = &comm->recorder;
    formation->secret = hk_errand_secret(comm, &self->ballots[self->members[0]].token);
    formation->crowded = comm->crowded;
    hk_text_copy(formation->why_crowded, sizeof formation->why_crowded, "as in the parent communicator");
    hocket_status status = compare_terms(comm, self);
    return status ? status : hk_formation_place(formation);
}

static hocket_status divide(hocket_comm *comm, division *self, hocket_comm **part)
{
    hk_errand *errand = &self->formation.errand;
    *errand = hk_errand_begin(comm, "hocket_split", self->settings.timeout);
    if (self->config.interrupt) {
        errand->interrupt = self->config.interrupt;
        errand->interrupt_context = self->config.interrupt_context;
    }
    hocket_request request;
    hk_enter(comm, &request, HK_SPLIT, NULL, NULL);
    request.timeout = self->settings.timeout;
    hocket_status status = hk_exchange_records(&request, &self->own, self->ballots, sizeof self->own);
    if (status || self->own.color < 0)
        return hk_errand_end(errand, status, true);
    /* Every member comes to the same refusal by itself, so that need not fail the parent. */
    if ((status = gather_members(comm, self)))
        return hk_errand_end(errand, status, status == HOCKET_ERR_SYSTEM);
    return hk_errand_end(errand, hk_form(&self->formation, part), true);
}

hocket_status hocket_split(hocket_comm *comm, int color, int key, const hocket_config *config,
                           hocket_comm **part)
{
    if (part)
        *part = NULL;
    if (hk_check_comm(comm, "split"))
        return HOCKET_ERR_ARGUMENT;
    if (!part) {
        hk_failure_set(HOCKET_ERR_ARGUMENT, "part is NULL");
        return hk_refuse_call(comm, HK_SPLIT);
    }
    division *self = calloc(1, sizeof *self + (size_t)comm->size * (sizeof(ballot) + sizeof(int)));
    if (!self)
        return hk_start_clone(comm, NULL, NULL);
    self->members = (int *)(self->ballots + comm->size);
    self->own.color = color;
    self->own.key = key;
    self->formation.listener = -1;
    hocket_status status = prepare(comm, self, config);
    if (status == HOCKET_ERR_SYSTEM) {
        hk_comm_blame(comm, comm->rank);
        hk_failure_prefix("hocket_split: rank %d ", comm->rank);
        status = hk_fail_from_outside(comm);
    } else {
        status = status ? hk_refuse_call(comm, HK_SPLIT) : divide(comm, self, part);
    }
    hk_formation_clear(&self->formation);
    free(self);
    return status;
}
