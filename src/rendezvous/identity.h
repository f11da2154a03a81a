/* Who this process is, which group it belongs to, and which secret it brings. */
#ifndef HK_IDENTITY_H
#define HK_IDENTITY_H

#include "base/secret.h"
#include "base/settings.h"
#include "rendezvous/launcher.h"

#define HK_GROUP_ID_PREFIX "hocket1:"

typedef struct hk_membership {
    hk_launch launch;   /* `launcher` is NULL unless it started exactly this job */
    hk_digest in_store; /* tells this group from others in a store; reveals no secret */
    hk_digest on_host;  /* tells it from others on this host, when there is no store */
    hk_digest secret;
    bool secret_given;
    bool can_meet_on_host;
} hk_membership;

/* Sets settings->size, and settings->rank unless only a size was given. */
hocket_status hk_identify(hk_settings *settings, const hocket_config *config, hk_membership *membership);
/* For a size without a rank, where no store can hand ranks out. */
hocket_status hk_refuse_missing_rank(const hocket_config *config);

hk_digest hk_derive(hk_digest from, const char *text);

#endif
