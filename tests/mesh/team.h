/* SPDX-License-Identifier: MIT */
/* The ranks of a mesh that are on this machine's devices. */
#ifndef TESTS_MESH_TEAM_H
#define TESTS_MESH_TEAM_H

#include "accel/accel.h"

#include "../support/device.h"

#define MAX_MEMBERS 16

struct member {
    struct accel_mesh mesh;
    struct accel_device *device;
    struct accel_comm *comm;
    struct accel_stream *stream;
};

struct team {
    /* The number of ranks in all, and on this machine. */
    unsigned size, count;
    struct member members[MAX_MEMBERS];
};

#define for_each_member(member, team)                \
    for (struct member * (member) = (team)->members; \
         (member) < (team)->members + (team)->count; (member)++)

#define MESH(...) \
    ((struct accel_mesh){ sizeof(struct accel_mesh), { __VA_ARGS__ } })

/* On the sim backend, the chips are created with @settings. */
void team_open(struct team *team, struct accel_mesh mesh, const char *settings);
/* Gives each a new communicator, and waits until they have met. */
void team_join(struct team *team, uint64_t timeout_ns);
void team_wait(struct team *team);
void team_close(struct team *team);

/* The elements in a rank's part, and where one is in the whole tensor. */
size_t part_count(const struct accel_shard_info *shard);
size_t whole_index(const struct accel_shard_info *shard, size_t index);

/* How many chips device 0 is wired to, itself included. */
unsigned wired_chips(void);

/* As run_device_tests(), for tests that open their own devices. */
int run_team_tests(const struct CMUnitTest *tests, size_t count, char **argv);

#endif
