#include "sockets.h"

#include "job.h"

#include <netinet/in.h>
#include <unistd.h>

enum { MAX_DESCRIPTOR = 2048 };

static bool is_loopback(const struct sockaddr_storage *address)
{
    if (address->ss_family == AF_INET)
        return ntohl(((const struct sockaddr_in *)address)->sin_addr.s_addr) >> 24 == IN_LOOPBACKNET;
    const struct in6_addr *v6 = &((const struct sockaddr_in6 *)address)->sin6_addr;
    return IN6_IS_ADDR_LOOPBACK(v6) || (IN6_IS_ADDR_V4MAPPED(v6) && v6->s6_addr[12] == IN_LOOPBACKNET);
}

sockets own_sockets(void)
{
    sockets found = {0};
    for (int descriptor = STDERR_FILENO + 1; descriptor < MAX_DESCRIPTOR; descriptor++) {
        struct sockaddr_storage address = {0};
        int listens = 0;
        if (getsockname(descriptor, (struct sockaddr *)&address, &(socklen_t){sizeof address}) != 0 ||
            (address.ss_family != AF_INET && address.ss_family != AF_INET6) ||
            getsockopt(descriptor, SOL_SOCKET, SO_ACCEPTCONN, &listens, &(socklen_t){sizeof listens}) != 0)
            continue;
        found.off_loopback += !is_loopback(&address);
        found.connected += !listens;
        if (listens) {
            CHECK(found.listening < MAX_LISTENERS);
            found.listeners[found.listening++] = address;
        }
    }
    return found;
}
