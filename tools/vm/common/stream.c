/* SPDX-License-Identifier: MIT */
/* One-way streams of bytes over a link, with flow control. */
#include "stream.h"

#include <errno.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <unistd.h>

/* More than a terminal can buffer. FIONREAD reports only part of that. */
#define TERMINAL_BYTES (128 << 10)

void streams_init(Streams *streams, Link *link, uint32_t session)
{
    *streams = (Streams){ .link = link, .session = session };
    for (int i = 0; i < STREAM_COUNT; i++) {
        streams->each[i].fd = -1;
    }
}

void streams_send_from(Streams *streams, int index, int fd)
{
    set_nonblocking(fd);
    streams->each[index] =
        (Stream){ .fd = fd, .sending = true, .credit = STREAM_WINDOW };
}

void streams_receive_to(Streams *streams, int index, int fd)
{
    set_nonblocking(fd);
    streams->each[index] = (Stream){ .fd = fd };
}

static void tell(Streams *streams, int index, MessageType type,
                 const char *data, size_t size)
{
    link_send(streams->link, &(Message){ .type = type,
                                         .stream = index,
                                         .session = streams->session,
                                         .size = size,
                                         .data = data });
}

static void stream_close(Stream *stream)
{
    /* A socket's other direction has a descriptor of its own. */
    if (stream->fd >= 0 && !stream->sending) {
        shutdown(stream->fd, SHUT_WR);
    }
    close_fd(&stream->fd);
    buffer_free(&stream->pending);
}

bool streams_handle(Streams *streams, const Message *message)
{
    Stream *stream = &streams->each[message->stream];

    if (message->type > MSG_STOP) {
        return false;
    }
    if (stream->fd < 0) {
        return true;
    }
    if (stream->sending) {
        if (message->type == MSG_ACK) {
            stream->credit += message_number(message, 0);
        } else if (message->type == MSG_STOP) {
            stream_close(stream);
        }
    } else if (message->type == MSG_END) {
        stream->ending = true;
    } else if (message->type == MSG_DATA) {
        if (stream->pending.size + message->size > STREAM_WINDOW) {
            link_close(streams->link);
        } else {
            buffer_append(&stream->pending, message->data, message->size);
        }
    }
    return true;
}

void streams_watch(const Streams *streams, Poller *poller)
{
    for (int i = 0; i < STREAM_COUNT; i++) {
        const Stream *stream = &streams->each[i];

        if (stream->sending && stream->credit) {
            poller_add(poller, stream->fd, POLLIN);
        } else if (stream->pending.size) {
            poller_add(poller, stream->fd, POLLOUT);
        }
    }
}

static void pump_sender(Streams *streams, int index)
{
    Stream *stream = &streams->each[index];
    char chunk[65536];

    while (stream->credit) {
        size_t most =
            stream->credit < sizeof(chunk) ? stream->credit : sizeof(chunk);
        ssize_t size;

        if (stream->ending && stream->left < most) {
            most = stream->left;
        }
        size = most ? read(stream->fd, chunk, most) : 0;
        if (size < 0 && errno == EAGAIN && !stream->ending) {
            return;
        }
        if (size <= 0) {
            tell(streams, index, MSG_END, NULL, 0);
            stream_close(stream);
            return;
        }
        tell(streams, index, MSG_DATA, chunk, size);
        stream->credit -= size;
        if (!stream->ending) {
            return;
        }
        stream->left -= size;
    }
}

static void acknowledge(Streams *streams, int index, size_t size)
{
    char count[24];

    tell(streams, index, MSG_ACK, count,
         snprintf(count, sizeof(count), "%zu", size) + 1);
}

static void pump_receiver(Streams *streams, int index)
{
    Stream *stream = &streams->each[index];
    Buffer *pending = &stream->pending;

    if (pending->size) {
        ssize_t size = write(stream->fd, buffer_data(pending), pending->size);

        if (size >= 0) {
            buffer_drop(pending, size);
            acknowledge(streams, index, size);
        } else if (errno != EAGAIN) {
            tell(streams, index, MSG_STOP, NULL, 0);
            stream_close(stream);
        }
    }
    if (stream->ending && !pending->size) {
        stream_close(stream);
    }
}

void streams_pump(Streams *streams, const Poller *poller)
{
    for (int i = 0; i < STREAM_COUNT; i++) {
        const Stream *stream = &streams->each[i];

        if (stream->fd < 0) {
            continue;
        }
        if (!stream->sending) {
            pump_receiver(streams, i);
        } else if (stream->ending || poller_ready(poller, stream->fd)) {
            pump_sender(streams, i);
        }
    }
}

void streams_drain(Streams *streams)
{
    for (int i = 0; i < STREAM_COUNT; i++) {
        Stream *stream = &streams->each[i];
        int size = TERMINAL_BYTES;

        if (stream->fd < 0 || stream->ending) {
            continue;
        }
        if (!isatty(stream->fd)) {
            ioctl(stream->fd, FIONREAD, &size);
        }
        stream->ending = true;
        stream->left = size;
    }
}

void streams_rejoin(Streams *streams)
{
    streams->each[STDIN_FILENO].credit = 0;
}

void streams_greet(Streams *streams)
{
    const Stream *input = &streams->each[STDIN_FILENO];

    if (input->fd < 0 || input->ending) {
        tell(streams, STDIN_FILENO, MSG_STOP, NULL, 0);
    } else {
        acknowledge(streams, STDIN_FILENO, STREAM_WINDOW - input->pending.size);
    }
    for (int i = STDOUT_FILENO; i < STREAM_COUNT; i++) {
        if (streams->each[i].fd < 0) {
            tell(streams, i, MSG_END, NULL, 0);
        } else {
            streams->each[i].credit = STREAM_WINDOW;
        }
    }
}

static bool any_open(const Streams *streams, bool sending)
{
    for (int i = 0; i < STREAM_COUNT; i++) {
        if (streams->each[i].fd >= 0 && streams->each[i].sending == sending) {
            return true;
        }
    }
    return false;
}

bool streams_receiving(const Streams *streams)
{
    return any_open(streams, false);
}

bool streams_sending(const Streams *streams)
{
    return any_open(streams, true);
}

void streams_close(Streams *streams)
{
    for (int i = 0; i < STREAM_COUNT; i++) {
        stream_close(&streams->each[i]);
    }
}
