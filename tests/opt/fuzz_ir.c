/* SPDX-License-Identifier: MIT */
/*
 * Fuzzes the reader of graphs: what it accepts must print, and compile safely.
 */
#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "accel/accel.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);
size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t room);
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t room,
                               unsigned seed);

static const char words[] =
    "0 1 2 3 5 64 1024 65536 2147483648 4611686018427387903 T f32 bf16 e4m3 i8 "
    "i32 i64 add lt exp cast copy concat select matmul reduce softmax gather "
    "scatter store view join rope attention rms_norm slice layout min div "
    "bool variable assign begin_case next_case otherwise end_case begin_while "
    "do end_while check require define_size data round loop end_loop";

static bool in_word(char c)
{
    return isalnum((unsigned char)c) || c == '_';
}

/* Returns its length, which may be zero. */
static size_t pick_word(const char *text, size_t size, unsigned *seed,
                        size_t *start)
{
    size_t end = *start = rand_r(seed) % size;

    while (*start > 0 && in_word(text[*start - 1])) {
        --*start;
    }
    while (end < size && in_word(text[end])) {
        end++;
    }
    return end - *start;
}

/* Random bytes seldom get past the syntax, so mostly a whole word changes. */
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t room,
                               unsigned seed)
{
    char *text = (char *)data, word[32];
    const char *source = rand_r(&seed) % 2 ? words : text;

    for (unsigned tries = rand_r(&seed) % 4 ? 20 : 0; size && tries; tries--) {
        size_t at, from, old = pick_word(text, size, &seed, &at);
        size_t length = pick_word(source, source == text ? size : strlen(words),
                                  &seed, &from);

        if (old && length && length <= sizeof(word) &&
            size - old + length <= room &&
            !isdigit(data[at]) == !isdigit((unsigned char)source[from])) {
            memcpy(word, source + from, length);
            memmove(text + at + length, text + at + old, size - at - old);
            memcpy(text + at, word, length);
            return size - old + length;
        }
    }
    return LLVMFuzzerMutate(data, size, room);
}

static void require(enum accel_status status)
{
    if (status != ACCEL_OK) {
        fprintf(stderr, "%s\n", accel_last_error());
        abort();
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    /* Folding runs the graph, for as long as a view's sizes ask. */
    const struct accel_compile_options options = {
        .struct_size = sizeof(options),
        .skip_passes = "fold-constants",
        .sram_size = size % 2 * 4096,
        .flags = ACCEL_COMPILE_NO_CACHE | ACCEL_COMPILE_LEAST_TRAFFIC,
    };
    static struct accel_device *device;
    struct accel_graph *graph, *twin;
    struct accel_recipe *recipe;
    char *text;

    if (!device) {
        /* The input may have an init block, which runs too. */
        setenv("ACCEL_SIM", "job-budget-ms=50,host-memory=256M", 1);
        require(accel_device_open(0, &device));
    }
    if (accel_graph_from_text((const char *)data, size, "input", &graph) !=
        ACCEL_OK) {
        return 0;
    }
    require(accel_graph_to_text(graph, &text));
    require(accel_graph_from_text(text, strlen(text), "printed", &twin));
    accel_graph_destroy(twin);
    free(text);
    if (accel_graph_compile(graph, device, &options, &recipe) == ACCEL_OK) {
        require(accel_recipe_to_text(recipe, &text));
        free(text);
        accel_recipe_destroy(recipe);
    }
    accel_graph_destroy(graph);
    return 0;
}
