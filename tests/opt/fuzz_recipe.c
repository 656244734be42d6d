/* SPDX-License-Identifier: MIT */
/* Fuzzes the reader of recipes, with the size and the checksum corrected. */
#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

#include "accel/accel.h"

#define SIZE_OFFSET 16
#define SMALLEST 32

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void look_at(const struct accel_recipe *recipe)
{
    size_t count = accel_recipe_symbol_count(recipe);
    int64_t *symbols = calloc(count + 1, sizeof(*symbols));
    struct accel_symbol_info symbol = { .struct_size = sizeof(symbol) };
    struct accel_tensor_info tensor = { .struct_size = sizeof(tensor) };
    char *text;

    if (!symbols || accel_recipe_to_text(recipe, &text) != ACCEL_OK) {
        abort();
    }
    for (size_t i = 0; i < count; i++) {
        accel_recipe_get_symbol(recipe, i, &symbol);
        symbols[i] = symbol.max;
    }
    for (size_t i = 0; i < accel_recipe_tensor_count(recipe); i++) {
        accel_recipe_get_tensor(recipe, i, symbols, &tensor);
    }
    free(text);
    free(symbols);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static struct accel_device *device;
    struct accel_recipe *recipe;
    uint8_t *copy = malloc(size ? size : 1);

    if (!device) {
        /* A load runs the recipe's init job, whatever that holds. */
        setenv("ACCEL_SIM", "job-budget-ms=50,host-memory=256M", 1);
    }
    if (!copy || (!device && accel_device_open(0, &device) != ACCEL_OK)) {
        abort();
    }
    memcpy(copy, data, size);
    if (size >= SMALLEST) {
        uint64_t word = size;

        memcpy(copy + SIZE_OFFSET, &word, sizeof(word));
        word = XXH64(copy, size - sizeof(word), 0);
        memcpy(copy + size - sizeof(word), &word, sizeof(word));
    }
    if (accel_recipe_load_memory(device, copy, size, &recipe) == ACCEL_OK) {
        look_at(recipe);
        accel_recipe_destroy(recipe);
    }
    free(copy);
    return 0;
}
