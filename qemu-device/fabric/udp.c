/* SPDX-License-Identifier: MIT */
/* One node's socket, and the thread that reads it. */
#include "udp.h"

#include <arpa/inet.h>
#include <errno.h>
#include <net/ethernet.h>
#include <netinet/ip.h>
#include <netinet/udp.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "../chip/util/thread.h"

#define MAX_DATAGRAM (QNPU_FRAME_HEADERS + QNPU_ROCE_MTU + QNPU_ICRC_SIZE)
/* The bytes of an IP packet other than the frame's payload. */
#define OVERHEAD                                                         \
    (sizeof(struct iphdr) + sizeof(struct udphdr) + QNPU_FRAME_HEADERS + \
     QNPU_ICRC_SIZE)
/*
 * The kernel may grant less. Frames that overflow are lost and retransmitted.
 */
#define RECEIVE_BUFFER (8 << 20)

struct qnpu_udp {
    int fd;
    struct sockaddr_in address;
    qnpu_arrival_fn *arrive;
    void *opaque;
    pthread_t thread;
    _Atomic bool quit;
    /* Held while the socket may fragment. */
    pthread_mutex_t fragment_lock;
};

struct qnpu_address_text qnpu_address_text(const struct sockaddr_in *address)
{
    struct qnpu_address_text result;
    char host[INET_ADDRSTRLEN];

    inet_ntop(AF_INET, &address->sin_addr, host, sizeof(host));
    snprintf(result.text, sizeof(result.text), "%s:%u", host,
             ntohs(address->sin_port));
    return result;
}

static bool is_sound(const struct qnpu_udp *udp, const struct sockaddr_in *from,
                     const uint8_t *bytes, size_t size)
{
    uint32_t icrc;

    if (size < QNPU_BTH_SIZE + QNPU_ICRC_SIZE || size > MAX_DATAGRAM) {
        return false;
    }
    size -= QNPU_ICRC_SIZE;
    memcpy(&icrc, bytes + size, sizeof(icrc));
    return icrc == qnpu_icrc(from, &udp->address, bytes, size);
}

static void *receive(void *arg)
{
    struct qnpu_udp *udp = arg;
    uint8_t bytes[MAX_DATAGRAM];

    pthread_setname_np(pthread_self(), "qnpu-wire");
    for (;;) {
        struct sockaddr_in from = { 0 };
        socklen_t length = sizeof(from);
        ssize_t size = recvfrom(udp->fd, bytes, sizeof(bytes), MSG_TRUNC,
                                (struct sockaddr *)&from, &length);
        struct qnpu_frame *frame;

        if (udp->quit) {
            return NULL;
        }
        if (size < 0) {
            continue;
        }
        size = is_sound(udp, &from, bytes, size) ? size - QNPU_ICRC_SIZE : 0;
        frame = qnpu_frame_new(size);
        if (frame) {
            frame->size = size;
            memcpy(frame->bytes, bytes, size);
            udp->arrive(udp->opaque, udp, &from, frame);
        }
    }
}

static int allow_fragments(const struct qnpu_udp *udp, bool allow)
{
    const int mode = allow ? IP_PMTUDISC_WANT : IP_PMTUDISC_DO;

    return setsockopt(udp->fd, IPPROTO_IP, IP_MTU_DISCOVER, &mode,
                      sizeof(mode));
}

/* Returns an errno value. */
static int start(struct qnpu_udp *udp)
{
    const int room = RECEIVE_BUFFER;

    if (udp->fd < 0 || allow_fragments(udp, false) ||
        setsockopt(udp->fd, SOL_SOCKET, SO_RCVBUF, &room, sizeof(room)) ||
        bind(udp->fd, (const struct sockaddr *)&udp->address,
             sizeof(udp->address))) {
        return errno;
    }
    return qnpu_thread_create(&udp->thread, receive, udp);
}

struct qnpu_udp *qnpu_udp_open(const struct sockaddr_in *address,
                               qnpu_arrival_fn *arrive, void *opaque,
                               struct qnpu_message *why)
{
    struct qnpu_udp *udp = calloc(1, sizeof(*udp));
    int error = ENOMEM;

    if (udp) {
        udp->address = *address;
        udp->arrive = arrive;
        udp->opaque = opaque;
        udp->fragment_lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
        udp->fd = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
        error = start(udp);
        if (!error) {
            return udp;
        }
        if (udp->fd >= 0) {
            close(udp->fd);
        }
    }
    qnpu_explain(why, "cannot listen on %s for links: %s",
                 qnpu_address_text(address).text, strerror(error));
    free(udp);
    return NULL;
}

void qnpu_udp_close(struct qnpu_udp *udp)
{
    udp->quit = true;
    /* This fails on an unconnected socket, but still wakes the thread. */
    shutdown(udp->fd, SHUT_RD);
    pthread_join(udp->thread, NULL);
    close(udp->fd);
    pthread_mutex_destroy(&udp->fragment_lock);
    free(udp);
}

/* Assumes Ethernet's MTU if there is no route yet. Connecting sends nothing. */
static unsigned path_mtu(const struct qnpu_udp *udp,
                         const struct sockaddr_in *to)
{
    struct sockaddr_in from = udp->address;
    int fd = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0), mtu = ETHERMTU;
    socklen_t length = sizeof(mtu);

    if (fd < 0) {
        return mtu;
    }
    from.sin_port = 0;
    if (!bind(fd, (const struct sockaddr *)&from, sizeof(from)) &&
        !connect(fd, (const struct sockaddr *)to, sizeof(*to))) {
        getsockopt(fd, IPPROTO_IP, IP_MTU, &mtu, &length);
    }
    close(fd);
    return mtu;
}

uint32_t qnpu_udp_mtu(const struct qnpu_udp *udp, const struct sockaddr_in *to)
{
    unsigned room = path_mtu(udp, to);
    uint32_t payload = QNPU_ROCE_MTU;

    while (payload > QNPU_LEAST_MTU && payload + OVERHEAD > room) {
        payload /= 2;
    }
    return payload;
}

static ssize_t transmit(const struct qnpu_udp *udp,
                        const struct sockaddr_in *to,
                        const struct qnpu_frame *frame)
{
    return sendto(udp->fd, frame->bytes, frame->size + QNPU_ICRC_SIZE,
                  MSG_DONTWAIT, (const struct sockaddr *)to, sizeof(*to));
}

void qnpu_udp_send(struct qnpu_udp *udp, const struct sockaddr_in *to,
                   struct qnpu_frame *frame)
{
    uint32_t icrc = qnpu_icrc(&udp->address, to, frame->bytes, frame->size);

    memcpy(frame->bytes + frame->size, &icrc, sizeof(icrc));
    /*
     * A connection keeps its frame size, but its path's MTU can shrink when a
     * router reports a smaller MTU, or a snapshot is restored on another host.
     */
    if (transmit(udp, to, frame) < 0 && errno == EMSGSIZE) {
        pthread_mutex_lock(&udp->fragment_lock);
        allow_fragments(udp, true);
        transmit(udp, to, frame);
        allow_fragments(udp, false);
        pthread_mutex_unlock(&udp->fragment_lock);
    }
}
