/* SPDX-License-Identifier: MIT */
/* What the supervisor does with each message from a peer or from the agent. */
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "../address_space.h"
#include "../migration.h"
#include "../nodes.h"
#include "../request.h"
#include "state.h"

/* Why no request can be served now, or NULL. */
static const char *reason_to_refuse(const Supervisor *vm)
{
    if (vm->state != RUNNING) {
        return "the VM is not running";
    }
    if (vm->migrator) {
        return "the VM is being saved";
    }
    return vm->peer_count >= MAX_PEERS ? "the VM has too many requests at once"
                                       : NULL;
}

static void start_request(Supervisor *vm, const Message *message)
{
    const char *refusal = reason_to_refuse(vm);
    Link link;
    Peer *peer;

    if (refusal) {
        peer_reply(vm, message->session, EXIT_FAILURE, refusal);
        return;
    }
    peer = peer_fork(vm, &link, -1);
    if (!peer) {
        request_serve(message, &link, &vm->qmp, vm->options);
        _exit(0);
    }
    peer->asker = message->session;
}

static const char *find_obstacle_to_saving(const Supervisor *vm)
{
    const Peer *peer;

    if (!vm->options->migratable) {
        return "the VM was not started with --migratable";
    }
    if (reason_to_refuse(vm)) {
        return reason_to_refuse(vm);
    }
    if (!vm->detached &&
        !(vm->owner && commands_find(&vm->commands, vm->owner->session))) {
        return "the VM's command has not started yet";
    }
    LIST_FOREACH(peer, &vm->peers, entry)
    {
        if (peer->asker) {
            return "the VM is busy with inject, plug or unplug";
        }
    }
    return NULL;
}

static void start_save(Supervisor *vm, const Message *message)
{
    const char *refusal = find_obstacle_to_saving(vm);
    Link link;

    if (refusal) {
        peer_reply(vm, message->session, EXIT_FAILURE, refusal);
        return;
    }
    life_drain_logs(vm);
    vm->migrator = peer_fork(vm, &link, -1);
    if (!vm->migrator) {
        Snapshot snapshot = {
            .exports = vm->image->exports,
            .window_gib = address_space_window(vm->options),
            .hole_gib = address_space_hole(vm->options),
            .commands = vm->commands,
            .own_session = vm->detached ? 0 : vm->owner->session,
            .last_session = vm->sessions,
            .reports = xasprintf("%s", buffer_data(&vm->console.reports)),
        };

        options_save(vm->options, vm->qemu.kvm, &snapshot.options);
        migration_save(message, &snapshot, vm->options->slots, &link, &vm->qmp,
                       &vm->qemu.servers);
        _exit(0);
    }
    vm->migrator->asker = message->session;
    vm->ends_when_saved = message_number(message, SAVE_STOP);
    link_send_words(&vm->agent, MSG_FREEZE, vm->migrator->session, NULL);
    link_hold(&vm->agent);
}

void dispatch_restore(Supervisor *vm, const Snapshot *snapshot)
{
    Buffer sessions = { 0 };
    Link link;

    vm->commands = snapshot->commands;
    if (snapshot->reports) {
        console_feed(&vm->console, snapshot->reports,
                     strlen(snapshot->reports));
    }
    for (size_t i = 0; i < vm->commands.count; i++) {
        buffer_printf(&sessions, "%u", vm->commands.items[i].session);
        buffer_add_word(&sessions, "");
    }
    link_hold(&vm->agent);
    link_send(&vm->agent, &(Message){ .type = MSG_RESTORED,
                                      .size = sessions.size,
                                      .data = buffer_data(&sessions) });
    buffer_free(&sessions);
    /* No deadline: the time to load grows with the snapshot's size. */
    vm->deadline = NO_DEADLINE;
    vm->migrator = peer_fork(vm, &link, -1);
    if (!vm->migrator) {
        migration_resume(&vm->qmp);
        _exit(0);
    }
}

/* The client takes the command's session in place of its own. */
static void attach(Supervisor *vm, Peer *peer, const Message *message)
{
    Buffer error = { 0 };
    GuestCommand *command =
        commands_choose(&vm->commands, message_number(message, 0), &error);

    peer_reply(vm, peer->session, command ? 0 : EXIT_FAILURE,
               command ? command->modes : buffer_data(&error));
    buffer_free(&error);
    if (command) {
        command->waiting = false;
        peer->session = command->session;
        link_send_words(&vm->agent, MSG_ATTACH, peer->session, NULL);
    }
}

static void pass_reply(Supervisor *vm, Peer *child, const Message *reply)
{
    int status = message_number(reply, 0);

    peer_reply(vm, child->asker, status, message_word(reply, 1));
    if (child == vm->migrator && vm->ends_when_saved && !status &&
        vm->state != ENDED) {
        vm->detached = false;
        life_end(vm, 0, "the VM has been saved");
    }
    /* Close the finished child, so that it cannot block the next request. */
    link_close(&child->link);
}

static void describe(Supervisor *vm, Peer *peer)
{
    static const char *const states[] = { "booting", "running", "stopping",
                                          "ended" };
    const Options *options = vm->options;
    json_t *description = json_pack(
        "{s:s?, s:s, s:o, s:i, s:i, s:s, s:i, s:I}", "name", options->name,
        "state", states[vm->state], "qemu_pid",
        vm->state == ENDED ? json_null() : json_integer(vm->qemu.pid),
        "devices", options->devices, "slots", options->slots, "kernel",
        options->kernel ? options->kernel : "kdir", "cpus", options->cpus,
        "memory_bytes", (json_int_t)options->memory_mib << 20);
    char *text = json_dumps(description, 0);

    peer_reply(vm, peer->session, 0, text);
    free(text);
    json_decref(description);
}

void dispatch_from_peer(Supervisor *vm, Peer *peer, Message *message)
{
    message->session = peer->session;
    switch (message->type) {
    case MSG_REQUEST:
        start_request(vm, message);
        break;
    case MSG_REPLY:
        pass_reply(vm, peer, message);
        break;
    case MSG_SAVE:
        start_save(vm, message);
        break;
    case MSG_ATTACH:
        attach(vm, peer, message);
        break;
    case MSG_RUN:
        commands_add(&vm->commands, peer->session,
                     message_word(message, RUN_MODES),
                     message_word(message, RUN_ARGV));
        nodes_send_run(&vm->agent, message, vm->options);
        break;
    case MSG_DESCRIBE:
        describe(vm, peer);
        break;
    case MSG_FINISH:
        if (peer == vm->owner) {
            life_shut_down(vm, peer);
        } else if (vm->state == RUNNING) {
            life_send_final_status(vm, peer);
        }
        break;
    case MSG_SHUTDOWN:
        life_shut_down(vm, peer);
        break;
    default:
        link_send(&vm->agent, message);
    }
}

void dispatch_from_agent(Supervisor *vm, const Message *message)
{
    Peer *peer = peer_find(vm, message->session);
    MessageType type = message->type;

    if (type == MSG_READY && vm->state == BOOTING) {
        life_finish_boot(vm);
    } else if (type == MSG_LOADING && vm->state == BOOTING) {
        life_await_module(vm, message_word(message, 0));
    } else if (type == MSG_FAILED) {
        life_end(vm, STATUS_FAILED, message_word(message, 0));
    } else if (type == MSG_REQUEST && message->session >= FIRST_GUEST_SESSION) {
        start_request(vm, message);
    } else if (type == MSG_REPLY && !message->session &&
               vm->state == STOPPING) {
        life_end(vm, message_number(message, 0) ? STATUS_REPORT : 0,
                 message_word(message, 1));
    } else if (peer &&
               (type <= MSG_STOP || type == MSG_EXITED || type == MSG_REPLY)) {
        link_send(&peer->link, message);
        if (peer->link.out.size > MAX_BACKLOG) {
            link_close(&peer->link);
        }
    }
}
