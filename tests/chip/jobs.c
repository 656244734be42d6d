/* SPDX-License-Identifier: MIT */
/* Rings, jobs and the packets that any queue runs. */
#include "check.h"

#define VALUE offsetof(struct qnpu_store, value)
#define ADDR offsetof(struct qnpu_store, addr)

static void store_register(struct job *job, unsigned engine, uint64_t addr,
                           unsigned reg)
{
    EMIT(job, engine, STORE, qnpu_store, addr, 0);
    job_patch(job, engine, VALUE, QNPU_SOURCE_REGISTER, reg, 1);
}

static void add_to_register(struct job *job, unsigned reg, uint64_t amount)
{
    EMIT(job, DMA0, ALU, qnpu_alu, QNPU_ALU_ADD, reg, 0, amount);
    job_patch(job, DMA0, offsetof(struct qnpu_alu, a), QNPU_SOURCE_REGISTER,
              reg, 1);
}

static void jobs_run_in_order_across_the_doorbells_wrap(void **state)
{
    struct rig *rig = *state;
    struct stream *stream = &rig->stream;
    struct buffer out = buffer_new(&rig->context, PAGE, IN_HOST);
    uint64_t expected = 0;

    stream->submitted = (1ULL << 32) - 11;
    stream_renew(stream);
    for (unsigned n = 1; n <= 3 * RIG_SLOTS; n++) {
        struct job *job = job_new();

        EMIT(job, DMA0, LOAD, qnpu_load, QNPU_I64, 1, out.va);
        EMIT(job, DMA0, STORE, qnpu_store, out.va, n);
        job_patch(job, DMA0, VALUE, QNPU_SOURCE_REGISTER, 1, 3);
        expected = 3 * expected + n;
        stream_prepare(stream, job);
        if (n % RIG_SLOTS == 0) {
            stream_ring(stream);
            assert_int_equal(stream_finish(stream).error_class, 0);
        }
    }
    assert_int_equal(buffer_word(&out, 0), expected);
    assert_int_equal(stream->ring->started, stream->submitted);
    assert_int_equal(stream->ring->counters[QNPU_COUNTER_JOBS], 3 * RIG_SLOTS);
    assert_int_equal(rig_counter(rig, QNPU_COUNTER_PACKETS), 6 * RIG_SLOTS);
}

static void interrupts_come_only_while_enabled(void **state)
{
    struct rig *rig = *state;

    assert_runs(rig, job_new());
    assert_status(OK, rig, QNPU_CMD_NOP);
    assert_int_equal(rig->interrupts[QNPU_VECTOR_STREAM], 0);
    rig->stream.ring->irq_enable = 1;
    assert_runs(rig, job_new());
    assert_status(OK, rig, QNPU_CMD_NOP);
    assert_int_equal(rig->interrupts[QNPU_VECTOR_STREAM], 1);
    assert_error(rig_run(rig, store_job(0, 0)), UNMAPPED, 0, 1);
    assert_int_equal(rig->interrupts[QNPU_VECTOR_STREAM], 2);
}

static void an_invalid_job_stops_its_stream(void **state)
{
    struct rig *rig = *state;
    struct stream *stream = &rig->stream;

    for (int kind = 0; kind < 4; kind++) {
        struct qnpu_job *slot = stream_prepare(stream, store_job(0, 0));
        struct qnpu_error error;

        slot->command_size[DMA0] += kind == 0;
        slot->commands[DMA0] += 4 * (kind == 1);
        slot->reserved[6] = kind == 2;
        slot->param_count = kind == 3 ? QNPU_JOB_MAX_PARAMS + 1 : 0;
        stream_ring(stream);
        error = stream_finish(stream);
        assert_error(error, JOB, 0, 0);
        assert_int_equal(error.engine, QNPU_ENGINE_NONE);
        assert_int_equal(error.job, kind);
    }
    stream->submitted += RIG_SLOTS + 1;
    stream_ring(stream);
    assert_error(stream_finish(stream), JOB, 0, stream->submitted);
    assert_int_equal(rig_counter(rig, QNPU_COUNTER_ERRORS), 5);
}

static void a_record_names_the_packet_and_later_jobs_never_run(void **state)
{
    struct rig *rig = *state;
    struct buffer out = buffer_new(&rig->context, PAGE, IN_HBM);
    struct job *job = job_new();
    struct qnpu_error error;
    uint64_t commands;

    stream_prepare(&rig->stream, job);
    EMIT(job, DMA1, STORE, qnpu_store, out.va, 1);
    EMIT(job, DMA1, STORE, qnpu_store, out.va + PAGE, 2);
    commands = stream_prepare(&rig->stream, job)->commands[DMA1];
    stream_submit(&rig->stream, store_job(out.va, 3));
    AWAIT(stream_stopped(&rig->stream));
    stream_ring(&rig->stream);
    assert_status(OK, rig, QNPU_CMD_STREAM_STOP, 0);
    assert_int_equal(rig->stream.ring->completed, 1);

    error = stream_finish(&rig->stream);
    assert_error(error, UNMAPPED, out.va + PAGE, 1);
    assert_int_equal(error.engine, DMA1);
    assert_int_equal(error.opcode, QNPU_OP_STORE);
    assert_int_equal(error.label, 25);
    assert_int_equal(error.packet, commands + 24);
    assert_int_equal(error.job, 1);
    assert_int_equal(buffer_word(&out, 0), 1);
}

static void queues_are_ordered_by_semaphores(void **state)
{
    struct rig *rig = *state;
    struct buffer out = buffer_new(&rig->context, PAGE, IN_HBM);
    struct job *job = job_new();

    /* The queues run from last to first, and each appends a digit. */
    for (unsigned engine = 0; engine < QNPU_ENGINE_COUNT; engine++) {
        EMIT(job, engine, WAIT, qnpu_sync, 255, 2 * (NIC - engine));
        EMIT(job, engine, LOAD, qnpu_load, QNPU_I32, 31, out.va);
        EMIT(job, engine, STORE, qnpu_store, out.va, engine + 1);
        job_patch(job, engine, VALUE, QNPU_SOURCE_REGISTER, 31, 10);
        EMIT(job, engine, SIGNAL, qnpu_sync, 255, 2);
    }
    /* The second job must find the semaphores at zero again. */
    for (int round = 0; round < 2; round++) {
        memset(out.data, 0, 8);
        assert_runs(rig, job);
        assert_int_equal(buffer_word(&out, 0), 54321);
    }
}

static void a_wait_that_nothing_satisfies_is_a_deadlock(void **state)
{
    struct rig *rig = *state;
    struct job *job = job_new();
    struct qnpu_error error;

    EMIT(job, MME, SIGNAL, qnpu_sync, 7, 1);
    EMIT(job, TPC, WAIT, qnpu_sync, 7, 2);
    EMIT(job, TPC, SIGNAL, qnpu_sync, 8, 1);
    EMIT(job, DMA1, WAIT, qnpu_sync, 8, 1);
    EMIT(job, DMA1, SIGNAL, qnpu_sync, 7, 1);
    error = rig_run(rig, job);
    assert_error(error, DEADLOCK, 0, 7);
    assert_int_equal(error.engine, TPC);
    assert_int_equal(error.opcode, QNPU_OP_WAIT);
}

static void nested_loops_take_counts_from_parameters(void **state)
{
    struct rig *rig = *state;
    struct buffer out = buffer_new(&rig->context, PAGE, IN_HBM);
    struct job *job = job_new();
    uint32_t outer, inner;

    /* Row i gets i entries, so the first inner loop runs zero times. */
    job->param_count = 2;
    job->params[0] = 5;
    job->params[1] = out.va;
    outer = job_loop(job, DMA0, 0, 1);
    job_patch(job, DMA0, 0, QNPU_SOURCE_PARAM, 0, 1);
    inner = job_loop(job, DMA0, 0, 2);
    job_patch(job, DMA0, 0, QNPU_SOURCE_REGISTER, 1, 1);
    add_to_register(job, 3, 1);
    store_register(job, DMA0, 0, 3);
    job_patch(job, DMA0, ADDR, QNPU_SOURCE_PARAM, 1, 1);
    job_patch(job, DMA0, ADDR, QNPU_SOURCE_REGISTER, 1, 64);
    job_patch(job, DMA0, ADDR, QNPU_SOURCE_REGISTER, 2, 8);
    job_end_loop(job, DMA0, inner);
    job_end_loop(job, DMA0, outer);
    /* The second job must find the registers at zero again. */
    assert_runs(rig, job);
    assert_runs(rig, job);
    for (unsigned i = 0, count = 0; i < 8; i++) {
        for (unsigned j = 0; j < 8; j++) {
            assert_int_equal(buffer_word(&out, 8 * i + j),
                             i < 5 && j < i ? ++count : 0);
        }
    }
}

static void the_alu_is_signed_and_wraps(void **state)
{
    static const int64_t cases[][4] = {
        { QNPU_ALU_ADD, INT64_MAX, 1, INT64_MIN },
        { QNPU_ALU_MUL, -3, 5, -15 },
        { QNPU_ALU_DIV, -7, 2, -3 },
        { QNPU_ALU_DIV, INT64_MIN, -1, INT64_MIN },
        { QNPU_ALU_FLOOR_DIV, -7, 2, -4 },
        { QNPU_ALU_FLOOR_DIV, 7, -2, -4 },
        { QNPU_ALU_FLOOR_DIV, -8, 2, -4 },
        { QNPU_ALU_FLOOR_DIV, -7, -2, 3 },
        { QNPU_ALU_FLOOR_DIV, INT64_MIN, -1, INT64_MIN },
        { QNPU_ALU_MOD, -7, 2, -1 },
        { QNPU_ALU_MOD, INT64_MIN, -1, 0 },
        { QNPU_ALU_MIN, -1, 1, -1 },
        { QNPU_ALU_MAX, -1, 1, 1 },
    };
    struct rig *rig = *state;
    struct buffer out = buffer_new(&rig->context, PAGE, IN_HBM);

    for (size_t i = 0; i < COUNT(cases); i++) {
        struct job *job = job_new();

        EMIT(job, NIC, ALU, qnpu_alu, cases[i][0], 4, cases[i][1], cases[i][2]);
        store_register(job, NIC, out.va, 4);
        assert_runs(rig, job);
        assert_int_equal(buffer_word(&out, 0), cases[i][3]);
    }
}

static void loads_extend_signs_and_cross_pages(void **state)
{
    struct rig *rig = *state;
    struct buffer data = buffer_new(&rig->context, 2 * PAGE, IN_SCATTERED_HBM);
    uint64_t value = 0x12345678fffffffe;
    struct job *job = job_new();

    buffer_write(&data, PAGE - 3, &value, 8);
    EMIT(job, MME, LOAD, qnpu_load, QNPU_I32, 0, data.va + PAGE - 3);
    EMIT(job, MME, LOAD, qnpu_load, QNPU_I64, 1, data.va + PAGE - 3);
    store_register(job, MME, data.va, 0);
    store_register(job, MME, data.va + 8, 1);
    assert_runs(rig, job);
    assert_int_equal(buffer_word(&data, 0), -2);
    assert_int_equal(buffer_word(&data, 1), value);
}

static void jumps_repeat_and_skip_packets(void **state)
{
    struct rig *rig = *state;
    struct buffer out = buffer_new(&rig->context, PAGE, IN_HBM);
    struct job *job = job_new();

    add_to_register(job, 0, 1);
    EMIT(job, DMA0, JUMP, qnpu_jump, -(job->size[DMA0] + 48ULL), 1, 0, -5);
    job_patch(job, DMA0, offsetof(struct qnpu_jump, value),
              QNPU_SOURCE_REGISTER, 0, 1);
    store_register(job, DMA0, out.va, 0);
    EMIT(job, DMA0, JUMP, qnpu_jump, 24);
    EMIT(job, DMA0, STORE, qnpu_store, out.va, 99);
    assert_runs(rig, job);
    assert_int_equal(buffer_word(&out, 0), 5);
}

static void a_jump_stays_inside_its_loop(void **state)
{
    static const int64_t distances[] = { 0, 8, -40 };

    for (size_t i = 0; i < COUNT(distances); i++) {
        struct job *job = job_new();
        uint32_t loop = job_loop(job, DMA0, 2, 0);

        EMIT(job, DMA0, JUMP, qnpu_jump, distances[i]);
        job_end_loop(job, DMA0, loop);
        assert_int_equal(rig_run(*state, job).error_class,
                         i ? QNPU_ERROR_PACKET : QNPU_ERROR_NONE);
    }
}

static void a_check_names_the_limit_that_its_value_passes(void **state)
{
    struct rig *rig = *state;
    struct buffer out = buffer_new(&rig->context, PAGE, IN_HBM);

    for (int64_t value = -3; value <= 2; value++) {
        struct job *job = job_new();

        EMIT(job, TPC, CHECK, qnpu_check, value, -2, 1, 9);
        store_register(job, TPC, out.va, 9);
        if (value == -3 || value == 2) {
            assert_error(rig_run(rig, job), CHECK, value < 0 ? -2 : 1, value);
        } else {
            assert_runs(rig, job);
            assert_int_equal(buffer_word(&out, 0), value);
        }
    }
}

static void packets_may_cross_scattered_pages(void **state)
{
    static const uint8_t padding[PAGE + 1024];
    struct rig *rig = *state;
    struct buffer out = buffer_new(&rig->context, PAGE, IN_HBM);
    struct job *job = job_new();

    job_packet(job, DMA0, QNPU_OP_NOP, padding, sizeof(padding));
    for (int i = 0; i < 60; i++) {
        add_to_register(job, 0, 1);
    }
    store_register(job, DMA0, out.va, 0);
    /* Each slot puts the page boundaries elsewhere. */
    for (int slot = 0; slot < RIG_SLOTS; slot++) {
        out.data[0] = 0;
        assert_runs(rig, job);
        assert_int_equal(buffer_word(&out, 0), 60);
    }
}

static void bad_fields_are_named(void **state)
{
#define REFUSES(op, type, field, ...)       \
    job = job_new();                        \
    EMIT(job, DMA0, op, type, __VA_ARGS__); \
    assert_refused(rig, job, FIELD(type, field))
    struct rig *rig = *state;
    struct job *job;

    REFUSES(WAIT, qnpu_sync, object, QNPU_SYNC_OBJECTS, 0);
    REFUSES(SIGNAL, qnpu_sync, object, 1ULL << 32, 0);
    REFUSES(LOOP, qnpu_loop, reg, 1, QNPU_QUEUE_REGISTERS, 8);
    REFUSES(LOOP, qnpu_loop, length, 1, 0, 0);
    REFUSES(LOOP, qnpu_loop, length, 0, 0, 8);
    REFUSES(ALU, qnpu_alu, op, QNPU_ALU_END, 0, 0, 0);
    REFUSES(ALU, qnpu_alu, reg, QNPU_ALU_ADD, QNPU_QUEUE_REGISTERS, 0, 0);
    REFUSES(ALU, qnpu_alu, b, QNPU_ALU_DIV, 0, 1, 0);
    REFUSES(ALU, qnpu_alu, b, QNPU_ALU_MOD, 0, 1, 0);
    REFUSES(ALU, qnpu_alu, b, QNPU_ALU_FLOOR_DIV, 0, 1, 0);
    REFUSES(JUMP, qnpu_jump, distance, 8);
    REFUSES(JUMP, qnpu_jump, distance, -4);
    REFUSES(JUMP, qnpu_jump, distance, -40);
    REFUSES(JUMP, qnpu_jump, conditional, 0, 2);
    REFUSES(JUMP, qnpu_jump, reserved, 0, 0, 1);
    REFUSES(CHECK, qnpu_check, reg, .reg = QNPU_QUEUE_REGISTERS);
    REFUSES(CHECK, qnpu_check, reserved, .reserved = 1);
    REFUSES(LOAD, qnpu_load, dtype, QNPU_F32, 0, QNPU_SRAM_BASE);
    REFUSES(LOAD, qnpu_load, reg, QNPU_I32, -1, QNPU_SRAM_BASE);
    REFUSES(STORE, qnpu_store, addr, QNPU_SRAM_BASE + 4, 0);
}

static void malformed_packets_are_refused(void **state)
{
    static const unsigned wrong_queue[][2] = {
        { DMA0, 0 },
        { DMA0, 0x0f },
        { DMA0, 0xff },
        { MME, QNPU_OP_COPY },
        { TPC, QNPU_OP_GEMM },
        { NIC, QNPU_OP_LAUNCH },
        { DMA0, QNPU_OP_END_LOOP },
    };
    static const unsigned patches[][4] = {
        { 16, QNPU_SOURCE_REGISTER, 0, offsetof(struct qnpu_patch, word) },
        { 0, 2, 0, offsetof(struct qnpu_patch, source) },
        { 0, QNPU_SOURCE_PARAM, 0, offsetof(struct qnpu_patch, index) },
        { 0, QNPU_SOURCE_REGISTER, 32, offsetof(struct qnpu_patch, index) },
    };
    struct rig *rig = *state;
    struct job *job;

    for (size_t i = 0; i < COUNT(wrong_queue); i++) {
        job = job_new();
        job_packet(job, wrong_queue[i][0], wrong_queue[i][1], NULL, 0);
        assert_refused(rig, job, HEADER_FIELD(opcode));
    }
    for (size_t i = 0; i < COUNT(patches); i++) {
        job = store_job(QNPU_SRAM_BASE, 0);
        job_patch(job, DMA0, patches[i][0], patches[i][1], patches[i][2], 1);
        assert_refused(rig, job, 24 + patches[i][3]);
    }
    job->size[DMA0] -= 8;
    assert_refused(rig, job, HEADER_FIELD(patch_count));
    job->size[DMA0] -= 16;
    assert_refused(rig, job, HEADER_FIELD(body_words));
    job = job_new();
    EMIT(job, DMA0, STORE, qnpu_alu, 0);
    assert_refused(rig, job, HEADER_FIELD(body_words));
}

static void malformed_loops_are_refused(void **state)
{
    struct rig *rig = *state;
    uint32_t loops[QNPU_LOOP_DEPTH + 1];
    struct job *job;

    for (unsigned depth = QNPU_LOOP_DEPTH; depth <= COUNT(loops); depth++) {
        job = job_new();
        for (unsigned i = 0; i < depth; i++) {
            loops[i] = job_loop(job, DMA0, 2, i);
        }
        for (unsigned i = depth; i-- > 0;) {
            job_end_loop(job, DMA0, loops[i]);
        }
        assert_int_equal(rig_run(rig, job).error_class,
                         depth > QNPU_LOOP_DEPTH ? QNPU_ERROR_PACKET : 0);
    }

    /*
     * The cases: no END_LOOP, an early one, and an inner loop that uses the
     * outer loop's.
     */
    job = job_new();
    EMIT(job, DMA0, LOOP, qnpu_loop, 2, 0, 8);
    job_packet(job, DMA0, QNPU_OP_NOP, NULL, 0);
    assert_refused(rig, job, HEADER_FIELD(body_words));
    job = job_new();
    loops[0] = job_loop(job, DMA0, 2, 0);
    job_packet(job, DMA0, QNPU_OP_END_LOOP, NULL, 0);
    job_end_loop(job, DMA0, loops[0]);
    assert_refused(rig, job, HEADER_FIELD(opcode));
    job = job_new();
    EMIT(job, DMA0, LOOP, qnpu_loop, 2, 0, 32);
    job_end_loop(job, DMA0, job_loop(job, DMA0, 2, 1));
    assert_refused(rig, job, FIELD(qnpu_loop, length));
}

static void small_packets_share_one_clock_read(void **state)
{
    struct rig *rig = *state;
    struct job *job = job_new();
    uint64_t reads = rig->clock_reads, start = real_ns();
    uint32_t loop = job_loop(job, DMA1, 10000, 0);

    EMIT(job, DMA1, STORE, qnpu_store, QNPU_SRAM_BASE, 0);
    job_end_loop(job, DMA1, loop);
    assert_runs(rig, job);
    assert_in_range(rig->clock_reads - reads, 1, 1000);
    assert_in_range(rig_counter(rig, QNPU_COUNTER_DMA1_NS), 1,
                    real_ns() - start);
    assert_int_not_equal(rig->stream.ring->job_run_ns, 0);
    assert_int_equal(rig_counter(rig, QNPU_COUNTER_DMA0_NS), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RIG_TEST(jobs_run_in_order_across_the_doorbells_wrap),
        RIG_TEST(interrupts_come_only_while_enabled),
        RIG_TEST(an_invalid_job_stops_its_stream),
        RIG_TEST(a_record_names_the_packet_and_later_jobs_never_run),
        RIG_TEST(queues_are_ordered_by_semaphores),
        RIG_TEST(a_wait_that_nothing_satisfies_is_a_deadlock),
        RIG_TEST(nested_loops_take_counts_from_parameters),
        RIG_TEST(the_alu_is_signed_and_wraps),
        RIG_TEST(loads_extend_signs_and_cross_pages),
        RIG_TEST(jumps_repeat_and_skip_packets),
        RIG_TEST(a_jump_stays_inside_its_loop),
        RIG_TEST(a_check_names_the_limit_that_its_value_passes),
        RIG_TEST(packets_may_cross_scattered_pages),
        RIG_TEST(bad_fields_are_named),
        RIG_TEST(malformed_packets_are_refused),
        RIG_TEST(malformed_loops_are_refused),
        RIG_TEST(small_packets_share_one_clock_read),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
