/* SPDX-License-Identifier: MIT */
/*
 * The client's descriptors 0 to 2. Other processes share them, so they must
 * stay blocking; a thread copies between each and a pipe of our own.
 */
#include "standard_io.h"

#include <errno.h>
#include <fcntl.h>
#include <locale.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <termios.h>
#include <unistd.h>

/* Ctrl-] this many times in a row ends accel-vm, even if the guest hangs. */
#define ESCAPE_KEY 0x1d
#define ESCAPE_COUNT 3
#define MAX_ERROR_TEXT 256

typedef struct Copier {
    pthread_t thread;
    bool started;
    int outer; /* one of 0 to 2 */
    int inner; /* the pipe */
    int error;
    bool has_errors; /* the command's stderr is in this stream */
    Buffer recent;
    bool saw_read_only;
} Copier;

static Copier copiers[STREAM_COUNT];
static bool closed[3];
static int terminal = -1; /* where the command's terminal is shown */
static bool raw;
static struct termios cooked;
/* How a program reports EROFS, in English and in the user's language. */
static const char *read_only_texts[2];

void stdio_reserve(void)
{
    for (int fd = 0; fd < 3; fd++) {
        closed[fd] = fcntl(fd, F_GETFD) < 0;
        /*
         * It is opened in the wrong direction, so that I/O fails as on a closed
         * descriptor.
         */
        if (closed[fd] && open("/dev/null", fd ? O_RDONLY : O_WRONLY) != fd) {
            die("cannot open /dev/null: %m");
        }
    }
}

static bool in_background(void)
{
    pid_t group = tcgetpgrp(STDIN_FILENO);

    return group >= 0 && group != getpgrp();
}

static void watch_for_escape(const char *keys, size_t size)
{
    static int count;

    for (size_t i = 0; i < size; i++) {
        count = keys[i] == ESCAPE_KEY ? count + 1 : 0;
        if (count == ESCAPE_COUNT) {
            stdio_restore();
            die("ended from the keyboard");
        }
    }
}

static void *copy_in(void *opaque)
{
    Copier *copier = opaque;
    char chunk[65536];

    for (;;) {
        ssize_t size = read(copier->outer, chunk, sizeof(chunk));

        if (size > 0 && raw) {
            watch_for_escape(chunk, size);
        }
        if (size < 0 && errno == EAGAIN) {
            poll(&(struct pollfd){ .fd = copier->outer, .events = POLLIN }, 1,
                 -1);
        } else if (size < 0 && errno == EIO && in_background()) {
            sleep_ms(200);
        } else if (size <= 0 || !write_all(copier->inner, chunk, size)) {
            break;
        }
    }
    close(copier->inner);
    return NULL;
}

/*
 * Match without the first letter, since some programs write it in lower case.
 */
static void watch_for_read_only(Copier *copier, const char *output, size_t size)
{
    Buffer *recent = &copier->recent;

    buffer_append(recent, output, size);
    for (size_t i = 0; i < COUNT(read_only_texts); i++) {
        const char *text = read_only_texts[i] + 1;

        if (memmem(buffer_data(recent), recent->size, text, strlen(text))) {
            copier->saw_read_only = true;
        }
    }
    if (recent->size > MAX_ERROR_TEXT) {
        buffer_drop(recent, recent->size - MAX_ERROR_TEXT);
    }
}

/* After an error the command's own writes fail, with SIGPIPE. */
static void *copy_out(void *opaque)
{
    Copier *copier = opaque;
    char chunk[65536];
    ssize_t size;

    while ((size = read(copier->inner, chunk, sizeof(chunk))) > 0) {
        if (copier->has_errors) {
            watch_for_read_only(copier, chunk, size);
        }
        if (!write_all(copier->outer, chunk, size)) {
            copier->error = errno;
            break;
        }
    }
    close(copier->inner);
    return NULL;
}

static void start_copier(Streams *streams, int index, int outer,
                         bool has_errors)
{
    Copier *copier = &copiers[index];
    bool input = index == STDIN_FILENO;
    int ends[2];

    if (pipe(ends) < 0) {
        die("cannot make a pipe: %m");
    }
    if (input) {
        streams_send_from(streams, index, ends[0]);
    } else {
        streams_receive_to(streams, index, ends[1]);
    }
    *copier = (Copier){ .started = true,
                        .outer = outer,
                        .inner = ends[input],
                        .has_errors = has_errors };
    errno = pthread_create(&copier->thread, NULL, input ? copy_in : copy_out,
                           copier);
    if (errno) {
        die("cannot start a thread: %m");
    }
}

/* After 2>&1, only one pipe for both keeps the order of their lines. */
static bool stderr_is_stdout(void)
{
    struct stat out, err;

    return !closed[STDOUT_FILENO] && fstat(STDOUT_FILENO, &out) == 0 &&
           fstat(STDERR_FILENO, &err) == 0 && out.st_dev == err.st_dev &&
           out.st_ino == err.st_ino;
}

static FileMode mode_of(int fd)
{
    if (closed[fd]) {
        return FILE_CLOSED;
    }
    /* With stdout in a pipe, a pager may be reading the terminal too. */
    if (fd == STDIN_FILENO) {
        return isatty(fd) && isatty(STDOUT_FILENO) && !in_background()
                   ? FILE_TERMINAL
                   : FILE_PIPE;
    }
    if (isatty(fd)) {
        return FILE_TERMINAL;
    }
    return fd == STDERR_FILENO && stderr_is_stdout() ? FILE_AS_STDOUT
                                                     : FILE_PIPE;
}

static void make_raw(void)
{
    struct termios settings;

    raw = tcgetattr(STDIN_FILENO, &cooked) == 0;
    if (raw) {
        settings = cooked;
        cfmakeraw(&settings);
        tcsetattr(STDIN_FILENO, TCSANOW, &settings);
    }
}

void stdio_modes(char modes[4])
{
    for (int fd = 0; fd < 3; fd++) {
        modes[fd] = (char)mode_of(fd);
    }
    modes[3] = '\0';
}

void stdio_attach(Streams *streams, const char *modes)
{
    locale_t language = newlocale(LC_ALL_MASK, "", (locale_t)0);

    read_only_texts[0] = strerror(EROFS);
    read_only_texts[1] =
        language ? strerror_l(EROFS, language) : strerror(EROFS);
    /* A background job must not be stopped for input that it may never use. */
    signal(SIGTTIN, SIG_IGN);
    if (modes[STDIN_FILENO] == FILE_TERMINAL &&
        mode_of(STDIN_FILENO) == FILE_TERMINAL) {
        make_raw();
    }
    for (int fd = 0; fd < 3; fd++) {
        if (modes[fd] == FILE_PIPE || (!fd && modes[fd] == FILE_TERMINAL)) {
            start_copier(streams, fd, fd,
                         fd == STDERR_FILENO ||
                             modes[STDERR_FILENO] == FILE_AS_STDOUT);
        } else if (modes[fd] == FILE_TERMINAL && terminal < 0) {
            terminal = fd;
            start_copier(streams, STREAM_TERMINAL, fd, true);
        }
    }
}

bool stdio_finish(void)
{
    bool complete = true;

    for (int i = STDOUT_FILENO; i < STREAM_COUNT; i++) {
        Copier *copier = &copiers[i];

        if (copier->started) {
            pthread_join(copier->thread, NULL);
        }
        if (copier->error && copier->error != EPIPE) {
            fprintf(stderr, "accel-vm: cannot write the command's output: %s\n",
                    strerror(copier->error));
            complete = false;
        }
    }
    return complete;
}

bool stdio_saw_read_only(void)
{
    for (int i = 0; i < STREAM_COUNT; i++) {
        if (copiers[i].saw_read_only) {
            return true;
        }
    }
    return false;
}

void stdio_restore(void)
{
    if (raw) {
        tcsetattr(STDIN_FILENO, TCSANOW, &cooked);
    }
}

struct winsize stdio_window(void)
{
    struct winsize size = { 0 };

    ioctl(terminal, TIOCGWINSZ, &size);
    return size;
}

void stdio_log(const char *text, size_t size)
{
    struct termios settings;
    const char *end;

    if (tcgetattr(STDERR_FILENO, &settings) == 0 &&
        !(settings.c_oflag & OPOST)) {
        while ((end = memchr(text, '\n', size))) {
            write_all(STDERR_FILENO, text, end - text);
            write_all(STDERR_FILENO, "\r\n", 2);
            size -= end + 1 - text;
            text = end + 1;
        }
    }
    write_all(STDERR_FILENO, text, size);
}
