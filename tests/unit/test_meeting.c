/* The start-up socket of a group that this test makes, reached by processes that do not belong to it. */
#include "base/descriptor.h"
#include "rendezvous/meeting_wire.h"
#include "rendezvous/unix_socket.h"

#include <poll.h>
#include <pthread.h>
#include <setjmp.h>
#include <string.h>
#include <unistd.h>

#include <cmocka.h>

typedef struct member {
    pthread_t thread;
    int rank, sum;
    const char *secret;
    hocket_status status;
    char error[512];
} member;

static void *join_and_sum(void *argument)
{
    member *self = argument;
    hocket_config config = HOCKET_CONFIG_INIT;
    config.rank = self->rank;
    config.size = 2;
    config.secret = self->secret;
    config.timeout = 30;
    hocket_comm *comm;
    self->sum = self->rank + 1;
    self->status = hocket_init(&config, &comm);
    if (!self->status)
        self->status = hocket_allreduce(comm, &self->sum, &self->sum, 1, HOCKET_I32, HOCKET_SUM, NULL);
    hk_text_copy(self->error, sizeof self->error, hocket_last_error());
    hocket_destroy(comm);
    return NULL;
}

static void start(member *self, int rank, const hk_token *secret)
{
    *self = (member){.rank = rank, .secret = secret->text};
    assert_int_equal(pthread_create(&self->thread, NULL, join_and_sum, self), 0);
}

static hk_venue make_venue(hk_token *secret)
{
    hk_venue venue;
    assert_int_equal(hk_token_make(secret), HOCKET_OK);
    hk_venue_init(&venue, NULL, secret->text, "", "");
    return venue;
}

static int connect_to(hk_venue *venue)
{
    int socket = -1;
    for (int tries = 0; socket < 0 && tries < 20000; tries++) {
        assert_int_equal(hk_venue_connect(venue, &socket), HOCKET_OK);
        if (socket < 0)
            usleep(1000);
    }
    assert_true(socket >= 0);
    return socket;
}

static void await_input(int socket)
{
    assert_int_equal(poll(&(struct pollfd){.fd = socket, .events = POLLIN}, 1, 20000), 1);
}

static void finish_group(member *host, const hk_token *secret)
{
    member guest;
    start(&guest, 1, secret);
    pthread_join(guest.thread, NULL);
    pthread_join(host->thread, NULL);
    assert_string_equal(host->error, "");
    assert_int_equal(host->status, HOCKET_OK);
    assert_int_equal(guest.status, HOCKET_OK);
    assert_int_equal(host->sum, 3);
    assert_int_equal(guest.sum, 3);
}

static void strays_delay_nobody(void **state)
{
    (void)state;
    enum { STRAYS = 90 }; /* more than there are seats */
    static const char request[] = "GET / HTTP/1.1\r\n\r\n";
    hk_token secret;
    hk_venue venue = make_venue(&secret);
    member host;
    start(&host, 0, &secret);
    int strays[STRAYS];
    for (int i = 0; i < STRAYS; i++) {
        strays[i] = connect_to(&venue);
        if (i % 8 == 0)
            hk_descriptor_close(&strays[i]);
        if (i % 8 == 1)
            hk_socket_send(strays[i], request, sizeof request, -1);
    }
    finish_group(&host, &secret);
    for (int i = 0; i < STRAYS; i++)
        hk_descriptor_close(&strays[i]);
}

static void no_memory_without_the_secret(void **state)
{
    (void)state;
    hk_token secret;
    hk_venue venue = make_venue(&secret);
    member host;
    start(&host, 0, &secret);
    int socket = connect_to(&venue), memory;
    hk_wire_message message;
    await_input(socket);
    assert_int_equal(hk_wire_receive(socket, &message, NULL), HK_WIRE_GOT);
    hk_wire_start(&message, HK_WIRE_HELLO, HOCKET_OK);
    message.member = 1;
    message.count = 2;
    assert_true(hk_socket_send(socket, &message, sizeof message, -1));
    await_input(socket);
    assert_int_equal(hk_wire_receive(socket, &message, &memory), HK_WIRE_GOT);
    assert_int_equal(message.type, HK_WIRE_BAD_SECRET);
    assert_int_equal(memory, -1);
    hk_descriptor_close(&socket);
    finish_group(&host, &secret);
}

static void another_wire_version_is_named(void **state)
{
    (void)state;
    hk_token secret;
    hk_venue venue = make_venue(&secret);
    int listener;
    assert_int_equal(hk_venue_open(&venue, &listener), HOCKET_OK);
    member guest;
    start(&guest, 1, &secret);
    await_input(listener);
    int socket = hk_socket_accept(listener);
    const uint32_t challenge[] = {HK_WIRE_MAGIC, 9999};
    assert_true(hk_socket_send(socket, challenge, sizeof challenge, -1));
    pthread_join(guest.thread, NULL);
    assert_int_equal(guest.status, HOCKET_ERR_MISMATCH);
    assert_non_null(strstr(guest.error, "rank 0 speaks wire version 9999"));
    hk_descriptor_close(&socket);
    hk_venue_close(&venue, &listener);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(strays_delay_nobody),
        cmocka_unit_test(no_memory_without_the_secret),
        cmocka_unit_test(another_wire_version_is_named),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
