/* SPDX-License-Identifier: MIT */
/*
 * Address translation. The TLB keeps runs of contiguous pages until the driver
 * flushes it, so an operand of thousands of pages needs one look-up. Whether an
 * HBM page is allocated, and whether it is bad, is never cached.
 */
#include "internal.h"

#include <string.h>

/* Bounds the time of one translation. */
#define MAX_RUN (4 * QNPU_GIB)
#define ATTRIBUTES (QNPU_PHYS_HOST | QNPU_PTE_WRITE)
#define WALK_NS 30
#define HOST_MAP_NS 200

static unsigned hash_page(uint64_t addr, unsigned bits)
{
    return (addr >> QNPU_PAGE_SHIFT) * UINT64_C(0x9e3779b97f4a7c15) >>
           (64 - bits);
}

/* Asks the host for whole pages, since the page tables grant whole pages. */
static uint8_t *map_bus(struct qnpu_mmu *mmu, uint64_t addr, uint64_t *size,
                        bool write)
{
    struct qnpu_chip *chip = mmu->chip;
    uint64_t page = addr & QNPU_PHYS_ADDR_MASK;
    uint64_t offset = addr - page;
    uint64_t asked =
        (offset + *size + ~QNPU_PHYS_ADDR_MASK) & QNPU_PHYS_ADDR_MASK;
    struct qnpu_bus_entry *entry =
        &mmu->bus[hash_page(page, QNPU_BUS_CACHE_BITS)];

    if (asked - 1 > ~page) {
        asked = -page;
    }
    if (entry->slice != chip->slice.number || entry->addr != page ||
        (write && !entry->write) ||
        (asked > entry->asked && entry->size == entry->asked)) {
        uint64_t given = asked;
        uint8_t *data = chip->host.map(chip->opaque, page, &given, write);

        mmu->work += HOST_MAP_NS;
        if (!data) {
            return NULL;
        }
        *entry = (struct qnpu_bus_entry){
            chip->slice.number, page, given, asked, data, write
        };
    }
    if (entry->size <= offset) {
        return NULL;
    }
    *size = qnpu_min(*size, entry->size - offset);
    return entry->data + offset;
}

void *qnpu_mmu_physical(struct qnpu_mmu *mmu, uint64_t page, uint64_t offset,
                        uint64_t size, bool write)
{
    const struct qnpu_hbm *hbm = &mmu->chip->hbm;
    uint64_t addr, given = size;
    uint8_t *data;

    if (__builtin_add_overflow(page & QNPU_PHYS_ADDR_MASK, offset, &addr)) {
        return NULL;
    }
    if (page & QNPU_PHYS_HOST) {
        data = map_bus(mmu, addr, &given, write);
        return given == size ? data : NULL;
    }
    return qnpu_hbm_allocated(hbm, addr, size) == size ? hbm->base + addr
                                                       : NULL;
}

static const uint64_t *map_table(struct qnpu_mmu *mmu, uint64_t pte,
                                 uint64_t va)
{
    const uint64_t *table =
        qnpu_mmu_physical(mmu, pte, 0, QNPU_PAGE_SIZE, false);
    uint64_t addr = pte & QNPU_PHYS_ADDR_MASK;

    if (pte & QNPU_PHYS_HOST) {
        if (!table) {
            qnpu_mmu_trap(mmu, QNPU_ERROR_DMA, va, 0);
        }
    } else if (!table) {
        qnpu_mmu_trap(mmu, QNPU_ERROR_PAGE_TABLE, va, pte);
    } else if (!qnpu_hbm_good(&mmu->chip->hbm, addr, 1)) {
        qnpu_mmu_trap(mmu, QNPU_ERROR_ECC, va, addr);
        return NULL;
    }
    return table;
}

static bool is_well_formed(uint64_t pte, unsigned level)
{
    uint64_t page_size = UINT64_C(1) << QNPU_PT_SHIFT(level);

    if (pte & QNPU_PTE_RESERVED) {
        return false;
    }
    if (!(pte & QNPU_PTE_LEAF)) {
        return level > 0 && !(pte & QNPU_PTE_WRITE);
    }
    return level <= QNPU_PT_MAX_LEAF_LEVEL &&
           (pte & QNPU_PHYS_ADDR_MASK) % page_size == 0;
}

/*
 * Finds the run that starts at the page @va, following one table's entries for
 * up to @wanted bytes.
 */
static bool walk(struct qnpu_mmu *mmu, uint64_t va, uint64_t wanted,
                 struct qnpu_tlb_entry *run)
{
    const struct qnpu_space *space = &mmu->chip->slice.space;
    uint64_t pte = space->root, page_size, offset, next;
    unsigned level = QNPU_PT_LEVELS, index;
    const uint64_t *table;

    mmu->work += WALK_NS;
    do {
        level--;
        table = map_table(mmu, pte, va);
        if (!table) {
            return false;
        }
        index = (va >> QNPU_PT_SHIFT(level)) % QNPU_PT_ENTRIES;
        pte = __atomic_load_n(&table[index], __ATOMIC_ACQUIRE);
        if (!(pte & QNPU_PTE_VALID)) {
            return qnpu_mmu_trap(mmu, QNPU_ERROR_UNMAPPED, va, 0);
        }
        if (!is_well_formed(pte, level)) {
            return qnpu_mmu_trap(mmu, QNPU_ERROR_PAGE_TABLE, va, pte);
        }
    } while (!(pte & QNPU_PTE_LEAF));

    page_size = UINT64_C(1) << QNPU_PT_SHIFT(level);
    offset = va & (page_size - 1);
    *run = (struct qnpu_tlb_entry){
        .tag = space->tag,
        .va = va,
        .size = page_size - offset,
        .physical = (pte & QNPU_PHYS_ADDR_MASK) + offset,
        .pte = pte,
    };
    for (next = pte + page_size;
         run->size < wanted && ++index < QNPU_PT_ENTRIES &&
         __atomic_load_n(&table[index], __ATOMIC_RELAXED) == next;
         next += page_size) {
        run->size += page_size;
        mmu->work++;
    }
    return true;
}

/*
 * Returns the contiguous run that starts at the page @va, up to @wanted bytes.
 */
static const struct qnpu_tlb_entry *look_up(struct qnpu_mmu *mmu, uint64_t va,
                                            uint64_t wanted)
{
    struct qnpu_tlb_entry *entry = &mmu->tlb[hash_page(va, QNPU_TLB_BITS)];
    struct qnpu_tlb_entry next;

    if ((entry->tag != mmu->chip->slice.space.tag || entry->va != va) &&
        !walk(mmu, va, wanted, entry)) {
        return NULL;
    }
    while (entry->size < wanted &&
           walk(mmu, va + entry->size, wanted - entry->size, &next) &&
           next.physical == entry->physical + entry->size &&
           !((next.pte ^ entry->pte) & ATTRIBUTES)) {
        entry->size += next.size;
    }
    return entry;
}

static uint8_t *map_sram(struct qnpu_mmu *mmu, uint64_t va, uint64_t *size,
                         bool write)
{
    const struct qnpu_space *space = &mmu->chip->slice.space;
    uint64_t offset = va - QNPU_SRAM_BASE;

    if (offset >= space->sram_size) {
        qnpu_mmu_trap(mmu, QNPU_ERROR_UNMAPPED, va, write);
        return NULL;
    }
    mmu->memory = QNPU_MEMORY_SRAM;
    *size = qnpu_min(*size, space->sram_size - offset);
    return space->sram + offset;
}

uint8_t *qnpu_mmu_map(struct qnpu_mmu *mmu, uint64_t va, uint64_t *size,
                      bool write)
{
    const struct qnpu_hbm *hbm = &mmu->chip->hbm;
    uint64_t offset = va % QNPU_PAGE_SIZE, given, addr;
    const struct qnpu_tlb_entry *run;
    uint8_t *data;

    if (va >= QNPU_SRAM_BASE) {
        return map_sram(mmu, va, size, write);
    }
    given = qnpu_min(qnpu_min(*size, MAX_RUN), QNPU_SRAM_BASE - va);
    run = look_up(mmu, va - offset, offset + given);
    if (!run) {
        mmu->trap.address = va;
        if (mmu->trap.error_class == QNPU_ERROR_UNMAPPED) {
            mmu->trap.detail = write;
        }
        return NULL;
    }
    if (write && !(run->pte & QNPU_PTE_WRITE)) {
        qnpu_mmu_trap(mmu, QNPU_ERROR_READ_ONLY, va, write);
        return NULL;
    }
    given = qnpu_min(given, run->size - offset);
    addr = run->physical + offset;

    if (run->pte & QNPU_PHYS_HOST) {
        data = map_bus(mmu, addr, &given, write);
        if (!data) {
            qnpu_mmu_trap(mmu, QNPU_ERROR_DMA, va, 0);
            return NULL;
        }
        mmu->memory = QNPU_MEMORY_HOST;
    } else {
        mmu->work += given >> 18; /* a word of the allocation map */
        given = qnpu_hbm_allocated(hbm, addr, given);
        if (!given) {
            qnpu_mmu_trap(mmu, QNPU_ERROR_PAGE_TABLE, va, run->pte);
            return NULL;
        }
        given = qnpu_hbm_good(hbm, addr, given);
        if (!given) {
            qnpu_mmu_trap(mmu, QNPU_ERROR_ECC, va, run->physical);
            return NULL;
        }
        data = hbm->base + addr;
        mmu->memory = QNPU_MEMORY_HBM;
    }
    *size = given;
    return data;
}

uint8_t *qnpu_mmu_span(struct qnpu_mmu *mmu, uint64_t va, uint64_t size,
                       bool write)
{
    uint64_t given = size;
    uint8_t *data = qnpu_mmu_map(mmu, va, &given, write);

    return given == size ? data : NULL;
}

bool qnpu_mmu_read(struct qnpu_mmu *mmu, uint64_t va, void *data, uint64_t size)
{
    for (uint64_t done = 0, piece; done < size; done += piece) {
        const uint8_t *from;

        piece = size - done;
        from = qnpu_mmu_map(mmu, va + done, &piece, false);
        if (!from) {
            return false;
        }
        memmove((uint8_t *)data + done, from, piece);
    }
    return true;
}

bool qnpu_mmu_write(struct qnpu_mmu *mmu, uint64_t va, const void *data,
                    uint64_t size)
{
    for (uint64_t done = 0, piece; done < size; done += piece) {
        uint8_t *to;

        piece = size - done;
        to = qnpu_mmu_map(mmu, va + done, &piece, true);
        if (!to) {
            return false;
        }
        memmove(to, (const uint8_t *)data + done, piece);
    }
    return true;
}

bool qnpu_mmu_copy(struct qnpu_mmu *mmu, uint64_t dst, uint64_t src,
                   uint64_t size)
{
    for (uint64_t done = 0, piece; done < size; done += piece) {
        const uint8_t *from;

        piece = size - done;
        from = qnpu_mmu_map(mmu, src + done, &piece, false);
        if (!from || !qnpu_mmu_write(mmu, dst + done, from, piece)) {
            return false;
        }
    }
    return true;
}

enum qnpu_memory qnpu_memory_at(struct qnpu_mmu *mmu, uint64_t addr)
{
    return qnpu_mmu_span(mmu, addr, 1, false) ? mmu->memory : QNPU_MEMORY_HBM;
}
