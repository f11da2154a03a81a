/* Frames that a socket takes and gives in pieces. */
#include "library/job.h"
#include "rendezvous/frames.h"

#include <errno.h>
#include <sys/socket.h>

typedef struct pair {
    hk_frame_stream sender, receiver;
} pair;

static pair make_pair(void)
{
    int sockets[2];
    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, sockets), 0);
    return (pair){{.socket = sockets[0]}, {.socket = sockets[1]}};
}

static hk_frame *deliver(pair *ends, size_t longest)
{
    hk_frame *frame = NULL;
    for (int turn = 0; !frame && turn < 10000; turn++) {
        hk_frames_flush(&ends->sender);
        assert_true(hk_frames_receive(&ends->receiver, longest, &frame));
    }
    assert_non_null(frame);
    return frame;
}

static hk_frame *make_large_frame(void)
{
    hk_frame *frame = hk_frame_make(1, NULL, 4 * MIB);
    assert_non_null(frame);
    for (size_t i = 0; i < frame->header.length; i++)
        frame->body[i] = (char)(i % 113);
    return frame;
}

static void one_large_frame_reaches_two_receivers_ahead_of_the_next(void **state)
{
    (void)state;
    pair pairs[] = {make_pair(), make_pair()};
    hk_frame *large = make_large_frame();
    for (pair *ends = pairs; ends < pairs + COUNT_OF(pairs); ends++) {
        assert_true(hk_frames_queue(&ends->sender, large) && hk_frames_send(&ends->sender, 2, NULL, 0));
        assert_int_equal(ends->sender.queued, 2);
    }
    for (pair *ends = pairs; ends < pairs + COUNT_OF(pairs); ends++) {
        hk_frame *first = deliver(ends, 4 * MIB), *second = deliver(ends, 0);
        assert_memory_equal(&first->header, &large->header, sizeof large->header + 4 * MIB);
        assert_int_equal(second->header.type, 2);
        hk_frame_release(&first);
        hk_frame_release(&second);
        hk_frames_close(&ends->sender);
        hk_frames_close(&ends->receiver);
    }
    assert_int_equal(large->holders, 1);
    hk_frame_release(&large);
}

static void a_frame_may_come_a_byte_at_a_time(void **state)
{
    (void)state;
    pair ends = make_pair();
    const struct {
        hk_frame_header header;
        char body[4];
    } bytes = {{HK_FRAME_MAGIC, 7, 4}, "abc"};
    hk_frame *frame = NULL;
    for (size_t i = 0; i < sizeof bytes; i++) {
        assert_null(frame);
        assert_int_equal(send(ends.sender.socket, (const char *)&bytes + i, 1, 0), 1);
        assert_true(hk_frames_receive(&ends.receiver, 4, &frame));
    }
    assert_non_null(frame);
    assert_string_equal(frame->body, "abc");
    hk_frame_release(&frame);
    hk_frames_close(&ends.sender);
    hk_frames_close(&ends.receiver);
}

static void a_peer_that_reads_nothing_fills_the_queue_and_no_more(void **state)
{
    (void)state;
    pair ends = make_pair();
    hk_frame *large = make_large_frame();
    for (int i = 0; i < HK_MOST_QUEUED_FRAMES; i++)
        assert_true(hk_frames_queue(&ends.sender, large));
    assert_false(hk_frames_queue(&ends.sender, large));
    assert_int_equal(errno, ENOBUFS);
    hk_frames_close(&ends.receiver);
    hk_frames_flush(&ends.sender);
    assert_int_equal(large->holders, 1);
    hk_frame_release(&large);
    hk_frames_close(&ends.sender);
}

static const struct CMUnitTest TESTS[] = {
    cmocka_unit_test(one_large_frame_reaches_two_receivers_ahead_of_the_next),
    cmocka_unit_test(a_frame_may_come_a_byte_at_a_time),
    cmocka_unit_test(a_peer_that_reads_nothing_fills_the_queue_and_no_more),
};

JOB_MAIN(TESTS)
