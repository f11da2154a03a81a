/* Makes a communicator out of ranks that know where to meet. hocket_init and hocket_split end here. */
#ifndef HK_FORM_H
#define HK_FORM_H

#include "base/settings.h"
#include "engine/comm.h"
#include "rendezvous/meeting.h"

/* Refuses the choices that cannot be honoured. */
hocket_status hk_check_choices(const hk_settings *settings);

/* A meeting of some of a communicator's ranks, for a collective that needs new shared memory. */
typedef struct hk_reunion {
    hk_meeting meeting;
    hk_venue venue;
    hocket_comm *comm;
    void *subject; /* for `meeting.attach`, whose context is this struct */
} hk_reunion;

/* `token` comes from the first member. `ranks` lists the members; NULL means all. */
void hk_reunion_init(hk_reunion *reunion, hocket_comm *comm, const char *call, hk_token token,
                     const int *ranks, int count);

/* Ends a call whose meeting failed. The communicator fails with it, as that is the one way to reach members
 * that the meeting could not; except for configs that differ, which the meeting tells to all. */
hocket_status hk_reunion_failed(const hk_reunion *reunion);

/* `reunion` has a `comm` only in a split. */
hocket_status hk_form(hk_reunion *reunion, const hk_settings *settings, hocket_comm **formed);

#endif
