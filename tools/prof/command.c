/* SPDX-License-Identifier: MIT */
/* Runs a command with ACCEL_PROFILE_DIR set, and collects its records. */
#include "command.h"

#include <dirent.h>
#include <errno.h>
#include <signal.h>
#include <spawn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#define STATUS_NOT_RUN 126
#define STATUS_NOT_FOUND 127
#define STATUS_SIGNAL 128

/*
 * A signal should end the command but not the profiler. The terminal sends its
 * signals to both.
 */
static int wait_for(pid_t child, const sigset_t *signals)
{
    int status = 0;

    while (waitpid(child, &status, WNOHANG) == 0) {
        siginfo_t info;

        if (sigwaitinfo(signals, &info) > 0 && info.si_signo != SIGCHLD &&
            info.si_code != SI_KERNEL) {
            kill(child, info.si_signo);
        }
    }
    return WIFSIGNALED(status) ? STATUS_SIGNAL + WTERMSIG(status)
                               : WEXITSTATUS(status);
}

static int run(char **argv)
{
    posix_spawnattr_t attributes;
    sigset_t signals, usual;
    pid_t child;
    int status;

    sigemptyset(&signals);
    sigaddset(&signals, SIGCHLD);
    sigaddset(&signals, SIGINT);
    sigaddset(&signals, SIGTERM);
    signal(SIGCHLD, SIG_DFL);
    sigprocmask(SIG_BLOCK, &signals, &usual);
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK);
    posix_spawnattr_setsigmask(&attributes, &usual);
    status = posix_spawnp(&child, argv[0], NULL, &attributes, argv, environ);
    posix_spawnattr_destroy(&attributes);
    if (status) {
        warning("cannot run %s: %s", argv[0], strerror(status));
        status = status == ENOENT ? STATUS_NOT_FOUND : STATUS_NOT_RUN;
    } else {
        status = wait_for(child, &signals);
    }
    while (sigtimedwait(&signals, NULL, &(struct timespec){ 0 }) > 0) {
    }
    sigprocmask(SIG_SETMASK, &usual, NULL);
    return status;
}

static int is_visible(const struct dirent *entry)
{
    return entry->d_name[0] != '.';
}

static void gather(const char *folder, Recording *recording)
{
    struct dirent **entries;
    int count = scandir(folder, &entries, is_visible, alphasort);

    if (count < 0) {
        fail("cannot read %s: %s", folder, strerror(errno));
    }
    for (int i = 0; i < count; i++) {
        char *path = path_in(folder, entries[i]->d_name);
        FILE *in = fopen(path, "rb");
        const char *problem =
            in ? recording_add(recording, in) : strerror(errno);

        if (problem) {
            warning("some records of %s are left out: %s", entries[i]->d_name,
                    problem);
        }
        if (in) {
            fclose(in);
        }
        unlink(path);
        free(path);
        free(entries[i]);
    }
    free(entries);
    rmdir(folder);
}

int command_record(char **argv, const char *folder, Recording *recording)
{
    char *pattern = path_in(folder, "records-XXXXXX");
    char *records = mkdtemp(pattern) ? realpath(pattern, NULL) : NULL;
    int status;

    if (!records || setenv("ACCEL_PROFILE_DIR", records, true)) {
        fail("cannot write in %s: %s", folder, strerror(errno));
    }
    status = run(argv);
    gather(records, recording);
    free(records);
    free(pattern);
    return status;
}
