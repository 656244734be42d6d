/* SPDX-License-Identifier: MIT */
/*
 * Copies a queue's ring of trace records to a file, adding the packets' names.
 */
#include "runtime/profiler.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "accel/profile.h"
#include "runtime/buffer.h"
#include "util/file.h"
#include "util/os.h"

#define MOST_RING_BYTES (UINT64_C(32) << 20)
#define LEAST_HBM_PER_RING_BYTE 64

_Static_assert(QNPU_FIGURE_END <= ACCEL_PROFILE_FIGURES, "they must fit");

struct profiler {
    struct accel_buffer *buffer;
    const struct qnpu_trace_record *ring;
    uint64_t count;
    /* The number of the next record. */
    uint64_t next;
    /* NULL once a write has failed. It is flushed after each job. */
    FILE *file;
    char path[PATH_MAX];
};

static enum accel_status create_file(struct profiler *profiler,
                                     const struct accel_device *device,
                                     const char *folder)
{
    static atomic_uint streams;
    struct accel_profile_header header = {
        .magic = ACCEL_PROFILE_MAGIC,
        .version = ACCEL_PROFILE_VERSION,
        .pid = getpid(),
        .stream = streams++,
        .device = device->index,
    };
    int fd;

    snprintf(header.profile, sizeof(header.profile), "%s",
             device->info.profile);
    memcpy(header.figures, device->target.figures,
           sizeof(device->target.figures));
    TRY(folder_create(folder));
    /* Processes in different VMs may have the same pid. */
    TRY(path_format(profiler->path, "%s/%010u-%06u-XXXXXX" ACCEL_PROFILE_SUFFIX,
                    folder, header.pid, header.stream));
    fd = mkostemps(profiler->path, strlen(ACCEL_PROFILE_SUFFIX), O_CLOEXEC);
    profiler->file = fd < 0 ? NULL : fdopen(fd, "w");
    if (!profiler->file ||
        fwrite(&header, sizeof(header), 1, profiler->file) != 1 ||
        fflush(profiler->file)) {
        int cause = errno;

        if (fd >= 0 && !profiler->file) {
            close(fd);
        }
        return error_set(ACCEL_ERROR_SYSTEM,
                         "ACCEL_PROFILE_DIR: cannot write in %s: %s", folder,
                         strerror(cause));
    }
    return ACCEL_OK;
}

enum accel_status profiler_open(struct accel_device *device,
                                struct profiler **result,
                                struct profiler_packets *packets)
{
    const char *folder = os_variable("ACCEL_PROFILE_DIR");
    uint64_t size =
        device->target.figures[QNPU_FIGURE_HBM_SIZE] / LEAST_HBM_PER_RING_BYTE;
    struct profiler *profiler;
    void *ring;

    *result = NULL;
    if (!folder) {
        return ACCEL_OK;
    }
    if (device->capture) {
        return error_set(
            ACCEL_ERROR_INVALID,
            "ACCEL_PROFILE_DIR and ACCEL_CAPTURE cannot both be set");
    }
    *result = profiler = calloc(1, sizeof(*profiler));
    if (!profiler) {
        return error_no_memory();
    }
    size = size < MOST_RING_BYTES ? size : MOST_RING_BYTES;
    TRY(accel_buffer_create(device, ACCEL_MEMORY_HBM, size, &profiler->buffer));
    TRY(buffer_map_unwatched(profiler->buffer, &ring));
    profiler->ring = ring;
    profiler->count = size / sizeof(*profiler->ring);
    profiler->next = 1;
    *packets = (struct profiler_packets){
        { QNPU_OP_TRACE, 0, sizeof(packets->trace) / sizeof(uint64_t), 0 },
        { profiler->buffer->va.start, profiler->count },
    };
    return create_file(profiler, device, folder);
}

void profiler_close(struct profiler *profiler)
{
    if (!profiler) {
        return;
    }
    if (profiler->file) {
        fclose(profiler->file);
    }
    buffer_put(profiler->buffer);
    free(profiler);
}

static void write_entry(struct profiler *profiler,
                        const struct qnpu_trace_record *record,
                        const char *name)
{
    const struct accel_profile_entry entry = {
        *record,
        name ? strnlen(name, ACCEL_PROFILE_NAME_MAX) : 0,
    };

    fwrite(&entry, sizeof(entry), 1, profiler->file);
    if (name) {
        fwrite(name, 1, entry.name_size, profiler->file);
    }
}

/* Whether all of the job's records were still there. */
static bool copy_job(struct profiler *profiler, uint64_t job,
                     const struct accel_cmdbuf *cmdbuf, const char *name)
{
    bool whole = true;

    for (uint64_t reads = 0; reads <= 2 * profiler->count; reads++) {
        struct qnpu_trace_record record =
            profiler->ring[(profiler->next - 1) % profiler->count];

        if (record.number > profiler->next) {
            /* The oldest that may not have been overwritten. */
            profiler->next = record.number - profiler->count + 1;
            whole = false;
            continue;
        }
        if (record.number < profiler->next || record.job > job) {
            break;
        }
        profiler->next++;
        if (record.job < job) {
            continue;
        }
        write_entry(profiler, &record,
                    cmdbuf ? cmdbuf_label_name(cmdbuf, record.label) : name);
        if (record.engine == QNPU_ENGINE_NONE) {
            return whole;
        }
    }
    return false;
}

/*
 * The program's own work has not failed, so let it continue. The file ends in
 * the middle of an entry, which tells a reader that it is incomplete.
 */
static void give_up(struct profiler *profiler, off_t whole)
{
    fclose(profiler->file);
    profiler->file = NULL;
    (void)!truncate(profiler->path, whole + 1);
}

void profiler_take(struct profiler *profiler, uint64_t job,
                   const struct accel_cmdbuf *cmdbuf, const char *name)
{
    if (!profiler->file || job == 0) {
        return;
    }

    off_t whole = ftello(profiler->file);

    if (!copy_job(profiler, job, cmdbuf, name)) {
        write_entry(profiler, &(struct qnpu_trace_record){ 0 }, NULL);
    }
    if (fflush(profiler->file) || ferror(profiler->file)) {
        give_up(profiler, whole);
    }
}
