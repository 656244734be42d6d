/* SPDX-License-Identifier: MIT */
/* The guest around the driver: sysfs, processes, and accel-vm's controls. */
#include "machine.h"

#include <fcntl.h>
#include <glob.h>
#include <libgen.h>
#include <limits.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "ioctls.h"

#define MAX_DEVICES 16
#define MAX_FAULTS 32
#define NOBODY 65534
#define DRIVER "/sys/bus/pci/drivers/qnpu/"
#define BUDGET PARAMETERS "job_budget_ms"

struct options options = { .seconds = 10, .rounds = 3, .seed = 1 };

static char addresses[MAX_DEVICES][16];
static int device_count;
static char device_number[16];
static int default_budget_ms;

/* State that a test's processes share with the suite's main process. */
static struct {
    int64_t deadline;
    bool injected;
    bool disturbed;
    /* The faults that must fire, and their counts before they were injected. */
    struct {
        char name[32];
        uint64_t fired;
    } faults[MAX_FAULTS];
    size_t fault_count;
} * notes;

/* Returns false if nothing matches. */
static bool expand(const char *path, char *out)
{
    const char *mark = strstr(path, "%s");
    glob_t found;

    if (mark) {
        snprintf(out, PATH_MAX, "%.*s%s%s", (int)(mark - path), path,
                 addresses[options.device], mark + 2);
    } else {
        snprintf(out, PATH_MAX, "%s", path);
    }
    if (glob(out, 0, NULL, &found)) {
        return false;
    }
    snprintf(out, PATH_MAX, "%s", found.gl_pathv[0]);
    globfree(&found);
    return true;
}

bool exists(const char *path)
{
    char name[PATH_MAX];

    return expand(path, name);
}

static const char *read_all(int fd, size_t *size)
{
    static _Thread_local char *text;
    static _Thread_local size_t room;
    ssize_t got;

    *size = 0;
    do {
        if (room - *size < 2 * PAGE) {
            room = 2 * room + 4 * PAGE;
            text = realloc(text, room); /* NOLINT: a failure ends the test */
            assert_non_null(text);
        }
        got = read(fd, text + *size, room - *size - 1);
        if (got < 0) {
            failf("read: %m");
        }
        *size += got;
    } while (got);
    text[*size] = 0;
    close(fd);
    return text;
}

const void *read_bytes(const char *path, size_t *size)
{
    char name[PATH_MAX];
    int fd;

    expand(path, name);
    fd = open(name, O_RDONLY);
    if (fd < 0) {
        failf("%s: %m", name);
    }
    return read_all(fd, size);
}

const char *read_text(const char *path)
{
    size_t size;

    return read_bytes(path, &size);
}

int64_t read_number(const char *path)
{
    const char *text = read_text(path);
    char *end;
    int64_t number = strtoll(text, &end, 0);

    if (end == text) {
        failf("%s holds no number but \"%s\"", path, text);
    }
    return number;
}

bool reads(const char *path, const char *word)
{
    const char *text = read_text(path);

    return strcspn(text, "\n") == strlen(word) &&
           !strncmp(text, word, strlen(word));
}

int try_write(const char *path, const char *text)
{
    char name[PATH_MAX];
    int fd, error;

    expand(path, name);
    fd = open(name, O_WRONLY | O_TRUNC);
    if (fd < 0) {
        return errno;
    }
    error = write(fd, text, strlen(text)) < 0 ? errno : 0;
    close(fd);
    return error;
}

void write_text(const char *path, const char *text)
{
    int error = try_write(path, text);

    if (error) {
        failf("writing \"%s\" to %s: %s", text, path, strerror(error));
    }
}

const char *run_program(const char *const *argv)
{
    posix_spawn_file_actions_t actions;
    const char *output;
    int fds[2], status;
    size_t size;
    pid_t pid;

    assert_int_equal(pipe2(fds, O_CLOEXEC), 0);
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, fds[1], STDOUT_FILENO);
    errno = posix_spawnp(&pid, argv[0], &actions, NULL, (char **)argv, environ);
    if (errno) {
        failf("%s: %m", argv[0]);
    }
    posix_spawn_file_actions_destroy(&actions);
    close(fds[1]);
    output = read_all(fds[0], &size);
    assert_int_equal(waitpid(pid, &status, 0), pid);
    if (status) {
        failf("%s %s gave the wait status %#x", argv[0], argv[1], status);
    }
    return output;
}

const char *pci_address(int device)
{
    return addresses[device];
}

int other_device(void)
{
    if (device_count < 2) {
        failf("this test needs a second device: use accel-vm --devices 2");
    }
    return (options.device + 1) % device_count;
}

/*
 * Looks up /dev/accel/accelN each time, because N changes if the old node is
 * still open during a rebind.
 */
int try_open(int device)
{
    char pattern[64], name[PATH_MAX];

    snprintf(pattern, sizeof(pattern), SYSFS "accel/accel*", addresses[device]);
    if (!expand(pattern, name)) {
        return -1;
    }
    snprintf(pattern, sizeof(pattern), "/dev/accel%s", strrchr(name, '/'));
    return open(pattern, O_RDWR | O_CLOEXEC);
}

void set_budget_ms(int ms)
{
    char text[16];

    snprintf(text, sizeof(text), "%d", ms);
    write_text(BUDGET, text);
}

static void expect_to_fire(const char *fault)
{
    char *name = notes->faults[notes->fault_count].name;

    assert_true(notes->fault_count < MAX_FAULTS);
    assert_int_equal(sscanf(fault, "%31[^,]", name), 1);
    for (size_t i = 0; i < notes->fault_count; i++) {
        if (!strcmp(notes->faults[i].name, name)) {
            return;
        }
    }
    notes->faults[notes->fault_count++].fired = times_fired(fault_list(), name);
}

static void assert_faults_fired(void)
{
    const char *list = notes->fault_count ? fault_list() : NULL;

    for (size_t i = 0; i < notes->fault_count; i++) {
        if (times_fired(list, notes->faults[i].name) ==
            notes->faults[i].fired) {
            failf("%s was injected and never fired", notes->faults[i].name);
        }
    }
    notes->fault_count = 0;
}

void inject(const char *format, ...)
{
    char fault[128];
    va_list args;

    va_start(args, format);
    vsnprintf(fault, sizeof(fault), format, args);
    va_end(args);
    notes->injected = true;
    expect_to_fire(fault);
    RUN("accel-vm", "inject", "--device", device_number, fault);
}

void clear_fault(const char *name)
{
    RUN("accel-vm", "inject", "--device", device_number, "--clear", name);
}

const char *fault_list(void)
{
    return RUN("accel-vm", "inject", "--device", device_number, "--list",
               "--json");
}

/* Uses string search, since the 32-bit build has no JSON library. */
uint64_t times_fired(const char *list, const char *name)
{
    const char *at;
    char quoted[64];

    snprintf(quoted, sizeof(quoted), "\"%s\"", name);
    at = strstr(list, quoted);
    assert_non_null(at);
    at = strstr(memrchr(list, '{', at - list), "\"fired\":");
    assert_non_null(at);
    return strtoull(strchr(at, ':') + 1, NULL, 10);
}

void disturb(void)
{
    notes->disturbed = true;
}

void unbind_driver(void)
{
    disturb();
    write_text(SYSFS "driver/unbind", addresses[options.device]);
}

int try_bind_driver(void)
{
    return try_write(DRIVER "bind", addresses[options.device]);
}

void bind_driver(void)
{
    write_text(DRIVER "bind", addresses[options.device]);
}

void unplug(void)
{
    /* Check now, since unplugging the device loses its fault counts. */
    assert_faults_fired();
    disturb();
    RUN("accel-vm", "unplug", "--device", device_number);
    assert_eventually(!exists(SYSFS "vendor"));
}

void plug(void)
{
    RUN("accel-vm", "plug", "--device", device_number);
    assert_eventually(exists(SYSFS "state"));
}

void reset_chip(void)
{
    write_text(DEBUGFS "reset", "1");
}

void reset_function(void)
{
    write_text(SYSFS "reset", "1");
}

pid_t spawn(void)
{
    static const int caught[] = { SIGFPE, SIGILL, SIGSEGV, SIGBUS, SIGSYS };
    pid_t pid;

    fflush(stdout);
    pid = fork();
    assert_true(pid >= 0);
    if (!pid) {
        /* On failure, abort: cmocka would run the next test in this child. */
        setenv("CMOCKA_TEST_ABORT", "1", true);
        for (size_t i = 0; i < ARRAY_SIZE(caught); i++) {
            signal(caught[i], SIG_DFL);
        }
        prctl(PR_SET_PDEATHSIG, SIGKILL);
    }
    return pid;
}

pid_t end_child(void)
{
    _exit(0);
}

void join(pid_t child)
{
    int status;

    assert_int_equal(waitpid(child, &status, 0), child);
    if (status) {
        failf("a child gave the wait status %#x", status);
    }
}

void kill_and_reap(pid_t child)
{
    int status;

    kill(child, SIGKILL);
    assert_int_equal(waitpid(child, &status, 0), child);
    if (!WIFSIGNALED(status) || WTERMSIG(status) != SIGKILL) {
        failf("a child had ended with the wait status %#x", status);
    }
}

void become_nobody(void)
{
    assert_int_equal(setresuid(NOBODY, NOBODY, NOBODY), 0);
}

void *shared_memory(size_t size)
{
    void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE,
                        MAP_SHARED | MAP_ANONYMOUS, -1, 0);

    assert_true(memory != MAP_FAILED);
    return memory;
}

uint32_t random_below(uint64_t *seed, uint32_t limit)
{
    *seed = *seed * 6364136223846793005 + 1442695040888963407;
    return (*seed >> 32) * limit >> 32;
}

void allow_ns(int64_t ns)
{
    notes->deadline += ns;
}

/* Finds the accel-vm that was built beside this program, and modprobe. */
static void extend_path(void)
{
    char self[PATH_MAX] = "", *path;

    assert_true(readlink("/proc/self/exe", self, sizeof(self) - 1) > 0);
    assert_true(asprintf(&path, "%s/../bin:%s:/usr/sbin:/sbin", dirname(self),
                         getenv("PATH") ? getenv("PATH") : "/usr/bin") > 0);
    setenv("PATH", path, true);
    free(path);
}

const char *machine_init(void)
{
    struct rlimit no_core = { 0, 0 };
    glob_t found;

    if (geteuid() || glob(DRIVER "0000:*", 0, NULL, &found)) {
        return "needs root and a bound qnpu device; try 'make test-driver'";
    }
    for (; device_count < MAX_DEVICES && found.gl_pathv[device_count];
         device_count++) {
        snprintf(addresses[device_count], sizeof(addresses[0]), "%s",
                 found.gl_pathv[device_count] + strlen(DRIVER));
    }
    globfree(&found);
    if (options.device >= device_count) {
        return "--device names a device that this machine lacks";
    }
    snprintf(device_number, sizeof(device_number), "%d", options.device);
    default_budget_ms = read_number(BUDGET);
    notes = shared_memory(sizeof(*notes));
    setrlimit(RLIMIT_CORE, &no_core);
    extend_path();
    return NULL;
}

void machine_run(void (*test)(void))
{
    int messages = memfd_create("messages", 0), status = 0;
    struct pollfd ended = { .events = POLLIN };
    size_t size;
    pid_t pid;

    notes->fault_count = 0;
    notes->deadline = now_ns() + 3 * PATIENCE;
    /* A loaded host must not time a healthy job out. */
    set_budget_ms(PATIENCE / MS);
    IN_CHILD(pid) {
        dup2(messages, STDERR_FILENO);
        test();
        assert_faults_fired();
        fflush(stdout);
    }
    ended.fd = syscall(SYS_pidfd_open, pid, 0);
    while (poll(&ended, 1, 1000) < 1 && now_ns() < notes->deadline) {
    }
    close(ended.fd);
    if (!ended.revents) {
        /* It may be stuck in the kernel, where no signal reaches it. */
        kill(pid, SIGKILL);
        failf("the test hangs");
    }
    waitpid(pid, &status, 0);
    if (status) {
        lseek(messages, 0, SEEK_SET);
        failf("%s (wait status %#x)", read_all(messages, &size), status);
    }
    close(messages);
}

static bool hbm_is_free(int device)
{
    struct drm_qnpu_memory_info memory = { .hbm_used = 1 };
    int fd = try_open(device);

    query(fd, DRM_QNPU_QUERY_MEMORY, &memory, sizeof(memory));
    close(fd);
    return !memory.hbm_used;
}

void machine_restore(void)
{
    bool injected = notes->injected, disturbed = notes->disturbed;

    notes->injected = notes->disturbed = false;
    set_budget_ms(default_budget_ms);
    if (disturbed && !exists(SYSFS "vendor")) {
        write_text("/sys/bus/pci/rescan", "1");
    }
    if (disturbed && !exists(SYSFS "vendor")) {
        plug();
    }
    if (injected) {
        clear_fault("all");
    }
    /* A new probe also forgets retired pages. */
    if (disturbed || !exists(SYSFS "state") || reads(SYSFS "state", "wedged")) {
        write_text(SYSFS "driver_override", "\n");
        if (exists(SYSFS "driver")) {
            unbind_driver();
        }
        bind_driver();
    }
    notes->injected = notes->disturbed = false;
    for (int i = 0; i < device_count; i++) {
        assert_eventually(hbm_is_free(i));
    }
}
