#include "rendezvous/venue.h"

#include "base/descriptor.h"
#include "base/error.h"
#include "rendezvous/unix_socket.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

enum { RECORD_BYTES = 128 };

static hk_digest derive(hk_digest from, const char *text)
{
    return hk_hmac(&from, sizeof from, text, strlen(text));
}

void hk_venue_init(hk_venue *venue, const hk_store *store, const char *secret, const char *job,
                   const char *group)
{
    static const hk_digest nothing;
    *venue = (hk_venue){.store = store, .secret = derive(nothing, secret), .secret_given = *secret != '\0'};
    hk_token group_name = hk_token_from_digest(derive(nothing, group));
    snprintf(venue->key, sizeof venue->key, "hocket-%s-root0", group_name.text);
    venue->name = hk_token_from_digest(derive(derive(derive(venue->secret, "name"), job), group));
}

/* A record is "NAME SECRET", with "-" for a secret that the user gave. Anything else is left over from
 * somewhere else, and rank 0 will replace it. */
static hocket_status read_record(hk_venue *venue, bool *found)
{
    char record[RECORD_BYTES];
    hocket_status status = hk_store_get(venue->store, venue->key, record, sizeof record, found);
    if (status || !*found)
        return status;
    record[HK_TOKEN_LETTERS] = '\0';
    *found = hk_token_valid(record);
    if (*found) {
        memcpy(venue->name.text, record, sizeof venue->name.text);
        if (!venue->secret_given)
            venue->secret = derive((hk_digest){{0}}, record + HK_TOKEN_LETTERS + 1);
    }
    return HOCKET_OK;
}

hocket_status hk_venue_connect(hk_venue *venue, int *connection)
{
    bool found = true;
    *connection = -1;
    hocket_status status = venue->store ? read_record(venue, &found) : HOCKET_OK;
    if (status || !found)
        return status;
    *connection = hk_socket_connect(&venue->name);
    if (*connection < 0 && errno != ECONNREFUSED && errno != EAGAIN)
        return hk_fail_errno("cannot connect to rank 0");
    return HOCKET_OK;
}

static hocket_status refuse_second_root(void)
{
    hocket_status status =
        hk_fail(HOCKET_ERR_MISMATCH,
                "rank 0 is claimed twice: another process is starting a group in the same place; "
                "give each job its own store or secret, and each group its own config.group");
    hk_failure_blame(0, "", 0);
    return status;
}

hocket_status hk_venue_open(hk_venue *venue, int *listener)
{
    hk_token secret = {"-"};
    hocket_status status = HOCKET_OK;
    if (venue->store) {
        int rival;
        if ((status = hk_venue_connect(venue, &rival)))
            return status;
        if (rival >= 0) {
            hk_descriptor_close(&rival);
            return refuse_second_root();
        }
        if ((status = hk_token_make(&venue->name)))
            return status;
        if (!venue->secret_given) {
            if ((status = hk_token_make(&secret)))
                return status;
            venue->secret = derive((hk_digest){{0}}, secret.text);
        }
    }
    *listener = hk_socket_listen(&venue->name);
    if (*listener < 0)
        return errno == EADDRINUSE ? refuse_second_root()
                                   : hk_fail_errno("cannot listen for the other ranks");
    if (venue->store) {
        char record[RECORD_BYTES];
        snprintf(record, sizeof record, "%s %s", venue->name.text, secret.text);
        status = hk_store_set(venue->store, venue->key, record);
        venue->published = status == HOCKET_OK;
    }
    return status;
}

void hk_venue_close(hk_venue *venue, int *listener)
{
    if (venue->published)
        hk_store_remove(venue->store, venue->key);
    venue->published = false;
    hk_descriptor_close(listener);
}
