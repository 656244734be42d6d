/* SPDX-License-Identifier: MIT */
/* Finding the files that a guest is made of, and deciding what it mounts. */
#include "image.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "../common/protocol.h"
#include "initramfs.h"
#include "snapshot.h"

/* Our files are in lib/qnpu, beside the bin that this program is in. */
static char *find_home(void)
{
    char *self = realpath("/proc/self/exe", NULL), *home;

    if (!self) {
        die("cannot tell where this program is: %m");
    }
    for (int up = 0; up < 2 && strchr(self, '/'); up++) {
        *strrchr(self, '/') = '\0';
    }
    home = format("%s/lib/qnpu", self);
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
    /* Only make's own folder has its objects beside lib. */
    if (access(format("%s/../../obj/tools/vm", home), F_OK) == 0) {
        die("%s: %s; run 'make %s%s'", path, cause, part->make, value);
    }
    die("%s: %s; %s", path, cause, part->installed);
}

/* Returns NULL unless the path names a folder. */
static char *real_folder(const char *path)
{
    char *real = path ? realpath(path, NULL) : NULL;
    struct stat status;

    if (real && (stat(real, &status) < 0 || !S_ISDIR(status.st_mode))) {
        free(real);
        return NULL;
    }
    return real;
}

static bool is_within(const char *path, const char *folder)
{
    return starts_with(path, folder) &&
           (path[strlen(folder)] == '/' || !path[strlen(folder)]);
}

/* A mount on one of these would hide what the guest needs of its own. */
static bool can_mount_on(const char *path)
{
    return strcmp(path, "/") != 0 && strcmp(path, "/run") != 0 &&
           !is_within(path, "/proc") && !is_within(path, "/sys") &&
           (!is_within(path, "/dev") || is_within(path, "/dev/shm"));
}

static void add_folder(Words *folders, const char *path)
{
    char *real = real_folder(path);

    if (real && can_mount_on(real) && !words_contain(folders, real)) {
        words_add(folders, "%s", real);
    }
    free(real);
}

static char *find_cache(void)
{
    const char *cache = getenv("QNPU_CACHE"), *xdg = getenv("XDG_CACHE_HOME");
    const char *home = getenv("HOME");
    char *path, *real;

    if (cache && *cache) {
        return real_folder(cache);
    }
    path = xdg && *xdg ? format("%s/qnpu", xdg)
                       : format("%s/.cache/qnpu", home ? home : "");
    real = real_folder(path);
    free(path);
    return real;
}

/* Sorting puts a folder before those inside it, as mounting needs. */
static void plan_scratch(Initramfs *initramfs)
{
    Words folders = { 0 };

    add_folder(&folders, "/tmp");
    add_folder(&folders, "/var/tmp");
    add_folder(&folders, getenv("TMPDIR"));
    add_folder(&folders, getenv("HOME"));
    words_sort(&folders);
    for (size_t i = 0; i < folders.count; i++) {
        initramfs_set(initramfs, BOOT_SCRATCH, folders.items[i]);
    }
    words_free(&folders);
}

static void plan_shares(Initramfs *initramfs, Words *shares, const Words *extra)
{
    char *cache = find_cache(), *here = realpath(".", NULL);

    if (!here) {
        die("cannot find the working directory: %m");
    }
    add_folder(shares, here);
    for (size_t i = 0; i < extra->count; i++) {
        char *real = real_folder(extra->items[i]);

        if (!real || !can_mount_on(real)) {
            misuse("--share %s: %s", extra->items[i],
                   real ? "the guest has its own" : "no such folder");
        }
        add_folder(shares, real);
        free(real);
    }
    if (cache && words_contain(shares, cache)) {
        free(cache);
        cache = NULL;
    }
    add_folder(shares, cache);
    words_sort(shares);
    for (size_t i = 0; i < shares->count; i++) {
        bool cached = cache && strcmp(shares->items[i], cache) == 0;

        initramfs_set(initramfs, cached ? BOOT_CACHE : BOOT_SHARE,
                      shares->items[i]);
    }
    free(cache);
    free(here);
}

/* Returns the folder that has the kernel's modules.order. */
static char *find_kernel(Image *image, const Options *options, const char *home)
{
    char *tree;

    if (options->kernel) {
        image->vmlinux = format("%s/kernel-%s/vmlinux", home, options->kernel);
        require(image->vmlinux, home, &kernel_part, options->kernel);
        tree = format("%s/kernel-%s/modules", home, options->kernel);
        char *real =
            real_folder(require(tree, home, &kernel_part, options->kernel));

        free(tree);
        return real;
    }
    tree = real_folder(options->kdir);
    if (!tree) {
        misuse("--kdir %s: no such folder", options->kdir);
    }
    image->vmlinux = format("%s/vmlinux", tree);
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
                   ? format("%s", options->module)
                   : NULL;
    }
    if (options->kdir) {
        return require(format("%s/kdir%s/qnpu.ko", home, tree), home,
                       &module_part, tree);
    }
    return require(format("%s/kernel-%s/qnpu.ko", home, options->kernel), home,
                   &kernel_part, options->kernel);
}

static void prepare_boot(Image *image, const Options *options, const char *home)
{
    static const char *const boot_modules[] = {
        "virtio_pci", "virtio_console", "9pnet_virtio", "9p", "overlay",
    };
    char *init, *tree, *driver;
    char hostname[65] = "";
    Initramfs initramfs;

    init = require(format("%s/init", home), home, &init_part, "");
    tree = find_kernel(image, options, home);
    driver = find_driver(options, home, tree);

    initramfs_begin(&initramfs, init, tree);
    for (size_t i = 0; i < ARRAY_SIZE(boot_modules); i++) {
        initramfs_add_module(&initramfs, boot_modules[i]);
    }
    if (options->kernel) {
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
    plan_scratch(&initramfs);
    plan_shares(&initramfs, &image->shares, &options->shares);
    image->input = initramfs_end(&initramfs);

    free(driver);
    free(tree);
    free(init);
}

/* The kernel and its modules are in the guest's memory already. */
static void prepare_restore(Image *image, const Snapshot *snapshot)
{
    image->input = snapshot->fd;
    for (size_t i = 0; i < snapshot->shares.count; i++) {
        const char *share = snapshot->shares.items[i];

        if (access(share, F_OK) < 0) {
            die("the saved VM shares the folder %s: %m", share);
        }
        words_add(&image->shares, "%s", share);
    }
}

void image_prepare(Image *image, const Options *options)
{
    char *home = find_home();

    *image = (Image){ 0 };
    image->firmware = format("%s/qemu-%s", home, options->qemu);
    image->qemu = require(format("%s/qemu-system-x86_64", image->firmware),
                          home, &qemu_part, options->qemu);
    if (options->snapshot) {
        prepare_restore(image, options->snapshot);
    } else {
        prepare_boot(image, options, home);
    }
    free(home);
}

void image_free(Image *image)
{
    close_fd(&image->input);
    words_free(&image->shares);
    free(image->vmlinux);
    free(image->firmware);
    free(image->qemu);
}
