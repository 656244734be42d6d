/* SPDX-License-Identifier: MIT */
/* A VM's life cycle: boot, logs, shutdown and the final status. */
#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "state.h"

/*
 * --boot-timeout is divided by these to give the time after which a module's
 * init causes a notice, and the time after which it fails.
 */
#define MODULE_NOTICE_DIVISOR 15
#define MODULE_LIMIT_DIVISOR 3
#define QUIT_TIMEOUT_MS 5000

void life_enter(Supervisor *vm, State state)
{
    bool waits = state != RUNNING && !vm->options->gdb_port;

    vm->state = state;
    vm->deadline =
        waits ? now_ms() + vm->options->boot_timeout_s * 1000L : NO_DEADLINE;
}

void life_await_module(Supervisor *vm, const char *name)
{
    if (!vm->module && !vm->options->gdb_port) {
        vm->module = xasprintf("%.64s", name);
        vm->deadline = now_ms() + vm->options->boot_timeout_s * 1000L /
                                      MODULE_NOTICE_DIVISOR;
    }
}

static void report_late_module(Supervisor *vm)
{
    int limit = vm->options->boot_timeout_s / MODULE_LIMIT_DIVISOR;
    int waited = vm->options->boot_timeout_s / MODULE_NOTICE_DIVISOR;
    char *text;

    if (vm->module_is_late) {
        text =
            xasprintf("the module %s hangs: its init has not returned in %d s",
                      vm->module, limit);
        life_end(vm, STATUS_FAILED, text);
    } else {
        text =
            xasprintf("accel-vm: the init of the module %s has run for %d s; "
                      "waiting up to %d s\n",
                      vm->module, waited, limit);
        if (vm->owner) {
            link_send(&vm->owner->link, &(Message){ .type = MSG_LOG,
                                                    .size = strlen(text),
                                                    .data = text });
        }
        vm->module_is_late = true;
        vm->deadline = now_ms() + (limit - waited) * 1000L;
    }
    free(text);
}

void life_miss_deadline(Supervisor *vm)
{
    if (vm->state == BOOTING && vm->module) {
        report_late_module(vm);
    } else {
        life_end(vm, STATUS_FAILED,
                 vm->state == BOOTING
                     ? "the guest took too long to boot; see --boot-timeout"
                     : "the guest took too long to shut down");
    }
}

void life_send_clock(Supervisor *vm)
{
    char seconds[24], nanoseconds[24];
    struct timespec now;

    clock_gettime(CLOCK_REALTIME, &now);
    snprintf(seconds, sizeof(seconds), "%lld", (long long)now.tv_sec);
    snprintf(nanoseconds, sizeof(nanoseconds), "%ld", now.tv_nsec);
    link_send_words(&vm->agent, MSG_CLOCK, 0, seconds, nanoseconds, NULL);
}

void life_finish_boot(Supervisor *vm)
{
    Peer *peer;

    life_send_clock(vm);
    life_enter(vm, RUNNING);
    vm->detached = vm->options->detach;
    LIST_FOREACH(peer, &vm->peers, entry)
    {
        link_send_words(&peer->link, MSG_READY, 0, NULL);
    }
}

bool life_read_log(Supervisor *vm, int *fd)
{
    bool is_console = fd == &vm->qemu.console;
    char chunk[16384];
    ssize_t size = read(*fd, chunk, sizeof(chunk));

    if (size <= 0) {
        if (size == 0 || errno != EAGAIN) {
            close_fd(fd);
        }
        return false;
    }
    if (is_console) {
        console_feed(&vm->console, chunk, size);
    }
    if (vm->owner && (!is_console || vm->options->console)) {
        link_send(&vm->owner->link,
                  &(Message){ .type = MSG_LOG, .size = size, .data = chunk });
    }
    return true;
}

void life_drain_logs(Supervisor *vm)
{
    /* Enough reads to drain a socket, but bounded in case of a flood. */
    for (int i = 0; i < 64 && life_read_log(vm, &vm->qemu.console); i++) {
    }
    for (int i = 0; i < 64 && life_read_log(vm, &vm->qemu.output); i++) {
    }
}

void life_send_final_status(Supervisor *vm, Peer *peer)
{
    int status = vm->status;
    Buffer text = { 0 };

    life_drain_logs(vm);
    if (status == STATUS_PANIC || status == STATUS_FAILED) {
        if (peer != vm->owner || !vm->options->console) {
            buffer_printf(&text, "%s", buffer_data(&vm->console.tail));
        }
    } else if (console_reports(&vm->console, peer->since, &text)) {
        buffer_printf(&text, "accel-vm: the guest's kernel reported a bug\n");
        if (vm->options->fail_on_report) {
            status = STATUS_REPORT;
        }
    }
    buffer_printf(&text, "%s", buffer_data(&vm->cause));
    link_send_status(&peer->link, MSG_FINAL_STATUS, 0, status,
                     buffer_data(&text));
    buffer_free(&text);
}

/* Asks QEMU to quit, so that it flushes its traces. Returns its wait status. */
static int stop_qemu(Supervisor *vm)
{
    int64_t deadline = now_ms() + QUIT_TIMEOUT_MS;
    int status = 0;

    qmp_post(&vm->qmp, "quit");
    while (waitpid(vm->qemu.pid, &status, WNOHANG) == 0) {
        if (now_ms() > deadline) {
            kill(vm->qemu.pid, SIGKILL);
        }
        life_drain_logs(vm);
        sleep_ms(2);
    }
    life_drain_logs(vm);
    link_close(&vm->agent);
    file_servers_stop(&vm->qemu.servers);
    return status;
}

/* Call this once QEMU is gone and the cause is set. */
static void announce_end(Supervisor *vm, int status)
{
    Peer *peer;

    vm->state = ENDED;
    vm->status = status;
    vm->deadline = NO_DEADLINE;
    for (int i = 0; i < vm->options->forward_count; i++) {
        close_fd(&vm->forwards[i]);
    }
    if (!vm->detached) {
        close_fd(&vm->listener);
    }
    LIST_FOREACH(peer, &vm->peers, entry)
    {
        life_send_final_status(vm, peer);
    }
}

void life_end(Supervisor *vm, int status, const char *cause)
{
    if (*cause) {
        buffer_printf(&vm->cause, "%s%s%s",
                      status == STATUS_REPORT ? "" : "accel-vm: ", cause,
                      ends_with(cause, "\n") ? "" : "\n");
    }
    stop_qemu(vm);
    announce_end(vm, status);
}

void life_explain_lost_agent(Supervisor *vm)
{
    int status = stop_qemu(vm);

    buffer_printf(&vm->cause, "accel-vm: ");
    if (vm->console.panicked) {
        buffer_printf(&vm->cause, "the guest's kernel panicked\n");
    } else if (WIFSIGNALED(status)) {
        buffer_printf(&vm->cause, "QEMU died: %s\n",
                      strsignal(WTERMSIG(status)));
    } else if (WEXITSTATUS(status)) {
        buffer_printf(&vm->cause, "QEMU %s, with status %d\n",
                      vm->state != BOOTING    ? "failed"
                      : vm->options->snapshot ? "did not restore the VM"
                                              : "did not start the VM",
                      WEXITSTATUS(status));
    } else {
        buffer_printf(&vm->cause, "the guest switched off or rebooted%s\n",
                      vm->state == BOOTING ? " before it was ready" : "");
    }
    announce_end(vm, vm->console.panicked ? STATUS_PANIC : STATUS_FAILED);
}

void life_read_file_server(Supervisor *vm, FileServer *server)
{
    Buffer cause = { 0 };

    if (file_server_read(server, &cause)) {
        return;
    }
    if (cause.size) {
        life_end(vm, STATUS_FAILED, buffer_data(&cause));
    } else {
        life_explain_lost_agent(vm);
    }
    buffer_free(&cause);
}

void life_shut_down(Supervisor *vm, Peer *peer)
{
    vm->detached = false;
    peer->since = (ConsoleMark){ 0 };
    if (vm->state == RUNNING) {
        link_send_words(&vm->agent, MSG_TASK, 0, "shutdown", NULL);
        life_enter(vm, STOPPING);
    } else if (vm->state == BOOTING) {
        life_end(vm, 0, "");
    } else if (vm->state == ENDED) {
        announce_end(vm, vm->status);
    }
}
