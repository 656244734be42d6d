/* SPDX-License-Identifier: MIT */
/*
 * A compiled graph as plain data, tied to no device: what the compiler gives
 * the runtime. Its packets take every address and every varying size from the
 * parameter block, which holds, in order, the address of the constants, of the
 * log, of each tensor and of each slot, and then the value of each expression.
 */
#ifndef LIBACCEL_RUNTIME_RECIPE_IMAGE_H
#define LIBACCEL_RUNTIME_RECIPE_IMAGE_H

#include "accel/recipe.h"
#include "qnpu/packets.h"

#include "runtime/expr.h"
#include "util/array.h"

/* Slots and constants are aligned to the TPC's access granule. */
#define RECIPE_ALIGNMENT 256

/* Fields called name or message are offsets into the image's strings. */
struct recipe_symbol {
    uint64_t name;
    int64_t min, max;
};

struct recipe_tensor {
    uint64_t name;
    uint32_t dtype;
    uint32_t written;
    accel_dim bytes;
    uint32_t rank;
    /* A launch allocates its buffer and dumps it to a file. These come last. */
    uint32_t dumped;
    accel_dim shape[ACCEL_MAX_RANK];
};

/* The recipe is valid only on a device with this hardware parameter value. */
struct recipe_figure {
    uint64_t name;
    uint64_t value;
};

/* A launch is refused with @message unless @low <= @high. */
struct recipe_guard {
    uint64_t message;
    accel_dim low, high;
};

struct recipe_image {
    ARRAY(char) strings;
    ARRAY(struct expr) exprs;
    ARRAY(struct recipe_symbol) symbols;
    ARRAY(struct recipe_tensor) tensors;
    ARRAY(struct recipe_guard) guards;
    /*
     * The sizes of the slots for intermediate values, in the order in which
     * they get SRAM.
     */
    ARRAY(accel_dim) slots;
    /* Kernels and constant tensors. */
    ARRAY(uint8_t) constants;
    ARRAY(struct recipe_figure) figures;
    /* Only in the files of the disk cache. */
    ARRAY(uint64_t) cache_key;
    /* A packet's label is an offset into the strings. */
    ARRAY(uint64_t) packets[QNPU_ENGINE_COUNT];
    /*
     * The initialisation job, or NULL. It runs when the recipe is loaded, and
     * its tensors are the folded constants. It has no symbols and no init.
     */
    struct recipe_image *init;
};

#define RECIPE_PARAM_CONSTANTS 0
/* Zero unless a kernel prints. */
#define RECIPE_PARAM_LOG 1

static inline size_t recipe_tensor_param(size_t tensor)
{
    return RECIPE_PARAM_LOG + 1 + tensor;
}

static inline size_t recipe_slot_param(const struct recipe_image *image,
                                       size_t slot)
{
    return recipe_tensor_param(image->tensors.count) + slot;
}

static inline size_t recipe_expr_param(const struct recipe_image *image,
                                       size_t expr)
{
    return recipe_slot_param(image, image->slots.count) + expr;
}

static inline size_t recipe_param_count(const struct recipe_image *image)
{
    return recipe_expr_param(image, image->exprs.count);
}

static inline uint64_t recipe_align(uint64_t bytes)
{
    return (bytes + RECIPE_ALIGNMENT - 1) / RECIPE_ALIGNMENT * RECIPE_ALIGNMENT;
}

struct recipe_packet {
    struct qnpu_packet header;
    const uint64_t *body;
    /* With the header and the patches. */
    size_t words;
};

/* The packet whose header is word @at of an engine's. */
struct recipe_packet recipe_packet_at(const struct recipe_image *image,
                                      unsigned engine, size_t at);
struct qnpu_patch recipe_packet_patch(const struct recipe_packet *packet,
                                      unsigned index);

/* How many tensors the caller of a launch binds. */
size_t recipe_bound_tensors(const struct recipe_image *image);
/*
 * Checks the symbols and the guards, and fills in a value for each expression.
 */
enum accel_status recipe_evaluate(const struct recipe_image *image,
                                  const int64_t *symbols, int64_t *values);
/*
 * Gives each slot an address in SRAM or, below QNPU_SRAM_BASE, an offset in a
 * workspace of *@workspace_size bytes.
 */
enum accel_status recipe_place_slots(const struct recipe_image *image,
                                     const int64_t *values, uint64_t sram_size,
                                     uint64_t *addresses,
                                     uint64_t *workspace_size);

/*
 * On the device, the folded constants follow the stored ones in one buffer.
 * Returns its size, and fills in an offset for each tensor of the init job.
 */
uint64_t recipe_place_folded(const struct recipe_image *image,
                             uint64_t *offsets);

/* Gives @image an empty init job, unless it has one. */
enum accel_status recipe_image_add_init(struct recipe_image *image);
void recipe_image_free(struct recipe_image *image);

const struct recipe_image *recipe_image_of(const struct accel_recipe *recipe);
/* NULL unless the recipe is loaded on a device. */
struct accel_device *recipe_device(const struct accel_recipe *recipe);
/* About how much host memory and HBM a loaded recipe takes. */
uint64_t recipe_bytes(const struct accel_recipe *recipe);
enum accel_status recipe_set_dump_dir(struct accel_recipe *recipe,
                                      const char *folder);

/* Takes ownership of @image, even on failure. @device may be NULL. */
enum accel_status recipe_create(struct accel_device *device,
                                struct recipe_image *image,
                                struct accel_recipe **recipe);

#endif
