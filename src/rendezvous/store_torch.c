/* A client of the TCPStore that torchrun's agent serves. A query is a byte and then strings, each after its
 * length as 64 bits in the host's order. */
#include "base/error.h"
#include "rendezvous/store_kinds.h"

#include <stdlib.h>
#include <string.h>

enum { VALIDATE = 0, SET = 1, COMPARE_SET = 2, DELETE_KEY = 8 };
static const uint32_t validation = 0x3C85F7CE;
/* GET is only for keys that exist. COMPARE_SET returns the value, or what was expected if there is none, so
 * expecting what no key holds makes it a read. */
static const char nothing[] = "\001";

typedef struct torch_store {
    hk_meeting_store base;
    hk_store_wait wait;
    hk_store_place place;
    char name[384];
    char query[2 * HK_STORE_KEY_BYTES + HK_STORE_VALUE_BYTES + 128];
    size_t query_bytes;
    char answer[HK_STORE_VALUE_BYTES];
} torch_store;

static void add_bytes(torch_store *self, const void *data, size_t bytes)
{
    memcpy(self->query + self->query_bytes, data, bytes);
    self->query_bytes += bytes;
}

static void add_string(torch_store *self, const char *text, size_t most)
{
    uint64_t length = strnlen(text, most);
    add_bytes(self, &length, sizeof length);
    add_bytes(self, text, length);
}

static void add_operation(torch_store *self, uint8_t operation, const char *key)
{
    add_bytes(self, &operation, 1);
    add_string(self, key, HK_STORE_KEY_BYTES);
}

static torch_store *start_query(hk_meeting_store *store)
{
    torch_store *self = (torch_store *)store;
    self->query_bytes = 0;
    add_bytes(self, &(uint8_t){VALIDATE}, 1);
    add_bytes(self, &validation, sizeof validation);
    return self;
}

static void add_read(torch_store *self, const char *key)
{
    add_operation(self, COMPARE_SET, key);
    add_string(self, nothing, 1);
    add_string(self, nothing, 1);
}

static hocket_status talk_for_number(const hk_store_wait *wait, int link, const torch_store *self,
                                     uint64_t *number)
{
    hocket_status status = hk_store_send(wait, link, self->query, self->query_bytes);
    return status ? status : hk_store_receive(wait, link, number, sizeof *number);
}

static hocket_status talk_for_count(const hk_store_wait *wait, int link, void *context)
{
    return talk_for_number(wait, link, context, &(uint64_t){0});
}

static hocket_status talk_for_value(const hk_store_wait *wait, int link, void *context)
{
    torch_store *self = context;
    uint64_t length;
    hocket_status status = talk_for_number(wait, link, self, &length);
    if (status)
        return status;
    if (length >= sizeof self->answer)
        return hk_fail(HOCKET_ERR_SYSTEM, "%s does not answer as a TCPStore does; set HOCKET_STORE",
                       self->name);
    self->answer[length] = '\0';
    return hk_store_receive(wait, link, self->answer, length);
}

static hocket_status set_value(hk_meeting_store *store, const char *key, const char *value)
{
    torch_store *self = start_query(store);
    add_operation(self, SET, key);
    add_string(self, value, HK_STORE_VALUE_BYTES);
    add_read(self, key); /* SET has no answer of its own */
    return hk_store_insist(&self->wait, &self->place, talk_for_value, self);
}

static hocket_status get_value(hk_meeting_store *store, const char *key, char value[HK_STORE_VALUE_BYTES],
                               bool *found)
{
    torch_store *self = start_query(store);
    add_read(self, key);
    hocket_status status = hk_store_visit(&self->wait, &self->place, talk_for_value, self);
    *found = !status && strcmp(self->answer, nothing) != 0;
    hk_text_copy(value, HK_STORE_VALUE_BYTES, *found ? self->answer : "");
    return hk_store_note_visit(store, status);
}

static void remove_key(hk_meeting_store *store, const char *key)
{
    torch_store *self = start_query(store);
    add_operation(self, DELETE_KEY, key);
    hk_store_tidy(&self->wait, &self->place, talk_for_count, self);
}

static void close_store(hk_meeting_store *store)
{
    free(store);
}

static hocket_status open_agent_store(const hk_store_request *request, const hk_store_place *place,
                                      hk_meeting_store **store)
{
    torch_store *self = calloc(1, sizeof *self);
    if (!self)
        return hk_fail_errno("cannot allocate memory");
    /* No replace: COMPARE_SET does not say who won when two store the same value. */
    self->base =
        (hk_meeting_store){self->name, set_value, get_value, .remove = remove_key, .close = close_store};
    self->wait = hk_store_wait_start(request, self->name);
    self->place = *place;
    hk_text name = hk_text_start(self->name, sizeof self->name);
    hk_text_add(&name, "torchrun's store at ");
    hk_store_place_describe(&name, place);
    hocket_status status = hk_store_place_resolve(&self->wait, &self->place);
    if (status)
        free(self);
    else
        *store = &self->base;
    return status;
}

hocket_status hk_store_open_torchrun(const hk_store_request *request, hk_meeting_store **store)
{
    hk_tcp_store_plan plan = {.role = request->launch->rank ? HK_STORE_CLIENT : HK_STORE_SERVER,
                              .job = "torchrun"};
    const char *host = hk_launcher_variable("MASTER_ADDR");
    int port;
    if (hk_parse_int("MASTER_PORT", hk_launcher_variable("MASTER_PORT"), 1, UINT16_MAX, &port))
        return HOCKET_ERR_ARGUMENT;
    if (!*host)
        return hk_refuse("MASTER_ADDR is not set");
    size_t length = strcspn(host + (*host == '['), "]");
    if (!length || length >= sizeof plan.place.host - 1)
        return hk_store_refuse_address(HOCKET_ERR_ARGUMENT, &(hk_store_address){"MASTER_ADDR", host},
                                       "it accepts a host's name or address");
    memcpy(plan.place.host, host + (*host == '['), length);
    plan.place.port = (uint16_t)port;
    if (strcmp(hk_launcher_variable("TORCHELASTIC_USE_AGENT_STORE"), "True") == 0)
        return open_agent_store(request, &plan.place, store);
    return hk_store_open_planned_tcp(request, &plan, store); /* the agent has left the port to rank 0 */
}
