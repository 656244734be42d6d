/* SPDX-License-Identifier: MIT */
/* The node's labels, which say what its devices are. */
#ifndef PLUGIN_LABELS_H
#define PLUGIN_LABELS_H

#include "inventory.h"

/* Starts a thread, so that a slow API server does not delay health updates. */
void labels_start(const char *node);
void labels_update(const Inventory *inventory);

#endif
