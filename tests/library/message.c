#include "message.h"

#include "job.h"
#include "trial.h"

#include <stdlib.h>
#include <string.h>

enum { GUARD = 67, UNWRITTEN = 0xA5 };

static unsigned char byte_at(size_t at, uint64_t key)
{
    return (unsigned char)((at * 0x9E3779B97F4A7C15 + key) >> 56);
}

static void check_blank(const unsigned char *bytes, size_t count)
{
    for (size_t at = 0; at < count; at++)
        if (bytes[at] != UNWRITTEN)
            FAIL("byte %zu of %zu that must stay untouched is 0x%02x", at, count, bytes[at]);
}

message message_blank(size_t bytes)
{
    unsigned char *allocated = malloc(GUARD + bytes + GUARD);
    CHECK(allocated);
    memset(allocated, UNWRITTEN, GUARD + bytes + GUARD);
    return (message){allocated + GUARD, bytes, allocated};
}

message message_new(size_t bytes, uint64_t seed)
{
    message made = message_blank(bytes);
    uint64_t key = hash_of(seed, 0);
    for (size_t at = 0; at < bytes; at++)
        made.data[at] = byte_at(at, key);
    return made;
}

void message_free(message *sent)
{
    check_blank(sent->allocated, GUARD);
    check_blank(sent->data + sent->bytes, GUARD);
    /* A library that still reads a finished send now delivers the wrong bytes. */
    explicit_bzero(sent->data, sent->bytes);
    free(sent->allocated);
}

void message_expect(message *received, uint64_t seed)
{
    uint64_t key = hash_of(seed, 0);
    for (size_t at = 0; at < received->bytes; at++)
        if (received->data[at] != byte_at(at, key))
            FAIL("byte %zu of %zu in message %llu is 0x%02x, not 0x%02x", at, received->bytes,
                 (unsigned long long)seed, received->data[at], byte_at(at, key));
    message_free(received);
}

void message_expect_blank(message *received)
{
    check_blank(received->data, received->bytes);
    message_free(received);
}

void send_seeded(hocket_comm *comm, size_t bytes, uint64_t seed, int peer, int tag)
{
    message sent = message_new(bytes, seed);
    CHECK_OK(hocket_send(comm, sent.data, bytes, HOCKET_U8, peer, tag, NULL));
    message_expect(&sent, seed);
}

void recv_seeded(hocket_comm *comm, size_t bytes, uint64_t seed, int peer, int tag)
{
    message received = message_blank(bytes);
    CHECK_OK(hocket_recv(comm, received.data, bytes, HOCKET_U8, peer, tag, NULL));
    message_expect(&received, seed);
}

hocket_request *start_send(hocket_comm *comm, const message *sent, int peer, int tag)
{
    hocket_request *request = NULL;
    hocket_opts opts = opts_with_request(&request);
    CHECK_OK(hocket_send(comm, sent->data, sent->bytes, HOCKET_U8, peer, tag, &opts));
    return request;
}

hocket_request *start_recv(hocket_comm *comm, const message *received, int peer, int tag)
{
    hocket_request *request = NULL;
    hocket_opts opts = opts_with_request(&request);
    CHECK_OK(hocket_recv(comm, received->data, received->bytes, HOCKET_U8, peer, tag, &opts));
    return request;
}

hocket_transfer transfer_of(hocket_direction direction, const message *content, int peer, int tag)
{
    return (hocket_transfer){direction, content->data, content->bytes, HOCKET_U8, peer, tag, NULL};
}
