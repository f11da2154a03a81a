#include "rendezvous/directory.h"

#include "base/error.h"

#include <arpa/inet.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

_Static_assert(sizeof(hk_root_record) <= HK_STORE_VALUE_BYTES, "a store's allgather must carry a record");

bool hk_directory_has_keys(const hk_directory *directory)
{
    return directory->store && !directory->store->allgather;
}

bool hk_directory_is_near(const hk_directory *directory, const hk_root_record *record)
{
    return strcmp(directory->network.text, record->network.text) == 0;
}

hk_digest hk_directory_secret(const hk_directory *directory, const hk_root_record *record)
{
    const hk_membership *membership = &directory->membership;
    return membership->secret_given ? membership->secret : hk_derive(membership->secret, record->secret.text);
}

static hk_root_record derive_record(const hk_directory *directory, int root)
{
    const hk_digest *group = &directory->membership.on_host;
    return (hk_root_record){.name = hk_token_from_digest(hk_hmac(group, sizeof *group, &root, sizeof root)),
                            .secret = {"-"}};
}

hocket_status hk_directory_make_record(const hk_directory *directory, int rank, hk_topology topology,
                                       hk_root_record *record)
{
    if (!directory->store) {
        *record = derive_record(directory, rank);
        return HOCKET_OK;
    }
    *record = (hk_root_record){.network = directory->network, .secret = {"-"}, .topology = topology};
    hocket_status status = hk_token_make(&record->name);
    return status || directory->membership.secret_given ? status : hk_token_make(&record->secret);
}

void hk_directory_key(const hk_directory *directory, const char *kind, int root, char key[HK_STORE_KEY_BYTES])
{
    hk_token group = hk_token_from_digest(directory->membership.in_store);
    snprintf(key, HK_STORE_KEY_BYTES, "hocket-%s-%s%d", group.text, kind, root);
}

/* "NAME NETWORK SECRET SIZE PER_ROOT PORT ADDRESS...". This stays the same in every wire version, so that
 * ranks of different releases get far enough to say so. */
hocket_status hk_directory_publish(const hk_directory *directory, int root, const hk_root_record *record)
{
    char key[HK_STORE_KEY_BYTES], value[HK_STORE_VALUE_BYTES], address[INET6_ADDRSTRLEN];
    hk_text text = hk_text_start(value, sizeof value);
    hk_text_add(&text, "%s %s %s %d %d %d", record->name.text, record->network.text, record->secret.text,
                record->topology.size, record->topology.per_root, record->endpoint.port);
    for (int i = 0; i < record->endpoint.count; i++)
        hk_text_add(&text, " %s",
                    inet_ntop(AF_INET6, record->endpoint.addresses[i].bytes, address, sizeof address));
    hk_directory_key(directory, "root", root, key);
    return directory->store->set(directory->store, key, value);
}

static const char *next_word(char **rest)
{
    const char *word = strsep(rest, " ");
    return word ? word : "";
}

static bool next_token(char **rest, hk_token *token)
{
    const char *word = next_word(rest);
    hk_text_copy(token->text, sizeof token->text, word);
    return hk_token_valid(word);
}

static bool next_number(char **rest, long most, int32_t *number)
{
    char *end;
    const char *word = next_word(rest);
    long value = strtol(word, &end, 10);
    *number = (int32_t)value;
    return end > word && !*end && value >= 0 && value <= most;
}

/* A damaged record counts as none, so that no rank calls a port that nobody named. */
static bool parse_record(char *rest, hk_root_record *record)
{
    int32_t port;
    *record = (hk_root_record){0};
    if (!next_token(&rest, &record->name) || !next_token(&rest, &record->network) ||
        (!next_token(&rest, &record->secret) && strcmp(record->secret.text, "-") != 0) ||
        !next_number(&rest, INT32_MAX, &record->topology.size) ||
        !next_number(&rest, INT32_MAX, &record->topology.per_root) || !next_number(&rest, UINT16_MAX, &port))
        return false;
    hk_endpoint *endpoint = &record->endpoint;
    endpoint->port = (uint16_t)port;
    while (endpoint->count < HK_MOST_ADDRESSES &&
           hk_address_parse(next_word(&rest), &endpoint->addresses[endpoint->count]))
        endpoint->count++;
    return true;
}

hocket_status hk_directory_find(const hk_directory *directory, int root, hk_root_record *record, bool *found)
{
    if (!directory->store) {
        *record = derive_record(directory, root);
        *found = true;
    } else if (directory->store->allgather) {
        if (root < directory->gathered_count)
            *record = directory->gathered[root];
        *found = root < directory->gathered_count && hk_token_valid(record->name.text);
    } else {
        char key[HK_STORE_KEY_BYTES], value[HK_STORE_VALUE_BYTES];
        hk_directory_key(directory, "root", root, key);
        hocket_status status = directory->store->get(directory->store, key, value, found);
        if (status)
            return status;
        *found = *found && parse_record(value, record);
    }
    return HOCKET_OK;
}

static void remove_key(const hk_directory *directory, const char *kind, int root)
{
    char key[HK_STORE_KEY_BYTES];
    hk_directory_key(directory, kind, root, key);
    if (directory->store->remove)
        directory->store->remove(directory->store, key);
}

void hk_directory_withdraw(const hk_directory *directory, int root)
{
    remove_key(directory, "root", root);
    remove_key(directory, "note", root);
}

void hk_directory_remove_note(const hk_directory *directory, int root)
{
    remove_key(directory, "note", root);
}

/* It holds the root's name, so that a note from an earlier start opens no port. */
hocket_status hk_directory_leave_note(const hk_directory *directory, int root, const hk_root_record *record)
{
    char key[HK_STORE_KEY_BYTES];
    hk_directory_key(directory, "note", root, key);
    return directory->store->set(directory->store, key, record->name.text);
}

hocket_status hk_directory_find_note(const hk_directory *directory, int root, const hk_root_record *record,
                                     bool *found)
{
    char key[HK_STORE_KEY_BYTES], value[HK_STORE_VALUE_BYTES];
    hk_directory_key(directory, "note", root, key);
    hocket_status status = directory->store->get(directory->store, key, value, found);
    *found = !status && *found && strcmp(value, record->name.text) == 0;
    return status;
}

hocket_status hk_directory_gather(hk_directory *directory, int size, const hk_root_record *own, bool *spread)
{
    if (!directory->gathered)
        directory->gathered = calloc((size_t)size, sizeof *own);
    if (!directory->gathered)
        return hk_fail_errno("cannot allocate memory");
    hocket_status status =
        directory->store->allgather(directory->store, own, directory->gathered, sizeof *own);
    directory->gathered_count = status ? 0 : size;
    *spread = false;
    for (int rank = 0; rank < directory->gathered_count; rank++) {
        hk_root_record *record = &directory->gathered[rank];
        record->network.text[HK_TOKEN_LETTERS] = record->secret.text[HK_TOKEN_LETTERS] = '\0';
        if (record->endpoint.count > HK_MOST_ADDRESSES)
            record->endpoint.count = 0;
        *spread |= !hk_directory_is_near(directory, record);
    }
    return status;
}

void hk_directory_close(hk_directory *directory)
{
    if (directory->store)
        directory->store->close(directory->store);
    free(directory->gathered);
    directory->store = NULL;
    directory->gathered = NULL;
}
