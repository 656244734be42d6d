/* SPDX-License-Identifier: MIT */
/* A chip's saved state, in memory. */
#ifndef TESTS_SNAPSHOT_STATE_H
#define TESTS_SNAPSHOT_STATE_H

#include "../chip/rig.h"

struct state {
    uint8_t *bytes;
    size_t size;
};

/* A record's header, as it is stored before the record's fields. */
struct record {
    uint32_t kind, index, size;
};

/* At power-on, with a clock whose every read ends the time slice. */
struct rig *paused_rig(const char *settings);

/* The chip must be paused. The caller frees the bytes. */
struct state state_save(struct rig *rig);
/* Aborts if a load that succeeds has left some of the state unread. */
bool state_load(struct rig *rig, struct state state, struct qnpu_message *why);
/* The same, except that more may follow the state. */
bool state_load_front(struct rig *rig, struct state *state,
                      struct qnpu_message *why);

/* Reads the record at *@offset, and moves past it. False at the end. */
bool state_next(struct state state, size_t *offset, struct record *record);
/* Replaces @size bytes at @at, among the fields of the record at @offset. */
void state_splice(struct state *state, size_t offset, size_t at, size_t size,
                  const void *bytes, size_t count);

#endif
