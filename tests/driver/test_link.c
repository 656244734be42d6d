/* SPDX-License-Identifier: MIT */
/* Ports, and connections between the streams of two devices. */
#include "client.h"
#include "qnpu/regs.h"

#define LONG_MS (PATIENCE / MS)

struct end {
    struct client *c;
    struct user_stream stream;
};

static int connect_to(const struct end *end, uint32_t number, uint32_t chip,
                      uint64_t name, uint32_t timeout_ms)
{
    return CALL(end->c->fd, STREAM_CONNECT, stream_connect, end->stream.handle,
                0, number, chip, name, name ^ 1, timeout_ms);
}

static struct end end_on(int device)
{
    struct end end = { client_on(device) };

    assert_ok(
        user_stream_create(end.c->fd, DRM_QNPU_PRIORITY_NORMAL, &end.stream));
    return end;
}

/* The first is on the device under test. */
static void open_pair(struct end ends[2], uint32_t timeout_ms)
{
    const int devices[] = { options.device, other_device() };

    for (int i = 0; i < 2; i++) {
        ends[i] = end_on(devices[i]);
        ends[i].c->data.words[0] = 100 + i;
        assert_ok(connect_to(&ends[i], 0, devices[!i], 10 + i, timeout_ms));
    }
}

/* Sends the first word of the client's data, and receives the second. */
static void start_swap(struct end *end)
{
    uint64_t va = end->c->data.va;
    const struct qnpu_transfer transfer = { 0, 0, { va, 8 }, { va + 8, 8 } };
    struct packets p = { 0 };
    struct qnpu_job job;

    emit(&p, QNPU_OP_EXCHANGE, &transfer, sizeof(transfer));
    job = place_job(end->c, QNPU_ENGINE_NIC, &p);
    user_stream_queue(&end->stream, &job);
}

static int wait_for(const struct end *end)
{
    return stream_wait(end->c->fd, end->stream.handle, end->stream.queued,
                       PATIENCE);
}

static void assert_fails_with(const struct end *end, uint32_t error_class)
{
    assert_errno(wait_for(end), ECANCELED);
    assert_int_equal(stream_state(end->c, end->stream.handle).error.error_class,
                     error_class);
}

static void assert_link_works(void)
{
    struct end ends[2];

    open_pair(ends, LONG_MS);
    start_swap(&ends[0]);
    start_swap(&ends[1]);
    for (int i = 0; i < 2; i++) {
        assert_ok(wait_for(&ends[i]));
        assert_int_equal(ends[i].c->data.words[1], 100 + !i);
        assert_ok(CALL(ends[i].c->fd, STREAM_DESTROY, stream_destroy,
                       ends[i].stream.handle));
    }
}

TEST(two_streams_swap_words_and_the_port_counts_it)
{
    struct drm_qnpu_port_state port = { 0 };
    int64_t before = read_number(SYSFS "port0/tx_frames");

    /* Frames take the ports of a bundle in turn. */
    for (int i = 0; i < 3; i++) {
        assert_link_works();
    }
    assert_ok(call(open_device(), DRM_IOCTL_QNPU_PORT_STATE, &port));
    assert_int_equal(port.state, QNPU_PORT_UP);
    assert_int_equal(port.peer, other_device());
    assert_in_range(port.tx_frames, before + 1,
                    read_number(SYSFS "port0/tx_frames"));
    assert_true(reads(SYSFS "port0/state", "up"));
    assert_int_equal(read_number(SYSFS "port0/peer"), other_device());
    assert_true(reads(SYSFS "port23/state", "unwired"));
    assert_true(reads(SYSFS "port23/peer", "none"));
}

TEST(a_bad_connection_or_port_is_refused)
{
    struct end end = end_on(options.device), kernel = end, gone = end;
    struct drm_qnpu_port_state port = { .port = 24 };

    kernel.stream.handle = end.c->stream;
    gone.stream.handle = NO_SUCH_HANDLE;
    assert_errno(connect_to(&kernel, 0, 0, 2, 1), EINVAL);
    assert_errno(connect_to(&gone, 0, 0, 2, 1), ENOENT);
    assert_errno(connect_to(&end, QNPU_MAX_CONNECTIONS, 0, 2, 1), EINVAL);
    assert_errno(connect_to(&end, 0, 99, 2, 1), EINVAL);
    assert_errno(connect_to(&end, 0, 0, 2, 0), EINVAL);
    assert_ok(connect_to(&end, 0, 0, 2, 1));
    assert_errno(connect_to(&end, 0, 0, 4, 1), EEXIST);
    assert_errno(connect_to(&end, 1, 0, 2, 1), EEXIST);
    assert_errno(call(end.c->fd, DRM_IOCTL_QNPU_PORT_STATE, &port), EINVAL);
}

TEST(a_dead_link_is_reported_and_fails_both_ends_in_time)
{
    int64_t downs = error_count("link_downs");
    struct end ends[2];

    open_pair(ends, 200);
    inject("link-down,value=0");
    assert_eventually(error_count("link_downs") == downs + 1);
    assert_true(reads(SYSFS "port0/state", "down"));
    start_swap(&ends[0]);
    start_swap(&ends[1]);
    assert_fails_with(&ends[0], QNPU_ERROR_LINK);
    assert_fails_with(&ends[1], QNPU_ERROR_LINK);
    clear_fault("link-down");
    assert_eventually(reads(SYSFS "port0/state", "up"));
    assert_link_works();
}

TEST(a_lossy_link_loses_nothing)
{
    static const char *const faults[] = { "link-loss", "link-reorder",
                                          "link-duplicate", "link-delay" };

    for (size_t i = 0; i < ARRAY_SIZE(faults); i++) {
        inject("%s,rate=0.2", faults[i]);
        for (int round = 0; round < 8; round++) {
            assert_link_works();
        }
        clear_fault(faults[i]);
    }
}

TEST(a_reset_of_one_chip_fails_its_peer_and_the_link_comes_back)
{
    struct end ends[2];

    open_pair(ends, LONG_MS);
    start_swap(&ends[0]);
    start_swap(&ends[1]);
    assert_ok(wait_for(&ends[1]));
    start_swap(&ends[1]);
    reset_chip();
    assert_fails_with(&ends[1], QNPU_ERROR_PEER);
    assert_link_works();
}
