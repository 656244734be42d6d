/* SPDX-License-Identifier: MIT */
/* Command buffers: patches, loops, semaphores, and error records. */
#include <inttypes.h>
#include <stdio.h>

#include "jobs.h"
#include "qnpu/mmu.h"
#include "qnpu/stream.h"
#include "qnpu/tpc.h"

static void run(struct fixture *f, struct accel_cmdbuf *cmdbuf)
{
    assert_ok(submit_once(f->stream, cmdbuf));
    assert_ok(accel_stream_synchronize(f->stream, PATIENCE));
}

/* Runs a job that must fail, and then one that must not. */
static struct accel_fault
run_to_fault(struct fixture *f, struct accel_cmdbuf *cmdbuf, const char *text)
{
    uint64_t errors = device_counter(f->device, "errors");
    struct accel_fault fault;

    assert_ok(submit_once(f->stream, cmdbuf));
    assert_fails(accel_stream_synchronize(f->stream, PATIENCE),
                 ACCEL_ERROR_JOB_FAILED, text);
    fault = stream_fault(f->stream);
    assert_int_equal(fault.kind, ACCEL_FAULT_ERROR);
    assert_stream_works(f->device, f->stream);
    assert_int_equal(device_counter(f->device, "errors"), errors + 1);
    return fault;
}

static void nested_loops_take_their_counts_from_parameters(void **state)
{
    struct fixture *f = *state;
    struct accel_cmdbuf *cmdbuf = new_cmdbuf(f->device);

    /* table[row][column] = 1 + 100 * row + column, with rows of 8 words. */
    assert_ok(accel_cmdbuf_begin_loop(cmdbuf, DMA, 1, 0));
    patch(cmdbuf, DMA, qnpu_loop, count, PARAM, 1, 1);
    assert_ok(accel_cmdbuf_begin_loop(cmdbuf, DMA, 2, 0));
    patch(cmdbuf, DMA, qnpu_loop, count, PARAM, 2, 1);
    emit(cmdbuf, DMA, STORE, qnpu_store, 0, 1);
    patch(cmdbuf, DMA, qnpu_store, addr, PARAM, 0, 1);
    patch(cmdbuf, DMA, qnpu_store, addr, REGISTER, 1, 64);
    patch(cmdbuf, DMA, qnpu_store, addr, REGISTER, 2, 8);
    patch(cmdbuf, DMA, qnpu_store, value, REGISTER, 1, 100);
    patch(cmdbuf, DMA, qnpu_store, value, REGISTER, 2, 1);
    assert_ok(accel_cmdbuf_end_loop(cmdbuf, DMA));
    assert_ok(accel_cmdbuf_end_loop(cmdbuf, DMA));

    for (uint64_t round = 0; round < 16; round++) {
        struct accel_buffer *buffer = new_buffer(f->device, 8 * 64);
        uint64_t rows = round / 4 * 2, columns = round % 4 * 2;
        uint64_t params[] = { accel_buffer_address(buffer), rows, columns };
        uint64_t table[8][8];

        assert_ok(submit_params(f->stream, cmdbuf, params, COUNT(params)));
        assert_ok(accel_stream_synchronize(f->stream, PATIENCE));
        assert_ok(accel_buffer_read(buffer, 0, table, sizeof(table)));
        for (uint64_t i = 0; i < 64; i++) {
            assert_int_equal(table[i / 8][i % 8],
                             i / 8 < rows && i % 8 < columns
                                 ? 1 + 100 * (i / 8) + i % 8
                                 : 0);
        }
        accel_buffer_destroy(buffer);
    }
    accel_cmdbuf_destroy(cmdbuf);
}

static void engines_hand_over_through_semaphores_and_sram(void **state)
{
    struct fixture *f = *state;
    struct accel_buffer *out = new_buffer(f->device, MIB);
    struct accel_cmdbuf *cmdbuf = new_cmdbuf(f->device);
    struct qnpu_view sram = { QNPU_SRAM_BASE, { 8 } };

    assert_ok(accel_cmdbuf_wait(cmdbuf, DMA, 255, 3));
    emit(cmdbuf, DMA, COPY, qnpu_copy, .element_size = 8,
         .size = { MIB / 8, 1, 1, 1, 1 },
         .dst = { accel_buffer_address(out), { 8 } }, .src = sram);
    emit(cmdbuf, QNPU_ENGINE_DMA1, FILL, qnpu_fill, .element_size = 8,
         .size = { MIB / 8, 1, 1, 1, 1 }, .dst = sram, .pattern = 0xabcdef);
    assert_ok(accel_cmdbuf_signal(cmdbuf, QNPU_ENGINE_DMA1, 255, 3));
    run(f, cmdbuf);

    assert_int_equal(read_word(out, MIB - 8), 0xabcdef);
    assert_int_equal(stream_counter(f->stream, "packets"), 4);
    assert_int_equal(stream_counter(f->stream, "sram_write_bytes"), MIB);
    assert_int_equal(stream_counter(f->stream, "hbm_write_bytes"), MIB);
    accel_buffer_destroy(out);
}

static void work_moves_the_counters_of_its_own_device_alone(void **state)
{
    struct fixture *f = *state;
    struct accel_device *other = open_device(!f->variant.device);
    struct accel_buffer *buffer = new_buffer(f->device, 2000);
    uint64_t here = device_counter(f->device, "dma_bytes");
    uint64_t there = device_counter(other, "dma_bytes");

    run(f, new_cmdbuf(f->device));
    assert_ok(accel_stream_copy(f->stream, buffer, 1000, buffer, 0, 1000));
    assert_ok(accel_stream_synchronize(f->stream, PATIENCE));
    assert_int_equal(stream_counter(f->stream, "jobs"), 2);
    assert_int_equal(device_counter(f->device, "dma_bytes"), here + 1000);
    assert_int_equal(device_counter(other, "dma_bytes"), there);
    accel_buffer_destroy(buffer);
    accel_device_close(other);
}

static void a_bad_address_is_reported_with_its_label(void **state)
{
    struct fixture *f = *state;
    struct accel_cmdbuf *cmdbuf = new_cmdbuf(f->device);
    struct accel_fault fault;
    char text[200];

    assert_ok(accel_cmdbuf_label(cmdbuf, "harmless"));
    assert_ok(accel_cmdbuf_emit(cmdbuf, DMA, QNPU_OP_NOP, NULL, 0));
    assert_ok(accel_cmdbuf_label(cmdbuf, "h3.fc 100%s \xc3\xa9"));
    emit(cmdbuf, QNPU_ENGINE_DMA1, STORE, qnpu_store, BAD_ADDRESS, 1);
    assert_ok(accel_cmdbuf_label(cmdbuf, "later"));
    fault = run_to_fault(f, cmdbuf, "unmapped address");

    assert_int_equal(fault.error_class, QNPU_ERROR_UNMAPPED);
    assert_int_equal(fault.engine, QNPU_ENGINE_DMA1);
    assert_int_equal(fault.opcode, QNPU_OP_STORE);
    assert_int_equal(fault.address, BAD_ADDRESS);
    snprintf(
        text, sizeof(text),
        "a job failed: unmapped address (writing 0x7fff00000000) in "
        "\"h3.fc 100%%s \xc3\xa9\"; engine DMA1, STORE packet at 0x%" PRIx64,
        fault.packet);
    assert_string_equal(accel_last_error(), text);
}

static void an_invalid_packet_fails_its_job_and_the_next_runs(void **state)
{
    struct fixture *f = *state;
    struct accel_cmdbuf *cmdbuf = new_cmdbuf(f->device);

    assert_ok(accel_cmdbuf_label(cmdbuf, "forgotten"));
    assert_ok(accel_cmdbuf_label(cmdbuf, NULL));
    assert_ok(accel_cmdbuf_emit(cmdbuf, DMA, 0xee, NULL, 0));
    assert_int_equal(
        run_to_fault(f, cmdbuf, "); engine DMA0, packet with opcode 0xee")
            .error_class,
        QNPU_ERROR_PACKET);

    cmdbuf = new_cmdbuf(f->device);
    emit(cmdbuf, QNPU_ENGINE_MME, GEMM, qnpu_gemm, .m = 1, .n = 1, .k = 1);
    run_to_fault(f, cmdbuf, "invalid packet (the field at byte ");

    /* A parameter that the job was not given. */
    cmdbuf = new_cmdbuf(f->device);
    assert_ok(accel_cmdbuf_signal(cmdbuf, DMA, 0, 0));
    patch(cmdbuf, DMA, qnpu_sync, value, PARAM, 3, 1);
    run_to_fault(f, cmdbuf, "invalid packet");
}

static void a_wait_without_a_signal_is_a_deadlock(void **state)
{
    struct fixture *f = *state;
    struct accel_cmdbuf *cmdbuf = new_cmdbuf(f->device);

    assert_ok(accel_cmdbuf_wait(cmdbuf, QNPU_ENGINE_TPC, 9, 1));
    run_to_fault(f, cmdbuf, "nothing can satisfy (sync object 9); engine TPC");
}

static void a_bad_index_is_reported_with_its_value(void **state)
{
    struct fixture *f = *state;
    struct accel_buffer *buffer = new_buffer_of(f->device, (int[4]){ -3 }, 16);
    struct accel_cmdbuf *cmdbuf = new_cmdbuf(f->device);
    uint64_t address = accel_buffer_address(buffer);

    emit(cmdbuf, DMA, GATHER, qnpu_indexed, .index_dtype = QNPU_I32, .count = 1,
         .row_bytes = 4, .table_rows = 1, .index = { address, 4 },
         .table = { address + 4, 4 }, .rows = { address + 8, 4 });
    run_to_fault(f, cmdbuf, "index out of range (-3, at address");
    accel_buffer_destroy(buffer);
}

static void a_kernel_that_traps_is_reported_with_its_pc(void **state)
{
    /* li a0, 7; ebreak */
    static const uint32_t code[] = { 0x00700513, 0x00100073 };
    struct fixture *f = *state;
    struct accel_buffer *image = new_buffer_of(f->device, code, sizeof(code));
    struct accel_cmdbuf *cmdbuf = new_cmdbuf(f->device);

    emit(cmdbuf, QNPU_ENGINE_TPC, LAUNCH, qnpu_launch,
         .image_addr = accel_buffer_address(image), .image_size = sizeof(code),
         .grid = { 1, 1, 1, 1, 1 });
    assert_int_equal(run_to_fault(f, cmdbuf, "trapped (code 7)").pc,
                     QNPU_TPC_IMAGE_BASE + 4);
    assert_message(", pc 0x10004");
    accel_buffer_destroy(image);
}

static void an_illegal_instruction_fails_only_its_job(void **state)
{
    static const uint32_t code = UINT32_MAX;
    struct fixture *f = *state;
    struct accel_buffer *image = new_buffer_of(f->device, &code, sizeof(code));
    struct accel_cmdbuf *cmdbuf = new_cmdbuf(f->device);

    emit(cmdbuf, QNPU_ENGINE_TPC, LAUNCH, qnpu_launch,
         .image_addr = accel_buffer_address(image), .image_size = sizeof(code),
         .grid = { 1, 1, 1, 1, 1 });
    assert_int_equal(run_to_fault(f, cmdbuf, "illegal TPC instruction").detail,
                     code);
    assert_stream_works(f->device, f->stream);
    accel_buffer_destroy(image);
}

static void a_freed_buffer_is_out_of_reach(void **state)
{
    struct fixture *f = *state;
    struct accel_buffer *buffer = new_buffer(f->device, 2 * MIB);
    struct accel_cmdbuf *cmdbuf = new_cmdbuf(f->device);
    uint64_t address = accel_buffer_address(buffer) + MIB;

    assert_ok(submit_store(f, f->stream, address, 1));
    assert_ok(accel_stream_synchronize(f->stream, PATIENCE));
    accel_buffer_destroy(buffer);
    emit(cmdbuf, DMA, STORE, qnpu_store, address, 2);
    assert_int_equal(run_to_fault(f, cmdbuf, "unmapped").address, address);
}

static void a_stream_without_sram_has_none(void **state)
{
    struct fixture *f = *state;
    struct accel_cmdbuf *cmdbuf = new_cmdbuf(f->device);

    accel_stream_destroy(f->stream);
    f->stream =
        new_stream(f->device, f->variant.stream_flags | ACCEL_STREAM_NO_SRAM);
    emit(cmdbuf, DMA, STORE, qnpu_store, QNPU_SRAM_BASE, 1);
    run_to_fault(f, cmdbuf, "unmapped address");
}

int main(int argc, char **argv)
{
    static const struct CMUnitTest tests[] = {
        cmocka_unit_test(nested_loops_take_their_counts_from_parameters),
        cmocka_unit_test(engines_hand_over_through_semaphores_and_sram),
        cmocka_unit_test(work_moves_the_counters_of_its_own_device_alone),
        cmocka_unit_test(a_bad_address_is_reported_with_its_label),
        cmocka_unit_test(an_invalid_packet_fails_its_job_and_the_next_runs),
        cmocka_unit_test(a_wait_without_a_signal_is_a_deadlock),
        cmocka_unit_test(a_bad_index_is_reported_with_its_value),
        cmocka_unit_test(a_kernel_that_traps_is_reported_with_its_pc),
        cmocka_unit_test(an_illegal_instruction_fails_only_its_job),
        cmocka_unit_test(a_freed_buffer_is_out_of_reach),
        cmocka_unit_test(a_stream_without_sram_has_none),
    };

    return run_device_tests(tests, COUNT(tests), ON_EVERY_STREAM, argv);
}
