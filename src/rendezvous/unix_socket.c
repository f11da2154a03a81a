#include "rendezvous/unix_socket.h"

#include "base/descriptor.h"

#include <errno.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#define PREFIX "hocket-"

enum { ADDRESS_BYTES = offsetof(struct sockaddr_un, sun_path) + sizeof PREFIX + HK_TOKEN_LETTERS };

static struct sockaddr_un address_of(const hk_token *name)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX, .sun_path = "\0" PREFIX};
    memcpy(address.sun_path + sizeof PREFIX, name->text, HK_TOKEN_LETTERS);
    return address;
}

static int open_socket(int type, const hk_token *name, bool own_name)
{
    struct sockaddr_un storage = address_of(name);
    const struct sockaddr *address = (const struct sockaddr *)&storage;
    int opened = hk_descriptor_keep(socket(AF_UNIX, type | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
    if (opened >= 0 &&
        (own_name ? bind(opened, address, ADDRESS_BYTES) : connect(opened, address, ADDRESS_BYTES)) != 0)
        hk_descriptor_close(&opened);
    return opened;
}

static int listen_for(int type, const hk_token *name)
{
    int listener = open_socket(type, name, true);
    if (listener >= 0 && listen(listener, SOMAXCONN) != 0)
        hk_descriptor_close(&listener);
    return listener;
}

int hk_socket_listen(const hk_token *name)
{
    return listen_for(SOCK_SEQPACKET, name);
}

int hk_socket_listen_for_streams(const hk_token *name)
{
    return listen_for(SOCK_STREAM, name);
}

int hk_socket_connect_stream(const hk_token *name)
{
    return open_socket(SOCK_STREAM, name, false);
}

int hk_socket_connect(const hk_token *name)
{
    return open_socket(SOCK_SEQPACKET, name, false);
}

int hk_socket_accept(int listener)
{
    return hk_descriptor_keep(accept4(listener, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK));
}

int hk_socket_for_datagrams(const hk_token *name)
{
    int opened = open_socket(SOCK_DGRAM, name, true);
    /* An unread datagram counts against its sender, and every peer may hold one. */
    if (opened >= 0)
        setsockopt(opened, SOL_SOCKET, SO_SNDBUF, &(int){1 << 20}, sizeof(int));
    return opened;
}

typedef union control_space {
    struct cmsghdr header;
    char bytes[CMSG_SPACE(sizeof(int))];
} control_space;

bool hk_socket_send(int socket, const void *message, size_t bytes, int attached)
{
    control_space control = {.bytes = {0}};
    struct iovec body = {(void *)message, bytes};
    struct msghdr whole = {.msg_iov = &body, .msg_iovlen = 1};
    if (attached >= 0) {
        whole.msg_control = &control;
        whole.msg_controllen = sizeof control;
        control.header.cmsg_len = CMSG_LEN(sizeof attached);
        control.header.cmsg_level = SOL_SOCKET;
        control.header.cmsg_type = SCM_RIGHTS;
        memcpy(CMSG_DATA(&control.header), &attached, sizeof attached);
    }
    return sendmsg(socket, &whole, MSG_NOSIGNAL) == (ssize_t)bytes;
}

ssize_t hk_socket_receive(int socket, void *message, size_t capacity, int *attached)
{
    control_space control = {.bytes = {0}};
    struct iovec body = {message, capacity};
    struct msghdr whole = {.msg_iov = &body, .msg_iovlen = 1};
    if (attached) {
        *attached = -1;
        whole.msg_control = &control;
        whole.msg_controllen = CMSG_LEN(sizeof *attached);
    }
    ssize_t length = recvmsg(socket, &whole, MSG_CMSG_CLOEXEC | MSG_TRUNC);
    /* A peer that closed with our message unread shows as a reset, ahead of its own last words. */
    if (length < 0 && errno == ECONNRESET)
        length = recvmsg(socket, &whole, MSG_CMSG_CLOEXEC | MSG_TRUNC);
    if (length >= 0 && attached && control.header.cmsg_type == SCM_RIGHTS) {
        memcpy(attached, CMSG_DATA(&control.header), sizeof *attached);
        *attached = hk_descriptor_keep(*attached);
    }
    return length;
}

bool hk_socket_poke(int socket, const hk_token *name)
{
    struct sockaddr_un address = address_of(name);
    return sendto(socket, "", 0, MSG_NOSIGNAL, (const struct sockaddr *)&address, ADDRESS_BYTES) == 0;
}

bool hk_socket_peer_is_same_user(int socket)
{
    struct ucred peer;
    socklen_t length = sizeof peer;
    return getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &length) == 0 && peer.uid == geteuid();
}

int hk_socket_peer_pid(int socket)
{
    struct ucred peer;
    return getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer}) == 0 ? peer.pid : 0;
}
