/* SPDX-License-Identifier: MIT */
/* The descriptors that one turn of an event loop waits for. */
#include "poller.h"

#include <errno.h>
#include <stdlib.h>

#include "util.h"

void poller_reset(Poller *poller)
{
    poller->count = 0;
}

void poller_add(Poller *poller, int fd, short events)
{
    if (fd < 0) {
        return;
    }
    if (poller->count == poller->capacity) {
        poller->capacity = poller->capacity * 2 + 8;
        poller->fds = allocated(
            reallocarray(poller->fds, poller->capacity, sizeof(*poller->fds)));
    }
    poller->fds[poller->count++] =
        (struct pollfd){ .fd = fd, .events = events };
}

void poller_wait(Poller *poller, int64_t deadline)
{
    int timeout = -1;

    if (deadline != NO_DEADLINE) {
        int64_t left = deadline - now_ms();

        timeout = left > 0 ? (int)left : 0;
    }
    if (poll(poller->fds, poller->count, timeout) < 0 && errno != EINTR) {
        die("poll failed: %m");
    }
}

bool poller_ready(const Poller *poller, int fd)
{
    for (size_t i = 0; i < poller->count; i++) {
        if (poller->fds[i].fd == fd) {
            return poller->fds[i].revents;
        }
    }
    return false;
}

void poller_free(Poller *poller)
{
    free(poller->fds);
    *poller = (Poller){ 0 };
}
