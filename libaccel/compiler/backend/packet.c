/* SPDX-License-Identifier: MIT */
/* Writes packets whose fields are symbolic. */
#include "compiler/backend/packet.h"

#include <string.h>

#include "compiler/backend/outer_dims.h"
#include "compiler/backend/tile_program.h"
#include "compiler/ir/op.h"
#include "kernels/abi.h"

void *packet_begin(struct packet *packet, struct program *program,
                   const struct accel_value *node, enum qnpu_engine engine,
                   enum qnpu_opcode opcode, size_t size)
{
    packet->program = program;
    packet->status = ACCEL_OK;
    packet->task = (struct task){
        .node = node,
        .loop = program->loop,
        .in_region = program->statements.count > 0,
        .engine = engine,
        .opcode = opcode,
        .body_words = size / sizeof(uint64_t),
    };
    return memset(packet->body, 0, sizeof(packet->body));
}

/* The queue will load this size, so the task reads the memory that holds it. */
static enum accel_status read_size(void *opaque, accel_dim atom)
{
    struct packet *packet = opaque;
    const struct accel_value *source =
        dim_entry(&packet->program->graph->dims, atom)->source;
    unsigned *count = &packet->task.fixup_count, sizes = 0;

    if (!source) {
        return error_set(ACCEL_ERROR_INVALID,
                         "it uses a size from data that nothing defines");
    }

    const struct storage *cell = program_storage(packet->program, source);

    for (; packet->fixups[*count - 1 - sizes].only_access; sizes++) {
        if (packet->fixups[*count - 1 - sizes].storage == cell) {
            return ACCEL_OK;
        }
    }
    if (sizes == FIRST_RESERVED_REGISTER) {
        return error_set(ACCEL_ERROR_UNSUPPORTED,
                         "it uses more than %u sizes from data", sizes);
    }
    packet->fixups[(*count)++] = (struct fixup){ .access = ACCESS_READ,
                                                 .storage = cell,
                                                 .only_access = true };
    return ACCEL_OK;
}

enum accel_status packet_end(struct packet *packet)
{
    struct program *program = packet->program;
    struct task *task = &packet->task;

    for (unsigned i = 0; i < task->fixup_count && packet->status == ACCEL_OK;
         i++) {
        packet->status = dim_visit_data(
            &program->graph->dims, packet->fixups[i].dim, read_size, packet);
    }
    if (packet->status != ACCEL_OK) {
        return node_error(task->node, packet->status, "%s", accel_last_error());
    }
    task->body = arena_copy(&program->arena, packet->body,
                            task->body_words * sizeof(*task->body));
    task->fixups = arena_copy(&program->arena, packet->fixups,
                              task->fixup_count * sizeof(*task->fixups));
    if (!task->body || !task->fixups) {
        return ACCEL_ERROR_NO_MEMORY;
    }
    return array_push(&program->tasks, task);
}

static void add_fixup(struct packet *packet, __le64 *field, struct fixup fixup)
{
    if (fixup.dim == ACCEL_DIM_INVALID) {
        packet->status = ACCEL_ERROR_UNSUPPORTED;
    }
    fixup.word = ((char *)field - packet->body) / sizeof(uint64_t);
    *field = 0;
    packet->fixups[packet->task.fixup_count++] = fixup;
}

void packet_set(struct packet *packet, __le64 *field, accel_dim dim)
{
    if (dim_is_number(dim)) {
        *field = dim;
    } else {
        add_fixup(packet, field, (struct fixup){ .dim = dim });
    }
}

void packet_set_register(struct packet *packet, __le64 *field, unsigned reg)
{
    add_fixup(packet, field, (struct fixup){ .reg = reg, .scale = 1 });
}

void packet_set_sizes(struct packet *packet, __le64 *fields,
                      const accel_dim *dims, unsigned count)
{
    for (unsigned i = 0; i < count; i++) {
        packet_set(packet, &fields[i], dims[i]);
    }
}

static accel_dim in_bytes(const struct layout *layout, accel_dim elements)
{
    return dim_mul(node_dims(layout->base), elements,
                   accel_dtype_size(layout->base->dtype));
}

void packet_set_bytes(struct packet *packet, __le64 *field,
                      const struct layout *layout, accel_dim elements)
{
    packet_set(packet, field, in_bytes(layout, elements));
}

void packet_set_address(struct packet *packet, __le64 *field,
                        const struct layout *layout, enum access access)
{
    add_fixup(packet, field,
              (struct fixup){
                  .access = access,
                  .storage = program_storage(packet->program, layout->base),
                  .dim = in_bytes(layout, layout->offset),
              });
}

void packet_set_log_address(struct packet *packet, __le64 *field)
{
    static const struct storage log = { .kind = STORAGE_LOG };

    add_fixup(packet, field,
              (struct fixup){ .access = ACCESS_WRITE, .storage = &log });
}

void packet_set_view(struct packet *packet, struct qnpu_view *view,
                     const struct layout *layout, enum access access)
{
    for (unsigned dim = QNPU_DIMS; dim < ACCEL_MAX_RANK; dim++) {
        if (layout->size[dim] != 1) {
            packet->status =
                error_set(ACCEL_ERROR_UNSUPPORTED,
                          "an operand has more than %d axes", QNPU_DIMS);
        }
    }
    packet_set_address(packet, &view->addr, layout, access);
    for (unsigned dim = 0; dim < QNPU_DIMS; dim++) {
        packet_set_bytes(packet, &view->stride[dim], layout,
                         layout->stride[dim]);
    }
}

static enum accel_status place_kernel(struct program *program,
                                      const struct kernel_image *kernel,
                                      size_t *offset)
{
    size_t next = recipe_align(program->image.constants.count);

    *offset = next;
    TRY(intern(&program->kernels, kernel->data, kernel->size, offset));
    if (*offset != next) {
        return ACCEL_OK;
    }
    return program_add_constant(program, kernel->data, kernel->size, offset);
}

struct qnpu_launch *packet_begin_launch(struct packet *packet,
                                        struct program *program,
                                        const struct accel_value *node,
                                        const struct kernel_image *kernel)
{
    static const struct storage constants = { .kind = STORAGE_CONSTANT };
    struct qnpu_launch *launch =
        packet_begin(packet, program, node, QNPU_ENGINE_TPC, QNPU_OP_LAUNCH,
                     sizeof(*launch));
    size_t offset;

    packet->status = place_kernel(program, kernel, &offset);
    add_fixup(packet, &launch->image_addr,
              (struct fixup){ .access = ACCESS_READ,
                              .storage = &constants,
                              .dim = offset });
    launch->image_size = kernel->size;
    for (unsigned dim = 0; dim < QNPU_DIMS; dim++) {
        launch->grid[dim] = 1;
    }
    return launch;
}

struct qnpu_tensor *packet_next_tensor(struct packet *packet)
{
    struct qnpu_launch *launch = (struct qnpu_launch *)packet->body;

    packet->task.body_words += sizeof(struct qnpu_tensor) / sizeof(uint64_t);
    return &launch->tensors[launch->tensor_count++];
}

void packet_add_tensor(struct packet *packet, const struct layout *layout,
                       enum access access)
{
    struct qnpu_tensor *tensor = packet_next_tensor(packet);

    tensor->dtype = layout->base->dtype;
    packet_set_sizes(packet, tensor->size, layout->size, QNPU_DIMS);
    packet_set_view(packet, &tensor->view, layout, access);
}

void packet_add_tensors(struct packet *packet, const struct layout *layouts,
                        unsigned count, unsigned written)
{
    for (unsigned i = 0; i < count; i++) {
        packet_add_tensor(packet, &layouts[i],
                          i == written ? ACCESS_WRITE : ACCESS_READ);
    }
}

/* Two tiles of this many lanes fit the host's first-level cache. */
#define CACHED_LANES 4096

struct qnpu_launch *packet_begin_rows(struct packet *packet,
                                      struct program *program,
                                      const struct accel_value *node,
                                      const struct kernel_image *kernel,
                                      unsigned axis)
{
    struct qnpu_launch *launch =
        packet_begin_launch(packet, program, node, kernel);
    struct dim_table *dims = node_dims(node);
    struct layout sides[] = {
        [ROW_INPUT] = layout_of(node->inputs[0]), [ROW_OUTPUT] = layout_of(node)
    };
    const accel_dim *size = sides[ROW_INPUT].size;
    accel_dim lines;
    bool columns;

    for (unsigned dim = layout_dim(node, axis); dim > 0; dim--) {
        layout_swap(&sides[ROW_INPUT], dim, dim - 1);
        layout_swap(&sides[ROW_OUTPUT], dim, dim - 1);
    }
    lower_outer_dims(sides, 2, 1);
    columns = axis != node->rank - 1 && sides[ROW_INPUT].stride[0] != 1;
    lines = dim_div(dims, CACHED_LANES,
                    dim_max(dims, size[0], CACHED_LANES / BLOCK_MOST_LINES));
    lines = dim_max(dims, lines, columns ? BLOCK_LEAST_COLUMNS : 1);
    if (columns) {
        lines = dim_min(dims, lines, dim_max(dims, size[1], 1));
    }

    packet_set_sizes(packet, &launch->grid[1], &size[2], QNPU_DIMS - 2);
    packet_set(
        packet, &launch->grid[0],
        dim_div(dims, dim_add(dims, size[1], dim_sub(dims, lines, 1)), lines));
    packet_set(packet, &launch->args[BLOCK_ARG_LINES], lines);
    launch->args[BLOCK_ARG_COLUMNS] = columns;
    packet_add_tensors(packet, sides, 2, ROW_OUTPUT);
    return launch;
}

enum accel_status lower_copy(struct program *program,
                             const struct accel_value *node, struct layout dst,
                             struct layout src)
{
    /* The layout pass has already placed the value at its destination. */
    if (memcmp(&dst, &src, sizeof(dst)) == 0) {
        return ACCEL_OK;
    }
    if (dst.base->dtype != src.base->dtype) {
        return lower_conversion(program, node, dst, src);
    }

    /* Results use a separate DMA engine, so that they do not delay loads. */
    enum qnpu_engine engine =
        node->op == &op_join ? QNPU_ENGINE_DMA1 : QNPU_ENGINE_DMA0;
    struct layout sides[] = { dst, src };
    struct packet packet;
    struct qnpu_copy *copy = packet_begin(&packet, program, node, engine,
                                          QNPU_OP_COPY, sizeof(*copy));

    layouts_sort(sides, 2);
    lower_outer_dims(sides, 2, 0);
    copy->element_size = accel_dtype_size(dst.base->dtype);
    packet_set_sizes(&packet, copy->size, sides[0].size, QNPU_DIMS);
    packet_set_view(&packet, &copy->dst, &sides[0], ACCESS_WRITE);
    packet_set_view(&packet, &copy->src, &sides[1], ACCESS_READ);
    return packet_end(&packet);
}

enum accel_status lower_moves(struct program *program,
                              const struct accel_value *node)
{
    struct layout dst;

    for (unsigned i = 0; i < node->input_count; i++) {
        if (node->op->destination(node, i, &dst)) {
            TRY(lower_copy(program, node, dst,
                           layout_broadcast(node->inputs[i], &dst)));
        }
    }
    return ACCEL_OK;
}

bool destination_is_result(const struct accel_value *node, unsigned input,
                           struct layout *dst)
{
    *dst = layout_of(node);
    return true;
}

bool destination_is_first_input(const struct accel_value *node, unsigned input,
                                struct layout *dst)
{
    *dst = layout_of(node->inputs[0]);
    return input == 1;
}
