/* SPDX-License-Identifier: MIT */
/* Several VMs whose devices are linked, each run by a process of its own. */
#include "nodes.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/random.h>
#include <sys/wait.h>
#include <unistd.h>

#include "process.h"

/* Each barrier is a pipe, which reads EOF once all have closed their end. */
static int barriers[BARRIER_COUNT][2];
static bool has_peer_nodes;

/* RoCEv2 has a fixed port, so concurrent runs need different addresses. */
static void choose_addresses(Options *options)
{
    uint8_t bytes[2];

    if (getentropy(bytes, sizeof(bytes)) < 0) {
        die("cannot choose the nodes' addresses: %m");
    }
    buffer_printf(&options->addresses, "127.%d.%d.1-%d", 1 + bytes[0] % 254,
                  bytes[1], options->nodes);
}

static void become_node(Options *options, int node)
{
    options->node = node;
    if (options->name) {
        options->name = xasprintf("%s-%d", options->name, node);
    }
    if (node) {
        options->forward_count = 0;
        options->gdb_port = 0;
    }
    /* The nodes share the terminal, so none can make it raw. */
    if (node || isatty(STDIN_FILENO)) {
        int null = open("/dev/null", O_RDONLY);

        dup2(null, STDIN_FILENO);
        close(null);
    }
    has_peer_nodes = true;
}

static int wait_for_nodes(pid_t *pids, int count, const sigset_t *signals)
{
    int result = 0, left = count, status;

    while (left) {
        siginfo_t info;
        int number = sigwaitinfo(signals, &info);

        for (int i = 0; i < count; i++) {
            if (pids[i] && waitpid(pids[i], &status, WNOHANG) > 0) {
                pids[i] = 0;
                left--;
                if (!result) {
                    result = WIFEXITED(status)
                                 ? WEXITSTATUS(status)
                                 : STATUS_SIGNAL + WTERMSIG(status);
                }
            }
            /* Signals from the terminal have already reached the nodes. */
            if (pids[i] && number > 0 && number != SIGCHLD &&
                info.si_code != SI_KERNEL) {
                kill(pids[i], number);
            }
        }
    }
    return result;
}

void nodes_start(Options *options)
{
    static const int numbers[] = { SIGHUP,  SIGINT,  SIGQUIT, SIGTERM,
                                   SIGUSR1, SIGUSR2, SIGALRM, SIGCHLD };
    pid_t pids[MAX_NODES];
    sigset_t signals, before;

    if (options->nodes == 1 || options->node >= 0) {
        options->node += options->node < 0;
        return;
    }
    if (!options->addresses.size) {
        choose_addresses(options);
    }
    for (int i = 0; i < BARRIER_COUNT; i++) {
        if (pipe2(barriers[i], O_CLOEXEC) < 0) {
            die("cannot make a pipe: %m");
        }
    }
    sigemptyset(&signals);
    for (size_t i = 0; i < COUNT(numbers); i++) {
        sigaddset(&signals, numbers[i]);
    }
    signal(SIGCHLD, SIG_DFL);
    sigprocmask(SIG_BLOCK, &signals, &before);
    for (int node = 0; node < options->nodes; node++) {
        pids[node] = fork_dependent();
        if (!pids[node]) {
            sigprocmask(SIG_SETMASK, &before, NULL);
            become_node(options, node);
            return;
        }
    }
    for (int i = 0; i < BARRIER_COUNT; i++) {
        close(barriers[i][1]);
    }
    exit(wait_for_nodes(pids, options->nodes, &signals));
}

void nodes_barrier(Barrier barrier)
{
    char byte;

    if (has_peer_nodes) {
        close_fd(&barriers[barrier][1]);
        while (read(barriers[barrier][0], &byte, 1) < 0 && errno == EINTR) {
        }
    }
}

void nodes_send_run(Link *agent, const Message *run, const Options *options)
{
    size_t environment = RUN_ARGV + (size_t)message_number(run, RUN_ARGC);
    Message ranked = *run;
    Buffer text = { 0 };
    Words words = { 0 };

    if (!options->ranked) {
        link_send(agent, run);
        return;
    }
    words_split(&words, run->data, run->size);
    for (size_t i = 0; i < words.count; i++) {
        if (i < environment ||
            (!starts_with(words.items[i], "ACCEL_RANK=") &&
             !starts_with(words.items[i], "ACCEL_WORLD_SIZE="))) {
            buffer_add_word(&text, words.items[i]);
        }
    }
    buffer_printf(&text, "ACCEL_RANK=%d", options->node);
    buffer_add_word(&text, "");
    buffer_printf(&text, "ACCEL_WORLD_SIZE=%d", options->nodes);
    buffer_add_word(&text, "");
    ranked.data = buffer_data(&text);
    ranked.size = text.size;
    link_send(agent, &ranked);
    buffer_free(&text);
    words_free(&words);
}
