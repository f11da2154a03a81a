/* A root's listening sockets, and the record that leads to them. */
#include "base/descriptor.h"
#include "rendezvous/exchange_parts.h"
#include "rendezvous/unix_socket.h"

#include <errno.h>
#include <string.h>

#define LONGEST_PAUSE (100 * HK_MILLISECOND)

static hocket_status refuse_rival(hk_exchange *exchange)
{
    int rank = exchange->self.rank;
    hk_partner_add(exchange, rank, HK_PARTNER_RIVAL, true);
    hk_failure_set(HOCKET_ERR_MISMATCH,
                   "rank %d is claimed twice: another process is starting a group in the same place; "
                   "give each job its own store or secret, and each group its own config.group",
                   rank);
    hk_failure_blame(rank, exchange->self.host, exchange->self.pid);
    return HOCKET_ERR_MISMATCH;
}

/* A record from elsewhere is taken to be stale. If it is not, its owner sees that we replace it. */
static hocket_status check_earlier_record(hk_exchange *exchange)
{
    hk_root_record earlier;
    bool found;
    hocket_status status = hk_directory_find(&exchange->directory, exchange->self.rank, &earlier, &found);
    if (status || !found)
        return status;
    exchange->door.replaced = earlier.name;
    int rival =
        hk_directory_is_near(&exchange->directory, &earlier) ? hk_socket_connect_stream(&earlier.name) : -1;
    if (rival < 0)
        return HOCKET_OK;
    hk_descriptor_close(&rival);
    return refuse_rival(exchange);
}

hocket_status hk_door_open_tcp(hk_exchange *exchange)
{
    hk_endpoint endpoint;
    hocket_status status = hk_network_addresses(exchange->settings->interface, false, &endpoint);
    if (!status)
        status = hk_network_listen(&endpoint, &exchange->door.tcp.socket);
    if (!status)
        exchange->door.record.endpoint = endpoint;
    return status;
}

static hocket_status publish(hk_exchange *exchange)
{
    hocket_status status =
        hk_directory_publish(&exchange->directory, exchange->self.rank, &exchange->door.record);
    exchange->door.published |= !status;
    return status;
}

hocket_status hk_door_open(hk_exchange *exchange)
{
    const hk_directory *directory = &exchange->directory;
    hk_door *door = &exchange->door;
    bool keys = hk_directory_has_keys(directory);
    hocket_status status = keys ? check_earlier_record(exchange) : HOCKET_OK;
    if (!status)
        status = hk_directory_make_record(directory, exchange->self.rank, exchange->topology, &door->record);
    if (status)
        return status;
    door->local.socket = hk_socket_listen_for_streams(&door->record.name);
    if (door->local.socket < 0)
        return errno == EADDRINUSE ? refuse_rival(exchange)
                                   : hk_fail_errno("cannot listen for the other ranks");
    door->next_look = hk_exchange_now(exchange) + HK_MILLISECOND;
    return keys ? publish(exchange) : HOCKET_OK;
}

static hocket_status look_after_record(hk_exchange *exchange)
{
    const hk_directory *directory = &exchange->directory;
    hk_door *door = &exchange->door;
    hk_root_record stored;
    bool found, wanted = false;
    hocket_status status = hk_directory_find(directory, exchange->self.rank, &stored, &found);
    /* Writing would wait for the server, while this root's partners may have news of it. */
    if (status || directory->store->out_of_reach)
        return status;
    bool ours = found && strcmp(stored.name.text, door->record.name.text) == 0;
    /* A store with a cache may show the old record for a while. */
    if (found && !ours && strcmp(stored.name.text, door->replaced.text) != 0) {
        door->published = false;
        return refuse_rival(exchange);
    }
    if (door->tcp.socket < 0)
        status = hk_directory_find_note(directory, exchange->self.rank, &door->record, &wanted);
    if (wanted)
        status = hk_door_open_tcp(exchange);
    /* A record goes missing if it reached the server of the start before, just as that ended. */
    return !status && (wanted || !found) ? publish(exchange) : status;
}

hk_time hk_door_advance(hk_exchange *exchange)
{
    hk_door *door = &exchange->door;
    if (!door->published)
        return HK_FOREVER;
    if (hk_exchange_now(exchange) >= door->next_look) {
        hocket_status status = look_after_record(exchange);
        hk_time now = hk_exchange_now(exchange);
        hk_time pause = HK_MILLISECOND + hk_exchange_backoff(now - exchange->patience.began, LONGEST_PAUSE);
        door->next_look = status ? HK_FOREVER : now + pause;
        hk_exchange_fail(exchange, status);
    }
    return door->next_look;
}

void hk_door_close(hk_exchange *exchange)
{
    hk_door *door = &exchange->door;
    hk_descriptor_close(&door->local.socket);
    hk_descriptor_close(&door->tcp.socket);
    for (; door->stranger_count; door->stranger_count--) {
        hk_frame_stream *stream = &door->strangers[door->stranger_count - 1].stream;
        if (exchange->status)
            hk_frames_send(stream, HK_FRAME_COME_LATER, NULL, 0);
        hk_frames_close(stream);
    }
    if (door->published)
        hk_directory_withdraw(&exchange->directory, exchange->self.rank);
    door->published = false;
}
