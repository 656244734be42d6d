/* SPDX-License-Identifier: MIT */
/* One node's socket, which all its chips share. */
#ifndef QNPU_UDP_H
#define QNPU_UDP_H

#include "fabric.h"

#define QNPU_LEAST_MTU 256
#define QNPU_ROCE_MTU 4096

struct qnpu_udp;

/*
 * Called on the socket's thread, and takes ownership of the frame. A frame that
 * has a wrong ICRC or is too long has a size of zero.
 */
typedef void qnpu_arrival_fn(void *opaque, const struct qnpu_udp *udp,
                             const struct sockaddr_in *from,
                             struct qnpu_frame *frame);

struct qnpu_udp *qnpu_udp_open(const struct sockaddr_in *address,
                               qnpu_arrival_fn *arrive, void *opaque,
                               struct qnpu_message *why);
void qnpu_udp_close(struct qnpu_udp *udp);
/* The largest of RoCE's payload sizes that reaches @to unfragmented. */
uint32_t qnpu_udp_mtu(const struct qnpu_udp *udp, const struct sockaddr_in *to);
/* Never blocks, and may drop the frame. The caller still owns it. */
void qnpu_udp_send(struct qnpu_udp *udp, const struct sockaddr_in *to,
                   struct qnpu_frame *frame);

struct qnpu_address_text {
    char text[sizeof("255.255.255.255:65535")];
};

struct qnpu_address_text qnpu_address_text(const struct sockaddr_in *address);

static inline bool qnpu_address_is(const struct sockaddr_in *a,
                                   const struct sockaddr_in *b)
{
    return a->sin_addr.s_addr == b->sin_addr.s_addr &&
           a->sin_port == b->sin_port;
}

/* nodes.c. Returns the number of nodes if none is at @address. */
unsigned qnpu_nodes_find(const struct qnpu_nodes *nodes,
                         const struct sockaddr_in *address);

/* icrc.c: RoCEv2's checksum of a UDP payload of QNPU_BTH_SIZE bytes or more. */
uint32_t qnpu_icrc(const struct sockaddr_in *from, const struct sockaddr_in *to,
                   const uint8_t *bytes, uint32_t size);

#endif
