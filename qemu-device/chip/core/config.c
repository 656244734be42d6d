/* SPDX-License-Identifier: MIT */
/* The profiles, and the checks on a configuration. */
#include "internal.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "../timing/fitted.h"
#include "qnpu/profiles.h"

#define DEFAULT_STREAMS 512
#define GIGA UINT64_C(1000000000)

/* docs/device.md gives the sources. */
#define ASSUMED(value) (value)

#define PROFILE_NAME(name, hbm_gib) name,
#define PROFILE_HBM(name, hbm_gib) (hbm_gib) * QNPU_GIB,
static const char *const profiles[] = { QNPU_PROFILES(PROFILE_NAME) };

static const struct figure {
    uint64_t least, most;
    uint64_t by_profile[QNPU_COUNT(profiles)];
} figures[QNPU_FIGURE_END] = {
/* clang-format off */
#define FIGURE(name, least, most, ...) \
    [QNPU_FIGURE_##name] = { least, most, { __VA_ARGS__ } }
#define FITTED(name, least, most) \
    [QNPU_FIGURE_##name] = { least, most, FITTED_##name }
    [QNPU_FIGURE_HBM_SIZE] = { QNPU_MIB, 1024 * QNPU_GIB, {
        QNPU_PROFILES(PROFILE_HBM)
    } },
    FIGURE(HBM_RATE, 1, UINT64_C(1) << 50,
           2460 * GIGA, 3700 * GIGA, 1200 * GIGA, 820 * GIGA),
    FIGURE(SRAM_SIZE, QNPU_PAGE_SIZE, QNPU_VA_END - QNPU_SRAM_BASE,
           48 * QNPU_MIB, 96 * QNPU_MIB, 160 * QNPU_MIB, 128 * QNPU_MIB),
    FIGURE(STREAMS, 1, QNPU_MAX_STREAMS,
           DEFAULT_STREAMS, DEFAULT_STREAMS, DEFAULT_STREAMS, DEFAULT_STREAMS),
    FIGURE(CONTEXTS, 1, QNPU_MAX_CONTEXTS,
           DEFAULT_STREAMS, DEFAULT_STREAMS, DEFAULT_STREAMS, DEFAULT_STREAMS),
    FIGURE(MME_COUNT, 1, 4096, 2, 8, 8, 4),
    FIGURE(MME_ROWS, 1, 65536, 256, 256, 128, 128),
    FIGURE(MME_COLUMNS, 1, 65536, 256, 256, 128, 128),
    FIGURE(MME_MHZ, 1, 100000, 1650, 1600, 1050, 1500),
    FIGURE(MME_FP8_RATE, 1, 10000, 200, 100, ASSUMED(100), ASSUMED(100)),
    FIGURE(MME_INT8_RATE, 1, 10000, ASSUMED(200), ASSUMED(100), 100, 200),
    FIGURE(E4M3_MAX, 240, 448, 240, 448, ASSUMED(448), ASSUMED(448)),
    FIGURE(TPC_COUNT, 1, 4096, 24, 64, 2, 1),
    FIGURE(TPC_LANES, 1, 65536, 64, ASSUMED(64), 1024, 1024),
    FIGURE(TPC_MHZ, 1, 100000, 1800, 1600, ASSUMED(1050), ASSUMED(1500)),
    FIGURE(LINK_COUNT, 0, QNPU_MAX_PORTS, 24, 24, 6, 4),
    FIGURE(LINK_RATE, 1, UINT64_C(1) << 50,
           100 * GIGA / 8, 200 * GIGA / 8, 45 * GIGA, 45 * GIGA),
    FIGURE(POWER_IDLE, 0, 100000, ASSUMED(100), ASSUMED(150), 90, ASSUMED(60)),
    FIGURE(POWER_LIMIT, 1, 100000, 600, 900, 192, ASSUMED(150)),
    FIGURE(SRAM_RATE, 1, UINT64_C(1) << 50,
           ASSUMED(6400 * GIGA), ASSUMED(12800 * GIGA), ASSUMED(8000 * GIGA),
           ASSUMED(8000 * GIGA)),
    FIGURE(PCIE_RATE, 1, UINT64_C(1) << 50,
           ASSUMED(32 * GIGA), ASSUMED(64 * GIGA), ASSUMED(16 * GIGA),
           ASSUMED(16 * GIGA)),
    FIGURE(ACCESS_GRANULE, 4, 65536,
           256, ASSUMED(256), ASSUMED(512), ASSUMED(512)),
    FIGURE(MME_GRANULE, 1, 65536, ASSUMED(64), ASSUMED(64), 128, 128),
    FIGURE(MME_HOLDS_WEIGHTS, 0, 1, ASSUMED(0), ASSUMED(0), 1, 1),
    FIGURE(MME_F32_RATE, 1, 100,
           ASSUMED(25), ASSUMED(25), ASSUMED(25), ASSUMED(25)),
    FIGURE(LAUNCH_NS, 0, GIGA,
           ASSUMED(11000), ASSUMED(11000), 11000, ASSUMED(11000)),
    FITTED(PACKET_NS, 0, GIGA),
    FITTED(HBM_EFFICIENCY, 1, 1000),
    FITTED(MME_EFFICIENCY, 1, 1000),
    FITTED(TPC_ISSUE_RATE, 1, 16000),
    FIGURE(TPC_FUNCTION_CYCLES, 1, 1000,
           ASSUMED(8), ASSUMED(8), ASSUMED(8), ASSUMED(8)),
    FIGURE(TIMING_ONLY, 0, 1, 0, 0, 0, 0),
    FIGURE(LINK_DIMS, 0, QNPU_FABRIC_AXES, 0, 0, 3, 2),
    FIGURE(LINK_GROUP, 2, QNPU_MAX_PORTS, 8, 8, 4, 16),
    FIGURE(LINK_NS, 0, GIGA,
           ASSUMED(1000), ASSUMED(1000), ASSUMED(1000), 1000),
    FITTED(LINK_EFFICIENCY, 1, 1000),
    FIGURE(CHIPS, 1, QNPU_MAX_CHIPS, 1, 1, 1, 1),
    FIGURE(CHIP_ID, 0, QNPU_MAX_CHIPS - 1, 0, 0, 0, 0),
    FIGURE(FABRIC_X, 0, QNPU_MAX_CHIPS, 0, 0, 0, 0),
    FIGURE(FABRIC_Y, 0, QNPU_MAX_CHIPS, 0, 0, 0, 0),
    /* clang-format on */
};

#define PROPERTY(name, value, property, meaning) [value] = (property),
static const char *const properties[] = { QNPU_FIGURES(PROPERTY) };

const char *qnpu_figure_property(enum qnpu_figure figure)
{
    return properties[figure];
}

static bool check_range(const char *name, uint64_t value, uint64_t least,
                        uint64_t most, struct qnpu_message *why)
{
    if (value < least || value > most) {
        return qnpu_explain(
            why, "%s must be from %" PRIu64 " to %" PRIu64 ", not %" PRIu64,
            name, least, most, value);
    }
    return true;
}

static bool check_figure(unsigned figure, uint64_t value,
                         struct qnpu_message *why)
{
    const char *name = properties[figure];

    if (figure == QNPU_FIGURE_E4M3_MAX && value != 240 && value != 448) {
        return qnpu_explain(why, "%s must be 240 or 448, not %" PRIu64, name,
                            value);
    }
    if (!check_range(name, value, figures[figure].least, figures[figure].most,
                     why)) {
        return false;
    }
    if ((figure == QNPU_FIGURE_HBM_SIZE || figure == QNPU_FIGURE_SRAM_SIZE) &&
        value % QNPU_PAGE_SIZE) {
        return qnpu_explain(why, "%s must be a multiple of 4096, not %" PRIu64,
                            name, value);
    }
    if (figure == QNPU_FIGURE_ACCESS_GRANULE && value & (value - 1)) {
        return qnpu_explain(why, "%s must be a power of two, not %" PRIu64,
                            name, value);
    }
    return true;
}

static bool check_threads(uint64_t threads, struct qnpu_message *why)
{
    return check_range("threads", threads, 1, QNPU_MAX_THREADS, why);
}

static bool check_host_memory(uint64_t size, struct qnpu_message *why)
{
    return check_range("host-memory", size, QNPU_PAGE_SIZE, INT64_MAX, why);
}

static bool check_simd(const char *name, struct qnpu_message *why)
{
    if (!name[0] || qnpu_simd_level_find(name)) {
        return true;
    }
    qnpu_explain(why, "this host has no SIMD level \"%.32s\"; it has", name);
    for (size_t i = 0; qnpu_simd_level(i); i++) {
        qnpu_explain_more(why, "%s %s", i ? "," : "",
                          qnpu_simd_level_name(qnpu_simd_level(i)));
    }
    return false;
}

bool qnpu_config_init(struct qnpu_config *config, const char *profile,
                      struct qnpu_message *why)
{
    size_t chosen = 0;

    while (profile && chosen < QNPU_COUNT(profiles) &&
           strcmp(profile, profiles[chosen]) != 0) {
        chosen++;
    }
    if (chosen == QNPU_COUNT(profiles)) {
        qnpu_explain(why, "unknown profile \"%.64s\"; choose from", profile);
        for (size_t i = 0; i < QNPU_COUNT(profiles); i++) {
            qnpu_explain_more(why, "%s %s", i ? "," : "", profiles[i]);
        }
        return false;
    }

    /* A quarter is left for the guest's RAM and for the rest of the host. */
    *config = (struct qnpu_config){
        .threads = 1,
        .host_memory = qnpu_host_memory() / 4 * 3 & QNPU_PHYS_ADDR_MASK,
    };
    snprintf(config->profile, sizeof(config->profile), "%s", profiles[chosen]);
    for (unsigned i = 0; i < QNPU_FIGURE_END; i++) {
        config->figures[i] = figures[i].by_profile[chosen];
    }
    return true;
}

static bool parse(const char *name, const char *value, uint64_t *number,
                  struct qnpu_message *why)
{
    if (!qnpu_parse_number(value, number)) {
        return qnpu_explain(why,
                            "%s must be a whole number below 2^64, with or "
                            "without K, M, G or T, not \"%.64s\"",
                            name, value);
    }
    return true;
}

bool qnpu_config_set(struct qnpu_config *config, const char *name,
                     const char *value, struct qnpu_message *why)
{
    uint64_t number;

    if (!strcmp(name, "simd")) {
        if (!check_simd(value, why)) {
            return false;
        }
        snprintf(config->simd, sizeof(config->simd), "%s", value);
        return true;
    }
    if (!strcmp(name, "check")) {
        if (strcmp(value, "on") != 0 && strcmp(value, "off") != 0) {
            qnpu_explain(why, "check is \"%.32s\", not on or off", value);
            return false;
        }
        config->check = !strcmp(value, "on");
        return true;
    }
    if (!strcmp(name, properties[QNPU_FIGURE_TIMING_ONLY]) &&
        (!strcmp(value, "on") || !strcmp(value, "off"))) {
        value = !strcmp(value, "on") ? "1" : "0";
    }
    if (!strcmp(name, "threads")) {
        if (!parse(name, value, &number, why) || !check_threads(number, why)) {
            return false;
        }
        config->threads = number;
        return true;
    }
    if (!strcmp(name, "host-memory")) {
        if (!parse(name, value, &number, why) ||
            !check_host_memory(number, why)) {
            return false;
        }
        config->host_memory = number;
        return true;
    }
    for (unsigned i = 0; i < QNPU_FIGURE_END; i++) {
        if (!strcmp(name, properties[i])) {
            if (!parse(name, value, &number, why) ||
                !check_figure(i, number, why)) {
                return false;
            }
            config->figures[i] = number;
            return true;
        }
    }

    qnpu_explain(why,
                 "unknown property \"%.64s\"; choose from threads, "
                 "host-memory, simd, check",
                 name);
    for (unsigned i = 0; i < QNPU_FIGURE_END; i++) {
        qnpu_explain_more(why, ", %s", properties[i]);
    }
    return false;
}

static bool check_fabric(const uint64_t *values, struct qnpu_message *why)
{
    struct qnpu_fabric_shape shape = qnpu_fabric_shape(values);
    uint64_t chips = values[QNPU_FIGURE_CHIPS];

    if (shape.dims &&
        (uint64_t)shape.size[0] * shape.size[1] * shape.size[2] != chips) {
        return qnpu_explain(why,
                            "fabric-x (%" PRIu64 ") and fabric-y (%" PRIu64
                            ") do not make a torus of %" PRIu64
                            " chips with %u axes",
                            values[QNPU_FIGURE_FABRIC_X],
                            values[QNPU_FIGURE_FABRIC_Y], chips, shape.dims);
    }
    if (chips > 1 && values[QNPU_FIGURE_LINK_COUNT] < shape.ways) {
        return qnpu_explain(why,
                            "link-count is %" PRIu64 ", but wiring %" PRIu64
                            " chips takes at least %u",
                            values[QNPU_FIGURE_LINK_COUNT], chips, shape.ways);
    }
    return true;
}

bool qnpu_config_check(const struct qnpu_config *config,
                       struct qnpu_message *why)
{
    uint64_t idle = config->figures[QNPU_FIGURE_POWER_IDLE];
    uint64_t limit = config->figures[QNPU_FIGURE_POWER_LIMIT];

    for (unsigned i = 0; i < QNPU_FIGURE_END; i++) {
        if (!check_figure(i, config->figures[i], why)) {
            return false;
        }
    }
    if (config->check && config->figures[QNPU_FIGURE_TIMING_ONLY]) {
        return qnpu_explain(why,
                            "check=on has nothing to check with timing-only");
    }
    if (idle > limit) {
        return qnpu_explain(
            why, "power-idle (%" PRIu64 ") is above power-limit (%" PRIu64 ")",
            idle, limit);
    }
    return check_fabric(config->figures, why) &&
           check_threads(config->threads, why) &&
           check_host_memory(config->host_memory, why) &&
           check_simd(config->simd, why);
}
