/* SPDX-License-Identifier: MIT */
/*
 * Helpers with which an op's lowering writes a packet that has symbolic fields.
 */
#ifndef LIBACCEL_COMPILER_BACKEND_PACKET_H
#define LIBACCEL_COMPILER_BACKEND_PACKET_H

#include "compiler/backend/program.h"
#include "kernels/images.h"

#define PACKET_MAX_WORDS                                      \
    ((sizeof(struct qnpu_launch) +                            \
      QNPU_LAUNCH_MAX_TENSORS * sizeof(struct qnpu_tensor)) / \
     sizeof(uint64_t))

struct packet {
    struct program *program;
    struct task task;
    /* The first failure, which packet_end() returns. */
    enum accel_status status;
    /* One for each word, and one for each size from data that they use. */
    struct fixup fixups[PACKET_MAX_WORDS + FIRST_RESERVED_REGISTER];
    /* Bytes, so that any packet's struct may be laid over them. */
    _Alignas(uint64_t) char body[PACKET_MAX_WORDS * sizeof(uint64_t)];
};

/*
 * Returns the zeroed body. Assign constant fields directly, and use
 * packet_set*() for symbolic ones.
 */
void *packet_begin(struct packet *packet, struct program *program,
                   const struct accel_value *node, enum qnpu_engine engine,
                   enum qnpu_opcode opcode, size_t size);
enum accel_status packet_end(struct packet *packet);

void packet_set(struct packet *packet, __le64 *field, accel_dim dim);
void packet_set_register(struct packet *packet, __le64 *field, unsigned reg);
void packet_set_sizes(struct packet *packet, __le64 *fields,
                      const accel_dim *dims, unsigned count);
/* Sets @field to the size in bytes of @elements of the layout's type. */
void packet_set_bytes(struct packet *packet, __le64 *field,
                      const struct layout *layout, accel_dim elements);
void packet_set_address(struct packet *packet, __le64 *field,
                        const struct layout *layout, enum access access);
void packet_set_log_address(struct packet *packet, __le64 *field);
void packet_set_view(struct packet *packet, struct qnpu_view *view,
                     const struct layout *layout, enum access access);

/* Begins a launch. It has one instance unless the caller sets the grid. */
struct qnpu_launch *packet_begin_launch(struct packet *packet,
                                        struct program *program,
                                        const struct accel_value *node,
                                        const struct kernel_image *kernel);
/*
 * Begins a launch with one instance for each block of the first input's lines
 * along @axis; see kernels/block.h. That input and the result are its first
 * tensors. Lines are columns of the tile only if @axis is not the last.
 */
struct qnpu_launch *packet_begin_rows(struct packet *packet,
                                      struct program *program,
                                      const struct accel_value *node,
                                      const struct kernel_image *kernel,
                                      unsigned axis);
/* Appends a tensor to the launch: an empty one, or one for a layout. */
struct qnpu_tensor *packet_next_tensor(struct packet *packet);
void packet_add_tensor(struct packet *packet, const struct layout *layout,
                       enum access access);
/* The kernel writes the tensor at index @written, and reads the others. */
void packet_add_tensors(struct packet *packet, const struct layout *layouts,
                        unsigned count, unsigned written);

/*
 * Copies between layouts of the same sizes, converting if their types differ.
 */
enum accel_status lower_copy(struct program *program,
                             const struct accel_value *node, struct layout dst,
                             struct layout src);

/* The lowering of an op that has a destination(). */
enum accel_status lower_moves(struct program *program,
                              const struct accel_value *node);

/* The destination() of an op whose result is its one input. */
bool destination_is_result(const struct accel_value *node, unsigned input,
                           struct layout *dst);
/* That of an op which writes its second input to its first. */
bool destination_is_first_input(const struct accel_value *node, unsigned input,
                                struct layout *dst);

#endif
