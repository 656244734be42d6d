/* SPDX-License-Identifier: MIT */
/* Which devices a container should get. */
#ifndef PLUGIN_PREFER_H
#define PLUGIN_PREFER_H

#include "inventory.h"

/*
 * Adds to @required from @available until there are @count, which must be
 * possible. It maximises the links within the set. Ties go to the set that
 * leaves the most links among the other devices, for the next container.
 */
DeviceSet prefer(const Inventory *inventory, DeviceSet available,
                 DeviceSet required, unsigned count);

#endif
