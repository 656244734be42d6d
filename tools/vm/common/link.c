/* SPDX-License-Identifier: MIT */
/* Messages over a byte stream, without ever blocking. */
#include "link.h"

#include <errno.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

/* On the wire, the payload follows the fields that precede it in Message. */
#define HEADER_SIZE (offsetof(Message, size) + sizeof(uint32_t))

void link_open(Link *link, int fd)
{
    *link = (Link){ .fd = fd };
    set_nonblocking(fd);
}

void link_close(Link *link)
{
    close_fd(&link->fd);
    buffer_free(&link->in);
    buffer_free(&link->out);
    buffer_free(&link->held);
}

void link_send(Link *link, const Message *message)
{
    Buffer *queue = link->holding ? &link->held : &link->out;

    if (link->fd >= 0) {
        buffer_append(queue, message, HEADER_SIZE);
        buffer_append(queue, message->data, message->size);
    }
}

void link_hold(Link *link)
{
    link->holding = true;
}

void link_release(Link *link)
{
    buffer_append(&link->out, buffer_data(&link->held), link->held.size);
    buffer_free(&link->held);
    link->holding = false;
}

void link_send_words(Link *link, MessageType type, uint32_t session, ...)
{
    Buffer words = { 0 };
    const char *word;
    va_list args;

    va_start(args, session);
    while ((word = va_arg(args, const char *))) {
        buffer_add_word(&words, word);
    }
    va_end(args);
    link_send(link, &(Message){ .type = type,
                                .session = session,
                                .size = words.size,
                                .data = buffer_data(&words) });
    buffer_free(&words);
}

void link_send_status(Link *link, MessageType type, uint32_t session,
                      int status, const char *text)
{
    char number[16];

    snprintf(number, sizeof(number), "%d", status);
    link_send_words(link, type, session, number, text, NULL);
}

static void link_write(Link *link)
{
    while (link->out.size) {
        ssize_t done = write(link->fd, buffer_data(&link->out), link->out.size);

        if (done < 0 && errno == EAGAIN) {
            return;
        }
        /* After an error the link stays open: there may be more to read. */
        buffer_drop(&link->out, done < 0 ? link->out.size : (size_t)done);
    }
}

void link_watch(Link *link, Poller *poller)
{
    link_write(link);
    poller_add(poller, link->fd, link->out.size ? POLLIN | POLLOUT : POLLIN);
}

void link_read(Link *link, const Poller *poller)
{
    char chunk[65536];
    ssize_t size;

    if (!poller_ready(poller, link->fd)) {
        return;
    }
    size = read(link->fd, chunk, sizeof(chunk));
    if (size > 0) {
        buffer_append(&link->in, chunk, size);
    } else if (size == 0 || errno != EAGAIN) {
        close_fd(&link->fd);
    }
}

bool link_next(Link *link, Message *message)
{
    if (link->in.size < HEADER_SIZE) {
        return false;
    }
    memcpy(message, buffer_data(&link->in), HEADER_SIZE);
    if (message->size > MESSAGE_MAX || message->stream >= STREAM_COUNT) {
        link_close(link);
        return false;
    }
    if (link->in.size - HEADER_SIZE < message->size) {
        return false;
    }
    message->data = buffer_data(&link->in) + HEADER_SIZE;
    buffer_drop(&link->in, HEADER_SIZE + message->size);
    return true;
}

bool link_wait(Link *link, Message *message, int64_t deadline)
{
    Poller poller = { 0 };
    bool found;

    while (!(found = link_next(link, message)) && link->fd >= 0 &&
           now_ms() < deadline) {
        poller_reset(&poller);
        link_watch(link, &poller);
        poller_wait(&poller, deadline);
        link_read(link, &poller);
    }
    poller_free(&poller);
    return found;
}

void link_flush(Link *link, int64_t deadline)
{
    Poller poller = { 0 };

    poller_add(&poller, link->fd, POLLOUT);
    link_write(link);
    while (link->out.size && now_ms() < deadline) {
        poller_wait(&poller, deadline);
        link_write(link);
    }
    poller_free(&poller);
}

const char *message_word(const Message *message, size_t index)
{
    const char *word = message->data, *limit = word + message->size, *end;

    while (word < limit && (end = memchr(word, '\0', limit - word))) {
        if (index-- == 0) {
            return word;
        }
        word = end + 1;
    }
    return "";
}

int message_number(const Message *message, size_t index)
{
    long number;

    return parse_number(message_word(message, index), 0, INT_MAX, &number)
               ? (int)number
               : 0;
}
