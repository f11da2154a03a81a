#include "transport/link.h"

#include "base/descriptor.h"
#include "base/types.h"

#include <errno.h>
#include <linux/sockios.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

static hk_outgoing *outgoing_at(hk_list *entry)
{
    return HK_ITEM(entry, hk_outgoing, link);
}

void hk_link_queue(hk_link *link, hk_outgoing *outgoing)
{
    outgoing->written = 0;
    outgoing->owned = false;
    hk_list_append(&link->queue, &outgoing->link);
}

static hk_outgoing *copy_of(hk_frame frame, const void *payload)
{
    hk_outgoing *copy = malloc(sizeof *copy + frame.bytes);
    if (!copy)
        return NULL;
    *copy = (hk_outgoing){.frame = frame, .payload = (const char *)(copy + 1), .owned = true};
    if (frame.bytes)
        memcpy(copy + 1, payload, frame.bytes);
    return copy;
}

bool hk_link_queue_copy(hk_link *link, hk_frame frame, const void *payload)
{
    if (link->last_frame_queued || link->state == HK_LINK_CLOSED)
        return true;
    hk_outgoing *copy = copy_of(frame, payload);
    if (copy)
        hk_list_append(&link->queue, &copy->link);
    return copy != NULL;
}

void hk_link_close(hk_link *link, hk_fate fate, int error)
{
    /* The service thread may be polling it, which would keep a mere close from reaching the peer. */
    if (link->socket >= 0)
        shutdown(link->socket, SHUT_RDWR);
    hk_descriptor_close(&link->socket);
    link->state = HK_LINK_CLOSED;
    if (link->fate == HK_PRESENT) {
        link->fate = fate;
        link->error = error;
    }
}

static void account(hk_link *link, size_t bytes)
{
    HK_LIST_EACH(entry, &link->queue) {
        hk_outgoing *outgoing = outgoing_at(entry);
        size_t rest = sizeof(hk_frame) + outgoing->frame.bytes - outgoing->written;
        if (bytes < rest) {
            outgoing->written += bytes;
            return;
        }
        bytes -= rest;
        hk_list_remove(entry);
        if (outgoing->owned)
            free(outgoing);
        else
            hk_list_append(&link->written, entry);
    }
}

bool hk_link_flush(hk_link *link)
{
    enum { MOST_PARTS = 32 };
    if (link->state != HK_LINK_OPEN || link->shut || hk_list_empty(&link->queue))
        return false;
    /* All frames go in one system call, so a collective's check shares a packet with its data. */
    struct iovec parts[MOST_PARTS];
    size_t count = 0;
    HK_LIST_EACH(entry, &link->queue) {
        const hk_outgoing *outgoing = outgoing_at(entry);
        size_t of_frame = hk_min(outgoing->written, sizeof(hk_frame)),
               of_payload = outgoing->written - of_frame;
        if (count + 2 > MOST_PARTS)
            break;
        if (of_frame < sizeof(hk_frame))
            parts[count++] = (struct iovec){(char *)&outgoing->frame + of_frame, sizeof(hk_frame) - of_frame};
        if (outgoing->frame.bytes)
            parts[count++] =
                (struct iovec){(char *)outgoing->payload + of_payload, outgoing->frame.bytes - of_payload};
    }
    ssize_t sent =
        sendmsg(link->socket, &(struct msghdr){.msg_iov = parts, .msg_iovlen = count}, MSG_NOSIGNAL);
    if (sent < 0) {
        /* What the peer said last may still be unread, so it is left to the read to close the link. */
        link->shut = errno != EAGAIN && errno != EINTR;
        link->error = link->shut ? errno : 0;
        return false;
    }
    account(link, (size_t)sent);
    if (link->last_frame_queued && hk_list_empty(&link->queue)) {
        shutdown(link->socket, SHUT_WR);
        link->shut = true;
    }
    return true;
}

static void drain_buffer(hk_link *link)
{
    size_t bytes = hk_min(link->remaining, link->end - link->start);
    if (link->destination && bytes) {
        memcpy(link->destination, link->buffer + link->start, bytes);
        link->destination += bytes;
    }
    link->start += bytes;
    link->remaining -= bytes;
}

static struct tcp_info condition_of(const hk_link *link)
{
    struct tcp_info info = {0};
    socklen_t bytes = sizeof info;
    getsockopt(link->socket, IPPROTO_TCP, TCP_INFO, &info, &bytes);
    return info;
}

/* A process that dies resets its connections at once. A reset that ends a long silence, during which this end
 * kept sending, only says that the other end gave up on the connection meanwhile. */
static hk_fate fate_after(const hk_link *link, int error)
{
    enum { OUTAGE_MILLISECONDS = 2000 };
    if (error != ECONNRESET && error != EPIPE)
        return error ? HK_UNREACHABLE : HK_DEAD;
    struct tcp_info info = condition_of(link);
    bool after_outage = info.tcpi_last_ack_recv > OUTAGE_MILLISECONDS && info.tcpi_retransmits;
    return after_outage ? HK_UNREACHABLE : HK_DEAD;
}

bool hk_link_fill(hk_link *link)
{
    if (link->state != HK_LINK_OPEN)
        return false;
    memmove(link->buffer, link->buffer + link->start, link->end - link->start);
    link->end -= link->start;
    link->start = 0;
    size_t direct = link->destination ? link->remaining : 0, room = HK_LINK_BUFFER_BYTES - link->end;
    if (!direct && !room)
        return false;
    /* A long payload is likely followed by another, which is better not read ahead into the buffer. */
    struct iovec parts[] = {{link->destination, direct},
                            {link->buffer + link->end, direct ? sizeof(hk_frame) : room}};
    ssize_t got = direct ? recvmsg(link->socket, &(struct msghdr){.msg_iov = parts, .msg_iovlen = 2}, 0)
                         : recv(link->socket, link->buffer + link->end, room, 0);
    if (got < 0 && (errno == EAGAIN || errno == EINTR))
        return false;
    if (got <= 0) {
        int error = got < 0 ? errno : link->error;
        hk_link_close(link, fate_after(link, error), error);
        return true;
    }
    direct = hk_min(direct, (size_t)got);
    if (direct)
        link->destination += direct;
    link->remaining -= direct;
    link->end += (size_t)got - direct;
    drain_buffer(link);
    return true;
}

bool hk_link_peek(const hk_link *link, hk_frame *frame, const char **payload)
{
    size_t buffered = link->end - link->start;
    if (link->remaining || buffered < sizeof *frame)
        return false;
    memcpy(frame, link->buffer + link->start, sizeof *frame);
    *payload = frame->bytes <= buffered - sizeof *frame ? link->buffer + link->start + sizeof *frame : NULL;
    return true;
}

void hk_link_take(hk_link *link, const hk_frame *frame, char *destination)
{
    link->start += sizeof *frame;
    link->remaining = frame->bytes;
    link->destination = destination;
    drain_buffer(link);
}

void hk_link_cut(hk_link *link)
{
    link->destination = NULL;
    hk_list_init(&link->written);
    hk_outgoing *begun = NULL;
    HK_LIST_EACH(entry, &link->queue) {
        hk_outgoing *outgoing = outgoing_at(entry);
        if (outgoing->written && link->state == HK_LINK_OPEN) {
            if ((begun = copy_of(outgoing->frame, outgoing->payload)))
                begun->written = outgoing->written;
            else
                hk_link_close(link, HK_UNREACHABLE, ENOMEM);
        }
        if (outgoing->owned)
            free(outgoing);
    }
    hk_list_init(&link->queue);
    if (begun)
        hk_list_append(&link->queue, &begun->link);
}

bool hk_link_delivered(const hk_link *link)
{
    int unacknowledged = 0;
    if (link->state != HK_LINK_OPEN)
        return link->state != HK_LINK_GREETING;
    return link->error || (hk_list_empty(&link->queue) &&
                           (ioctl(link->socket, SIOCOUTQ, &unacknowledged) != 0 || unacknowledged == 0));
}

bool hk_link_is_acknowledged(const hk_link *link)
{
    if (link->state != HK_LINK_GREETING && link->state != HK_LINK_OPEN)
        return false;
    struct tcp_info info = condition_of(link);
    /* An acknowledgement may be delayed, and a full window is probed rather than sent into. */
    enum { DELAYED_ACK_MILLISECONDS = 50 };
    bool overdue = info.tcpi_unacked && info.tcpi_last_ack_recv >= info.tcpi_last_data_sent &&
                   info.tcpi_last_data_sent > DELAYED_ACK_MILLISECONDS;
    return !info.tcpi_retransmits && !info.tcpi_probes && !overdue;
}
