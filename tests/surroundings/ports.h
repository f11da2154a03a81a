/* Loopback ports that no other test can take. */
#ifndef TEST_PORTS_H
#define TEST_PORTS_H

#include <stdbool.h>

typedef struct held_port {
    int socket, number;
} held_port;

/* With `shared`, a server that sets SO_REUSEADDR can still listen on it. */
held_port port_hold(bool shared);

#endif
