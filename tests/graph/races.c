/* SPDX-License-Identifier: MIT */
/*
 * What check=on reports, for recipes with one wait removed, and for jobs that
 * are built packet by packet.
 */
#include "qnpu/mmu.h"
#include "qnpu/stream.h"

#include "reference.h"

#define T (m->symbols[0])
#define S (m->symbols[1])

static unsigned waits_seen, wait_to_drop;

typedef enum accel_status emit_function(struct accel_cmdbuf *, enum qnpu_engine,
                                        enum qnpu_opcode, const void *, size_t);
emit_function __real_accel_cmdbuf_emit, __wrap_accel_cmdbuf_emit;

enum accel_status __wrap_accel_cmdbuf_emit(struct accel_cmdbuf *cmdbuf,
                                           enum qnpu_engine engine,
                                           enum qnpu_opcode opcode,
                                           const void *body, size_t size)
{
    if (opcode == QNPU_OP_WAIT && ++waits_seen == wait_to_drop) {
        opcode = QNPU_OP_NOP;
    }
    return __real_accel_cmdbuf_emit(cmdbuf, engine, opcode, body, size);
}

static void assert_each_wait_is_needed(void **state, struct model_case test,
                                       unsigned least)
{
    waits_seen = wait_to_drop = 0;
    check_model(*state, &test);

    unsigned waits = waits_seen;

    assert_true(waits >= least);
    test.failure = "no wait orders it with the access in \"";
    for (wait_to_drop = 1; wait_to_drop <= waits; wait_to_drop++) {
        waits_seen = 0;
        check_model(*state, &test);
    }
    wait_to_drop = 0;
}

static void build_transformer(struct model *m, uint64_t seed)
{
    struct tensor *table = input(m, ACCEL_F32, SHAPE(N(9), N(8)), 1);
    struct tensor *x = gather(m, table, input(m, ACCEL_I32, SHAPE(T), -9));
    struct tensor *w = input(m, ACCEL_F32, SHAPE(N(8), N(8)), 0.5);
    struct tensor *scale = input(m, ACCEL_F32, SHAPE(N(8)), 1);

    for (int layer = 0; layer < 2; layer++) {
        struct tensor *cache = input(m, ACCEL_F32, SHAPE(S, N(2), N(4)), 1);
        struct tensor *q =
            reshape(m, matmul(m, norm(m, x, scale, NULL, 1), w, ACCEL_F32),
                    SHAPE(T, N(2), N(4)));

        store(m, slice(m, cache, 0, N(0), T, 1), q);
        q = reshape(m, attention(m, q, cache, cache, NULL, true),
                    SHAPE(T, N(8)));
        x = binary(m, ACCEL_ADD, x, matmul(m, q, w, ACCEL_F32));
    }
    output(m, softmax(m, x, 1));
}

static void each_wait_of_a_transformer_is_missed(void **state)
{
    assert_each_wait_is_needed(
        state, (struct model_case){ build_transformer, RUNS({ 3, 5 }) }, 10);
}

static void build_sliced(struct model *m, uint64_t seed)
{
    struct tensor *x = input(m, ACCEL_F32, SHAPE(T, N(4)), 1);
    struct tensor *up = input(m, ACCEL_F32, SHAPE(N(4), N(64)), 1);
    struct tensor *hidden = unary(m, ACCEL_GELU, matmul(m, x, up, ACCEL_F32));

    output(m, binary(m, ACCEL_ADD,
                     matmul(m, hidden, transpose(m, up, 0, 1), ACCEL_F32), x));
}

static void each_wait_of_a_double_buffered_loop_is_missed(void **state)
{
    assert_each_wait_is_needed(
        state,
        (struct model_case){ build_sliced, .sram_size = 8192, RUNS({ 40, 0 }) },
        4);
}

/*
 * Fills @columns columns, starting at @first, of a matrix in SRAM whose rows
 * are 64 bytes apart.
 */
static void fill(struct accel_cmdbuf *cmdbuf, enum qnpu_engine engine,
                 const char *label, unsigned first, unsigned columns)
{
    const struct qnpu_fill body = {
        .element_size = 1,
        .size = { columns, 100, 1, 1, 1 },
        .dst = { QNPU_SRAM_BASE + first, { 1, 64 } },
    };

    assert_ok(accel_cmdbuf_label(cmdbuf, label));
    assert_ok(
        accel_cmdbuf_emit(cmdbuf, engine, QNPU_OP_FILL, &body, sizeof(body)));
}

static void load(struct accel_cmdbuf *cmdbuf, enum qnpu_engine engine,
                 unsigned offset)
{
    const struct qnpu_load body = { QNPU_I32, 0, QNPU_SRAM_BASE + offset };

    assert_ok(accel_cmdbuf_label(cmdbuf, "reader"));
    assert_ok(
        accel_cmdbuf_emit(cmdbuf, engine, QNPU_OP_LOAD, &body, sizeof(body)));
}

static enum accel_status run(struct fixture *fixture,
                             struct accel_cmdbuf *cmdbuf)
{
    assert_ok(submit_once(fixture->stream, cmdbuf));
    return accel_stream_synchronize(fixture->stream, PATIENCE);
}

static void interleaved_columns_race_only_where_they_overlap(void **state)
{
    struct fixture *fixture = *state;

    for (unsigned overlap = 0; overlap < 2; overlap++) {
        struct accel_cmdbuf *cmdbuf = new_cmdbuf(fixture->device);

        fill(cmdbuf, QNPU_ENGINE_DMA0, "left", 0, 32 + overlap);
        fill(cmdbuf, QNPU_ENGINE_DMA1, "right", 32, 32);
        assert_int_equal(run(fixture, cmdbuf),
                         overlap ? ACCEL_ERROR_JOB_FAILED : ACCEL_OK);
    }
    assert_message("in \"right\"; engine DMA1, FILL packet");
    assert_message("in \"left\"; engine DMA0, FILL packet");
    assert_int_equal(stream_fault(fixture->stream).address,
                     QNPU_SRAM_BASE + 32);
}

static void a_shared_counter_orders_only_what_its_value_needs(void **state)
{
    struct fixture *fixture = *state;

    for (uint64_t value = 2; value > 0; value--) {
        struct accel_cmdbuf *cmdbuf = new_cmdbuf(fixture->device);

        for (unsigned i = 0; i < 2; i++) {
            fill(cmdbuf, QNPU_ENGINE_DMA0 + i, "half", 32 * i, 32);
            assert_ok(accel_cmdbuf_signal(cmdbuf, QNPU_ENGINE_DMA0 + i, 7, 1));
        }
        assert_ok(accel_cmdbuf_wait(cmdbuf, QNPU_ENGINE_NIC, 7, value));
        load(cmdbuf, QNPU_ENGINE_NIC, 0);
        assert_int_equal(run(fixture, cmdbuf),
                         value == 2 ? ACCEL_OK : ACCEL_ERROR_JOB_FAILED);
    }
    assert_int_equal(stream_fault(fixture->stream).error_class,
                     QNPU_ERROR_RACE);
}

static void sram_that_an_earlier_job_wrote_counts_as_unwritten(void **state)
{
    struct fixture *fixture = *state;

    for (unsigned columns = 32; columns >= 31; columns--) {
        struct accel_cmdbuf *cmdbuf = new_cmdbuf(fixture->device);

        fill(cmdbuf, QNPU_ENGINE_DMA0, "writer", 0, columns);
        load(cmdbuf, QNPU_ENGINE_DMA0, 64 + 28);
        fill(cmdbuf, QNPU_ENGINE_DMA0, "too late", 0, 64);
        assert_int_equal(run(fixture, cmdbuf),
                         columns == 32 ? ACCEL_OK : ACCEL_ERROR_JOB_FAILED);
    }
    assert_message("has not written (address 0xffff0000005f) in \"reader\"");
}

int main(int argc, char **argv)
{
    static const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_wait_of_a_transformer_is_missed),
        cmocka_unit_test(each_wait_of_a_double_buffered_loop_is_missed),
        cmocka_unit_test(interleaved_columns_race_only_where_they_overlap),
        cmocka_unit_test(a_shared_counter_orders_only_what_its_value_needs),
        cmocka_unit_test(sram_that_an_earlier_job_wrote_counts_as_unwritten),
    };

    fixture_settings = "check=on";
    return run_device_tests(tests, COUNT(tests), ON_DEVICE_1, argv);
}
