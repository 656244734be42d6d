/* SPDX-License-Identifier: MIT */
/* The driver's tests, through raw ioctls, for a guest of accel-vm. */
#include <getopt.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>

#include "machine.h"

static const char help[] =
    "Usage: driver [OPTION]... [REGEX]\n"
    "Run the tests whose topic/name matches, as root in accel-vm --devices 2.\n"
    "\n"
    "  --tiers LIST   of quick (the default), slow, hotplug, iommu, debug, "
    "stress\n"
    "  --device N     the device to test (0)\n"
    "  --seconds N    length of the soak and of the fuzzer's run (10)\n"
    "  --rounds N     rounds each of reset, unbind and hot-unplug (3)\n"
    "  --seed N       for the stress tests (1)\n"
    "  --list         only print the names\n"
    "\n"
    "Example: driver --tiers quick,slow --device 1 ^bind/\n";

static int number(const char *text)
{
    char *end;
    long long value = strtoll(text, &end, 10);

    if (end == text || *end || value < 0 || value > INT_MAX) {
        fprintf(stderr, "driver: '%s' is not a count\n", text);
        exit(2);
    }
    return value;
}

static unsigned tiers(char *list)
{
    /* In the order of enum tier. */
    static const char *const names[] = { "quick", "slow",   "iommu",
                                         "debug", "stress", "hotplug" };
    unsigned mask = 0;

    for (char *name = strtok(list, ","); name; name = strtok(NULL, ",")) {
        size_t i = 0;

        while (strcmp(name, names[i]) != 0) {
            if (++i == ARRAY_SIZE(names)) {
                fprintf(stderr, "driver: there is no tier '%s'\n", name);
                exit(2);
            }
        }
        mask |= 1U << i;
    }
    return mask;
}

int main(int argc, char **argv)
{
    static const struct option known[] = {
        { "tiers", required_argument, NULL, 't' },
        { "device", required_argument, NULL, 'd' },
        { "seconds", required_argument, NULL, 's' },
        { "rounds", required_argument, NULL, 'r' },
        { "seed", required_argument, NULL, 'e' },
        { "list", no_argument, NULL, 'l' },
        { "help", no_argument, NULL, 'h' },
        { 0 },
    };
    struct suite suite = {
        .name = "driver",
        .tiers = TIER_QUICK,
        .run = machine_run,
        .after = machine_restore,
    };
    const char *problem;
    int code;

    while ((code = getopt_long(argc, argv, "", known, NULL)) != -1) {
        switch (code) {
        case 't':
            suite.tiers = tiers(optarg);
            break;
        case 'd':
            options.device = number(optarg);
            break;
        case 's':
            options.seconds = number(optarg);
            break;
        case 'r':
            options.rounds = number(optarg);
            break;
        case 'e':
            options.seed = number(optarg);
            break;
        case 'l':
            suite.list = true;
            break;
        case 'h':
            fputs(help, stdout);
            return 0;
        default:
            fputs(help, stderr);
            return 2;
        }
    }
    suite.filter = argv[optind];
    problem = suite.list ? NULL : machine_init();
    if (problem) {
        printf("Bail out! %s\n", problem);
        return 1;
    }
    return suite_run(&suite);
}
