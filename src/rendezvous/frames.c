#include "rendezvous/frames.h"

#include "base/descriptor.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>

_Static_assert(offsetof(hk_frame, body) == offsetof(hk_frame, header) + sizeof(hk_frame_header),
               "a frame is sent in one piece");

hk_frame *hk_frame_make(uint32_t type, const void *body, size_t length)
{
    hk_frame *frame = malloc(sizeof *frame + length);
    if (!frame)
        return NULL;
    frame->holders = 1;
    frame->header = (hk_frame_header){HK_FRAME_MAGIC, type, (uint32_t)length};
    if (body)
        memcpy(frame->body, body, length);
    return frame;
}

void hk_frame_release(hk_frame **frame)
{
    if (*frame && --(*frame)->holders == 0)
        free(*frame);
    *frame = NULL;
}

static void drop_first(hk_frame_stream *stream)
{
    hk_frame_release(&stream->queue[0]);
    stream->queued--;
    for (int i = 0; i < stream->queued; i++)
        stream->queue[i] = stream->queue[i + 1];
    stream->sent = 0;
}

void hk_frames_flush(hk_frame_stream *stream)
{
    while (stream->queued) {
        const hk_frame *frame = stream->queue[0];
        size_t left = sizeof frame->header + frame->header.length - stream->sent;
        const char *next = (const char *)frame + offsetof(hk_frame, header) + stream->sent;
        ssize_t sent = send(stream->socket, next, left, MSG_NOSIGNAL);
        if (sent < 0 && errno != EPIPE && errno != ECONNRESET)
            return;
        if (sent < 0 || (size_t)sent == left)
            drop_first(stream);
        else
            stream->sent += (size_t)sent;
    }
}

bool hk_frames_queue(hk_frame_stream *stream, hk_frame *frame)
{
    if (stream->socket < 0)
        return true;
    if (stream->queued == HK_MOST_QUEUED_FRAMES) {
        errno = ENOBUFS;
        return false;
    }
    frame->holders++;
    stream->queue[stream->queued++] = frame;
    hk_frames_flush(stream);
    return true;
}

/* A rank that has run out of memory must still be able to say so. */
static bool send_unqueued(hk_frame_stream *stream, uint32_t type, const void *body, size_t length)
{
    hk_frame_header header = {HK_FRAME_MAGIC, type, (uint32_t)length};
    struct iovec parts[] = {{&header, sizeof header}, {(void *)body, length}};
    bool sent = !stream->queued &&
                sendmsg(stream->socket, &(struct msghdr){.msg_iov = parts, .msg_iovlen = 2}, MSG_NOSIGNAL) ==
                    (ssize_t)(sizeof header + length);
    errno = ENOMEM;
    return sent;
}

bool hk_frames_send(hk_frame_stream *stream, uint32_t type, const void *body, size_t length)
{
    hk_frame *frame = hk_frame_make(type, body, length);
    bool queued = frame ? hk_frames_queue(stream, frame) : send_unqueued(stream, type, body, length);
    hk_frame_release(&frame);
    return queued;
}

/* Reads on until stream->received is `start` + `length`, or nothing more has come. */
static bool read_part(hk_frame_stream *stream, void *part, size_t start, size_t length)
{
    while (stream->received < start + length) {
        size_t done = stream->received - start;
        ssize_t got = recv(stream->socket, (char *)part + done, length - done, 0);
        if (got == 0)
            errno = ECONNRESET;
        if (got <= 0)
            return errno == EAGAIN || errno == EINTR;
        stream->received += (size_t)got;
    }
    return true;
}

bool hk_frames_receive(hk_frame_stream *stream, size_t longest, hk_frame **frame)
{
    hk_frame_header *header = &stream->header;
    *frame = NULL;
    if (!read_part(stream, header, 0, sizeof *header))
        return false;
    if (stream->received < sizeof *header)
        return true;
    if (header->magic != HK_FRAME_MAGIC || header->length > longest) {
        errno = EPROTO;
        return false;
    }
    if (!stream->incoming)
        stream->incoming = hk_frame_make(header->type, NULL, header->length);
    if (!stream->incoming || !read_part(stream, stream->incoming->body, sizeof *header, header->length))
        return false;
    if (stream->received == sizeof *header + header->length) {
        *frame = stream->incoming;
        stream->incoming = NULL;
        stream->received = 0;
    }
    return true;
}

void hk_frames_close(hk_frame_stream *stream)
{
    /* Closing with bytes unread resets a TCP connection, which drops what we sent last. */
    char unread[4096];
    if (stream->socket >= 0)
        recv(stream->socket, unread, sizeof unread, 0);
    hk_descriptor_close(&stream->socket);
    hk_frame_release(&stream->incoming);
    while (stream->queued)
        drop_first(stream);
    *stream = HK_CLOSED_STREAM;
}
