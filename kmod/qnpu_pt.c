// SPDX-License-Identifier: GPL-2.0-only
/*
 * The page tables of one address space.
 *
 * They lie in host memory, so they survive the loss of HBM and are charged to
 * their process. A change takes two walks. The first allocates tables but
 * changes no translation, so it can fail safely. The second writes the entries
 * and cannot fail.
 */
#include <linux/dma-mapping.h>
#include <linux/slab.h>

#include "qnpu_bo.h"
#include "qnpu_device.h"
#include "qnpu_pt.h"

/** struct qnpu_table - One page of entries. */
struct qnpu_table {
	/** @entries: What the chip reads. */
	__le64 *entries;
	/** @dma: Their bus address. */
	dma_addr_t dma;
	/** @children: For each entry, the table that it points at. NULL at level 0. */
	struct qnpu_table **children;
	/** @used: How many entries are valid. */
	unsigned int used;
	/** @next: In the list of retired tables. */
	struct qnpu_table *next;
};

/** struct qnpu_walk - One walk over a change. */
struct qnpu_walk {
	/** @pt: The tables. */
	struct qnpu_pt *pt;
	/** @change: The change. */
	const struct qnpu_pt_change *change;
	/** @extent: The extent that the walk has reached. NULL to unmap. */
	const struct qnpu_extent *extent;
	/** @commit: This is the second walk. */
	bool commit;
};

static void qnpu_table_free(struct qnpu_pt *pt, struct qnpu_table *table)
{
	unsigned int i;

	for (i = 0; table->children && i < QNPU_PT_ENTRIES; i++) {
		if (table->children[i])
			qnpu_table_free(pt, table->children[i]);
	}
	if (table->entries)
		dma_free_coherent(pt->dev, QNPU_PAGE_SIZE, table->entries, table->dma);
	kfree(table->children);
	kfree(table);
	cond_resched();
}

static struct qnpu_table *qnpu_table_new(struct qnpu_pt *pt, unsigned int level)
{
	const gfp_t gfp = GFP_KERNEL_ACCOUNT | __GFP_RETRY_MAYFAIL | __GFP_NOWARN;
	struct qnpu_table *table = kzalloc(sizeof(*table), gfp);

	if (!table)
		return NULL;

	table->entries = dma_alloc_coherent(pt->dev, QNPU_PAGE_SIZE, &table->dma, gfp);
	if (level)
		table->children = kcalloc(QNPU_PT_ENTRIES, sizeof(*table->children), gfp);
	if (!table->entries || (level && !table->children)) {
		qnpu_table_free(pt, table);
		return NULL;
	}
	return table;
}

/* Replaces an entry, and retires the table that it pointed at. */
static void qnpu_table_set(struct qnpu_pt *pt, struct qnpu_table *table, unsigned int index,
			   u64 entry)
{
	struct qnpu_table *child = table->children ? table->children[index] : NULL;

	if (table->entries[index]) {
		table->used--;
		pt->stale = true;
	}
	if (entry)
		table->used++;
	WRITE_ONCE(table->entries[index], cpu_to_le64(entry));

	if (child) {
		table->children[index] = NULL;
		child->next = pt->retired;
		pt->retired = child;
	}
}

/* Adds a child table below an entry of @level, splitting any huge page mapped there. */
static int qnpu_table_split(struct qnpu_pt *pt, struct qnpu_table *table, unsigned int level,
			    unsigned int index)
{
	struct qnpu_table *child = qnpu_table_new(pt, level - 1);
	u64 leaf = le64_to_cpu(table->entries[index]);
	u64 i;

	if (!child)
		return -ENOMEM;

	for (i = 0; leaf && i < QNPU_PT_ENTRIES; i++)
		qnpu_table_set(pt, child, i, leaf + (i << QNPU_PT_SHIFT(level - 1)));

	/* A running job may follow the pointer at once. */
	dma_wmb();
	qnpu_table_set(pt, table, index, child->dma | QNPU_PHYS_HOST | QNPU_PTE_VALID);
	table->children[index] = child;
	return 0;
}

/* Computes the entry for @va. Returns false if it cannot be a single entry at @level. */
static bool qnpu_walk_entry(struct qnpu_walk *walk, unsigned int level, u64 va, u64 *entry)
{
	const struct qnpu_pt_change *change = walk->change;
	u64 offset = change->offset + (va - change->va);
	u64 span = BIT_ULL(QNPU_PT_SHIFT(level));
	u64 phys;

	*entry = 0;
	if (!walk->extent)
		return true;

	while (offset >= walk->extent->offset + walk->extent->size)
		walk->extent++;
	offset -= walk->extent->offset;
	phys = walk->extent->phys + offset;

	*entry = phys | QNPU_PTE_VALID | QNPU_PTE_LEAF | (change->writable ? QNPU_PTE_WRITE : 0);
	return level <= QNPU_PT_MAX_LEAF_LEVEL && walk->extent->size - offset >= span &&
	       IS_ALIGNED(phys & QNPU_PHYS_ADDR_MASK, span);
}

static int qnpu_walk_table(struct qnpu_walk *walk, struct qnpu_table *table, unsigned int level,
			   u64 va, u64 end)
{
	u64 span = BIT_ULL(QNPU_PT_SHIFT(level));
	u64 next, entry;
	int ret;

	if (!level && !walk->commit)
		return 0;

	for (; va < end; va = next) {
		unsigned int index = (va >> QNPU_PT_SHIFT(level)) % QNPU_PT_ENTRIES;

		next = min((va | (span - 1)) + 1, end);
		if (!walk->extent && !table->entries[index])
			continue;

		if (next - va == span && qnpu_walk_entry(walk, level, va, &entry)) {
			if (walk->commit)
				qnpu_table_set(walk->pt, table, index, entry);
			continue;
		}

		if (!table->children[index]) {
			if (WARN_ON_ONCE(walk->commit))
				return -EINVAL;
			ret = qnpu_table_split(walk->pt, table, level, index);
			if (ret)
				return ret;
		}
		ret = qnpu_walk_table(walk, table->children[index], level - 1, va, next);
		if (ret)
			return ret;
		if (walk->commit && !table->children[index]->used)
			qnpu_table_set(walk->pt, table, index, 0);
		cond_resched();
	}
	return 0;
}

static int qnpu_walk(struct qnpu_pt *pt, const struct qnpu_pt_change *change, bool commit)
{
	struct qnpu_walk walk = {
		.pt = pt,
		.change = change,
		.extent = change->bo ? qnpu_bo_find_extent(change->bo, change->offset) : NULL,
		.commit = commit,
	};

	return qnpu_walk_table(&walk, pt->root, QNPU_PT_LEVELS - 1, change->va,
			       change->va + change->size);
}

/**
 * qnpu_pt_prepare() - Allocate the tables that a change needs.
 * @pt: The page tables.
 * @change: The range to map or unmap.
 *
 * No translation changes. This step may be skipped when unmapping a whole
 * mapping, because no huge page crosses a mapping's ends.
 *
 * Return: 0 on success, or -ENOMEM.
 */
int qnpu_pt_prepare(struct qnpu_pt *pt, const struct qnpu_pt_change *change)
{
	return qnpu_walk(pt, change, false);
}

/**
 * qnpu_pt_commit() - Write the entries for a prepared change.
 * @pt: The page tables.
 * @change: The range to map or unmap.
 *
 * If this sets @pt->stale, flush the TLB and then call qnpu_pt_flushed().
 */
void qnpu_pt_commit(struct qnpu_pt *pt, const struct qnpu_pt_change *change)
{
	qnpu_walk(pt, change, true);
}

/**
 * qnpu_pt_flushed() - Free the unlinked tables after a TLB flush.
 * @pt: The page tables.
 */
void qnpu_pt_flushed(struct qnpu_pt *pt)
{
	while (pt->retired) {
		struct qnpu_table *table = pt->retired;

		pt->retired = table->next;
		qnpu_table_free(pt, table);
	}
	pt->stale = false;
}

/**
 * qnpu_pt_root() - Get the address of the root table.
 * @pt: The page tables.
 *
 * Return: Its physical address, as the chip sees it.
 */
u64 qnpu_pt_root(const struct qnpu_pt *pt)
{
	return pt->root->dma | QNPU_PHYS_HOST;
}

/**
 * qnpu_pt_init() - Create empty page tables.
 * @pt: The page tables.
 * @dev: The device that will read them.
 *
 * Return: 0 on success, or -ENOMEM.
 */
int qnpu_pt_init(struct qnpu_pt *pt, struct device *dev)
{
	*pt = (struct qnpu_pt) { .dev = dev };
	pt->root = qnpu_table_new(pt, QNPU_PT_LEVELS - 1);
	return pt->root ? 0 : -ENOMEM;
}

/**
 * qnpu_pt_fini() - Free all page tables.
 * @pt: The page tables, which the chip must no longer use.
 *
 * It is safe to call this twice.
 */
void qnpu_pt_fini(struct qnpu_pt *pt)
{
	qnpu_pt_flushed(pt);
	if (pt->root)
		qnpu_table_free(pt, pt->root);
	pt->root = NULL;
}
