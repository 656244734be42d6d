/* SPDX-License-Identifier: MIT */
/* Routes each frame to a chip of this node, or to the node's socket. */
#include "udp.h"

#include <inttypes.h>
#include <stdlib.h>

#include "../chip/util/util.h"

/* The byte of the BTH that holds the top of the destination's queue pair. */
#define BTH_CHIP_BYTE 5

struct qnpu_plug {
    struct qnpu_fabric *fabric;
    struct qnpu_plug *next;
    struct qnpu_chip *chip;
    unsigned id, node_chips;
    /* An unwired chip is in no list, and has no socket. */
    bool wired;
    struct qnpu_nodes nodes;
    /* NULL if there is only one node. */
    struct qnpu_udp *udp;
};

static unsigned node_of(const struct qnpu_plug *plug, unsigned id)
{
    return id / plug->node_chips;
}

static bool is_remote(const struct qnpu_plug *plug, unsigned peer)
{
    return plug->udp && node_of(plug, peer) != node_of(plug, plug->id);
}

/* The caller holds one of the fabric's locks. */
static struct qnpu_plug *find(const struct qnpu_fabric *fabric, unsigned id)
{
    struct qnpu_plug *plug = fabric->plugs;

    while (plug && plug->id != id) {
        plug = plug->next;
    }
    return plug;
}

/*
 * Finds the chip on this socket that the frame is addressed to. If there is
 * none, returns any of the socket's chips, which counts the frame as dropped.
 */
static struct qnpu_plug *find_receiver(const struct qnpu_fabric *fabric,
                                       const struct qnpu_udp *udp,
                                       const struct qnpu_frame *frame)
{
    struct qnpu_plug *lowest = NULL;

    for (struct qnpu_plug *plug = fabric->plugs; plug; plug = plug->next) {
        if (plug->udp != udp || !plug->chip) {
            continue;
        }
        if (frame->size &&
            frame->bytes[BTH_CHIP_BYTE] == plug->id % QNPU_QP_CHIPS) {
            return plug;
        }
        lowest = !lowest || plug->id < lowest->id ? plug : lowest;
    }
    return lowest;
}

static void arrive(void *opaque, const struct qnpu_udp *udp,
                   const struct sockaddr_in *from, struct qnpu_frame *frame)
{
    struct qnpu_fabric *fabric = opaque;
    struct qnpu_plug *plug;

    pthread_rwlock_rdlock(&fabric->lock);
    plug = find_receiver(fabric, udp, frame);
    if (plug) {
        unsigned node = qnpu_nodes_find(&plug->nodes, from);

        frame->to = plug->id;
        frame->first_sender = node * plug->node_chips;
        frame->senders = node < plug->nodes.count ? plug->node_chips : 0;
        qnpu_chip_receive(plug->chip, frame);
    } else {
        free(frame);
    }
    pthread_rwlock_unlock(&fabric->lock);
}

void qnpu_plug_send(struct qnpu_plug *plug, struct qnpu_frame *frame)
{
    struct qnpu_fabric *fabric = plug->fabric;
    struct qnpu_plug *peer;

    if (is_remote(plug, frame->to)) {
        qnpu_udp_send(plug->udp,
                      &plug->nodes.addresses[node_of(plug, frame->to)], frame);
        free(frame);
        return;
    }
    pthread_rwlock_rdlock(&fabric->lock);
    peer = find(fabric, frame->to);
    if (peer && peer->chip) {
        qnpu_chip_receive(peer->chip, frame);
    } else {
        free(frame);
    }
    pthread_rwlock_unlock(&fabric->lock);
}

uint32_t qnpu_plug_mtu(const struct qnpu_plug *plug, unsigned peer)
{
    uint32_t fits;

    if (!is_remote(plug, peer)) {
        return QNPU_MAX_MTU;
    }
    fits = qnpu_udp_mtu(plug->udp, &plug->nodes.addresses[node_of(plug, peer)]);
    return plug->nodes.mtu ? qnpu_min(plug->nodes.mtu, fits) : fits;
}

/* A link to another node goes through a network, so it is always up. */
bool qnpu_plug_carrier(struct qnpu_plug *plug, unsigned peer)
{
    const struct qnpu_plug *far;
    bool up;

    if (is_remote(plug, peer)) {
        return true;
    }
    pthread_rwlock_rdlock(&plug->fabric->lock);
    far = find(plug->fabric, peer);
    up = far && far->chip && qnpu_chip_carrier(far->chip, plug->id);
    pthread_rwlock_unlock(&plug->fabric->lock);
    return up;
}

static const struct sockaddr_in *address_of(const struct qnpu_plug *plug)
{
    return &plug->nodes.addresses[node_of(plug, plug->id)];
}

/* The socket that another plug has at this one's address, or NULL. */
static struct qnpu_udp *shared_socket(const struct qnpu_plug *plug)
{
    for (const struct qnpu_plug *other = plug->fabric->plugs; other;
         other = other->next) {
        if (other->udp &&
            qnpu_address_is(address_of(other), address_of(plug))) {
            return other->udp;
        }
    }
    return NULL;
}

static bool insert(struct qnpu_plug *plug, struct qnpu_message *why)
{
    struct qnpu_fabric *fabric = plug->fabric;

    if (find(fabric, plug->id)) {
        return qnpu_explain(why, "two chips have the chip-id %u", plug->id);
    }
    if (plug->nodes.count > 1) {
        plug->udp = shared_socket(plug);
        if (!plug->udp) {
            plug->udp = qnpu_udp_open(address_of(plug), arrive, fabric, why);
        }
        if (!plug->udp) {
            return false;
        }
    }
    pthread_rwlock_wrlock(&fabric->lock);
    plug->next = fabric->plugs;
    fabric->plugs = plug;
    pthread_rwlock_unlock(&fabric->lock);
    return true;
}

struct qnpu_plug *qnpu_plug_new(struct qnpu_fabric *fabric,
                                const struct qnpu_config *config,
                                const struct qnpu_nodes *nodes,
                                struct qnpu_message *why)
{
    uint64_t chips = config->figures[QNPU_FIGURE_CHIPS];
    unsigned count = qnpu_max(nodes->count, 1);
    struct qnpu_plug *plug;
    bool ok;

    if (chips % count || (count > 1 && chips / count > QNPU_QP_CHIPS)) {
        qnpu_explain(why,
                     "%" PRIu64 " chips cannot be split evenly over %u nodes, "
                     "with at most %d each",
                     chips, count, QNPU_QP_CHIPS);
        return NULL;
    }
    plug = calloc(1, sizeof(*plug));
    if (!plug) {
        qnpu_explain(why, "there is no memory for the chip's links");
        return NULL;
    }
    plug->fabric = fabric;
    plug->id = config->figures[QNPU_FIGURE_CHIP_ID];
    plug->node_chips = chips / count;
    plug->wired = chips > 1 && plug->id < chips;
    plug->nodes = *nodes;

    pthread_mutex_lock(&fabric->change_lock);
    ok = !plug->wired || insert(plug, why);
    pthread_mutex_unlock(&fabric->change_lock);
    if (!ok) {
        free(plug);
        return NULL;
    }
    return plug;
}

void qnpu_plug_set_chip(struct qnpu_plug *plug, struct qnpu_chip *chip)
{
    pthread_rwlock_wrlock(&plug->fabric->lock);
    plug->chip = chip;
    pthread_rwlock_unlock(&plug->fabric->lock);
}

void qnpu_plug_free(struct qnpu_plug *plug)
{
    if (plug && plug->wired) {
        struct qnpu_fabric *fabric = plug->fabric;
        struct qnpu_plug **link = &fabric->plugs;

        pthread_mutex_lock(&fabric->change_lock);
        pthread_rwlock_wrlock(&fabric->lock);
        while (*link != plug) {
            link = &(*link)->next;
        }
        *link = plug->next;
        pthread_rwlock_unlock(&fabric->lock);
        if (plug->udp && !shared_socket(plug)) {
            qnpu_udp_close(plug->udp);
        }
        pthread_mutex_unlock(&fabric->change_lock);
    }
    free(plug);
}
