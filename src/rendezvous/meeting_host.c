#include "base/descriptor.h"
#include "base/log.h"
#include "base/types.h"
#include "rendezvous/meeting_wire.h"
#include "rendezvous/unix_socket.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

enum { SPARE_SEATS = 32, MAX_SEATS = HOCKET_MAX_HOST_RANKS + SPARE_SEATS, STRANGER = -1 };
enum { PIECE_BYTES = 64 << 10 };

typedef struct seat {
    int member; /* STRANGER until it proves the secret */
    hk_time since;
    hk_token nonce;
} seat;

typedef enum member_state { ABSENT, GRANTED, READY } member_state;

typedef struct host {
    const hk_meeting *meeting;
    int memory;
    hocket_status status;
    hk_failure failure;
    hk_time deadline, patience; /* the first member's to run out, and how long that one waited */
    int ready;
    member_state states[HOCKET_MAX_HOST_RANKS];
    int pids[HOCKET_MAX_HOST_RANKS];
    int seat_count;
    seat seats[MAX_SEATS];
    struct pollfd polled[MAX_SEATS + 1]; /* one for each seat, then the listener */
} host;

/* It has no name either. All its pages are taken now, since a full /dev/shm would later raise SIGBUS. */
static hocket_status make_memory_without_memfd(const hk_meeting *meeting, int *memory)
{
    *memory = hk_descriptor_keep(open("/dev/shm", O_TMPFILE | O_EXCL | O_RDWR | O_CLOEXEC, 0600));
    int result = -1;
    /* In pieces, since a signal undoes the one that it interrupts. */
    for (size_t done = 0; *memory >= 0 && done < meeting->memory_bytes; done += result ? 0 : PIECE_BYTES) {
        result = fallocate(*memory, 0, (off_t)done, (off_t)hk_min(meeting->memory_bytes - done, PIECE_BYTES));
        if (result && errno != EINTR)
            break;
    }
    return result
               ? hk_fail_errno("cannot make %zu bytes of shared memory in /dev/shm, which stands in for the "
                               "forbidden memfd_create",
                               meeting->memory_bytes)
               : HOCKET_OK;
}

static hocket_status make_memory(const hk_meeting *meeting, int *memory)
{
    /* Growing a file past this limit would raise SIGXFSZ. */
    struct rlimit limit;
    if (getrlimit(RLIMIT_FSIZE, &limit) == 0 && limit.rlim_cur < meeting->memory_bytes)
        return hk_fail(HOCKET_ERR_SYSTEM,
                       "cannot make %zu bytes of shared memory: the file size limit is %llu; "
                       "raise it with ulimit -f",
                       meeting->memory_bytes, (unsigned long long)limit.rlim_cur);
    *memory = hk_descriptor_keep(memfd_create(meeting->memory_name, MFD_CLOEXEC | MFD_ALLOW_SEALING));
    if (*memory < 0 && hk_is_forbidden(errno))
        return make_memory_without_memfd(meeting, memory);
    if (*memory < 0 || ftruncate(*memory, (off_t)meeting->memory_bytes) != 0 ||
        fcntl(*memory, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW) != 0)
        return hk_fail_errno("cannot make %zu bytes of shared memory", meeting->memory_bytes);
    return HOCKET_OK;
}

static void send_verdict(host *self, int index)
{
    hk_wire_message verdict;
    hk_wire_start(&verdict, HK_WIRE_VERDICT, HOCKET_OK);
    if (self->status)
        verdict.failure = self->failure;
    hk_socket_send(self->polled[index].fd, &verdict, sizeof verdict, -1);
    hk_descriptor_close(&self->polled[index].fd);
}

static void send_verdicts(host *self)
{
    for (int i = 0; i < self->seat_count; i++)
        if (self->polled[i].fd >= 0 && self->seats[i].member != STRANGER)
            send_verdict(self, i);
}

/* Keeps the first failure, which is this thread's last. */
static void note(host *self, hocket_status status)
{
    if (status && !self->status) {
        self->status = status;
        self->failure = *hk_last_failure();
    }
}

static void warn(const host *self, hk_time waited)
{
    const hk_meeting *meeting = self->meeting;
    int ranks[HOCKET_MAX_HOST_RANKS], count = 0;
    for (int member = 1; member < meeting->count; member++)
        if (self->states[member] != READY)
            ranks[count++] = meeting->ranks[member];
    char words[256];
    hk_text text = hk_text_start(words, sizeof words);
    hk_text_add_ranks(&text, ranks, count);
    hk_log(HK_LOG_WARN, meeting->ranks[0], "%s has waited %.3g s for %s", meeting->errand.call,
           hk_to_seconds(waited), words);
}

/* Even a member that is absent here has begun the call, or there would be no meeting. */
static hocket_status time_out(const host *self)
{
    enum { SHOWN = 4 };
    hk_text text = hk_failure_start(HOCKET_ERR_TIMEOUT);
    hk_text_add(&text, "timed out after %.3g s; ", hk_to_seconds(self->patience));
    char unseen[1];
    hk_text nowhere = hk_text_start(unseen, sizeof unseen);
    int count = 0;
    for (int member = 1; member < self->meeting->count; member++) {
        if (self->states[member] == READY)
            continue;
        hk_text *place = count < SHOWN ? &text : &nowhere;
        hk_text_add(place, "%s", count++ ? " and " : "");
        hk_meeting_accuse(self->meeting, place, member, self->pids[member]);
    }
    if (count > SHOWN)
        hk_text_add(&text, " and %d more", count - SHOWN);
    hk_text_add(&text, " arrived and then froze");
    return HOCKET_ERR_TIMEOUT;
}

static hk_time end_of_patience(const host *self)
{
    for (int member = 1; member < self->meeting->count; member++)
        if (self->states[member] == ABSENT)
            return self->deadline + HK_ABSENCE_GRACE;
    return self->deadline;
}

static void greet(host *self, int index, const hk_wire_message *hello)
{
    const hk_meeting *meeting = self->meeting;
    seat *guest = &self->seats[index];
    int *socket = &self->polled[index].fd;
    hk_digest expected = hk_wire_proof(meeting, HK_WIRE_HELLO, &guest->nonce, &hello->nonce);
    if (!hk_digest_equal(&expected, &hello->proof) || hello->member <= 0 || hello->member >= meeting->count ||
        self->states[hello->member] != ABSENT) {
        hk_descriptor_close(socket);
        return;
    }
    hk_wire_message reply;
    hk_wire_start(&reply, HK_WIRE_GRANT, HOCKET_OK);
    reply.proof = hk_wire_proof(meeting, HK_WIRE_GRANT, &guest->nonce, &hello->nonce);
    guest->member = hello->member;
    self->states[guest->member] = GRANTED;
    self->pids[guest->member] = hello->pid;
    /* A guest that has died shows as a closed socket in the next poll. */
    if (!hk_socket_send(*socket, &reply, sizeof reply, self->memory) && errno != EPIPE &&
        errno != ECONNRESET) {
        hk_failure_set_errno("cannot pass shared memory to rank %d", self->meeting->ranks[guest->member]);
        note(self, hk_meeting_own_failure(self->meeting));
    }
}

static void serve_seat(host *self, int index)
{
    hk_wire_message message;
    int member = self->seats[index].member;
    hk_wire_result result = hk_wire_receive(self->polled[index].fd, &message, NULL);
    if (result == HK_WIRE_NOTHING)
        return;
    hk_wire_type type = result == HK_WIRE_GOT ? message.type : 0;
    if (member == STRANGER) {
        if (type == HK_WIRE_HELLO)
            greet(self, index, &message);
        else
            hk_descriptor_close(&self->polled[index].fd);
    } else if (type == HK_WIRE_REPORT && message.failure.data.status) {
        note(self, hk_failure_adopt(&message.failure));
    } else if (type == HK_WIRE_REPORT && self->states[member] == GRANTED) {
        self->states[member] = READY;
        self->ready++;
    } else if (type == HK_WIRE_IMPATIENT) {
        if (hk_now() < self->deadline) {
            self->deadline = hk_now();
            self->patience = message.waited_ms * HK_MILLISECOND;
        }
    } else {
        hk_failure_set(HOCKET_ERR_PEER_LOST, "died or exited");
        note(self, hk_meeting_blame(self->meeting, member, self->pids[member], ""));
        hk_descriptor_close(&self->polled[index].fd);
    }
}

/* So that strangers can delay nobody. A member that loses its seat calls again. Returns whether one did. */
static bool evict_if_over(host *self, int strangers)
{
    int oldest = -1, count = 0;
    for (int i = 0; i < self->seat_count; i++) {
        if (self->polled[i].fd < 0 || self->seats[i].member != STRANGER)
            continue;
        if (count++ == 0 || self->seats[i].since < self->seats[oldest].since)
            oldest = i;
    }
    if (count > strangers)
        hk_descriptor_close(&self->polled[oldest].fd);
    return count > strangers;
}

static int take_seat(host *self)
{
    int members = 0, index = 0;
    for (int member = 1; member < self->meeting->count; member++)
        members += self->states[member] != ABSENT;
    evict_if_over(self, hk_affordable_strangers(self->seat_count - members) - 1);
    while (self->polled[index].fd >= 0)
        index++;
    return index;
}

static hocket_status admit(host *self)
{
    int socket = hk_socket_accept(self->polled[self->seat_count].fd);
    if (socket < 0 && (hk_is_forbidden(errno) || (hk_is_shortage(errno) && !evict_if_over(self, 0))))
        return hk_fail_errno("cannot accept another rank's connection");
    if (socket < 0)
        return HOCKET_OK;
    hk_wire_message challenge;
    hk_wire_start(&challenge, HK_WIRE_CHALLENGE, HOCKET_OK);
    hocket_status status = hk_token_make(&challenge.nonce);
    if (status || !hk_socket_send(socket, &challenge, sizeof challenge, -1)) {
        hk_descriptor_close(&socket);
        return status;
    }
    int index = take_seat(self);
    self->seats[index] = (seat){STRANGER, hk_now(), challenge.nonce};
    self->polled[index].fd = socket;
    return HOCKET_OK;
}

static void serve(host *self, hk_time until)
{
    struct timespec span = hk_to_timespec(hk_earlier(until - hk_now(), HK_TICK));
    /* ppoll refuses more entries than the descriptor limit, even unused ones, so only open ones go in. */
    struct pollfd open[MAX_SEATS + 1];
    int seat_of[MAX_SEATS + 1], count = 0;
    for (int i = 0; i <= self->seat_count; i++)
        if (self->polled[i].fd >= 0) {
            open[count] = (struct pollfd){.fd = self->polled[i].fd, .events = POLLIN};
            seat_of[count++] = i;
        }
    if (ppoll(open, (nfds_t)count, &span, NULL) <= 0)
        return;
    for (int i = 0; i < count; i++) {
        if (open[i].revents && seat_of[i] < self->seat_count)
            serve_seat(self, seat_of[i]);
        else if (open[i].revents && admit(self))
            note(self, hk_meeting_own_failure(self->meeting));
    }
}

static void gather(host *self)
{
    const hk_meeting *meeting = self->meeting;
    const hk_errand *errand = &meeting->errand;
    hk_time start = hk_now(), checked = start, now = start;
    bool warned = false;
    self->deadline = start + (self->patience = errand->timeout);
    while (!self->status && self->ready < meeting->count - 1) {
        hk_time before = now;
        now = hk_now();
        start += hk_time_stopped(before, now);
        self->deadline += hk_time_stopped(before, now);
        if (now >= end_of_patience(self)) {
            note(self, time_out(self));
        } else if (!warned && now - start >= hk_warning_delay(errand->timeout)) {
            warn(self, now - start);
            warned = true;
        } else if (now - checked >= HK_TICK) {
            checked = now;
            note(self, hk_meeting_check(meeting, -1));
            for (int member = 1; member < meeting->count && !self->status; member++)
                if (self->states[member] == ABSENT)
                    note(self, errand->check(errand->check_context, meeting->ranks[member]));
        } else {
            serve(self, hk_earlier(end_of_patience(self), checked + HK_TICK));
        }
    }
}

static hocket_status open_door(const hk_meeting *meeting, int *listener)
{
    hk_token name = hk_meeting_socket_name(meeting);
    return (*listener = hk_socket_listen(&name)) >= 0 ? HOCKET_OK
                                                      : hk_fail_errno("cannot listen for the other ranks");
}

hocket_status hk_meet_as_host(const hk_meeting *meeting)
{
    host *self = calloc(1, sizeof *self);
    if (!self)
        return hk_fail_errno("cannot allocate memory");
    self->meeting = meeting;
    self->memory = -1;
    self->seat_count = meeting->count + SPARE_SEATS;
    for (int i = 0; i <= self->seat_count; i++)
        self->polled[i].fd = -1;
    int *listener = &self->polled[self->seat_count].fd;

    if ((meeting->count > 1 && open_door(meeting, listener)) || make_memory(meeting, &self->memory) ||
        meeting->attach(meeting->attach_context, self->memory))
        note(self, hk_meeting_own_failure(meeting));
    gather(self);
    hk_descriptor_close(listener);
    send_verdicts(self);
    for (int i = 0; i < self->seat_count; i++)
        hk_descriptor_close(&self->polled[i].fd);
    hk_descriptor_close(&self->memory);
    hocket_status status = self->status ? hk_failure_adopt(&self->failure) : HOCKET_OK;
    free(self);
    return status;
}
