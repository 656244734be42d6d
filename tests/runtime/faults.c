/* SPDX-License-Identifier: MIT */
/*
 * What a program sees of each injected fault: a clear error or a right result,
 * and never a hang. In a guest this breaks device 1 and binds it again, so it
 * has a boot of its own.
 */
#include <glob.h>
#include <limits.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "../support/faults.h"
#include "jobs.h"
#include "qnpu/stream.h"

#define BUDGET_MS "300"
#define LONG_BUDGET_MS "100000"
#define BUDGET_FILE "/sys/module/qnpu/parameters/job_budget_ms"
#define SIZE (64 * KIB)

/* Devices may be opened only once the fault is known. */
struct rig {
    struct fixture f;
    struct accel_buffer *src, *dst;
    /* A second open of the device, which is idle when the fault fires. */
    struct fixture bystander;
    char pci_address[32];
    /* The faults that have not been seen to fire, and their counts before. */
    const char *faults[2];
    uint64_t fired[2];
    char name[64];
};

static uint8_t sent[SIZE];

static void write_file(const char *path, const char *text)
{
    FILE *file = fopen(path, "w");

    assert_non_null(file);
    fputs(text, file);
    assert_int_equal(fclose(file), 0);
}

/* A device that is bound again while it is open comes back as a new node. */
static void find_pci_address(struct rig *rig)
{
    char link[PATH_MAX] = "";
    glob_t nodes;

    assert_int_equal(glob("/sys/class/accel/*/device", 0, NULL, &nodes), 0);
    assert_int_equal(nodes.gl_pathc, 2);
    assert_true(readlink(nodes.gl_pathv[1], link, sizeof(link) - 1) > 0);
    snprintf(rig->pci_address, sizeof(rig->pci_address), "%s", basename(link));
    globfree(&nodes);
}

static void new_operands(struct rig *rig)
{
    accel_buffer_destroy(rig->src);
    accel_buffer_destroy(rig->dst);
    rig->src = new_buffer_of(rig->f.device, sent, SIZE);
    rig->dst = new_buffer(rig->f.device, SIZE);
}

static const char *trigger_for(const char *fault)
{
    return strstr(fault, ",rate=") ? "" : ",job=1";
}

/* Opens device 1, with @fault and @second, if any, armed for the first job. */
static struct rig *start_with_budget(void **state, const char *budget_ms,
                                     const char *fault, const char *second)
{
    struct rig *rig = *state;
    const char **faults = rig->faults;
    char text[256];

    faults[0] = fault;
    faults[1] = second;
    snprintf(rig->name, sizeof(rig->name), "%s+%s", fault ? fault : "",
             second ? second : "");
    snprintf(text, sizeof(text), "job-budget-ms=%s", budget_ms);
    for (size_t i = 0; i < COUNT(rig->faults) && faults[i]; i++) {
        snprintf(text + strlen(text), sizeof(text) - strlen(text),
                 ",inject=%s%s", faults[i], trigger_for(faults[i]));
    }
    configure_sim(text);
    rig->f.device = open_device(1);
    rig->f.stream = new_stream(rig->f.device, rig->f.variant.stream_flags);
    rig->bystander.device = open_device(1);
    rig->bystander.stream =
        new_stream(rig->bystander.device, rig->f.variant.stream_flags);
    random_bytes(sent, SIZE);
    new_operands(rig);
    if (backend_is_sim()) {
        return rig;
    }

    write_file(BUDGET_FILE, budget_ms);
    find_pci_address(rig);
    for (size_t i = 0; i < COUNT(rig->faults) && faults[i]; i++) {
        rig->fired[i] = times_fired(rig->f.device, faults[i]);
        snprintf(text, sizeof(text), "%s%s", faults[i], trigger_for(faults[i]));
        ASK_VM(1, "inject", text);
    }
    return rig;
}

static struct rig *start(void **state, const char *fault, const char *second)
{
    return start_with_budget(state, BUDGET_MS, fault, second);
}

static bool has_fired(const struct rig *rig, size_t i)
{
    return times_fired(rig->f.device, rig->faults[i]) > rig->fired[i];
}

/* Returns a fault that has not fired, or "". Each is checked only once. */
static const char *find_unfired(struct rig *rig)
{
    const char *unfired = "";

    for (size_t i = 0; i < COUNT(rig->faults) && rig->faults[i]; i++) {
        unfired = has_fired(rig, i) ? unfired : rig->faults[i];
    }
    rig->faults[0] = NULL;
    return unfired;
}

#define assert_fired(rig) assert_string_equal(find_unfired(rig), "")

/* It fails the test if a fault has not fired. */
static void close_all(struct rig *rig)
{
    const char *unfired = find_unfired(rig);

    accel_buffer_destroy(rig->src);
    accel_buffer_destroy(rig->dst);
    accel_stream_destroy(rig->f.stream);
    accel_device_close(rig->f.device);
    accel_stream_destroy(rig->bystander.stream);
    accel_device_close(rig->bystander.device);
    rig->src = rig->dst = NULL;
    rig->f = rig->bystander = (struct fixture){ .variant = rig->f.variant };
    assert_string_equal(unfired, "");
}

static int set_up(void **state)
{
    struct rig *rig = calloc(1, sizeof(*rig));

    rig->f = *(struct fixture *)*state;
    *state = rig;
    return 0;
}

static int tear_down(void **state)
{
    if (!backend_is_sim()) {
        ASK_VM(1, "inject", "--clear");
    }
    close_all(*state);
    free(*state);
    return 0;
}

/* test_runtime_slow.py compares these lines between the backends. */
static void log_error(const struct rig *rig, enum accel_status status)
{
    struct accel_fault fault = stream_fault(rig->f.stream);

    printf(
        "# error %s %s: status %d, kind %d, class %u, engine %u, opcode %u\n",
        rig->f.variant.name, rig->name, status, fault.kind, fault.error_class,
        fault.engine, fault.opcode);
}

static enum accel_status copy(struct rig *rig, uint64_t timeout_ns)
{
    enum accel_status status =
        accel_stream_copy(rig->f.stream, rig->dst, 0, rig->src, 0, SIZE);

    if (status == ACCEL_OK) {
        status = accel_stream_synchronize(rig->f.stream, timeout_ns);
    }
    if (status != ACCEL_OK && status != ACCEL_ERROR_TIMEOUT) {
        log_error(rig, status);
    }
    return status;
}

static unsigned wrong_bits(struct rig *rig)
{
    static uint8_t seen[SIZE];
    unsigned wrong = 0;

    assert_ok(accel_buffer_read(rig->dst, 0, seen, SIZE));
    for (size_t i = 0; i < SIZE; i++) {
        wrong += seen[i] == sent[i] ? 0 : __builtin_popcount(seen[i] ^ sent[i]);
    }
    return wrong;
}

static void assert_all_is_well(struct rig *rig)
{
    new_operands(rig);
    assert_ok(copy(rig, PATIENCE));
    assert_int_equal(wrong_bits(rig), 0);
    assert_stream_works(rig->bystander.device, rig->bystander.stream);
}

static bool in_user_mode(const struct rig *rig)
{
    return rig->f.variant.stream_flags & ACCEL_STREAM_USER_MODE;
}

static void survive_unnoticed(void **state, const char *fault,
                              const char *second)
{
    struct rig *rig = start(state, fault, second);

    assert_ok(copy(rig, PATIENCE));
    assert_int_equal(wrong_bits(rig), 0);
    assert_fired(rig);
    assert_all_is_well(rig);
    assert_int_equal(stream_fault(rig->f.stream).kind, ACCEL_FAULT_NONE);
}

/* Run no job here, since it would raise an interrupt of its own. */
static void *release_soon(void *flag)
{
    usleep(50000);
    __atomic_store_n((uint8_t *)flag, 0, __ATOMIC_RELEASE);
    return NULL;
}

static void a_lost_interrupt_only_delays_the_wait(void **state)
{
    struct rig *rig = *state;

    /* A user-mode stream has interrupts only while a thread sleeps on it. */
    rig->f.variant.stream_flags &= ~ACCEL_STREAM_POLL;
    start_with_budget(state, LONG_BUDGET_MS, "lost-irq", NULL);
    for (int round = 0; round < 100 && !has_fired(rig, 0); round++) {
        struct hold hold = hold_stream(rig->f.device, rig->f.stream);
        pthread_t releaser;
        void *flag;

        assert_ok(accel_buffer_map(hold.flag, &flag));
        assert_int_equal(pthread_create(&releaser, NULL, release_soon, flag),
                         0);
        assert_ok(accel_stream_synchronize(rig->f.stream, PATIENCE));
        assert_int_equal(pthread_join(releaser, NULL), 0);
        hold_free(&hold);
    }
    assert_fired(rig);
    assert_all_is_well(rig);
}

static void a_corrected_error_and_a_spurious_interrupt_go_unseen(void **state)
{
    survive_unnoticed(state, "ecc-corrected", "spurious-irq");
}

static void a_hot_and_slow_chip_gives_right_results(void **state)
{
    survive_unnoticed(state, "overheat", "slow");
}

static void a_flipped_bit_is_silent(void **state)
{
    struct rig *rig = start(state, "bit-flip", NULL);

    assert_ok(copy(rig, PATIENCE));
    assert_int_equal(wrong_bits(rig), 1);
    assert_all_is_well(rig);
}

static struct rig *fail_one_job(void **state, const char *fault,
                                enum qnpu_error_class class, const char *text)
{
    struct rig *rig = start(state, fault, NULL);

    assert_fails(copy(rig, PATIENCE), ACCEL_ERROR_JOB_FAILED, text);
    assert_int_equal(stream_fault(rig->f.stream).kind, ACCEL_FAULT_ERROR);
    assert_int_equal(stream_fault(rig->f.stream).error_class, class);
    return rig;
}

static void an_mmu_fault_fails_one_job(void **state)
{
    assert_all_is_well(fail_one_job(state, "mmu-fault", QNPU_ERROR_UNMAPPED,
                                    "in \"accel_stream_copy\"; engine DMA0"));
}

static void a_dma_error_fails_one_job(void **state)
{
    assert_all_is_well(fail_one_job(state, "dma-error", QNPU_ERROR_DMA,
                                    "host memory access failed"));
}

static void a_corrupt_completion_is_rejected(void **state)
{
    struct rig *rig = start(state, "corrupt-completion", NULL);
    enum accel_status status = copy(rig, PATIENCE);

    /* If the driver stops the stream first, the ring is valid again. */
    if (status == ACCEL_OK && in_user_mode(rig)) {
        assert_int_equal(wrong_bits(rig), 0);
    } else {
        assert_fails(status, ACCEL_ERROR_JOB_FAILED, "no valid record");
    }
    assert_all_is_well(rig);
}

static void a_bad_page_fails_its_buffer_and_is_not_used_again(void **state)
{
    struct rig *rig = fail_one_job(state, "ecc-uncorrected", QNPU_ERROR_ECC,
                                   "uncorrectable HBM error");

    assert_fails(copy(rig, PATIENCE), ACCEL_ERROR_JOB_FAILED,
                 "uncorrectable HBM error");
    for (int i = 0; i < 3; i++) {
        assert_all_is_well(rig);
    }
}

/* A user-mode stream has no budget: the program decides when to give up. */
static void end_hang(struct rig *rig)
{
    if (in_user_mode(rig)) {
        assert_fails(copy(rig, 30 * MS), ACCEL_ERROR_TIMEOUT, NULL);
        while (stream_counter(rig->f.stream, "dma0_ns") == 0) {
            usleep(1000);
        }
        accel_stream_destroy(rig->f.stream);
        rig->f.stream = NULL;
    } else {
        assert_fails(copy(rig, PATIENCE), ACCEL_ERROR_JOB_FAILED,
                     "hung or used up its budget of " BUDGET_MS " ms");
        assert_int_equal(stream_fault(rig->f.stream).kind, ACCEL_FAULT_HANG);
    }
}

static void survive_hang(void **state, const char *fault)
{
    struct rig *rig = start(state, fault, NULL);

    end_hang(rig);
    if (!rig->f.stream) {
        rig->f.stream = new_stream(rig->f.device, rig->f.variant.stream_flags);
    }
    assert_ok(copy(rig, PATIENCE));
    assert_int_equal(wrong_bits(rig), 0);
    assert_all_is_well(rig);
}

static void a_hung_job_is_stopped(void **state)
{
    survive_hang(state, "hang");
}

static void a_hung_engine_is_reset(void **state)
{
    survive_hang(state, "engine-hang");
}

static void a_hung_chip_is_reset_and_keeps_its_memory(void **state)
{
    survive_hang(state, "chip-hang");
}

static void an_engine_reset_ends_every_job_that_is_stuck_there(void **state)
{
    struct rig *rig = start(state, "engine-hang,rate=1", NULL);
    struct accel_stream *unlimited =
        new_stream(rig->f.device, ACCEL_STREAM_USER_MODE);

    assert_ok(accel_stream_copy(unlimited, rig->dst, 0, rig->src, 0, SIZE));
    while (stream_counter(unlimited, "dma0_ns") == 0) {
        usleep(1000);
    }
    end_hang(rig);
    assert_fails(accel_stream_synchronize(unlimited, PATIENCE),
                 ACCEL_ERROR_JOB_FAILED, "hung");
    assert_int_equal(stream_fault(unlimited).kind, ACCEL_FAULT_HANG);
    accel_stream_destroy(unlimited);
}

static void only_a_job_submitted_by_ioctl_has_a_budget(void **state)
{
    struct rig *rig = start(state, NULL, NULL);
    struct hold hold = hold_stream(rig->f.device, rig->f.stream);

    if (in_user_mode(rig)) {
        while (stream_counter(rig->f.stream, "dma0_ns") < 450 * MS) {
            assert_fails(accel_stream_synchronize(rig->f.stream, 50 * MS),
                         ACCEL_ERROR_TIMEOUT, NULL);
        }
        hold_release(&hold);
        assert_ok(accel_stream_synchronize(rig->f.stream, PATIENCE));
    } else {
        assert_fails(accel_stream_synchronize(rig->f.stream, PATIENCE),
                     ACCEL_ERROR_JOB_FAILED, "in \"hold\"");
        assert_message("long jobs need ACCEL_STREAM_USER_MODE");
    }
    hold_free(&hold);
    assert_all_is_well(rig);
}

static void dead_firmware_is_restarted(void **state)
{
    struct rig *rig = start(state, "dead-firmware", NULL);
    enum accel_status status = copy(rig, PATIENCE);

    /* The engines go on without firmware, so the job may beat the reset. */
    if (status == ACCEL_OK) {
        assert_int_equal(wrong_bits(rig), 0);
    } else {
        assert_fails(status, ACCEL_ERROR_JOB_FAILED, "lost in a reset");
    }
    assert_all_is_well(rig);
}

static void rebind(struct rig *rig)
{
    if (!backend_is_sim()) {
        ASK_VM(1, "inject", "--clear");
        write_file("/sys/bus/pci/drivers/qnpu/unbind", rig->pci_address);
        write_file("/sys/bus/pci/drivers/qnpu/bind", rig->pci_address);
    }
}

static void assert_lost(struct rig *rig)
{
    struct accel_stream *stream = rig->bystander.stream;
    enum accel_status status;
    struct accel_buffer *buffer;

    for (int i = 0; i < 2; i++) {
        status = submit_once(stream, NULL);
        assert_fails(status ? status
                            : accel_stream_synchronize(stream, PATIENCE),
                     ACCEL_ERROR_DEVICE_LOST, "gone or wedged");
    }
    assert_int_equal(stream_fault(stream).kind, ACCEL_FAULT_LOST);
    assert_fails(accel_stream_create(rig->f.device, NULL, &stream),
                 ACCEL_ERROR_DEVICE_LOST, "the device is ");
    assert_fails(
        accel_buffer_create(rig->f.device, ACCEL_MEMORY_HBM, 1, &buffer),
        ACCEL_ERROR_DEVICE_LOST, "the device is ");
}

static void assert_works_when_opened_again(void **state)
{
    close_all(*state);
    assert_all_is_well(start(state, NULL, NULL));
}

static void wedge(void **state, const char *fault)
{
    struct rig *rig = start(state, "chip-hang", fault);

    if (in_user_mode(rig)) {
        end_hang(rig);
    } else {
        assert_fails(copy(rig, PATIENCE), ACCEL_ERROR_DEVICE_LOST, "wedged");
        assert_int_equal(stream_fault(rig->f.stream).kind, ACCEL_FAULT_LOST);
    }
    assert_lost(rig);
    rebind(rig);
    assert_works_when_opened_again(state);
}

static void a_failed_reset_loses_the_device(void **state)
{
    wedge(state, "failed-reset");
}

static void a_failed_boot_after_a_reset_loses_the_device(void **state)
{
    wedge(state, "failed-boot");
}

static void assert_gone(struct rig *rig)
{
    uint8_t byte;

    assert_fails(accel_buffer_read(rig->src, 0, &byte, 1),
                 ACCEL_ERROR_DEVICE_LOST, "the device is gone");
    assert_lost(rig);
}

static void a_device_that_vanishes_under_a_job_ends_the_wait(void **state)
{
    struct rig *rig = start(state, "hang", "all-ones");

    assert_fails(copy(rig, PATIENCE), ACCEL_ERROR_DEVICE_LOST, "gone");
    assert_gone(rig);
    rebind(rig);
    assert_works_when_opened_again(state);
}

static void mild_pcie_errors_lose_nothing(void **state)
{
    survive_unnoticed(state, "pcie-correctable", "pcie-nonfatal");
}

static void wiped_hbm_is_never_taken_for_data(void **state)
{
    struct rig *rig =
        start_with_budget(state, LONG_BUDGET_MS, "hang", "pcie-fatal");
    uint8_t byte;

    assert_fails(copy(rig, PATIENCE), ACCEL_ERROR_JOB_FAILED,
                 "lost in a reset");
    assert_int_equal(stream_fault(rig->f.stream).kind, ACCEL_FAULT_RESET);
    assert_fails(copy(rig, PATIENCE), ACCEL_ERROR_JOB_FAILED, "wiped");
    assert_fails(accel_buffer_read(rig->src, 0, &byte, 1),
                 ACCEL_ERROR_DEVICE_LOST, "wiped");
    assert_all_is_well(rig);
}

static void *synchronize(void *stream)
{
    return (void *)(intptr_t)accel_stream_synchronize(stream, PATIENCE);
}

static pthread_t wait_for_a_hung_job(struct rig *rig)
{
    pthread_t waiter;

    assert_fails(copy(rig, 10 * MS), ACCEL_ERROR_TIMEOUT, NULL);
    while (stream_counter(rig->f.stream, "dma0_ns") == 0) {
        usleep(1000);
    }
    assert_fired(rig);
    assert_int_equal(pthread_create(&waiter, NULL, synchronize, rig->f.stream),
                     0);
    return waiter;
}

static void assert_woken_by_the_loss(struct rig *rig, pthread_t waiter)
{
    void *status;

    assert_int_equal(pthread_join(waiter, &status), 0);
    assert_int_equal((intptr_t)status, ACCEL_ERROR_DEVICE_LOST);
    assert_gone(rig);
}

static void unbinding_the_driver_wakes_a_waiter(void **state)
{
    struct rig *rig = start_with_budget(state, LONG_BUDGET_MS, "hang", NULL);
    pthread_t waiter = wait_for_a_hung_job(rig);

    write_file("/sys/bus/pci/drivers/qnpu/unbind", rig->pci_address);
    assert_woken_by_the_loss(rig, waiter);
    write_file("/sys/bus/pci/drivers/qnpu/bind", rig->pci_address);
    assert_works_when_opened_again(state);
}

static void unplugging_the_device_wakes_a_waiter(void **state)
{
    struct rig *rig = start_with_budget(state, LONG_BUDGET_MS, "hang", NULL);
    pthread_t waiter = wait_for_a_hung_job(rig);

    ASK_VM(1, "unplug");
    assert_woken_by_the_loss(rig, waiter);
    close_all(rig);
    ASK_VM(1, "plug");
    assert_works_when_opened_again(state);
}

int main(int argc, char **argv)
{
#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)
    enum {
        NEED_A_BUS = 4
    };
    static const struct CMUnitTest tests[] = {
        TEST(a_lost_interrupt_only_delays_the_wait),
        TEST(a_corrected_error_and_a_spurious_interrupt_go_unseen),
        TEST(a_hot_and_slow_chip_gives_right_results),
        TEST(a_flipped_bit_is_silent),
        TEST(an_mmu_fault_fails_one_job),
        TEST(a_dma_error_fails_one_job),
        TEST(a_corrupt_completion_is_rejected),
        TEST(a_bad_page_fails_its_buffer_and_is_not_used_again),
        TEST(a_hung_job_is_stopped),
        TEST(a_hung_engine_is_reset),
        TEST(a_hung_chip_is_reset_and_keeps_its_memory),
        TEST(an_engine_reset_ends_every_job_that_is_stuck_there),
        TEST(only_a_job_submitted_by_ioctl_has_a_budget),
        TEST(dead_firmware_is_restarted),
        TEST(a_failed_reset_loses_the_device),
        TEST(a_failed_boot_after_a_reset_loses_the_device),
        TEST(a_device_that_vanishes_under_a_job_ends_the_wait),
        /* The remaining NEED_A_BUS tests need a real PCI bus. */
        TEST(mild_pcie_errors_lose_nothing),
        TEST(wiped_hbm_is_never_taken_for_data),
        TEST(unbinding_the_driver_wakes_a_waiter),
        TEST(unplugging_the_device_wakes_a_waiter),
    };

    return run_device_tests(tests,
                            COUNT(tests) - (backend_is_sim() ? NEED_A_BUS : 0),
                            &every_variant[1], COUNT(every_variant) - 1, argv);
}
