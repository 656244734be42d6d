/* SPDX-License-Identifier: MIT */
/* Which devices a container should get. */
#ifndef PLUGIN_PREFER_H
#define PLUGIN_PREFER_H

#include "inventory.h"

/*
 * Returns @count devices: all of @required, and the rest from @available. The
 * caller ensures that such a set exists. The set with the most links between
 * its devices wins. Ties go to the set that leaves the most links among the
 * other devices, for the next container.
 */
DeviceSet prefer(const Inventory *inventory, DeviceSet available,
                 DeviceSet required, unsigned count);

#endif
