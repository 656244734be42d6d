/* SPDX-License-Identifier: MIT */
/*
 * Finds the processes that have devices open, through /proc. A process may exit
 * or close a file at any point of the search, so anything that cannot be read
 * is skipped.
 */
#include "monitor/processes.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include "util/error.h"

#define FDINFO_SIZE 4096

struct search {
    const struct backend_survey *survey;
    ProcessList *processes;
    /* The open devices that have been counted, by drm-client-id. */
    ARRAY(uint64_t) clients;
};

/* The memory and the time that one open device has used. */
struct usage {
    uint64_t client, hbm_bytes, host_bytes, busy_ns;
};

static bool read_text(int folder, const char *path, char *text, size_t room)
{
    int fd = openat(folder, path, O_RDONLY | O_CLOEXEC);
    ssize_t size;

    if (fd < 0) {
        return false;
    }
    size = TEMP_FAILURE_RETRY(read(fd, text, room - 1));
    close(fd);
    if (size <= 0) {
        return false;
    }
    /* The kernel ends each file with a newline. */
    text[size - 1] = '\0';
    return true;
}

/* The format is that of Linux's Documentation/gpu/drm-usage-stats.rst. */
static struct usage parse_usage(char *fdinfo)
{
    struct usage usage = { 0 };

    for (char *line; (line = strsep(&fdinfo, "\n"));) {
        const char *key = strsep(&line, ":");
        char *unit;

        if (!line) {
            continue;
        }

        uint64_t value = strtoull(line, &unit, 10);

        value <<= !strcmp(unit, " KiB") ? 10 : !strcmp(unit, " MiB") ? 20 : 0;
        if (!strcmp(key, "drm-client-id")) {
            usage.client = value;
        } else if (!strcmp(key, "drm-total-hbm")) {
            usage.hbm_bytes = value;
        } else if (!strcmp(key, "drm-total-memory")) {
            usage.host_bytes = value;
        } else if (!strcmp(unit, " ns")) {
            usage.busy_ns += value;
        }
    }
    return usage;
}

static bool find_device(const struct backend_survey *survey, int fds,
                        const char *fd, uint32_t *device)
{
    struct statx file;

    /* The file may be on a server that does not answer. */
    if (statx(fds, fd, AT_STATX_DONT_SYNC, STATX_TYPE, &file) ||
        !S_ISCHR(file.stx_mode)) {
        return false;
    }
    for (*device = 0; *device < survey->samples.count; ++*device) {
        if (survey->samples.items[*device].node.number ==
            makedev(file.stx_rdev_major, file.stx_rdev_minor)) {
            return true;
        }
    }
    return false;
}

static bool is_counted(const struct search *search, uint64_t client)
{
    for (size_t i = 0; i < search->clients.count; i++) {
        if (search->clients.items[i] == client) {
            return true;
        }
    }
    return false;
}

static struct accel_process_state *find_entry(ProcessList *processes,
                                              int32_t pid, uint32_t device)
{
    for (size_t i = processes->count; i-- > 0;) {
        struct accel_process_state *state = &processes->items[i].state;

        if (state->pid == pid && state->device == device) {
            return state;
        }
    }
    return NULL;
}

/* @folder is the process's own in /proc. */
static enum accel_status add_file(struct search *search, int folder,
                                  int32_t pid, uint32_t device, const char *fd)
{
    struct process process = { .state = { .pid = pid, .device = device } };
    char path[PATH_MAX], fdinfo[FDINFO_SIZE];
    struct accel_process_state *state;
    struct usage usage;

    snprintf(path, sizeof(path), "fdinfo/%s", fd);
    if (!read_text(folder, path, fdinfo, sizeof(fdinfo)) ||
        !read_text(folder, "comm", process.name, sizeof(process.name))) {
        return ACCEL_OK;
    }
    usage = parse_usage(fdinfo);
    if (!usage.client) {
        return ACCEL_OK;
    }

    state = find_entry(search->processes, pid, device);
    if (!state) {
        TRY(array_push(search->processes, &process));
        state = &search->processes->items[search->processes->count - 1].state;
    }
    if (is_counted(search, usage.client)) {
        return ACCEL_OK;
    }
    state->hbm_bytes += usage.hbm_bytes;
    state->host_bytes += usage.host_bytes;
    state->busy_ns += usage.busy_ns;
    return array_push(&search->clients, &usage.client);
}

static enum accel_status search_files(struct search *search, int folder,
                                      int32_t pid)
{
    int fd = openat(folder, "fd", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    enum accel_status status = ACCEL_OK;
    const struct dirent *entry;
    uint32_t device;
    DIR *fds;

    if (fd < 0) {
        return ACCEL_OK;
    }
    fds = fdopendir(fd);
    if (!fds) {
        close(fd);
        return error_no_memory();
    }
    while (status == ACCEL_OK && (entry = readdir(fds))) {
        if (find_device(search->survey, fd, entry->d_name, &device)) {
            status = add_file(search, folder, pid, device, entry->d_name);
        }
    }
    closedir(fds);
    return status;
}

enum accel_status processes_find(const struct backend_survey *survey,
                                 ProcessList *processes)
{
    struct search search = { .survey = survey, .processes = processes };
    enum accel_status status = ACCEL_OK;
    const struct dirent *entry;
    DIR *proc = opendir("/proc");

    if (!proc) {
        return error_from_errno(-errno, "cannot list /proc");
    }
    while (status == ACCEL_OK && (entry = readdir(proc))) {
        int32_t pid = (int32_t)strtol(entry->d_name, NULL, 10);
        int folder = pid > 0 ? openat(dirfd(proc), entry->d_name,
                                      O_PATH | O_DIRECTORY | O_CLOEXEC)
                             : -1;

        if (folder >= 0) {
            status = search_files(&search, folder, pid);
            close(folder);
        }
    }
    closedir(proc);
    free(search.clients.items);
    return status;
}
