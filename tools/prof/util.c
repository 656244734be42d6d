/* SPDX-License-Identifier: MIT */
/* Names of engines, resources and files. */
#include "prof.h"

const char *const engine_names[QNPU_ENGINE_COUNT] = {
    [QNPU_ENGINE_DMA0] = "DMA0", [QNPU_ENGINE_DMA1] = "DMA1",
    [QNPU_ENGINE_MME] = "MME",   [QNPU_ENGINE_TPC] = "TPC",
    [QNPU_ENGINE_NIC] = "NIC",
};

const char *const resource_names[QNPU_RESOURCE_COUNT + 1] = {
    [QNPU_RESOURCE_MME] = "mme",       [QNPU_RESOURCE_TPC] = "tpc",
    [QNPU_RESOURCE_LINK] = "link",     [QNPU_RESOURCE_HBM] = "hbm",
    [QNPU_RESOURCE_SRAM] = "sram",     [QNPU_RESOURCE_PCIE] = "pcie",
    [QNPU_RESOURCE_COUNT] = "latency",
};

unsigned bottleneck_of(const Event *event)
{
    return event->record.bound < QNPU_RESOURCE_COUNT ? event->record.bound
                                                     : QNPU_RESOURCE_COUNT;
}

char *path_in(const char *folder, const char *name)
{
    return xasprintf("%s/%s", folder, name);
}
