/* SPDX-License-Identifier: MIT */
/* A client's side of a session. */
#ifndef VM_CLIENT_H
#define VM_CLIENT_H

#include "../common/link.h"

/*
 * Waits for a message of one type. If the VM ends first, this prints why and
 * exits.
 */
void client_expect(Link *vm, MessageType type, Message *message);

/* Prints the text of a MSG_FINAL_STATUS, and returns its status. */
int client_final_status(const Message *message);

/* Runs a command, or a shell if it is empty. Returns our exit status. */
int client_run(Link *vm, char **command);
/* The same for restored command @number; 0 means the only one waiting. */
int client_attach(Link *vm, long number);
/* Returns the reply's text, or exits if the request was refused. */
char *client_await_reply(Link *vm);

#endif
