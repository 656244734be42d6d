/* SPDX-License-Identifier: MIT */
/*
 * The process that owns a VM: it runs QEMU, reads the console, and relays
 * between clients and the guest's agent. It never blocks on any of them.
 */
#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "../address_space.h"
#include "../forward.h"
#include "../registry.h"
#include "state.h"
#include "supervisor.h"

#define FLUSH_TIMEOUT_MS 10000
#define MAX_LOG_BACKLOG (1 << 20)

static void accept_client(Supervisor *vm)
{
    int fd = registry_accept(vm->listener);
    Peer *peer;

    if (fd < 0) {
        return;
    }
    life_drain_logs(vm);
    peer = peer_add(vm, fd);
    if (vm->state == RUNNING) {
        link_send_words(&peer->link, MSG_READY, 0, NULL);
    } else if (vm->state == ENDED) {
        life_send_final_status(vm, peer);
    }
}

static void accept_connection(Supervisor *vm, int index)
{
    int fd = accept4(vm->forwards[index], NULL, NULL, SOCK_CLOEXEC);
    Link link;

    if (fd >= 0 && !peer_fork(vm, &link, fd)) {
        forward_serve(fd, vm->options->forwards[index].guest_port, &link);
        _exit(0);
    }
    close_fd(&fd);
}

static void watch(Supervisor *vm, Poller *poller)
{
    Peer *peer;

    poller_reset(poller);
    link_watch(&vm->agent, poller);
    LIST_FOREACH(peer, &vm->peers, entry)
    {
        link_watch(&peer->link, poller);
    }
    if (!vm->owner || vm->owner->link.out.size < MAX_LOG_BACKLOG) {
        poller_add(poller, vm->qemu.console, POLLIN);
        poller_add(poller, vm->qemu.output, POLLIN);
    }
    for (size_t i = 0; i < vm->qemu.servers.count; i++) {
        poller_add(poller, vm->qemu.servers.each[i].output, POLLIN);
    }
    poller_add(poller, vm->listener, POLLIN);
    for (int i = 0; i < vm->options->forward_count; i++) {
        if (vm->state == RUNNING && vm->peer_count < MAX_PEERS) {
            poller_add(poller, vm->forwards[i], POLLIN);
        }
    }
}

static void serve_guest(Supervisor *vm, const Poller *poller)
{
    Message message;

    if (poller_ready(poller, vm->qemu.console)) {
        life_read_log(vm, &vm->qemu.console);
    }
    if (poller_ready(poller, vm->qemu.output)) {
        life_read_log(vm, &vm->qemu.output);
    }
    link_read(&vm->agent, poller);
    while (link_next(&vm->agent, &message)) {
        dispatch_from_agent(vm, &message);
    }
    for (size_t i = 0; i < vm->qemu.servers.count; i++) {
        if (poller_ready(poller, vm->qemu.servers.each[i].output)) {
            life_read_file_server(vm, &vm->qemu.servers.each[i]);
        }
    }
    if (vm->agent.out.size > MAX_BACKLOG * 16L) {
        life_end(vm, STATUS_FAILED,
                 "the guest has stopped reading its channel");
    } else if (vm->agent.fd < 0 && vm->state != ENDED) {
        life_explain_lost_agent(vm);
    } else if (now_ms() >= vm->deadline) {
        life_miss_deadline(vm);
    }
}

static void serve_peers(Supervisor *vm, const Poller *poller)
{
    Message message;

    for (Peer *next, *peer = LIST_FIRST(&vm->peers); peer; peer = next) {
        next = LIST_NEXT(peer, entry);
        link_read(&peer->link, poller);
        while (link_next(&peer->link, &message)) {
            dispatch_from_peer(vm, peer, &message);
        }
        if (peer->link.fd < 0) {
            peer_remove(vm, peer);
        }
    }
    if (poller_ready(poller, vm->listener)) {
        accept_client(vm);
    }
    for (int i = 0; i < vm->options->forward_count; i++) {
        if (poller_ready(poller, vm->forwards[i])) {
            accept_connection(vm, i);
        }
    }
}

static _Noreturn void supervise(Supervisor *vm)
{
    Poller poller = { 0 };
    int64_t deadline;

    while (vm->state != ENDED || vm->detached) {
        watch(vm, &poller);
        poller_wait(&poller, vm->deadline);
        serve_guest(vm, &poller);
        serve_peers(vm, &poller);
        if (!vm->owner && !vm->detached && vm->state != ENDED &&
            (vm->state != STOPPING || !vm->peer_count)) {
            life_end(vm, STATUS_FAILED, "the VM's own accel-vm has gone");
        }
    }
    if (vm->owner) {
        link_flush(&vm->owner->link, NO_DEADLINE);
    }
    deadline = now_ms() + FLUSH_TIMEOUT_MS;
    for (Peer *next, *peer = LIST_FIRST(&vm->peers); peer; peer = next) {
        next = LIST_NEXT(peer, entry);
        link_flush(&peer->link, deadline);
        peer_remove(vm, peer);
    }
    _exit(0);
}

/*
 * Closes inherited descriptors, so that readers of our caller's pipes get EOF
 * without waiting for this process.
 */
static void leave_caller(const Supervisor *vm, int owner, int input)
{
    int keep[MAX_FORWARDS + 3] = { owner, input, vm->listener };
    int null = open("/dev/null", O_RDWR);

    /*
     * Both calls keep the terminal's signals away. setsid() is used only if
     * needed, since a new session escapes nice.
     */
    if (vm->options->detach) {
        setsid();
    } else {
        setpgid(0, 0);
    }
    for (int fd = 0; fd < 3; fd++) {
        dup2(null, fd);
    }
    memcpy(keep + 3, vm->forwards, sizeof(vm->forwards));
    close_others(keep, COUNT(keep));
    signal(SIGCHLD, SIG_DFL);
}

pid_t supervisor_start(const Options *options, Link *link)
{
    Image image;
    Supervisor vm = { .options = options, .image = &image, .listener = -1 };
    int ends[2];
    pid_t pid;

    /* Check for the user's mistakes here, where errors still reach stderr. */
    image_prepare(&image, options);
    vm.qemu.kvm = address_space_choose_kvm(options);
    if (options->name) {
        vm.listener = registry_claim(options->name);
    }
    for (int i = 0; i < options->forward_count; i++) {
        vm.forwards[i] = forward_listen(options->forwards[i].host_port);
    }
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0 ||
        (pid = fork()) < 0) {
        die("cannot start a process: %m");
    }
    if (pid == 0) {
        leave_caller(&vm, ends[1], image.input);
        vm.sessions = options->snapshot ? options->snapshot->last_session : 0;
        vm.owner = peer_add(&vm, ends[1]);
        qemu_start(&vm.qemu, options, &image);
        qmp_open(&vm.qmp, vm.qemu.monitor);
        link_open(&vm.agent, vm.qemu.agent);
        life_enter(&vm, BOOTING);
        if (options->snapshot) {
            dispatch_restore(&vm, options->snapshot);
        }
        supervise(&vm);
    }
    close(ends[1]);
    image_free(&image);
    close_fd(&vm.listener);
    for (int i = 0; i < options->forward_count; i++) {
        close(vm.forwards[i]);
    }
    link_open(link, ends[0]);
    return pid;
}
