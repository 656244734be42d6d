/* SPDX-License-Identifier: MIT */
/*
 * Tells whether an injected fault has fired. The public API cannot, so on the
 * sim backend this reads the chip's own count.
 */
#include "faults.h"

#include <libgen.h>
#include <limits.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "backend/sim.h"
#include "chip/core/internal.h"
#include "runtime/device.h"

const char *ask_vm(unsigned device, const char *const *words)
{
    static char output[16384];
    char self[PATH_MAX] = "", program[PATH_MAX], option[32];
    char *argv[8] = { program, (char *)words[0], option };
    posix_spawn_file_actions_t actions;
    size_t size = 0;
    int ends[2], status;
    pid_t child;

    assert_true(readlink("/proc/self/exe", self, sizeof(self) - 1) > 0);
    snprintf(program, sizeof(program), "%s/../bin/accel-vm", dirname(self));
    snprintf(option, sizeof(option), "--device=%u", device);
    for (size_t i = 1; words[i]; i++) {
        argv[2 + i] = (char *)words[i];
    }
    assert_int_equal(pipe(ends), 0);
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, ends[1], STDOUT_FILENO);
    assert_int_equal(
        posix_spawn(&child, program, &actions, NULL, argv, environ), 0);
    posix_spawn_file_actions_destroy(&actions);
    close(ends[1]);
    for (ssize_t got;
         (got = read(ends[0], output + size, sizeof(output) - 1 - size)) > 0;) {
        size += got;
    }
    output[size] = '\0';
    close(ends[0]);
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_int_equal(status, 0);
    return output;
}

static uint64_t fired_in_vm(unsigned device, const char *fault)
{
    const char *list = ASK_VM(device, "inject", "--list", "--json"), *at;
    char quoted[64];

    snprintf(quoted, sizeof(quoted), "\"%s\"", fault);
    at = strstr(list, quoted);
    assert_non_null(at);
    at = strstr(memrchr(list, '{', at - list), "\"fired\":");
    assert_non_null(at);
    return strtoull(strchr(at, ':') + 1, NULL, 10);
}

static uint64_t fired_in_sim(struct qnpu_chip *chip, const char *fault)
{
#define NAME(id, name, description) name,
    static const char *const names[] = { QNPU_FAULTS(NAME) };
    size_t index = 0;
    uint64_t fired;

    while (strcmp(names[index], fault) != 0) {
        index++;
        assert_true(index < COUNT(names));
    }
    pthread_mutex_lock(&chip->lock);
    fired = chip->faults.slots[index].fired;
    pthread_mutex_unlock(&chip->lock);
    return fired;
}

uint64_t times_fired(struct accel_device *device, const char *text)
{
    char fault[32];

    assert_int_equal(sscanf(text, "%31[^,]", fault), 1);
    if (backend_is_sim()) {
        return fired_in_sim(((struct sim_file *)device->backend)->sim->chip,
                            fault);
    }
    return fired_in_vm(device->index, fault);
}
