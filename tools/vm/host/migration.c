/* SPDX-License-Identifier: MIT */
/* Makes QEMU save a VM, or resume one that it has loaded. */
#include "migration.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "open_files.h"
#include "qemu.h"

#define FREEZE_TIMEOUT_S 60
#define POLL_MS 2
#define STREAM_NAME "snapshot"
/* QEMU's default limit is meant for a shared network. */
#define BANDWIDTH ((json_int_t)1 << 40)

/* Takes over the arguments. */
static bool order(const Qmp *qmp, const char *command, json_t *arguments,
                  Buffer *error)
{
    json_t *result = qmp_call(qmp, command, arguments, error);
    bool done = result;

    json_decref(result);
    return done;
}

static bool has_status(const json_t *answer, const char *status)
{
    const char *text = json_string_value(json_object_get(answer, "status"));

    return text && strcmp(text, status) == 0;
}

/* A monitor that is busy loading may not answer for a long time. */
void migration_resume(const Qmp *qmp)
{
    Buffer ignored = { 0 };

    for (bool running = false; !running; sleep_ms(POLL_MS)) {
        json_t *state = qmp_call(qmp, "query-status", json_object(), &ignored);

        running = state && !has_status(state, "inmigrate") &&
                  order(qmp, "cont", json_object(), &ignored);
        json_decref(state);
        buffer_free(&ignored);
    }
}

static bool await_freeze(Link *supervisor, Buffer *error)
{
    int64_t deadline = now_ms() + FREEZE_TIMEOUT_S * 1000L;
    Message message;

    while (link_wait(supervisor, &message, deadline)) {
        if (message.type == MSG_REPLY) {
            return true;
        }
    }
    buffer_printf(error, "the guest has not answered for %d s",
                  FREEZE_TIMEOUT_S);
    return false;
}

/* With 9p it is QEMU that has the files open, in the root and in each share. */
static bool learn_open_files(const Qmp *qmp, const FileServers *servers,
                             Snapshot *snapshot, Buffer *error)
{
    bool can = true;

    if (snapshot->exports.virtiofs) {
        return open_files_list(servers, &snapshot->open_files, error);
    }
    for (size_t i = 0; can && i <= snapshot->exports.folders.count; i++) {
        json_t *answer = qmp_get(qmp, json_sprintf(QEMU_SESSION_PATH "%zu", i),
                                 "can-save", error);

        can = answer;
        json_decref(answer);
    }
    return can;
}

static bool learn_machine(const Qmp *qmp, Snapshot *snapshot, int slots,
                          Buffer *error)
{
    json_t *type = qmp_get(qmp, json_string("/machine"), "type", error);
    const char *name = json_string_value(type);

    if (name) {
        snapshot->machine =
            xasprintf("%.*s", (int)(strlen(name) - strlen("-machine")), name);
    }
    json_decref(type);
    for (int slot = 0; slot < slots; slot++) {
        snapshot->plugged |= (long)qmp_is_plugged(qmp, slot) << slot;
    }
    return snapshot->machine;
}

/* Returns the descriptor that QEMU's stream comes from, or -1. */
static int start_migration(const Qmp *qmp, Buffer *error)
{
    int ends[2];

    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0) {
        buffer_printf(error, "cannot make a socket: %m");
        return -1;
    }
    if (!order(qmp, "migrate-set-parameters",
               json_pack("{s:I}", "max-bandwidth", BANDWIDTH), error) ||
        !qmp_give_fd(qmp, STREAM_NAME, ends[1], error) ||
        !order(qmp, "migrate", json_pack("{s:s}", "uri", "fd:" STREAM_NAME),
               error)) {
        close_fd(&ends[0]);
    }
    close(ends[1]);
    return ends[0];
}

static bool copy_stream(int fd, SnapshotWriter *writer, Buffer *error)
{
    static char chunk[256 << 10];
    ssize_t size;

    while ((size = recv(fd, chunk, sizeof(chunk), MSG_WAITALL)) > 0) {
        if (!snapshot_append(writer, chunk, size, error)) {
            return false;
        }
    }
    if (size < 0) {
        buffer_printf(error, "cannot read QEMU's stream: %m");
    }
    return size == 0;
}

static bool await_migration(const Qmp *qmp, Buffer *error)
{
    for (;; sleep_ms(POLL_MS)) {
        json_t *state = qmp_call(qmp, "query-migrate", json_object(), error);
        bool completed = has_status(state, "completed");
        bool failed =
            has_status(state, "failed") || has_status(state, "cancelled");
        bool over = !state || completed || failed;
        const char *reason = "it was cancelled";

        if (failed) {
            json_unpack(state, "{s:s}", "error-desc", &reason);
            buffer_printf(error, "QEMU's migration failed: %s", reason);
        }
        json_decref(state);
        if (over) {
            return completed;
        }
    }
}

static bool migrate(const Qmp *qmp, SnapshotWriter *writer, Buffer *error)
{
    int fd = start_migration(qmp, error);
    Buffer consequence = { 0 };
    bool copied, completed;

    if (fd < 0) {
        return false;
    }
    copied = copy_stream(fd, writer, error);
    /* Closing this aborts the migration if writing the file has failed. */
    close(fd);
    completed = await_migration(qmp, copied ? error : &consequence);
    buffer_free(&consequence);
    return copied && completed;
}

void migration_save(const Message *save, Snapshot *snapshot, int slots,
                    Link *supervisor, const Qmp *qmp,
                    const FileServers *servers)
{
    bool stop = message_number(save, SAVE_STOP), stopped, saved;
    Buffer error = { 0 };
    SnapshotWriter *writer =
        snapshot_create(message_word(save, SAVE_PATH), &error);

    signal(SIGXFSZ, SIG_IGN);
    stopped = writer && await_freeze(supervisor, &error) &&
              order(qmp, "stop", json_object(), &error);
    saved = stopped && learn_open_files(qmp, servers, snapshot, &error) &&
            learn_machine(qmp, snapshot, slots, &error) &&
            snapshot_describe(writer, snapshot, &error) &&
            migrate(qmp, writer, &error);
    /* Unless the VM is to stop, resume it before the file is synced. */
    if (stopped && !stop) {
        migration_resume(qmp);
    }
    saved = saved && snapshot_commit(writer, &error);
    if (stopped && stop && !saved) {
        migration_resume(qmp);
    }
    snapshot_close(writer);
    link_send_status(supervisor, MSG_REPLY, 0, saved ? 0 : EXIT_FAILURE,
                     buffer_data(&error));
    link_flush(supervisor, NO_DEADLINE);
    buffer_free(&error);
}
