/* An allgather in PMI-1, the lines of NAME=VALUE words that MPICH's launcher speaks on PMI_FD. The launcher
 * hangs up at the goodbye and fails a process that leaves without one, so that is said at exit. */
#include "base/error.h"
#include "rendezvous/store_kinds.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* Values hold at most 1,023 letters, and a byte takes two. */
enum { PIECE_BYTES = 256, LINE_BYTES = 2048 };

static pthread_mutex_t session_lock = PTHREAD_MUTEX_INITIALIZER;
static struct {
    pid_t owner; /* 0 until it has started */
    int link;
    ino_t link_identity;
    bool answer_is_due;
    unsigned rounds;
    char space[257];
    char line[LINE_BYTES];
} session;

typedef struct pmi_store {
    hk_meeting_store base;
    hk_store_wait wait;
    int link, rank, size;
} pmi_store;

static bool read_word(const char *name, char *value, size_t capacity)
{
    const char *start = strstr(session.line, name);
    if (!start)
        return false;
    start += strlen(name);
    return snprintf(value, capacity, "%.*s", (int)strcspn(start, " \n"), start) < (int)capacity;
}

static hocket_status hear_line(const hk_store_wait *wait)
{
    hocket_status status = HOCKET_OK;
    size_t length = 0;
    for (size_t got; !status && (!length || session.line[length - 1] != '\n'); length += got) {
        if (length == sizeof session.line - 1)
            return hk_fail(HOCKET_ERR_SYSTEM, "the launcher sent too long a line on PMI_FD");
        status = hk_store_receive_some(wait, session.link, session.line + length,
                                       sizeof session.line - 1 - length, &got);
    }
    session.line[length] = '\0';
    return status;
}

static hocket_status ask(const hk_store_wait *wait, const char *answer, const char *format, ...) HK_PRINTF(3);

static hocket_status ask(const hk_store_wait *wait, const char *answer, const char *format, ...)
{
    if (session.answer_is_due)
        return hk_refuse("an earlier start-up left its talk with the launcher unfinished; set HOCKET_STORE");
    hk_text question = hk_text_start(session.line, sizeof session.line);
    va_list arguments;
    va_start(arguments, format);
    hk_text_add_list(&question, format, arguments);
    va_end(arguments);
    session.answer_is_due = true;
    hocket_status status = hk_store_send(wait, session.link, question.data, question.length);
    if (status || (status = hear_line(wait)))
        return status;
    session.answer_is_due = false;
    char word[32];
    if (read_word("cmd=", word, sizeof word) && strcmp(word, answer) == 0 &&
        (!read_word(" rc=", word, sizeof word) || strcmp(word, "0") == 0))
        return HOCKET_OK;
    hk_text text = hk_failure_start(HOCKET_ERR_SYSTEM);
    hk_text_add(&text, "instead of a good %s, the launcher said ", answer);
    hk_text_add_quoted(&text, session.line);
    return HOCKET_ERR_SYSTEM;
}

static ino_t identify(int link)
{
    struct stat facts;
    return fstat(link, &facts) == 0 && S_ISSOCK(facts.st_mode) ? facts.st_ino : 0;
}

/* An MPI that was loaded later may have closed the descriptor, and its number may have been used again. */
static bool link_is_ours(void)
{
    return session.owner == getpid() && identify(session.link) == session.link_identity;
}

static void end_session(void)
{
    if (link_is_ours() && pthread_mutex_trylock(&session_lock) == 0) {
        hk_time deadline = hk_now() + 2 * HK_SECOND;
        ask(&(hk_store_wait){.awaited = "the launcher", .deadline = &deadline}, "finalize_ack",
            "cmd=finalize\n");
        pthread_mutex_unlock(&session_lock);
    }
}

static hocket_status start_session(const pmi_store *self)
{
    if (!session.owner && (session.link_identity = identify(self->link))) {
        session.link = self->link;
        session.owner = getpid();
        atexit(end_session);
    }
    if (!link_is_ours())
        return hk_refuse("this process does not hold the launcher's descriptor PMI_FD; set HOCKET_STORE");
    if (*session.space)
        return HOCKET_OK;
    hocket_status status = ask(&self->wait, "response_to_init", "cmd=init pmi_version=1 pmi_subversion=1\n");
    if (status || (status = ask(&self->wait, "my_kvsname", "cmd=get_my_kvsname\n")))
        return status;
    return read_word(" kvsname=", session.space, sizeof session.space)
               ? HOCKET_OK
               : hk_fail(HOCKET_ERR_SYSTEM, "the launcher gave no kvsname");
}

static hocket_status put_piece(const pmi_store *self, const uint8_t *record, size_t bytes, size_t offset)
{
    char letters[2 * PIECE_BYTES + 1];
    hk_text text = hk_text_start(letters, sizeof letters);
    for (size_t i = offset; i < bytes && i < offset + PIECE_BYTES; i++)
        hk_text_add(&text, "%02x", record[i]);
    return ask(&self->wait, "put_result", "cmd=put kvsname=%s key=hocket-%u-%d-%zu value=%s\n", session.space,
               session.rounds, self->rank, offset, letters);
}

static hocket_status get_piece(const pmi_store *self, int rank, uint8_t *record, size_t bytes, size_t offset)
{
    char letters[2 * PIECE_BYTES + 1];
    size_t count = bytes - offset < PIECE_BYTES ? bytes - offset : PIECE_BYTES;
    hocket_status status = ask(&self->wait, "get_result", "cmd=get kvsname=%s key=hocket-%u-%d-%zu\n",
                               session.space, session.rounds, rank, offset);
    if (status)
        return hk_failure_prefix("cannot read what rank %d left: ", rank);
    if (!read_word(" value=", letters, sizeof letters) || strlen(letters) != 2 * count ||
        strspn(letters, "0123456789abcdefABCDEF") != 2 * count)
        return hk_store_refuse_record(rank);
    for (size_t i = 0; i < count; i++)
        record[offset + i] = (uint8_t)strtol((char[]){letters[2 * i], letters[2 * i + 1], '\0'}, NULL, 16);
    return HOCKET_OK;
}

static hocket_status allgather(hk_meeting_store *store, const void *own, void *all, size_t bytes)
{
    const pmi_store *self = (pmi_store *)store;
    if (pthread_mutex_trylock(&session_lock) != 0)
        return hk_refuse(
            "another thread is starting a group through the launcher; set HOCKET_STORE to start two at once");
    hocket_status status = start_session(self);
    session.rounds++;
    for (size_t offset = 0; !status && offset < bytes; offset += PIECE_BYTES)
        status = put_piece(self, own, bytes, offset);
    if (!status)
        status = ask(&self->wait, "barrier_out", "cmd=barrier_in\n");
    for (int rank = 0; rank < self->size; rank++)
        for (size_t offset = 0; !status && offset < bytes; offset += PIECE_BYTES)
            status = get_piece(self, rank, (uint8_t *)all + (size_t)rank * bytes, bytes, offset);
    pthread_mutex_unlock(&session_lock);
    return status;
}

static void close_store(hk_meeting_store *store)
{
    free(store);
}

hocket_status hk_store_open_pmi(const hk_store_request *request, hk_meeting_store **store)
{
    int link;
    if (hk_parse_int("PMI_FD", hk_launcher_variable("PMI_FD"), 0, INT_MAX, &link))
        return HOCKET_ERR_ARGUMENT;
    pmi_store *self = malloc(sizeof *self);
    if (!self)
        return hk_fail_errno("cannot allocate memory");
    *self = (pmi_store){{.name = "PMI-1", .allgather = allgather, .close = close_store},
                        hk_store_wait_for_ranks(request, "the other ranks through mpiexec"),
                        link,
                        request->settings->rank,
                        request->settings->size};
    *store = &self->base;
    return HOCKET_OK;
}
