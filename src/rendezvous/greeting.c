#include "rendezvous/greeting.h"

#include <string.h>

_Static_assert(offsetof(hk_greeting, terms) + HK_GREETING_TERMS_BYTES == sizeof(hk_greeting),
               "it has no padding");

static size_t length_of(const hk_greeting *greeting)
{
    return offsetof(hk_greeting, terms) + strlen(greeting->terms);
}

bool hk_greeting_send(hk_frame_stream *stream, hk_frame_type type, const hk_greeting *greeting)
{
    return hk_frames_send(stream, type, greeting, length_of(greeting));
}

bool hk_greeting_read(const hk_frame *frame, hk_frame_type type, hk_greeting *greeting)
{
    size_t length = frame->header.length;
    if (frame->header.type != type || length < offsetof(hk_greeting, terms) || length >= sizeof *greeting)
        return false;
    memset(greeting, 0, sizeof *greeting);
    memcpy(greeting, frame->body, length);
    greeting->root_name.text[HK_TOKEN_LETTERS] = greeting->host[sizeof greeting->host - 1] = '\0';
    return true;
}

hk_digest hk_greeting_digest(const hk_digest *secret, hk_frame_type purpose, const hk_token *root_nonce,
                             const hk_greeting *hello)
{
    const hk_token context[] = {{{(char)purpose}}, *root_nonce};
    hk_digest key = hk_hmac(secret, sizeof *secret, context, sizeof context);
    size_t start = offsetof(hk_greeting, version);
    return hk_hmac(&key, sizeof key, (const char *)hello + start, length_of(hello) - start);
}
