/* SPDX-License-Identifier: MIT */
/* Translation, its faults, and what keeps contexts and streams apart. */
#include "check.h"

#define SRAM QNPU_SRAM_BASE
#define LEAF (QNPU_PTE_VALID | QNPU_PTE_LEAF | QNPU_PTE_WRITE)
#define SPARE_VA 0x7f0000000000

static void every_page_size_translates(void **state)
{
    struct rig *rig = *state;
    struct buffer huge = buffer_new(&rig->context, 4 * MIB, IN_HUGE_PAGES);
    struct buffer small = buffer_new(&rig->context, PAGE, IN_HBM);
    uint64_t across = HUGE_PAGE - 100;

    random_bytes(huge.data + across, PAGE);
    assert_runs(rig, copy_job(small.va, huge.va + across, PAGE));
    assert_memory_equal(small.data, huge.data + across, PAGE);

    /*
     * A 1 GiB page that covers all of HBM gives access only to allocated HBM.
     */
    *context_entry(&rig->context, SPARE_VA, 2) = LEAF;
    assert_runs(rig, store_job(SPARE_VA + huge.physical + 8, 77));
    assert_int_equal(buffer_word(&huge, 1), 77);
    assert_error(rig_run(rig, store_job(SPARE_VA + 64 * MIB, 1)), PAGE_TABLE,
                 SPARE_VA + 64 * MIB, LEAF);
    assert_error(rig_run(rig, store_job(SPARE_VA + RIG_HBM_SIZE, 1)),
                 PAGE_TABLE, SPARE_VA + RIG_HBM_SIZE, LEAF);
}

static void a_fault_names_the_first_byte_out_of_reach(void **state)
{
    struct rig *rig = *state;

    for (int placement = 0; placement < PLACEMENTS; placement++) {
        struct buffer data = buffer_new(&rig->context, 3 * PAGE, placement);
        uint64_t end = data.va + data.size;

        assert_runs(rig, copy_job(SRAM, end - 5000, 5000));
        assert_error(rig_run(rig, copy_job(SRAM, end - 5000, 5001)), UNMAPPED,
                     end, 0);
        assert_error(rig_run(rig, copy_job(end - 5000, SRAM, 5001)), UNMAPPED,
                     end, 1);
    }
    assert_error(rig_run(rig, copy_job(SRAM + RIG_SRAM_SIZE - 1, SRAM, 2)),
                 UNMAPPED, SRAM + RIG_SRAM_SIZE, 1);
    assert_error(rig_run(rig, store_job(-8, 0)), UNMAPPED, -8, 1);
    assert_error(rig_run(rig, copy_job(SRAM, 1ULL << 48, 1)), UNMAPPED,
                 1ULL << 48, 0);
}

static void commands_and_parameters_are_translated_too(void **state)
{
    struct rig *rig = *state;
    struct qnpu_job *slot = stream_prepare(&rig->stream, store_job(SRAM, 0));

    slot->commands[DMA0] = SPARE_VA;
    stream_ring(&rig->stream);
    assert_error(stream_finish(&rig->stream), UNMAPPED, SPARE_VA, 0);
    slot = stream_prepare(&rig->stream, job_new());
    slot->params = SPARE_VA + 8;
    slot->param_count = QNPU_JOB_MAX_PARAMS;
    stream_ring(&rig->stream);
    assert_error(stream_finish(&rig->stream), UNMAPPED, SPARE_VA + 8, 0);
}

static void a_read_only_page_in_a_run_is_never_written(void **state)
{
    static const uint8_t zeros[PAGE];
    struct rig *rig = *state;
    struct buffer data = buffer_new(&rig->context, 3 * PAGE, IN_HBM);
    struct buffer from = buffer_new(&rig->context, 3 * PAGE, IN_HBM);

    *context_entry(&rig->context, data.va + PAGE, 0) &= ~QNPU_PTE_WRITE;
    memset(from.data, 1, from.size);
    assert_runs(rig, copy_job(SRAM, data.va, data.size));
    assert_error(rig_run(rig, copy_job(data.va, from.va, data.size)), READ_ONLY,
                 data.va + PAGE, 1);
    assert_memory_equal(data.data + PAGE, zeros, PAGE);
}

static void malformed_entries_are_reported(void **state)
{
    static const uint64_t cases[][2] = {
        { 0, QNPU_PTE_VALID },
        { 0, LEAF | 0x10 },
        { 0, LEAF | 64 * MIB },
        { 1, LEAF | PAGE },
        { 1, QNPU_PTE_VALID | QNPU_PTE_WRITE },
        { 1, QNPU_PTE_VALID | 64 * MIB },
        { 2, LEAF | HUGE_PAGE },
        { 3, LEAF },
    };
    struct rig *rig = *state;

    for (size_t i = 0; i < COUNT(cases); i++) {
        *context_entry(&rig->context, SPARE_VA, cases[i][0]) = cases[i][1];
        context_flush(&rig->context);
        assert_error(rig_run(rig, copy_job(SRAM, SPARE_VA + 5, 1)), PAGE_TABLE,
                     SPARE_VA + 5, cases[i][1]);
    }
}

static void unreachable_host_memory_is_a_dma_error(void **state)
{
    struct rig *rig = *state;

    *context_entry(&rig->context, SPARE_VA, 0) = -PAGE | LEAF | QNPU_PHYS_HOST;
    assert_error(rig_run(rig, store_job(SPARE_VA, 0)), DMA, SPARE_VA, 0);
    *context_entry(&rig->context, SPARE_VA, 1) =
        QNPU_PTE_VALID | QNPU_PHYS_HOST;
    context_flush(&rig->context);
    assert_error(rig_run(rig, store_job(SPARE_VA, 0)), DMA, SPARE_VA, 0);

    /*
     * A stream that cannot reach its ring reports that it has stopped once the
     * bus works again.
     */
    rig->bus_broken = true;
    stream_submit(&rig->stream, job_new());
    AWAIT(rig_counter(rig, QNPU_COUNTER_ERRORS) == 3);
    assert_status(OK, rig, QNPU_CMD_NOP);
    assert_false(stream_stopped(&rig->stream));
    rig->bus_broken = false;
    assert_status(OK, rig, QNPU_CMD_STREAM_STOP, 0);
    assert_error(stream_finish(&rig->stream), DMA, 0, 0);
}

static void a_flush_ends_the_use_of_old_entries(void **state)
{
    struct rig *rig = *state;
    struct buffer old = buffer_new(&rig->context, PAGE, IN_HOST);
    struct buffer new = buffer_new(&rig->context, PAGE, IN_HBM);
    uint64_t *entry = context_entry(&rig->context, old.va, 0);
    uint64_t flushes = rig->flushes;

    assert_runs(rig, store_job(old.va, 1));
    *entry = 0;
    /* A driver that forgets the flush gets the stale translation. */
    assert_runs(rig, store_job(old.va, 2));
    context_flush(&rig->context);
    assert_int_equal(rig->flushes, flushes + 1);
    assert_error(rig_run(rig, store_job(old.va, 3)), UNMAPPED, old.va, 1);
    /* An invalid entry is not cached. */
    *entry = new.physical | LEAF;
    assert_runs(rig, store_job(old.va, 4));
    assert_int_equal(buffer_word(&old, 0), 2);
    assert_int_equal(buffer_word(&new, 0), 4);
}

static void a_flush_reaches_a_running_job(void **state)
{
    struct rig *rig = *state;
    struct buffer data = buffer_new(&rig->context, PAGE, IN_HBM);
    struct job *job = job_new();
    uint32_t loop = job_loop(job, DMA0, UINT64_MAX, 0);

    EMIT(job, DMA0, STORE, qnpu_store, data.va, 1);
    job_end_loop(job, DMA0, loop);
    stream_submit(&rig->stream, job);
    AWAIT(buffer_word(&data, 0));
    __atomic_store_n(context_entry(&rig->context, data.va, 0), 0,
                     __ATOMIC_RELEASE);
    context_flush(&rig->context);
    data.data[0] = 0;
    assert_error(stream_finish(&rig->stream), UNMAPPED, data.va, 1);
    assert_int_equal(data.data[0], 0);
}

static void freed_hbm_is_out_of_reach_without_a_flush(void **state)
{
    struct rig *rig = *state;
    struct buffer data = buffer_new(&rig->context, 100 * PAGE, IN_HBM);

    assert_runs(rig, copy_job(data.va, SRAM, data.size));
    assert_status(OK, rig, QNPU_CMD_HBM_FREE, data.physical + 70 * PAGE, PAGE);
    assert_error(rig_run(rig, copy_job(data.va, SRAM, data.size)), PAGE_TABLE,
                 data.va + 70 * PAGE, (data.physical + 70 * PAGE) | LEAF);
}

static void contexts_reach_only_their_own_memory(void **state)
{
    struct rig *rig = *state;
    struct buffer mine = buffer_new(&rig->context, PAGE, IN_HBM), theirs;
    struct buffer secret = buffer_new(&rig->context, PAGE, IN_HBM);
    struct context other;
    struct stream stream;

    context_create(rig, &other);
    stream_create(&other, &stream, QNPU_PRIORITY_NORMAL);
    theirs = buffer_new(&other, PAGE, IN_HBM);
    assert_int_equal(theirs.va, mine.va);
    assert_runs(rig, store_job(mine.va, 1));
    assert_runs(rig, store_job(secret.va, 1));
    stream_submit(&stream, store_job(theirs.va, 2));
    stream_submit(&stream, store_job(secret.va, 2));
    assert_error(stream_finish(&stream), UNMAPPED, secret.va, 1);
    assert_int_equal(buffer_word(&mine, 0), 1);
    assert_int_equal(buffer_word(&secret, 0), 1);
    assert_int_equal(buffer_word(&theirs, 0), 2);
    assert_runs(rig, job_new());
}

static void a_reused_context_number_inherits_no_translation(void **state)
{
    struct rig *rig = *state;
    struct buffer secret = buffer_new(&rig->context, PAGE, IN_HBM);

    assert_runs(rig, store_job(secret.va, 1));
    assert_status(OK, rig, QNPU_CMD_STREAM_DESTROY, 0);
    assert_status(OK, rig, QNPU_CMD_CONTEXT_DESTROY, 0);
    rig->contexts = 0;
    context_create(rig, &rig->context);
    stream_create(&rig->context, &rig->stream, QNPU_PRIORITY_NORMAL);
    assert_error(rig_run(rig, store_job(secret.va, 2)), UNMAPPED, secret.va, 1);
}

static void sram_is_private_to_a_stream(void **state)
{
    struct rig *rig = *state;
    struct buffer out = buffer_new(&rig->context, PAGE, IN_HBM);
    struct stream other;

    stream_create(&rig->context, &other, QNPU_PRIORITY_NORMAL);
    assert_runs(rig, store_job(SRAM, 42));
    stream_submit(&other, copy_job(out.va, SRAM, 8));
    assert_int_equal(stream_finish(&other).error_class, 0);
    assert_runs(rig, copy_job(out.va + 8, SRAM, 8));
    stream_renew(&rig->stream);
    assert_runs(rig, copy_job(out.va + 16, SRAM, 8));
    assert_int_equal(buffer_word(&out, 0), 0);
    assert_int_equal(buffer_word(&out, 1), 42);
    assert_int_equal(buffer_word(&out, 2), 0);
}

static void contiguous_pages_are_mapped_together(void **state)
{
    struct rig *rig = *state;
    struct buffer from = buffer_new(&rig->context, 2048 * PAGE, IN_HOST);
    struct buffer to = buffer_new(&rig->context, from.size, IN_HBM);
    uint64_t maps = rig->maps;

    random_bytes(from.data + from.size - PAGE, PAGE);
    assert_runs(rig, copy_job(to.va, from.va, from.size));
    assert_int_equal(memcmp(to.data, from.data, from.size), 0);
    assert_in_range(rig->maps - maps, 1, 512);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RIG_TEST(every_page_size_translates),
        RIG_TEST(a_fault_names_the_first_byte_out_of_reach),
        RIG_TEST(commands_and_parameters_are_translated_too),
        RIG_TEST(a_read_only_page_in_a_run_is_never_written),
        RIG_TEST(malformed_entries_are_reported),
        RIG_TEST(unreachable_host_memory_is_a_dma_error),
        RIG_TEST(a_flush_ends_the_use_of_old_entries),
        RIG_TEST(a_flush_reaches_a_running_job),
        RIG_TEST(freed_hbm_is_out_of_reach_without_a_flush),
        RIG_TEST(contexts_reach_only_their_own_memory),
        RIG_TEST(a_reused_context_number_inherits_no_translation),
        RIG_TEST(sram_is_private_to_a_stream),
        RIG_TEST(contiguous_pages_are_mapped_together),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
