/* SPDX-License-Identifier: MIT */
/* Meshes as the option --mesh gives them. */
#include "mesh.h"

#include <ctype.h>
#include <stdio.h>

_Static_assert(ACCEL_MESH_MAX_RANKS == 16384, "CLI_MESH() gives the limit");

bool mesh_parse(const CliOption *option, const char *text)
{
    struct accel_mesh *mesh = option->target;
    uint64_t ranks = 1, size;

    *mesh = (struct accel_mesh){ .struct_size = sizeof(*mesh) };
    for (unsigned axis = 0;
         axis < ACCEL_MESH_AXES &&
         cli_scan(&text, 1, ACCEL_MESH_MAX_RANKS / ranks, &size);
         axis++, text++) {
        ranks *= size;
        mesh->shape[axis] = (uint32_t)size;
        if (tolower((unsigned char)*text) != 'x') {
            return !*text;
        }
    }
    return false;
}

static unsigned axes_given(const struct accel_mesh *mesh)
{
    return 1 + (mesh->shape[1] != 0) + (mesh->shape[2] != 0);
}

MeshText mesh_text(const struct accel_mesh *mesh)
{
    MeshText out;
    size_t used = 0;

    for (unsigned axis = 0; axis < axes_given(mesh); axis++) {
        used += (size_t)snprintf(out.text + used, sizeof(out.text) - used,
                                 "%s%u", axis ? "x" : "",
                                 mesh_size(mesh, ACCEL_MESH_AXIS(axis)));
    }
    return out;
}

unsigned mesh_size(const struct accel_mesh *mesh, unsigned axes)
{
    unsigned size = 1;

    for (unsigned axis = 0; axis < ACCEL_MESH_AXES; axis++) {
        if (axes & ACCEL_MESH_AXIS(axis) && mesh->shape[axis]) {
            size *= mesh->shape[axis];
        }
    }
    return size;
}

MeshText mesh_settings(const struct accel_mesh *mesh, bool alone)
{
    unsigned given = axes_given(mesh);
    MeshText out;

    /* Neighbouring ranks differ along the last axis, and chips along x. */
    snprintf(out.text, sizeof(out.text), "%s=%u,fabric-x=%u,fabric-y=%u",
             alone ? "chips" : "devices", mesh_size(mesh, ACCEL_MESH_ALL),
             given > 1 ? mesh->shape[given - 1] : 0,
             given > 2 ? mesh->shape[1] : 0);
    return out;
}
