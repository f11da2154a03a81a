/* This process's TCP sockets, as the kernel sees them. */
#ifndef TEST_SOCKETS_H
#define TEST_SOCKETS_H

#include <stdbool.h>
#include <sys/socket.h>

enum { MAX_LISTENERS = 8 };

typedef struct sockets {
    int connected, listening;
    int off_loopback; /* of either kind; the wildcard address counts */
    struct sockaddr_storage listeners[MAX_LISTENERS];
} sockets;

sockets own_sockets(void);

#endif
