/* SPDX-License-Identifier: MIT */
/* A client's side of a session: the host's proxy for the guest's command. */
#include "client.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/signalfd.h>
#include <sys/stat.h>
#include <unistd.h>

#include "nodes.h"
#include "standard_io.h"

/* A hung guest, or a command stuck in its driver, can still be ended. */
#define TERM_GRACE_MS 10000
#define INTERRUPT_COUNT 3
#define INTERRUPT_WINDOW_MS 2000

typedef struct Client {
    Link *vm;
    Streams streams;
    sigset_t forwarded;
    int signals;
    int64_t deadline;
    int interrupts;
    int64_t first_interrupt;

    int status;       /* the command's, or -1 */
    int final_status; /* the supervisor's, or -1 */
    char *final_text;
} Client;

int client_final_status(const Message *message)
{
    fputs(message_word(message, 1), stderr);
    return message_number(message, 0);
}

void client_expect(Link *vm, MessageType type, Message *message)
{
    while (link_wait(vm, message, NO_DEADLINE)) {
        if (message->type == type) {
            return;
        }
        if (message->type == MSG_LOG) {
            stdio_log(message->data, message->size);
        } else if (message->type == MSG_FINAL_STATUS) {
            int status = client_final_status(message);

            if (!status) {
                die("the VM was stopped");
            }
            _exit(status);
        }
    }
    die("the VM's supervisor has gone");
}

char *client_await_reply(Link *vm)
{
    Message reply;

    client_expect(vm, MSG_REPLY, &reply);
    if (message_number(&reply, 0)) {
        fprintf(stderr, "accel-vm: %s\n", message_word(&reply, 1));
        _exit(EXIT_FAILURE);
    }
    return xasprintf("%s", message_word(&reply, 1));
}

/* A signal that we were told to ignore, as by nohup, stays ignored. */
static void catch_signals(Client *client)
{
    static const int numbers[] = { SIGHUP,  SIGINT,  SIGQUIT, SIGTERM,
                                   SIGUSR1, SIGUSR2, SIGALRM, SIGWINCH };

    sigemptyset(&client->forwarded);
    for (size_t i = 0; i < COUNT(numbers); i++) {
        struct sigaction action;

        sigaction(numbers[i], NULL, &action);
        if (action.sa_handler != SIG_IGN) {
            sigaddset(&client->forwarded, numbers[i]);
        }
    }
    sigprocmask(SIG_BLOCK, &client->forwarded, NULL);
    client->signals = signalfd(-1, &client->forwarded, SFD_NONBLOCK);
    if (client->signals < 0) {
        die("cannot catch signals: %m");
    }
}

static void add_number(Buffer *words, size_t number)
{
    buffer_printf(words, "%zu", number);
    buffer_add_word(words, "");
}

static void add_window(Buffer *words)
{
    struct winsize window = stdio_window();

    add_number(words, window.ws_row);
    add_number(words, window.ws_col);
}

static void send_words(Link *vm, MessageType type, Buffer *words)
{
    link_send(vm, &(Message){ .type = type,
                              .size = words->size,
                              .data = buffer_data(words) });
    buffer_free(words);
}

static void start(Client *client, char **command)
{
    const char *shell = getenv("SHELL");
    char *directory = getcwd(NULL, 0), modes[4];
    Buffer words = { 0 };
    mode_t mask = umask(0);
    size_t argc = 0;

    umask(mask);
    if (!directory) {
        die("cannot find the working directory: %m");
    }
    while (command[argc]) {
        argc++;
    }
    stdio_modes(modes);
    stdio_attach(&client->streams, modes);
    buffer_add_word(&words, modes);
    buffer_add_word(&words, directory);
    add_number(&words, mask);
    add_window(&words);
    add_number(&words, argc ? argc : 1);
    if (!argc) {
        buffer_add_word(&words, shell && *shell ? shell : "/bin/sh");
    }
    for (size_t i = 0; i < argc; i++) {
        buffer_add_word(&words, command[i]);
    }
    for (char **variable = environ; *variable; variable++) {
        buffer_add_word(&words, *variable);
    }
    send_words(client->vm, MSG_RUN, &words);
    free(directory);
}

static void send_window(Link *vm)
{
    Buffer words = { 0 };

    add_window(&words);
    send_words(vm, MSG_RESIZE, &words);
}

static _Noreturn void give_up(int number)
{
    stdio_restore();
    _exit(STATUS_SIGNAL + number);
}

static bool is_insistent(Client *client)
{
    if (!client->interrupts ||
        now_ms() - client->first_interrupt > INTERRUPT_WINDOW_MS) {
        client->first_interrupt = now_ms();
        client->interrupts = 0;
    }
    return ++client->interrupts == INTERRUPT_COUNT;
}

static void handle_signal(Client *client, int number)
{
    Buffer words = { 0 };

    if (number == SIGWINCH) {
        send_window(client->vm);
        return;
    }
    if (client->status >= 0 || (number == SIGINT && is_insistent(client))) {
        give_up(number);
    }
    if (number == SIGTERM && client->deadline == NO_DEADLINE) {
        client->deadline = now_ms() + TERM_GRACE_MS;
    }
    add_number(&words, number);
    send_words(client->vm, MSG_SIGNAL, &words);
}

static void handle_message(Client *client, const Message *message)
{
    if (message->type == MSG_LOG) {
        stdio_log(message->data, message->size);
    } else if (message->type == MSG_EXITED) {
        client->status = message_number(message, 0) & 0xff;
    } else if (message->type == MSG_FINAL_STATUS && client->final_status < 0) {
        client->final_status = message_number(message, 0);
        client->final_text = xasprintf("%s", message_word(message, 1));
    } else {
        streams_handle(&client->streams, message);
    }
}

/* Returns when the command or the VM has ended, and all output is written. */
static void relay(Client *client)
{
    Poller poller = { 0 };

    for (;;) {
        struct signalfd_siginfo info;
        Message message;
        bool gone;

        link_read(client->vm, &poller);
        while (link_next(client->vm, &message)) {
            handle_message(client, &message);
        }
        while (poller_ready(&poller, client->signals) &&
               read(client->signals, &info, sizeof(info)) > 0) {
            handle_signal(client, (int)info.ssi_signo);
        }
        gone = client->final_status >= 0 || client->vm->fd < 0;
        if (gone) {
            streams_drain(&client->streams);
        }
        streams_pump(&client->streams, &poller);
        if ((gone || client->status >= 0) &&
            !streams_receiving(&client->streams)) {
            break;
        }
        if (now_ms() >= client->deadline) {
            give_up(SIGTERM);
        }
        poller_reset(&poller);
        poller_add(&poller, client->signals, POLLIN);
        link_watch(client->vm, &poller);
        streams_watch(&client->streams, &poller);
        poller_wait(&poller, client->deadline);
    }
    poller_free(&poller);
}

static void open_client(Client *client, Link *vm)
{
    *client = (Client){
        .vm = vm, .deadline = NO_DEADLINE, .status = -1, .final_status = -1
    };
    catch_signals(client);
    streams_init(&client->streams, vm, 0);
}

/* Relays for the command until it ends. Returns our exit status. */
static int follow(Client *client)
{
    Link *vm = client->vm;
    Message message;
    bool complete;

    relay(client);

    /* Flush the output before the terminal leaves raw mode. */
    if (!isatty(STDOUT_FILENO)) {
        sigprocmask(SIG_UNBLOCK, &client->forwarded, NULL);
    }
    complete = stdio_finish();
    stdio_restore();
    sigprocmask(SIG_UNBLOCK, &client->forwarded, NULL);

    if (client->final_status < 0) {
        /* Wait for the other nodes, whose chips may still need this one's. */
        nodes_barrier(BARRIER_FINISHED);
        link_send_words(vm, MSG_FINISH, 0, NULL);
        client_expect(vm, MSG_FINAL_STATUS, &message);
        handle_message(client, &message);
    }
    fputs(client->final_text, stderr);
    free(client->final_text);
    if (client->final_status) {
        return client->final_status;
    }
    if (client->status < 0) {
        die("the VM was stopped");
    }
    if (client->status && stdio_saw_read_only()) {
        fputs("accel-vm: most of the host's files are read-only in the guest; "
              "start it with --share DIR to write a folder, or with --scratch "
              "DIR to throw its changes away\n",
              stderr);
    }
    return complete ? client->status : STATUS_FAILED;
}

int client_run(Link *vm, char **command)
{
    Message ready;
    Client client;

    client_expect(vm, MSG_READY, &ready);
    nodes_barrier(BARRIER_BOOTED);
    open_client(&client, vm);
    start(&client, command);
    return follow(&client);
}

int client_attach(Link *vm, long number)
{
    Buffer words = { 0 };
    Message ready;
    Client client;
    char *modes;

    client_expect(vm, MSG_READY, &ready);
    add_number(&words, number);
    send_words(vm, MSG_ATTACH, &words);
    modes = client_await_reply(vm);
    open_client(&client, vm);
    stdio_attach(&client.streams, modes);
    streams_rejoin(&client.streams);
    if (stdio_window().ws_row) {
        send_window(vm);
    }
    free(modes);
    return follow(&client);
}
