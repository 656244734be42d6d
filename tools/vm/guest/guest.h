/* SPDX-License-Identifier: MIT */
/* The parts of the guest's init. */
#ifndef VM_GUEST_H
#define VM_GUEST_H

#include <sys/types.h>

#include "../common/stream.h"

/* The hard limit that systemd gives, in place of the kernel's small one. */
#define MAX_FILES (512 << 10)
#define KMEMLEAK "/sys/kernel/debug/kmemleak"

/* What the agent needs to know of the boot. */
typedef struct Boot {
    char *driver; /* the name of the module under test, or NULL */
    bool strict;
    long capacity; /* see BOOT_CAPACITY */
} Boot;

/* mounts.c */
void mount_early(void);
/* Mounts the guest's view of the host's files, and makes it the root. */
void mount_root(const Words *config);

/* file_cache.c */
/* Makes the guest ask the host again for what it has cached. */
void file_cache_forget(void);
/*
 * Keeps the cache within what the host's file servers can hold. Returns the
 * time by which it must be called again.
 */
int64_t file_cache_trim(long capacity);
/* Writes out what is still only in the guest's memory. */
void file_cache_flush(void);

/* agent.c */
_Noreturn void agent_run(Link *host, const Boot *boot);

/* command.c */
typedef struct Command {
    pid_t pid;    /* 0 unless it is running */
    int terminal; /* the master side, or -1 */
} Command;

/* Starts the command of a MSG_RUN, and opens its streams. */
void command_start(Command *command, Streams *streams, const Message *run);
void command_signal(const Command *command, int number);
void command_resize(const Command *command, int rows, int columns);

/* tasks.c */
bool write_file(const char *path, const char *text);
/* Carries out a MSG_TASK, which may take long. Returns an exit status. */
int task_run(const Boot *boot, const Message *task, Buffer *text);

#endif
