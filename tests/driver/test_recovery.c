/* SPDX-License-Identifier: MIT */
/* Each injected fault: what the driver does, and what programs see. */
#include <linux/netlink.h>
#include <sys/socket.h>

#include "client.h"

/* An innocent program, with a job on the chip and one queued. */
struct bystander {
    struct client *c;
    struct buffer hbm;
    uint32_t running;
    uint32_t queued;
};

static struct bystander bystander(void)
{
    struct bystander b = { .c = client_new() };

    b.hbm = new_buffer(b.c, PAGE, HBM);
    b.hbm.words[0] = 0xb1;
    b.running = shut_gate(b.c, new_stream(b.c));
    b.queued = submit_store(b.c, b.c->stream, b.hbm.va + 8, 0xb2, b.running);
    return b;
}

/* Its HBM and its queued job survive, whatever became of the running one. */
static void assert_survived(struct bystander *b, int running_error)
{
    open_gate(b->c);
    assert_errno(finish(b->c, b->running), running_error);
    assert_ok(finish(b->c, b->queued));
    assert_int_equal(b->hbm.words[0], 0xb1);
    assert_int_equal(b->hbm.words[1], 0xb2);
    assert_gemm_is_right(b->c);
}

static void hang(const char *fault, int engine_resets, int chip_resets)
{
    int64_t engines = error_count("engine_resets");
    int64_t chips = error_count("chip_resets");
    struct client *c = client_new();
    struct buffer hbm = new_buffer(c, PAGE, HBM);
    uint32_t hung, waiting;

    hbm.words[0] = 0xb1;
    inject("%s,job=1,value=%d", fault, DMA);
    set_budget_ms(300);
    hung = submit_store(c, c->stream, c->data.va, 1, 0);
    waiting = submit_store(c, new_stream(c), hbm.va + 8, 0xb2, hung);
    assert_errno(finish(c, hung), ETIMEDOUT);
    set_budget_ms(PATIENCE / MS);
    assert_int_equal(stream_state(c, c->stream).status,
                     DRM_QNPU_STREAM_TIMED_OUT);
    assert_ok(finish(c, waiting));
    assert_int_equal(c->data.words[0], 0);
    assert_int_equal(hbm.words[0], 0xb1);
    assert_int_equal(hbm.words[1], 0xb2);
    assert_int_equal(error_count("engine_resets") - engines, engine_resets);
    assert_int_equal(error_count("chip_resets") - chips, chip_resets);
}

SLOW_TEST(a_hang_is_ended_by_stopping_its_stream)
{
    hang("hang", 0, 0);
}

TEST(a_hung_engine_is_reset)
{
    hang("engine-hang", 1, 0);
}

SLOW_TEST(a_hung_chip_is_reset)
{
    hang("chip-hang", 1, 1);
}

SLOW_TEST(an_engine_reset_spares_a_job_that_is_running)
{
    int64_t resets = error_count("engine_resets");
    struct client *c = client_new();
    struct bystander b = bystander();
    uint64_t fired = times_fired(fault_list(), "engine-hang");
    uint32_t fence;

    inject("engine-hang,job=1,value=%d", DMA);
    fence = submit_store(c, c->stream, c->data.va, 1, 0);
    assert_eventually(times_fired(fault_list(), "engine-hang") > fired);
    assert_ok(stream_destroy(c->fd, c->stream));
    assert_errno(finish(c, fence), ECANCELED);
    assert_eventually(error_count("engine_resets") == resets + 1);
    assert_survived(&b, 0);
}

TEST(a_chip_reset_loses_only_work_that_had_begun)
{
    struct bystander b = bystander();
    struct client *c = client_new();
    struct user_stream user;

    assert_ok(user_stream_create(c->fd, DRM_QNPU_PRIORITY_NORMAL, &user));
    reset_chip();
    assert_survived(&b, ECONNRESET);
    assert_gemm_is_right(c);
    assert_int_equal(stream_state(c, user.handle).status,
                     DRM_QNPU_STREAM_RESET);
    assert_int_equal(user.ring->state, QNPU_STREAM_STOPPED);
}

TEST(a_job_whose_interrupt_is_lost_still_ends)
{
    int64_t lost = error_count("lost_interrupts");
    struct client *c = client_new();
    uint32_t fence = shut_gate(c, c->stream);

    inject("lost-irq");
    open_gate(c);
    assert_ok(finish(c, fence));
    assert_eventually(error_count("lost_interrupts") > lost);
}

SLOW_TEST(spurious_interrupts_end_no_job)
{
    struct bystander b = bystander();

    inject("spurious-irq");
    assert_true(is_pending(b.c, b.running));
    assert_survived(&b, 0);
}

SLOW_TEST(a_corrected_hbm_error_is_only_counted)
{
    int64_t corrected = error_count("ecc_corrected");
    struct bystander b = bystander();

    inject("ecc-corrected");
    assert_eventually(error_count("ecc_corrected") == corrected + 1);
    assert_survived(&b, 0);
    assert_int_equal(memory_info(b.c->fd).hbm_retired, 0);
}

SLOW_TEST(an_uncorrectable_hbm_error_fails_its_job_and_retires_the_page)
{
    struct bystander b = bystander();
    struct client *c = client_new();
    struct buffer bad = new_buffer(c, PAGE, HBM);

    disturb();
    inject("ecc-uncorrected,job=1");
    assert_errno(run_copy(c, c->data.va, bad.va, PAGE), EIO);
    assert_ended(c, DRM_QNPU_STREAM_FAULTED, QNPU_ERROR_ECC);
    assert_eventually(error_count("ecc_uncorrected") > 0);
    munmap((void *)bad.words, PAGE);
    assert_ok(vm_unmap(c->fd, bad.va, PAGE));
    assert_ok(bo_close(c->fd, bad.handle));
    assert_eventually(memory_info(c->fd).hbm_retired == PAGE);
    assert_int_equal(error_count("retired_pages"), 1);

    /* The page is still bad, and these would be the first to get it. */
    for (int i = 0; i < 8; i++) {
        assert_int_equal(chip_reads(c, new_buffer(c, PAGE, HBM).va), 0);
    }
    assert_survived(&b, 0);
}

SLOW_TEST(a_bit_flip_is_silent)
{
    struct client *c = client_new();

    inject("bit-flip,job=1,value=3");
    assert_ok(run_copy(c, c->data.va, c->data.va + PAGE, 64));
    assert_int_equal(c->data.words[0], 1 << 3);
    assert_filled(c->data.words + 1, 0, PAGE);
    assert_gemm_is_right(c);
}

static void assert_fault_fails_job(const char *fault, uint32_t error_class)
{
    struct bystander b = bystander();
    struct client *c = client_new();

    inject("%s,job=2", fault);
    assert_ok(run_fill(c, c->data.va, 1, 64));
    assert_errno(run_fill(c, c->data.va, 2, 64), EIO);
    assert_int_equal(stream_state(c, c->stream).completed, 1);
    assert_ended(c, DRM_QNPU_STREAM_FAULTED, error_class);
    assert_survived(&b, 0);
}

SLOW_TEST(an_mmu_fault_ends_one_stream)
{
    assert_fault_fails_job("mmu-fault", QNPU_ERROR_UNMAPPED);
}

SLOW_TEST(a_dma_error_ends_one_stream)
{
    assert_fault_fails_job("dma-error", QNPU_ERROR_DMA);
}

TEST(corrupt_completion_data_is_rejected)
{
    int64_t bad = error_count("bad_completions");

    assert_fault_fails_job("corrupt-completion", QNPU_ERROR_NONE);
    assert_int_equal(error_count("bad_completions"), bad + 1);
}

SLOW_TEST(no_kind_of_corrupt_completion_signals_a_job_that_did_not_run)
{
    struct client *c = client_new();

    inject("corrupt-completion,rate=1,seed=5");
    for (uint64_t i = 1; i <= 12; i++) {
        uint32_t stream = new_stream(c), gate = shut_gate(c, stream), fence;
        struct packets spin = { 0 };

        emit_spin(&spin);
        fence = submit(c, stream, DMA, &spin, 0);
        open_gate(c);
        /*
         * The next job rewrites the header, perhaps before the driver reads it.
         */
        assert_either(finish(c, gate), EIO, 0);
        assert_in_range(stream_state(c, stream).completed, 0, 1);
        assert_ok(stream_destroy(c->fd, stream));
        assert_either(finish(c, fence), EIO, ECANCELED);
    }
}

SLOW_TEST(overheating_raises_the_alarm_and_work_goes_on)
{
    int64_t throttles = error_count("throttles");
    struct client *c = client_new();

    inject("overheat,value=111");
    assert_eventually(error_count("throttles") == throttles + 1);
    assert_int_equal(read_number(SYSFS "hwmon/*/temp1_input"), 111000);
    assert_int_equal(read_number(SYSFS "hwmon/*/temp1_max_alarm"), 1);
    assert_gemm_is_right(c);
    clear_fault("overheat");
    assert_eventually(!read_number(SYSFS "hwmon/*/temp1_max_alarm"));
}

SLOW_TEST(a_slow_chip_is_not_taken_for_a_dead_one)
{
    int64_t resets = error_count("chip_resets");
    struct bystander b = bystander();

    inject("slow");
    assert_device_works();
    assert_survived(&b, 0);
    assert_int_equal(error_count("chip_resets"), resets);
}

SLOW_TEST(dead_firmware_is_noticed_by_its_heartbeat)
{
    int64_t failures = error_count("firmware_failures");
    struct bystander b = bystander();

    inject("dead-firmware");
    assert_errno(finish(b.c, b.running), ECONNRESET);
    assert_int_equal(error_count("firmware_failures"), failures + 1);
    assert_survived(&b, ECONNRESET);
}

SLOW_TEST(an_unmap_that_dead_firmware_ignores_still_takes_effect)
{
    struct client *c = client_new();
    struct buffer b = new_buffer(c, PAGE, HOST);

    assert_ok(run_store(c, b.va, 1));
    inject("dead-firmware");
    assert_ok(vm_unmap(c->fd, b.va, PAGE));
    assert_errno(run_store(c, b.va, 2), EIO);
    assert_int_equal(b.words[0], 1);
    assert_device_works();
}

static int listen_for_uevents(void)
{
    struct sockaddr_nl kernel = { .nl_family = AF_NETLINK, .nl_groups = 1 };
    int fd = socket(AF_NETLINK, SOCK_DGRAM, NETLINK_KOBJECT_UEVENT);

    assert_int_equal(bind(fd, (struct sockaddr *)&kernel, sizeof(kernel)), 0);
    return fd;
}

static bool heard(int uevents, const char *variable)
{
    const char *address = pci_address(options.device);
    char event[2048];
    ssize_t size = recv(uevents, event, sizeof(event), MSG_DONTWAIT);

    return size > 0 && memmem(event, size, variable, strlen(variable)) &&
           memmem(event, size, address, strlen(address));
}

static void wedge(const char *fault)
{
    int uevents = listen_for_uevents();
    struct bystander b = bystander();
    uint32_t handle;

    inject("%s", fault);
    try_write(DEBUGFS "reset", "1");
    assert_eventually(heard(uevents, "WEDGED=rebind"));
    assert_true(reads(SYSFS "state", "wedged"));
    assert_either(finish(b.c, b.running), ENODEV, ECONNRESET);
    assert_either(finish(b.c, b.queued), ENODEV, ECANCELED);
    assert_int_equal(stream_state(b.c, b.c->stream).status,
                     DRM_QNPU_STREAM_LOST);
    assert_errno(stream_create(b.c->fd, &handle), EIO);
    assert_errno(bo_create(b.c->fd, PAGE, HBM, &handle), EIO);
}

SLOW_TEST(a_failed_reset_wedges_the_device_until_it_is_rebound)
{
    wedge("failed-reset");
    unbind_driver();
    bind_driver();
    assert_device_works();
}

SLOW_TEST(the_state_is_resetting_during_a_pci_reset)
{
    volatile bool *seen = shared_memory(sizeof(*seen));
    pid_t resetter;

    IN_CHILD(resetter) {
        while (!*seen) {
            reset_function();
        }
    }
    assert_eventually(reads(SYSFS "state", "resetting"));
    *seen = true;
    join(resetter);
    assert_true(reads(SYSFS "state", "running"));
}

SLOW_TEST(a_failed_boot_wedges_the_device_until_a_bus_reset)
{
    wedge("failed-boot");
    reset_function();
    assert_true(reads(SYSFS "state", "running"));
    assert_device_works();
}

SLOW_TEST(a_failed_boot_fails_the_probe_and_the_next_probe_works)
{
    unbind_driver();
    inject("failed-boot");
    assert_int_not_equal(try_bind_driver(), 0);
    assert_false(exists(SYSFS "accel/accel*"));
    bind_driver();
    assert_device_works();
}

SLOW_TEST(a_probe_gets_past_a_failed_reset)
{
    unbind_driver();
    inject("failed-reset");
    bind_driver();
    assert_device_works();
}

SLOW_TEST(a_correctable_pcie_error_harms_nothing)
{
    char *counts = strdup(read_text(SYSFS "aer_dev_correctable"));
    struct bystander b = bystander();

    inject("pcie-correctable");
    assert_eventually(strcmp(read_text(SYSFS "aer_dev_correctable"), counts) !=
                      0);
    free(counts);
    assert_survived(&b, 0);
}

SLOW_TEST(a_nonfatal_pcie_error_loses_nothing)
{
    int64_t errors = error_count("pcie_errors");
    struct bystander b = bystander();

    inject("pcie-nonfatal");
    assert_eventually(error_count("pcie_errors") == errors + 1);
    assert_survived(&b, 0);
}

/* HBM is scrubbed, and a job must not take the zeros for its data. */
static void assert_hbm_was_lost(struct bystander *b, int64_t losses)
{
    uint64_t offset;

    assert_errno(finish(b->c, b->running), ECONNRESET);
    assert_either(finish(b->c, b->queued), ECONNRESET, ECANCELED);
    assert_eventually(error_count("hbm_losses") == losses + 1);
    assert_int_equal(stream_state(b->c, b->c->stream).status,
                     DRM_QNPU_STREAM_RESET);
    b->c->stream = new_stream(b->c);
    assert_gemm_is_right(b->c);
    assert_errno(run_copy(b->c, b->c->data.va, b->hbm.va, 8), EIO);
    assert_errno(bo_offset(b->c->fd, b->hbm.handle, &offset), ESTALE);
}

SLOW_TEST(a_fatal_pcie_error_loses_hbm_and_the_device_comes_back)
{
    int64_t losses = error_count("hbm_losses");
    struct bystander b = bystander();

    inject("pcie-fatal");
    assert_hbm_was_lost(&b, losses);
}

SLOW_TEST(a_function_level_reset_does_the_same)
{
    int64_t losses = error_count("hbm_losses");
    struct bystander b = bystander();

    reset_function();
    assert_hbm_was_lost(&b, losses);
}

static int share_with(struct client *peer, struct client *c, struct buffer b,
                      uint32_t *handle)
{
    int dmabuf;

    assert_ok(bo_export(c->fd, b.handle, DRM_RDWR, &dmabuf));
    return bo_import(peer->fd, dmabuf, handle);
}

/* The read must fail one way or another. Replaces the stream that it ends. */
static bool read_finds_no_mapping(struct client *c, uint64_t va)
{
    uint32_t error_class;

    assert_errno(run_copy(c, c->data.va, va, 8), EIO);
    error_class = stream_state(c, c->stream).error.error_class;
    assert_true(error_class == QNPU_ERROR_UNMAPPED ||
                error_class == QNPU_ERROR_DMA);
    assert_ended(c, DRM_QNPU_STREAM_FAULTED, error_class);
    return error_class == QNPU_ERROR_UNMAPPED;
}

SLOW_TEST(another_chip_faults_on_hbm_that_was_lost)
{
    struct client *c = client_new(), *peer = client_on(other_device());
    struct buffer early = new_buffer(c, PAGE, HBM), fresh;
    struct buffer late = new_buffer(c, PAGE, HBM);
    uint32_t handle;
    uint64_t va;

    early.words[0] = 0xb1;
    assert_ok(share_with(peer, c, early, &handle));
    va = bind_bo(peer, handle, PAGE, 0);
    assert_int_equal(chip_reads(peer, va), 0xb1);

    reset_function();
    /* The bus refuses the read until the driver has taken the mapping away. */
    assert_eventually(read_finds_no_mapping(peer, va));
    assert_errno(share_with(peer, c, late, &handle), ESTALE);

    fresh = new_buffer(c, PAGE, HBM);
    fresh.words[0] = 0xb2;
    assert_ok(share_with(peer, c, fresh, &handle));
    assert_int_equal(chip_reads(peer, bind_bo(peer, handle, PAGE, 0)), 0xb2);
}

SLOW_TEST(faulting_resetting_and_reopening_in_a_loop_leaks_nothing)
{
    int fd = open_device();
    uint64_t available = memory_info(fd).hbm_available;

    for (int i = 0; i < 10; i++) {
        struct client *c = client_new();

        bind_bo(c, new_bo(c->fd, MIB, HBM), MIB, 0);
        start_spin(c, new_stream_with(c, DRM_QNPU_PRIORITY_NORMAL, MIB));
        assert_errno(run_store(c, FREE_VA, 1), EIO);
        reset_chip();
        client_free(c);
    }
    assert_eventually(memory_info(fd).hbm_available == available);
}
