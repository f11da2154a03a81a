/* Seeded, guarded, unaligned bytes for sends and receives. */
#ifndef TEST_MESSAGE_H
#define TEST_MESSAGE_H

#include <hocket.h>

typedef struct message {
    unsigned char *data;
    size_t bytes;
    unsigned char *allocated;
} message;

/* More than any send that may finish unmatched. */
#define WAITING_BYTES ((size_t)HOCKET_EAGER_BYTES + 1)

message message_new(size_t bytes, uint64_t seed);
message message_blank(size_t bytes);

/* Each checks the guards and frees the message. */
void message_expect(message *received, uint64_t seed);
void message_expect_blank(message *received);
void message_free(message *sent);

/* Blocking, from making the message to checking it. */
void send_seeded(hocket_comm *comm, size_t bytes, uint64_t seed, int peer, int tag);
void recv_seeded(hocket_comm *comm, size_t bytes, uint64_t seed, int peer, int tag);

hocket_request *start_send(hocket_comm *comm, const message *sent, int peer, int tag);
hocket_request *start_recv(hocket_comm *comm, const message *received, int peer, int tag);
hocket_transfer transfer_of(hocket_direction direction, const message *content, int peer, int tag);

#endif
