/* The sockets of a group that this test makes, reached by a process that does not behave as a rank. */
#include "base/descriptor.h"
#include "ranks.h"
#include "rendezvous/directory.h"
#include "rendezvous/greeting.h"
#include "rendezvous/unix_socket.h"

#include <poll.h>
#include <string.h>
#include <sys/socket.h>

enum { BY_UNIX, BY_TCP };

/* What a rank would know. */
typedef struct insider {
    hk_store_request request;
    hk_directory directory;
    hk_root_record root;
} insider;

static insider *look_inside(participant *self)
{
    static insider known;
    CHECK_OK(hk_settings_read(&self->settings, &self->config));
    CHECK_OK(hk_identify(&self->settings, &self->config, &known.directory.membership));
    known.request = (hk_store_request){&self->settings, &self->config, NULL, hk_now() + 60 * HK_SECOND};
    CHECK_OK(hk_stores_open(&known.request, &known.directory.store));
    CHECK_OK(hk_network_identity(&known.directory.network));
    return &known;
}

static void find_rank_0(insider *known, int way)
{
    bool found = false;
    for (double start = job_now(); !found || (way == BY_TCP && !known->root.endpoint.count);
         job_sleep(0.001)) {
        CHECK(job_now() - start < PROMPT_SECONDS);
        if (found)
            CHECK_OK(hk_directory_leave_note(&known->directory, 0, &known->root));
        CHECK_OK(hk_directory_find(&known->directory, 0, &known->root, &found));
    }
    hk_directory_close(&known->directory);
}

static void await(int socket, short event)
{
    CHECK_EQUAL(poll(&(struct pollfd){.fd = socket, .events = event}, 1, 20000), 1);
}

static hk_frame_stream call(const insider *known, int way)
{
    hk_frame_stream stream = HK_CLOSED_STREAM;
    const hk_endpoint *endpoint = &known->root.endpoint;
    stream.socket = way == BY_TCP ? hk_network_dial(&endpoint->addresses[0], endpoint->port)
                                  : hk_socket_connect_stream(&known->root.name);
    CHECK(stream.socket >= 0);
    await(stream.socket, POLLOUT);
    return stream;
}

/* NULL once the other side has hung up. */
static hk_frame *next_frame(hk_frame_stream *stream)
{
    hk_frame *frame;
    do
        await(stream->socket, POLLIN);
    while (hk_frames_receive(stream, 1 << 16, &frame) && !frame);
    return frame;
}

static void expect(hk_frame_stream *stream, hk_frame_type type)
{
    hk_frame *frame = next_frame(stream);
    CHECK(frame);
    CHECK_EQUAL(frame->header.type, type);
    hk_frame_release(&frame);
}

static hk_greeting read_greeting(hk_frame_stream *stream, hk_frame_type type)
{
    hk_greeting greeting;
    hk_frame *frame = next_frame(stream);
    CHECK(frame && hk_greeting_read(frame, type, &greeting));
    hk_frame_release(&frame);
    return greeting;
}

/* As rank 1, in answer to the challenge on this stream. */
static hk_greeting make_hello(hk_frame_stream *stream, const participant *self, const hk_digest *secret,
                              uint32_t version)
{
    hk_greeting hello = read_greeting(stream, HK_FRAME_CHALLENGE);
    CHECK(!*hello.host && !*hello.terms);
    hello.rank = 1;
    hello.version = version;
    hk_text_copy(hello.terms, sizeof hello.terms, self->terms);
    hello.proof = hk_greeting_digest(secret, HK_FRAME_HELLO, &hello.nonce, &hello);
    return hello;
}

static void strays_delay_nobody(job_rank *me)
{
    enum { STRAYS = 120 }; /* more than there are seats */
    static const char REQUEST[] = "GET / HTTP/1.1\r\n\r\n";
    static const hk_frame_header HUGE = {HK_FRAME_MAGIC, HK_FRAME_HELLO, UINT32_MAX};
    static const hk_frame_header UNFINISHED = {HK_FRAME_MAGIC, HK_FRAME_HELLO, 300};
    static const hk_failure FORGED = {.data = {.status = HOCKET_ERR_ABORTED}};
    static hk_frame_stream strays[STRAYS];
    participant *self = take_route(me, FILE_STORE);
    insider *known = me->rank == 1 ? look_inside(self) : NULL;
    if (known)
        find_rank_0(known, me->variant);
    for (int i = 0; known && i < STRAYS; i++) {
        strays[i] = call(known, me->variant);
        if (i % 10 == 0)
            hk_frames_close(&strays[i]);
        if (i % 10 == 1)
            send(strays[i].socket, REQUEST, sizeof REQUEST, MSG_NOSIGNAL);
        if (i % 10 == 2 || i % 10 == 3)
            send(strays[i].socket, i % 10 == 2 ? &HUGE : &UNFINISHED, sizeof HUGE, MSG_NOSIGNAL);
        if (i % 10 == 4)
            hk_frames_send(&strays[i], HK_FRAME_FAILURE, &FORGED, sizeof FORGED);
    }
    double start = job_now();
    CHECK_OK(start_up(self, 0));
    CHECK(job_now() - start < PROMPT_SECONDS);
}

static void check_turned_away(hk_frame_stream *stream, const hk_greeting *hello)
{
    CHECK(hk_greeting_send(stream, HK_FRAME_HELLO, hello));
    expect(stream, HK_FRAME_BAD_SECRET);
    CHECK(!next_frame(stream));
    hk_frames_close(stream);
}

static void a_proof_that_is_wrong_altered_or_replayed_gets_nothing(job_rank *me)
{
    participant *self = take_route(me, FILE_AND_SECRET);
    if (me->rank == 1) {
        insider *known = look_inside(self);
        find_rank_0(known, me->variant);
        hk_digest right = known->directory.membership.secret, wrong = hk_derive(right, "");
        hk_frame_stream stream = call(known, me->variant);
        hk_greeting hello = make_hello(&stream, self, &wrong, 9999);
        check_turned_away(&stream, &hello);

        stream = call(known, me->variant);
        hk_greeting genuine = hello = make_hello(&stream, self, &right, HK_EXCHANGE_VERSION);
        hello.topology.size++;
        check_turned_away(&stream, &hello);

        stream = call(known, me->variant);
        expect(&stream, HK_FRAME_CHALLENGE);
        check_turned_away(&stream, &genuine);
    }
    CHECK_OK(start_up(self, 0));
}

static hk_frame_stream join_as_rank_1(participant *self, uint32_t version)
{
    insider *known = look_inside(self);
    find_rank_0(known, BY_UNIX);
    hk_digest secret = hk_directory_secret(&known->directory, &known->root);
    hk_frame_stream stream = call(known, BY_UNIX);
    hk_greeting hello = make_hello(&stream, self, &secret, version);
    CHECK(hk_greeting_send(&stream, HK_FRAME_HELLO, &hello));
    expect(&stream, HK_FRAME_WELCOME);
    return stream;
}

static void a_rank_of_another_wire_version_is_named(job_rank *me)
{
    participant *self = take_route(me, FILE_STORE);
    if (me->rank == 1) {
        hk_frame_stream stream = join_as_rank_1(self, 9999);
        expect(&stream, HK_FRAME_FAILURE);
        return;
    }
    CHECK_STATUS(start_up(self, 0), HOCKET_ERR_MISMATCH);
    check_names(1);
    CHECK_ERROR_SAYS("speaks wire version 9999");
}

static void a_rank_that_sends_nonsense_is_named(job_rank *me)
{
    static const hk_frame_header NONSENSE[] = {{HK_FRAME_MAGIC, HK_FRAME_RECORDS, UINT32_MAX},
                                               {HK_FRAME_MAGIC, HK_FRAME_FAILURE, 0},
                                               {HK_FRAME_MAGIC, HK_FRAME_SEED, 0},
                                               {HK_FRAME_MAGIC, 999, 0}};
    participant *self = take_route(me, FILE_STORE);
    for (size_t i = 0; i < COUNT_OF(NONSENSE); i++) {
        job_note("frame %zu", i);
        if (me->rank == 1) {
            hk_frame_stream stream = join_as_rank_1(self, HK_EXCHANGE_VERSION);
            send(stream.socket, &NONSENSE[i], sizeof NONSENSE[i], MSG_NOSIGNAL);
            CHECK(!next_frame(&stream));
            hk_frames_close(&stream);
        } else {
            CHECK_STATUS(start_up(self, 0), HOCKET_ERR_MISMATCH);
            check_names(1);
        }
        job_meet();
    }
}

/* Listens as rank 0 until rank 1 has answered its challenge. */
static hk_frame_stream pose_as_root(participant *self, uint32_t version, hk_greeting *hello)
{
    insider *known = look_inside(self);
    hk_topology topology = {self->settings.size, self->settings.ranks_per_root};
    CHECK_OK(hk_directory_make_record(&known->directory, 0, topology, &known->root));
    int listener = hk_socket_listen_for_streams(&known->root.name);
    CHECK_OK(hk_directory_publish(&known->directory, 0, &known->root));
    hk_directory_close(&known->directory);
    await(listener, POLLIN);
    hk_frame_stream stream = {.socket = hk_socket_accept(listener)};
    hk_descriptor_close(&listener);
    hk_greeting challenge = {.version = version, .topology = topology, .root_name = known->root.name};
    CHECK(hk_greeting_send(&stream, HK_FRAME_CHALLENGE, &challenge));
    *hello = read_greeting(&stream, HK_FRAME_HELLO);
    const hk_digest *secret = &known->directory.membership.secret;
    CHECK(!memmem(hello, sizeof *hello, secret, sizeof *secret));
    CHECK(!memmem(hello, sizeof *hello, self->config.secret, strlen(self->config.secret)));
    return stream;
}

static void a_root_of_another_wire_version_is_named(job_rank *me)
{
    participant *self = take_route(me, FILE_AND_SECRET);
    hk_greeting hello;
    if (me->rank == 0) {
        pose_as_root(self, 9999, &hello);
        CHECK_EQUAL(hello.version, HK_EXCHANGE_VERSION);
        return;
    }
    CHECK_STATUS(start_up(self, 0), HOCKET_ERR_MISMATCH);
    check_names(0);
    CHECK_ERROR_SAYS("rank 0 speaks wire version 9999");
}

/* It hands the rank's own proof back. */
static void a_root_without_the_secret_gets_no_record(job_rank *me)
{
    participant *self = take_route(me, FILE_AND_SECRET);
    hk_greeting hello;
    if (me->rank == 0) {
        hk_frame_stream stream = pose_as_root(self, HK_EXCHANGE_VERSION, &hello);
        CHECK(hk_frames_send(&stream, HK_FRAME_WELCOME, &(hk_welcome){.proof = hello.proof},
                             sizeof(hk_welcome)));
        CHECK(!next_frame(&stream));
        return;
    }
    CHECK_STATUS(start_up(self, 0), HOCKET_ERR_ARGUMENT);
    check_names(0);
    CHECK_ERROR_SAYS("HOCKET_SECRET");
}

#define ON_LOOPBACK(function, way) \
    JOB_TEST(function, .size = 2, .no_init = true, .variant = (way), .settings = "HOCKET_INTERFACE=127.0.0.1")

static const struct CMUnitTest TESTS[] = {
    ON_LOOPBACK(strays_delay_nobody, BY_UNIX),
    ON_LOOPBACK(strays_delay_nobody, BY_TCP),
    ON_LOOPBACK(a_proof_that_is_wrong_altered_or_replayed_gets_nothing, BY_UNIX),
    ON_LOOPBACK(a_proof_that_is_wrong_altered_or_replayed_gets_nothing, BY_TCP),
    EXCHANGE_TEST(a_rank_of_another_wire_version_is_named, 3, 128, .variant = 0),
    EXCHANGE_TEST(a_rank_that_sends_nonsense_is_named, 2, 128, .variant = 0),
    EXCHANGE_TEST(a_root_of_another_wire_version_is_named, 2, 128, .variant = 0),
    EXCHANGE_TEST(a_root_without_the_secret_gets_no_record, 2, 128, .variant = 0),
};

JOB_MAIN(TESTS)
