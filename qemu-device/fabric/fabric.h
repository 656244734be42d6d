/* SPDX-License-Identifier: MIT */
/*
 * The links between chips, for QEMU's glue and the sim backend. The chips of a
 * fabric are divided evenly among its nodes. Within a node a frame is handed
 * over in memory, and between nodes it travels as RoCEv2 over UDP.
 */
#ifndef QNPU_WIRES_H
#define QNPU_WIRES_H

#include <netinet/in.h>
#include <pthread.h>

#include "../chip/chip.h"
#include "../chip/frame.h"

#define QNPU_MAX_NODES 256
#define QNPU_ROCE_PORT 4791

/* Where the nodes are. With none, all chips are in this process. */
struct qnpu_nodes {
    unsigned count;
    struct sockaddr_in addresses[QNPU_MAX_NODES];
    /* The maximum payload of a datagram; zero to follow the route's MTU. */
    uint32_t mtu;
};

/*
 * @text is ADDRESS[-LAST][:PORT] for one node or a range of them, such as
 * "127.0.0.2-5". Several items are joined with "+". The text may be empty.
 */
bool qnpu_nodes_parse(struct qnpu_nodes *nodes, const char *text,
                      struct qnpu_message *why);
bool qnpu_nodes_parse_mtu(struct qnpu_nodes *nodes, const char *text,
                          struct qnpu_message *why);

/* One chip's place in a fabric. */
struct qnpu_plug;

/* The chips of one process. */
struct qnpu_fabric {
    /* Serializes plugging and unplugging. Taken before @lock. */
    pthread_mutex_t change_lock;
    /* Protects @plugs, and the chip of each. */
    pthread_rwlock_t lock;
    struct qnpu_plug *plugs;
};

#define QNPU_FABRIC_INITIALIZER                                     \
    {                                                               \
        PTHREAD_MUTEX_INITIALIZER, PTHREAD_RWLOCK_INITIALIZER, NULL \
    }

/*
 * A plug is created before its chip and freed after it, because a chip notifies
 * its peers while it is destroyed. qnpu_plug_set_chip() attaches the chip, or
 * detaches it if given NULL.
 */
struct qnpu_plug *qnpu_plug_new(struct qnpu_fabric *fabric,
                                const struct qnpu_config *config,
                                const struct qnpu_nodes *nodes,
                                struct qnpu_message *why);
void qnpu_plug_set_chip(struct qnpu_plug *plug, struct qnpu_chip *chip);
void qnpu_plug_free(struct qnpu_plug *plug);

/* For the callbacks of struct qnpu_host. */
void qnpu_plug_send(struct qnpu_plug *plug, struct qnpu_frame *frame);
uint32_t qnpu_plug_mtu(const struct qnpu_plug *plug, unsigned peer);
bool qnpu_plug_carrier(struct qnpu_plug *plug, unsigned peer);

#endif
