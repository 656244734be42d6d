/* SPDX-License-Identifier: MIT */
/* The cost of each kind of packet on real silicon. */
#include "cost.h"

#include "../nic/connection.h"
#include "../tpc/launch.h"

static const uint64_t *figures_of(const struct qnpu_worker *worker)
{
    return worker->config->figures;
}

/* Outside the chip, a run of adjacent bytes is moved in whole granules. */
static void add_runs(struct qnpu_worker *worker, struct qnpu_cost *cost,
                     uint64_t addr, double runs, double run, double span)
{
    enum qnpu_memory memory = qnpu_memory_at(&worker->mmu, addr);
    double granule = figures_of(worker)[QNPU_FIGURE_ACCESS_GRANULE];
    double whole = fmin(runs * qnpu_round_up(run, granule), span);

    cost->bytes[memory] +=
        memory == QNPU_MEMORY_SRAM ? runs * run : fmax(whole, runs * run);
}

static void add_view(struct qnpu_worker *worker, struct qnpu_cost *cost,
                     const struct qnpu_view *view, const __le64 size[QNPU_DIMS],
                     unsigned element_size)
{
    double bytes = qnpu_view_bytes(view, size, element_size);
    double run = element_size, span = element_size;

    for (unsigned i = 0; i < QNPU_DIMS * QNPU_DIMS; i++) {
        run *= view->stride[i % QNPU_DIMS] == run ? size[i % QNPU_DIMS] : 1;
    }
    for (unsigned dim = 0; dim < QNPU_DIMS; dim++) {
        span += (double)(size[dim] - 1) * view->stride[dim];
    }
    add_runs(worker, cost, view->addr, bytes / run, run, span);
}

/* The memories work in parallel with each other and with the engine. */
static void finish(const struct qnpu_worker *worker, struct qnpu_cost *cost)
{
    const uint64_t *figures = figures_of(worker);

    cost->latency_ns += figures[QNPU_FIGURE_PACKET_NS];
    for (unsigned i = 0; i < QNPU_RESOURCE_COUNT; i++) {
        if (i >= QNPU_RESOURCE_HBM) {
            cost->ns[i] =
                qnpu_memory_ns(figures, i, cost->bytes[i - QNPU_RESOURCE_HBM]);
        }
        cost->alone_ns = fmax(cost->alone_ns, cost->ns[i]);
    }
}

void qnpu_copy_cost(struct qnpu_worker *worker, struct qnpu_stream *stream,
                    const struct qnpu_work *work, struct qnpu_cost *cost)
{
    const struct qnpu_copy *copy = (const void *)work->body;

    add_view(worker, cost, &copy->dst, copy->size, copy->element_size);
    if (work->header.opcode == QNPU_OP_COPY) {
        add_view(worker, cost, &copy->src, copy->size, copy->element_size);
    }
    finish(worker, cost);
}

void qnpu_indexed_cost(struct qnpu_worker *worker, struct qnpu_stream *stream,
                       const struct qnpu_work *work, struct qnpu_cost *cost)
{
    const struct qnpu_indexed *packet = (const void *)work->body;
    double count = packet->count, row = packet->row_bytes;

    add_runs(worker, cost, packet->table.addr, count, row, INFINITY);
    add_runs(worker, cost, packet->rows.addr, count, row,
             count * packet->rows.stride);
    add_runs(worker, cost, packet->index.addr, count,
             qnpu_dtype_size(packet->index_dtype),
             count * packet->index.stride);
    finish(worker, cost);
}

/*
 * We assume that all chips do the same exchange at the same time. So a link
 * carries a transfer once for each link that the transfer crosses in that
 * direction.
 */
void qnpu_exchange_cost(struct qnpu_worker *worker, struct qnpu_stream *stream,
                        const struct qnpu_work *work, struct qnpu_cost *cost)
{
    const struct qnpu_transfer *transfers = (const void *)work->body;
    const struct qnpu_nic *nic = qnpu_chip_nic(worker->chip);
    const struct qnpu_peers *peers = qnpu_stream_peers(stream);
    const uint64_t *figures = figures_of(worker);
    double out[QNPU_MAX_PORTS] = { 0 }, in[QNPU_MAX_PORTS] = { 0 }, most = 0;
    unsigned hops = 0;

    for (unsigned i = 0; i < work->units; i++) {
        const struct qnpu_transfer *transfer = &transfers[i];
        struct qnpu_route route =
            qnpu_route(&nic->shape, nic->id,
                       qnpu_connection_of(peers, transfer->connection)->chip);

        for (unsigned leg = 0; leg < route.legs; leg++) {
            unsigned way = route.way[leg];

            out[way] += (double)transfer->send.size * route.links[leg];
            in[way] += (double)transfer->receive.size * route.links[leg];
            most = fmax(most, fmax(out[way], in[way]));
        }
        hops = qnpu_max(hops, route.hops);
    }
    for (unsigned i = 0; i < work->operand_count; i++) {
        const struct qnpu_operand *operand = &work->operands[i];

        cost->bytes[qnpu_memory_at(&worker->mmu, operand->addr)] +=
            operand->bytes;
    }
    cost->ns[QNPU_RESOURCE_LINK] = qnpu_way_ns(figures, &nic->shape, most);
    cost->latency_ns = (double)hops * figures[QNPU_FIGURE_LINK_NS];
    finish(worker, cost);
}

struct products {
    unsigned a, b;
    double count, m, n, k;
};

/* The first two operands are the factors, unless K is zero. */
static void multiply(struct qnpu_worker *worker, const struct qnpu_work *work,
                     struct products p, struct qnpu_cost *cost)
{
    const uint64_t *figures = figures_of(worker);
    const struct qnpu_operand *operands = work->operands, *larger = NULL;
    double passes = 1;

    /*
     * The smaller factor is kept in half of SRAM, one part at a time. The
     * larger one is read once for each part.
     */
    if (p.k > 0 && work->operand_count > 2) {
        double smaller = qnpu_min(operands[0].bytes, operands[1].bytes);

        larger = &operands[operands[1].bytes > operands[0].bytes];
        passes = ceil(2 * smaller / p.count / figures[QNPU_FIGURE_SRAM_SIZE]);
    }
    for (unsigned i = 0; i < work->operand_count; i++) {
        cost->bytes[qnpu_memory_at(&worker->mmu, operands[i].addr)] +=
            (double)operands[i].bytes * (&operands[i] == larger ? passes : 1);
    }
    cost->mme_ops = 2 * p.count * p.m * p.n * p.k;
    cost->ns[QNPU_RESOURCE_MME] =
        p.count * qnpu_mme_ns(figures, p.a, p.b, p.m, p.n, p.k);
    cost->latency_ns = qnpu_mme_fill_ns(figures);
    finish(worker, cost);
}

void qnpu_gemm_cost(struct qnpu_worker *worker, struct qnpu_stream *stream,
                    const struct qnpu_work *work, struct qnpu_cost *cost)
{
    const struct qnpu_gemm *gemm = (const void *)work->body;
    bool widened = work->header.opcode == QNPU_OP_QUANTIZED_GEMM;
    const struct products products = {
        .a = gemm->a.dtype,
        .b = widened ? QNPU_BF16 : gemm->b.dtype,
        .count = (double)gemm->batch[0] * gemm->batch[1] * gemm->batch[2],
        .m = gemm->m,
        .n = gemm->n,
        .k = gemm->k,
    };

    multiply(worker, work, products, cost);
}

void qnpu_conv_cost(struct qnpu_worker *worker, struct qnpu_stream *stream,
                    const struct qnpu_work *work, struct qnpu_cost *cost)
{
    const struct qnpu_conv *conv = (const void *)work->body;
    const struct qnpu_conv_axis *axis = conv->axis;
    const struct products products = {
        .a = conv->input.dtype,
        .b = conv->weights.dtype,
        .count = conv->groups,
        .m = (double)conv->images * axis[0].output * axis[1].output,
        .n = conv->out_channels,
        .k = (double)conv->in_channels * axis[0].window * axis[1].window,
    };

    multiply(worker, work, products, cost);
}

/* When a kernel rereads part of a tensor, that counts as SRAM traffic. */
static void add_tensor(struct qnpu_worker *worker, struct qnpu_cost *cost,
                       const struct qnpu_tensor *tensor, const uint64_t *tally)
{
    enum qnpu_memory memory = qnpu_memory_at(&worker->mmu, tensor->view.addr);
    double moved = (double)tally[QNPU_TALLY_READ] + tally[QNPU_TALLY_WRITTEN];
    struct qnpu_cost once = { 0 };

    if (memory != QNPU_MEMORY_SRAM) {
        add_view(worker, &once, &tensor->view, tensor->size,
                 qnpu_dtype_size(tensor->dtype));

        double outside =
            fmin(tally[QNPU_TALLY_GRANULE_BYTES],
                 fmax(once.bytes[memory], tally[QNPU_TALLY_WRITTEN]));

        cost->bytes[memory] += outside;
        moved = fmax(moved - outside, 0);
    }
    cost->bytes[QNPU_MEMORY_SRAM] += moved;
}

void qnpu_launch_cost(struct qnpu_worker *worker, struct qnpu_stream *stream,
                      const struct qnpu_work *work, struct qnpu_cost *cost)
{
    const struct qnpu_launch *launch = (const void *)work->body;
    const struct qnpu_tally *tally = &qnpu_stream_tpc(stream)->tally;
    const uint64_t *figures = figures_of(worker), *sums = tally->sums;
    double instances = work->units, cores = figures[QNPU_FIGURE_TPC_COUNT];
    double tpc = qnpu_tpc_ns(figures, (double)sums[QNPU_TALLY_ISSUED] +
                                          sums[QNPU_TALLY_INSTRUCTIONS]);
    double mme = sums[QNPU_TALLY_MME_FS] / QNPU_FS_PER_NS;
    /*
     * Cores sit idle in the last wave of instances. In an in-order launch, only
     * one core works at a time.
     */
    double slots = launch->flags & QNPU_LAUNCH_IN_ORDER
                       ? instances * cores
                       : qnpu_round_up(instances, cores);

    for (unsigned i = 0; i < launch->tensor_count; i++) {
        if (tally->tensors[i][QNPU_TALLY_GRANULE_BYTES]) {
            add_tensor(worker, cost, &launch->tensors[i], tally->tensors[i]);
        }
    }
    cost->ns[QNPU_RESOURCE_TPC] = tpc;
    cost->ns[QNPU_RESOURCE_MME] = mme;
    cost->alone_ns = tpc * slots / instances + mme -
                     sums[QNPU_TALLY_OVERLAP_FS] / QNPU_FS_PER_NS;
    cost->mme_ops = sums[QNPU_TALLY_MME_OPS];
    cost->tpc_lanes = sums[QNPU_TALLY_LANES];
    finish(worker, cost);
}
