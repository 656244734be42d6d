/* SPDX-License-Identifier: MIT */
/* The NIC as a whole: its ports, the frames that arrive, and its clock. */
#ifndef QNPU_NIC_H
#define QNPU_NIC_H

#include <stdatomic.h>

#include "qnpu/fabric.h"
#include "qnpu/regs.h"
#include "qnpu/stream.h"

#include "../frame.h"
#include "../util/thread.h"

#define QNPU_MS UINT64_C(1000000)

struct qnpu_nic {
    /* Constant. */
    struct qnpu_chip *chip;
    const struct qnpu_config *config;
    const struct qnpu_host *host;
    void *opaque; /* for @host's callbacks */
    unsigned id;
    struct qnpu_fabric_shape shape;
    bool may_spin;

    /* Covers @inbox, to which any thread adds. */
    pthread_mutex_t lock;
    struct qnpu_frames inbox;
    _Atomic bool has_mail;
    /* Of the frames that have arrived, wherever they wait. */
    _Atomic uint64_t held_bytes;
    _Atomic uint64_t ways_down;
    _Atomic uint64_t ports[QNPU_MAX_PORTS][QNPU_PORT_FIELDS];

    /* The rest is the scheduler's. This clock stands while the chip does. */
    uint64_t now, real_now;
    /* When to look at the transfers and the late frames again, or zero. */
    uint64_t alarm;
    /* What injected faults hold back. */
    struct qnpu_frames delayed;
    struct qnpu_frame *overtaken;
    /* Frames of the largest size, to use again. */
    struct qnpu_frame *spare;
    unsigned spare_count;
    /* By way: the frames that it has sent, and received. */
    unsigned turns[QNPU_MAX_PORTS][2];
    uint64_t seed, draws;

    /* By the low bits of their queue pairs; allocated at first use. */
    struct qnpu_connection **connections;
    unsigned connection_count;
    uint16_t last_qp;
};

/* nic.c. The NIC keeps the pointers that it is initialised with. */
void qnpu_nic_init(struct qnpu_nic *nic, struct qnpu_chip *chip,
                   const struct qnpu_config *config,
                   const struct qnpu_host *host, void *opaque);
void qnpu_nic_destroy(struct qnpu_nic *nic);
/* Drops its frames and its counts. Connections will close without a word. */
void qnpu_nic_forget(struct qnpu_nic *nic);
/* Whether a connection can lead to the chip @peer. */
bool qnpu_nic_reaches(const struct qnpu_nic *nic, uint64_t peer);
/* Moves the clock, hands frames to their streams, and wakes those. */
void qnpu_nic_serve(struct qnpu_nic *nic);
void qnpu_nic_set_alarm(struct qnpu_nic *nic, uint64_t time);
/* By the real clock, or zero. */
uint64_t qnpu_nic_real_alarm(struct qnpu_nic *nic);
/* A number that no peer can foresee. */
uint32_t qnpu_nic_random(struct qnpu_nic *nic);
void qnpu_nic_count_drop(struct qnpu_nic *nic, enum qnpu_counter reason);
/* Takes over a frame that has arrived; from any thread. */
void qnpu_nic_receive(struct qnpu_nic *nic, struct qnpu_frame *frame);
/* Counts a frame that has arrived, or frees it if there are too many. */
bool qnpu_nic_hold(struct qnpu_nic *nic, struct qnpu_frame *frame);
void qnpu_nic_release(struct qnpu_nic *nic, struct qnpu_frame *frame);

/* NULL if there is no memory, which is as good as a frame that is lost. */
struct qnpu_frame *qnpu_nic_frame(struct qnpu_nic *nic, uint32_t payload);
void qnpu_nic_send(struct qnpu_nic *nic, unsigned peer,
                   struct qnpu_frame *frame);
/* The two in one, with the payload that @roce points to. */
void qnpu_nic_post(struct qnpu_nic *nic, unsigned peer,
                   const struct qnpu_roce *roce);

/* ports.c */
unsigned qnpu_port_way(const struct qnpu_nic *nic, unsigned port);
uint64_t qnpu_port_read(struct qnpu_nic *nic, unsigned port, unsigned field);
/* Whether this chip's end of the route to @peer works. */
bool qnpu_nic_carrier(struct qnpu_nic *nic, unsigned peer);
/* Counts a frame to or from @peer, unless its link is down. */
bool qnpu_port_pass(struct qnpu_nic *nic, unsigned peer, uint32_t size,
                    bool received);

#endif
