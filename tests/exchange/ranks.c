#include "ranks.h"

#include "base/descriptor.h"
#include "library/usage.h"
#include "memory_store.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

participant *take_route(const job_rank *me, route way)
{
    static participant self;
    static hocket_group_id id;
    self = (participant){.config = HOCKET_CONFIG_INIT, .terms = "COLOUR=red\nSHAPE=round\n"};
    snprintf(id.text, sizeof id.text, "hocket1:%032x", (unsigned)job_pid(0));
    if (way > FILE_AND_GROUP_ID)
        unsetenv("HOCKET_STORE");
    if (way == FILE_AND_SECRET || way == SECRET_ALONE)
        self.config.secret = id.text;
    if (way == FILE_AND_GROUP_ID || way == GROUP_ID)
        self.config.group_id = &id;
    if (way == CALLBACKS || way == CALLBACKS_THAT_KEEP)
        self.config.store_callbacks = memory_store(way == CALLBACKS);
    if (way == ALLGATHER)
        memory_store_use_allgather(&self.config, me->rank, me->size);
    if (me->rank == 0)
        memory_store_clear();
    hk_descriptors_init();
    job_meet();
    return &self;
}

hocket_status open_exchange(participant *self)
{
    CHECK_OK(hk_settings_read(&self->settings, &self->config));
    return hk_exchange_open(&self->settings, &self->config, self->terms, &self->exchange);
}

static unsigned char byte_of(size_t rank, size_t index, int salt)
{
    return (unsigned char)((rank * 2654435761U + index * 40503U + (size_t)salt * 7919U) % 251);
}

hocket_status gather_and_check(participant *self, size_t bytes, int salt)
{
    size_t size = (size_t)self->settings.size;
    unsigned char own[512] = {0}, *all = calloc(size * bytes + 1, 1);
    CHECK(all && bytes <= sizeof own);
    for (size_t i = 0; i < bytes; i++)
        own[i] = byte_of((size_t)self->settings.rank, i, salt);
    hocket_status status = hk_exchange_allgather(self->exchange, own, all, bytes);
    for (size_t i = 0; !status && i < size * bytes; i++)
        CHECK_EQUAL(all[i], byte_of(i / bytes, i % bytes, salt));
    CHECK_EQUAL(all[size * bytes], 0);
    free(all);
    return status;
}

hocket_status start_up(participant *self, int salt)
{
    hocket_status status = open_exchange(self);
    if (status)
        return status;
    status = gather_and_check(self, 100, salt);
    if (!status)
        status = gather_and_check(self, 1, salt);
    hk_exchange_close(self->exchange, status);
    return status;
}

void check_names(int rank)
{
    const hocket_failure *failure = &hk_last_failure()->data;
    char words[32];
    snprintf(words, sizeof words, "rank %d", rank);
    CHECK_ERROR_SAYS(words);
    bool listed = false;
    for (int i = 0; i < failure->rank_count; i++)
        listed |= failure->ranks[i] == rank;
    CHECK(listed);
}

void check_names_process(int rank, int pid)
{
    const hocket_failure *failure = &hk_last_failure()->data;
    char host[72] = "", words[160];
    gethostname(host, sizeof host - 1);
    snprintf(words, sizeof words, "rank %d (host %s, pid %d)", rank, host, pid);
    CHECK_ERROR_SAYS(words);
    CHECK_EQUAL(failure->rank, rank);
    CHECK_EQUAL(failure->pid, pid);
    CHECK_TEXT(failure->host, host);
}

void check_store_is_empty(const job_rank *me)
{
    job_meet();
    CHECK_EQUAL(count_entries(me->folder, ""), 0);
    CHECK_EQUAL(memory_store_count_keys(), 0);
    job_meet();
}
