/* SPDX-License-Identifier: MIT */
/* The names of running VMs. */
#include "registry.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#define PREFIX "qnpu-vm/%u/"

static int open_socket(const char *name, struct sockaddr_un *address,
                       socklen_t *size)
{
    int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);

    if (fd < 0) {
        die("cannot make a socket: %m");
    }
    *address = (struct sockaddr_un){ .sun_family = AF_UNIX };
    *size = offsetof(struct sockaddr_un, sun_path) + 1 +
            snprintf(address->sun_path + 1, sizeof(address->sun_path) - 1,
                     PREFIX "%s", geteuid(), name);
    return fd;
}

/* An abstract socket has no permissions, so both ends check. */
static int if_same_user(int fd)
{
    struct ucred peer;
    socklen_t size = sizeof(peer);

    if (getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &size) < 0 ||
        peer.uid != geteuid()) {
        close_fd(&fd);
    }
    return fd;
}

int registry_claim(const char *name)
{
    struct sockaddr_un address;
    socklen_t size;
    int fd = open_socket(name, &address, &size);

    if (bind(fd, (struct sockaddr *)&address, size) < 0 ||
        listen(fd, SOMAXCONN) < 0) {
        if (errno == EADDRINUSE) {
            die("there is already a VM named '%s'", name);
        }
        die("cannot register the name '%s': %m", name);
    }
    set_nonblocking(fd);
    return fd;
}

int registry_accept(int listener)
{
    return if_same_user(accept4(listener, NULL, NULL, SOCK_CLOEXEC));
}

int registry_connect(const char *name)
{
    struct sockaddr_un address;
    socklen_t size;
    int fd = open_socket(name, &address, &size);

    if (connect(fd, (struct sockaddr *)&address, size) < 0) {
        close_fd(&fd);
    }
    return if_same_user(fd);
}

void registry_list(Words *names)
{
    char *prefix = xasprintf(" @" PREFIX, geteuid());
    Buffer table = { 0 };
    const char *next;

    if (!buffer_read_file(&table, "/proc/net/unix")) {
        die("cannot read /proc/net/unix: %m");
    }
    for (next = buffer_data(&table); (next = strstr(next, prefix));) {
        char *name;

        next += strlen(prefix);
        name = xasprintf("%.*s", (int)strcspn(next, "\n"), next);
        /* Each connection to a VM is listed under its name as well. */
        if (!words_contain(names, name)) {
            words_add(names, "%s", name);
        }
        free(name);
    }
    buffer_free(&table);
    free(prefix);
}
