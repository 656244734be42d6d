/* SPDX-License-Identifier: MIT */
/* Forwarded TCP ports. */
#include "forward.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <sys/socket.h>
#include <unistd.h>

#include "../common/stream.h"

int forward_listen(int port)
{
    struct sockaddr_in address = { .sin_family = AF_INET,
                                   .sin_port = htons(port),
                                   .sin_addr.s_addr = htonl(INADDR_LOOPBACK) };
    int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    int on = 1;

    if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof(on)) ||
        setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof(on)) ||
        bind(fd, (struct sockaddr *)&address, sizeof(address)) ||
        listen(fd, SOMAXCONN)) {
        die("cannot listen on 127.0.0.1:%d: %m", port);
    }
    return fd;
}

void forward_serve(int connection, int guest_port, Link *supervisor)
{
    Poller poller = { 0 };
    Streams streams;
    char port[16];

    snprintf(port, sizeof(port), "%d", guest_port);
    link_send_words(supervisor, MSG_CONNECT, 0, port, NULL);
    streams_init(&streams, supervisor, 0);
    streams_send_from(&streams, 0, dup(connection));
    streams_receive_to(&streams, 1, connection);

    while (supervisor->fd >= 0 &&
           (streams_sending(&streams) || streams_receiving(&streams))) {
        Message message;

        poller_reset(&poller);
        link_watch(supervisor, &poller);
        streams_watch(&streams, &poller);
        poller_wait(&poller, NO_DEADLINE);
        link_read(supervisor, &poller);
        while (link_next(supervisor, &message)) {
            streams_handle(&streams, &message);
        }
        streams_pump(&streams, &poller);
    }
    link_flush(supervisor, NO_DEADLINE);
    poller_free(&poller);
}
