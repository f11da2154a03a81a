#include "rendezvous/network.h"

#include "base/descriptor.h"
#include "base/error.h"

#include <arpa/inet.h>
#include <errno.h>
#include <fcntl.h>
#include <ifaddrs.h>
#include <net/if.h>
#include <netinet/tcp.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { V4_START = 12 };
static const uint8_t v4_prefix[V4_START] = {[10] = 0xff, [11] = 0xff};

typedef union socket_address {
    struct sockaddr any;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
} socket_address;

hocket_status hk_network_identity(hk_token *identity)
{
    char boot[80] = "";
    int file = hk_descriptor_keep(open("/proc/sys/kernel/random/boot_id", O_RDONLY | O_CLOEXEC));
    if (file < 0 && hk_is_shortage(errno))
        return hk_fail_errno("cannot read the kernel's boot id");
    /* Without /proc, the host's name is the best there is. */
    if (file < 0 || read(file, boot, sizeof boot - 1) <= 0)
        gethostname(boot, sizeof boot - 1);
    hk_descriptor_close(&file);
    struct stat space = {0};
    if (stat("/proc/thread-self/ns/net", &space) != 0)
        stat("/proc/self/ns/net", &space);
    uint64_t inode = space.st_ino;
    *identity = hk_token_from_digest(hk_hmac(&inode, sizeof inode, boot, strlen(boot)));
    return HOCKET_OK;
}

static bool is_v4(const hk_address *address)
{
    return memcmp(address->bytes, v4_prefix, V4_START) == 0;
}

bool hk_address_is_loopback(const hk_address *address)
{
    return is_v4(address) ? address->bytes[V4_START] == 127
                          : memcmp(address->bytes, &in6addr_loopback, 16) == 0;
}

bool hk_address_parse(const char *text, hk_address *address)
{
    *address = (hk_address){.prefix = 128};
    memcpy(address->bytes, v4_prefix, V4_START);
    return inet_pton(AF_INET, text, address->bytes + V4_START) == 1 ||
           inet_pton(AF_INET6, text, address->bytes) == 1;
}

void hk_address_describe(hk_text *text, const hk_address *address, uint16_t port)
{
    char words[INET6_ADDRSTRLEN];
    bool v4 = is_v4(address);
    inet_ntop(v4 ? AF_INET : AF_INET6, address->bytes + (v4 ? V4_START : 0), words, sizeof words);
    if (port)
        hk_text_add(text, v4 ? "%s:%d" : "[%s]:%d", words, port);
    else
        hk_text_add(text, "%s", words);
}

static socklen_t to_socket_address(const hk_address *address, uint16_t port, socket_address *result)
{
    if (is_v4(address)) {
        result->v4 = (struct sockaddr_in){.sin_family = AF_INET, .sin_port = htons(port)};
        memcpy(&result->v4.sin_addr, address->bytes + V4_START, 4);
        return sizeof result->v4;
    }
    result->v6 = (struct sockaddr_in6){.sin6_family = AF_INET6, .sin6_port = htons(port)};
    memcpy(&result->v6.sin6_addr, address->bytes, 16);
    return sizeof result->v6;
}

static void read_bytes(const struct sockaddr *from, int family, uint8_t bytes[16])
{
    if (family == AF_INET)
        memcpy(bytes + V4_START, &((const struct sockaddr_in *)from)->sin_addr, 4);
    else
        memcpy(bytes, &((const struct sockaddr_in6 *)from)->sin6_addr, 16);
}

/* A link-local IPv6 address means nothing without the peer's own name for the link, so it is left out. */
static bool usable_address(const struct ifaddrs *entry, int family, hk_address *address)
{
    if (!entry->ifa_addr || !entry->ifa_netmask || entry->ifa_addr->sa_family != family ||
        !(entry->ifa_flags & IFF_UP))
        return false;
    uint8_t mask[16];
    memset(mask, 0xff, sizeof mask);
    memcpy(address->bytes, v4_prefix, V4_START);
    read_bytes(entry->ifa_addr, family, address->bytes);
    read_bytes(entry->ifa_netmask, family, mask);
    address->prefix = 0;
    for (size_t i = 0; i < sizeof mask; i++)
        address->prefix += (uint8_t)__builtin_popcount(mask[i]);
    return !(address->bytes[0] == 0xfe && (address->bytes[1] & 0xc0) == 0x80);
}

/* Bridges for containers and virtual machines have the same address on every host. */
static bool is_local_bridge(const struct ifaddrs *entry)
{
    static const char *const names[] = {"docker", "br-",   "virbr", "cni",    "podman",
                                        "lxcbr",  "lxdbr", "kube-", "flannel"};
    for (size_t i = 0; i < sizeof names / sizeof *names; i++)
        if (strncmp(entry->ifa_name, names[i], strlen(names[i])) == 0)
            return true;
    return !(entry->ifa_flags & IFF_RUNNING);
}

static bool is_wanted(const struct ifaddrs *entry, const hk_address *address, const char *interface,
                      bool loopback)
{
    hk_address named;
    if (!*interface)
        return hk_address_is_loopback(address) == loopback;
    return hk_address_parse(interface, &named) ? memcmp(named.bytes, address->bytes, 16) == 0
                                               : strcasecmp(interface, entry->ifa_name) == 0;
}

static hocket_status refuse_interface(const char *interface, const struct ifaddrs *all)
{
    hk_text text = hk_failure_start(*interface ? HOCKET_ERR_ARGUMENT : HOCKET_ERR_SYSTEM);
    if (*interface) {
        hk_text_add(&text, "HOCKET_INTERFACE is ");
        hk_text_add_quoted(&text, interface);
        hk_text_add(&text, "; it accepts the name or an address of an interface that is up. Those here are:");
    } else {
        hk_text_add(&text, "has no address at which other ranks could reach it (see HOCKET_INTERFACE). The "
                           "interfaces that are up are:");
    }
    hk_address address;
    for (const struct ifaddrs *entry = all; entry; entry = entry->ifa_next)
        if (usable_address(entry, AF_INET, &address) || usable_address(entry, AF_INET6, &address))
            hk_text_add(&text, " %s", entry->ifa_name);
    return hk_last_failure()->data.status;
}

/* The list comes over netlink, which sandboxes such as systemd's often forbid. */
static hocket_status do_without_list(const char *address, hk_endpoint *own)
{
    if (hk_is_shortage(errno))
        return hk_fail_errno("cannot list the network interfaces");
    int cause = errno;
    own->count = hk_address_parse(address, &own->addresses[0]);
    errno = cause;
    return own->count ? HOCKET_OK
                      : hk_fail_errno("cannot list the network interfaces, so HOCKET_INTERFACE must give an "
                                      "address of this host");
}

hocket_status hk_network_addresses(const char *interface, bool one_kernel_network, hk_endpoint *own)
{
    struct ifaddrs *all;
    memset(own, 0, sizeof *own);
    own->only_there = *interface || one_kernel_network;
    if (getifaddrs(&all) != 0)
        return do_without_list(*interface || !one_kernel_network ? interface : "127.0.0.1", own);
    for (int pass = 0; pass < 4; pass++)
        for (const struct ifaddrs *entry = all; entry; entry = entry->ifa_next) {
            hk_address address;
            if (own->count < (own->only_there ? 1 : HK_MOST_ADDRESSES) &&
                is_local_bridge(entry) == (pass >= 2) &&
                usable_address(entry, pass % 2 ? AF_INET6 : AF_INET, &address) &&
                is_wanted(entry, &address, interface, one_kernel_network))
                own->addresses[own->count++] = address;
        }
    hocket_status status = own->count ? HOCKET_OK : refuse_interface(interface, all);
    freeifaddrs(all);
    return status;
}

static int open_socket(int family)
{
    int opened = hk_descriptor_keep(socket(family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
    if (opened >= 0) /* accepted sockets inherit it */
        setsockopt(opened, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    return opened;
}

static int listen_at(const hk_address *address, uint16_t *port)
{
    socket_address bound;
    socklen_t length = to_socket_address(address, *port, &bound);
    int listener = open_socket(bound.any.sa_family);
    if (listener < 0)
        return -1;
    setsockopt(listener, IPPROTO_IPV6, IPV6_V6ONLY, &(int){0}, sizeof(int));
    if (*port) /* the last job's connections to it may still be winding down */
        setsockopt(listener, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int));
    if (bind(listener, &bound.any, length) != 0 || listen(listener, SOMAXCONN) != 0 ||
        getsockname(listener, &bound.any, &length) != 0)
        hk_descriptor_close(&listener);
    else
        *port = ntohs(bound.v4.sin_port);
    return listener;
}

hocket_status hk_network_listen(hk_endpoint *own, int *listener)
{
    hk_address address = own->addresses[0];
    if (!own->only_there)
        hk_address_parse("::", &address);
    *listener = listen_at(&address, &own->port);
    if (*listener < 0 && !own->only_there && (errno == EAFNOSUPPORT || errno == EADDRNOTAVAIL)) {
        hk_address_parse("0.0.0.0", &address);
        *listener = listen_at(&address, &own->port);
    }
    if (*listener >= 0)
        return HOCKET_OK;
    char words[64];
    int cause = errno;
    hk_text text = hk_text_start(words, sizeof words);
    hk_address_describe(&text, &address, own->port);
    errno = cause;
    return hk_fail_errno("cannot listen on port %d (%s)", own->port, words);
}

static bool same_subnet(const hk_address *own, const hk_address *other)
{
    int whole = own->prefix / 8, bits = own->prefix % 8;
    return memcmp(own->bytes, other->bytes, (size_t)whole) == 0 &&
           (!bits || !((own->bytes[whole] ^ other->bytes[whole]) >> (8 - bits)));
}

enum { SAME_SUBNET, SAME_FAMILY, OTHER_FAMILY, LEADS_HERE };

static int likelihood(const hk_endpoint *own, const hk_address *address, bool elsewhere)
{
    int best = elsewhere && hk_address_is_loopback(address) ? LEADS_HERE : OTHER_FAMILY;
    for (const hk_address *mine = own->addresses; best != LEADS_HERE && mine < own->addresses + own->count;
         mine++) {
        if (elsewhere && memcmp(mine->bytes, address->bytes, 16) == 0)
            best = LEADS_HERE;
        else if (same_subnet(mine, address))
            best = SAME_SUBNET;
        else if (best == OTHER_FAMILY && is_v4(mine) == is_v4(address))
            best = SAME_FAMILY;
    }
    return best;
}

int hk_network_candidates(const hk_endpoint *own, const hk_endpoint *peer, bool elsewhere,
                          hk_address ordered[HK_MOST_ADDRESSES])
{
    int count = 0;
    for (int wanted = SAME_SUBNET; wanted < LEADS_HERE; wanted++)
        for (int i = 0; i < peer->count && i < HK_MOST_ADDRESSES; i++)
            if (likelihood(own, &peer->addresses[i], elsewhere) == wanted)
                ordered[count++] = peer->addresses[i];
    return count;
}

int hk_network_dial(const hk_address *address, uint16_t port)
{
    socket_address target;
    socklen_t length = to_socket_address(address, port, &target);
    int dialled = open_socket(target.any.sa_family);
    if (dialled >= 0 && connect(dialled, &target.any, length) != 0 && errno != EINPROGRESS)
        hk_descriptor_close(&dialled);
    return dialled;
}

int hk_network_accept(int listener)
{
    return hk_descriptor_keep(accept4(listener, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK));
}
