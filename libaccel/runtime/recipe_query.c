/* SPDX-License-Identifier: MIT */
/* Queries on a recipe's tensors and symbols. */
#include "runtime/recipe_image.h"

#include <stdlib.h>
#include <string.h>

#include "util/error.h"
#include "util/sized_struct.h"

size_t accel_recipe_tensor_count(const struct accel_recipe *recipe)
{
    return recipe ? recipe_bound_tensors(recipe_image_of(recipe)) : 0;
}

size_t accel_recipe_symbol_count(const struct accel_recipe *recipe)
{
    return recipe ? recipe_image_of(recipe)->symbols.count : 0;
}

static enum accel_status check_index(const char *what, size_t index,
                                     size_t count)
{
    if (index >= count) {
        return error_set(ACCEL_ERROR_INVALID,
                         "there is no %s %zu: the recipe has %zu", what, index,
                         count);
    }
    return ACCEL_OK;
}

enum accel_status accel_recipe_get_symbol(const struct accel_recipe *recipe,
                                          size_t index,
                                          struct accel_symbol_info *info)
{
    REQUIRE(recipe);
    REQUIRE(info);
    TRY(check_index("symbol", index, accel_recipe_symbol_count(recipe)));

    const struct recipe_image *image = recipe_image_of(recipe);
    const struct recipe_symbol *symbol = &image->symbols.items[index];
    const struct accel_symbol_info result = { sizeof(result),
                                              image->strings.items +
                                                  symbol->name,
                                              symbol->min, symbol->max };

    return sized_struct_write(info, &result, sizeof(result),
                              "accel_symbol_info");
}

enum accel_status accel_recipe_get_tensor(const struct accel_recipe *recipe,
                                          size_t index, const int64_t *symbols,
                                          struct accel_tensor_info *info)
{
    REQUIRE(recipe);
    REQUIRE(info);
    TRY(check_index("tensor", index, accel_recipe_tensor_count(recipe)));

    const struct recipe_image *image = recipe_image_of(recipe);
    const struct recipe_tensor *tensor = &image->tensors.items[index];
    struct accel_tensor_info result = {
        .struct_size = sizeof(result),
        .name = image->strings.items + tensor->name,
        .dtype = tensor->dtype,
        .rank = tensor->rank,
        .written = tensor->written,
    };
    enum accel_status status = ACCEL_OK;
    int64_t *values = NULL;

    if (symbols) {
        values = calloc(image->exprs.count + 1, sizeof(*values));
        status = values ? recipe_evaluate(image, symbols, values)
                        : error_no_memory();
    }
    result.bytes = dim_value_if_known(tensor->bytes, values);
    for (unsigned axis = 0; axis < tensor->rank; axis++) {
        result.shape[axis] = dim_value_if_known(tensor->shape[axis], values);
    }
    memcpy(result.first_sizes, result.shape, sizeof(result.first_sizes));
    free(values);
    TRY(status);
    return sized_struct_write(info, &result, sizeof(result),
                              "accel_tensor_info");
}

enum accel_status accel_recipe_get_workspace(const struct accel_recipe *recipe,
                                             const int64_t *symbols,
                                             uint64_t sram_size,
                                             uint64_t *bytes)
{
    REQUIRE(recipe);
    REQUIRE(bytes);
    if (accel_recipe_symbol_count(recipe)) {
        REQUIRE(symbols);
    }

    const struct recipe_image *image = recipe_image_of(recipe);
    int64_t *values = calloc(image->exprs.count + 1, sizeof(*values));
    uint64_t *addresses = calloc(image->slots.count + 1, sizeof(*addresses));
    enum accel_status status = values && addresses
                                   ? recipe_evaluate(image, symbols, values)
                                   : error_no_memory();

    if (status == ACCEL_OK) {
        status = recipe_place_slots(image, values, sram_size, addresses, bytes);
    }
    free(addresses);
    free(values);
    return status;
}
