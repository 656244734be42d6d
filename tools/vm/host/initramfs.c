/* SPDX-License-Identifier: MIT */
/* The initramfs, which is put together in memory for each boot. */
#include "initramfs.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "../common/protocol.h"
#include "module.h"

static void write_padded(int fd, const void *data, size_t size)
{
    if (!write_all(fd, data, size) || !write_all(fd, "\0\0\0", -size & 3)) {
        die("cannot write the initramfs: %m");
    }
}

/* One entry in cpio's "newc" format. */
static void add_entry(int fd, const char *name, const Buffer *content)
{
    char *header = xasprintf("070701%08X%08X%016X%08X%08X%08zX%032X%08zX%08X%s",
                             0, S_IFREG | 0755, 0, 1, 0, content->size, 0,
                             strlen(name) + 1, 0, name);

    write_padded(fd, header, strlen(header) + 1);
    write_padded(fd, buffer_data(content), content->size);
    free(header);
}

void initramfs_begin(Initramfs *initramfs, const char *init, const char *tree)
{
    char *order = xasprintf("%s/modules.order", tree);
    Buffer program = { 0 };

    *initramfs = (Initramfs){ .fd = memfd_create("initramfs", MFD_CLOEXEC),
                              .tree = tree };
    if (initramfs->fd < 0) {
        die("cannot make the initramfs: %m");
    }
    if (!buffer_read_file(&initramfs->order, order)) {
        die("%s: %m; run 'make modules' in that tree", order);
    }
    if (!buffer_read_file(&program, init)) {
        die("cannot read %s: %m", init);
    }
    add_entry(initramfs->fd, "init", &program);
    buffer_free(&program);
    free(order);
}

void initramfs_set(Initramfs *initramfs, const char *key, const char *value)
{
    buffer_add_word(&initramfs->config, key);
    buffer_add_word(&initramfs->config, value);
}

/* In a module's name, '-' and '_' are the same. */
static char *plain_name(const char *file)
{
    char *name = xasprintf("%.*s", (int)strcspn(file, ".\n"), file);

    for (char *dash = name; (dash = strchr(dash, '-'));) {
        *dash = '_';
    }
    return name;
}

/* Lines end in .o in a build folder, and in .ko once installed. */
static char *find_module(const Initramfs *initramfs, const char *name)
{
    const char *line = buffer_data(&initramfs->order), *end;

    for (; (end = strchr(line, '\n')); line = end + 1) {
        const char *slash = memrchr(line, '/', end - line);
        const char *file = slash ? slash + 1 : line;
        char *candidate = plain_name(file);
        bool found = strcmp(candidate, name) == 0;

        free(candidate);
        if (found) {
            return xasprintf("%s/%.*s.ko", initramfs->tree,
                             (int)(file - line + strlen(name)), line);
        }
    }
    return NULL;
}

/* NOLINTBEGIN(misc-no-recursion): each module is visited once. */
static void add_with_dependencies(Initramfs *initramfs, const char *key,
                                  const char *path)
{
    Module module;
    char *file, *rest;

    module_read(&module, path);
    for (char *each = strtok_r(module.depends, ",", &rest); each;
         each = strtok_r(NULL, ",", &rest)) {
        initramfs_add_module(initramfs, each);
    }
    file = xasprintf("%s.ko", module.name);
    add_entry(initramfs->fd, file, &module.content);
    initramfs_set(initramfs, key, file);
    free(file);
    module_free(&module);
}

void initramfs_add_module(Initramfs *initramfs, const char *name)
{
    char *plain = plain_name(name), *path = NULL;

    if (!words_contain(&initramfs->added, plain)) {
        words_add(&initramfs->added, "%s", plain);
        path = find_module(initramfs, plain);
    }
    if (path) {
        add_with_dependencies(initramfs, BOOT_MODULE, path);
    }
    free(path);
    free(plain);
}
/* NOLINTEND(misc-no-recursion) */

void initramfs_add_driver(Initramfs *initramfs, const char *path)
{
    add_with_dependencies(initramfs, BOOT_DRIVER, path);
}

int initramfs_end(Initramfs *initramfs)
{
    add_entry(initramfs->fd, BOOT_CONFIG, &initramfs->config);
    add_entry(initramfs->fd, "TRAILER!!!", &(Buffer){ 0 });
    buffer_free(&initramfs->order);
    buffer_free(&initramfs->config);
    words_free(&initramfs->added);
    return initramfs->fd;
}
