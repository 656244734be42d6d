/* SPDX-License-Identifier: MIT */
/* accel-device-plugin: offers this node's devices to its kubelet. */
#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include "tools/common/cli.h"
#include "clock.h"
#include "labels.h"
#include "service.h"

#define FOLDER "/var/lib/kubelet/device-plugins"
#define OUR_SOCKET "qnpu.sock"
#define TICK_MS 1000
/* How long a kubelet that has accepted us may take to start watching. */
#define GRACE_MS 30000
#define NODE_CHARACTERS "abcdefghijklmnopqrstuvwxyz0123456789-."

static const CliCommand program = {
    .about = "Offer this node's qnpu devices to its kubelet, as " RESOURCE ".",
    .example = "kubectl apply -f integrations/kubernetes/manifests/plugin.yaml",
};

static volatile sig_atomic_t stopping;
static int listener = -1;
static ino_t our_inode;
static int64_t register_at;

static int new_socket(void)
{
    int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);

    if (fd < 0) {
        fail("cannot make a socket: %m");
    }
    return fd;
}

static ino_t socket_inode(void)
{
    struct stat status;

    return stat(OUR_SOCKET, &status) == 0 ? status.st_ino : 0;
}

static void start_listening(void)
{
    const struct sockaddr_un address = { AF_UNIX, OUR_SOCKET };

    close(listener);
    listener = new_socket();
    unlink(OUR_SOCKET);
    if (bind(listener, (const void *)&address, sizeof(address)) < 0 ||
        listen(listener, SOMAXCONN) < 0) {
        fail("cannot listen on " OUR_SOCKET ": %m");
    }
    our_inode = socket_inode();
}

static void registered(void *opaque, const char *error)
{
    static char last[256];

    if (!error) {
        warning("registered with the kubelet");
    } else if (strcmp(error, last) != 0) {
        warning("cannot register with the kubelet, and will retry: %s", error);
    }
    snprintf(last, sizeof(last), "%s", error ? error : "");
    register_at = error ? 0 : now_ms() + GRACE_MS;
}

/* A restarted kubelet forgets all plugins, and removes their sockets. */
static void stay_registered(Service *service)
{
    const struct sockaddr_un address = { AF_UNIX, "kubelet.sock" };
    bool asking = register_at == INT64_MAX;
    int fd;

    if (asking) {
        return;
    }
    if (!socket_inode()) {
        start_listening();
    } else if (service_is_watched(service)) {
        register_at = 0;
        return;
    } else if (now_ms() < register_at) {
        return;
    }
    fd = new_socket();
    if (connect(fd, (const void *)&address, sizeof(address)) < 0) {
        registered(service, strerror(errno));
        close(fd);
        return;
    }
    register_at = INT64_MAX;
    service_register(service, fd, OUR_SOCKET, registered);
}

static void on_signal(int number)
{
    stopping = 1;
}

static void run(void)
{
    static Inventory inventory;
    static Service service;

    signal(SIGTERM, on_signal);
    signal(SIGINT, on_signal);
    service_init(&service);
    inventory_read(&inventory);
    start_listening();
    while (!stopping) {
        int64_t next = now_ms() + TICK_MS;

        service_update(&service, &inventory);
        labels_update(&inventory);
        stay_registered(&service);
        for (int64_t left; !stopping && (left = next - now_ms()) > 0;) {
            grpc_poll(service.grpc, listener, (int)left);
        }
        inventory_read(&inventory);
    }
    /* During an upgrade, the socket may be our successor's by now. */
    if (socket_inode() == our_inode) {
        unlink(OUR_SOCKET);
    }
    grpc_free(service.grpc);
}

int main(int argc, char **argv)
{
    const char *folder = FOLDER, *node = NULL;
    const CliOption table[] = {
        { "folder", "DIR", "where the kubelet's socket is (" FOLDER ")",
          CLI_TEXT(&folder) },
        { "node", "NAME", "label this node, using the pod's service account",
          CLI_TEXT(&node) },
        { 0 },
    };

    cli_parse(&program, table, argc, argv);
    if (node &&
        (!*node || strlen(node) > 253 || node[strspn(node, NODE_CHARACTERS)])) {
        misuse("'%s' is not the name of a node", node);
    }
    /* Work inside the folder, since its path may be too long for a socket. */
    if (chdir(folder) < 0) {
        fail("cannot enter the kubelet's folder %s: %m", folder);
    }
    if (node) {
        labels_start(node);
    }
    run();
    /*
     * exit() would tear down libraries that the labels' thread may still be
     * using.
     */
    _exit(0);
}
