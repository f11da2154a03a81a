#include "rendezvous/meeting_wire.h"
#include "rendezvous/unix_socket.h"

#include <errno.h>
#include <limits.h>
#include <string.h>
#include <unistd.h>

void hk_wire_start(hk_wire_message *message, hk_wire_type type, hocket_status status)
{
    memset(message, 0, sizeof *message);
    message->magic = HK_WIRE_MAGIC;
    message->type = type;
    message->pid = getpid();
    if (status)
        message->failure = *hk_last_failure();
}

hk_wire_result hk_wire_receive(int socket, hk_wire_message *message, int *attached)
{
    ssize_t length = hk_socket_receive(socket, message, sizeof *message, attached);
    if (length < 0 && (errno == EAGAIN || errno == EINTR))
        return HK_WIRE_NOTHING;
    return length == sizeof *message && message->magic == HK_WIRE_MAGIC ? HK_WIRE_GOT : HK_WIRE_CLOSED;
}

hk_token hk_meeting_socket_name(const hk_meeting *meeting)
{
    return hk_token_from_digest(hk_hmac(&meeting->secret, sizeof meeting->secret, "name", strlen("name")));
}

hk_digest hk_wire_proof(const hk_meeting *meeting, hk_wire_type type, const hk_token *host_nonce,
                        const hk_token *guest_nonce)
{
    const hk_token proved[] = {{{(char)type}}, *host_nonce, *guest_nonce};
    return hk_hmac(&meeting->secret, sizeof meeting->secret, proved, sizeof proved);
}

void hk_meeting_accuse(const hk_meeting *meeting, hk_text *text, int member, int pid)
{
    char host[HOST_NAME_MAX + 1] = "";
    gethostname(host, sizeof host - 1);
    if (!pid && meeting->pids)
        pid = meeting->pids[member];
    hk_failure_blame(meeting->ranks[member], host, pid);
    hk_text_add(text, "rank %d (host %s, pid %d)", meeting->ranks[member], host, pid);
}

hocket_status hk_meeting_blame(const hk_meeting *meeting, int member, int pid, const char *words)
{
    char name[128];
    hk_text text = hk_text_start(name, sizeof name);
    hk_meeting_accuse(meeting, &text, member, pid);
    return hk_failure_prefix("%s %s", name, words);
}

hocket_status hk_meeting_own_failure(const hk_meeting *meeting)
{
    const hocket_failure *failure = &hk_last_failure()->data;
    return failure->rank_count ? failure->status : hk_meeting_blame(meeting, meeting->member, getpid(), "");
}

hocket_status hk_meeting_check(const hk_meeting *meeting, int member)
{
    const hk_errand *errand = &meeting->errand;
    if (!errand->interrupt || !errand->interrupt(errand->interrupt_context))
        return errand->check(errand->check_context, member < 0 ? -1 : meeting->ranks[member]);
    hk_failure_set(HOCKET_ERR_ABORTED, "was interrupted");
    return hk_meeting_own_failure(meeting);
}

hocket_status hk_meet(const hk_meeting *meeting)
{
    hocket_status status = meeting->member == 0 ? hk_meet_as_host(meeting) : hk_meet_as_guest(meeting);
    hocket_failure *failure = &hk_last_failure()->data;
    if (status && !*failure->call) {
        hk_text_copy(failure->call, sizeof failure->call, meeting->errand.call);
        failure->call_number = meeting->errand.call_number;
    }
    return status;
}
