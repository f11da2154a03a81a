/* redis://[[user]:password@]host:port/job. hiredis writes the commands and reads the replies. The sockets are
 * ours, because its own can raise SIGPIPE and know nothing of the interrupt hook. */
#include "base/error.h"
#include "rendezvous/store_kinds.h"

#ifdef HK_HAVE_HIREDIS

#include "base/types.h"

#include <ctype.h>
#include <dlfcn.h>
#include <hiredis.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define TEXT_OF(word) #word
#define LIBRARY_NAME(version) "libhiredis.so." TEXT_OF(version)
#define LONGEST_LIFE (HK_SECOND * 3600 * 24 * 7)
#define REPLACE_SCRIPT                                                    \
    "if (redis.call('GET', KEYS[1]) or '') ~= ARGV[1] then return 0 end " \
    "redis.call('SET', KEYS[1], ARGV[2], 'EX', ARGV[3]) return 1"

enum { SPARE_SECONDS = 60, MOST_REPLY_BYTES = 4096, JOB_BYTES = 256 };

typedef const char *command[8]; /* ended by NULL */

typedef struct hiredis {
    __typeof__(redisFormatCommandArgv) *redisFormatCommandArgv;
    __typeof__(redisFreeCommand) *redisFreeCommand;
    __typeof__(redisReaderCreate) *redisReaderCreate;
    __typeof__(redisReaderFeed) *redisReaderFeed;
    __typeof__(redisReaderGetReply) *redisReaderGetReply;
    __typeof__(redisReaderFree) *redisReaderFree;
    __typeof__(freeReplyObject) *freeReplyObject;
} hiredis;

typedef struct redis_store {
    hk_meeting_store base;
    hk_store_wait wait;
    hk_store_place place;
    hiredis api;
    char user[256], password[1024], job[JOB_BYTES], name[640];
    char life[24]; /* of a key, in seconds */

    char key[JOB_BYTES + HK_STORE_KEY_BYTES];
    command command;
    bool repeatable;
    struct {
        int type;
        long long integer;
        char text[HK_STORE_VALUE_BYTES];
    } reply;
} redis_store;

/* Replies are laid out differently from one soname to the next, so only the header's own will do. */
static hocket_status load_hiredis(hiredis *api)
{
    void *library = dlopen(LIBRARY_NAME(HIREDIS_SONAME), RTLD_NOW);
    if (!library && HIREDIS_MAJOR > 0)
        library = dlopen(LIBRARY_NAME(HIREDIS_MAJOR), RTLD_NOW);
    if (library && HK_LOAD(library, api, redisFormatCommandArgv) && HK_LOAD(library, api, redisFreeCommand) &&
        HK_LOAD(library, api, redisReaderCreate) && HK_LOAD(library, api, redisReaderFeed) &&
        HK_LOAD(library, api, redisReaderGetReply) && HK_LOAD(library, api, redisReaderFree) &&
        HK_LOAD(library, api, freeReplyObject))
        return HOCKET_OK;
    return hk_fail(HOCKET_ERR_UNSUPPORTED, "a redis:// store needs %s, which cannot be loaded: %s",
                   LIBRARY_NAME(HIREDIS_SONAME), dlerror());
}

static hocket_status send_command(const hk_store_wait *wait, int link, const redis_store *self,
                                  const char **words)
{
    int count = 0;
    while (words[count])
        count++;
    char *bytes;
    int length = (int)self->api.redisFormatCommandArgv(&bytes, count, words, NULL);
    if (length < 0)
        return hk_fail_errno("cannot allocate memory");
    hocket_status status = hk_store_send(wait, link, bytes, (size_t)length);
    self->api.redisFreeCommand(bytes);
    return status;
}

static hocket_status read_reply(const hk_store_wait *wait, int link, redis_store *self, redisReader *reader)
{
    void *parsed = NULL;
    for (size_t total = 0, got; !parsed; total += got) {
        char bytes[1024];
        hocket_status status = hk_store_receive_some(wait, link, bytes, sizeof bytes, &got);
        if (status)
            return status;
        /* No command here gets an array, for which hiredis would allocate whatever length it was told. */
        if (total > MOST_REPLY_BYTES || (!total && !strchr("+-:$", bytes[0])) ||
            self->api.redisReaderFeed(reader, bytes, got) != REDIS_OK ||
            self->api.redisReaderGetReply(reader, &parsed) != REDIS_OK)
            return hk_fail(HOCKET_ERR_SYSTEM, "what answers at %s is not Redis, or holds too long a value",
                           self->name);
    }
    const redisReply *reply = parsed;
    self->reply.type = reply->type;
    self->reply.integer = reply->integer;
    hk_text_copy(self->reply.text, sizeof self->reply.text, reply->str ? reply->str : "");
    self->api.freeReplyObject(parsed);
    return HOCKET_OK;
}

static hocket_status run_command(const hk_store_wait *wait, int link, redis_store *self, const char **words)
{
    redisReader *reader = self->api.redisReaderCreate();
    if (!reader)
        return hk_fail_errno("cannot allocate memory");
    hocket_status status = send_command(wait, link, self, words);
    if (!status)
        status = read_reply(wait, link, self, reader);
    self->api.redisReaderFree(reader);
    return status;
}

static bool error_is(const redis_store *self, const char *start)
{
    return self->reply.type == REDIS_REPLY_ERROR && strncmp(self->reply.text, start, strlen(start)) == 0;
}

static hocket_status log_in(const hk_store_wait *wait, int link, redis_store *self)
{
    const char *with_user[] = {"AUTH", self->user, self->password, NULL},
               *without[] = {"AUTH", self->password, NULL};
    hocket_status status = run_command(wait, link, self, *self->user ? with_user : without);
    if (status || !error_is(self, ""))
        return status;
    if (error_is(self, "ERR max number of clients"))
        return hk_fail(HOCKET_ERR_PEER_LOST, "%s has too many clients", self->name);
    return hk_refuse("%s refused the password", self->name); /* its own words may quote it */
}

static hocket_status talk(const hk_store_wait *wait, int link, void *context)
{
    redis_store *self = context;
    hocket_status status = *self->password ? log_in(wait, link, self) : HOCKET_OK;
    if (status)
        return status;
    status = run_command(wait, link, self, self->command);
    if (status == HOCKET_ERR_PEER_LOST && !self->repeatable)
        return hk_fail(HOCKET_ERR_SYSTEM, "%s hung up without saying whether it replaced %s", self->name,
                       self->key);
    if (status || !error_is(self, ""))
        return status;
    if (error_is(self, "NOAUTH"))
        return hk_refuse("%s wants a password; give it as redis://:password@host:port/job", self->name);
    bool passing = error_is(self, "LOADING") || error_is(self, "ERR max number of clients");
    hk_text text = hk_failure_start(passing ? HOCKET_ERR_PEER_LOST : HOCKET_ERR_SYSTEM);
    hk_text_add(&text, "%s refused %s: ", self->name, self->command[0]);
    hk_text_add_quoted(&text, self->reply.text);
    return hk_last_failure()->data.status;
}

static redis_store *aim_at(hk_meeting_store *store, const char *key, bool repeatable)
{
    redis_store *self = (redis_store *)store;
    snprintf(self->key, sizeof self->key, "%s:%s", self->job, key);
    self->repeatable = repeatable;
    return self;
}

static hocket_status set_value(hk_meeting_store *store, const char *key, const char *value)
{
    redis_store *self = aim_at(store, key, true);
    memcpy(self->command, (command){"SET", self->key, value, "EX", self->life}, sizeof(command));
    return hk_store_insist(&self->wait, &self->place, talk, self);
}

static hocket_status get_value(hk_meeting_store *store, const char *key, char value[HK_STORE_VALUE_BYTES],
                               bool *found)
{
    redis_store *self = aim_at(store, key, true);
    memcpy(self->command, (command){"GET", self->key}, sizeof(command));
    hocket_status status = hk_store_visit(&self->wait, &self->place, talk, self);
    *found = !status && self->reply.type == REDIS_REPLY_STRING;
    hk_text_copy(value, HK_STORE_VALUE_BYTES, *found ? self->reply.text : "");
    return hk_store_note_visit(store, status);
}

static hocket_status replace_value(hk_meeting_store *store, const char *key, const char *expected,
                                   const char *value, bool *replaced)
{
    static const char script[] = REPLACE_SCRIPT;
    redis_store *self = aim_at(store, key, false);
    memcpy(self->command, (command){"EVAL", script, "1", self->key, expected, value, self->life},
           sizeof(command));
    hocket_status status = hk_store_insist(&self->wait, &self->place, talk, self);
    *replaced = !status && self->reply.integer == 1;
    return status;
}

static void remove_key(hk_meeting_store *store, const char *key)
{
    redis_store *self = aim_at(store, key, true);
    memcpy(self->command, (command){"DEL", self->key}, sizeof(command));
    hk_store_tidy(&self->wait, &self->place, talk, self);
}

static void close_store(hk_meeting_store *store)
{
    free(store);
}

/* As in any URL, %XX stands for a byte. */
static bool decode(const char *from, const char *end, char *to, size_t capacity)
{
    for (; from < end && capacity > 1; capacity--) {
        bool escaped = *from == '%' && isxdigit((unsigned char)from[1]) && isxdigit((unsigned char)from[2]);
        *to++ = (char)(escaped ? strtol((char[]){from[1], from[2], '\0'}, NULL, 16) : *from);
        from += escaped ? 3 : 1;
    }
    return from == end;
}

static bool parse_address(const char *text, redis_store *self)
{
    const char *at = strrchr(text, '@'), *colon = strchr(text, ':');
    if (at && (!colon || colon > at || !decode(text, colon, self->user, sizeof self->user) ||
               !decode(colon + 1, at, self->password, sizeof self->password)))
        return false;
    const char *job = hk_store_place_parse(at ? at + 1 : text, &self->place);
    if (!job || *job++ != '/' || !*job || strlen(job) >= sizeof self->job || strchr(job, '?'))
        return false;
    hk_text_copy(self->job, sizeof self->job, job);
    hk_text name = hk_text_start(self->name, sizeof self->name);
    hk_text_add(&name, "redis://");
    hk_store_place_describe(&name, &self->place);
    hk_text_add(&name, "/%s", job);
    return true;
}

hocket_status hk_store_open_redis(const hk_store_request *request, const hk_store_address *address,
                                  hk_meeting_store **store)
{
    redis_store *self = calloc(1, sizeof *self);
    if (!self)
        return hk_fail_errno("cannot allocate memory");
    self->base =
        (hk_meeting_store){self->name, set_value, get_value, replace_value, remove_key, .close = close_store};
    self->wait = hk_store_wait_start(request, self->name);
    hk_time left = hk_earlier(request->deadline - hk_now(), LONGEST_LIFE);
    snprintf(self->life, sizeof self->life, "%d", SPARE_SECONDS + (left > 0 ? (int)(left / HK_SECOND) : 0));
    hocket_status status =
        parse_address(address->text + strlen("redis://"), self)
            ? load_hiredis(&self->api)
            : hk_store_refuse_address(HOCKET_ERR_ARGUMENT, address,
                                      "it accepts redis://host:port/job or redis://:password@host:port/job");
    if (status || hk_store_is_needless(request) ||
        (status = hk_store_place_resolve(&self->wait, &self->place)))
        free(self);
    else
        *store = &self->base;
    return status;
}

#else

hocket_status hk_store_open_redis(const hk_store_request *request, const hk_store_address *address,
                                  hk_meeting_store **store)
{
    (void)request, (void)store;
    return hk_store_refuse_address(HOCKET_ERR_UNSUPPORTED, address,
                                   "this hocket was built without the headers of hiredis");
}

#endif
