/* SPDX-License-Identifier: MIT */
/* Finding the files that a guest is made of, and deciding what it mounts. */
#include "image.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "../common/protocol.h"
#include "initramfs.h"
#include "open_files.h"
#include "snapshot.h"

/* Our files are in ../lib/qnpu, relative to this program's folder. */
static char *find_home(void)
{
    char *self = realpath("/proc/self/exe", NULL), *home;

    if (!self) {
        die("cannot tell where this program is: %m");
    }
    for (int up = 0; up < 2 && strchr(self, '/'); up++) {
        *strrchr(self, '/') = '\0';
    }
    home = xasprintf("%s/lib/qnpu", self);
    free(self);
    return home;
}

/* A part of the VM, and what to do when it is missing. */
typedef struct Part {
    const char *make; /* in a checkout: the arguments, up to the part's value */
    const char *installed;
} Part;

static const Part init_part = { "vm", "install qnpu again" };
static const Part qemu_part = {
    "vm QEMU_SERIES=",
    "an installed accel-vm has only QEMU " DEFAULT_QEMU,
};
static const Part kernel_part = {
    "vm KERNEL=",
    "an installed accel-vm has only kernel " DEFAULT_KERNEL
    "; boot another with --kdir and --module",
};
static const Part module_part = {
    "module KDIR=",
    "an installed accel-vm needs --module beside --kdir",
};

/* Returns @path if it is there. */
static char *require(char *path, const char *home, const Part *part,
                     const char *value)
{
    const char *cause;

    if (access(path, R_OK) == 0) {
        return path;
    }
    cause = strerror(errno);
    /* Only a build folder has this file next to lib. */
    if (access(xasprintf("%s/../../build.ninja", home), F_OK) == 0) {
        die("%s: %s; run 'make %s%s'", path, cause, part->make, value);
    }
    die("%s: %s; %s", path, cause, part->installed);
}

/* Returns the folder that has the kernel's modules.order. */
static char *find_kernel(Image *image, const Options *options, const char *home)
{
    char *tree;

    if (options->kernel) {
        image->vmlinux =
            xasprintf("%s/kernel-%s/vmlinux", home, options->kernel);
        require(image->vmlinux, home, &kernel_part, options->kernel);
        tree = xasprintf("%s/kernel-%s/modules", home, options->kernel);
        char *real =
            folders_resolve(require(tree, home, &kernel_part, options->kernel));

        free(tree);
        return real;
    }
    tree = folders_resolve(options->kdir);
    if (!tree) {
        misuse("--kdir %s: no such folder", options->kdir);
    }
    image->vmlinux = xasprintf("%s/vmlinux", tree);
    if (access(image->vmlinux, R_OK) < 0) {
        die("%s: %m; --kdir takes a kernel tree that has been built",
            image->vmlinux);
    }
    return tree;
}

static char *find_driver(const Options *options, const char *home,
                         const char *tree)
{
    if (options->module) {
        return strcmp(options->module, "none") != 0
                   ? xasprintf("%s", options->module)
                   : NULL;
    }
    if (options->kdir) {
        return require(xasprintf("%s/kdir%s/qnpu.ko", home, tree), home,
                       &module_part, tree);
    }
    return require(xasprintf("%s/kernel-%s/qnpu.ko", home, options->kernel),
                   home, &kernel_part, options->kernel);
}

static void prepare_boot(Image *image, const Options *options, const char *home)
{
    static const char *const boot_modules[] = { "virtio_pci", "virtio_console",
                                                "virtiofs" };
    char *init, *tree, *driver, *capacity;
    char hostname[65] = "";
    Initramfs initramfs;

    init = require(xasprintf("%s/init", home), home, &init_part, "");
    tree = find_kernel(image, options, home);
    driver = find_driver(options, home, tree);

    initramfs_begin(&initramfs, init, tree);
    for (size_t i = 0; i < COUNT(boot_modules); i++) {
        initramfs_add_module(&initramfs, boot_modules[i]);
    }
    if (options->kernel) {
        /* The guest then needs an overlay on /lib, to have a mount point. */
        if (access("/lib/modules", F_OK) < 0) {
            initramfs_add_module(&initramfs, "overlay");
        }
        initramfs_set(&initramfs, BOOT_MODULES, tree);
    }
    if (driver) {
        initramfs_add_driver(&initramfs, driver);
    }
    if (options->fail_on_report) {
        initramfs_set(&initramfs, BOOT_STRICT, "");
    }
    gethostname(hostname, sizeof(hostname) - 1);
    initramfs_set(&initramfs, BOOT_HOSTNAME, hostname);
    capacity = xasprintf("%ld", file_server_capacity());
    initramfs_set(&initramfs, BOOT_CAPACITY, capacity);
    folders_plan(options, &initramfs, &image->exports);
    image->input = initramfs_end(&initramfs);

    free(capacity);
    free(driver);
    free(tree);
    free(init);
}

/* The kernel and its modules are in the guest's memory already. */
static void prepare_restore(Image *image, const Options *options)
{
    const Snapshot *snapshot = options->snapshot;
    Buffer error = { 0 };

    image->input = snapshot->fd;
    image->exports = snapshot->exports;
    image->exports.folders = (Words){ 0 };
    for (size_t i = 0; i < snapshot->exports.folders.count; i++) {
        const char *folder = snapshot->exports.folders.items[i];

        if (access(folder, F_OK) < 0) {
            die("the saved VM shares the folder %s: %m", folder);
        }
        words_add(&image->exports.folders, "%s", folder);
    }
    if (!open_files_check(&snapshot->open_files, options->allow_changed,
                          &error)) {
        die("%s", buffer_data(&error));
    }
}

void image_prepare(Image *image, const Options *options)
{
    char *home = find_home();

    *image = (Image){ 0 };
    image->firmware = xasprintf("%s/qemu-%s", home, options->qemu);
    image->qemu = require(xasprintf("%s/qemu-system-x86_64", image->firmware),
                          home, &qemu_part, options->qemu);
    if (options->snapshot) {
        prepare_restore(image, options);
    } else {
        prepare_boot(image, options, home);
    }
    if (image->exports.virtiofs) {
        image->file_server = xasprintf("%s/virtiofsd", home);
        require(image->file_server, home, &init_part, "");
    }
    free(home);
}

void image_free(Image *image)
{
    close_fd(&image->input);
    words_free(&image->exports.folders);
    free(image->file_server);
    free(image->vmlinux);
    free(image->firmware);
    free(image->qemu);
}
