/* SPDX-License-Identifier: MIT */
/* The guest's file systems. */
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "guest.h"

/* The new root, and a view of the host's files with nothing mounted over it. */
#define ROOT "/new"
#define HOST "/host"
#define READ_AHEAD_KIB "512"

static void make_directories(const char *path)
{
    char *copy = xasprintf("%s/", path);

    for (char *slash = copy; (slash = strchr(slash + 1, '/'));) {
        *slash = '\0';
        mkdir(copy, 0755);
        *slash = '/';
    }
    free(copy);
}

static bool try_mount(const char *source, const char *target, const char *type,
                      unsigned long flags, const char *options)
{
    if (access(target, F_OK) < 0) {
        make_directories(target);
    }
    return mount(source, target, type, flags, options) == 0;
}

static void must_mount(const char *source, const char *target, const char *type,
                       unsigned long flags, const char *options)
{
    if (!try_mount(source, target, type, flags, options)) {
        die("cannot mount %s on %s in the guest: %m%s", type ? type : source,
            starts_with(target, ROOT "/") ? target + strlen(ROOT) : target,
            errno == ENODEV ? "; the kernel needs the options in "
                              "qnpu's tools/vm/guest.config"
                            : "");
    }
}

static void must_link(const char *target, const char *path)
{
    if (symlink(target, path) < 0) {
        die("cannot make the link %s in the guest: %m", path);
    }
}

void mount_early(void)
{
    must_mount("dev", "/dev", "devtmpfs", MS_NOSUID, NULL);
    must_mount("proc", "/proc", "proc", 0, NULL);
    must_mount("sys", "/sys", "sysfs", 0, NULL);
}

static void mount_kernel_files(void)
{
    must_mount("/dev", ROOT "/dev", NULL, MS_MOVE, NULL);
    must_mount("/proc", ROOT "/proc", NULL, MS_MOVE, NULL);
    must_mount("/sys", ROOT "/sys", NULL, MS_BIND, NULL);
    must_mount("pts", ROOT "/dev/pts", "devpts", 0, "gid=5,mode=620");
    must_mount("shm", ROOT "/dev/shm", "tmpfs", 0, NULL);
    must_mount("run", ROOT "/run", "tmpfs", 0, "mode=755");
    make_directories(ROOT GUEST_DIRECTORY);
    must_link("/proc/self/fd", ROOT "/dev/fd");
    must_link("/proc/self/fd/0", ROOT "/dev/stdin");
    must_link("/proc/self/fd/1", ROOT "/dev/stdout");
    must_link("/proc/self/fd/2", ROOT "/dev/stderr");

    /* The user's own kernel may do without these. */
    try_mount("debug", ROOT "/sys/kernel/debug", "debugfs", 0, NULL);
    try_mount("trace", ROOT "/sys/kernel/tracing", "tracefs", 0, NULL);
    try_mount("cgroup", ROOT "/sys/fs/cgroup", "cgroup2", 0, NULL);
}

/* The host's files show through, and changes stay in the guest's memory. */
static void mount_scratch(const char *path)
{
    static int count;
    char *stage = xasprintf("/scratch%d", count++);
    char *source = xasprintf(HOST "%s", path),
         *target = xasprintf(ROOT "%s", path);
    struct stat status;

    /* Staging keeps the path's commas and colons out of the options. */
    must_mount("scratch", stage, "tmpfs", 0, NULL);
    if (chdir(stage) < 0 || stat(source, &status) < 0 ||
        mkdir("work", 0700) < 0 || mkdir("upper", 0700) < 0 ||
        chown("upper", status.st_uid, status.st_gid) < 0 ||
        chmod("upper", status.st_mode) < 0) {
        die("cannot prepare %s in the guest: %m", path);
    }
    must_mount(source, "lower", NULL, MS_BIND, NULL);
    must_mount("scratch", target, "overlay", 0,
               "lowerdir=lower,upperdir=upper,workdir=work");
    free(stage);
    free(source);
    free(target);
}

/* With the default of 128 KiB, reading a model takes too many requests. */
static void mount_export(const char *tag, const char *target,
                         unsigned long flags)
{
    struct stat status;
    char *path;

    must_mount(tag, target, "virtiofs", flags, NULL);
    if (stat(target, &status) < 0) {
        die("cannot reach the host's files at %s: %m", target);
    }
    path = xasprintf("/sys/class/bdi/0:%u/read_ahead_kb", minor(status.st_dev));
    write_file(path, READ_AHEAD_KIB);
    free(path);
}

static void mount_share(const char *path, const char *served)
{
    static int count;
    char *tag = xasprintf("share%d", count++),
         *target = xasprintf(ROOT "%s", path);
    char *stage = xasprintf("/%s", tag);
    char *part = xasprintf("%s%s", stage, path + strlen(served));

    if (strcmp(path, served) == 0) {
        mount_export(tag, target, 0);
    } else {
        mount_export(tag, stage, 0);
        must_mount(part, target, NULL, MS_BIND, NULL);
    }
    free(tag);
    free(target);
    free(stage);
    free(part);
}

static void mount_read_only(const char *path)
{
    char *source = xasprintf(HOST "%s", path),
         *target = xasprintf(ROOT "%s", path);

    must_mount(source, target, NULL, MS_BIND, NULL);
    free(source);
    free(target);
}

/* The root is read-only, and may have no /lib/modules to mount on. */
static void mount_modules(const char *path)
{
    char *source = xasprintf(HOST "%s", path), *target;
    struct utsname kernel;

    if (access(ROOT "/lib/modules", F_OK) < 0) {
        make_directories("/extra/modules");
        must_mount("lib", ROOT "/lib", "overlay", MS_RDONLY,
                   "lowerdir=/extra:" HOST "/lib");
    }
    must_mount("modules", ROOT "/lib/modules", "tmpfs", 0, "mode=755");
    uname(&kernel);
    target = xasprintf(ROOT "/lib/modules/%s", kernel.release);
    must_mount(source, target, NULL, MS_BIND, NULL);
    free(source);
    free(target);
}

/* Both insmod and modprobe are to load the very module that we booted with. */
static void expose_driver(const char *file)
{
    char *source = xasprintf("/%s", file), *installed;
    struct utsname kernel;

    close(creat(ROOT GUEST_DRIVER, 0644));
    must_mount(source, ROOT GUEST_DRIVER, NULL, MS_BIND, NULL);
    uname(&kernel);
    installed =
        xasprintf(ROOT "/lib/modules/%s/updates/%s", kernel.release, file);
    if (access(installed, F_OK) == 0) {
        must_mount(source, installed, NULL, MS_BIND, NULL);
    }
    free(source);
    free(installed);
}

void mount_root(const Words *config)
{
    const char *served = "";

    mount_export("root", HOST, MS_RDONLY);
    must_mount(HOST, ROOT, NULL, MS_BIND, NULL);
    mount_kernel_files();

    for (size_t i = 0; i + 1 < config->count; i += 2) {
        const char *key = config->items[i], *value = config->items[i + 1];

        if (strcmp(key, BOOT_MODULES) == 0) {
            mount_modules(value);
        } else if (strcmp(key, BOOT_DRIVER) == 0) {
            expose_driver(value);
        } else if (strcmp(key, BOOT_SCRATCH) == 0) {
            mount_scratch(value);
        } else if (strcmp(key, BOOT_SHARE) == 0) {
            mount_share(value, served);
        } else if (strcmp(key, BOOT_SERVED) == 0) {
            served = value;
        } else if (strcmp(key, BOOT_READ_ONLY) == 0) {
            mount_read_only(value);
        }
    }
    if (chdir(ROOT) < 0 || mount(".", "/", NULL, MS_MOVE, NULL) < 0 ||
        chroot(".") < 0) {
        die("cannot enter the host's root: %m");
    }
}
