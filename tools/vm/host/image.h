/* SPDX-License-Identifier: MIT */
/* The files that a guest is made of. */
#ifndef VM_IMAGE_H
#define VM_IMAGE_H

#include "folders.h"

typedef struct Image {
    char *qemu;
    char *firmware; /* a folder */
    char *vmlinux;  /* NULL for a snapshot */
    int input;      /* an fd: the in-memory initramfs, or the snapshot */
    Exports exports;
    char *file_server; /* the folder that has virtiofsd */
} Image;

/* Finds every file, or dies saying how to get the one that is missing. */
void image_prepare(Image *image, const Options *options);
void image_free(Image *image);

#endif
