/* SPDX-License-Identifier: MIT */
/* A worker's translation of virtual addresses to host pointers. */
#ifndef QNPU_CHIP_MMU_H
#define QNPU_CHIP_MMU_H

#include "qnpu/mmu.h"
#include "qnpu/stream.h"

#include "../../simd/simd.h"
#include "../util/util.h"

#define QNPU_VA_END (UINT64_C(1) << QNPU_VA_BITS)
#define QNPU_TLB_BITS 11
#define QNPU_BUS_CACHE_BITS 8

/* Why work failed: the fields of an error record that the engine supplies. */
struct qnpu_trap {
    enum qnpu_error_class error_class;
    uint64_t address;
    uint64_t pc;
    uint64_t detail;
};

/* A stream's address space. */
struct qnpu_space {
    uint64_t root;
    /*
     * Identifies the context since its last TLB flush. Never zero, never
     * reused.
     */
    uint64_t tag;
    uint8_t *sram;
    uint64_t sram_size;
};

/* In the order of the traffic counters. */
enum qnpu_memory {
    QNPU_MEMORY_HBM,
    QNPU_MEMORY_SRAM,
    QNPU_MEMORY_HOST,
};

/* Contiguous pages with the same attributes, starting at @va. */
struct qnpu_tlb_entry {
    uint64_t tag;
    uint64_t va;
    uint64_t size;
    uint64_t physical;
    uint64_t pte; /* of the first page */
};

/* A cached result of the host's map(), valid for one time slice. */
struct qnpu_bus_entry {
    uint64_t slice;
    uint64_t addr;
    uint64_t size;
    uint64_t asked;
    uint8_t *data;
    bool write;
};

struct qnpu_mmu {
    struct qnpu_chip *chip;
    const QnpuSimd *simd;
    /* Estimated nanoseconds that translation has cost. */
    uint64_t work;
    /* The memory that the last translated address is in. */
    enum qnpu_memory memory;
    /* Set whenever a function below fails. */
    struct qnpu_trap trap;
    struct qnpu_tlb_entry tlb[1 << QNPU_TLB_BITS];
    struct qnpu_bus_entry bus[1 << QNPU_BUS_CACHE_BITS];
};

/*
 * These use the address space of the current time slice, and their pointers are
 * valid until it ends. Sizes must not be zero.
 */

/* Reduces *@size to the contiguous part. Fails only if the byte at @va does. */
uint8_t *qnpu_mmu_map(struct qnpu_mmu *mmu, uint64_t va, uint64_t *size,
                      bool write);
/* NULL unless all of the range is contiguous on the host. */
uint8_t *qnpu_mmu_span(struct qnpu_mmu *mmu, uint64_t va, uint64_t size,
                       bool write);
/* @size bytes at @offset from the physical address @page, or NULL. */
void *qnpu_mmu_physical(struct qnpu_mmu *mmu, uint64_t page, uint64_t offset,
                        uint64_t size, bool write);

/* Sizes may be zero here. */
bool qnpu_mmu_read(struct qnpu_mmu *mmu, uint64_t va, void *data,
                   uint64_t size);
bool qnpu_mmu_write(struct qnpu_mmu *mmu, uint64_t va, const void *data,
                    uint64_t size);
bool qnpu_mmu_copy(struct qnpu_mmu *mmu, uint64_t dst, uint64_t src,
                   uint64_t size);

/* Which memory a range starts in; HBM if it is in none. */
enum qnpu_memory qnpu_memory_at(struct qnpu_mmu *mmu, uint64_t addr);

/* Whether @physical is the address of a page, in HBM or on the host. */
static inline bool qnpu_is_page(uint64_t physical)
{
    return !(physical & ~(QNPU_PHYS_ADDR_MASK | QNPU_PHYS_HOST));
}

/* Sets the trap and returns false, for the caller to pass on. */
static inline bool qnpu_mmu_trap(struct qnpu_mmu *mmu,
                                 enum qnpu_error_class error_class,
                                 uint64_t address, uint64_t detail)
{
    mmu->trap = (struct qnpu_trap){ error_class, address, 0, detail };
    return false;
}

#endif
