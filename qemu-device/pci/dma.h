/* SPDX-License-Identifier: GPL-2.0-or-later */
/* DMA to guest memory, without the BQL. */
#ifndef HW_QNPU_DMA_H
#define HW_QNPU_DMA_H

#include "hw/pci/pci_device.h"

typedef struct QnpuDma QnpuDma;

/* These need the BQL. @id names the device in trace events. */
QnpuDma *qnpu_dma_new(PCIDevice *pdev, const char *id);
void qnpu_dma_free(QnpuDma *dma);

/*
 * Does the IOMMU translations that chip threads are blocked on, for every
 * device, since one chip may be waiting for another. Whoever waits for those
 * threads with the BQL held must keep calling this.
 */
void qnpu_dma_serve(void);

/*
 * Returns a host pointer to the RAM at bus address @addr, or NULL, and clips
 * *@size to the contiguous part. The pointer is valid during the RCU critical
 * section that surrounds the call, which may be another thread's. Must be
 * called without the BQL.
 */
void *qnpu_dma_map(QnpuDma *dma, uint64_t addr, uint64_t *size, bool write);

/* Call this within that critical section, after the pointers' last use. */
void qnpu_dma_end_slice(QnpuDma *dma);

/* Drops the cached translations. No qnpu_dma_map() may be under way. */
void qnpu_dma_flush(QnpuDma *dma);

#endif
