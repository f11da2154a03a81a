/* This host's interfaces, and what its name means to it. Nothing is sent, not even to a name server. */
#include "doctor/machine.h"

#include <ifaddrs.h>
#include <limits.h>
#include <net/if.h>
#include <netdb.h>
#include <netinet/in.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

static void append(char **text, const char *separator, const char *more)
{
    char *longer = format_text("%s%s%s", *text ? *text : "", *text ? separator : "", more);
    free(*text);
    *text = longer;
}

static int prefix_length(const struct sockaddr *mask, int family)
{
    const unsigned char *bytes = family == AF_INET
                                     ? (const unsigned char *)&((const struct sockaddr_in *)mask)->sin_addr
                                     : ((const struct sockaddr_in6 *)mask)->sin6_addr.s6_addr;
    int length = 0;
    for (int i = 0; i < (family == AF_INET ? 4 : 16); i++)
        length += __builtin_popcount(bytes[i]);
    return length;
}

static void append_address(char **text, const struct ifaddrs *entry)
{
    int family = entry->ifa_addr && entry->ifa_netmask ? entry->ifa_addr->sa_family : AF_UNSPEC;
    char address[80];
    socklen_t bytes = family == AF_INET ? sizeof(struct sockaddr_in) : sizeof(struct sockaddr_in6);
    if ((family != AF_INET && family != AF_INET6) ||
        getnameinfo(entry->ifa_addr, bytes, address, sizeof address, NULL, 0, NI_NUMERICHOST) != 0)
        return;
    size_t length = strcspn(address, "%");
    snprintf(address + length, sizeof address - length, "/%d", prefix_length(entry->ifa_netmask, family));
    append(text, ", ", address);
}

static void append_mtu(char **text, const char *name)
{
    struct ifreq request = {0};
    char words[32];
    snprintf(request.ifr_name, sizeof request.ifr_name, "%s", name);
    int asker = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    if (asker < 0)
        return;
    if (ioctl(asker, SIOCGIFMTU, &request) == 0) {
        snprintf(words, sizeof words, "mtu %d", request.ifr_mtu);
        append(text, ", ", words);
    }
    close(asker);
}

static void survey_interfaces(fact_list *facts)
{
    struct ifaddrs *all;
    if (getifaddrs(&all) != 0)
        return;
    for (const struct ifaddrs *first = all; first; first = first->ifa_next) {
        if (facts_find(facts, "interfaces", first->ifa_name)->name)
            continue;
        char *detail = NULL;
        for (const struct ifaddrs *entry = first; entry; entry = entry->ifa_next)
            if (strcmp(entry->ifa_name, first->ifa_name) == 0)
                append_address(&detail, entry);
        append_mtu(&detail, first->ifa_name);
        const char *state = !(first->ifa_flags & IFF_UP)     ? "down"
                            : first->ifa_flags & IFF_RUNNING ? "up"
                                                             : "no carrier";
        facts_add_value(facts, "interfaces", first->ifa_name, state, detail);
        free(detail);
    }
    freeifaddrs(all);
}

static void survey_host_name(fact_list *facts)
{
    static const char spaces[] = " \t\r\n";
    char host[HOST_NAME_MAX + 1] = "", *line = NULL, *addresses = NULL, *rest;
    size_t capacity = 0;
    gethostname(host, sizeof host - 1);
    FILE *hosts = fopen("/etc/hosts", "re");
    while (hosts && getline(&line, &capacity, hosts) > 0) {
        line[strcspn(line, "#")] = '\0';
        const char *address = strtok_r(line, spaces, &rest), *name = address;
        while (name && (name = strtok_r(NULL, spaces, &rest)) && strcasecmp(name, host) != 0) {
        }
        if (name)
            append(&addresses, " ", address);
    }
    if (hosts)
        fclose(hosts);
    facts_add_value(facts, "system", "host_addresses", addresses, "in /etc/hosts");
    free(addresses);
    free(line);
}

void survey_network(fact_list *facts)
{
    survey_interfaces(facts);
    survey_host_name(facts);
}
