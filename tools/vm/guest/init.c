/* SPDX-License-Identifier: MIT */
/* The guest's first process: from the initramfs to a running agent. */
#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <net/if.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/reboot.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "guest.h"

#define PORT_TIMEOUT_MS 30000
#define STACK_DELAY_MS 4000

static Link host = { .fd = -1 };

static void report_failure(const char *message)
{
    if (getpid() == 1 && host.fd >= 0) {
        link_send_words(&host, MSG_FAILED, 0, message, NULL);
        link_flush(&host, NO_DEADLINE);
        for (;;) {
            pause();
        }
    }
    fprintf(stderr, "accel-vm: %s\n", message);
    if (getpid() == 1) {
        reboot(RB_AUTOBOOT);
    }
}

/*
 * The port appears, and is then connected, some time after its driver probes.
 */
static void open_port(void)
{
    int64_t deadline = now_ms() + PORT_TIMEOUT_MS;
    struct pollfd port = { .fd = -1, .events = POLLOUT };

    while (poll(&port, 1, 0) != 1 || port.revents != POLLOUT) {
        glob_t found;

        if (now_ms() > deadline) {
            die("found no virtio-serial port; the kernel needs the options "
                "in qnpu's tools/vm/guest.config");
        }
        if (port.fd < 0 && glob("/dev/vport*p1", 0, NULL, &found) == 0) {
            port.fd = open(found.gl_pathv[0], O_RDWR | O_CLOEXEC);
            globfree(&found);
        }
        sleep_ms(1);
    }
    link_open(&host, port.fd);
}

/* As modprobe does, take NAME.PARAMETER=VALUE from the kernel's arguments. */
static void find_parameters(const char *name, Buffer *parameters)
{
    char *prefix = xasprintf("%s.", name);
    Buffer line = { 0 };
    char *rest;

    if (buffer_read_file(&line, "/proc/cmdline")) {
        for (char *word = strtok_r(line.memory, " \n", &rest); word;
             word = strtok_r(NULL, " \n", &rest)) {
            if (starts_with(word, prefix)) {
                buffer_printf(parameters, "%s ", word + strlen(prefix));
            }
        }
    }
    buffer_free(&line);
    free(prefix);
}

static char *module_name(const char *file)
{
    return xasprintf("%.*s", (int)strcspn(file, "."), file);
}

static void load_module(int initramfs, const char *file)
{
    int fd = openat(initramfs, file, O_RDONLY | O_CLOEXEC);
    char *name = module_name(file);
    Buffer parameters = { 0 };

    find_parameters(name, &parameters);
    if (syscall(SYS_finit_module, fd, buffer_data(&parameters), 0) < 0) {
        die("cannot load the module %s: %m%s", name,
            errno == ENOEXEC || errno == EINVAL || errno == ENOENT
                ? "; was it built for this kernel?"
                : "");
    }
    close(fd);
    buffer_free(&parameters);
    free(name);
}

/* The host shows the console's last lines if it gives up on the module. */
static _Noreturn void log_stack_of_init(void)
{
    Buffer stack = { 0 };

    sleep_ms(STACK_DELAY_MS);
    buffer_printf(&stack, "The module's init is waiting in:\n");
    buffer_read_file(&stack, "/proc/1/stack");
    write_file("/dev/console", buffer_data(&stack));
    _exit(0);
}

/* Returns its name. The module under test may well hang. */
static char *load_driver(int initramfs, const char *file)
{
    char *name = module_name(file);
    pid_t watcher = fork();

    if (watcher == 0) {
        log_stack_of_init();
    }
    link_send_words(&host, MSG_LOADING, 0, name, NULL);
    link_flush(&host, NO_DEADLINE);
    load_module(initramfs, file);
    if (watcher > 0) {
        kill(watcher, SIGKILL);
        waitpid(watcher, NULL, 0);
    }
    return name;
}

static void start_loopback(void)
{
    struct ifreq request = { .ifr_name = "lo", .ifr_flags = IFF_UP };
    int fd = socket(AF_INET, SOCK_DGRAM, 0);

    if (ioctl(fd, SIOCSIFFLAGS, &request) < 0) {
        die("cannot start the loopback interface: %m");
    }
    close(fd);
}

static void read_config(Words *config)
{
    Buffer file = { 0 };

    if (!buffer_read_file(&file, BOOT_CONFIG)) {
        die("cannot read the boot configuration: %m");
    }
    words_split(config, buffer_data(&file), file.size);
    buffer_free(&file);
}

int main(void)
{
    const char *driver = NULL;
    Words config = { 0 };
    Boot boot = { 0 };
    int initramfs;

    if (getpid() != 1) {
        die("this program is the guest's init, and runs only as process 1");
    }
    die_hook = report_failure;
    signal(SIGPIPE, SIG_IGN);
    initramfs = open("/", O_PATH | O_CLOEXEC);
    mount_early();
    read_config(&config);

    for (size_t i = 0; i + 1 < config.count; i += 2) {
        const char *key = config.items[i], *value = config.items[i + 1];

        if (strcmp(key, BOOT_MODULE) == 0) {
            load_module(initramfs, value);
        } else if (strcmp(key, BOOT_DRIVER) == 0) {
            driver = value;
        } else if (strcmp(key, BOOT_STRICT) == 0) {
            boot.strict = true;
        } else if (strcmp(key, BOOT_CAPACITY) == 0) {
            boot.capacity = strtol(value, NULL, 10);
        } else if (strcmp(key, BOOT_HOSTNAME) == 0 &&
                   sethostname(value, strlen(value)) < 0) {
            die("cannot set the host name: %m");
        }
    }
    open_port();
    mount_root(&config);
    start_loopback();
    if (driver) {
        boot.driver = load_driver(initramfs, driver);
    }
    close(initramfs);
    agent_run(&host, &boot);
}
