/* SPDX-License-Identifier: MIT */
/* What a snapshot records of the commands that run in a guest. */
#include "commands.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

GuestCommand *commands_add(Commands *commands, uint32_t session,
                           const char *modes, const char *program)
{
    GuestCommand *command;

    commands->items = allocated(
        reallocarray(commands->items, commands->count + 1, sizeof(*command)));
    command = &commands->items[commands->count++];
    *command = (GuestCommand){ .session = session };
    snprintf(command->modes, sizeof(command->modes), "%s", modes);
    snprintf(command->program, sizeof(command->program), "%s", program);
    for (char *letter = command->program; *letter; letter++) {
        if (*letter < ' ' || *letter > '~') {
            *letter = '?';
        }
    }
    return command;
}

GuestCommand *commands_find(const Commands *commands, uint32_t session)
{
    for (size_t i = 0; i < commands->count; i++) {
        if (commands->items[i].session == session) {
            return &commands->items[i];
        }
    }
    return NULL;
}

void commands_remove(Commands *commands, uint32_t session)
{
    GuestCommand *command = commands_find(commands, session);

    if (command) {
        commands->count--;
        memmove(command, command + 1,
                (commands->items + commands->count - command) *
                    sizeof(*command));
    }
}

GuestCommand *commands_choose(const Commands *commands, uint32_t number,
                              Buffer *error)
{
    GuestCommand *chosen = NULL;
    Buffer waiting = { 0 };
    size_t matches = 0;

    for (size_t i = 0; i < commands->count; i++) {
        GuestCommand *command = &commands->items[i];

        if (!command->waiting) {
            continue;
        }
        buffer_printf(&waiting, "%s%u (%s)", waiting.size ? ", " : "",
                      command->session, command->program);
        if (!number || command->session == number) {
            chosen = command;
            matches++;
        }
    }
    if (!waiting.size) {
        buffer_printf(error, "no restored command is waiting in this VM");
    } else if (matches != 1) {
        buffer_printf(error, "choose a waiting command by its number: %s",
                      buffer_data(&waiting));
    }
    buffer_free(&waiting);
    return matches == 1 ? chosen : NULL;
}
