/* SPDX-License-Identifier: MIT */
/* The QEMU process. */
#ifndef VM_QEMU_H
#define VM_QEMU_H

#include <sys/types.h>

#include "file_server.h"

/*
 * With 9p, the device that saves the Nth export is named with this prefix and
 * N.
 */
#define QEMU_SESSION_PATH "/machine/peripheral/session"

typedef struct Qemu {
    pid_t pid;
    bool kvm; /* set before it is started */
    FileServers servers;
    int agent;   /* the guest's virtio-serial port */
    int console; /* its serial port */
    int monitor; /* QMP */
    int output;  /* QEMU's own stdout and stderr */
} Qemu;

/* QEMU and its file servers are killed if the calling process ends. */
void qemu_start(Qemu *qemu, const Options *options, const Image *image);

/* The argument of -device, or of device_add, for the device in a slot. */
char *qemu_device(const Options *options, int slot);

#endif
