/* SPDX-License-Identifier: MIT */
/* Finds the processes that have devices open, through /proc. */
#ifndef LIBACCEL_MONITOR_PROCESSES_H
#define LIBACCEL_MONITOR_PROCESSES_H

#include "accel/monitor.h"
#include "backend/backend.h"

struct process {
    /* Its name is not set, since an array's items move. */
    struct accel_process_state state;
    char name[64];
};

typedef ARRAY(struct process) ProcessList;

/* Appends the users of @survey's devices, in order of pid. */
enum accel_status processes_find(const struct backend_survey *survey,
                                 ProcessList *processes);

#endif
