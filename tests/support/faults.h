/* SPDX-License-Identifier: MIT */
/* Tells whether an injected fault has fired, on either backend. */
#ifndef TESTS_SUPPORT_FAULTS_H
#define TESTS_SUPPORT_FAULTS_H

#include "device.h"

/* In a guest: runs accel-vm on a device. Its output lasts until the next call.
 */
const char *ask_vm(unsigned device, const char *const *words);
#define ASK_VM(device, ...) \
    ask_vm(device, (const char *const[]){ __VA_ARGS__, NULL })

/*
 * Counts since power-on, which on the sim backend is the device's first open.
 * @text is the fault's name, with or without options.
 */
uint64_t times_fired(struct accel_device *device, const char *text);

#endif
