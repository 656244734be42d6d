/* SPDX-License-Identifier: MIT */
/*
 * Makes QEMU save a VM, or resume one that it has loaded. Both block, so each
 * runs in its own process while the supervisor holds the agent's channel.
 */
#ifndef VM_MIGRATION_H
#define VM_MIGRATION_H

#include "file_server.h"
#include "qmp.h"
#include "snapshot.h"

/*
 * Carries out a MSG_SAVE and sends its reply to the supervisor. It first waits
 * for the agent's reply to MSG_FREEZE, and adds to @snapshot what QEMU knows.
 */
void migration_save(const Message *save, Snapshot *snapshot, int slots,
                    Link *supervisor, const Qmp *qmp,
                    const FileServers *servers);
/* Returns once the guest runs. */
void migration_resume(const Qmp *qmp);

#endif
