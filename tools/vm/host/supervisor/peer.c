/* SPDX-License-Identifier: MIT */
/* The supervisor's clients and children. */
#include <signal.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "../process.h"
#include "state.h"

Peer *peer_find(Supervisor *vm, uint32_t session)
{
    Peer *peer;

    LIST_FOREACH(peer, &vm->peers, entry)
    {
        if (peer->session == session) {
            break;
        }
    }
    return peer;
}

Peer *peer_add(Supervisor *vm, int fd)
{
    Peer *peer = allocated(calloc(1, sizeof(*peer)));

    peer->session = ++vm->sessions;
    if (vm->state != BOOTING) {
        peer->since = console_mark(&vm->console);
    }
    link_open(&peer->link, fd);
    LIST_INSERT_HEAD(&vm->peers, peer, entry);
    vm->peer_count++;
    return peer;
}

Peer *peer_fork(Supervisor *vm, Link *link, int connection)
{
    int ends[2];
    Peer *peer;
    pid_t pid;

    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0) {
        die("cannot make a socket: %m");
    }
    pid = fork_dependent();
    if (pid == 0) {
        int keep[] = { ends[1], connection, vm->qmp.fd, vm->qmp.lock };

        close_others(keep, COUNT(keep));
        link_open(link, ends[1]);
        return NULL;
    }
    close(ends[1]);
    peer = peer_add(vm, ends[0]);
    peer->child = pid;
    return peer;
}

static void end_migration(Supervisor *vm)
{
    vm->migrator = NULL;
    link_release(&vm->agent);
    life_send_clock(vm);
    if (vm->state != ENDED) {
        life_enter(vm, vm->state);
    }
}

void peer_remove(Supervisor *vm, Peer *peer)
{
    commands_remove(&vm->commands, peer->session);
    link_send_words(&vm->agent, MSG_HANGUP, peer->session, NULL);
    if (peer->child) {
        kill(peer->child, SIGKILL);
        waitpid(peer->child, NULL, 0);
    }
    if (peer == vm->owner) {
        vm->owner = NULL;
    }
    if (peer == vm->migrator) {
        end_migration(vm);
    }
    link_close(&peer->link);
    LIST_REMOVE(peer, entry);
    vm->peer_count--;
    free(peer);
}

void peer_reply(Supervisor *vm, uint32_t session, int status, const char *text)
{
    Peer *peer = peer_find(vm, session);

    if (session >= FIRST_GUEST_SESSION) {
        link_send_status(&vm->agent, MSG_REPLY, session, status, text);
    } else if (peer) {
        link_send_status(&peer->link, MSG_REPLY, 0, status, text);
    }
}
