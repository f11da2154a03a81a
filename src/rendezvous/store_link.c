#include "rendezvous/store_link.h"

#include "base/descriptor.h"
#include "base/error.h"
#include "rendezvous/store_errand.h"

#include <ctype.h>
#include <errno.h>
#include <netdb.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Long enough for two lost SYNs. Then the next address gets its turn. */
#define DIAL_PATIENCE (4 * HK_SECOND)

const char *hk_store_place_parse(const char *text, hk_store_place *place)
{
    bool bracketed = *text == '[';
    const char *host = text + bracketed;
    size_t length = strcspn(host, bracketed ? "]" : ":/@[] ");
    *place = (hk_store_place){0};
    if (!length || length >= sizeof place->host || !host[length])
        return NULL;
    memcpy(place->host, host, length);
    const char *colon = host + length + bracketed;
    if (*colon != ':' || !isdigit((unsigned char)colon[1]) ||
        (bracketed && !hk_address_parse(place->host, &place->addresses[0])))
        return NULL;
    char *rest;
    long port = strtol(colon + 1, &rest, 10);
    place->port = (uint16_t)port;
    return port >= 1 && port <= UINT16_MAX ? rest : NULL;
}

void hk_store_place_describe(hk_text *text, const hk_store_place *place)
{
    hk_text_add(text, strchr(place->host, ':') ? "[%s]:%d" : "%s:%d", place->host, place->port);
}

static hocket_status look_up(void *data)
{
    hk_store_place *place = data;
    struct addrinfo *all;
    int error = getaddrinfo(place->host, NULL, &(struct addrinfo){.ai_socktype = SOCK_STREAM}, &all);
    if (error == EAI_AGAIN)
        return HOCKET_OK;
    if (error == EAI_SYSTEM)
        return hk_fail_errno("cannot look up the store's host %s", place->host);
    if (error)
        return hk_refuse("cannot look up the store's host %s: %s", place->host, gai_strerror(error));
    for (const struct addrinfo *entry = all; entry && place->count < HK_MOST_ADDRESSES;
         entry = entry->ai_next) {
        char numeric[INET6_ADDRSTRLEN];
        if (getnameinfo(entry->ai_addr, entry->ai_addrlen, numeric, sizeof numeric, NULL, 0,
                        NI_NUMERICHOST) == 0)
            place->count += hk_address_parse(numeric, &place->addresses[place->count]);
    }
    freeaddrinfo(all);
    return place->count ? HOCKET_OK
                        : hk_refuse("the store's host %s has only link-local addresses", place->host);
}

hocket_status hk_store_place_resolve(const hk_store_wait *wait, hk_store_place *place)
{
    char awaited[sizeof place->host + 64];
    snprintf(awaited, sizeof awaited, "a look-up of the store's host %s", place->host);
    hk_store_wait lookup = *wait;
    lookup.awaited = awaited;
    place->count = hk_address_parse(place->host, &place->addresses[0]);
    hocket_status status = HOCKET_OK;
    for (hk_time pause = HK_TICK; !status && !place->count;)
        if (!(status = hk_store_errand(&lookup, look_up, place, sizeof *place)) && !place->count)
            status = hk_store_pause(&lookup, &pause);
    return status;
}

static hocket_status server_absent(const hk_store_wait *wait, int cause)
{
    char words[128];
    return hk_fail(HOCKET_ERR_PEER_LOST, "cannot reach %s: %s", wait->awaited,
                   strerror_r(cause, words, sizeof words));
}

hocket_status hk_store_send(const hk_store_wait *wait, int link, const void *data, size_t bytes)
{
    hocket_status status = HOCKET_OK;
    for (size_t done = 0; !status && done < bytes;) {
        ssize_t sent = send(link, (const char *)data + done, bytes - done, MSG_NOSIGNAL | MSG_DONTWAIT);
        if (sent >= 0)
            done += (size_t)sent;
        else
            status = errno == EAGAIN ? hk_store_await(wait, link, POLLOUT) : server_absent(wait, errno);
    }
    return status;
}

hocket_status hk_store_receive_some(const hk_store_wait *wait, int link, void *data, size_t room,
                                    size_t *bytes)
{
    hocket_status status = HOCKET_OK;
    for (*bytes = 0; !status && !*bytes;) {
        ssize_t got = recv(link, data, room, MSG_DONTWAIT);
        if (got > 0)
            *bytes = (size_t)got;
        else if (got < 0 && errno == EAGAIN)
            status = hk_store_await(wait, link, POLLIN);
        else
            status = server_absent(wait, got ? errno : ECONNRESET);
    }
    return status;
}

hocket_status hk_store_receive(const hk_store_wait *wait, int link, void *data, size_t bytes)
{
    hocket_status status = HOCKET_OK;
    for (size_t done = 0, got; !status && done < bytes; done += got)
        status = hk_store_receive_some(wait, link, (char *)data + done, bytes - done, &got);
    return status;
}

/* Dialling an idle local port again and again ends with the kernel picking that same port to dial from. */
static bool has_dialled_itself(int link)
{
    struct sockaddr_storage own = {0}, peer = {0};
    if (getsockname(link, (struct sockaddr *)&own, &(socklen_t){sizeof own}) != 0 ||
        getpeername(link, (struct sockaddr *)&peer, &(socklen_t){sizeof peer}) != 0 ||
        memcmp(&own, &peer, sizeof(struct sockaddr_in6)) != 0)
        return false;
    setsockopt(link, SOL_SOCKET, SO_LINGER, &(struct linger){.l_onoff = 1}, sizeof(struct linger));
    return true;
}

static hocket_status dial(const hk_store_wait *wait, const hk_address *address, uint16_t port, int *link)
{
    if ((*link = hk_network_dial(address, port)) < 0)
        return hk_is_shortage(errno) || errno == ENOSYS ? hk_fail_errno("cannot connect to %s", wait->awaited)
                                                        : server_absent(wait, errno);
    hk_store_wait brief = *wait;
    brief.deadline = &(hk_time){hk_earlier(*wait->deadline, hk_now() + DIAL_PATIENCE)};
    hocket_status status = hk_store_await(&brief, *link, POLLOUT);
    if (status)
        return status == HOCKET_ERR_TIMEOUT ? server_absent(wait, ETIMEDOUT) : status;
    int error = 0;
    getsockopt(*link, SOL_SOCKET, SO_ERROR, &error, &(socklen_t){sizeof error});
    if (!error && has_dialled_itself(*link))
        error = ECONNREFUSED;
    return error ? server_absent(wait, error) : HOCKET_OK;
}

hocket_status hk_store_visit(const hk_store_wait *wait, hk_store_place *place, hk_store_talk *talk,
                             void *context)
{
    hocket_status status = HOCKET_ERR_PEER_LOST;
    for (int i = 0; i < place->count && status == HOCKET_ERR_PEER_LOST; i++) {
        int link;
        hk_address address = place->addresses[i];
        if (!(status = dial(wait, &address, place->port, &link)))
            status = talk(wait, link, context);
        hk_descriptor_close(&link);
        if (!status) {
            place->addresses[i] = place->addresses[0];
            place->addresses[0] = address;
        }
    }
    return status;
}

hocket_status hk_store_pause_for_server(const hk_store_wait *wait, hk_time *pause)
{
    char cause[512];
    hk_text_copy(cause, sizeof cause, hk_last_failure()->text);
    hocket_status status = hk_store_pause(wait, pause);
    return status == HOCKET_ERR_TIMEOUT ? hk_fail(HOCKET_ERR_TIMEOUT, "timed out: %s", cause) : status;
}

hocket_status hk_store_insist(const hk_store_wait *wait, hk_store_place *place, hk_store_talk *talk,
                              void *context)
{
    hocket_status status;
    hk_time pause = 0;
    while ((status = hk_store_visit(wait, place, talk, context)) == HOCKET_ERR_PEER_LOST)
        if ((status = hk_store_pause_for_server(wait, &pause)))
            break;
    return status;
}

void hk_store_tidy(const hk_store_wait *wait, hk_store_place *place, hk_store_talk *talk, void *context)
{
    hk_failure kept = *hk_last_failure();
    hk_store_wait brief = {.awaited = wait->awaited, .deadline = &(hk_time){hk_now() + 250 * HK_MILLISECOND}};
    hk_store_visit(&brief, place, talk, context);
    *hk_last_failure() = kept;
}
