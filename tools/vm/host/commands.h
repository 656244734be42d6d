/* SPDX-License-Identifier: MIT */
/* What a snapshot records of the commands that run in a guest. */
#ifndef VM_COMMANDS_H
#define VM_COMMANDS_H

#include "../common/link.h"

typedef struct GuestCommand {
    uint32_t session;
    char modes[4];    /* a FileMode for each of descriptors 0 to 2 */
    char program[64]; /* in printable ASCII */
    bool waiting;     /* it has been restored, and has no client yet */
} GuestCommand;

/* Oldest first. All zeros is an empty list. */
typedef struct Commands {
    GuestCommand *items;
    size_t count;
} Commands;

GuestCommand *commands_add(Commands *commands, uint32_t session,
                           const char *modes, const char *program);
GuestCommand *commands_find(const Commands *commands, uint32_t session);
void commands_remove(Commands *commands, uint32_t session);
/*
 * Returns the waiting command whose session is @number; 0 means the only one
 * waiting. Otherwise returns NULL and sets @error.
 */
GuestCommand *commands_choose(const Commands *commands, uint32_t number,
                              Buffer *error);

#endif
