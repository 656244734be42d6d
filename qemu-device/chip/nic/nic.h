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

    /* Protects @inbox, to which any thread adds. */
    pthread_mutex_t lock;
    struct qnpu_frames inbox;
    _Atomic bool has_frames;
    /* The total size of the received frames, in all queues. */
    _Atomic uint64_t held_bytes;
    _Atomic uint64_t ways_down;
    _Atomic uint64_t ports[QNPU_MAX_PORTS][QNPU_PORT_FIELDS];

    /*
     * The rest belongs to the scheduler's thread. The clock @now does not
     * advance while the chip is stopped.
     */
    uint64_t now, real_now;
    /* When to check the transfers and the delayed frames again, or zero. */
    uint64_t alarm;
    /* Frames that injected faults hold back. */
    struct qnpu_frames delayed;
    struct qnpu_frame *overtaken;
    /* Free frames of the largest size, for reuse. */
    struct qnpu_frame *spare;
    unsigned spare_count;
    /*
     * For each way (see qnpu/fabric.h): how many frames were sent and received.
     */
    unsigned turns[QNPU_MAX_PORTS][2];
    uint64_t seed, draws;

    /* Indexed by the low bits of the queue pair; allocated at first use. */
    struct qnpu_connection **connections;
    unsigned connection_count;
    uint16_t last_qp;
};

/* nic.c. The NIC keeps the pointers that it is initialised with. */
void qnpu_nic_init(struct qnpu_nic *nic, struct qnpu_chip *chip,
                   const struct qnpu_config *config,
                   const struct qnpu_host *host, void *opaque);
void qnpu_nic_destroy(struct qnpu_nic *nic);
/* Drops all frames and counts. Connections will close without telling peers. */
void qnpu_nic_forget(struct qnpu_nic *nic);
/* Whether a connection can lead to the chip @peer. */
bool qnpu_nic_reaches(const struct qnpu_nic *nic, uint64_t peer);
/*
 * Advances the clock, passes frames to their streams, and wakes those streams.
 */
void qnpu_nic_serve(struct qnpu_nic *nic);
void qnpu_nic_set_alarm(struct qnpu_nic *nic, uint64_t time);
/* The alarm's time on the real clock, or zero. */
uint64_t qnpu_nic_real_alarm(struct qnpu_nic *nic);
/* A number that no peer can predict. */
uint32_t qnpu_nic_random(struct qnpu_nic *nic);
void qnpu_nic_count_drop(struct qnpu_nic *nic, enum qnpu_counter reason);
/* Takes ownership of an incoming frame; from any thread. */
void qnpu_nic_receive(struct qnpu_nic *nic, struct qnpu_frame *frame);
/* Counts a frame that has arrived, or frees it if there are too many. */
bool qnpu_nic_hold(struct qnpu_nic *nic, struct qnpu_frame *frame);
void qnpu_nic_release(struct qnpu_nic *nic, struct qnpu_frame *frame);

/* NULL if there is no memory, which callers treat as a lost frame. */
struct qnpu_frame *qnpu_nic_frame(struct qnpu_nic *nic, uint32_t payload);
void qnpu_nic_send(struct qnpu_nic *nic, unsigned peer,
                   struct qnpu_frame *frame);
/* Allocates and sends a frame with the payload that @roce points to. */
void qnpu_nic_post(struct qnpu_nic *nic, unsigned peer,
                   const struct qnpu_roce *roce);

/* ports.c */
unsigned qnpu_port_way(const struct qnpu_nic *nic, unsigned port);
uint64_t qnpu_port_read(struct qnpu_nic *nic, unsigned port, unsigned field);
/* Whether this chip's end of the route to @peer is up. */
bool qnpu_nic_carrier(struct qnpu_nic *nic, unsigned peer);
/* Counts a frame to or from @peer, unless its link is down. */
bool qnpu_port_pass(struct qnpu_nic *nic, unsigned peer, uint32_t size,
                    bool received);

#endif
