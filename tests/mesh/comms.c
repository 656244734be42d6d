/* SPDX-License-Identifier: MIT */
/* Communicators: their wires, ranks that disagree or leave, and wrong calls. */
#include "team.h"

#include "qnpu/stream.h"

#define SOON (UINT64_C(300) * 1000 * 1000)
#define ELEMENTS (64 * KIB)

struct scene {
    struct team team;
    struct accel_binding data[MAX_MEMBERS];
};

static void scene_open(struct scene *scene, const char *settings)
{
    team_open(&scene->team, MESH(backend_is_sim() ? 4 : wired_chips()),
              settings);
    for (unsigned i = 0; i < scene->team.count; i++) {
        scene->data[i] = (struct accel_binding){ new_buffer(
            scene->team.members[i].device, 4 * ELEMENTS * MAX_MEMBERS) };
    }
}

static void sum(struct scene *scene, unsigned rank, uint64_t count,
                enum accel_dtype dtype)
{
    assert_ok(accel_comm_all_reduce(scene->team.members[rank].comm,
                                    scene->data[rank], scene->data[rank], count,
                                    dtype, ACCEL_COMBINE_SUM));
}

static void all_fail(struct scene *scene, unsigned first, const char *text)
{
    for (unsigned i = first; i < scene->team.count; i++) {
        assert_fails(
            accel_stream_synchronize(scene->team.members[i].stream, PATIENCE),
            ACCEL_ERROR_JOB_FAILED, text);
    }
}

/* The devices must still work, with new communicators. */
static void scene_close(struct scene *scene)
{
    struct team *team = &scene->team;

    team_join(team, PATIENCE);
    for (unsigned i = 0; i < team->count; i++) {
        assert_ok(
            accel_buffer_write(scene->data[i].buffer, 0, &(int64_t){ 5 }, 8));
        sum(scene, i, 1, ACCEL_I64);
    }
    team_wait(team);
    for (unsigned i = 0; i < team->count; i++) {
        assert_int_equal(read_word(scene->data[i].buffer, 0), 5 * team->size);
        accel_buffer_destroy(scene->data[i].buffer);
    }
    team_close(team);
}

static void ranks_that_disagree_all_learn_how(void **state)
{
    static const struct {
        uint64_t count;
        enum accel_dtype dtype;
        const char *text;
    } cases[] = {
        { 1001, ACCEL_F32, "1001 f32" },
        { 0, ACCEL_F32, " 0 f32" },
        { ELEMENTS * MAX_MEMBERS, ACCEL_F32, "1048576 f32" },
        { 1000, ACCEL_I32, "1000 i32" },
    };
    struct scene scene;

    scene_open(&scene, "profile=tpu-v5e");
    for (size_t i = 0; i <= COUNT(cases); i++) {
        team_join(&scene.team, PATIENCE);
        for (unsigned rank = 1; rank < scene.team.count; rank++) {
            sum(&scene, rank, 1000, ACCEL_F32);
        }
        if (i < COUNT(cases)) {
            sum(&scene, 0, cases[i].count, cases[i].dtype);
        } else {
            assert_ok(accel_comm_barrier(scene.team.members->comm));
        }
        all_fail(&scene, 0, i < COUNT(cases) ? cases[i].text : "barrier");
        assert_message("the ranks disagree");
        assert_message("1000 f32");
    }
    scene_close(&scene);
}

static void a_rank_that_leaves_fails_the_others_at_once(void **state)
{
    struct scene scene;

    scene_open(&scene, "");
    team_join(&scene.team, 10 * PATIENCE);
    for (unsigned rank = 1; rank < scene.team.count; rank++) {
        sum(&scene, rank, ELEMENTS, ACCEL_F32);
    }
    accel_comm_destroy(scene.team.members->comm);
    scene.team.members->comm = NULL;
    all_fail(&scene, 1, "a rank's process or communicator has ended");
    scene_close(&scene);
}

static void a_rank_that_never_comes_is_named(void **state)
{
    const struct accel_comm_options options = { sizeof(options), 1234, SOON };
    struct accel_comm *comm;
    struct scene scene;

    scene_open(&scene, "");
    assert_ok(accel_comm_create(scene.team.members->device, &MESH(2), &options,
                                &comm));
    assert_fails(accel_stream_synchronize(accel_comm_stream(comm), PATIENCE),
                 ACCEL_ERROR_JOB_FAILED, "rank 1 gave no answer for ");
    /* A busy host may detect the failure late. */
    assert_in_range(stream_fault(accel_comm_stream(comm)).detail,
                    SOON / 1000000, PATIENCE / 1000000);
    assert_int_equal(stream_fault(accel_comm_stream(comm)).error_class,
                     QNPU_ERROR_LINK);
    accel_comm_destroy(comm);
    scene_close(&scene);
}

static void
a_send_waits_for_its_receive_and_blocks_no_other_stream(void **state)
{
    struct member *members;
    struct accel_stream *other;
    struct scene scene;

    scene_open(&scene, "");
    members = scene.team.members;
    other = new_stream(members->device, 0);
    assert_ok(accel_buffer_write(scene.data->buffer, 0, &(int64_t){ 77 }, 8));
    assert_ok(accel_comm_send(members->comm, scene.data[0], 1, ACCEL_I64, 1));
    assert_fails(accel_stream_synchronize(members->stream, SOON / 10),
                 ACCEL_ERROR_TIMEOUT, NULL);
    assert_ok(accel_stream_fill(other, scene.data->buffer, 8, 8, 0));
    assert_ok(accel_stream_synchronize(other, PATIENCE));
    assert_ok(
        accel_comm_receive(members[1].comm, scene.data[1], 1, ACCEL_I64, 0));
    team_wait(&scene.team);
    assert_int_equal(read_word(scene.data[1].buffer, 0), 77);
    accel_stream_destroy(other);
    scene_close(&scene);
}

static void wrong_calls_are_refused_and_spoil_nothing(void **state)
{
    const enum accel_status invalid = ACCEL_ERROR_INVALID;
    struct accel_mesh mesh = MESH(64);
    struct accel_comm *comm, *refused;
    struct accel_device *device;
    struct accel_binding x, later;
    struct scene scene;

    scene_open(&scene, "");
    comm = scene.team.members->comm;
    device = scene.team.members->device;
    x = scene.data[0];
    later = (struct accel_binding){ x.buffer, 4 };
    assert_fails(accel_comm_create(device, &mesh, NULL, &refused),
                 ACCEL_ERROR_NO_DEVICE, "is wired to");
    mesh.rank = 1;
    assert_fails(accel_comm_create(device, &mesh, NULL, &refused), invalid,
                 "the device's chip-id is 0");
    mesh.rank = 64;
    assert_fails(accel_comm_create(device, &mesh, NULL, &refused), invalid,
                 "rank 64");
    assert_fails(
        accel_comm_all_reduce(comm, later, x, 8, ACCEL_F32, ACCEL_COMBINE_SUM),
        invalid, "overlap");
    assert_fails(
        accel_comm_all_reduce(comm, x, x, 8, ACCEL_I32, ACCEL_COMBINE_MEAN),
        invalid, "it takes floats");
    assert_fails(
        accel_comm_all_reduce(comm, x, x, GIB, ACCEL_F32, ACCEL_COMBINE_SUM),
        invalid, "bytes");
    assert_fails(accel_comm_all_to_all(comm, x, x, 8, ACCEL_F32), invalid,
                 "overlap");
    assert_fails(accel_comm_broadcast(comm, x, x, 8, ACCEL_F32, 9), invalid,
                 "9");
    assert_fails(accel_comm_send(comm, x, 8, ACCEL_F32, 9), invalid, "9");
    assert_fails(accel_comm_barrier(NULL), invalid, "comm");
    for_each_member(member, &scene.team) {
        assert_ok(accel_comm_barrier(member->comm));
    }
    team_wait(&scene.team);
    scene_close(&scene);
}

static void ports_lead_where_the_profile_says(void **state)
{
    static const struct {
        const char *settings;
        unsigned ranks, ports;
        /* Chip 0's peers. Each is reached by @bundle ports. */
        int32_t peers[8];
        unsigned bundle;
    } cases[] = {
        { "", 2, 24, { 1, -1, -1, -1, -1, -1, -1, -1 }, 3 },
        { "profile=gaudi3", 8, 24, { 1, 2, 3, 4, 5, 6, 7, -1 }, 3 },
        { "profile=tpu-v5e", 4, 4, { 1, -1, 2, -1 }, 1 },
        { "profile=tpu-v4,fabric-x=4,fabric-y=2",
          16,
          6,
          { 1, 3, 4, -1, 8, -1 },
          1 },
    };

    for (size_t i = 0; i < (backend_is_sim() ? COUNT(cases) : 1); i++) {
        struct accel_port_info port = { sizeof(port) };
        struct team team;

        team_open(&team, MESH(cases[i].ranks), cases[i].settings);
        for (unsigned n = 0; n < cases[i].ports; n++) {
            int32_t peer = cases[i].peers[n / cases[i].bundle];

            assert_ok(accel_device_get_port(team.members->device, n, &port));
            assert_int_equal(port.peer, peer);
            assert_int_equal(port.state,
                             peer < 0 ? ACCEL_PORT_UNWIRED : ACCEL_PORT_UP);
            assert_int_equal(port.tx_frames && port.rx_bytes, peer >= 0);
        }
        assert_fails(
            accel_device_get_port(team.members->device, cases[i].ports, &port),
            ACCEL_ERROR_INVALID, "port");
        team_close(&team);
    }
}

int main(int argc, char **argv)
{
    static const struct CMUnitTest tests[] = {
        cmocka_unit_test(ranks_that_disagree_all_learn_how),
        cmocka_unit_test(a_rank_that_leaves_fails_the_others_at_once),
        cmocka_unit_test(a_rank_that_never_comes_is_named),
        cmocka_unit_test(
            a_send_waits_for_its_receive_and_blocks_no_other_stream),
        cmocka_unit_test(wrong_calls_are_refused_and_spoil_nothing),
        cmocka_unit_test(ports_lead_where_the_profile_says),
    };

    return run_team_tests(tests, COUNT(tests), argv);
}
