/* The socket of a meeting that this test holds, reached by callers that do not belong to it. */
#include "base/descriptor.h"
#include "rendezvous/meeting_wire.h"
#include "rendezvous/unix_socket.h"

#include <poll.h>
#include <pthread.h>
#include <setjmp.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cmocka.h>

typedef struct member {
    pthread_t thread;
    hk_meeting meeting;
    hocket_status status;
    struct stat memory;
} member;

static hocket_status nobody_has_failed(void *context, int rank)
{
    (void)context, (void)rank;
    return HOCKET_OK;
}

static hocket_status note_memory(void *context, int memory)
{
    return fstat(memory, &((member *)context)->memory) == 0 ? HOCKET_OK : hk_fail_errno("fstat");
}

static void *meet(void *argument)
{
    member *self = argument;
    self->status = hk_meet(&self->meeting);
    return NULL;
}

static void start(member *self, int index, hk_digest secret)
{
    static const int ranks[] = {0, 1};
    *self = (member){
        .meeting = {.errand = {.call = "test", .timeout = 30 * HK_SECOND, .check = nobody_has_failed},
                    .secret = secret,
                    .member = index,
                    .count = 2,
                    .ranks = ranks,
                    .memory_name = "test",
                    .memory_bytes = 4096,
                    .attach = note_memory,
                    .attach_context = self}};
    assert_int_equal(pthread_create(&self->thread, NULL, meet, self), 0);
}

static void start_host(member *host)
{
    hk_token token;
    assert_int_equal(hk_token_make(&token), HOCKET_OK);
    start(host, 0, hk_hmac(&token, sizeof token, "", 0));
}

static int connect_to(const member *host)
{
    hk_token name = hk_meeting_socket_name(&host->meeting);
    int socket = -1;
    for (int tries = 0; (socket = hk_socket_connect(&name)) < 0 && tries < 20000; tries++)
        usleep(1000);
    assert_true(socket >= 0);
    return socket;
}

static void await_input(int socket)
{
    assert_int_equal(poll(&(struct pollfd){.fd = socket, .events = POLLIN}, 1, 20000), 1);
}

static void finish_group(member *host)
{
    member guest;
    start(&guest, 1, host->meeting.secret);
    pthread_join(guest.thread, NULL);
    pthread_join(host->thread, NULL);
    assert_int_equal(host->status, HOCKET_OK);
    assert_int_equal(guest.status, HOCKET_OK);
    assert_int_equal(guest.memory.st_size, 4096);
    assert_int_equal(guest.memory.st_ino, host->memory.st_ino);
}

static void strays_delay_nobody(void **state)
{
    (void)state;
    enum { STRAYS = 90 }; /* more than there are seats */
    static const char request[] = "GET / HTTP/1.1\r\n\r\n";
    member host;
    start_host(&host);
    int strays[STRAYS];
    for (int i = 0; i < STRAYS; i++) {
        strays[i] = connect_to(&host);
        if (i % 8 == 0)
            hk_descriptor_close(&strays[i]);
        if (i % 8 == 1)
            hk_socket_send(strays[i], request, sizeof request, -1);
    }
    finish_group(&host);
    for (int i = 0; i < STRAYS; i++)
        hk_descriptor_close(&strays[i]);
}

static void no_memory_without_the_secret(void **state)
{
    (void)state;
    member host;
    start_host(&host);
    int socket = connect_to(&host), memory;
    hk_wire_message message;
    await_input(socket);
    assert_int_equal(hk_wire_receive(socket, &message, NULL), HK_WIRE_GOT);
    hk_wire_start(&message, HK_WIRE_HELLO, HOCKET_OK);
    message.member = 1;
    assert_true(hk_socket_send(socket, &message, sizeof message, -1));
    await_input(socket);
    assert_int_equal(hk_wire_receive(socket, &message, &memory), HK_WIRE_CLOSED);
    assert_int_equal(memory, -1);
    hk_descriptor_close(&socket);
    finish_group(&host);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(strays_delay_nobody),
        cmocka_unit_test(no_memory_without_the_secret),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
