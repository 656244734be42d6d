/* SPDX-License-Identifier: MIT */
/* The process that owns a VM. */
#ifndef VM_SUPERVISOR_H
#define VM_SUPERVISOR_H

#include <sys/types.h>

#include "../../common/link.h"
#include "../options.h"

/*
 * Starts a VM, and makes the link to its supervisor. The VM ends when that link
 * closes, unless it is to be detached and has booted.
 */
pid_t supervisor_start(const Options *options, Link *link);

#endif
