/* SPDX-License-Identifier: MIT */
/* What the tests of text, files and the cache share. */
#ifndef TESTS_OPT_SUPPORT_H
#define TESTS_OPT_SUPPORT_H

#include "accel/accel.h"

#include "../support/device.h"

#define SAMPLES "tests/opt/samples/"

/* A zero follows the bytes. */
char *read_file(const char *path, size_t *size);
void write_file(const char *path, const void *data, size_t size);
/* Both act on one folder of this process's own, which has no subfolders. */
const char *fresh_folder(void);
void remove_folder(void);

struct accel_graph *parse(const char *text);
/* y = x * @factor + 1, over T floats. */
struct accel_graph *affine_graph(int factor);
void assert_computes_affine(const struct fixture *f,
                            struct accel_recipe *recipe, int factor);

#endif
