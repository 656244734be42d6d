/* SPDX-License-Identifier: MIT */
/* Compiles and launches a random graph on one device. */
#ifndef TESTS_GRAPH_RANDOM_RUNNER_H
#define TESTS_GRAPH_RANDOM_RUNNER_H

#include "sample.h"

struct runner {
    struct accel_device *device;
    struct accel_stream *stream;
    /* Holds all the tensors of a launch. */
    struct accel_buffer *buffer;
    uint8_t *memory;
    size_t size;
};

struct build {
    struct accel_recipe *recipe;
    char name[sizeof(sample.stage)];
};

void runner_open(struct runner *runner, struct accel_device *device,
                 struct accel_stream *stream);
void runner_close(struct runner *runner);
/* Bit i of @skipped is for accel_pass_name(i). */
struct build runner_compile(struct runner *runner, uint64_t skipped,
                            uint64_t sram_size);
/*
 * Makes every value an output, runs the graph with no pass, and checks each op.
 * This sets the values and slack that the next two compare with.
 */
void runner_check_ops(struct runner *runner);
/* Launches the recipe, and destroys it. */
void runner_compare(struct runner *runner, struct build build);
void compare_element(size_t binding, size_t index, const void *element);

#endif
