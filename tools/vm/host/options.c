/* SPDX-License-Identifier: MIT */
/* The options that describe a VM, and the help text. */
#include "options.h"

#include <ctype.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "snapshot.h"

#define MIN_MEMORY_MIB 256
#define MAX_MEMORY_MIB (512 << 10)
#define MAX_NAME 48
#define MAX_APPEND 1500
/* Generous, since a busy host can slow a debug kernel down a great deal. */
#define BOOT_TIMEOUT_S 300
#define DEFAULT_GDB_PORT "1234"
#define NAME_CHARACTERS \
    "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_."

/* clang-format off */
static const CliCommand program = {
    .usage = "[OPTION]... [-- COMMAND [ARG]...]\n"
"       accel-vm [OPTION]... --name NAME --detach\n"
"       accel-vm list [--json]\n"
"       accel-vm exec [--vm NAME] [-- COMMAND [ARG]...]\n"
"       accel-vm stop [--vm NAME]\n"
"       accel-vm inject [--vm NAME] [--device N] FAULT\n"
"       accel-vm inject [--vm NAME] [--device N] --clear [FAULT] | --list [--json]\n"
"       accel-vm plug|unplug [--vm NAME] [--device N]\n"
"       accel-vm save [--vm NAME] [--stop] FILE\n"
"       accel-vm restore [--name NAME] [--detach] [--forward PORT]...\n"
"                        [--allow-changed] FILE\n"
"       accel-vm attach [--vm NAME] [NUMBER]",
    .about =
"Run COMMAND, or a shell, in a guest that has qnpu devices and sees the host's\n"
"files. It can write to the working directory, the temporary folders and your\n"
"cache folder; everything else is read-only.",
    .notes =
"FAULT is NAME[,job=N|,rate=P[,seed=S]][,value=V]; --list gives the names.\n"
"inject, plug and unplug work inside a guest too.\n"
"\n"
"save leaves the VM running, unless --stop is given. restore resumes COMMAND.\n"
"It refuses if a file that the guest has open has changed; --allow-changed lets\n"
"the guest keep writing to such a file.\n"
"attach resumes a command of exec, or of a VM restored with --detach.\n"
"\n"
"The exit status is COMMAND's, or 128+N if signal N ended it, except:\n"
"  2    misuse                     125  accel-vm failed\n"
"  122  the kernel reported a bug  126  COMMAND cannot be run\n"
"  123  the kernel panicked        127  COMMAND was not found",
    .example = "accel-vm --devices 2 --profile tpu-v4 -- ls /dev/accel",
    .runs_command = true,
};
/* clang-format on */

static const CliCommand restore = {
    .name = "restore",
    .operands = true,
    .print_help = options_print_help,
};

static bool is_name(const char *text, size_t length)
{
    return length && length <= MAX_NAME && isalnum((unsigned char)*text) &&
           strspn(text, NAME_CHARACTERS) >= length;
}

void options_check_name(const char *name)
{
    if (!is_name(name, strlen(name))) {
        misuse("'%s' is not a name: use up to %d letters, digits, '-', '_' "
               "and '.', and start with a letter or digit",
               name, MAX_NAME);
    }
}

static bool parse_name(const CliOption *option, const char *text)
{
    options_check_name(text);
    return cli_text(option, text);
}

/* As in QEMU, units are binary and a bare number is in MiB. */
static bool parse_memory(const CliOption *option, const char *text)
{
    static const char *const suffixes[] = { "", "B", "iB" };
    char *end;
    double mib = strtod(text, &end);
    int unit = toupper((unsigned char)*end);
    bool known = !unit;

    if (unit == 'M' || unit == 'G') {
        mib *= unit == 'G' ? 1024 : 1;
        for (size_t i = 0; i < COUNT(suffixes); i++) {
            known |= strcasecmp(end + 1, suffixes[i]) == 0;
        }
    }
    if (!known || !(mib >= MIN_MEMORY_MIB && mib <= MAX_MEMORY_MIB)) {
        misuse("--mem takes a size from %dM to %dG, not '%s'", MIN_MEMORY_MIB,
               MAX_MEMORY_MIB >> 10, text);
    }
    *(long *)option->target = (long)mib;
    return true;
}

static bool add_word(const CliOption *option, const char *text)
{
    words_add(option->target, "%s", text);
    return true;
}

static bool add_profile(const CliOption *option, const char *text)
{
    words_add(option->target, "profile=%s", text);
    return true;
}

static bool add_kernel_argument(const CliOption *option, const char *text)
{
    buffer_printf(option->target, " %s", text);
    return true;
}

static bool add_property(const CliOption *option, const char *text)
{
    size_t length = strcspn(text, "=");

    if (!text[length] || !is_name(text, length)) {
        return false;
    }
    if (starts_with(text, "id=") || starts_with(text, "bus=") ||
        starts_with(text, "addr=") || starts_with(text, "driver=")) {
        misuse("--set %s: accel-vm places the devices itself", text);
    }
    return add_word(option, text);
}

static int parse_port(const char *option, const char *text)
{
    int port;

    cli_number(&(CliOption){ option, CLI_NUMBER(&port, 1, UINT16_MAX) }, text);
    return port;
}

static bool parse_gdb(const CliOption *option, const char *text)
{
    return cli_number(option, text ? text : DEFAULT_GDB_PORT);
}

static bool parse_accel(const CliOption *option, const char *text)
{
    return (strcmp(text, "tcg") == 0 || strcmp(text, "kvm") == 0) &&
           cli_text(option, text);
}

static bool add_forward(const CliOption *option, const char *text)
{
    Options *options = option->target;
    char *host = xasprintf("%s", text), *guest = strchr(host, ':');

    if (options->forward_count == MAX_FORWARDS) {
        misuse("at most %d ports can be forwarded", MAX_FORWARDS);
    }
    if (guest) {
        *guest++ = '\0';
    }
    options->forwards[options->forward_count++] = (Forward){
        parse_port(option->name, host),
        parse_port(option->name, guest ? guest : host),
    };
    free(host);
    return true;
}

static bool add_address(const CliOption *option, const char *text)
{
    Options *options = option->target;

    buffer_printf(&options->addresses, "%s%s",
                  options->address_count++ ? "+" : "", text);
    return *text && !text[strspn(text, "0123456789.:")];
}

static bool refuse_in_restore(const CliOption *option, const char *text)
{
    misuse("restore does not take --%s: the snapshot decides that",
           option->name);
}

static bool restore_takes(const char *name)
{
    const char *const *taken =
        CLI_LIST("name", "detach", "forward", "profile", "set", "console",
                 "qemu-arg", "allow-changed", "boot-timeout");

    while (*taken && strcmp(*taken, name) != 0) {
        taken++;
    }
    return *taken;
}

static void check_nodes(const Options *options)
{
    bool several = options->nodes > 1, alone = options->node >= 0;

    if (options->node >= options->nodes) {
        misuse("there is no node %d with --nodes %d", options->node,
               options->nodes);
    }
    if ((options->address_count || (several && alone)) &&
        options->address_count != options->nodes) {
        misuse("give --address once for each of the %d nodes, not %d times",
               options->nodes, options->address_count);
    }
    if (several && options->migratable) {
        misuse("--migratable does not go with --nodes: the other nodes would "
               "not wait for a VM that is saved");
    }
    if (several && !options->devices) {
        misuse("--nodes links the VMs' devices, but --devices is 0");
    }
    if (several && !alone && !options->detach && !*options->command) {
        misuse("--nodes needs a command, or --detach");
    }
    if (several && options->name && strlen(options->name) + 3 > MAX_NAME) {
        misuse("with --nodes, a name has at most %d characters", MAX_NAME - 3);
    }
}

/* Returns the operands. With no @argv, it prints @command's help instead. */
static char **parse(Options *o, const CliCommand *command, int argc,
                    char **argv)
{
    CliOption table[] = {
        { "devices", "N", "number of devices (1)",
          CLI_NUMBER(&o->devices, 0, MAX_SLOTS) },
        { "profile", "NAME", "gaudi2 (the default), gaudi3, tpu-v4 or tpu-v5e",
          CLI_PARSE(add_profile, &o->properties, NULL) },
        { "set", "PROP=VALUE",
          "set a property of every device, such as threads=1",
          CLI_PARSE(add_property, &o->properties, "PROP=VALUE") },
        { "slots", "N", "PCIe slots, for plug (one more than the devices)",
          CLI_NUMBER(&o->slots, 0, MAX_SLOTS) },
        { "cpus", "N", "guest CPUs (1)", CLI_NUMBER(&o->cpus, 1, 64) },
        { "mem", "SIZE", "guest memory, such as 512M (4G; 2G if debug)",
          CLI_PARSE(parse_memory, &o->memory_mib, NULL) },
        { "forward", "PORT",
          "forward the host's 127.0.0.1:PORT to the guest; HOST:GUEST gives "
          "two different ports",
          CLI_PARSE(add_forward, o, NULL) },
        { "share", "DIR", "let the guest write to this folder too",
          CLI_PARSE(add_word, &o->shares, NULL) },
        { "scratch", "DIR", "the same, but discard the changes",
          CLI_PARSE(add_word, &o->scratch, NULL) },
        { "name", "NAME", "let the other subcommands find this VM",
          CLI_PARSE(parse_name, &o->name, NULL) },
        { "detach", NULL, "leave the VM running, until 'accel-vm stop'",
          .given = &o->detach },
        { "migratable", NULL, "let 'accel-vm save' write this VM to a file",
          .given = &o->migratable },
        { "allow-changed", NULL, "for restore; see below",
          .given = &o->allow_changed },
        { "nodes", "N",
          "start N VMs, named NAME-0..., with linked devices, and run COMMAND "
          "in each with ACCEL_RANK and ACCEL_WORLD_SIZE set",
          .given = &o->ranked, CLI_NUMBER(&o->nodes, 1, MAX_NODES) },
        { "address", "IP[:PORT]",
          "a node's link address; give one per node (loopback)",
          CLI_PARSE(add_address, o, "an IPv4 address and perhaps :PORT") },
        { "node", "K", "start only this node; other hosts start the rest",
          CLI_NUMBER(&o->node, 0, MAX_NODES - 1) },
        { .help = "For driver developers:" },
        { "kernel", "NAME", "6.12 (the default), 7, or debug (KASAN, lockdep)",
          CLI_PARSE(parse_name, &o->kernel, NULL) },
        { "kdir", "DIR", "boot the kernel that was built in DIR",
          CLI_TEXT(&o->kdir) },
        { "module", "FILE|none", "load this instead of the kernel's qnpu.ko",
          CLI_TEXT(&o->module) },
        { "append", "TEXT", "add to the kernel's command line",
          CLI_PARSE(add_kernel_argument, &o->append, NULL) },
        { "iommu", NULL, "put the devices behind an IOMMU",
          .given = &o->iommu },
        { "fail-on-report", NULL,
          "fail if the kernel reports a bug, as --kernel debug does",
          .given = &o->fail_on_report },
        { "console", NULL, "copy the kernel's console to stderr",
          .given = &o->console },
        { "gdb", "PORT",
          "wait for gdb on 127.0.0.1:PORT (" DEFAULT_GDB_PORT
          ") before booting",
          .optional = true, .parse = parse_gdb, .target = &o->gdb_port,
          .min = 1, .max = UINT16_MAX },
        { "boot-timeout", "S",
          "seconds allowed to boot (300); a module's init gets a third of that",
          CLI_NUMBER(&o->boot_timeout_s, 15, 86400) },
        { "qemu", "SERIES", "10.0 (the default) or 11",
          CLI_PARSE(parse_name, &o->qemu, NULL) },
        { "accel", "tcg|kvm", "how to run the guest's CPU (kvm where it works)",
          CLI_PARSE(parse_accel, &o->accel, "tcg or kvm") },
        { "qemu-arg", "ARG", "pass one more argument to QEMU",
          CLI_PARSE(add_word, &o->qemu_args, NULL) },
        { 0 },
    };

    if (!argv) {
        cli_print_help(command, table);
        return NULL;
    }
    for (CliOption *row = table; command == &restore && row->help; row++) {
        if (row->name && !restore_takes(row->name)) {
            row->parse = refuse_in_restore;
        }
    }
    return cli_parse(command, table, argc, argv);
}

void options_print_help(void)
{
    parse(&(Options){ 0 }, &program, 0, NULL);
}

static void set_defaults(Options *options)
{
    *options = (Options){ .devices = 1,
                          .slots = -1,
                          .cpus = 1,
                          .nodes = 1,
                          .node = -1,
                          .boot_timeout_s = BOOT_TIMEOUT_S,
                          .qemu = DEFAULT_QEMU };
}

static void complete(Options *options)
{
    bool debug;

    check_nodes(options);

    if (options->slots < 0) {
        options->slots = options->devices + (options->devices < MAX_SLOTS);
    } else if (options->slots < options->devices) {
        misuse("%d devices do not fit in %d slots", options->devices,
               options->slots);
    }
    if (options->kernel && options->kdir) {
        misuse("give --kernel or --kdir, not both");
    }
    if (!options->kernel && !options->kdir) {
        options->kernel = DEFAULT_KERNEL;
    }
    debug = options->kernel && strcmp(options->kernel, "debug") == 0;
    options->fail_on_report |= debug;
    /* KASAN's start-up and each leak scan take time in proportion to memory. */
    if (!options->memory_mib) {
        options->memory_mib = debug ? 2048 : 4096;
    }
    if (options->shares.count > MAX_SHARES) {
        misuse("at most %d folders can be shared", MAX_SHARES);
    }
    if (options->scratch.count > MAX_SHARES) {
        misuse("at most %d folders can be scratch", MAX_SHARES);
    }
    if (options->allow_changed && !options->snapshot) {
        misuse("--allow-changed is an option of restore");
    }
    if (options->append.size > MAX_APPEND) {
        misuse("--append takes up to %d bytes in all", MAX_APPEND);
    }
    if (options->migratable && !options->name && !options->detach) {
        options->name = xasprintf("vm-%d", (int)getpid());
    }
    if (options->detach && !options->name) {
        misuse("--detach needs --name");
    }
    if (options->detach && *options->command) {
        misuse("--detach takes no command; run '%s' with 'accel-vm exec'",
               *options->command);
    }
}

void options_parse(Options *options, int argc, char **argv)
{
    set_defaults(options);
    options->command = parse(options, &program, argc, argv);
    complete(options);
}

void options_save(const Options *options, bool kvm, Words *words)
{
    words_add(words, "--migratable");
    words_add(words, "--name=%s", options->name);
    words_add(words, "--devices=%d", options->devices);
    words_add(words, "--slots=%d", options->slots);
    words_add(words, "--cpus=%d", options->cpus);
    words_add(words, "--mem=%ld", options->memory_mib);
    words_add(words, "--qemu=%s", options->qemu);
    words_add(words, "--accel=%s", kvm ? "kvm" : "tcg");
    words_add(words, "--%s=%s", options->kernel ? "kernel" : "kdir",
              options->kernel ? options->kernel : options->kdir);
    if (options->ranked) {
        words_add(words, "--nodes=%d", options->nodes);
    }
    if (options->iommu) {
        words_add(words, "--iommu");
    }
    if (options->fail_on_report) {
        words_add(words, "--fail-on-report");
    }
    for (size_t i = 0; i < options->properties.count; i++) {
        words_add(words, "--set=%s", options->properties.items[i]);
    }
    for (int i = 0; i < options->forward_count; i++) {
        words_add(words, "--forward=%d:%d", options->forwards[i].host_port,
                  options->forwards[i].guest_port);
    }
    for (size_t i = 0; i < options->qemu_args.count; i++) {
        words_add(words, "--qemu-arg=%s", options->qemu_args.items[i]);
    }
}

void options_restore(Options *options, int argc, char **argv)
{
    /* The options keep pointers into these until the program exits. */
    static Snapshot snapshot;
    static Words saved;
    /* A first pass finds the file, and whether --forward is given. */
    static Options given;
    char **files = parse(&given, &restore, argc, argv);
    const char *path = *files;
    Buffer error = { 0 };
    int fd;

    if (!path || files[1]) {
        misuse("restore takes one file, from 'accel-vm save'");
    }
    fd = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    if (fd < 0) {
        die("cannot restore %s: %m", path);
    }
    if (!snapshot_read(&snapshot, fd, &error)) {
        die("cannot restore %s: %s", path, buffer_data(&error));
    }
    words_add(&saved, "%s", argv[0]);
    for (size_t i = 0; i < snapshot.options.count; i++) {
        words_add(&saved, "%s", snapshot.options.items[i]);
    }
    set_defaults(options);
    options->command = parse(options, &program, (int)saved.count, saved.items);
    if (given.forward_count) {
        options->forward_count = 0;
    }
    parse(options, &restore, argc, argv);
    options->snapshot = &snapshot;
    options->detach |= !snapshot.own_session;
    complete(options);
}
