/* SPDX-License-Identifier: MIT */
/* Meshes as the option --mesh gives them: "8", "2x4" or "4x4x4". */
#ifndef COMMON_MESH_H
#define COMMON_MESH_H

#include <stdbool.h>

#include "accel/collective.h"
#include "cli.h"

typedef struct MeshText {
    char text[96];
} MeshText;

/* Into a struct accel_mesh. Axes that are not given are left at zero. */
CliParser mesh_parse;
#define CLI_MESH(to)          \
    CLI_PARSE(mesh_parse, to, \
              "up to three sizes such as 2x4, for at most 16384 chips")

MeshText mesh_text(const struct accel_mesh *mesh);

/* The number of ranks in a group that spans @axes. */
unsigned mesh_size(const struct accel_mesh *mesh, unsigned axes);

/*
 * Settings for ACCEL_SIM that connect chips in the mesh's shape. All the chips
 * are simulated, or with @alone only the first.
 */
MeshText mesh_settings(const struct accel_mesh *mesh, bool alone);

#endif
