/* Typed messages over a non-blocking stream socket, Unix or TCP. Nothing here waits. */
#ifndef HK_FRAMES_H
#define HK_FRAMES_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { HK_FRAME_MAGIC = 0x78656b68, HK_MOST_QUEUED_FRAMES = 16 };

typedef struct hk_frame_header {
    uint32_t magic, type, length;
} hk_frame_header;

/* Counted, because a root queues one large frame for all the ranks that it serves. */
typedef struct hk_frame {
    int holders;
    hk_frame_header header;
    char body[];
} hk_frame;

typedef struct hk_frame_stream {
    int socket; /* -1 if closed */
    bool ready; /* the last poll reported it */
    hk_frame_header header;
    hk_frame *incoming;
    size_t received, sent; /* of the frames under way, headers included */
    int queued;
    hk_frame *queue[HK_MOST_QUEUED_FRAMES];
} hk_frame_stream;

#define HK_CLOSED_STREAM ((hk_frame_stream){.socket = -1})

/* NULL without memory. A NULL `body` is left for the caller to write. */
hk_frame *hk_frame_make(uint32_t type, const void *body, size_t length);
/* Lets go of it unless it is NULL, and sets it to NULL. */
void hk_frame_release(hk_frame **frame);

/* These return false, with errno set, if the frame could not be queued. A lost peer shows only in receiving,
 * so that its last words are read first. */
bool hk_frames_queue(hk_frame_stream *stream, hk_frame *frame);
bool hk_frames_send(hk_frame_stream *stream, uint32_t type, const void *body, size_t length);
void hk_frames_flush(hk_frame_stream *stream);
/* *frame is NULL until a whole one is in. Returns false with errno set once the stream is of no more use:
 * EPROTO for bytes that are no frame, or a frame longer than `longest`. */
bool hk_frames_receive(hk_frame_stream *stream, size_t longest, hk_frame **frame);
void hk_frames_close(hk_frame_stream *stream);

#endif
