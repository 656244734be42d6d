/* SPDX-License-Identifier: MIT */
/* The sim backend's page tables, which are in host memory. */
#include "backend/sim.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "qnpu/mmu.h"

#define ROOT_LEVEL (QNPU_PT_LEVELS - 1)

static uint64_t span(int level)
{
    return UINT64_C(1) << QNPU_PT_SHIFT(level);
}

static uint64_t *entry_of(uint64_t *table, int level, uint64_t va)
{
    return &table[va / span(level) % QNPU_PT_ENTRIES];
}

static uint64_t *table_of(uint64_t entry)
{
    return (uint64_t *)(uintptr_t)(entry & QNPU_PHYS_ADDR_MASK);
}

/* The chip may be walking the table. */
static void publish(uint64_t *entry, uint64_t value)
{
    __atomic_store_n(entry, value, __ATOMIC_RELEASE);
}

uint64_t *sim_table_new(void)
{
    uint64_t *table = aligned_alloc(QNPU_PAGE_SIZE, QNPU_PAGE_SIZE);

    return table ? memset(table, 0, QNPU_PAGE_SIZE) : NULL;
}

/* The entry of @leaf_level for @va, with the tables that lead to it. */
static uint64_t *make_entry(uint64_t *table, int leaf_level, uint64_t va)
{
    for (int level = ROOT_LEVEL; level > leaf_level; level--) {
        uint64_t *entry = entry_of(table, level, va);

        if (!*entry) {
            table = sim_table_new();
            if (!table) {
                return NULL;
            }
            publish(entry, (uintptr_t)table | QNPU_PHYS_HOST | QNPU_PTE_VALID);
        }
        table = table_of(*entry);
    }
    return entry_of(table, leaf_level, va);
}

int sim_map_locked(struct sim_file *file, uint64_t va, uint64_t phys,
                   uint64_t size, bool read_only)
{
    uint64_t bits =
        QNPU_PTE_VALID | QNPU_PTE_LEAF | (read_only ? 0 : QNPU_PTE_WRITE);

    while (size) {
        int level = QNPU_PT_MAX_LEAF_LEVEL;
        uint64_t *entry;

        while (size < span(level) ||
               (va | (phys & QNPU_PHYS_ADDR_MASK)) % span(level)) {
            level--;
        }
        entry = make_entry(file->root, level, va);
        if (!entry) {
            return -ENOMEM;
        }
        publish(entry, phys | bits);
        va += span(level);
        phys += span(level);
        size -= span(level);
    }
    return 0;
}

static bool is_empty(const uint64_t *table)
{
    for (unsigned i = 0; i < QNPU_PT_ENTRIES; i++) {
        if (table[i]) {
            return false;
        }
    }
    return true;
}

/*
 * Tables that become empty go on the list @unused, linked through their first
 * entry. A link is page-aligned, so to the chip it is an invalid entry.
 */
static void clear(uint64_t *table, int level, uint64_t va, uint64_t end,
                  uint64_t **unused)
{
    while (va < end) {
        uint64_t next = (va | (span(level) - 1)) + 1;
        uint64_t *entry = entry_of(table, level, va);

        if (*entry & QNPU_PTE_LEAF) {
            publish(entry, 0);
        } else if (*entry) {
            uint64_t *child = table_of(*entry);

            clear(child, level - 1, va, next < end ? next : end, unused);
            if (is_empty(child)) {
                publish(entry, 0);
                publish(child, (uintptr_t)*unused);
                *unused = child;
            }
        }
        va = next;
    }
}

void sim_unmap_locked(struct sim_file *file, uint64_t va, uint64_t size)
{
    uint64_t *unused = NULL;

    clear(file->root, ROOT_LEVEL, va, va + size, &unused);
    if (file->has_context) {
        /* This fails only on a wedged chip, which makes no more accesses. */
        SIM_COMMAND(file->sim, TLB_FLUSH, file->context);
    }
    while (unused) {
        uint64_t *table = unused;

        unused = table_of(*table);
        free(table);
    }
}
