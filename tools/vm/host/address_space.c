/* SPDX-License-Identifier: MIT */
/* The room for the devices' BARs, and whether KVM can give a guest that much.
 */
#include "address_space.h"

#include <cpuid.h>
#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "qnpu/profiles.h"
#include "snapshot.h"

#define GIB_BITS 30
#define MIN_BITS 36
#define MAX_WINDOW_GIB 1024
/* For the windows of the other root ports, and for the BARs of --qemu-arg. */
#define SPARE_GIB 32
/* At most this much of the first 4 GiB is not RAM. */
#define LOW_HOLE_GIB 2
/* AMD reserves the addresses from here to 1 TiB. */
#define AMD_RESERVED_GIB 1012

/* The last value given, or NULL. */
static const char *find_property(const Options *options, const char *prefix)
{
    for (size_t i = options->properties.count; i--;) {
        if (starts_with(options->properties.items[i], prefix)) {
            return options->properties.items[i] + strlen(prefix);
        }
    }
    return NULL;
}

/* An invalid profile or size is left for the device to report. */
static double hbm_gib(const Options *options)
{
#define PROFILE(name, gib) { name, gib },
    static const struct {
        const char *name;
        int gib;
    } profiles[] = { QNPU_PROFILES(PROFILE) };
    const char *profile = find_property(options, "profile=");
    const char *size = find_property(options, "hbm-size=");

    if (size) {
        static const char units[] = "KMGT";
        char *end;
        double bytes = strtod(size, &end);
        const char *unit = *end ? strchr(units, toupper(*end)) : NULL;

        return bytes * (double)(1L << (unit ? 10 * (unit - units + 1) : 0)) /
               (1L << GIB_BITS);
    }
    for (size_t i = 0; profile && i < COUNT(profiles); i++) {
        if (strcmp(profile, profiles[i].name) == 0) {
            return profiles[i].gib;
        }
    }
    return profiles[0].gib;
}

long address_space_window(const Options *options)
{
    double needed = hbm_gib(options);
    long window = 1;

    if (options->snapshot) {
        return options->snapshot->window_gib;
    }
    while ((double)window < needed && window < MAX_WINDOW_GIB) {
        window *= 2;
    }
    return window;
}

/* RAM ends here, unless QEMU moves it. */
static long hole_start(const Options *options)
{
    long end = (options->memory_mib + 1023) / 1024 + LOW_HOLE_GIB;

    return end < 4 ? 4 : end;
}

static long align(long value, long unit)
{
    return (value + unit - 1) / unit * unit;
}

/* All the windows together. */
static long span(const Options *options)
{
    long window = address_space_window(options);

    return options->slots * window + (window > SPARE_GIB ? window : SPARE_GIB);
}

/*
 * SeaBIOS puts the windows in the top eighths of the address space, and does
 * not align them any further. This filler rounds their total size up to a
 * multiple of one window.
 */
long address_space_filler_mib(const Options *options)
{
    if (options->snapshot && !options->snapshot->exports.virtiofs) {
        return 0;
    }
    return address_space_window(options) * 1024 / 4 * 3;
}

long address_space_hole(const Options *options)
{
    long window = address_space_window(options), start = hole_start(options);

    if (options->snapshot) {
        return options->snapshot->hole_gib ? options->snapshot->hole_gib
                                           : (options->slots + 1L) * 2 * window;
    }
    return align(start, window) - start + span(options);
}

static int count_bits(const Options *options, bool amd)
{
    long start = hole_start(options);
    long end = start + address_space_hole(options);
    int bits = MIN_BITS;

    /* QEMU then moves RAM, and the hole after it, above the reserved range. */
    if (amd && end > AMD_RESERVED_GIB) {
        start += 1024;
        end += 1024;
    }
    for (long top = 1L << (bits - GIB_BITS);
         top < end || top < align(start, top / 8) + span(options); top *= 2) {
        bits++;
    }
    return bits;
}

/* A /dev/kvm may exist on a CPU that cannot virtualise. */
bool address_space_choose_kvm(const Options *options)
{
    unsigned int a = 0, b, c, d;
    bool vmx = __get_cpuid(1, &a, &b, &c, &d) && c & 1U << 5;
    bool svm = __get_cpuid(0x80000001, &a, &b, &c, &d) && c & 1U << 2;
    int needed = count_bits(options, svm), bits, fd;

    if (options->accel) {
        return strcmp(options->accel, "kvm") == 0;
    }
    fd = vmx || svm ? open("/dev/kvm", O_RDWR | O_CLOEXEC) : -1;
    if (fd < 0) {
        if ((vmx || svm) && errno != ENOENT) {
            fprintf(stderr,
                    "accel-vm: using TCG, which is slow, since /dev/kvm cannot "
                    "be opened: %m; join its group, or give --accel tcg\n");
        }
        return false;
    }
    close(fd);
    __get_cpuid(0x80000008, &a, &b, &c, &d);
    bits = (int)(a & 0xff);
    if (bits < needed) {
        fprintf(stderr,
                "accel-vm: using TCG, which is slow, since %d slots of %ld GiB "
                "need %d address bits and this CPU has %d; lower --slots or "
                "--set hbm-size, or give --accel tcg\n",
                options->slots, address_space_window(options), needed, bits);
    }
    return bits >= needed;
}
