/* SPDX-License-Identifier: MIT */
/* Queries on a recipe's image that need no device. */
#include "runtime/recipe_image.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "qnpu/mmu.h"

#include "util/error.h"

#define PATCH_WORDS (sizeof(struct qnpu_patch) / sizeof(uint64_t))

enum accel_status recipe_image_add_init(struct recipe_image *image)
{
    if (!image->init) {
        image->init = calloc(1, sizeof(*image->init));
    }
    return image->init ? ACCEL_OK : error_no_memory();
}

void recipe_image_free(struct recipe_image *image)
{
    if (image->init) {
        recipe_image_free(image->init);
        free(image->init);
    }
    free(image->strings.items);
    free(image->exprs.items);
    free(image->symbols.items);
    free(image->tensors.items);
    free(image->guards.items);
    free(image->slots.items);
    free(image->constants.items);
    free(image->figures.items);
    free(image->cache_key.items);
    for (unsigned engine = 0; engine < QNPU_ENGINE_COUNT; engine++) {
        free(image->packets[engine].items);
    }
    *image = (struct recipe_image){ 0 };
}

struct recipe_packet recipe_packet_at(const struct recipe_image *image,
                                      unsigned engine, size_t at)
{
    const uint64_t *words = &image->packets[engine].items[at];
    struct recipe_packet packet = { .body = words + 1 };

    memcpy(&packet.header, words, sizeof(packet.header));
    packet.words =
        1 + packet.header.body_words + packet.header.patch_count * PATCH_WORDS;
    return packet;
}

struct qnpu_patch recipe_packet_patch(const struct recipe_packet *packet,
                                      unsigned index)
{
    struct qnpu_patch patch;

    memcpy(&patch,
           packet->body + packet->header.body_words + index * PATCH_WORDS,
           sizeof(patch));
    return patch;
}

size_t recipe_bound_tensors(const struct recipe_image *image)
{
    size_t count = image->tensors.count;

    while (count > 0 && image->tensors.items[count - 1].dumped) {
        count--;
    }
    return count;
}

enum accel_status recipe_evaluate(const struct recipe_image *image,
                                  const int64_t *symbols, int64_t *values)
{
    for (size_t i = 0; i < image->symbols.count; i++) {
        const struct recipe_symbol *symbol = &image->symbols.items[i];

        TRY(symbol_check(image->strings.items + symbol->name, symbols[i],
                         symbol->min, symbol->max));
    }
    for (size_t i = 0; i < image->exprs.count; i++) {
        TRY(expr_evaluate(&image->exprs.items[i], symbols, values, &values[i]));
    }
    for (size_t i = 0; i < image->guards.count; i++) {
        const struct recipe_guard *guard = &image->guards.items[i];
        int64_t low = dim_value(guard->low, values);
        int64_t high = dim_value(guard->high, values);

        if (low > high) {
            return error_set(ACCEL_ERROR_INVALID,
                             "launch: %s (%" PRId64 " > %" PRId64 ")",
                             image->strings.items + guard->message, low, high);
        }
    }
    return ACCEL_OK;
}

uint64_t recipe_place_folded(const struct recipe_image *image,
                             uint64_t *offsets)
{
    uint64_t end = image->constants.count;

    for (size_t i = 0; i < image->init->tensors.count; i++) {
        offsets[i] = recipe_align(end);
        end = offsets[i] + image->init->tensors.items[i].bytes;
    }
    return end;
}

enum accel_status recipe_place_slots(const struct recipe_image *image,
                                     const int64_t *values, uint64_t sram_size,
                                     uint64_t *addresses,
                                     uint64_t *workspace_size)
{
    uint64_t in_sram = 0, in_hbm = 0;

    for (size_t i = 0; i < image->slots.count; i++) {
        uint64_t bytes = recipe_align(dim_value(image->slots.items[i], values));

        if (bytes <= sram_size - in_sram) {
            addresses[i] = QNPU_SRAM_BASE + in_sram;
            in_sram += bytes;
        } else if (bytes < QNPU_SRAM_BASE - in_hbm) {
            addresses[i] = in_hbm;
            in_hbm += bytes;
        } else {
            return error_set(ACCEL_ERROR_NO_MEMORY,
                             "launch: an intermediate value of %" PRIu64
                             " bytes does not fit the address space",
                             bytes);
        }
    }
    *workspace_size = in_hbm;
    return ACCEL_OK;
}
