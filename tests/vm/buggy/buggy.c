// SPDX-License-Identifier: GPL-2.0-only
/* A module with bugs on request, to show that accel-vm catches each kind. */
#include <linux/delay.h>
#include <linux/dma-mapping.h>
#include <linux/module.h>
#include <linux/mutex.h>
#include <linux/pci.h>
#include <linux/slab.h>

static char *bug = "";
module_param(bug, charp, 0444);
MODULE_PARM_DESC(bug, "warn, use-after-free, shift, lock-order, dma, leak or hang");

static DEFINE_MUTEX(first);
static DEFINE_MUTEX(second);

static void use_after_free(void)
{
	char *memory = kmalloc(64, GFP_KERNEL), *stale = memory;

	OPTIMIZER_HIDE_VAR(stale);
	kfree(memory);
	pr_info("read %d\n", READ_ONCE(*stale));
}

static void shift_too_far(void)
{
	int count = 40;

	OPTIMIZER_HIDE_VAR(count);
	pr_info("shifted to %d\n", 1 << count);
}

static void lock_both(struct mutex *outer, struct mutex *inner)
{
	mutex_lock(outer);
	mutex_lock(inner);
	mutex_unlock(inner);
	mutex_unlock(outer);
}

static void unmap_twice(void)
{
	struct pci_dev *bridge = pci_get_class(PCI_CLASS_BRIDGE_HOST << 8, NULL);
	struct page *page = alloc_page(GFP_KERNEL | GFP_DMA32);
	dma_addr_t address = dma_map_page(&bridge->dev, page, 0, 64, DMA_TO_DEVICE);

	if (!dma_mapping_error(&bridge->dev, address)) {
		dma_unmap_page(&bridge->dev, address, 64, DMA_TO_DEVICE);
		dma_unmap_page(&bridge->dev, address, 64, DMA_TO_DEVICE);
	}
	__free_page(page);
	pci_dev_put(bridge);
}

/*
 * Leak several blocks, since a stale pointer on some stack can hide one from
 * kmemleak.
 */
static void leak(void)
{
	for (int i = 0; i < 8; i++) {
		char *memory = kmalloc(200, GFP_KERNEL);

		if (memory)
			WRITE_ONCE(*memory, 1);
	}
}

static int __init buggy_init(void)
{
	WARN(!strcmp(bug, "warn"), "a warning on request\n");
	if (!strcmp(bug, "use-after-free"))
		use_after_free();
	if (!strcmp(bug, "shift"))
		shift_too_far();
	if (!strcmp(bug, "lock-order")) {
		lock_both(&first, &second);
		lock_both(&second, &first);
	}
	if (!strcmp(bug, "dma"))
		unmap_twice();
	if (!strcmp(bug, "leak"))
		leak();
	while (!strcmp(bug, "hang"))
		msleep(1000);
	return 0;
}
module_init(buggy_init);

static void __exit buggy_exit(void)
{
}
module_exit(buggy_exit);

MODULE_DESCRIPTION("Bugs on request");
MODULE_LICENSE("GPL");
