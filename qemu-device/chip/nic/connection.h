/* SPDX-License-Identifier: MIT */
/*
 * A stream's reliable connections to streams of other chips. Only the
 * scheduler's thread uses them. Times are on the NIC's clock.
 */
#ifndef QNPU_CONNECTION_H
#define QNPU_CONNECTION_H

#include "../engine/engine.h"
#include "nic.h"

/* The most frames from the oldest unacknowledged one to the newest one sent. */
#define QNPU_WINDOW 64

/* What is needed to retransmit a frame. Its data is read from memory again. */
struct qnpu_sent {
    uint64_t offset;
    /* The serial number of its latest transmission, counted over all frames. */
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
     * The latest stamp assigned, the latest known to have arrived, and that of
     * the latest probe.
     */
    uint64_t stamp, arrived_stamp, probe_stamp;
    uint64_t resend_at;
    unsigned timeouts;
    bool lossy;
};

struct qnpu_receiver {
    /* The first PSN that has not arrived; bit I is set if @psn + I has. */
    uint32_t psn;
    uint64_t arrived;
    bool ack_pending, probed;
    /* The next in a list of connections with an acknowledgement to send. */
    struct qnpu_connection *next_pending_ack;
    /*
     * Indexed by the parity of the sequence, since the peer can be one ahead.
     */
    struct qnpu_offer offers[2];
    bool offered[2];
};

struct qnpu_connection {
    struct qnpu_nic *nic;
    struct qnpu_stream *stream;
    unsigned number;
    unsigned chip; /* the peer's */
    uint64_t name, peer_name;
    uint32_t qp, peer_qp; /* the latter is zero until the peer answers */
    uint32_t mtu;
    uint64_t timeout;
    /* The peer's close notice; its kind is zero until the peer has closed. */
    struct qnpu_notice closed;

    struct qnpu_sender sender;
    struct qnpu_receiver receiver;

    /*
     * The transfer in progress. If there is none, @offer.sequence is that of
     * the next one.
     */
    bool busy, has_offered;
    struct qnpu_transfer transfer;
    struct qnpu_offer offer;
    uint64_t sent_bytes, received_bytes;
    /* When the peer last sent anything, and when the transfer last advanced. */
    uint64_t heard_at, progress_at;
};

/* What the NIC keeps for one stream. */
struct qnpu_peers {
    /* Indexed by connection number; unused entries are NULL. */
    struct qnpu_connection **connections;
    unsigned room;
    unsigned transfers; /* in progress */
    struct qnpu_frames frames;
};

/*
 * connection.c. The first runs the connect command, and returns an enum
 * qnpu_status.
 */
unsigned qnpu_connect(struct qnpu_nic *nic, const uint64_t *args);
bool qnpu_qp_is_free(const struct qnpu_nic *nic, uint16_t qp);
/* @number and @qp must be free. NULL if there is no room. */
struct qnpu_connection *qnpu_connection_new(struct qnpu_nic *nic,
                                            struct qnpu_stream *stream,
                                            unsigned number, uint16_t qp);
/* These three return NULL if there is none. */
struct qnpu_peers *qnpu_peers_find(struct qnpu_nic *nic, unsigned stream_id);
struct qnpu_connection *qnpu_connection_of(const struct qnpu_peers *peers,
                                           uint64_t number);
struct qnpu_connection *qnpu_connection_find(struct qnpu_nic *nic, uint32_t qp);
/* Asks the peer to connect, or answers its request. */
void qnpu_connection_send_connect(struct qnpu_nic *nic,
                                  const struct qnpu_connection *connection);
/* Handles a peer's notice. False if it matches no connection. */
bool qnpu_connection_handle_notice(struct qnpu_nic *nic,
                                   const struct qnpu_notice *notice);
/* Tells every peer why the stream has stopped, and frees the connections. */
void qnpu_peers_close(struct qnpu_nic *nic, struct qnpu_stream *stream);

/* exchange.c */
qnpu_check_fn qnpu_exchange_check;
qnpu_resume_fn qnpu_exchange_resume;

/* receiver.c. Processes the stream's frames. On failure it sets a trap. */
bool qnpu_peers_poll(struct qnpu_worker *worker, struct qnpu_peers *peers);

/* sender.c. Those that return false have set a trap. */
bool qnpu_sender_send(struct qnpu_worker *worker,
                      struct qnpu_connection *connection, unsigned opcode,
                      uint64_t offset, uint32_t size);
/*
 * The peer has received every frame up to @psn, and those of the next 64 whose
 * bit is set in @arrived.
 */
bool qnpu_sender_acknowledge(struct qnpu_worker *worker,
                             struct qnpu_connection *connection, uint32_t psn,
                             uint64_t arrived, bool probed);
/* Retransmits if the timer has expired, and sets the NIC's alarm. */
bool qnpu_sender_tick(struct qnpu_worker *worker,
                      struct qnpu_connection *connection);

static inline uint64_t qnpu_in_flight(const struct qnpu_connection *connection)
{
    return connection->sender.next - connection->sender.acknowledged;
}

#endif
