/* SPDX-License-Identifier: MIT */
/* The guest around the driver: sysfs, processes, and accel-vm's controls. */
#ifndef TESTS_DRIVER_MACHINE_H
#define TESTS_DRIVER_MACHINE_H

#include <string.h>
#include <sys/types.h>

#include "suite.h"

struct options {
    /* Devices are numbered as accel-vm numbers them. */
    int device;
    int seconds;
    int rounds;
    int seed;
};
extern struct options options;

/* Finds the devices; gives the reason if it cannot. */
const char *machine_init(void);
/* Runs a test in a process of its own, so that nothing it opens outlives it. */
void machine_run(void (*test)(void));
/* Undoes what the test did to the machine, and fails if it left HBM in use. */
void machine_restore(void);
/* Gives the running test this much more time. */
void allow_ns(int64_t ns);

/* Any device but the one under test. */
int other_device(void);
const char *pci_address(int device);
/* Returns a descriptor of the device's node, or -1 while it has none. */
int try_open(int device);

/*
 * In a path, the first "%s" is the PCI address of the device under test, and
 * wildcards match. The returned text is valid until the next read.
 */
#define SYSFS "/sys/bus/pci/devices/%s/"
#define DEBUGFS "/sys/kernel/debug/accel/%s/"
#define PARAMETERS "/sys/module/qnpu/parameters/"
bool exists(const char *path);
const char *read_text(const char *path);
const void *read_bytes(const char *path, size_t *size);
int64_t read_number(const char *path);
/* Returns zero or an errno. */
int try_write(const char *path, const char *text);
void write_text(const char *path, const char *text);
bool reads(const char *path, const char *word);
#define error_count(name) read_number(SYSFS "errors/" name)

/* Runs a program from the PATH, and returns its standard output. */
const char *run_program(const char *const *argv);
#define RUN(...) run_program((const char *const[]){ __VA_ARGS__, NULL })

/* Whatever these do is undone after the test. */
void set_budget_ms(int ms);
/* The test fails unless the fault has fired by its end. */
__attribute__((format(printf, 1, 2))) void inject(const char *format, ...);
void clear_fault(const char *name);
/* The list is valid until the next read. */
const char *fault_list(void);
uint64_t times_fired(const char *list, const char *name);
void unbind_driver(void);
int try_bind_driver(void);
void bind_driver(void);
void unplug(void);
void plug(void);
void reset_chip(void);
void reset_function(void);
void disturb(void);

/* A failed assertion in the child shows when it is joined. */
pid_t spawn(void);
void join(pid_t child);
void kill_and_reap(pid_t child);
/* The block that follows is all that the child does. */
#define IN_CHILD(pid) for ((pid) = spawn(); !(pid); (pid) = end_child())
__attribute__((noreturn)) pid_t end_child(void);
void become_nobody(void);
/* Zeroed memory that children share. */
void *shared_memory(size_t size);

uint32_t random_below(uint64_t *seed, uint32_t limit);

#endif
