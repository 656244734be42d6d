/* SPDX-License-Identifier: MIT */
/* What the supervisor's files share. */
#ifndef VM_SUPERVISOR_STATE_H
#define VM_SUPERVISOR_STATE_H

#include <sys/queue.h>

#include "../console.h"
#include "../qemu.h"
#include "../qmp.h"
#include "../snapshot.h"

#define MAX_PEERS 512
/* A client that obeys flow control never has this much queued for it. */
#define MAX_BACKLOG (16 << 20)

typedef enum State {
    BOOTING,
    RUNNING,
    STOPPING,
    ENDED,
} State;

/* A client, or a child that serves one request or one forwarded connection. */
typedef struct Peer {
    LIST_ENTRY(Peer) entry;
    uint32_t session;
    Link link;
    pid_t child;
    uint32_t asker;    /* the session that the child's reply is for */
    ConsoleMark since; /* where its kernel reports begin */
} Peer;

typedef struct Supervisor {
    const Options *options;
    const Image *image;
    Qemu qemu;
    Qmp qmp;
    Link agent;
    Console console;
    int listener;
    int forwards[MAX_FORWARDS];

    LIST_HEAD(, Peer) peers;
    int peer_count;
    uint32_t sessions;
    Peer *owner;   /* who started the VM, while still connected */
    bool detached; /* it stays, even when ENDED, until it is stopped */

    Commands commands;
    /* The child that saves or restores; the agent's channel is held for it. */
    Peer *migrator;
    bool ends_when_saved;
    State state;
    int64_t deadline;
    char *module; /* the one whose init the booting guest is in, or NULL */
    bool module_is_late;
    int status; /* how it ended, and why */
    Buffer cause;
} Supervisor;

/* peer.c */

Peer *peer_find(Supervisor *vm, uint32_t session);
Peer *peer_add(Supervisor *vm, int fd);
/*
 * Returns the new peer in the parent. In the child it opens the link and
 * returns NULL.
 */
Peer *peer_fork(Supervisor *vm, Link *link, int connection);
void peer_remove(Supervisor *vm, Peer *peer);
void peer_reply(Supervisor *vm, uint32_t session, int status, const char *text);

/* life.c */

/* Sets the state, and the time that the guest has to leave it. */
void life_enter(Supervisor *vm, State state);
/* The guest's own clock starts at a whole second, and stops with the VM. */
void life_send_clock(Supervisor *vm);
void life_await_module(Supervisor *vm, const char *name);
void life_finish_boot(Supervisor *vm);
void life_miss_deadline(Supervisor *vm);
/* Returns false once the descriptor has nothing more for now. */
bool life_read_log(Supervisor *vm, int *fd);
void life_drain_logs(Supervisor *vm);
void life_send_final_status(Supervisor *vm, Peer *peer);
/* Stops QEMU, and sends MSG_FINAL_STATUS to every peer. */
void life_end(Supervisor *vm, int status, const char *cause);
void life_explain_lost_agent(Supervisor *vm);
/* Ends the VM if the server has exited, since the guest would hang. */
void life_read_file_server(Supervisor *vm, FileServer *server);
/* Asks the guest to shut down. @peer gets all kernel reports since boot. */
void life_shut_down(Supervisor *vm, Peer *peer);

/* dispatch.c */

/* The agent is frozen, and this must be the first message that it sees. */
void dispatch_restore(Supervisor *vm, const Snapshot *snapshot);
void dispatch_from_peer(Supervisor *vm, Peer *peer, Message *message);
/* The guest is not trusted: it may answer its sessions, and make requests. */
void dispatch_from_agent(Supervisor *vm, const Message *message);

#endif
