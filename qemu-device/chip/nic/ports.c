/* SPDX-License-Identifier: MIT */
/* The ports: where each leads, whether it is up, and what it has carried. */
#include "nic.h"

static unsigned port_count(const struct qnpu_nic *nic)
{
    return nic->config->figures[QNPU_FIGURE_LINK_COUNT];
}

static unsigned chip_count(const struct qnpu_nic *nic)
{
    return nic->config->figures[QNPU_FIGURE_CHIPS];
}

unsigned qnpu_port_way(const struct qnpu_nic *nic, unsigned port)
{
    return port * nic->shape.ways / port_count(nic);
}

static unsigned first_port(const struct qnpu_nic *nic, unsigned way)
{
    return qnpu_div_round_up(way * port_count(nic), nic->shape.ways);
}

static bool is_down(struct qnpu_nic *nic, unsigned way)
{
    return nic->ways_down >> way & 1;
}

/* The chip at the far end of a way, or QNPU_PEER_NONE. */
static unsigned neighbour(const struct qnpu_nic *nic, unsigned way)
{
    const struct qnpu_fabric_shape *shape = &nic->shape;
    unsigned id = nic->id, axis = shape->dims ? way / 2 : 0;
    unsigned here = qnpu_fabric_place(shape, id, axis), there;
    unsigned size = shape->size[axis], stride = qnpu_fabric_stride(shape, axis);

    if (!shape->dims) {
        there = way + (way >= here);
    } else if (qnpu_fabric_wraps(shape, axis)) {
        there = (here + (way % 2 ? size - 1 : 1)) % size;
    } else {
        there = way % 2 ? here - 1 : here + 1;
    }
    id += (there - here) * stride;
    return there < size && id < chip_count(nic) ? id : QNPU_PEER_NONE;
}

static enum qnpu_port_state state_of(struct qnpu_nic *nic, unsigned way)
{
    const struct qnpu_fabric_shape *shape = &nic->shape;
    bool to_switch =
        !shape->dims && way == shape->ways - 1 && shape->size[1] > 1;
    unsigned peer = neighbour(nic, way);

    if (!to_switch && peer == QNPU_PEER_NONE) {
        return QNPU_PORT_UNWIRED;
    }
    return is_down(nic, way) || !nic->host->link_carrier ||
                   (!to_switch && !nic->host->link_carrier(nic->opaque, peer))
               ? QNPU_PORT_DOWN
               : QNPU_PORT_UP;
}

uint64_t qnpu_port_read(struct qnpu_nic *nic, unsigned port, unsigned field)
{
    bool wired = port < port_count(nic) && nic->id < chip_count(nic);

    switch (field) {
    case QNPU_PORT_STATE:
        return wired ? state_of(nic, qnpu_port_way(nic, port))
                     : QNPU_PORT_UNWIRED;
    case QNPU_PORT_PEER:
        return wired ? neighbour(nic, qnpu_port_way(nic, port))
                     : QNPU_PEER_NONE;
    default:
        return field < QNPU_PORT_FIELDS ? nic->ports[port][field] : 0;
    }
}

static unsigned way_to(const struct qnpu_nic *nic, unsigned peer)
{
    return qnpu_route(&nic->shape, nic->id, peer).way[0];
}

bool qnpu_nic_carrier(struct qnpu_nic *nic, unsigned peer)
{
    return peer < chip_count(nic) && nic->id < chip_count(nic) &&
           !is_down(nic, way_to(nic, peer));
}

bool qnpu_port_pass(struct qnpu_nic *nic, unsigned peer, uint32_t size,
                    bool received)
{
    unsigned way, port;

    if (peer == nic->id) {
        return true;
    }
    if (!qnpu_nic_carrier(nic, peer)) {
        return false;
    }
    way = way_to(nic, peer);
    port = first_port(nic, way);
    port += nic->turns[way][received]++ % (first_port(nic, way + 1) - port);
    nic->ports[port][QNPU_PORT_TX_BYTES + received] += size;
    nic->ports[port][QNPU_PORT_TX_FRAMES + received]++;
    return true;
}
