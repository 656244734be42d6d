/* SPDX-License-Identifier: MIT */
/* Turns a collective's plan into packets for the NIC and the TPC. */
#include "compiler/backend/collective/plan.h"

#include <stdlib.h>

#include "compiler/backend/packet.h"
#include "kernels/abi.h"

struct writer {
    struct plan *plan;
    struct program *program;
    const struct accel_value *node;
    struct layout memories[MEMORY_COUNT];
    accel_dim tag;
};

static struct layout layout_at(const struct writer *w, struct span span)
{
    const struct layout *memory = &w->memories[span.memory];
    struct layout layout = {
        .base = memory->base,
        .offset = dim_add(w->plan->dims, memory->offset, span.offset),
        .size = { span.count },
        .stride = { span.count != 1 },
    };

    for (unsigned dim = 1; dim < ACCEL_MAX_RANK; dim++) {
        layout.size[dim] = 1;
    }
    return layout;
}

static void set_span(const struct writer *w, struct packet *packet,
                     struct qnpu_span *field, struct span span,
                     enum access access)
{
    if (span.memory) {
        struct layout layout = layout_at(w, span);

        packet_set_address(packet, &field->addr, &layout, access);
        packet_set_bytes(packet, &field->size, &layout, span.count);
    }
}

static enum accel_status add_exchange(const struct writer *w,
                                      const struct transfer *transfers,
                                      size_t count)
{
    struct packet packet;
    struct qnpu_transfer *body =
        packet_begin(&packet, w->program, w->node, QNPU_ENGINE_NIC,
                     QNPU_OP_EXCHANGE, count * sizeof(*body));

    _Static_assert(QNPU_EXCHANGE_MAX_TRANSFERS * sizeof(*body) <=
                       sizeof(packet.body),
                   "the largest exchange must fit");
    for (size_t i = 0; i < count; i++) {
        body[i].connection = transfers[i].peer;
        packet_set(&packet, &body[i].tag, w->tag);
        set_span(w, &packet, &body[i].send, transfers[i].send, ACCESS_READ);
        set_span(w, &packet, &body[i].receive, transfers[i].receive,
                 ACCESS_WRITE);
    }
    return packet_end(&packet);
}

static void add_rows(const struct writer *w, struct packet *packet,
                     struct span span, unsigned rows, accel_dim pitch,
                     enum access access)
{
    struct qnpu_tensor *tensor = packet_next_tensor(packet);
    struct layout layout = layout_at(w, span);
    const accel_dim sizes[] = { span.count, rows, 1, 1, 1 };

    tensor->dtype = w->plan->dtype;
    tensor->view.stride[0] = qnpu_dtype_size(tensor->dtype);
    packet_set_sizes(packet, tensor->size, sizes, QNPU_DIMS);
    packet_set_address(packet, &tensor->view.addr, &layout, access);
    packet_set_bytes(packet, &tensor->view.stride[1], &layout, pitch);
}

static enum accel_status add_combination(const struct writer *w,
                                         const struct combination *sum)
{
    static const enum combine_op ops[] = {
        [ACCEL_COMBINE_SUM] = COMBINE_SUM,
        [ACCEL_COMBINE_PRODUCT] = COMBINE_PRODUCT,
        [ACCEL_COMBINE_MIN] = COMBINE_MIN,
        [ACCEL_COMBINE_MAX] = COMBINE_MAX,
        [ACCEL_COMBINE_MEAN] = COMBINE_SUM,
    };
    unsigned lane_size = qnpu_dtype_size(w->plan->dtype) == 8 ? 8 : 4;
    struct packet packet;
    struct qnpu_launch *launch =
        packet_begin_launch(&packet, w->program, w->node, &kernel_combine);

    packet_set(
        &packet, &launch->grid[0],
        dim_div_up(w->plan->dims, sum->own.count, COMBINE_BYTES / lane_size));
    launch->args[COMBINE_ARG_OP] = ops[w->plan->op];
    launch->args[COMBINE_ARG_POSITION] = sum->position;
    launch->args[COMBINE_ARG_DIVISOR] = sum->divisor;
    add_rows(w, &packet, sum->own, 1, 0, ACCESS_READ);
    add_rows(w, &packet, sum->others, sum->count, sum->pitch, ACCESS_READ);
    add_rows(w, &packet, sum->result, 1, 0, ACCESS_WRITE);
    return packet_end(&packet);
}

#define COMPARE(a, b) (((a) > (b)) - ((a) < (b)))

static int compare_transfers(const void *left, const void *right)
{
    const struct transfer *a = left, *b = right;

    return 4 * COMPARE(a->step, b->step) + 2 * COMPARE(a->batch, b->batch) +
           COMPARE(a->order, b->order);
}

static int compare_combinations(const void *left, const void *right)
{
    const struct combination *a = left, *b = right;

    return 2 * COMPARE(a->step, b->step) + COMPARE(a->order, b->order);
}

/* Every step has a transfer. */
static enum accel_status add_steps(const struct writer *w)
{
    struct transfer *transfers = w->plan->transfers.items;
    struct combination *sums = w->plan->combinations.items;
    size_t count = w->plan->transfers.count, done = 0;
    size_t sum_count = w->plan->combinations.count;

    if (count) {
        qsort(transfers, count, sizeof(*transfers), compare_transfers);
    }
    if (sum_count) {
        qsort(sums, sum_count, sizeof(*sums), compare_combinations);
    }
    for (size_t first = 0, end = 0; first < count; first = end) {
        while (end < count && transfers[end].step == transfers[first].step &&
               transfers[end].batch == transfers[first].batch) {
            end++;
        }
        TRY(add_exchange(w, &transfers[first], end - first));
        while (done < sum_count &&
               (end == count || sums[done].step < transfers[end].step)) {
            TRY(add_combination(w, &sums[done++]));
        }
    }
    return ACCEL_OK;
}

static enum accel_status write_plan(struct writer *w)
{
    struct plan *plan = w->plan;
    struct dim_table *dims = plan->dims;
    accel_dim elements = dim_mul(dims, plan->rows, plan->row_elements);
    bool rooted = plan->kind == COLLECTIVE_BROADCAST;

    w->tag = dim_add(
        dims, dim_mul(dims, elements, TAG_COUNT_UNIT),
        tag_kind(plan->kind, plan->dtype, rooted ? plan->root : plan->op));
    if (w->node->input_count) {
        w->memories[MEMORY_INPUT] = layout_of(w->node->inputs[0]);
    }
    w->memories[MEMORY_RESULT] = layout_of(w->node);
    TRY(plan_collective(plan));
    for (unsigned i = MEMORY_STAGING; i < MEMORY_COUNT; i++) {
        TRY(program_add_scratch(w->program, w->node, plan->dtype,
                                plan->scratch[i], &w->memories[i].base));
    }
    if (plan->copy_to.memory) {
        TRY(lower_copy(w->program, w->node, layout_at(w, plan->copy_to),
                       layout_at(w, plan->copy_from)));
    }
    return add_steps(w);
}

enum accel_status plan_lower(struct plan *plan, struct program *program,
                             const struct accel_value *node)
{
    struct writer writer = { .plan = plan, .program = program, .node = node };
    enum accel_status status = write_plan(&writer);

    free(plan->transfers.items);
    free(plan->combinations.items);
    return status;
}
