/* SPDX-License-Identifier: MIT */
/* One QEMU with no guest, driven over its qtest protocol and QMP. */
#ifndef TESTS_QTEST_QEMU_H
#define TESTS_QTEST_QEMU_H

#include <jansson.h>
#include <string.h>
#include <sys/types.h>

#include "../driver/suite.h"

/* Root ports rp0 and up, each above a bus of its own. */
#define PORTS 2
#define RAM_SIZE (256 * MIB)

/* @args are split at spaces. */
void qemu_start(const char *args);
/* Expects QEMU to refuse @args, and returns what it printed. */
const char *qemu_refusal(const char *args);
/* Ends QEMU if it runs, and fails the test unless it ends well. */
void qemu_stop(void);
/* What QEMU has printed so far, trace events included. */
const char *qemu_log(void);
unsigned qemu_log_count(const char *text);

/* A field of /proc/PID/status, such as "Threads", or "VmRSS" in bytes. */
uint64_t qemu_status(const char *field);
/* How often any of QEMU's threads has been given a CPU. */
uint64_t qemu_wakeups(void);
/* The VmFlags of QEMU's mapping of exactly @size bytes. */
const char *qemu_mapping_flags(uint64_t size);

uint64_t bus_read(uint64_t addr, unsigned size);
void bus_write(uint64_t addr, uint64_t value, unsigned size);
void bus_get(uint64_t addr, void *data, size_t size);
void bus_put(uint64_t addr, const void *data, size_t size);
void port_write(uint16_t port, uint32_t value);

/*
 * The arguments are the members of a JSON object, with ' for ". The result is
 * valid until the next command.
 */
__attribute__((format(printf, 2, 3))) json_t *qmp(const char *command,
                                                  const char *format, ...);
/* Expects the command to fail, and returns the description. */
__attribute__((format(printf, 2, 3))) const char *
qmp_refusal(const char *command, const char *format, ...);
#define NO_ARGUMENTS " "

#define assert_contains(text, part)                          \
    do {                                                     \
        const char *text_ = (text);                          \
                                                             \
        if (!strstr(text_, (part))) {                        \
            failf("\"%s\" is not in \"%s\"", (part), text_); \
        }                                                    \
    } while (0)

#endif
