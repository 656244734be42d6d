/* SPDX-License-Identifier: MIT */
/*
 * The file of a saved VM: a header, a description of the VM, and QEMU's
 * migration stream. docs/snapshots.md has the layout.
 */
#ifndef VM_SNAPSHOT_H
#define VM_SNAPSHOT_H

#include "commands.h"
#include "folders.h"

/* What it takes to start the same QEMU again, and to reach its commands. */
typedef struct Snapshot {
    Words options; /* accel-vm's arguments */
    Exports exports;
    Words open_files; /* see open_files.h */
    long window_gib;  /* see address_space.h */
    long hole_gib;    /* 0 for twice the windows of the slots and one more */
    char *machine;    /* QEMU's versioned machine type */
    long plugged;     /* a bit for each slot that has a device */
    Commands commands;
    long own_session; /* of the command that the VM ends with, or 0 */
    long last_session;
    char *reports; /* what the guest's kernel had reported */

    /* Once it has been read: the file, and where the stream begins in it. */
    int fd;
    uint64_t stream_offset;
} Snapshot;

/* Verifies the whole file before it parses it. Takes ownership of @fd. */
bool snapshot_read(Snapshot *snapshot, int fd, Buffer *error);
void snapshot_free(Snapshot *snapshot);

typedef struct SnapshotWriter SnapshotWriter;

/*
 * The file at @path is unchanged until the commit. On failure, these return
 * NULL or false and set the error.
 */
SnapshotWriter *snapshot_create(const char *path, Buffer *error);
bool snapshot_describe(SnapshotWriter *writer, const Snapshot *snapshot,
                       Buffer *error);
/* Adds to the stream. */
bool snapshot_append(SnapshotWriter *writer, const void *data, size_t size,
                     Buffer *error);
bool snapshot_commit(SnapshotWriter *writer, Buffer *error);
/* Leaves no file, unless it was committed. Accepts NULL. */
void snapshot_close(SnapshotWriter *writer);

#endif
