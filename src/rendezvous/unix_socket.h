/* Non-blocking Unix sockets in the abstract namespace, which leaves no file behind. */
#ifndef HK_UNIX_SOCKET_H
#define HK_UNIX_SOCKET_H

#include "base/secret.h"

#include <sys/types.h>

/* These return a descriptor, or -1 with errno set. */
int hk_socket_listen(const hk_token *name);
int hk_socket_connect(const hk_token *name);
int hk_socket_listen_for_streams(const hk_token *name);
int hk_socket_connect_stream(const hk_token *name);
int hk_socket_accept(int listener);
int hk_socket_for_datagrams(const hk_token *name);

/* One whole message, and with it the descriptor `attached` unless that is negative. */
bool hk_socket_send(int socket, const void *message, size_t bytes, int attached);
/* Returns the message's real length, 0 at the end, or -1. Without `attached`, a descriptor is dropped. */
ssize_t hk_socket_receive(int socket, void *message, size_t capacity, int *attached);
/* An empty datagram, to wake whoever polls `name`. */
bool hk_socket_poke(int socket, const hk_token *name);
bool hk_socket_peer_is_same_user(int socket);
/* 0 if it is not known. */
int hk_socket_peer_pid(int socket);

#endif
