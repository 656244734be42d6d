/* SPDX-License-Identifier: MIT */
/* Sparse memory: a mapping that costs the host only what is touched. */
#include "../sparse.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <unistd.h>

#include "util.h"

/* How many pages one call of mincore() looks at. */
#define RESIDENCY_PAGES 4096

static bool overcommit_is_strict(void)
{
    FILE *file = fopen("/proc/sys/vm/overcommit_memory", "re");
    bool strict = file && fgetc(file) == '2';

    if (file) {
        fclose(file);
    }
    return strict;
}

static bool map_range(struct qnpu_sparse *sparse, uint64_t offset,
                      uint64_t size)
{
    uint8_t *at = sparse->base + offset;
    bool anonymous = sparse->fd < 0;
    int flags =
        anonymous ? MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE : MAP_SHARED;

    if (mmap(at, size, PROT_READ | PROT_WRITE, flags | MAP_FIXED, sparse->fd,
             anonymous ? 0 : offset) == MAP_FAILED) {
        return false;
    }
    /* Copy-on-write after a fork would split the huge pages. */
    madvise(at, size, MADV_DONTFORK);
    /* A core dump would touch every page. */
    madvise(at, size, MADV_DONTDUMP);
    madvise(at, size, MADV_HUGEPAGE);
    return true;
}

/* Returns address space that is aligned for huge pages, or NULL. */
static uint8_t *reserve(uint64_t size)
{
    uint8_t *room = mmap(NULL, size + QNPU_HUGE_PAGE, PROT_NONE,
                         MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    uint64_t head = -(uintptr_t)room % QNPU_HUGE_PAGE;

    if (room == MAP_FAILED) {
        return NULL;
    }
    if (head) {
        munmap(room, head);
    }
    munmap(room + head + size, QNPU_HUGE_PAGE - head);
    return room + head;
}

/*
 * With vm.overcommit_memory=2 Linux charges all of an anonymous mapping at
 * once, but a memfd page by page. Otherwise anonymous memory is better, since
 * few hosts give a memfd huge pages.
 */
static bool choose_backing(struct qnpu_sparse *sparse)
{
    if (!overcommit_is_strict()) {
        return true;
    }
    sparse->fd = memfd_create("qnpu-hbm", MFD_CLOEXEC);
    return sparse->fd >= 0 && !ftruncate(sparse->fd, sparse->size);
}

bool qnpu_sparse_map(struct qnpu_sparse *sparse, uint64_t size)
{
    uint64_t page = getauxval(AT_PAGESZ);
    int error;

    *sparse = (struct qnpu_sparse){ .fd = -1 };
    if (size > SIZE_MAX / 2) {
        errno = ENOMEM;
        return false;
    }
    sparse->size = qnpu_div_round_up(size, page) * page;
    sparse->base = reserve(sparse->size);
    if (sparse->base && choose_backing(sparse) &&
        map_range(sparse, 0, sparse->size)) {
        return true;
    }
    error = errno;
    qnpu_sparse_unmap(sparse);
    errno = error;
    return false;
}

void qnpu_sparse_unmap(struct qnpu_sparse *sparse)
{
    if (!sparse->base) {
        return;
    }
    munmap(sparse->base, sparse->size);
    sparse->base = NULL;
    if (sparse->fd >= 0) {
        close(sparse->fd);
    }
}

void qnpu_sparse_restore(struct qnpu_sparse *sparse, uint64_t offset,
                         uint64_t size)
{
    map_range(sparse, offset, size);
}

/*
 * The host's pages may be bigger than the chip's. This zeroes the partial pages
 * at the ends of a range, and shrinks the range to the whole pages.
 */
static void zero_ends(struct qnpu_sparse *sparse, uint64_t *offset,
                      uint64_t *size)
{
    uint64_t page = getauxval(AT_PAGESZ);
    uint64_t head = qnpu_min(-*offset % page, *size);
    uint64_t tail = (*size - head) % page;

    memset(sparse->base + *offset, 0, head);
    *offset += head;
    *size -= head + tail;
    memset(sparse->base + *offset + *size, 0, tail);
}

static bool drop_pages(struct qnpu_sparse *sparse, uint64_t offset,
                       uint64_t size)
{
    if (sparse->fd >= 0) {
        return !fallocate(sparse->fd,
                          FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, offset,
                          size);
    }
    /* The advice is refused in a program that has called mlockall(). */
    return !madvise(sparse->base + offset, size, MADV_DONTNEED) ||
           map_range(sparse, offset, size);
}

void qnpu_sparse_discard(struct qnpu_sparse *sparse, uint64_t offset,
                         uint64_t size)
{
    zero_ends(sparse, &offset, &size);
    if (size && !drop_pages(sparse, offset, size)) {
        memset(sparse->base + offset, 0, size);
    }
}

/*
 * Writing to every page would make all of them resident. A page that is not
 * resident cannot be pinned, but it may have data in swap, so it is dropped.
 */
void qnpu_sparse_zero(struct qnpu_sparse *sparse, uint64_t offset,
                      uint64_t size)
{
    uint64_t page = getauxval(AT_PAGESZ);

    zero_ends(sparse, &offset, &size);
    while (size) {
        uint64_t count = qnpu_min(size / page, RESIDENCY_PAGES), run;
        unsigned char resident[RESIDENCY_PAGES];

        if (mincore(sparse->base + offset, count * page, resident)) {
            memset(resident, 1, count);
        }
        for (uint64_t i = 0; i < count; i += run) {
            run = 1;
            while (i + run < count &&
                   (resident[i + run] & 1) == (resident[i] & 1)) {
                run++;
            }
            if (resident[i] & 1) {
                memset(sparse->base + offset + i * page, 0, run * page);
            } else {
                qnpu_sparse_discard(sparse, offset + i * page, run * page);
            }
        }
        offset += count * page;
        size -= count * page;
    }
}
