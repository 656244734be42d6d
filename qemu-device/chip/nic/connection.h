/* SPDX-License-Identifier: MIT */
/*
 * A stream's reliable connections to streams of other chips. Only the
 * scheduler's thread uses them. Times are by the NIC's clock.
 */
#ifndef QNPU_CONNECTION_H
#define QNPU_CONNECTION_H

#include "../engine/engine.h"
#include "nic.h"

/* From the oldest frame that is not acknowledged to the newest that is sent. */
#define QNPU_WINDOW 64

/* All that is needed to send a frame again. Its data is read anew. */
struct qnpu_sent {
    uint64_t offset;
    /* The number of its latest transmission, among those of all frames. */
    uint64_t stamp;
    uint32_t size;
    uint8_t opcode;
    bool repeated;
};

/* Frames are counted from zero, and frame N has the PSN @psn + N. */
struct qnpu_sender {
    uint32_t psn;
    uint64_t acknowledged, next;
    /* Bit I is set if frame @acknowledged + I has arrived. */
    uint64_t arrived;
    struct qnpu_sent frames[QNPU_WINDOW];
    /*
     * The latest stamp given, the latest known to have arrived, and a probe's.
     */
    uint64_t stamp, arrived_stamp, probe_stamp;
    uint64_t resend_at;
    unsigned timeouts;
    bool lossy;
};

struct qnpu_receiver {
    /* The first PSN that has not come; bit I is set if @psn + I has. */
    uint32_t psn;
    uint64_t arrived;
    bool owes_ack, probed;
    /* The next in a list of those that owe one. */
    struct qnpu_connection *next_owing;
    /* By the parity of their sequence, since the peer can be one ahead. */
    struct qnpu_offer offers[2];
    bool offered[2];
};

struct qnpu_connection {
    struct qnpu_nic *nic;
    struct qnpu_stream *stream;
    unsigned number;
    unsigned chip; /* the peer's */
    uint64_t name, peer_name;
    uint32_t qp, peer_qp; /* the latter is zero until the peer is heard */
    uint32_t mtu;
    uint64_t timeout;
    /* The peer's notice; its kind is zero until it has closed. */
    struct qnpu_notice closed;

    struct qnpu_sender sender;
    struct qnpu_receiver receiver;

    /* The transfer under way, or else in @offer.sequence the next one's. */
    bool busy, has_offered;
    struct qnpu_transfer transfer;
    struct qnpu_offer offer;
    uint64_t sent_bytes, received_bytes;
    /* When the peer last sent anything, and last moved the transfer on. */
    uint64_t heard_at, progress_at;
};

/* What a stream has of the NIC. */
struct qnpu_peers {
    /* By number, with gaps. */
    struct qnpu_connection **connections;
    unsigned room;
    unsigned transfers; /* under way */
    struct qnpu_frames frames;
};

/* connection.c. The first is the command, and returns an enum qnpu_status. */
unsigned qnpu_connect(struct qnpu_nic *nic, const uint64_t *args);
bool qnpu_qp_is_free(const struct qnpu_nic *nic, uint16_t qp);
/* @number and @qp must be free. NULL if there is no room. */
struct qnpu_connection *qnpu_connection_new(struct qnpu_nic *nic,
                                            struct qnpu_stream *stream,
                                            unsigned number, uint16_t qp);
/* These three give NULL if there is none. */
struct qnpu_peers *qnpu_peers_find(struct qnpu_nic *nic, unsigned stream_id);
struct qnpu_connection *qnpu_connection_of(const struct qnpu_peers *peers,
                                           uint64_t number);
struct qnpu_connection *qnpu_connection_find(struct qnpu_nic *nic, uint32_t qp);
/* Asks the peer to connect, or answers its request. */
void qnpu_connection_greet(struct qnpu_nic *nic,
                           const struct qnpu_connection *connection);
/* False if no connection is meant. */
bool qnpu_connection_hear(struct qnpu_nic *nic,
                          const struct qnpu_notice *notice);
/* Tells every peer why the stream has stopped, and forgets them. */
void qnpu_peers_close(struct qnpu_nic *nic, struct qnpu_stream *stream);

/* exchange.c */
qnpu_check_fn qnpu_exchange_check;
qnpu_resume_fn qnpu_exchange_resume;

/* receiver.c. Takes in the stream's frames. False leaves a trap. */
bool qnpu_peers_poll(struct qnpu_worker *worker, struct qnpu_peers *peers);

/* sender.c. Those that give false leave a trap. */
bool qnpu_sender_send(struct qnpu_worker *worker,
                      struct qnpu_connection *connection, unsigned opcode,
                      uint64_t offset, uint32_t size);
/* The peer has all up to @psn, and of the next 64 those in @arrived. */
bool qnpu_sender_acknowledge(struct qnpu_worker *worker,
                             struct qnpu_connection *connection, uint32_t psn,
                             uint64_t arrived, bool probed);
/* Sends something again if it is time to, and sets the NIC's alarm. */
bool qnpu_sender_tick(struct qnpu_worker *worker,
                      struct qnpu_connection *connection);

static inline uint64_t qnpu_in_flight(const struct qnpu_connection *connection)
{
    return connection->sender.next - connection->sender.acknowledged;
}

#endif
