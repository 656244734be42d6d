/* SPDX-License-Identifier: MIT */
/* A kernel module's file, which may be compressed. */
#ifndef VM_MODULE_H
#define VM_MODULE_H

#include "../common/util.h"

typedef struct Module {
    Buffer content; /* uncompressed */
    char *name;
    char *depends; /* names, with commas between */
} Module;

/* Dies unless the file is a module. */
void module_read(Module *module, const char *path);
void module_free(Module *module);

#endif
