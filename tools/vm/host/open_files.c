/* SPDX-License-Identifier: MIT */
/* The host files that a guest has open, read from its servers' descriptors. */
#include "open_files.h"

#include <dirent.h>
#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define DELETED " (deleted)"

static char *describe(bool writes, const struct stat *status, const char *path)
{
    return xasprintf(
        "%c %lld %lld.%09ld %s", writes ? 'w' : 'r', (long long)status->st_size,
        (long long)status->st_mtim.tv_sec, status->st_mtim.tv_nsec, path);
}

static bool is_at(const struct stat *file, const char *path)
{
    struct stat named;

    return lstat(path, &named) == 0 && named.st_dev == file->st_dev &&
           named.st_ino == file->st_ino;
}

/* The mode of a link in /proc/PID/fd tells how the file was opened. */
static bool list_descriptor(int folder, const char *number, Words *files,
                            Buffer *error)
{
    char path[PATH_MAX + 1] = "", *entry;
    struct stat link, file;

    if (fstatat(folder, number, &link, AT_SYMLINK_NOFOLLOW) < 0 ||
        fstatat(folder, number, &file, 0) < 0 ||
        !(link.st_mode & (S_IRUSR | S_IWUSR)) || !S_ISREG(file.st_mode)) {
        return true;
    }
    if (readlinkat(folder, number, path, PATH_MAX) < 0) {
        buffer_printf(error, "cannot name a file that the guest has open: %m");
        return false;
    }
    /* Skip the guest's memory, and virtiofsd's own descriptors. */
    if (*path != '/' || starts_with(path, "/memfd:") ||
        starts_with(path, "/proc/")) {
        return true;
    }
    if (!is_at(&file, path)) {
        if (ends_with(path, DELETED)) {
            path[strlen(path) - strlen(DELETED)] = '\0';
        }
        buffer_printf(error,
                      "the guest has %s open, which has since been removed or "
                      "replaced; a file under --scratch would be saved with it",
                      path);
        return false;
    }
    if (!folders_name_is_utf8(path)) {
        buffer_printf(error, "the guest has %s open, whose name is not UTF-8",
                      path);
        return false;
    }
    entry = describe(link.st_mode & S_IWUSR, &file, path);
    words_add(files, "%s", entry);
    free(entry);
    return true;
}

static bool list_server(const FileServer *server, Words *files, Buffer *error)
{
    char *path = xasprintf("/proc/%d/fd", (int)server->pid);
    DIR *descriptors = opendir(path);
    bool listed = descriptors;
    struct dirent *each;

    if (!descriptors) {
        buffer_printf(error, "cannot read %s: %m", path);
    }
    while (listed && (each = readdir(descriptors))) {
        listed =
            list_descriptor(dirfd(descriptors), each->d_name, files, error);
    }
    if (descriptors) {
        closedir(descriptors);
    }
    free(path);
    return listed;
}

bool open_files_list(const FileServers *servers, Words *files, Buffer *error)
{
    for (size_t i = 0; i < servers->count; i++) {
        if (!list_server(&servers->each[i], files, error)) {
            return false;
        }
    }
    return true;
}

/*
 * A reader would get pages of two versions, and a writer would overwrite what
 * has been written since.
 */
static bool check_file(const char *entry, bool allow_changed, Buffer *error)
{
    const char *path = strchr(entry, '/');
    bool writes = *entry == 'w', same;
    struct stat status;
    char *now;

    if (stat(path, &status) < 0) {
        buffer_printf(error, "cannot open %s, which the guest has open: %m",
                      path);
        return false;
    }
    now = describe(writes, &status, path);
    same = strcmp(now, entry) == 0 || (writes && allow_changed);
    free(now);
    if (!same) {
        buffer_printf(error, "%s has changed, and the guest has it open%s",
                      path,
                      writes ? " for writing; with --allow-changed it writes "
                               "on at its old offset"
                             : "");
    }
    return same;
}

bool open_files_check(const Words *files, bool allow_changed, Buffer *error)
{
    for (size_t i = 0; i < files->count; i++) {
        if (!check_file(files->items[i], allow_changed, error)) {
            return false;
        }
    }
    return true;
}
