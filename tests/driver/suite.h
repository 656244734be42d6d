/* SPDX-License-Identifier: MIT */
/* Tests that register themselves, and run as one cmocka group. */
#ifndef TESTS_DRIVER_SUITE_H
#define TESTS_DRIVER_SUITE_H

#include <setjmp.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#define ARRAY_SIZE(array) (sizeof(array) / sizeof((array)[0]))
#define KIB (1ULL << 10)
#define MIB (1ULL << 20)
#define GIB (1ULL << 30)
#define MS 1000000LL
#define SECOND (1000 * MS)

/* Far longer than anything takes, even on a loaded machine. */
#define PATIENCE (60 * SECOND)

/* A test runs when its tier is among those chosen. */
enum tier {
    TIER_QUICK = 1 << 0,
    TIER_SLOW = 1 << 1,
    /* These need a machine that was started for them. */
    TIER_IOMMU = 1 << 2,
    TIER_DEBUG_KERNEL = 1 << 3,
    /* These run for a given time or number of rounds. */
    TIER_STRESS = 1 << 4,
    /* Not for the debug kernel: pciehp itself triggers a lockdep report. */
    TIER_HOTPLUG = 1 << 5,
};

void suite_add(const char *file, const char *name, enum tier tier,
               void (*test)(void));

#define TEST_IN(tier, name)                                   \
    static void name(void);                                   \
    __attribute__((constructor)) static void add_##name(void) \
    {                                                         \
        suite_add(__FILE__, #name, tier, name);               \
    }                                                         \
    static void name(void)
#define TEST(name) TEST_IN(TIER_QUICK, name)
#define SLOW_TEST(name) TEST_IN(TIER_SLOW, name)

struct suite {
    const char *name;
    unsigned tiers;
    /* NULL, or an extended regular expression for "topic/name". */
    const char *filter;
    /* Only print the names. */
    bool list;
    /* Optional: runs each test, in place of a plain call. */
    void (*run)(void (*test)(void));
    /* Optional: runs after every test, even one that fails. */
    void (*after)(void);
};

/* Prints TAP, and returns the program's exit status. */
int suite_run(const struct suite *suite);

/* On CLOCK_MONOTONIC. */
int64_t now_ns(void);
void sleep_ns(int64_t ns);

/* Fails the test unless @condition comes true within PATIENCE. */
#define assert_eventually(condition)                      \
    do {                                                  \
        int64_t deadline_ = now_ns() + PATIENCE;          \
                                                          \
        while (!(condition)) {                            \
            if (now_ns() > deadline_) {                   \
                failf("never came true: %s", #condition); \
            }                                             \
            sleep_ns(MS);                                 \
        }                                                 \
    } while (0)

/* Unlike cmocka's fail_msg(), this puts the message into the TAP output. */
#define failf(...) fail_at(__FILE__, __LINE__, __VA_ARGS__)
__attribute__((format(printf, 3, 4), noreturn)) void
fail_at(const char *file, int line, const char *format, ...);

#endif
