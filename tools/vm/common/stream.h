/* SPDX-License-Identifier: MIT */
/*
 * One-way streams of bytes between a descriptor here and one at the far end of
 * a link. Each has its own window, so a slow reader holds up only its writer.
 */
#ifndef VM_STREAM_H
#define VM_STREAM_H

#include "link.h"

#define STREAM_WINDOW (256 << 10)

typedef struct Stream {
    int fd; /* -1 when unused or over */
    bool sending;
    bool ending;    /* sender: see streams_drain(); receiver: has had MSG_END */
    size_t credit;  /* sender: bytes that it may still have in flight */
    size_t left;    /* sender, when ending: bytes that it may still read */
    Buffer pending; /* receiver */
} Stream;

/* The streams of one session. */
typedef struct Streams {
    Link *link;
    uint32_t session;
    Stream each[STREAM_COUNT];
} Streams;

void streams_init(Streams *streams, Link *link, uint32_t session);
/* These two take over the descriptor. */
void streams_send_from(Streams *streams, int index, int fd);
void streams_receive_to(Streams *streams, int index, int fd);

/* Returns false for a message that is not about streams. */
bool streams_handle(Streams *streams, const Message *message);
void streams_watch(const Streams *streams, Poller *poller);
void streams_pump(Streams *streams, const Poller *poller);

/*
 * Ends each stream after the bytes that it has by now. A process left in the
 * background may hold a pipe open, and must not keep the session waiting.
 */
void streams_drain(Streams *streams);
/*
 * These reconnect a command to a new client. The client calls the first. The
 * agent calls the second, which reports the streams that have ended and the
 * credit for input.
 */
void streams_rejoin(Streams *streams);
void streams_greet(Streams *streams);

bool streams_receiving(const Streams *streams);
bool streams_sending(const Streams *streams);
void streams_close(Streams *streams);

#endif
