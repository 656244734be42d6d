/* SPDX-License-Identifier: MIT */
/* The options that describe a VM, and the help text. */
#include "options.h"

#include <ctype.h>
#include <fcntl.h>
#include <getopt.h>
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
/* The codes of the options that "restore" takes. */
#define RESTORE_CODES "nDfpsCQWT"
#define NAME_CHARACTERS \
    "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_."

/* clang-format off */
static const char help[] =
"Usage: accel-vm [OPTION]... [-- COMMAND [ARG]...]\n"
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
"       accel-vm attach [--vm NAME] [NUMBER]\n"
"\n"
"Run COMMAND, or a shell, in a guest that has qnpu devices and sees the host's\n"
"files. It can write the working directory, the temporary folders and your cache\n"
"folder; all else is read-only.\n"
"\n"
"  --devices N         number of devices (1)\n"
"  --profile NAME      gaudi2 (the default), gaudi3, tpu-v4 or tpu-v5e\n"
"  --set PROP=VALUE    set a property of every device, such as threads=1\n"
"  --slots N           PCIe slots, for plug (one more than the devices)\n"
"  --cpus N            guest CPUs (1)\n"
"  --mem SIZE          guest memory, such as 512M (4G; 2G if debug)\n"
"  --forward PORT      let the host's 127.0.0.1:PORT reach the guest's;\n"
"                      HOST:GUEST gives two different ports\n"
"  --share DIR         let the guest write this folder too\n"
"  --scratch DIR       let it write this folder, and throw the changes away\n"
"  --name NAME         let the other subcommands find this VM\n"
"  --detach            leave the VM running, until 'accel-vm stop'\n"
"  --migratable        let 'accel-vm save' write this VM to a file\n"
"  --nodes N           start N VMs with linked devices, and COMMAND in each, with\n"
"                      ACCEL_RANK and ACCEL_WORLD_SIZE; their names are NAME-0...\n"
"  --address IP[:PORT] once for each node: where its links are (loopback)\n"
"  --node K            start only this one; other hosts start the rest\n"
"\n"
"For driver developers:\n"
"  --kernel NAME       6.12 (the default), 7, or debug (KASAN, lockdep, ...)\n"
"  --kdir DIR          boot the kernel that was built in DIR\n"
"  --module FILE|none  load this in place of the kernel's qnpu.ko\n"
"  --append TEXT       add to the kernel's arguments\n"
"  --iommu             put the devices behind an IOMMU\n"
"  --fail-on-report    fail if the kernel reports a bug, as --kernel debug does\n"
"  --console           copy the kernel's console to stderr\n"
"  --gdb[=PORT]        wait for gdb on 127.0.0.1:PORT (1234) before booting\n"
"  --boot-timeout S    seconds to boot (300); a module's init gets a third\n"
"  --qemu SERIES       10.0 (the default) or 11\n"
"  --accel tcg|kvm     how to run the guest's CPU (kvm where it works)\n"
"  --qemu-arg ARG      pass one more argument to QEMU\n"
"\n"
"FAULT is NAME[,job=N|,rate=P[,seed=S]][,value=V]; --list gives the names.\n"
"inject, plug and unplug work inside a guest too.\n"
"\n"
"save lets the VM go on, unless --stop is given. restore carries on with COMMAND.\n"
"It refuses if a file that the guest has open has changed; --allow-changed lets\n"
"the guest write on into such a file.\n"
"attach carries on with a command of exec, or of a VM restored with --detach.\n"
"\n"
"The exit status is COMMAND's, or 128+N if signal N ended it, except:\n"
"  2    misuse                     125  accel-vm failed\n"
"  122  the kernel reported a bug  126  COMMAND cannot be run\n"
"  123  the kernel panicked        127  COMMAND was not found\n"
"\n"
"Example:\n"
"  accel-vm --devices 2 --profile tpu-v4 -- ls /dev/accel\n";
/* clang-format on */

void options_other(int code, char **argv)
{
    if (code == 'h' || code == 'V') {
        fputs(code == 'h' ? help : "accel-vm " QNPU_VERSION "\n", stdout);
        if (fflush(stdout) != 0 || ferror(stdout)) {
            die("cannot write the output: %m");
        }
        exit(EXIT_SUCCESS);
    }
    if (code == ':') {
        misuse("%s needs a value", argv[optind - 1]);
    }
    if (optopt && !starts_with(argv[optind - 1], "--")) {
        misuse("unknown option '-%c'", optopt);
    }
    misuse("unknown option '%s'", argv[optind - 1]);
}

int options_number(const char *option, const char *text, long min, long max)
{
    long number;

    if (!parse_number(text, min, max, &number)) {
        misuse("%s takes a number from %ld to %ld, not '%s'", option, min, max,
               text);
    }
    return (int)number;
}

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

/* As in QEMU, units are binary and a bare number is in MiB. */
static long parse_memory(const char *text)
{
    static const char *const suffixes[] = { "", "B", "iB" };
    char *end;
    double mib = strtod(text, &end);
    int unit = toupper((unsigned char)*end);
    bool known = !unit;

    if (unit == 'M' || unit == 'G') {
        mib *= unit == 'G' ? 1024 : 1;
        for (size_t i = 0; i < ARRAY_SIZE(suffixes); i++) {
            known |= strcasecmp(end + 1, suffixes[i]) == 0;
        }
    }
    if (!known || !(mib >= MIN_MEMORY_MIB && mib <= MAX_MEMORY_MIB)) {
        misuse("--mem takes a size from %dM to %dG, not '%s'", MIN_MEMORY_MIB,
               MAX_MEMORY_MIB >> 10, text);
    }
    return (long)mib;
}

static void add_property(Options *options, const char *text)
{
    size_t length = strcspn(text, "=");

    if (!text[length] || !is_name(text, length)) {
        misuse("--set takes PROP=VALUE, not '%s'", text);
    }
    if (starts_with(text, "id=") || starts_with(text, "bus=") ||
        starts_with(text, "addr=") || starts_with(text, "driver=")) {
        misuse("--set %s: accel-vm places the devices itself", text);
    }
    words_add(&options->properties, "%s", text);
}

static void add_forward(Options *options, const char *text)
{
    char *host = format("%s", text), *guest = strchr(host, ':');

    if (options->forward_count == MAX_FORWARDS) {
        misuse("at most %d ports can be forwarded", MAX_FORWARDS);
    }
    if (guest) {
        *guest++ = '\0';
    }
    options->forwards[options->forward_count++] = (Forward){
        options_number("--forward", host, 1, UINT16_MAX),
        options_number("--forward", guest ? guest : host, 1, UINT16_MAX),
    };
    free(host);
}

static void add_address(Options *options, const char *text)
{
    if (!*text || text[strspn(text, "0123456789.:")]) {
        misuse("--address takes an IPv4 address and perhaps :PORT, not '%s'",
               text);
    }
    buffer_printf(&options->addresses, "%s%s",
                  options->address_count++ ? "+" : "", text);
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

static const struct option long_options[] = {
    { "devices", required_argument, NULL, 'd' },
    { "profile", required_argument, NULL, 'p' },
    { "set", required_argument, NULL, 's' },
    { "slots", required_argument, NULL, 'S' },
    { "cpus", required_argument, NULL, 'c' },
    { "mem", required_argument, NULL, 'm' },
    { "forward", required_argument, NULL, 'f' },
    { "share", required_argument, NULL, 'w' },
    { "scratch", required_argument, NULL, 't' },
    { "allow-changed", no_argument, NULL, 'W' },
    { "boot-timeout", required_argument, NULL, 'T' },
    { "name", required_argument, NULL, 'n' },
    { "detach", no_argument, NULL, 'D' },
    { "migratable", no_argument, NULL, 'G' },
    { "nodes", required_argument, NULL, 'N' },
    { "node", required_argument, NULL, 'o' },
    { "address", required_argument, NULL, 'I' },
    { "kernel", required_argument, NULL, 'k' },
    { "kdir", required_argument, NULL, 'K' },
    { "module", required_argument, NULL, 'M' },
    { "append", required_argument, NULL, 'a' },
    { "iommu", no_argument, NULL, 'i' },
    { "fail-on-report", no_argument, NULL, 'r' },
    { "console", no_argument, NULL, 'C' },
    { "gdb", optional_argument, NULL, 'g' },
    { "qemu", required_argument, NULL, 'q' },
    { "accel", required_argument, NULL, 'A' },
    { "qemu-arg", required_argument, NULL, 'Q' },
    { "help", no_argument, NULL, 'h' },
    { "version", no_argument, NULL, 'V' },
    { 0 },
};

static void set_option(Options *options, int code, char **argv)
{
    switch (code) {
    case 'd':
        options->devices = options_number("--devices", optarg, 0, MAX_SLOTS);
        break;
    case 'p':
        words_add(&options->properties, "profile=%s", optarg);
        break;
    case 's':
        add_property(options, optarg);
        break;
    case 'S':
        options->slots = options_number("--slots", optarg, 0, MAX_SLOTS);
        break;
    case 'c':
        options->cpus = options_number("--cpus", optarg, 1, 64);
        break;
    case 'm':
        options->memory_mib = parse_memory(optarg);
        break;
    case 'f':
        add_forward(options, optarg);
        break;
    case 'w':
        words_add(&options->shares, "%s", optarg);
        break;
    case 't':
        words_add(&options->scratch, "%s", optarg);
        break;
    case 'W':
        options->allow_changed = true;
        break;
    case 'T':
        options->boot_timeout_s =
            options_number("--boot-timeout", optarg, 15, 86400);
        break;
    case 'n':
        options_check_name(optarg);
        options->name = optarg;
        break;
    case 'D':
        options->detach = true;
        break;
    case 'G':
        options->migratable = true;
        break;
    case 'N':
        options->nodes = options_number("--nodes", optarg, 1, MAX_NODES);
        options->ranked = true;
        break;
    case 'o':
        options->node = options_number("--node", optarg, 0, MAX_NODES - 1);
        break;
    case 'I':
        add_address(options, optarg);
        break;
    case 'k':
        options_check_name(optarg);
        options->kernel = optarg;
        break;
    case 'K':
        options->kdir = optarg;
        break;
    case 'M':
        options->module = optarg;
        break;
    case 'a':
        buffer_printf(&options->append, " %s", optarg);
        break;
    case 'i':
        options->iommu = true;
        break;
    case 'r':
        options->fail_on_report = true;
        break;
    case 'C':
        options->console = true;
        break;
    case 'g':
        options->gdb_port =
            optarg ? options_number("--gdb", optarg, 1, UINT16_MAX) : 1234;
        break;
    case 'q':
        options_check_name(optarg);
        options->qemu = optarg;
        break;
    case 'A':
        if (strcmp(optarg, "tcg") != 0 && strcmp(optarg, "kvm") != 0) {
            misuse("--accel takes tcg or kvm, not '%s'", optarg);
        }
        options->accel = optarg;
        break;
    case 'Q':
        words_add(&options->qemu_args, "%s", optarg);
        break;
    default:
        options_other(code, argv);
    }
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

/* Returns the arguments that are not options. */
static char **set_options(Options *options, int argc, char **argv,
                          const char *letters)
{
    int code;

    optind = 0;
    while ((code = getopt_long(argc, argv, letters, long_options, NULL)) !=
           -1) {
        set_option(options, code, argv);
    }
    return argv + optind;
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
        options->name = format("vm-%d", (int)getpid());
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
    options->command = set_options(options, argc, argv, "+:h");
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

/* Returns the file, and says whether any port is to be forwarded. */
static const char *check_restore(int argc, char **argv, bool *forwards)
{
    int code, index;

    while ((code = getopt_long(argc, argv, ":h", long_options, &index)) != -1) {
        if (strchr("hV?:", code)) {
            options_other(code, argv);
        }
        if (!strchr(RESTORE_CODES, code)) {
            misuse("restore does not take --%s: the snapshot decides that",
                   long_options[index].name);
        }
        *forwards |= code == 'f';
    }
    if (optind != argc - 1) {
        misuse("restore takes one file, from 'accel-vm save'");
    }
    return argv[optind];
}

void options_restore(Options *options, int argc, char **argv)
{
    /* The options point into these for good. */
    static Snapshot snapshot;
    static Words saved;
    bool forwards = false;
    const char *path = check_restore(argc, argv, &forwards);
    int fd = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    Buffer error = { 0 };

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
    options->command = set_options(options, (int)saved.count, saved.items, ":");
    if (forwards) {
        options->forward_count = 0;
    }
    set_options(options, argc, argv, ":h");
    options->snapshot = &snapshot;
    options->detach |= !snapshot.own_session;
    complete(options);
}
