/* SPDX-License-Identifier: MIT */
/* Which of the host's folders the guest may write, and where the writes go. */
#ifndef VM_FOLDERS_H
#define VM_FOLDERS_H

#include "initramfs.h"
#include "options.h"

/* The shares, the temporary folders, the caches and the working directory. */
#define MAX_EXPORTS (MAX_SHARES + 6)

/* The writable folders that the host serves, beside its read-only root. */
typedef struct Exports {
    Words folders; /* the Nth has the tag shareN */
    long cached;   /* a bit for each folder that the guest may cache */
    bool virtiofs; /* if not, it is 9p, for a guest that was saved with that */
} Exports;

/* Tells the guest's init what to mount, and lists what the host must serve. */
void folders_plan(const Options *options, Initramfs *initramfs,
                  Exports *exports);

/* The path with no links in it, or NULL unless it names a folder. */
char *folders_resolve(const char *path);

/* virtiofsd needs UTF-8 names only for its root folder and in a snapshot. */
bool folders_name_is_utf8(const char *path);

#endif
