// SPDX-License-Identifier: GPL-2.0-only
/* The PCI driver: probe and removal, interrupts, power management and AER. */
#include <linux/dma-mapping.h>
#include <linux/interrupt.h>
#include <linux/io.h>
#include <linux/module.h>
#include <linux/pci.h>
#include <linux/pm_runtime.h>
#include <linux/sizes.h>

#include <drm/drm_drv.h>

#include "qnpu_device.h"
#include "qnpu_drv.h"
#include "qnpu_events.h"
#include "qnpu_link.h"
#include "qnpu_monitor.h"
#include "qnpu_ring.h"

#define QNPU_AUTOSUSPEND_MS 5000

/* No handler reads a register, so each is safe whatever state the chip is in. */
static irqreturn_t qnpu_command_irq(int irq, void *data)
{
	struct qnpu_device *qdev = data;

	complete(&qdev->command_irq);
	return IRQ_HANDLED;
}

static irqreturn_t qnpu_event_irq(int irq, void *data)
{
	qnpu_events_poll(data);
	return IRQ_HANDLED;
}

static irqreturn_t qnpu_stream_irq(int irq, void *data)
{
	qnpu_rings_interrupt(data);
	return IRQ_HANDLED;
}

static const struct {
	irq_handler_t handler;
	const char *name;
} qnpu_vectors[QNPU_VECTOR_COUNT] = {
	[QNPU_VECTOR_COMMAND] = { qnpu_command_irq, "qnpu-command" },
	[QNPU_VECTOR_EVENT] = { qnpu_event_irq, "qnpu-event" },
	[QNPU_VECTOR_STREAM] = { qnpu_stream_irq, "qnpu-stream" },
};

static int qnpu_pci_request_irqs(struct pci_dev *pdev, struct qnpu_device *qdev)
{
	unsigned int i;
	int ret;

	/* Freed with the device, because pcim_enable_device() enabled it. */
	ret = pci_alloc_irq_vectors(pdev, QNPU_VECTOR_COUNT, QNPU_VECTOR_COUNT, PCI_IRQ_MSIX);
	if (ret < 0)
		return dev_err_probe(&pdev->dev, ret, "no MSI-X vectors\n");

	for (i = 0; i < QNPU_VECTOR_COUNT; i++) {
		ret = devm_request_irq(&pdev->dev, pci_irq_vector(pdev, i), qnpu_vectors[i].handler,
				       0, qnpu_vectors[i].name, qdev);
		if (ret)
			return ret;
	}
	return 0;
}

/*
 * HBM is coherent memory, so processes map it cached. On x86 those mappings get
 * the memory type that is reserved for the range, and are uncached if there is
 * none. A driver can reserve write-back only by mapping the range itself. The
 * kernel never uses that mapping.
 */
static int qnpu_pci_claim_hbm(struct device *dev, resource_size_t start, resource_size_t size)
{
	if (!devm_request_mem_region(dev, start, size, KBUILD_MODNAME))
		return -EBUSY;

	/* KASAN would allocate shadow memory for it: an eighth of the BAR. */
	if (IS_ENABLED(CONFIG_KASAN_VMALLOC))
		return devm_arch_io_reserve_memtype_wc(dev, start, size);

	return PTR_ERR_OR_ZERO(devm_memremap(dev, start, size, MEMREMAP_WB | MEMREMAP_DEC));
}

static int qnpu_pci_map(struct pci_dev *pdev, struct qnpu_device *qdev)
{
	resource_size_t hbm = pci_resource_start(pdev, QNPU_BAR_HBM);
	resource_size_t hbm_size = pci_resource_len(pdev, QNPU_BAR_HBM);
	struct device *dev = &pdev->dev;
	int ret;

	ret = pcim_enable_device(pdev);
	if (ret)
		return ret;

	if (pci_resource_len(pdev, QNPU_BAR_REGS) < QNPU_REGS_SIZE || !hbm || !hbm_size)
		return dev_err_probe(dev, -ENXIO,
				     "a BAR is missing; is the bridge's 64-bit window large enough?\n");

	qdev->regs = devm_ioremap_resource(dev, &pdev->resource[QNPU_BAR_REGS]);
	if (IS_ERR(qdev->regs))
		return PTR_ERR(qdev->regs);
	qdev->doorbells = devm_ioremap_resource(dev, &pdev->resource[QNPU_BAR_DOORBELLS]);
	if (IS_ERR(qdev->doorbells))
		return PTR_ERR(qdev->doorbells);

	ret = qnpu_pci_claim_hbm(dev, hbm, hbm_size);
	if (ret)
		return ret;

	dma_set_max_seg_size(dev, UINT_MAX);
	ret = dma_set_mask_and_coherent(dev, DMA_BIT_MASK(64));
	if (ret)
		return ret;

	/* A limit implies bounce buffers, which cannot share memory with the CPU. */
	if (dma_max_mapping_size(dev) != SIZE_MAX)
		return dev_err_probe(dev, -EOPNOTSUPP, "DMA would go through bounce buffers\n");
	return 0;
}

static int qnpu_pci_start(struct pci_dev *pdev, struct qnpu_device *qdev)
{
	int ret;

	pci_set_master(pdev);
	ret = qnpu_pci_request_irqs(pdev, qdev) ?: pci_save_state(pdev);
	if (ret)
		return ret;

	qdev->pci_state = pci_store_saved_state(pdev);
	if (!qdev->pci_state)
		return -ENOMEM;

	return qnpu_telemetry_init(qdev) ?: qnpu_hwmon_init(qdev) ?: qnpu_links_init(qdev) ?:
	       drm_dev_register(&qdev->drm, 0);
}

static int qnpu_pci_probe(struct pci_dev *pdev, const struct pci_device_id *id)
{
	struct device *dev = &pdev->dev;
	struct qnpu_device *qdev;
	int ret;

	qdev = devm_drm_dev_alloc(dev, &qnpu_drm_driver, struct qnpu_device, drm);
	if (IS_ERR(qdev))
		return PTR_ERR(qdev);

	pci_set_drvdata(pdev, qdev);
	ret = qnpu_pci_map(pdev, qdev) ?: qnpu_device_init(qdev);
	if (ret)
		return ret;

	ret = qnpu_pci_start(pdev, qdev);
	if (ret) {
		qnpu_device_unplug(qdev);
		return ret;
	}

	qnpu_debugfs_init(qdev);
	drm_info(&qdev->drm, "%s with %llu MiB of HBM, firmware %u.%u\n", qdev->profile,
		 qdev->hw_params[QNPU_FIGURE_HBM_SIZE] / SZ_1M, upper_16_bits(qdev->fw_version),
		 lower_16_bits(qdev->fw_version));

	pm_runtime_set_autosuspend_delay(dev, QNPU_AUTOSUSPEND_MS);
	pm_runtime_use_autosuspend(dev);
	pm_runtime_allow(dev);
	/* Drops the reference that the PCI core took for probe. */
	qnpu_device_pm_put(qdev);
	return 0;
}

static void qnpu_pci_remove(struct pci_dev *pdev)
{
	struct device *dev = &pdev->dev;

	pm_runtime_get_noresume(dev);
	pm_runtime_forbid(dev);
	pm_runtime_dont_use_autosuspend(dev);
	qnpu_device_unplug(pci_get_drvdata(pdev));
}

/* Never fails: a chip that does not suspend is reset or wedged instead. */
static int qnpu_pm_suspend(struct device *dev)
{
	qnpu_device_suspend(dev_get_drvdata(dev), QNPU_OFFLINE_SLEEP);
	return 0;
}

static int qnpu_pm_resume(struct device *dev)
{
	qnpu_device_resume(dev_get_drvdata(dev), QNPU_OFFLINE_SLEEP);
	return 0;
}

/* The hibernation image's rings and page tables no longer match the chip's state. */
static int qnpu_pm_restore(struct device *dev)
{
	qnpu_device_wipe(dev_get_drvdata(dev));
	return qnpu_pm_resume(dev);
}

static const struct dev_pm_ops qnpu_pm_ops = {
	.suspend = pm_sleep_ptr(qnpu_pm_suspend),
	.resume = pm_sleep_ptr(qnpu_pm_resume),
	.freeze = pm_sleep_ptr(qnpu_pm_suspend),
	.thaw = pm_sleep_ptr(qnpu_pm_resume),
	.poweroff = pm_sleep_ptr(qnpu_pm_suspend),
	.restore = pm_sleep_ptr(qnpu_pm_restore),
	RUNTIME_PM_OPS(qnpu_pm_suspend, qnpu_pm_resume, NULL)
};

static pci_ers_result_t qnpu_pci_error_detected(struct pci_dev *pdev, pci_channel_state_t state)
{
	struct qnpu_device *qdev = pci_get_drvdata(pdev);

	if (state == pci_channel_io_perm_failure) {
		qnpu_device_fail(qdev);
		return PCI_ERS_RESULT_DISCONNECT;
	}

	qnpu_count(qdev, DRM_QNPU_INCIDENT_PCIE_ERRORS);
	/* The link still works. A failed transaction has already failed its job. */
	if (state == pci_channel_io_normal)
		return PCI_ERS_RESULT_CAN_RECOVER;

	qnpu_device_suspend(qdev, QNPU_OFFLINE_BUS_ERROR);
	return PCI_ERS_RESULT_NEED_RESET;
}

static pci_ers_result_t qnpu_pci_slot_reset(struct pci_dev *pdev)
{
	struct qnpu_device *qdev = pci_get_drvdata(pdev);

	/* Another function of the hierarchy may have asked for this. */
	qnpu_device_suspend(qdev, QNPU_OFFLINE_BUS_ERROR);
	if (!pci_device_is_present(pdev) || pci_load_saved_state(pdev, qdev->pci_state))
		return PCI_ERS_RESULT_DISCONNECT;

	pci_restore_state(pdev);
	return PCI_ERS_RESULT_RECOVERED;
}

static void qnpu_pci_error_resume(struct pci_dev *pdev)
{
	struct qnpu_device *qdev = pci_get_drvdata(pdev);

	qnpu_device_resume(qdev, QNPU_OFFLINE_BUS_ERROR);
	scoped_guard(mutex, &qdev->lock)
		qnpu_device_check(qdev);
}

static void qnpu_pci_reset_prepare(struct pci_dev *pdev)
{
	qnpu_device_suspend(pci_get_drvdata(pdev), QNPU_OFFLINE_PCI_RESET);
}

static void qnpu_pci_reset_done(struct pci_dev *pdev)
{
	struct qnpu_device *qdev = pci_get_drvdata(pdev);

	/*
	 * The state that the PCI core just saved and restored is garbage if the
	 * chip was off the bus.
	 */
	if (!pci_load_saved_state(pdev, qdev->pci_state))
		pci_restore_state(pdev);
	qnpu_device_resume(qdev, QNPU_OFFLINE_PCI_RESET);
}

static const struct pci_error_handlers qnpu_error_handlers = {
	.error_detected = qnpu_pci_error_detected,
	.slot_reset = qnpu_pci_slot_reset,
	.resume = qnpu_pci_error_resume,
	.reset_prepare = qnpu_pci_reset_prepare,
	.reset_done = qnpu_pci_reset_done,
};

/* The next kernel must not find a chip that is still running jobs. */
static void qnpu_pci_shutdown(struct pci_dev *pdev)
{
	qnpu_device_unplug(pci_get_drvdata(pdev));
}

static const struct pci_device_id qnpu_pci_ids[] = {
	{ PCI_DEVICE(QNPU_PCI_VENDOR, QNPU_PCI_DEVICE) },
	{}
};
MODULE_DEVICE_TABLE(pci, qnpu_pci_ids);

static struct pci_driver qnpu_pci_driver = {
	.name = KBUILD_MODNAME,
	.id_table = qnpu_pci_ids,
	.probe = qnpu_pci_probe,
	.remove = qnpu_pci_remove,
	.shutdown = qnpu_pci_shutdown,
	.err_handler = &qnpu_error_handlers,
	.dev_groups = qnpu_sysfs_groups,
	.driver.pm = pm_ptr(&qnpu_pm_ops),
};

static int __init qnpu_init(void)
{
	return pci_register_driver(&qnpu_pci_driver);
}
module_init(qnpu_init);

static void __exit qnpu_exit(void)
{
	pci_unregister_driver(&qnpu_pci_driver);
	/* The thread that released the last fence may still be running this module's code. */
	synchronize_rcu_tasks();
}
module_exit(qnpu_exit);

MODULE_DESCRIPTION("Driver for the qnpu AI accelerator");
MODULE_LICENSE("GPL");
