/* SPDX-License-Identifier: MIT */
/*
 * Checks every index in a recipe's image. The chip checks the packets' own
 * accesses, and confines them to the address space of the open device.
 */
#include "runtime/recipe_file.h"

#include <string.h>

#include "qnpu/mmu.h"
#include "qnpu/packets.h"
#include "qnpu/stream.h"

#include "util/error.h"

static bool is_string(const struct recipe_image *image, uint64_t offset)
{
    return offset < image->strings.count;
}

static bool is_dim_before(accel_dim dim, size_t exprs)
{
    return dim_is_number(dim) || dim_index(dim) < exprs;
}

static bool is_dim(const struct recipe_image *image, accel_dim dim)
{
    return is_dim_before(dim, image->exprs.count);
}

static bool expr_is_valid(const struct recipe_image *image, size_t i)
{
    const struct expr *expr = &image->exprs.items[i];

    return expr->kind >= EXPR_SYMBOL && expr->kind <= EXPR_ROUND &&
           is_dim_before(expr->a, i) && is_dim_before(expr->b, i) &&
           (expr->kind != EXPR_SYMBOL ||
            (uint64_t)expr->factor < image->symbols.count);
}

static bool symbol_is_valid(const struct recipe_image *image, size_t i)
{
    const struct recipe_symbol *symbol = &image->symbols.items[i];

    return is_string(image, symbol->name) && symbol->min >= 0 &&
           symbol->min <= symbol->max && symbol->max < DIM_LIMIT;
}

static bool tensor_is_valid(const struct recipe_image *image, size_t i)
{
    const struct recipe_tensor *tensor = &image->tensors.items[i];

    for (unsigned axis = 0; axis < ACCEL_MAX_RANK; axis++) {
        if (!is_dim(image, tensor->shape[axis])) {
            return false;
        }
    }
    /* The tensors that are dumped come last. */
    return is_string(image, tensor->name) && accel_dtype_size(tensor->dtype) &&
           is_dim(image, tensor->bytes) && tensor->rank <= ACCEL_MAX_RANK &&
           tensor->written <= 1 && tensor->dumped <= 1 &&
           (i == 0 || tensor->dumped >= tensor[-1].dumped);
}

static bool guard_is_valid(const struct recipe_image *image, size_t i)
{
    const struct recipe_guard *guard = &image->guards.items[i];

    return is_string(image, guard->message) && is_dim(image, guard->low) &&
           is_dim(image, guard->high);
}

static bool slot_is_valid(const struct recipe_image *image, size_t i)
{
    return is_dim(image, image->slots.items[i]);
}

static bool figure_is_valid(const struct recipe_image *image, size_t i)
{
    return is_string(image, image->figures.items[i].name);
}

static enum accel_status
check_each(const struct recipe_image *image, const char *what, size_t count,
           bool (*is_valid)(const struct recipe_image *, size_t))
{
    for (size_t i = 0; i < count; i++) {
        if (!is_valid(image, i)) {
            return error_set(ACCEL_ERROR_INVALID, "its %s %zu is invalid", what,
                             i);
        }
    }
    return ACCEL_OK;
}

static bool patch_is_valid(const struct recipe_image *image,
                           const struct recipe_packet *packet, unsigned i)
{
    struct qnpu_patch patch = recipe_packet_patch(packet, i);

    return patch.word < packet->header.body_words &&
           (patch.source == QNPU_SOURCE_PARAM
                ? patch.index < recipe_param_count(image)
                : patch.source == QNPU_SOURCE_REGISTER &&
                      patch.index < QNPU_QUEUE_REGISTERS);
}

static enum accel_status check_packets(const struct recipe_image *image,
                                       unsigned engine)
{
    size_t count = image->packets[engine].count;

    for (size_t at = 0; at < count;) {
        struct recipe_packet packet = recipe_packet_at(image, engine, at);
        bool valid = packet.words <= count - at &&
                     packet.header.body_words <= QNPU_PACKET_MAX_BODY_WORDS &&
                     is_string(image, packet.header.label);

        for (unsigned i = 0; valid && i < packet.header.patch_count; i++) {
            valid = patch_is_valid(image, &packet, i);
        }
        if (!valid) {
            return error_set(ACCEL_ERROR_INVALID,
                             "the packet at word %zu of engine %u is invalid",
                             at, engine);
        }
        at += packet.words;
    }
    return ACCEL_OK;
}

static enum accel_status check_strings(const struct recipe_image *image)
{
    if (image->strings.count > 0 &&
        image->strings.items[image->strings.count - 1] != '\0') {
        return error_set(ACCEL_ERROR_INVALID, "its last string has no end");
    }
    return ACCEL_OK;
}

static enum accel_status check_init(const struct recipe_image *init)
{
    uint64_t total = 0;

    if (recipe_image_check(init) != ACCEL_OK) {
        return error_set(ACCEL_ERROR_INVALID, "its init job: %s",
                         accel_last_error());
    }
    if (init->symbols.count > 0) {
        return error_set(ACCEL_ERROR_INVALID, "its init job has symbols");
    }
    for (size_t i = 0; i < init->tensors.count; i++) {
        const struct recipe_tensor *tensor = &init->tensors.items[i];

        if (tensor->dumped || !dim_is_number(tensor->bytes) ||
            (uint64_t)tensor->bytes >= QNPU_SRAM_BASE - total) {
            return error_set(ACCEL_ERROR_INVALID,
                             "its folded constant %zu is invalid", i);
        }
        total += tensor->bytes;
    }
    return ACCEL_OK;
}

enum accel_status recipe_image_check(const struct recipe_image *image)
{
    if (recipe_param_count(image) > QNPU_JOB_MAX_PARAMS) {
        return error_set(ACCEL_ERROR_INVALID,
                         "it has %zu parameters, more than %d",
                         recipe_param_count(image), QNPU_JOB_MAX_PARAMS);
    }
    TRY(check_strings(image));
    TRY(check_each(image, "size", image->exprs.count, expr_is_valid));
    TRY(check_each(image, "symbol", image->symbols.count, symbol_is_valid));
    TRY(check_each(image, "tensor", image->tensors.count, tensor_is_valid));
    TRY(check_each(image, "guard", image->guards.count, guard_is_valid));
    TRY(check_each(image, "slot", image->slots.count, slot_is_valid));
    TRY(check_each(image, "figure", image->figures.count, figure_is_valid));
    for (unsigned engine = 0; engine < QNPU_ENGINE_COUNT; engine++) {
        TRY(check_packets(image, engine));
    }
    return image->init ? check_init(image->init) : ACCEL_OK;
}
