/* SPDX-License-Identifier: MIT */
/*
 * A kernel module's file. A kernel decompresses at most one format, and for xz
 * only the variant that its own build writes. So a compressed module is
 * decompressed here.
 */
#include "module.h"

#include <errno.h>
#include <fcntl.h>
#include <libkmod.h>
#include <signal.h>
#include <spawn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

static const char *find_unpacker(const char *path)
{
    static const struct {
        const char *suffix, *program;
    } formats[] = { { ".gz", "gzip" }, { ".xz", "xz" }, { ".zst", "zstd" } };

    for (size_t i = 0; i < COUNT(formats); i++) {
        if (ends_with(path, formats[i].suffix)) {
            return formats[i].program;
        }
    }
    return NULL;
}

/* Takes over @packed, and returns a file in memory. */
static int unpack(int packed, const char *path, const char *program)
{
    const char *argv[] = { program, "-dc", NULL };
    int plain = memfd_create("module", MFD_CLOEXEC), status;
    posix_spawn_file_actions_t actions;
    pid_t pid;

    if (plain < 0) {
        die("cannot unpack %s: %m", path);
    }
    signal(SIGCHLD, SIG_DFL);
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, packed, STDIN_FILENO);
    posix_spawn_file_actions_adddup2(&actions, plain, STDOUT_FILENO);
    errno = posix_spawnp(&pid, program, &actions, NULL, (char **)argv, environ);
    if (errno) {
        die("cannot run %s to unpack %s: %m", program, path);
    }
    if (waitpid(pid, &status, 0) < 0 || status) {
        die("%s cannot unpack %s", program, path);
    }
    posix_spawn_file_actions_destroy(&actions);
    close(packed);
    return plain;
}

static void read_modinfo(Module *module, const char *path)
{
    static const char *const no_config[] = { NULL };
    struct kmod_ctx *kmod = kmod_new("/", no_config);
    struct kmod_list *list = NULL, *entry;
    struct kmod_module *file;

    if (!kmod) {
        die("cannot start libkmod: %m");
    }
    kmod_set_log_priority(kmod, 0);
    if (kmod_module_new_from_path(kmod, path, &file) == 0) {
        kmod_module_get_info(file, &list);
        kmod_module_unref(file);
    }
    kmod_list_foreach(entry, list)
    {
        const char *key = kmod_module_info_get_key(entry);
        char **field = strcmp(key, "name") == 0      ? &module->name
                       : strcmp(key, "depends") == 0 ? &module->depends
                                                     : NULL;

        if (field && !*field) {
            *field = xasprintf("%s", kmod_module_info_get_value(entry));
        }
    }
    kmod_module_info_free_list(list);
    kmod_unref(kmod);
}

void module_read(Module *module, const char *path)
{
    const char *unpacker = find_unpacker(path);
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    char *plain;

    *module = (Module){ 0 };
    if (fd < 0) {
        die("cannot read the module %s: %m", path);
    }
    if (unpacker) {
        fd = unpack(fd, path, unpacker);
    }
    plain = xasprintf("/proc/self/fd/%d", fd);
    read_modinfo(module, plain);
    if (!module->name || !module->depends) {
        die("%s is not a kernel module", path);
    }
    if (!buffer_read_file(&module->content, plain)) {
        die("cannot read the module %s: %m", path);
    }
    free(plain);
    close(fd);
}

void module_free(Module *module)
{
    buffer_free(&module->content);
    free(module->name);
    free(module->depends);
}
