/* SPDX-License-Identifier: MIT */
/* Processes that do not outlive the one that started them. */
#include "process.h"

#include <signal.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "../common/util.h"

pid_t fork_dependent(void)
{
    pid_t parent = getpid(), pid = fork();

    if (pid < 0) {
        die("cannot start a process: %m");
    }
    if (pid == 0) {
        if (prctl(PR_SET_PDEATHSIG, SIGKILL) < 0 || getppid() != parent) {
            _exit(STATUS_FAILED);
        }
    }
    return pid;
}
