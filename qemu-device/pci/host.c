/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * The callbacks through which the chip reaches QEMU.
 *
 * They run on the chip's threads, which must never take the BQL: reset and
 * unplug wait for those threads while they hold it.
 */

#include "qemu/osdep.h"
#include "qapi/error.h"
#include "qemu/main-loop.h"
#include "qemu/rcu.h"
#include "qemu/timer.h"
#include "qnpu/stream.h"
#include "device.h"
#include "trace.h"

/* How long a peer that waits for the IOMMU can delay a wipe. */
#define SERVE_INTERVAL_MS 1

static void host_thread_start(void *opaque)
{
    rcu_register_thread();
}

static void host_thread_end(void *opaque)
{
    rcu_unregister_thread();
}

/* One critical section keeps alive all the RAM that any worker maps. */
static void host_slice_start(void *opaque)
{
    rcu_read_lock();
}

static void host_slice_end(void *opaque)
{
    QnpuState *s = opaque;

    qnpu_dma_end_slice(s->dma);
    rcu_read_unlock();
}

static void *host_map(void *opaque, uint64_t addr, uint64_t *size, bool write)
{
    QnpuState *s = opaque;

    return qnpu_dma_map(s->dma, addr, size, write);
}

static void host_flush(void *opaque)
{
    QnpuState *s = opaque;

    qnpu_dma_flush(s->dma);
}

static void host_discard(void *opaque, uint64_t offset, uint64_t size)
{
    QnpuState *s = opaque;

    trace_qnpu_discard(s->id, offset, size);
    /* VFIO, for one, would go on using the pages that it has pinned. */
    if (ram_block_discard_is_disabled()) {
        qnpu_sparse_zero(&s->hbm_memory, offset, size);
    } else {
        qnpu_sparse_discard(&s->hbm_memory, offset, size);
    }
}

/* A PCI reset also calls this, with the BQL held. */
static void host_wipe(void *opaque)
{
    QnpuState *s = opaque;

    qatomic_set(&s->pending_vectors, QNPU_PENDING_WIPE);
    qemu_bh_schedule(s->bh);
    while (!qnpu_peers_wait_idle(&s->peers, SERVE_INTERVAL_MS)) {
        if (bql_locked()) {
            qnpu_dma_serve();
        }
    }
}

static void host_interrupt(void *opaque, unsigned vector)
{
    QnpuState *s = opaque;

    qatomic_or(&s->pending_vectors, BIT(vector));
    qemu_bh_schedule(s->bh);
}

static void host_bus_fault(void *opaque, unsigned fault, bool active)
{
    qnpu_faults_post(opaque, fault, active);
}

static void host_link_send(void *opaque, struct qnpu_frame *frame)
{
    QnpuState *s = opaque;

    trace_qnpu_frame(s->id, frame->to, frame->bytes[0], frame->size);
    qnpu_plug_send(s->plug, frame);
}

static uint32_t host_link_mtu(void *opaque, unsigned peer)
{
    QnpuState *s = opaque;

    return qnpu_plug_mtu(s->plug, peer);
}

static bool host_link_carrier(void *opaque, unsigned peer)
{
    QnpuState *s = opaque;

    return qnpu_plug_carrier(s->plug, peer);
}

static uint64_t host_clock_ns(void *opaque)
{
    return qemu_clock_get_ns(QEMU_CLOCK_REALTIME);
}

#define MEANING(name, value, meaning) \
    case value:                       \
        return meaning;

static const char *error_meaning(uint64_t error_class)
{
    switch (error_class) {
        QNPU_ERRORS(MEANING)
    }
    return "unknown error";
}

static void host_trace(void *opaque, enum qnpu_trace event,
                       const uint64_t args[4])
{
    QnpuState *s = opaque;

    switch (event) {
    case QNPU_TRACE_BAD_REGISTER:
        trace_qnpu_bad_register(s->id, args[0], args[1], args[2]);
        break;
    case QNPU_TRACE_BAD_DOORBELL:
        trace_qnpu_bad_doorbell(s->id, args[0], args[1]);
        break;
    case QNPU_TRACE_CONTROL:
        trace_qnpu_control(s->id, args[0], args[1]);
        break;
    case QNPU_TRACE_COMMAND:
        trace_qnpu_command(s->id, args[0], args[1], args[2]);
        break;
    case QNPU_TRACE_JOB_START:
        trace_qnpu_job_start(s->id, args[0], args[1]);
        break;
    case QNPU_TRACE_JOB_END:
        trace_qnpu_job_end(s->id, args[0], args[1], args[2]);
        break;
    case QNPU_TRACE_PACKET:
        trace_qnpu_packet(s->id, args[0], args[1], args[2], args[3]);
        break;
    case QNPU_TRACE_STREAM_ERROR:
        trace_qnpu_stream_error(s->id, args[0], error_meaning(args[1]), args[2],
                                args[3]);
        break;
    }
}

static const struct qnpu_host host = {
    .thread_start = host_thread_start,
    .thread_end = host_thread_end,
    .map = host_map,
    .slice_start = host_slice_start,
    .slice_end = host_slice_end,
    .flush = host_flush,
    .discard = host_discard,
    .wipe = host_wipe,
    .interrupt = host_interrupt,
    .clock_ns = host_clock_ns,
    .trace = host_trace,
    .bus_fault = host_bus_fault,
    .link_send = host_link_send,
    .link_mtu = host_link_mtu,
    .link_carrier = host_link_carrier,
};

bool qnpu_host_start_chip(QnpuState *s, Error **errp)
{
    static struct qnpu_fabric fabric = QNPU_FABRIC_INITIALIZER;
    struct qnpu_message why;

    s->plug = qnpu_plug_new(&fabric, &s->config, &s->nodes, &why);
    if (s->plug) {
        s->chip = qnpu_chip_new(&s->config, s->hbm_memory.base, &host, s, &why);
    }
    if (!s->chip) {
        g_clear_pointer(&s->plug, qnpu_plug_free);
        error_setg(errp, "%s", why.text);
        return false;
    }
    qnpu_plug_set_chip(s->plug, s->chip);
    qnpu_peers_set_chip(&s->peers, s->chip);
    return true;
}

void qnpu_host_stop_chip(QnpuState *s)
{
    qnpu_peers_set_chip(&s->peers, NULL);
    qnpu_plug_set_chip(s->plug, NULL);
    g_clear_pointer(&s->chip, qnpu_chip_free);
    g_clear_pointer(&s->plug, qnpu_plug_free);
}
