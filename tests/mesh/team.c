/* SPDX-License-Identifier: MIT */
/* The ranks of a mesh that are on this machine's devices. */
#include "team.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

static unsigned hw_param(struct accel_device *device, const char *name)
{
    uint64_t value;

    assert_ok(accel_device_get_figure(device, name, &value));
    return value;
}

unsigned wired_chips(void)
{
    struct accel_device *device = open_device(0);
    unsigned chips = hw_param(device, "chips");

    accel_device_close(device);
    return chips;
}

void team_open(struct team *team, struct accel_mesh mesh, const char *settings)
{
    unsigned devices;
    char text[256];

    *team = (struct team){ .size = 1 };
    for (unsigned axis = 0; axis < ACCEL_MESH_AXES; axis++) {
        team->size *= mesh.shape[axis] ? mesh.shape[axis] : 1;
    }
    snprintf(text, sizeof(text), "devices=%u,threads=1,%s", team->size,
             settings);
    configure_sim(text);
    assert_ok(accel_device_count(&devices));
    for (unsigned i = 0; i < devices; i++) {
        struct accel_device *device = open_device(i);

        mesh.rank = hw_param(device, "chip-id");
        if (mesh.rank < team->size) {
            team->members[team->count++] =
                (struct member){ .mesh = mesh, .device = device };
        } else {
            accel_device_close(device);
        }
    }
    assert_in_range(team->count, 1, team->size);
    team_join(team, PATIENCE);
}

void team_join(struct team *team, uint64_t timeout_ns)
{
    /* Every node counts the same calls, so their keys match. */
    static uint64_t key;
    const struct accel_comm_options options = { .struct_size = sizeof(options),
                                                .key = ++key,
                                                .timeout_ns = timeout_ns };

    for_each_member(member, team) {
        accel_comm_destroy(member->comm);
        assert_ok(accel_comm_create(member->device, &member->mesh, &options,
                                    &member->comm));
        member->stream = accel_comm_stream(member->comm);
    }
    team_wait(team);
}

void team_wait(struct team *team)
{
    for_each_member(member, team) {
        assert_ok(accel_stream_synchronize(member->stream, PATIENCE));
    }
}

void team_close(struct team *team)
{
    for_each_member(member, team) {
        accel_comm_destroy(member->comm);
        accel_device_close(member->device);
    }
}

int run_team_tests(const struct CMUnitTest *tests, size_t count, char **argv)
{
    setenv("ACCEL_CACHE_SIZE", "0", 1);
    if (argv[1]) {
        cmocka_set_test_filter(argv[1]);
    }
    return _cmocka_run_group_tests(program_invocation_short_name, tests, count,
                                   NULL, NULL) != 0;
}

size_t part_count(const struct accel_shard_info *shard)
{
    size_t count = 1;

    for (unsigned axis = 0; axis < shard->rank; axis++) {
        count *= shard->repeat[axis] * shard->count[axis];
    }
    return count;
}

size_t whole_index(const struct accel_shard_info *shard, size_t index)
{
    size_t whole = 0, stride = 1;

    for (unsigned axis = shard->rank; axis--;) {
        size_t count = shard->count[axis], size = count * shard->repeat[axis];
        size_t at = index % size;

        whole +=
            stride * (at / count * (shard->size[axis] / shard->repeat[axis]) +
                      shard->start[axis] + at % count);
        stride *= shard->size[axis];
        index /= size;
    }
    return whole;
}
