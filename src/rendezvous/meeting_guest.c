#include "base/descriptor.h"
#include "base/log.h"
#include "rendezvous/meeting_wire.h"
#include "rendezvous/unix_socket.h"

#include <errno.h>
#include <poll.h>
#include <sys/stat.h>

/* How long past its deadline a guest waits for the host to say who is missing. */
#define GRACE (HK_ABSENCE_GRACE + 250 * HK_MILLISECOND)

typedef enum stage { SEARCHING, CONNECTED, GREETED, ATTACHED, FINISHED } stage;

typedef struct guest {
    const hk_meeting *meeting;
    stage stage;
    int socket, host_pid;
    hk_token host_nonce, own_nonce;
} guest;

static void tell(const guest *self, hk_wire_type type, hocket_status status)
{
    hk_wire_message message;
    hk_wire_start(&message, type, status);
    message.waited_ms = (int32_t)hk_earlier(self->meeting->errand.timeout / HK_MILLISECOND, INT32_MAX);
    hk_socket_send(self->socket, &message, sizeof message, -1);
}

static hocket_status blame_host(const guest *self, hocket_status status, const char *words)
{
    hk_failure_start(status);
    return hk_meeting_blame(self->meeting, 0, self->host_pid, words);
}

static hocket_status answer_challenge(guest *self, const hk_wire_message *challenge)
{
    const hk_meeting *meeting = self->meeting;
    if (hk_token_make(&self->own_nonce))
        return hk_meeting_own_failure(meeting);
    self->host_pid = challenge->pid;
    self->host_nonce = challenge->nonce;
    hk_wire_message hello;
    hk_wire_start(&hello, HK_WIRE_HELLO, HOCKET_OK);
    hello.member = meeting->member;
    hello.nonce = self->own_nonce;
    hello.proof = hk_wire_proof(meeting, HK_WIRE_HELLO, &self->host_nonce, &self->own_nonce);
    hk_socket_send(self->socket, &hello, sizeof hello, -1);
    self->stage = GREETED;
    return HOCKET_OK;
}

static hocket_status take_grant(guest *self, const hk_wire_message *grant, int memory)
{
    const hk_meeting *meeting = self->meeting;
    hk_digest expected = hk_wire_proof(meeting, HK_WIRE_GRANT, &self->host_nonce, &self->own_nonce);
    if (grant->type != HK_WIRE_GRANT || !hk_digest_equal(&expected, &grant->proof))
        return hk_fail(HOCKET_ERR_SYSTEM, "a stranger is listening in place of rank %d", meeting->ranks[0]);

    struct stat facts;
    hocket_status status;
    if (memory < 0) {
        errno = EMFILE; /* the only reason for which the kernel drops one */
        status = hk_fail_errno("cannot receive the shared memory");
    } else if (fstat(memory, &facts) != 0 || (size_t)facts.st_size != meeting->memory_bytes) {
        status = hk_fail(HOCKET_ERR_MISMATCH, "was handed shared memory of another size than %zu",
                         meeting->memory_bytes);
    } else {
        status = meeting->attach(meeting->attach_context, memory);
    }
    self->stage = ATTACHED;
    if (status)
        return hk_meeting_own_failure(meeting);
    tell(self, HK_WIRE_REPORT, HOCKET_OK);
    return HOCKET_OK;
}

static hocket_status read_from_host(guest *self)
{
    hk_wire_message message;
    int memory;
    hocket_status status = HOCKET_OK;
    hk_wire_result result = hk_wire_receive(self->socket, &message, &memory);
    if (result == HK_WIRE_NOTHING)
        return HOCKET_OK;
    if (result == HK_WIRE_GOT && self->stage == CONNECTED && message.type == HK_WIRE_CHALLENGE) {
        status = answer_challenge(self, &message);
    } else if (result == HK_WIRE_GOT && self->stage == GREETED) {
        status = take_grant(self, &message, memory);
    } else if (result == HK_WIRE_GOT && self->stage == ATTACHED && message.type == HK_WIRE_VERDICT) {
        self->stage = FINISHED;
        status = message.failure.data.status ? hk_failure_adopt(&message.failure) : HOCKET_OK;
    } else if (self->stage == ATTACHED) {
        status = blame_host(self, HOCKET_ERR_PEER_LOST, "died or exited");
    } else {
        /* The host may have needed the seat. If it is gone instead, the errand's check says so. */
        hk_descriptor_close(&self->socket);
        self->stage = SEARCHING;
    }
    hk_descriptor_close(&memory);
    return status;
}

static hocket_status search(guest *self)
{
    hk_token name = hk_meeting_socket_name(self->meeting);
    if ((self->socket = hk_socket_connect(&name)) >= 0)
        self->stage = CONNECTED;
    if (self->socket >= 0 || errno == ECONNREFUSED || errno == EAGAIN)
        return HOCKET_OK;
    hk_failure_set_errno("cannot connect to rank %d", self->meeting->ranks[0]);
    return hk_meeting_own_failure(self->meeting);
}

static hocket_status time_out(const guest *self)
{
    hk_text text = hk_failure_start(HOCKET_ERR_TIMEOUT);
    hk_text_add(&text, "timed out after %.3g s; ", hk_to_seconds(self->meeting->errand.timeout));
    hk_meeting_accuse(self->meeting, &text, 0, self->host_pid);
    hk_text_add(&text, " arrived and then froze");
    return HOCKET_ERR_TIMEOUT;
}

hocket_status hk_meet_as_guest(const hk_meeting *meeting)
{
    guest self = {.meeting = meeting, .socket = -1};
    hk_time start = hk_now(), checked = start, now = start, deadline = start + meeting->errand.timeout;
    bool warned = false, impatient = false;
    hocket_status status = HOCKET_OK;
    while (!status && self.stage != FINISHED) {
        if (self.stage == SEARCHING && (status = search(&self)))
            break;
        /* Tries come quickly at first, when rank 0 is most likely just behind. */
        hk_time pause = self.stage == SEARCHING ? 100 * HK_MICROSECOND + (hk_now() - start) / 8 : HK_TICK;
        struct timespec span = hk_to_timespec(hk_earlier(hk_earlier(pause, HK_TICK), deadline - hk_now()));
        struct pollfd polled = {.fd = self.socket, .events = POLLIN};
        if (ppoll(&polled, 1, &span, NULL) > 0) {
            status = read_from_host(&self);
            if (status || self.stage > CONNECTED)
                continue;
        }
        hk_time before = now;
        now = hk_now();
        deadline += hk_time_stopped(before, now);
        if (now >= deadline && impatient) {
            status = time_out(&self);
        } else if (now >= deadline) {
            if (self.stage == ATTACHED)
                tell(&self, HK_WIRE_IMPATIENT, HOCKET_OK);
            impatient = true;
            deadline = now + GRACE;
        } else if (now - checked >= HK_TICK) {
            checked = now;
            status = hk_meeting_check(meeting, self.stage == SEARCHING ? 0 : -1);
        }
        /* Once attached, the host knows who is missing and gives the warning. */
        if (!status && !warned && self.stage != ATTACHED &&
            now - start >= hk_warning_delay(meeting->errand.timeout)) {
            hk_log(HK_LOG_WARN, meeting->ranks[meeting->member], "%s has waited %.3g s for rank %d",
                   meeting->errand.call, hk_to_seconds(now - start), meeting->ranks[0]);
            warned = true;
        }
    }
    if (status && (self.stage == GREETED || self.stage == ATTACHED))
        tell(&self, HK_WIRE_REPORT, status);
    hk_descriptor_close(&self.socket);
    return status;
}
