/* The root's side of a connection: challenge a stranger, check what it claims, and make it a partner. */
#include "base/descriptor.h"
#include "rendezvous/exchange_parts.h"
#include "rendezvous/unix_socket.h"

#include <errno.h>
#include <string.h>

/* When descriptors run out, a stranger that has been silent this long gives up its own. */
#define SHORT_SEAT (250 * HK_MILLISECOND)

static hocket_status refuse_differing(const hk_greeting *own, const hk_greeting *hello)
{
    const char *ours = own->terms, *theirs = hello->terms;
    while (*ours && strncmp(ours, theirs, strcspn(ours, "\n") + 1) == 0) {
        size_t line = strcspn(ours, "\n");
        line += ours[line] != '\0';
        theirs += line;
        ours += line;
    }
    if (hello->version != own->version)
        hk_failure_set(
            HOCKET_ERR_MISMATCH,
            "speaks wire version %u and rank %d speaks %u; all ranks need the same release of hocket",
            hello->version, own->rank, own->version);
    else if (hello->topology.size != own->topology.size)
        hk_failure_set(HOCKET_ERR_MISMATCH, "takes the size to be %d, but rank %d takes it to be %d",
                       hello->topology.size, own->rank, own->topology.size);
    else if (hello->topology.per_root != own->topology.per_root)
        hk_failure_set(HOCKET_ERR_MISMATCH,
                       "has HOCKET_RANKS_PER_ROOT=%d, but rank %d has HOCKET_RANKS_PER_ROOT=%d",
                       hello->topology.per_root, own->rank, own->topology.per_root);
    else if (*ours || *theirs)
        hk_failure_set(HOCKET_ERR_MISMATCH, "has %.*s, but rank %d has %.*s", (int)strcspn(theirs, "\n"),
                       theirs, own->rank, (int)strcspn(ours, "\n"), ours);
    else
        return HOCKET_OK;
    hk_exchange_blame(hello->rank, hello->host, hello->pid);
    /* Rank 0 is the measure. Any other root may itself be the one that differs. */
    if (own->rank != 0)
        hk_failure_blame(own->rank, own->host, own->pid);
    return HOCKET_ERR_MISMATCH;
}

static hocket_status check_hello(const hk_greeting *own, const hk_greeting *hello, const hk_partner *partner)
{
    hocket_status status = refuse_differing(own, hello);
    if (status || (partner && partner->stage == HK_PARTNER_ABSENT))
        return status;
    if (partner || hello->rank == own->rank)
        hk_failure_set(HOCKET_ERR_MISMATCH, "is claimed twice: also by pid %d on host %s",
                       partner ? partner->pid : own->pid, partner ? partner->host : own->host);
    else
        hk_failure_set(HOCKET_ERR_MISMATCH, "called rank %d, which is not its root", own->rank);
    return hk_exchange_blame(hello->rank, hello->host, hello->pid);
}

/* A rank that was told of the failure and calls again has begun a second start. */
static bool is_starting_again(const hk_exchange *exchange, const hk_greeting *hello,
                              const hk_partner *partner)
{
    return exchange->status && partner && partner->stage != HK_PARTNER_ABSENT &&
           (hello->pid == partner->pid || exchange->status != HOCKET_ERR_MISMATCH);
}

static void greet(hk_exchange *exchange, hk_stranger *stranger, const hk_greeting *hello)
{
    hk_door *door = &exchange->door;
    hk_frame_stream *stream = &stranger->stream;
    hk_digest secret = hk_directory_secret(&exchange->directory, &door->record);
    hk_digest expected = hk_greeting_digest(&secret, HK_FRAME_HELLO, &stranger->nonce, hello);
    if (!hk_digest_equal(&expected, &hello->proof) ||
        strcmp(hello->root_name.text, door->record.name.text) != 0) {
        door->bad_secrets++;
        hk_frames_send(stream, HK_FRAME_BAD_SECRET, NULL, 0);
        return;
    }
    hk_partner *partner = hk_partner_find(exchange, hello->rank);
    if (partner && partner->approach)
        partner = NULL;
    if (is_starting_again(exchange, hello, partner)) {
        hk_frames_send(stream, HK_FRAME_COME_LATER, NULL, 0);
        return;
    }
    door->arrivals++;
    hk_welcome welcome = {hk_greeting_digest(&secret, HK_FRAME_WELCOME, &stranger->nonce, hello),
                          exchange->self.pid, ""};
    hk_text_copy(welcome.host, sizeof welcome.host, exchange->self.host);
    hk_frames_send(stream, HK_FRAME_WELCOME, &welcome, sizeof welcome);
    hk_exchange_fail(exchange, check_hello(&exchange->self, hello, partner));
    if (!partner || partner->stage != HK_PARTNER_ABSENT) {
        hk_frames_send(stream, HK_FRAME_FAILURE, &exchange->failure, sizeof exchange->failure);
        return;
    }
    partner->stream = *stream;
    *stream = HK_CLOSED_STREAM;
    partner->mask = hk_greeting_digest(&secret, HK_FRAME_SEED, &stranger->nonce, hello);
    hk_partner_join(exchange, partner, hello->host, hello->pid);
}

static hk_stranger unseat(hk_door *door, int seat)
{
    hk_stranger stranger = door->strangers[seat];
    door->strangers[seat] = door->strangers[--door->stranger_count];
    return stranger;
}

void hk_door_serve_strangers(hk_exchange *exchange)
{
    hk_door *door = &exchange->door;
    /* A failure may close the door, and so empty the seats. */
    for (int seat = door->stranger_count - 1; seat >= 0 && seat < door->stranger_count; seat--) {
        hk_frame_stream *stream = &door->strangers[seat].stream;
        hk_frame *frame;
        hk_greeting hello;
        if (!stream->ready)
            continue;
        stream->ready = false;
        hk_frames_flush(stream);
        if (hk_frames_receive(stream, sizeof hello, &frame) && !frame)
            continue;
        bool out_of_memory = !frame && errno == ENOMEM;
        hk_stranger stranger = unseat(door, seat);
        if (out_of_memory)
            hk_exchange_fail(exchange, hk_fail_errno("cannot allocate memory"));
        if (frame && hk_greeting_read(frame, HK_FRAME_HELLO, &hello))
            greet(exchange, &stranger, &hello);
        hk_frame_release(&frame);
        hk_frames_close(&stranger.stream);
    }
}

static int oldest_stranger(const hk_door *door)
{
    int oldest = 0;
    for (int seat = 1; seat < door->stranger_count; seat++)
        if (door->strangers[seat].since < door->strangers[oldest].since)
            oldest = seat;
    return oldest;
}

static void evict_oldest(hk_door *door)
{
    hk_stranger stranger = unseat(door, oldest_stranger(door));
    hk_frames_close(&stranger.stream);
}

static void handle_accept_error(hk_exchange *exchange)
{
    hk_door *door = &exchange->door;
    hk_time now = hk_exchange_now(exchange);
    /* Any other error belongs to the one connection. */
    if (!hk_is_shortage(errno) && !hk_is_forbidden(errno))
        return;
    if (door->stranger_count && now - door->strangers[oldest_stranger(door)].since > SHORT_SEAT) {
        evict_oldest(door);
        return;
    }
    door->paused_until = now + HK_MILLISECOND;
    if (!door->stranger_count)
        hk_exchange_fail(exchange, hk_fail_errno("cannot accept another rank's connection"));
}

/* One a turn, so that a rank has the time to answer before a crowd of strays can take its seat. */
void hk_door_admit(hk_exchange *exchange, hk_listener *listener)
{
    hk_door *door = &exchange->door;
    if (!listener->ready || listener->socket < 0)
        return;
    listener->ready = false;
    hk_stranger stranger = {.stream = HK_CLOSED_STREAM, .since = hk_exchange_now(exchange)};
    stranger.stream.socket = hk_network_accept(listener->socket);
    if (stranger.stream.socket < 0) {
        handle_accept_error(exchange);
        return;
    }
    hk_exchange_fail(exchange, hk_token_make(&stranger.nonce));
    const hk_greeting *own = &exchange->self;
    hk_greeting challenge = {.version = own->version,
                             .rank = own->rank,
                             .pid = own->pid,
                             .topology = own->topology,
                             .root_name = door->record.name,
                             .nonce = stranger.nonce};
    /* Another user gets the challenge too, from which it can tell why it is dropped. */
    if (!*stranger.nonce.text || !hk_greeting_send(&stranger.stream, HK_FRAME_CHALLENGE, &challenge) ||
        (listener == &door->local && !exchange->directory.membership.secret_given &&
         !hk_socket_peer_is_same_user(stranger.stream.socket))) {
        hk_frames_close(&stranger.stream);
        return;
    }
    int seats = door->most_strangers - door->arrivals;
    if (door->stranger_count && (seats < 1 || door->stranger_count >= hk_affordable_strangers(seats)))
        evict_oldest(door);
    door->strangers[door->stranger_count++] = stranger;
}
