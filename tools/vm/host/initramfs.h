/* SPDX-License-Identifier: MIT */
/* The initramfs, which is put together in memory for each boot. */
#ifndef VM_INITRAMFS_H
#define VM_INITRAMFS_H

#include "../common/util.h"

typedef struct Initramfs {
    int fd;
    const char *tree;
    Buffer order; /* the tree's modules.order */
    Words added;  /* names of modules */
    Buffer config;
} Initramfs;

/* The tree is a kernel's build folder, or its installed modules. */
void initramfs_begin(Initramfs *initramfs, const char *init, const char *tree);
/* Adds one of the BOOT_ keys to what init reads. */
void initramfs_set(Initramfs *initramfs, const char *key, const char *value);

/*
 * These two add what the module depends on, too. A module that the tree does
 * not have is taken to be built in.
 */
void initramfs_add_module(Initramfs *initramfs, const char *name);
void initramfs_add_driver(Initramfs *initramfs, const char *path);

/* Returns the archive's descriptor. */
int initramfs_end(Initramfs *initramfs);

#endif
