/* SPDX-License-Identifier: MIT */
/* What the guest's kernel has cached of the host's files. */
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "guest.h"

#define DROP_CACHES "/proc/sys/vm/drop_caches"
/* No guest looks up more names than this in a millisecond. */
#define MAX_LOOKUP_RATE 40

/* The number that follows @label in a file of /proc, or -1. */
static long read_number(const char *path, const char *label)
{
    Buffer text = { 0 };
    const char *found = buffer_read_file(&text, path)
                            ? strstr(buffer_data(&text), label)
                            : NULL;
    long number = found ? strtol(found + strlen(label), NULL, 10) : -1;

    buffer_free(&text);
    return number;
}

/*
 * Drops cached dentries and inodes, and also the page cache, which holds the
 * listings of folders that are in use.
 */
void file_cache_forget(void)
{
    write_file(DROP_CACHES, "3");
}

/*
 * virtiofsd holds a descriptor for each inode that the guest has cached, and
 * the guest would drop none until its memory ran out. Inodes that cannot be
 * dropped, such as those of tmpfs, are mostly not the host's and do not count.
 */
int64_t file_cache_trim(long capacity)
{
    static const char inodes[] = "/proc/sys/fs/inode-nr";
    static int64_t next;
    static long lasting;
    long count;

    if (now_ms() < next) {
        return next;
    }
    count = read_number(inodes, "");
    if (next && count - lasting > capacity / 2) {
        write_file(DROP_CACHES, "2");
        lasting = read_number(inodes, "");
    } else if (!next || count < lasting) {
        lasting = count;
    }
    next = now_ms() + 1 + capacity / 2 / MAX_LOOKUP_RATE;
    return next;
}

/*
 * Only mapped files and disks can be dirty, since write() goes straight to the
 * host. sync() would also have the host flush all of its own file systems.
 */
void file_cache_flush(void)
{
    write_file("/proc/sys/vm/stat_refresh", "1");
    if (read_number("/proc/meminfo", "\nDirty:") ||
        read_number("/proc/meminfo", "\nWriteback:") ||
        read_number("/proc/meminfo", "\nWritebackTmp:") > 0) {
        sync();
    }
}
