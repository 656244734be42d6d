/* SPDX-License-Identifier: MIT */
/*
 * Physical addresses, and the page tables of a context.
 *
 * A 48-bit virtual address is translated through four levels of tables, each
 * one page of 512 64-bit entries. Level 0 maps 4 KiB pages; an entry of level 1
 * or 2 may instead map a huge page of 2 MiB or 1 GiB, aligned to its size. The
 * root is level 3. The chip may cache a valid entry until QNPU_CMD_TLB_FLUSH,
 * and never caches an invalid one.
 */
#ifndef QNPU_MMU_H
#define QNPU_MMU_H

#define QNPU_VA_BITS		48
#define QNPU_PAGE_SHIFT		12
#define QNPU_PAGE_SIZE		(1ULL << QNPU_PAGE_SHIFT)
#define QNPU_PT_LEVELS		4
#define QNPU_PT_BITS		9
#define QNPU_PT_ENTRIES		(1U << QNPU_PT_BITS)
/* An entry of @level covers 1 << QNPU_PT_SHIFT(level) bytes. */
#define QNPU_PT_SHIFT(level)	(QNPU_PT_BITS * (level) + QNPU_PAGE_SHIFT)
#define QNPU_PT_MAX_LEAF_LEVEL	2

/*
 * A physical address is page-aligned. It is an offset into HBM or, with
 * QNPU_PHYS_HOST, a PCI bus address. Pages and tables may lie in either.
 */
#define QNPU_PHYS_HOST		(1ULL << 3)
#define QNPU_PHYS_ADDR_MASK	(~(QNPU_PAGE_SIZE - 1))

/* An entry is the physical address of a page or a table, with these bits. */
#define QNPU_PTE_VALID		(1ULL << 0)
#define QNPU_PTE_LEAF		(1ULL << 1)	/* required at level 0 */
#define QNPU_PTE_WRITE		(1ULL << 2)	/* in a leaf only */
#define QNPU_PTE_RESERVED	0xff0ULL

/*
 * The top of the address space is not translated: a stream finds its own SRAM
 * there. At the start of a job, SRAM holds zeros or data left by earlier jobs
 * of the same stream.
 */
#define QNPU_SRAM_BASE		0xffff00000000ULL

#endif
