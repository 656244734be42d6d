/* SPDX-License-Identifier: MIT */
/* QEMU's command line, and starting it. */
#include "qemu.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <time.h>
#include <unistd.h>
#include <x86intrin.h>

#include "address_space.h"
#include "process.h"
#include "snapshot.h"

#define FIRST_PORT_ADDRESS 0x08
#define FIRST_VIRTIO_ADDRESS (FIRST_PORT_ADDRESS + MAX_SLOTS)
#define PCI_FUNCTIONS 8

/* QEMU's ends of the channels. */
enum {
    FD_AGENT,
    FD_CONSOLE,
    FD_MONITOR,
    FD_OUTPUT,
    FD_INPUT,
    FD_COUNT,
};

/* In a QEMU option, a comma that is part of a value is doubled. */
static void append_escaped(Buffer *option, const char *value)
{
    for (; *value; value++) {
        buffer_append(option, *value == ',' ? ",," : value,
                      1 + (*value == ','));
    }
}

static void add_option(Words *args, const char *name, char *value)
{
    words_add(args, "%s", name);
    words_add(args, "%s", value);
    free(value);
}

#define ADD(args, name, ...) add_option(args, name, xasprintf(__VA_ARGS__))

char *qemu_device(const Options *options, int slot)
{
    int chips = options->nodes * options->devices;
    Buffer option = { 0 };

    buffer_printf(&option, "qnpu,id=qnpu%d,bus=slot%d", slot, slot);
    /* A slot that is empty at the start has no links. */
    buffer_printf(&option, ",chips=%d,chip-id=%d", chips ? chips : 1,
                  slot < options->devices
                      ? options->node * options->devices + slot
                      : chips + slot - options->devices);
    if (options->addresses.size && slot < options->devices) {
        buffer_printf(&option, ",nodes=%s", buffer_data(&options->addresses));
    }
    for (size_t i = 0; i < options->properties.count; i++) {
        buffer_printf(&option, ",");
        append_escaped(&option, options->properties.items[i]);
    }
    return option.memory;
}

typedef struct ClockPair {
    uint64_t tsc;
    int64_t ns;
} ClockPair;

/* Reads both clocks many times, and keeps the least interrupted pair. */
static ClockPair read_clocks(void)
{
    uint64_t shortest = UINT64_MAX;
    ClockPair best = { 0 };

    for (int i = 0; i < 32; i++) {
        uint64_t before = __rdtsc(), taken;
        struct timespec now;

        clock_gettime(CLOCK_MONOTONIC, &now);
        taken = __rdtsc() - before;
        if (taken < shortest) {
            shortest = taken;
            best = (ClockPair){ before + taken / 2,
                                now.tv_sec * 1000000000 + now.tv_nsec };
        }
    }
    return best;
}

/*
 * Under TCG the guest's TSC is the host's. When Linux measures it and the host
 * is busy, the guest's time can end up running at twice the true rate.
 */
static long tsc_khz(void)
{
    ClockPair start = read_clocks(), end;

    sleep_ms(5);
    end = read_clocks();
    return (long)(1e6 * (double)(end.tsc - start.tsc) /
                  (double)(end.ns - start.ns));
}

static void add_machine(Words *args, const Options *options, bool kvm)
{
    words_add(args, "-nodefaults");
    words_add(args, "-no-user-config");
    words_add(args, "-no-reboot");
    ADD(args, "-display", "none");
    ADD(args, "-machine", "%s,sata=off,smbus=off,i8042=off,smm=off",
        options->snapshot ? options->snapshot->machine : "q35");
    if (kvm) {
        ADD(args, "-accel", "kvm,kernel-irqchip=split");
        ADD(args, "-cpu", "host");
    } else {
        /*
         * If the CPU says that "rep movsb" is fast, Linux and glibc copy with
         * it, but TCG moves one byte at a time. A fifth paging level slows each
         * TLB miss.
         */
        ADD(args, "-accel", "tcg");
        ADD(args, "-cpu",
            "max,phys-bits=46,la57=off,erms=off,fsrm=off,fsrs=off,fzrm=off,"
            "fsrc=off");
    }
    ADD(args, "-smp", "%d", options->cpus);
    ADD(args, "-m", "%ldM", options->memory_mib);
    if (options->iommu) {
        ADD(args, "-device", "intel-iommu,intremap=on,aw-bits=48");
    }
    if (options->gdb_port) {
        ADD(args, "-gdb", "tcp:127.0.0.1:%d", options->gdb_port);
        words_add(args, "-S");
    }
}

static void add_kernel(Words *args, const Options *options, const Image *image,
                       bool kvm)
{
    ADD(args, "-kernel", "%s", image->vmlinux);
    ADD(args, "-initrd", "/proc/self/fd/%d", image->input);
    ADD(args, "-append",
        /* Level 5 shows warnings. With -no-reboot, a panic ends QEMU. */
        "console=ttyS0 no_console_suspend loglevel=%d "
        "oops=panic panic=-1 reboot=t "
        /* A busy host looks like a stuck CPU or a bad clock. */
        "nowatchdog no_timer_check tsc=reliable tsc_early_khz=%ld "
        /*
         * TCG does not see virtiofsd's writes. Unless the guest clears a page
         * first, it would run the code that was there before.
         */
        "init_on_alloc=%d "
        /* The rest saves time. */
        "mitigations=off cryptomgr.notests noreplace-smp "
        "swiotlb=noforce initcall_blacklist=jent_mod_init,crypto_kdf108_init,"
        "bpf_dummy_struct_ops_init,bpf_tcp_ca_kfunc_init%s "
        "%s%s",
        options->console ? 7 : 5, kvm ? 0 : tsc_khz(), !kvm,
        /* Our kernels' modules have no signatures to check. */
        options->kernel ? ",load_system_certificate_list" : "",
        options->iommu ? "intel_iommu=on" : "", buffer_data(&options->append));
}

/*
 * Linux resets a virtio device when it resumes from suspend, which a mount does
 * not survive, unless the device has No_Soft_Reset. That takes a root port.
 */
static void add_virtio(Words *args, const Options *options, int index,
                       char *device)
{
    int port = index / PCI_FUNCTIONS, function = index % PCI_FUNCTIONS;

    if (!function) {
        long filler = port ? 0 : address_space_filler_mib(options);
        Buffer option = { 0 };

        buffer_printf(&option,
                      "pcie-root-port,id=virtio%d,chassis=1,slot=%d,addr=%x,"
                      "io-reserve=0,hotplug=off",
                      port, MAX_SLOTS + 1 + port, FIRST_VIRTIO_ADDRESS + port);
        if (filler) {
            buffer_printf(&option, ",pref64-reserve=%ldM", filler);
        }
        add_option(args, "-device", option.memory);
    }
    ADD(args, "-device",
        "%s,bus=virtio%d,addr=0.%d,multifunction=on,x-pcie-pm-no-soft-reset=on",
        device, port, function);
    free(device);
}

static void add_channels(Words *args, const Options *options,
                         const int fds[FD_COUNT])
{
    ADD(args, "-chardev", "socket,id=console,fd=%d", fds[FD_CONSOLE]);
    ADD(args, "-serial", "chardev:console");
    ADD(args, "-chardev", "socket,id=monitor,fd=%d", fds[FD_MONITOR]);
    ADD(args, "-qmp", "chardev:monitor");
    ADD(args, "-chardev", "socket,id=agent,fd=%d", fds[FD_AGENT]);
    add_virtio(args, options, 0, xasprintf("virtio-serial-pci,max_ports=2"));
    ADD(args, "-device", "virtserialport,chardev=agent,nr=1");
}

static void add_9p_export(Words *args, const Options *options, int index,
                          const char *tag, const char *path)
{
    Buffer option = { 0 };

    buffer_printf(&option,
                  "local,id=%s,security_model=none,multidevs=remap,"
                  "readonly=%s,path=",
                  tag, index ? "off" : "on");
    append_escaped(&option, path);
    add_option(args, "-fsdev", option.memory);
    add_virtio(args, options, 1 + index,
               xasprintf("virtio-9p-pci,fsdev=%s,mount_tag=%s", tag, tag));
    ADD(args, "-device",
        "qnpu-9p-session,id=session%d,fsdev=%s,allow-changed=%s", index, tag,
        options->allow_changed ? "on" : "off");
}

/* The first is the root, and the only one that is read-only. */
static void add_exports(Words *args, const Options *options,
                        const Exports *exports, const FileServers *servers)
{
    for (int i = 0; i <= (int)exports->folders.count; i++) {
        char *tag = i ? xasprintf("share%d", i - 1) : xasprintf("root");

        if (exports->virtiofs) {
            ADD(args, "-chardev", "socket,id=%s,fd=%d", tag,
                servers->each[i].socket);
            /* A request has a descriptor for each page of up to 1 MiB. */
            add_virtio(args, options, 1 + i,
                       xasprintf("vhost-user-fs-pci,chardev=%s,tag=%s,"
                                 "queue-size=512",
                                 tag, tag));
        } else {
            add_9p_export(args, options, i, tag,
                          i ? exports->folders.items[i - 1] : "/");
        }
        free(tag);
    }
}

/* virtiofsd reads and writes the guest's memory itself. */
static void share_memory(Words *args, const Options *options)
{
    ADD(args, "-object", "memory-backend-memfd,id=ram,share=on,size=%ldM",
        options->memory_mib);
    ADD(args, "-machine", "memory-backend=ram");
    if (options->migratable) {
        ADD(args, "-device", "qnpu-sparse-ram,memdev=ram");
    }
}

/* Each device has a root port, so that it can be reset and unplugged alone. */
static void add_devices(Words *args, const Options *options)
{
    ADD(args, "-global", "q35-pcihost.pci-hole64-size=%ldG",
        address_space_hole(options));
    ADD(args, "-global", "ICH9-LPC.acpi-pci-hotplug-with-bridge-support=off");
    for (int slot = 0; slot < options->slots; slot++) {
        /* Linux names a slot by its number here, where 0 means none. */
        ADD(args, "-device",
            "pcie-root-port,id=slot%d,slot=%d,addr=%x,io-reserve=0,"
            "pref64-reserve=%ldG",
            slot, slot + 1, FIRST_PORT_ADDRESS + slot,
            address_space_window(options));
        if (options->snapshot ? options->snapshot->plugged >> slot & 1
                              : slot < options->devices) {
            add_option(args, "-device", qemu_device(options, slot));
        }
    }
}

static _Noreturn void execute(const Options *options, const Image *image,
                              const FileServers *servers,
                              const int fds[FD_COUNT], bool kvm)
{
    int keep[FD_COUNT + COUNT(servers->each)];
    size_t kept = FD_COUNT;
    Words args = { 0 };

    words_add(&args, "%s", image->qemu);
    add_machine(&args, options, kvm);
    ADD(&args, "-L", "%s", image->firmware);
    if (options->snapshot) {
        ADD(&args, "-incoming", "file:/proc/self/fd/%d,offset=%" PRIu64,
            image->input, options->snapshot->stream_offset);
    } else {
        add_kernel(&args, options, image, kvm);
    }
    add_channels(&args, options, fds);
    add_devices(&args, options);
    add_exports(&args, options, &image->exports, servers);
    if (image->exports.virtiofs) {
        share_memory(&args, options);
    }
    for (size_t i = 0; i < options->qemu_args.count; i++) {
        words_add(&args, "%s", options->qemu_args.items[i]);
    }

    dup2(fds[FD_OUTPUT], STDOUT_FILENO);
    dup2(fds[FD_OUTPUT], STDERR_FILENO);
    memcpy(keep, fds, FD_COUNT * sizeof(*fds));
    for (size_t i = 0; i < servers->count; i++) {
        keep[kept++] = servers->each[i].socket;
    }
    close_others(keep, kept);
    for (size_t i = 0; i < kept; i++) {
        fcntl(keep[i], F_SETFD, 0);
    }
    execv(image->qemu, args.items);
    die("cannot run %s: %m", image->qemu);
}

void qemu_start(Qemu *qemu, const Options *options, const Image *image)
{
    int *ours[] = { &qemu->agent, &qemu->console, &qemu->monitor,
                    &qemu->output };
    int theirs[FD_COUNT] = { [FD_INPUT] = image->input };

    for (size_t i = 0; i < COUNT(ours); i++) {
        int ends[2];

        if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0) {
            die("cannot make a socket: %m");
        }
        set_nonblocking(ends[0]);
        *ours[i] = ends[0];
        theirs[i] = ends[1];
    }
    file_servers_start(&qemu->servers, image);
    qemu->pid = fork_dependent();
    if (qemu->pid == 0) {
        execute(options, image, &qemu->servers, theirs, qemu->kvm);
    }
    for (int i = 0; i < FD_COUNT; i++) {
        close(theirs[i]);
    }
    for (size_t i = 0; i < qemu->servers.count; i++) {
        close_fd(&qemu->servers.each[i].socket);
    }
}
