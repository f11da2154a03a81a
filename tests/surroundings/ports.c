#include "ports.h"

#include "library/job.h"

#include <netinet/in.h>

held_port port_hold(bool shared)
{
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    int holder = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    CHECK(setsockopt(holder, SOL_SOCKET, SO_REUSEADDR, &(int){shared}, sizeof(int)) == 0);
    CHECK(bind(holder, (struct sockaddr *)&address, sizeof address) == 0);
    CHECK(getsockname(holder, (struct sockaddr *)&address, &(socklen_t){sizeof address}) == 0);
    return (held_port){holder, ntohs(address.sin_port)};
}
