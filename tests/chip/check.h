/* SPDX-License-Identifier: MIT */
/* cmocka, with a fresh rig for each test and assertions on jobs. */
#ifndef TESTS_CHIP_CHECK_H
#define TESTS_CHIP_CHECK_H

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

#include "../support/numbers.h"
#include "rig.h"

/* On entry *@state is the rig's settings; this replaces it with the rig. */
static inline int rig_setup(void **state)
{
    random_seed(1);
    *state = rig_new(*state);
    return 0;
}

static inline int rig_teardown(void **state)
{
    rig_free(*state);
    return 0;
}

#define RIG_TEST_WITH(test, settings)                           \
    {                                                           \
#test " (" settings ")", test, rig_setup, rig_teardown, \
            (void *)(settings)                                  \
    }
#define RIG_TEST(test)                                                      \
    cmocka_unit_test_prestate_setup_teardown(test, rig_setup, rig_teardown, \
                                             (void *)"")

#define assert_runs(rig, job) \
    assert_int_equal(rig_run(rig, job).error_class, QNPU_ERROR_NONE)

#define assert_error(record, class, at, with)                     \
    do {                                                          \
        struct qnpu_error error_ = (record);                      \
        assert_int_equal(error_.error_class, QNPU_ERROR_##class); \
        assert_int_equal(error_.address, at);                     \
        assert_int_equal(error_.detail, with);                    \
    } while (0)

/* The offset of a body's field from the start of the packet. */
#define FIELD(type, field) \
    (sizeof(struct qnpu_packet) + offsetof(struct type, field))
#define HEADER_FIELD(field) offsetof(struct qnpu_packet, field)
#define assert_refused(rig, job, offset) \
    assert_error(rig_run(rig, job), PACKET, 0, offset)

#define assert_status(status, rig, ...) \
    assert_int_equal(COMMAND(rig, __VA_ARGS__), QNPU_STATUS_##status)

static inline void assert_says(const struct qnpu_message *why, const char *text)
{
    if (!strstr(why->text, text)) {
        fail_msg("\"%s\" does not say \"%s\"", why->text, text);
    }
}

static inline struct job *copy_job(uint64_t dst, uint64_t src, uint64_t size)
{
    struct job *job = job_new();

    EMIT(job, DMA0, COPY, qnpu_copy, .element_size = 1,
         .size = { size, 1, 1, 1, 1 }, .dst = { dst, { 1 } },
         .src = { src, { 1 } });
    return job;
}

static inline struct job *store_job(uint64_t addr, uint64_t value)
{
    struct job *job = job_new();

    EMIT(job, DMA0, STORE, qnpu_store, addr, value);
    return job;
}

#endif
