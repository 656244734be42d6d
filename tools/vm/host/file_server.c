/* SPDX-License-Identifier: MIT */
/* The virtiofsd processes, one for each folder that the host serves. */
#include "file_server.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/capability.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <unistd.h>

#include "process.h"

/*
 * virtiofsd raises its descriptor limit to at most the first of these, and
 * reserves the second for itself.
 */
#define MAX_DESCRIPTORS 1000000
#define RESERVED_DESCRIPTORS 610
#define KEPT_OUTPUT 1024

/* Only user attributes pass, since virtiofsd opens a file to read any. */
#define XATTR_MAP ":ok:all:user.:user.::unsupported:client::::bad:server:::"

long file_server_capacity(void)
{
    struct rlimit limit;

    getrlimit(RLIMIT_NOFILE, &limit);
    return (long)(limit.rlim_max < MAX_DESCRIPTORS ? limit.rlim_max
                                                   : MAX_DESCRIPTORS) -
           RESERVED_DESCRIPTORS;
}

/* Maps the guest IDs from @first up to, but not including, @end to @own. */
static void add_squash(Words *args, const char *kind, uint32_t first,
                       uint32_t end, uint32_t own)
{
    if (first < end) {
        words_add(args, "--translate-%s=squash-guest:%u:%u:%u", kind, first,
                  own, end - first);
    }
}

static int compare_groups(const void *a, const void *b)
{
    gid_t first = *(const gid_t *)a, second = *(const gid_t *)b;

    return (first > second) - (first < second);
}

/*
 * The command runs as the guest's root, so the user's files must look like
 * root's, and root's chown must succeed. The user's other groups stay as they
 * are.
 */
static void add_user(Words *args)
{
    int count = getgroups(0, NULL);
    gid_t *groups = allocated(calloc(1, (count + 1) * sizeof(*groups)));
    uint32_t next = 0;

    words_add(args, "--translate-uid=host:%u:0:1", geteuid());
    words_add(args, "--translate-gid=host:%u:0:1", getegid());
    add_squash(args, "uid", 0, UINT32_MAX, geteuid());
    count = getgroups(count, groups);
    qsort(groups, count, sizeof(*groups), compare_groups);
    for (int i = 0; i < count; i++) {
        if (groups[i]) {
            add_squash(args, "gid", next, groups[i], getegid());
            next = groups[i] + 1;
        }
    }
    add_squash(args, "gid", next, UINT32_MAX, getegid());
    free(groups);
}

/*
 * With no cache, each file operation in the guest goes straight to the host. So
 * both can work in a folder at once, and an append is never split.
 */
static _Noreturn void execute(const Image *image, const FileServer *server,
                              int index, int listener)
{
    bool cached = !index || image->exports.cached >> (index - 1) & 1;
    Words args = { 0 };

    words_add(&args, "%s/ld.so", image->file_server);
    words_add(&args, "--library-path");
    words_add(&args, "%s", image->file_server);
    words_add(&args, "%s/virtiofsd", image->file_server);
    words_add(&args, "--fd=%d", listener);
    words_add(&args, "--shared-dir=%s", server->folder);
    words_add(&args, "--cache=%s", cached ? "always" : "never");
    words_add(&args, "--xattrmap=" XATTR_MAP);
    words_add(&args, "--sandbox=none");
    words_add(&args, "--log-level=error");
    /* Each name in a listing would take one of its descriptors. */
    words_add(&args, "--no-readdirplus");
    /* A name that the guest has merely cached may be gone at a restore. */
    words_add(&args, "--migration-on-error=guest-error");
    if (!index) {
        words_add(&args, "--readonly");
    }
    if (!cached) {
        words_add(&args, "--allow-mmap");
    }
    if (geteuid()) {
        add_user(&args);
    } else if (prctl(PR_CAPBSET_READ, CAP_MKNOD) != 1) {
        /* virtiofsd requires CAP_MKNOD, which root lacks in many containers. */
        words_add(&args, "--modcaps=-mknod");
    }
    /* A write past the limit must fail, not end the server. */
    signal(SIGXFSZ, SIG_IGN);
    unsetenv("LD_PRELOAD");
    unsetenv("RUST_LOG");
    close_others(&listener, 1);
    fcntl(listener, F_SETFD, 0);
    execv(args.items[0], args.items);
    die("cannot run %s: %m", args.items[0]);
}

/*
 * virtiofsd serves only the first client of its socket. Anyone may connect to
 * an abstract address, but the backlog is zero. So if our connection succeeds,
 * it is the first.
 */
static int listen_and_connect(int *client)
{
    int listener = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    struct sockaddr_un address = { .sun_family = AF_UNIX };
    struct sockaddr *generic = (struct sockaddr *)&address;
    socklen_t size = sizeof(address);

    *client = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (bind(listener, generic, sizeof(address.sun_family)) < 0 ||
        getsockname(listener, generic, &size) < 0 || listen(listener, 0) < 0 ||
        connect(*client, generic, size) < 0) {
        die("cannot make a socket for virtiofsd: %m");
    }
    return listener;
}

void file_servers_start(FileServers *servers, const Image *image)
{
    const Words *folders = &image->exports.folders;

    servers->count = image->exports.virtiofs ? 1 + folders->count : 0;
    for (size_t i = 0; i < servers->count; i++) {
        FileServer *server = &servers->each[i];
        int listener = listen_and_connect(&server->socket), ends[2];

        if (pipe2(ends, O_CLOEXEC) < 0) {
            die("cannot make a pipe: %m");
        }
        server->folder = i ? folders->items[i - 1] : "/";
        server->output = ends[0];
        set_nonblocking(server->output);
        server->pid = fork_dependent();
        if (!server->pid) {
            dup2(ends[1], STDERR_FILENO);
            execute(image, server, (int)i, listener);
        }
        close(ends[1]);
        close(listener);
    }
}

void file_servers_stop(FileServers *servers)
{
    for (size_t i = 0; i < servers->count; i++) {
        if (servers->each[i].pid) {
            kill(servers->each[i].pid, SIGKILL);
        }
    }
    for (size_t i = 0; i < servers->count; i++) {
        FileServer *server = &servers->each[i];

        if (server->pid) {
            waitpid(server->pid, NULL, 0);
        }
        close_fd(&server->output);
        buffer_free(&server->error);
    }
    servers->count = 0;
}

bool file_server_read(FileServer *server, Buffer *cause)
{
    char chunk[4096];
    ssize_t size = read(server->output, chunk, sizeof(chunk));
    int status = 0;

    if (size > 0) {
        buffer_append(&server->error, chunk, size);
        if (server->error.size > KEPT_OUTPUT) {
            buffer_drop(&server->error, server->error.size - KEPT_OUTPUT);
        }
    }
    if (size > 0 || (size < 0 && errno == EAGAIN)) {
        return true;
    }
    waitpid(server->pid, &status, 0);
    server->pid = 0;
    if (WIFSIGNALED(status)) {
        buffer_printf(cause, "virtiofsd, which serves %s, died: %s",
                      server->folder, strsignal(WTERMSIG(status)));
    } else if (WEXITSTATUS(status)) {
        buffer_printf(cause, "virtiofsd, which serves %s, failed: %s",
                      server->folder, buffer_data(&server->error));
    }
    return false;
}
