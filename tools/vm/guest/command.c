/* SPDX-License-Identifier: MIT */
/* Starting the user's command as if the host had started it. */
#include <errno.h>
#include <fcntl.h>
#include <pty.h>
#include <signal.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/resource.h>
#include <sys/select.h>
#include <sys/stat.h>
#include <unistd.h>

#include "guest.h"

static int duplicate(int fd)
{
    int copy = fcntl(fd, F_DUPFD_CLOEXEC, 0);

    if (copy < 0) {
        die("cannot duplicate a descriptor in the guest: %m");
    }
    return copy;
}

/* Returns the slave side. */
static int open_terminal(Command *command, Streams *streams, bool has_input)
{
    struct termios settings;
    int slave;

    if (openpty(&command->terminal, &slave, NULL, NULL, NULL) < 0) {
        die("cannot open a terminal in the guest: %m");
    }
    tcgetattr(slave, &settings);
    settings.c_iflag |= IUTF8;
    if (has_input) {
        streams_receive_to(streams, STDIN_FILENO, duplicate(command->terminal));
    } else {
        /* The host's terminal is not raw here, and does its own translation. */
        settings.c_oflag &= ~OPOST;
    }
    tcsetattr(slave, TCSANOW, &settings);
    streams_send_from(streams, STREAM_TERMINAL, duplicate(command->terminal));
    return slave;
}

/* Returns the command's end of the pipe. */
static int open_pipe(Streams *streams, int fd)
{
    int ends[2];

    if (pipe(ends) < 0) {
        die("cannot make a pipe in the guest: %m");
    }
    if (fd == STDIN_FILENO) {
        streams_receive_to(streams, fd, ends[1]);
        return ends[0];
    }
    streams_send_from(streams, fd, ends[0]);
    return ends[1];
}

static _Noreturn void execute(const Message *run, const int files[3],
                              int terminal)
{
    const char *directory = message_word(run, RUN_DIRECTORY);
    size_t argc = message_number(run, RUN_ARGC);
    Words words = { 0 }, arguments = { 0 };
    sigset_t none;
    int error;

    setsid();
    if (terminal >= 0) {
        ioctl(terminal, TIOCSCTTY, 0);
    }
    for (int fd = 0; fd < 3; fd++) {
        if (files[fd] >= 0) {
            dup2(files[fd], fd);
        } else {
            close(fd);
        }
    }
    close_others(NULL, 0);
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){ FD_SETSIZE, MAX_FILES });
    signal(SIGPIPE, SIG_DFL);
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    umask(message_number(run, RUN_UMASK));
    if (chdir(directory) < 0) {
        die("cannot enter %s in the guest: %m", directory);
    }

    words_split(&words, run->data, run->size);
    if (!argc || words.count < RUN_ARGV + argc) {
        die("the guest got no command");
    }
    for (size_t i = 0; i < argc; i++) {
        words_add(&arguments, "%s", words.items[RUN_ARGV + i]);
    }
    environ = words.items + RUN_ARGV + argc;
    execvp(arguments.items[0], arguments.items);
    error = errno;

    char *text = xasprintf("accel-vm: '%s': %m\n", arguments.items[0]);

    write_all(STDERR_FILENO, text, strlen(text));
    _exit(error == ENOENT ? STATUS_NOT_FOUND : STATUS_CANNOT_RUN);
}

void command_start(Command *command, Streams *streams, const Message *run)
{
    const char *modes = message_word(run, RUN_MODES);
    int files[3] = { -1, -1, -1 }, slave = -1;

    if (strchr(modes, FILE_TERMINAL)) {
        slave = open_terminal(command, streams, modes[0] == FILE_TERMINAL);
        command_resize(command, message_number(run, RUN_ROWS),
                       message_number(run, RUN_COLUMNS));
    }
    for (int fd = 0; fd < 3 && modes[fd]; fd++) {
        if (modes[fd] == FILE_PIPE) {
            files[fd] = open_pipe(streams, fd);
        } else if (modes[fd] == FILE_TERMINAL) {
            files[fd] = duplicate(slave);
        } else if (modes[fd] == FILE_AS_STDOUT) {
            files[fd] = duplicate(files[STDOUT_FILENO]);
        }
    }
    command->pid = fork();
    if (command->pid < 0) {
        die("cannot start a process in the guest: %m");
    }
    if (command->pid == 0) {
        /* With no input, a read of /dev/tty must fail rather than hang. */
        execute(run, files, modes[0] == FILE_TERMINAL ? slave : -1);
    }
    for (int fd = 0; fd < 3; fd++) {
        close_fd(&files[fd]);
    }
    close_fd(&slave);
}

void command_signal(const Command *command, int number)
{
    /* These usually come from a terminal, which signals the process group. */
    bool group = number == SIGINT || number == SIGQUIT || number == SIGHUP ||
                 number == SIGKILL;

    /* A child that has only just been forked leads no group yet. */
    if (command->pid && (!group || kill(-command->pid, number) < 0)) {
        kill(command->pid, number);
    }
}

void command_resize(const Command *command, int rows, int columns)
{
    struct winsize size = { .ws_row = rows, .ws_col = columns };

    if (command->terminal >= 0) {
        ioctl(command->terminal, TIOCSWINSZ, &size);
    }
}
