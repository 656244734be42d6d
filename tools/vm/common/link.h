/* SPDX-License-Identifier: MIT */
/* Messages over a byte stream, without ever blocking. */
#ifndef VM_LINK_H
#define VM_LINK_H

#include "poller.h"
#include "protocol.h"
#include "util.h"

/* More than the arguments and environment that Linux lets a program have. */
#define MESSAGE_MAX (8 << 20)

typedef struct Message {
    uint16_t type;
    uint16_t stream;
    uint32_t session;
    uint32_t size;
    const char *data; /* when received, valid until the link is next read */
} Message;

typedef struct Link {
    int fd; /* -1 after the other end closes or sends garbage */
    Buffer in;
    Buffer out;
    bool holding; /* see link_hold() */
    Buffer held;
} Link;

void link_open(Link *link, int fd);
void link_close(Link *link);

/*
 * These only queue a message. link_send_words() takes strings, ended by NULL.
 */
void link_send(Link *link, const Message *message);
void link_send_words(Link *link, MessageType type, uint32_t session, ...)
    __attribute__((sentinel));
void link_send_status(Link *link, MessageType type, uint32_t session,
                      int status, const char *text);

/* Messages sent after link_hold() stay queued until it is released. */
void link_hold(Link *link);
void link_release(Link *link);

/* Writes what it can, and has the poller wait for the rest and for input. */
void link_watch(Link *link, Poller *poller);
void link_read(Link *link, const Poller *poller);
bool link_next(Link *link, Message *message);

/* These two block. link_wait() fails at the deadline or the link's end. */
bool link_wait(Link *link, Message *message, int64_t deadline);
void link_flush(Link *link, int64_t deadline);

/* A word that is missing reads as "", and a bad number as 0. */
const char *message_word(const Message *message, size_t index);
int message_number(const Message *message, size_t index);

#endif
