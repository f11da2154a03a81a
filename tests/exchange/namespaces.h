/* Hosts for a test: network namespaces on one bridge, which vanish with the processes in them. */
#ifndef TEST_NAMESPACES_H
#define TEST_NAMESPACES_H

#include <stdbool.h>

/* Moves this process, before it has threads, into new user and network namespaces that hold the bridge. */
bool namespaces_make_network(void);
/* For all ranks together. Those with the same `first_rank` share a host, which that rank makes. Its one
 * interface besides loopback is `eth0`, which is up and has no address yet. */
void namespaces_enter_host(int rank, int first_rank);
/* Runs `ip` with these words. */
void namespaces_ip(const char *format, ...) __attribute__((format(printf, 1, 2)));
/* In this process's network namespace. */
int namespaces_count_tcp_listeners(void);

#endif
