/* SPDX-License-Identifier: MIT */
/* The sim backend's buffers: HBM, host memory and the caller's own. */
#include "backend/sim.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "qnpu/mmu.h"

struct piece {
    struct range range;
    struct piece *next;
};

struct sim_memory {
    struct backend_memory base;
    struct sim_file *file;
    /* The CPU's address, and whether this buffer owns that mapping. */
    char *data;
    bool owns_data;
    /* For HBM: one piece, unless no free range was large enough. */
    struct piece *pieces;
};

static void retire_free_pages(struct sim *sim)
{
    for (unsigned i = 0; i < sim->bad_page_count; i++) {
        struct range *page = &sim->bad_pages[i];

        if (!page->size && !range_find(&sim->hbm_space, page->start)) {
            page->size = QNPU_PAGE_SIZE;
            range_insert(&sim->hbm_space, page);
            sim->hbm_retired += page->size;
        }
    }
}

void sim_retire_page_locked(struct sim *sim, uint64_t offset)
{
    offset &= QNPU_PHYS_ADDR_MASK;
    for (unsigned i = 0; i < sim->bad_page_count; i++) {
        if (sim->bad_pages[i].start == offset) {
            return;
        }
    }
    if (offset < sim->hbm_space.end &&
        sim->bad_page_count < SIM_MAX_BAD_PAGES) {
        sim->bad_pages[sim->bad_page_count++].start = offset;
        retire_free_pages(sim);
    }
}

static int take_piece(struct sim *sim, uint64_t size, struct piece **result)
{
    struct piece *piece = calloc(1, sizeof(*piece));
    int err;

    if (!piece || !range_alloc(&sim->hbm_space, &piece->range, size)) {
        free(piece);
        return -ENOMEM;
    }
    err = SIM_COMMAND(sim, HBM_ALLOC, piece->range.start, size);
    if (err) {
        range_free(&sim->hbm_space, &piece->range);
        free(piece);
        return err;
    }
    sim->hbm_used += size;
    *result = piece;
    return 0;
}

/*
 * Gives scattered pieces one address for the CPU. Anonymous memory cannot be
 * mapped twice, so for the buffer's life a file takes its place in HBM.
 */
static int join_pieces(struct sim_memory *memory)
{
    int fd = memfd_create("qnpu-hbm", MFD_CLOEXEC);
    void *data = MAP_FAILED;
    off_t offset = 0;

    if (fd < 0) {
        return -errno;
    }
    if (ftruncate(fd, memory->base.size) == 0) {
        data = mmap(NULL, memory->base.size, PROT_READ | PROT_WRITE, MAP_SHARED,
                    fd, 0);
    }
    if (data != MAP_FAILED) {
        memory->data = data;
        memory->owns_data = true;
    }
    for (struct piece *piece = memory->pieces; piece && data != MAP_FAILED;
         piece = piece->next) {
        data = mmap(memory->file->sim->hbm.base + piece->range.start,
                    piece->range.size, PROT_READ | PROT_WRITE,
                    MAP_SHARED | MAP_FIXED, fd, offset);
        offset += piece->range.size;
    }
    close(fd);
    return data == MAP_FAILED ? -ENOMEM : 0;
}

static int take_hbm(struct sim_memory *memory)
{
    struct sim *sim = memory->file->sim;
    struct piece **tail = &memory->pieces;
    uint64_t left = memory->base.size;

    if (left > sim->hbm_space.end - sim->hbm_used - sim->hbm_retired) {
        return -ENOMEM;
    }
    do {
        uint64_t widest = range_widest_gap(&sim->hbm_space);
        int err = take_piece(sim, left < widest ? left : widest, tail);

        if (err) {
            return err;
        }
        left -= (*tail)->range.size;
        tail = &(*tail)->next;
    } while (left);

    if (memory->pieces->next) {
        return join_pieces(memory);
    }
    memory->data = (char *)sim->hbm.base + memory->pieces->range.start;
    return 0;
}

static void give_back_hbm(struct sim_memory *memory)
{
    struct sim *sim = memory->file->sim;

    /* Find out about bad pages before they can be allocated again. */
    sim_check_locked(sim);
    while (memory->pieces) {
        struct piece *piece = memory->pieces;
        struct range *range = &piece->range;

        SIM_COMMAND(sim, HBM_FREE, range->start, range->size);
        if (memory->owns_data) {
            qnpu_sparse_restore(&sim->hbm, range->start, range->size);
        }
        sim->hbm_used -= range->size;
        range_free(&sim->hbm_space, range);
        memory->pieces = piece->next;
        free(piece);
    }
    retire_free_pages(sim);
}

static struct sim_memory *memory_new(struct backend_device *device,
                                     uint64_t size)
{
    struct sim_memory *memory = calloc(1, sizeof(*memory));

    if (memory) {
        memory->base.size = size;
        memory->file = (struct sim_file *)device;
    }
    return memory;
}

int sim_memory_create(struct backend_device *device, uint64_t size,
                      uint32_t flags, struct backend_memory **result)
{
    struct sim *sim = ((struct sim_file *)device)->sim;
    struct sim_memory *memory = memory_new(device, size);
    int err;

    if (!memory) {
        return -ENOMEM;
    }
    if (flags & DRM_QNPU_BO_HOST) {
        memory->data = sim_map_pages(size);
        memory->owns_data = memory->data;
        err = memory->data ? 0 : -ENOMEM;
    } else {
        pthread_mutex_lock(&sim->lock);
        err = take_hbm(memory);
        pthread_mutex_unlock(&sim->lock);
    }
    if (err) {
        sim_memory_free(&memory->base);
        return err;
    }
    *result = &memory->base;
    return 0;
}

int sim_memory_wrap(struct backend_device *device, void *data, uint64_t size,
                    uint32_t flags, struct backend_memory **result)
{
    int advice = flags & DRM_QNPU_BO_READ_ONLY ? MADV_POPULATE_READ
                                               : MADV_POPULATE_WRITE;
    struct sim_memory *memory;

    /*
     * Checks the pages, as pinning would. Before Linux 5.14, this detects only
     * unmapped holes.
     */
    if (madvise(data, 0, advice)) {
        advice = MADV_NORMAL;
    }
    if (size != (size_t)size || madvise(data, size, advice)) {
        return -EFAULT;
    }
    memory = memory_new(device, size);
    if (!memory) {
        return -ENOMEM;
    }
    memory->data = data;
    *result = &memory->base;
    return 0;
}

void sim_memory_free(struct backend_memory *base)
{
    struct sim_memory *memory = (struct sim_memory *)base;
    struct sim *sim = memory->file->sim;

    if (memory->pieces) {
        pthread_mutex_lock(&sim->lock);
        give_back_hbm(memory);
        pthread_mutex_unlock(&sim->lock);
    }
    if (memory->owns_data) {
        munmap(memory->data, base->size);
    }
    free(memory);
}

int sim_memory_map(struct backend_memory *memory, void **data)
{
    *data = ((struct sim_memory *)memory)->data;
    return 0;
}

void sim_memory_unmap(struct backend_memory *memory, void *data)
{
    /* The one mapping lasts as long as the memory. */
}

int sim_memory_check(struct backend_memory *memory)
{
    return ((struct sim_memory *)memory)->file->sim->gone ? -ENODEV : 0;
}

int sim_bind(struct backend_memory *base, uint64_t va, bool read_only)
{
    struct sim_memory *memory = (struct sim_memory *)base;
    struct sim_file *file = memory->file;
    uint64_t next = va;
    int err;

    pthread_mutex_lock(&file->sim->lock);
    err = sim_health_locked(file->sim);
    if (!err && !memory->pieces) {
        err = sim_map_locked(file, va, (uintptr_t)memory->data | QNPU_PHYS_HOST,
                             base->size, read_only);
    }
    for (struct piece *piece = memory->pieces; piece && !err;
         piece = piece->next) {
        err = sim_map_locked(file, next, piece->range.start, piece->range.size,
                             read_only);
        next += piece->range.size;
    }
    if (err) {
        sim_unmap_locked(file, va, base->size);
    }
    pthread_mutex_unlock(&file->sim->lock);
    return err;
}

void sim_unbind(struct backend_memory *memory, uint64_t va)
{
    struct sim_file *file = ((struct sim_memory *)memory)->file;

    pthread_mutex_lock(&file->sim->lock);
    sim_unmap_locked(file, va, memory->size);
    pthread_mutex_unlock(&file->sim->lock);
}
