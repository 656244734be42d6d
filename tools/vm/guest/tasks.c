/* SPDX-License-Identifier: MIT */
/* The guest's side of hotplug and of shutdown. */
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "guest.h"

#define SLOTS "/sys/bus/pci/slots/"
#define LEAK_TEXT_MAX (64 << 10)
/* kmemleak says nothing of an object that is younger than 5 s. */
#define LEAK_AGE_MS 5100
#define UNLOAD_TIMEOUT_MS 20000
#define PLUG_TIMEOUT_MS 60000

bool write_file(const char *path, const char *text)
{
    int fd = open(path, O_WRONLY | O_CLOEXEC);
    bool done = fd >= 0 && write_all(fd, text, strlen(text));

    close_fd(&fd);
    return done;
}

/* Writes the text, and retries while that fails with the given error. */
static bool keep_writing(const char *path, const char *text, int error)
{
    int64_t deadline = now_ms() + PLUG_TIMEOUT_MS;

    while (!write_file(path, text)) {
        if (errno != error || now_ms() > deadline) {
            return false;
        }
        sleep_ms(20);
    }
    return true;
}

/*
 * QEMU removes a device when its slot is switched off. Its own device_del
 * presses the slot's button instead, after which Linux waits 5 s. A slot that
 * is still being switched on gives ENODEV.
 */
static int unplug(const char *slot, Buffer *text)
{
    char *path = xasprintf(SLOTS "%s/power", slot);
    bool done = keep_writing(path, "0", ENODEV);

    if (!done) {
        buffer_printf(text, "the guest cannot switch the slot off: %m");
    }
    free(path);
    return done ? 0 : EXIT_FAILURE;
}

/*
 * Linux switches the slot on by itself. A rescan waits for the lock that it
 * holds until the device's driver has probed.
 */
static int await(const char *slot, Buffer *text)
{
    char *path = xasprintf(SLOTS "%s/address", slot), *rescan;
    Buffer address = { 0 };
    bool done = buffer_read_file(&address, path);

    rescan =
        xasprintf("/sys/bus/pci/devices/%.10s.0/rescan", buffer_data(&address));
    done = done && keep_writing(rescan, "1", ENOENT);
    if (!done) {
        buffer_printf(text, "the guest did not find the device: %m");
    }
    buffer_free(&address);
    free(rescan);
    free(path);
    return done ? 0 : EXIT_FAILURE;
}

/* Killed processes take a moment to let go of the module. */
static bool unload(const char *name, Buffer *text)
{
    int64_t deadline = now_ms() + UNLOAD_TIMEOUT_MS;

    while (syscall(SYS_delete_module, name, O_NONBLOCK) < 0 &&
           errno != ENOENT) {
        if (errno != EWOULDBLOCK || now_ms() > deadline) {
            buffer_printf(text,
                          "the module %s cannot be unloaded, though every "
                          "process has been killed: %m\n",
                          name);
            return false;
        }
        sleep_ms(10);
    }
    return true;
}

static bool check_leaks(Buffer *text)
{
    Buffer leaks = { 0 };
    int64_t scan_at = now_ms() + LEAK_AGE_MS;
    bool scanned, clean;

    if (access(KMEMLEAK, F_OK) < 0) {
        return true;
    }
    /*
     * kmemleak reports an object after two scans find it unreferenced and
     * unchanged.
     */
    scanned = write_file(KMEMLEAK, "scan");
    if (now_ms() < scan_at) {
        sleep_ms(scan_at - now_ms());
    }
    if (!scanned || !write_file(KMEMLEAK, "scan") ||
        !buffer_read_file(&leaks, KMEMLEAK)) {
        buffer_printf(text, "kmemleak cannot scan: %m\n");
        return false;
    }
    clean = !leaks.size;
    if (!clean) {
        buffer_printf(text, "%.*s\nkmemleak found the leaks above\n",
                      LEAK_TEXT_MAX, buffer_data(&leaks));
    }
    buffer_free(&leaks);
    return clean;
}

static int shut_down(const Boot *boot, Buffer *text)
{
    bool clean = true;

    kill(-1, SIGKILL);
    file_cache_flush();
    if (boot->strict) {
        clean = !boot->driver || unload(boot->driver, text);
        clean &= check_leaks(text);
    }
    return clean ? 0 : STATUS_REPORT;
}

int task_run(const Boot *boot, const Message *task, Buffer *text)
{
    const char *verb = message_word(task, 0);

    if (strcmp(verb, "unplug") == 0) {
        return unplug(message_word(task, 1), text);
    }
    if (strcmp(verb, "await") == 0) {
        return await(message_word(task, 1), text);
    }
    return shut_down(boot, text);
}
