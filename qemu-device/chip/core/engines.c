/* SPDX-License-Identifier: MIT */
/* Connects the engines to the chip and to its streams. */
#include "internal.h"

struct qnpu_mme_state *qnpu_stream_mme(struct qnpu_stream *stream)
{
    return &stream->mme;
}

struct qnpu_tpc_state *qnpu_stream_tpc(struct qnpu_stream *stream)
{
    return &stream->tpc;
}

struct qnpu_peers *qnpu_stream_peers(struct qnpu_stream *stream)
{
    return &stream->peers;
}

struct qnpu_nic *qnpu_chip_nic(struct qnpu_chip *chip)
{
    return &chip->nic;
}

struct qnpu_stream *qnpu_stream_find(struct qnpu_chip *chip, uint64_t id)
{
    return id < QNPU_MAX_STREAMS ? chip->streams[id] : NULL;
}

const struct qnpu_error *qnpu_stream_error(const struct qnpu_stream *stream)
{
    return &stream->error;
}

uint64_t qnpu_job_number(const struct qnpu_stream *stream)
{
    return stream->completed;
}

struct qnpu_stream *qnpu_running_stream(const struct qnpu_worker *worker)
{
    return worker->chip->slice.stream;
}

struct qnpu_checker *qnpu_running_checker(const struct qnpu_worker *worker)
{
    return worker->chip->slice.checker;
}

uint64_t qnpu_clock(struct qnpu_chip *chip)
{
    return chip->host.clock_ns(chip->opaque);
}

void qnpu_chip_count(struct qnpu_chip *chip, enum qnpu_counter counter)
{
    chip->counters[counter]++;
}

void qnpu_chip_receive(struct qnpu_chip *chip, struct qnpu_frame *frame)
{
    qnpu_nic_receive(&chip->nic, frame);
}

bool qnpu_chip_carrier(struct qnpu_chip *chip, unsigned peer)
{
    return qnpu_nic_carrier(&chip->nic, peer);
}
