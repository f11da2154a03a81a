/* The kinds of store that hk_stores_open chooses from, and what they share. */
#ifndef HK_STORE_KINDS_H
#define HK_STORE_KINDS_H

#include "rendezvous/store_link.h"

/* Fills the function pointer `table->name` from a library. False if it has no such symbol. */
#define HK_LOAD(library, table, name) \
    (((table)->name = (__typeof__((table)->name))dlsym(library, #name)) != NULL)

/* An address as the user gave it. */
typedef struct hk_store_address {
    const char *setting; /* what errors call it */
    const char *text;
} hk_store_address;

typedef struct hk_tcp_store_plan {
    hk_store_place place;
    enum { HK_STORE_CLIENT, HK_STORE_SERVER, HK_STORE_FIRST_TO_BIND } role;
    bool any_rank_serves; /* the server need not be rank 0 */
    const char *job;      /* if a launcher's job was led to the port; NULL if the user chose it */
} hk_tcp_store_plan;

/* A rank that is alone has its address checked, and touches nothing. */
static inline bool hk_store_is_needless(const hk_store_request *request)
{
    return request->settings->size == 1;
}

/* Records how a `get` ended. A server that is not there is no error yet. */
hocket_status hk_store_note_visit(hk_meeting_store *store, hocket_status status);
/* Names the setting and its value, without any password, and then says why. */
hocket_status hk_store_refuse_address(hocket_status status, const hk_store_address *address, const char *why);
/* A launcher's allgather is among all of its processes, in its own order. */
hocket_status hk_store_check_identity(const char *launcher, int its_rank, int its_size, int rank, int size);
hocket_status hk_store_refuse_record(int rank);

hocket_status hk_store_open_callbacks(const hocket_store *given, hk_meeting_store **store);
hocket_status hk_store_open_allgather(const hk_store_request *request, hk_meeting_store **store);

hocket_status hk_store_open_file(const hk_store_request *request, const hk_store_address *address,
                                 hk_meeting_store **store);
hocket_status hk_store_open_tcp(const hk_store_request *request, const hk_store_address *address,
                                hk_meeting_store **store);
hocket_status hk_store_open_redis(const hk_store_request *request, const hk_store_address *address,
                                  hk_meeting_store **store);
hocket_status hk_store_open_planned_tcp(const hk_store_request *request, const hk_tcp_store_plan *plan,
                                        hk_meeting_store **store);

hocket_status hk_store_open_pmix(const hk_store_request *request, hk_meeting_store **store);
hocket_status hk_store_open_pmi(const hk_store_request *request, hk_meeting_store **store);
hocket_status hk_store_open_mpiexec(const hk_store_request *request, hk_meeting_store **store);
hocket_status hk_store_open_torchrun(const hk_store_request *request, hk_meeting_store **store);
hocket_status hk_store_open_slurm(const hk_store_request *request, hk_meeting_store **store);

#endif
