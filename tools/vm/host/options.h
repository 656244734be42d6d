/* SPDX-License-Identifier: MIT */
/* The options that describe a VM. */
#ifndef VM_OPTIONS_H
#define VM_OPTIONS_H

#include "../../common/cli.h"
#include "../common/util.h"

#define DEFAULT_KERNEL "6.12"
#define DEFAULT_QEMU "10.0"

#define MAX_SLOTS 16
#define MAX_NODES 64
#define MAX_FORWARDS 32
#define MAX_SHARES 32

typedef struct Forward {
    int host_port;
    int guest_port;
} Forward;

typedef struct Options {
    int devices;
    int slots;
    int cpus;
    long memory_mib;
    Words properties; /* PROP=VALUE, for every device */
    Forward forwards[MAX_FORWARDS];
    int forward_count;
    Words shares;
    Words scratch;

    bool ranked; /* --nodes was given */
    int nodes;
    int node;         /* -1 for all, until nodes_start() */
    Buffer addresses; /* as the device's property "nodes" takes them */
    int address_count;

    const char *kernel; /* NULL if there is a kdir */
    const char *kdir;
    const char *module; /* a file, "none", or NULL for the one we built */
    Buffer append;
    const char *qemu;
    const char *accel; /* NULL to choose */
    Words qemu_args;
    int boot_timeout_s;
    int gdb_port; /* 0 for none */
    bool iommu;
    bool console;
    bool fail_on_report;

    const char *name;
    bool detach;
    bool migratable;
    bool allow_changed;
    const struct Snapshot *snapshot; /* what to restore, or NULL to boot */
    char **command;
} Options;

/* These exit after --help and --version, and on misuse. */
void options_parse(Options *options, int argc, char **argv);
/*
 * For "restore", which is argv[0]: reads the snapshot, and takes the options
 * from it, and then from the arguments.
 */
void options_restore(Options *options, int argc, char **argv);
/* Appends the options that a snapshot stores, one argument each. */
void options_save(const Options *options, bool kvm, Words *words);
void options_check_name(const char *name);
/* The help of accel-vm, which its subcommands share. */
void options_print_help(void);

#endif
