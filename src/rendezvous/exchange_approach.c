/* The caller's side of a connection: find the root's record, try its addresses, and prove the secret. */
#include "base/descriptor.h"
#include "rendezvous/exchange_parts.h"
#include "rendezvous/unix_socket.h"

#include <errno.h>
#include <string.h>
#include <sys/socket.h>

/* How long an address that neither answers nor refuses holds up the next. */
#define HEAD_START (100 * HK_MILLISECOND)

static bool is_near(const hk_exchange *exchange, const hk_approach *approach)
{
    return hk_directory_is_near(&exchange->directory, &approach->record);
}

static bool same_topology(const hk_exchange *exchange, hk_topology other)
{
    return other.size == exchange->topology.size && other.per_root == exchange->topology.per_root;
}

void hk_approach_stop(hk_approach *approach)
{
    for (int i = 0; i < approach->attempt_count; i++)
        hk_frames_close(&approach->attempts[i].stream);
}

static void give_up(hk_exchange *exchange, hk_partner *root, hocket_status status)
{
    hk_partner_drop(root);
    hk_exchange_fail(exchange, status);
}

static void explain_addresses(const hk_exchange *exchange, const hk_approach *approach, hk_text *text)
{
    const hk_endpoint *endpoint = &approach->record.endpoint;
    hk_text_add(text, "cannot be reached at ");
    for (int i = 0; i < endpoint->count; i++) {
        char words[128];
        const char *outcome = "leads back to this host";
        for (const hk_attempt *attempt = approach->attempts;
             attempt < approach->attempts + approach->attempt_count; attempt++)
            if (memcmp(attempt->address.bytes, endpoint->addresses[i].bytes, sizeof attempt->address.bytes) ==
                0)
                outcome = attempt->error ? strerror_r(attempt->error, words, sizeof words) : "no answer";
        hk_text_add(text, i ? ", " : "");
        hk_address_describe(text, &endpoint->addresses[i], endpoint->port);
        hk_text_add(text, " (%s)", outcome);
    }
    hk_text_add(text, " from rank %d at ", exchange->self.rank);
    for (int i = 0; i < exchange->own_addresses.count; i++) {
        hk_text_add(text, i ? ", " : "");
        hk_address_describe(text, &exchange->own_addresses.addresses[i], 0);
    }
    hk_text_add(text, ": set HOCKET_INTERFACE to an interface that all ranks can reach");
}

static void lose_root(hk_exchange *exchange, hk_partner *root)
{
    char words[768];
    hk_text text = hk_text_start(words, sizeof words);
    hk_text_add(&text, "died, exited or started without this rank");
    if (!root->approach->challenged && !is_near(exchange, root->approach)) {
        hk_text_add(&text, ", or ");
        explain_addresses(exchange, root->approach, &text);
    }
    if (root->role >= HK_PARTNER_ARBITER)
        hk_partner_drop(root);
    else
        hk_exchange_fail_partner(exchange, root, HOCKET_ERR_PEER_LOST, words);
}

static hocket_status plan_attempts(hk_exchange *exchange, hk_approach *approach)
{
    hk_address addresses[HK_MOST_ADDRESSES] = {0};
    int count = is_near(exchange, approach);
    if (!count && approach->record.endpoint.count) {
        hk_endpoint *own = &exchange->own_addresses;
        hocket_status status =
            own->count ? HOCKET_OK : hk_network_addresses(exchange->settings->interface, false, own);
        if (status)
            return status;
        count = hk_network_candidates(own, &approach->record.endpoint, true, addresses);
    }
    for (int i = 0; i < count; i++)
        approach->attempts[i] = (hk_attempt){.stream = HK_CLOSED_STREAM, .address = addresses[i]};
    approach->attempt_count = count;
    return HOCKET_OK;
}

/* That root has compared this rank's topology with its own. */
static bool has_met_a_root(const hk_exchange *exchange)
{
    for (int i = 0; i < exchange->partner_count; i++)
        if (exchange->partners[i].approach && exchange->partners[i].stage == HK_PARTNER_JOINED)
            return true;
    return false;
}

static hocket_status look_up(hk_exchange *exchange, hk_partner *root)
{
    const hk_directory *directory = &exchange->directory;
    hk_approach *approach = root->approach;
    hk_root_record record;
    bool found;
    if (root->role == HK_PARTNER_ARBITER && has_met_a_root(exchange)) {
        hk_partner_drop(root);
        return HOCKET_OK;
    }
    hocket_status status = hk_directory_find(directory, root->rank, &record, &found);
    if (status)
        return status;
    /* Rank 0 hears only from those who disagree with it, or it would serve the whole job after all. */
    if (found && root->role == HK_PARTNER_ARBITER && same_topology(exchange, record.topology))
        found = false;
    bool same_root = found && approach->found && strcmp(record.name.text, approach->record.name.text) == 0;
    if (approach->challenged && !same_root) {
        lose_root(exchange, root);
        return HOCKET_OK;
    }
    if (!same_root || record.endpoint.count != approach->record.endpoint.count) {
        /* A root that gives up first takes its record with it. */
        if (approach->found && !is_near(exchange, approach) && approach->record.endpoint.count) {
            hk_text text = hk_text_start(approach->last_outcome, sizeof approach->last_outcome);
            explain_addresses(exchange, approach, &text);
        }
        hk_approach_stop(approach);
        approach->attempt_count = approach->dialled = 0;
        approach->found = found;
        if (!found)
            return HOCKET_OK;
        approach->record = record;
        approach->began = hk_exchange_now(exchange); /* news, so more may follow soon */
        status = plan_attempts(exchange, approach);
    }
    if (status || is_near(exchange, approach) || record.endpoint.count || !hk_directory_has_keys(directory))
        return status;
    /* Left again each time, since a rank that read an older record may have written over it. */
    approach->left_note = true;
    return hk_directory_leave_note(directory, root->rank, &record);
}

static void dial(hk_exchange *exchange, hk_partner *root, hk_attempt *attempt)
{
    const hk_approach *approach = root->approach;
    bool near = is_near(exchange, approach);
    attempt->stream.socket = near ? hk_socket_connect_stream(&approach->record.name)
                                  : hk_network_dial(&attempt->address, approach->record.endpoint.port);
    if (attempt->stream.socket >= 0 && near) {
        /* Known even if it is frozen. */
        root->pid = hk_socket_peer_pid(attempt->stream.socket);
        hk_text_copy(root->host, sizeof root->host, exchange->self.host);
    }
    if (attempt->stream.socket >= 0)
        return;
    attempt->error = errno;
    if (hk_is_shortage(errno) || (near && errno != ECONNREFUSED && errno != EAGAIN))
        give_up(exchange, root, hk_fail_errno("cannot connect to rank %d", root->rank));
}

static void answer_challenge(hk_exchange *exchange, hk_partner *root, hk_attempt *attempt,
                             const hk_greeting *challenge)
{
    hk_approach *approach = root->approach;
    root->stream = attempt->stream;
    attempt->stream = HK_CLOSED_STREAM;
    hk_approach_stop(approach);
    for (int i = 0; i < approach->attempt_count; i++)
        approach->attempts[i].error = 0;
    root->pid = challenge->pid;
    if (root->role == HK_PARTNER_ARBITER && same_topology(exchange, challenge->topology)) {
        hk_partner_drop(root);
        return;
    }
    if (is_near(exchange, approach) && !exchange->directory.membership.secret_given &&
        !hk_socket_peer_is_same_user(root->stream.socket)) {
        hk_exchange_fail_partner(exchange, root, HOCKET_ERR_ARGUMENT,
                                 "runs as another user; ranks of different users need a HOCKET_SECRET");
        return;
    }
    hk_greeting hello = exchange->self;
    hello.root_name = approach->record.name;
    if (hk_token_make(&hello.nonce)) {
        give_up(exchange, root, HOCKET_ERR_SYSTEM);
        return;
    }
    hk_digest secret = hk_directory_secret(&exchange->directory, &approach->record);
    hello.proof = hk_greeting_digest(&secret, HK_FRAME_HELLO, &challenge->nonce, &hello);
    approach->expected_proof = hk_greeting_digest(&secret, HK_FRAME_WELCOME, &challenge->nonce, &hello);
    root->mask = hk_greeting_digest(&secret, HK_FRAME_SEED, &challenge->nonce, &hello);
    root->stage = HK_PARTNER_GREETED;
    approach->challenged = true;
    if (!hk_greeting_send(&root->stream, HK_FRAME_HELLO, &hello)) {
        give_up(exchange, root, hk_fail_errno("cannot send to rank %d", root->rank));
    } else if (challenge->version != HK_EXCHANGE_VERSION) {
        hk_failure_set(
            HOCKET_ERR_MISMATCH,
            "rank %d speaks wire version %u and rank %d speaks %d; all ranks need the same release "
            "of hocket",
            root->rank, challenge->version, hello.rank, HK_EXCHANGE_VERSION);
        hk_failure_blame(root->rank, "", root->pid);
        give_up(exchange, root, HOCKET_ERR_MISMATCH);
    }
}

/* A stale record may lead to a port that something else has by now. */
static void read_attempt(hk_exchange *exchange, hk_partner *root, hk_attempt *attempt)
{
    hk_frame *frame;
    hk_greeting challenge;
    attempt->stream.ready = false;
    if (hk_frames_receive(&attempt->stream, sizeof challenge, &frame) && !frame)
        return;
    if (frame && hk_greeting_read(frame, HK_FRAME_CHALLENGE, &challenge) &&
        strcmp(challenge.root_name.text, root->approach->record.name.text) == 0) {
        answer_challenge(exchange, root, attempt, &challenge);
    } else if (!frame && errno == ENOMEM) {
        give_up(exchange, root, hk_fail_errno("cannot receive from rank %d", root->rank));
    } else {
        attempt->error = frame ? EPROTO : errno;
        hk_frames_close(&attempt->stream);
    }
    hk_frame_release(&frame);
}

/* A NULL answer is a closed connection. The root may have needed the seat; if it is gone, the next try shows.
 */
void hk_approach_take_answer(hk_exchange *exchange, hk_partner *root, const hk_frame *answer)
{
    hk_approach *approach = root->approach;
    if (!answer || answer->header.type == HK_FRAME_COME_LATER) {
        hk_frames_close(&root->stream);
        root->stage = HK_PARTNER_ABSENT;
        approach->challenged = !answer;
        return;
    }
    hk_welcome welcome = {0};
    if (answer->header.type == HK_FRAME_WELCOME && answer->header.length == sizeof welcome)
        memcpy(&welcome, answer->body, sizeof welcome);
    if (hk_digest_equal(&welcome.proof, &approach->expected_proof))
        hk_partner_join(exchange, root, welcome.host, welcome.pid);
    else
        hk_exchange_fail_partner(exchange, root, HOCKET_ERR_ARGUMENT,
                                 "has another secret; all ranks need the same HOCKET_SECRET, or none");
}

static bool is_trying(const hk_approach *approach)
{
    for (int i = 0; i < approach->attempt_count; i++)
        if (approach->attempts[i].stream.socket >= 0)
            return true;
    return false;
}

static bool was_refused(const hk_approach *approach)
{
    bool refused = false;
    for (int i = 0; i < approach->attempt_count; i++)
        refused |= approach->attempts[i].error == ECONNREFUSED;
    return refused && approach->dialled == approach->attempt_count && !is_trying(approach);
}

/* The more ranks there are, the less often each may ask the store. */
static hk_time longest_pause(const hk_exchange *exchange)
{
    return 100 * HK_MILLISECOND + exchange->topology.size * (10 * HK_MICROSECOND);
}

hk_time hk_approach_advance(hk_exchange *exchange, hk_partner *root)
{
    hk_approach *approach = root->approach;
    for (int i = 0; i < approach->attempt_count; i++)
        if (approach->attempts[i].stream.ready)
            read_attempt(exchange, root, &approach->attempts[i]);
    /* What an allgather has just brought is never stale. */
    if (root->stage == HK_PARTNER_ABSENT && (approach->challenged || exchange->directory.gathered) &&
        was_refused(approach))
        lose_root(exchange, root);

    hk_time now = hk_exchange_now(exchange);
    bool connected = is_near(exchange, approach) && is_trying(approach);
    if (root->stage == HK_PARTNER_ABSENT && !connected && now >= approach->next_look) {
        if (approach->dialled == approach->attempt_count)
            approach->dialled = 0;
        hocket_status status = look_up(exchange, root);
        if (status)
            give_up(exchange, root, status);
        now = hk_exchange_now(exchange);
        approach->next_look = now + hk_exchange_backoff(now - approach->began, longest_pause(exchange));
    }
    while (root->stage == HK_PARTNER_ABSENT && approach->dialled < approach->attempt_count &&
           (now >= approach->next_dial || !is_trying(approach))) {
        hk_attempt *attempt = &approach->attempts[approach->dialled++];
        if (attempt->stream.socket < 0) {
            dial(exchange, root, attempt);
            approach->next_dial = now + HEAD_START;
        }
    }
    if (root->stage != HK_PARTNER_ABSENT)
        return root->stage == HK_PARTNER_GONE ? now : HK_FOREVER;
    if (is_near(exchange, approach) && is_trying(approach))
        return HK_FOREVER;
    return approach->dialled < approach->attempt_count ? hk_earlier(approach->next_look, approach->next_dial)
                                                       : approach->next_look;
}

bool hk_approach_is_unanswered(const hk_exchange *exchange, const hk_partner *root)
{
    return root->stage == HK_PARTNER_GREETED ||
           (is_near(exchange, root->approach) && is_trying(root->approach));
}

void hk_approach_explain(const hk_exchange *exchange, const hk_partner *root, hk_text *text)
{
    const hk_approach *approach = root->approach;
    const hk_meeting_store *store = exchange->directory.store;
    if (store && !approach->found && *approach->last_outcome) {
        hk_text_add(text, "has given up, and %s", approach->last_outcome);
    } else if (!store || !approach->found) {
        if (store)
            hk_text_add(text, "never started, has another group name or another store than %s", store->name);
        else
            hk_text_add(text, "never started, has another store, secret or group name, is on another host");
        hk_text_add(text, ", or has started with another process as rank %d", exchange->self.rank);
    } else if (is_near(exchange, approach)) {
        hk_text_add(text, "never started, or died while starting");
    } else if (!approach->record.endpoint.count) {
        hk_text_add(text, "never started, or is on another host and has opened no port");
    } else {
        hk_text_add(text, "never started, or ");
        explain_addresses(exchange, approach, text);
    }
}
