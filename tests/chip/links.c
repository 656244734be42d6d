/* SPDX-License-Identifier: MIT */
/* The NIC, against a peer that the test drives frame by frame. */
#include "check.h"
#include "peer.h"

#include "../../qemu-device/fabric/udp.h"

#define LINK_TEST(test) RIG_TEST_WITH(test, "chips=3")
#define PEER_KEY 0xabcd

static void offer(struct peer *peer, uint64_t tag, uint64_t send,
                  uint64_t receive)
{
    const struct qnpu_offer ours = { 0, PEER_KEY, tag, send, receive };

    peer_send(peer, (struct qnpu_roce){
                        QNPU_ROCE_SEND, .qp = peer->qp, .psn = PEER_FIRST_PSN,
                        .size = sizeof(ours), .payload = (const void *)&ours });
}

/*
 * Acknowledges the rig's first @count frames, and the later ones whose bits are
 * set in @later.
 */
static void acknowledge(struct peer *peer, unsigned count, uint64_t later)
{
    peer_send(peer, (struct qnpu_roce){ QNPU_ROCE_ACK, .qp = peer->qp,
                                        .psn = peer->psn + count - 1,
                                        .size = sizeof(later),
                                        .payload = (void *)&later });
}

static struct qnpu_roce write_of(const struct peer *peer, unsigned index,
                                 const char text[8])
{
    return (struct qnpu_roce){ QNPU_ROCE_WRITE,
                               .qp = peer->qp,
                               .psn = PEER_FIRST_PSN + 1 + index,
                               .key = peer->offer.key,
                               .offset = 8 * index,
                               .size = 8,
                               .payload = (const void *)text };
}

static struct buffer begin_receiving(struct peer *peer, struct rig *rig)
{
    struct buffer room = buffer_new(&rig->context, PAGE, IN_HBM);

    peer_begin(peer, rig, (struct qnpu_transfer){ .receive = { room.va, 16 } });
    offer(peer, PEER_TAG, 16, 0);
    acknowledge(peer, 1, 0);
    return room;
}

static void end_receiving(struct peer *peer, const struct buffer *room)
{
    peer_send(peer, write_of(peer, 0, "the firs"));
    assert_int_equal(stream_finish(&peer->rig->stream).error_class, 0);
    assert_memory_equal(room->data, "the first and la\0\0\0\0\0\0\0", 24);
    peer_free(peer);
}

static void writes_land_in_any_order_and_only_once(void **state)
{
    struct rig *rig = *state;
    struct peer peer;
    struct buffer room = begin_receiving(&peer, rig);

    peer_send(&peer, write_of(&peer, 1, "t and la"));
    peer_send(&peer, write_of(&peer, 1, "repeated"));
    end_receiving(&peer, &room);
    assert_int_equal(rig_counter(rig, QNPU_COUNTER_NIC_DUPLICATES), 1);
    assert_int_equal(rig_counter(rig, QNPU_COUNTER_NIC_RECEIVED_BYTES), 16);
}

static void assert_dropped(struct rig *rig, struct qnpu_frame *frame,
                           enum qnpu_counter reason)
{
    uint64_t before = rig_counter(rig, reason);

    qnpu_chip_receive(rig->chip, frame);
    AWAIT(rig_counter(rig, reason) == before + 1);
}

#define DROPPED(reason, change)                                 \
    do {                                                        \
        struct qnpu_roce roce = write_of(&peer, 0, "intruder"); \
                                                                \
        (change);                                               \
        assert_dropped(rig, peer_frame(roce),                   \
                       QNPU_COUNTER_NIC_DROPPED_##reason);      \
    } while (0)

static void frames_with_a_bad_connection_key_or_range_are_counted(void **state)
{
    const struct qnpu_notice notice = { QNPU_NOTICE_CLOSE, 1, PEER_QP };
    struct rig *rig = *state;
    struct peer peer;
    struct buffer room = begin_receiving(&peer, rig);
    struct qnpu_frame *frame;

    DROPPED(CONNECTION, roce.qp ^= 1);
    DROPPED(CONNECTION, roce.qp += 1 << QNPU_QP_CHIP_SHIFT);
    DROPPED(KEY, roce.key ^= 1);
    DROPPED(RANGE, roce.offset = 9);
    DROPPED(RANGE, roce.offset = (uint64_t)-4);
    DROPPED(RANGE, roce.psn += 64);
    DROPPED(MALFORMED, roce.opcode = QNPU_ROCE_SEND);
    DROPPED(MALFORMED, roce.opcode = 0x0c);
    DROPPED(NOTICES,
            (roce = (struct qnpu_roce){
                 QNPU_ROCE_DATAGRAM, .qp = QNPU_QP_NOTICES,
                 .size = sizeof(notice), .payload = (const void *)&notice }));

    frame = peer_frame(write_of(&peer, 0, "intruder"));
    frame->first_sender = 2;
    assert_dropped(rig, frame, QNPU_COUNTER_NIC_DROPPED_CONNECTION);
    frame = peer_frame(write_of(&peer, 0, "intruder"));
    frame->size -= 4;
    assert_dropped(rig, frame, QNPU_COUNTER_NIC_DROPPED_MALFORMED);

    assert_int_equal(buffer_word(&room, 0) | buffer_word(&room, 1), 0);
    peer_send(&peer, write_of(&peer, 1, "t and la"));
    end_receiving(&peer, &room);
}

static void only_the_lost_frame_is_sent_again(void **state)
{
    const unsigned frames = 8, lost = 1;
    struct rig *rig = *state;
    struct buffer data =
        buffer_new(&rig->context, frames * QNPU_MAX_MTU, IN_HBM);
    struct qnpu_roce roce;
    struct peer peer;

    random_bytes(data.data, data.size);
    peer_begin(&peer, rig,
               (struct qnpu_transfer){ .send = { data.va, data.size } });
    acknowledge(&peer, 1, 0);
    offer(&peer, PEER_TAG, 0, data.size);
    peer_await(&peer, QNPU_ROCE_WRITE_IMMEDIATE);
    acknowledge(&peer, 1 + lost, (1U << (frames - lost)) - 2);

    roce = peer_await(&peer, QNPU_ROCE_WRITE);
    assert_int_equal(roce.offset, lost * QNPU_MAX_MTU);
    assert_int_equal(roce.key, PEER_KEY);
    assert_memory_equal(roce.payload, data.data + roce.offset, QNPU_MAX_MTU);
    assert_false(stream_done(&rig->stream));
    acknowledge(&peer, 1 + frames, 0);
    assert_int_equal(stream_finish(&rig->stream).error_class, 0);
    assert_true(rig_counter(rig, QNPU_COUNTER_NIC_RETRANSMITS) > 0);
    assert_int_equal(rig_counter(rig, QNPU_COUNTER_NIC_SENT_BYTES), data.size);
    peer_free(&peer);
}

static void an_offer_that_differs_fails_the_job_and_tells_the_peer(void **state)
{
    struct rig *rig = *state;
    struct qnpu_notice notice;
    struct peer peer;

    peer_begin(&peer, rig, (struct qnpu_transfer){ 0 });
    offer(&peer, 5, 0, 0);
    assert_error(stream_finish(&rig->stream), MISMATCH, PEER_TAG, 5);
    memcpy(&notice, peer_await(&peer, QNPU_ROCE_DATAGRAM).payload,
           sizeof(notice));
    assert_int_equal(notice.kind, QNPU_NOTICE_CLOSE);
    assert_int_equal(notice.cause, QNPU_ERROR_MISMATCH);
    peer_free(&peer);
}

static void connections_and_transfers_are_checked(void **state)
{
    struct rig *rig = *state;
    unsigned id = rig->stream.id;
    struct job *job = job_new();

    assert_status(INVALID, rig, QNPU_CMD_CONNECT, id + 1, 0, 1, 1, 2, 10);
    assert_status(INVALID, rig, QNPU_CMD_CONNECT, id, QNPU_MAX_CONNECTIONS, 1,
                  1, 2, 10);
    assert_status(INVALID, rig, QNPU_CMD_CONNECT, id, 0, 3, 1, 2, 10);
    assert_status(INVALID, rig, QNPU_CMD_CONNECT, id, 0, 1, 1, 2, 0);
    assert_status(OK, rig, QNPU_CMD_CONNECT, id, 0, 1, 1, 2, 10);
    assert_status(EXISTS, rig, QNPU_CMD_CONNECT, id, 0, 2, 3, 4, 10);
    assert_status(EXISTS, rig, QNPU_CMD_CONNECT, id, 1, 2, 1, 4, 10);
    EMIT(job, NIC, EXCHANGE, qnpu_transfer, .connection = 0);
    assert_int_equal(rig_run(rig, job).error_class, QNPU_ERROR_LINK);
    /* The connection has gone with its stream. */
    assert_refused(rig, job, FIELD(qnpu_transfer, connection));
}

static void a_list_of_nodes_is_read_or_refused_with_a_reason(void **state)
{
    static const char *const bad[] = {
        "localhost",     "127.0.0.1+",      "+",
        "127.0.0.9-3",   "0.0.0.0",         "224.0.0.1",
        "127.0.0.1:0",   "127.0.0.1:65536", "127.0.0.1-256",
        "127.0.0.1:1:2", "127.0.0.1-0x5",
    };
    struct qnpu_message why;
    struct qnpu_nodes nodes;

    assert_true(qnpu_nodes_parse(&nodes, "127.0.0.2-4+127.0.0.2:99", &why));
    assert_int_equal(nodes.count, 4);
    assert_string_equal(qnpu_address_text(&nodes.addresses[2]).text,
                        "127.0.0.4:4791");
    assert_string_equal(qnpu_address_text(&nodes.addresses[3]).text,
                        "127.0.0.2:99");
    for (size_t i = 0; i < COUNT(bad); i++) {
        assert_false(qnpu_nodes_parse(&nodes, bad[i], &why));
        assert_says(&why, "nodes takes ADDRESS");
    }
    assert_false(qnpu_nodes_parse(&nodes, "127.0.0.1-3+127.0.0.2", &why));
    assert_says(&why, "twice");
    assert_false(qnpu_nodes_parse(&nodes, "127.0.0.0-255+127.0.1.1", &why));
    assert_says(&why, "at most 256");
}

int main(void)
{
    static const struct CMUnitTest tests[] = {
        LINK_TEST(writes_land_in_any_order_and_only_once),
        LINK_TEST(frames_with_a_bad_connection_key_or_range_are_counted),
        LINK_TEST(only_the_lost_frame_is_sent_again),
        LINK_TEST(an_offer_that_differs_fails_the_job_and_tells_the_peer),
        LINK_TEST(connections_and_transfers_are_checked),
        cmocka_unit_test(a_list_of_nodes_is_read_or_refused_with_a_reason),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
