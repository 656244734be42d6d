/* SPDX-License-Identifier: MIT */
/* The room for the devices' BARs, and whether KVM can give a guest that much.
 */
#ifndef VM_ADDRESS_SPACE_H
#define VM_ADDRESS_SPACE_H

#include "options.h"

/* The 64-bit window of each slot, in GiB: the HBM BAR of its device. */
long address_space_window(const Options *options);
/* The 64-bit PCI hole, in GiB. */
long address_space_hole(const Options *options);
/* A window that one more root port must have, or 0. */
long address_space_filler_mib(const Options *options);

/*
 * Whether the guest runs under KVM. If it does not, on a host that has KVM,
 * this says why on stderr.
 */
bool address_space_choose_kvm(const Options *options);

#endif
