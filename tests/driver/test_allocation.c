/* SPDX-License-Identifier: MIT */
/* Each allocation fails in turn. The debug kernel reports what leaks. */
#include <inttypes.h>
#include <stdio.h>

#include "client.h"

#define FAILSLAB "/sys/kernel/debug/failslab/"
#define FAIL_PAGE "/sys/kernel/debug/fail_page_alloc/"

static int fail_nth_fd;

static void allow_failures(void)
{
    write_text(FAILSLAB "ignore-gfp-wait", "N");
    write_text(FAILSLAB "verbose", "0");
    write_text(FAIL_PAGE "ignore-gfp-wait", "N");
    write_text(FAIL_PAGE "ignore-gfp-highmem", "N");
    write_text(FAIL_PAGE "min-order", "0");
    write_text(FAIL_PAGE "verbose", "0");
    write_text("/sys/kernel/debug/fail_usercopy/verbose", "0");
    fail_nth_fd = open("/proc/thread-self/fail-nth", O_RDWR);
    assert_true(fail_nth_fd >= 0);
}

static void write_address(const char *filter, const char *edge, uint64_t value)
{
    char path[96], text[32];

    snprintf(text, sizeof(text), "%#" PRIx64, value);
    snprintf(path, sizeof(path), FAILSLAB "%s-%s", filter, edge);
    write_text(path, text);
    snprintf(path, sizeof(path), FAIL_PAGE "%s-%s", filter, edge);
    write_text(path, text);
}

/*
 * Sets the "require" or the "reject" filter to the allocations that are made
 * under a function of the kernel. NULL turns the filter off.
 */
static void set_filter(const char *filter, const char *function)
{
    FILE *symbols = fopen("/proc/kallsyms", "re");
    uint64_t start = 0, end = strcmp(filter, "reject") == 0 ? 0 : UINT64_MAX;
    char line[512], name[128];

    assert_non_null(symbols);
    while (function && !start && fgets(line, sizeof(line), symbols)) {
        if (sscanf(line, "%*s %*c %127s", name) == 1 &&
            strcmp(name, function) == 0) {
            start = strtoull(line, NULL, 16);
            end = UINT64_MAX;
        }
    }
    assert_true(start || !function);
    /*
     * The function ends at the next higher symbol. A module's symbols are not
     * sorted, so search them all.
     */
    rewind(symbols);
    while (function && fgets(line, sizeof(line), symbols)) {
        uint64_t address = strtoull(line, NULL, 16);

        if (address > start && address < end) {
            end = address;
        }
    }
    fclose(symbols);
    write_address(filter, "start", start);
    write_address(filter, "end", end);
}

/* The Nth allocation or user copy of this thread will fail. */
static void arm(int nth)
{
    char text[16];
    int size = snprintf(text, sizeof(text), "%d", nth);

    assert_int_equal(pwrite(fail_nth_fd, text, size, 0), size);
}

/*
 * Returns how many allocations were left before the injected failure. The read
 * may itself fail.
 */
static int disarm(void)
{
    char text[16] = "";
    int left = pread(fail_nth_fd, text, sizeof(text) - 1, 0) > 0
                   ? (int)strtol(text, NULL, 10)
                   : 1;

    while (pwrite(fail_nth_fd, "0", 1, 0) != 1) {
    }
    return left;
}

/* What a step may use. Each try gets its own. */
struct scene {
    struct client *c;
    struct buffer hbm;
    uint32_t done;
    uint32_t timeline;
    /* Only for submit_behind_a_fence(). */
    uint32_t pending;
    int foreign;
};

static int open_and_create_first_stream(struct scene *s)
{
    int fd = try_open(options.device), error;
    uint32_t stream;

    if (fd < 0) {
        return ENOMEM;
    }
    error = stream_create(fd, &stream);
    close(fd);
    return error;
}

static int ask(struct scene *s)
{
    uint64_t room[QNPU_COUNTER_SLOTS];
    int error = 0;

    for (int type = 0; !error && type <= DRM_QNPU_QUERY_MEMORY; type++) {
        error = query(s->c->fd, type, room, sizeof(room));
    }
    if (!error) {
        error =
            CALL(s->c->fd, STREAM_STATE, stream_state, .handle = s->c->stream,
                 .counters = ARRAY_OF(room, QNPU_COUNTER_END));
    }
    return error ? error : stream_wait(s->c->fd, s->c->stream, 1, PATIENCE);
}

static int create_and_map(struct scene *s, uint32_t flags)
{
    uint32_t handle;
    void *map;
    int error = bo_create(s->c->fd, 2 * PAGE, flags, &handle);

    error = error ? error : bo_mmap(s->c->fd, handle, PAGE, READ_WRITE, &map);
    if (!error) {
        munmap(map, PAGE);
    }
    return error;
}

static int create_hbm(struct scene *s)
{
    return create_and_map(s, HBM);
}

static int create_host(struct scene *s)
{
    return create_and_map(s, HOST);
}

static int create_userptr(struct scene *s)
{
    static _Alignas(PAGE) char pages[2 * PAGE];
    uint32_t handle;
    int error = bo_userptr(s->c->fd, pages, sizeof(pages), 0, &handle);

    return error ? error : vm_map(s->c->fd, handle, FREE_VA, sizeof(pages), 0);
}

static int bind_and_split(struct scene *s)
{
    struct drm_qnpu_bind_op ops[] = {
        { DRM_QNPU_BIND_MAP, 0, s->hbm.handle, 0, 0, FREE_VA, s->hbm.size },
        { DRM_QNPU_BIND_UNMAP, 0, 0, 0, 0, FREE_VA + PAGE, PAGE },
        { DRM_QNPU_BIND_MAP, 0, s->c->data.handle, 0, 0, FREE_VA + 3 * MIB,
          PAGE },
    };

    return CALL(s->c->fd, VM_BIND, vm_bind, .ops = ARRAY_OF(ops, 3));
}

static int create_user_stream(struct scene *s)
{
    struct user_stream user;
    int error = user_stream_create(s->c->fd, DRM_QNPU_PRIORITY_NORMAL, &user);

    user_stream_unmap(&user);
    return error ? error : stream_destroy(s->c->fd, user.handle);
}

static int submit_with_syncs(struct scene *s)
{
    struct drm_qnpu_commands commands = { DMA, 0, s->c->data.va };
    struct drm_qnpu_sync syncs[] = {
        { s->done, 0, 0 },
        { s->done, DRM_QNPU_SYNC_SIGNAL, 0 },
        { s->timeline, DRM_QNPU_SYNC_SIGNAL, 1 },
    };

    return CALL(s->c->fd, SUBMIT, submit, .stream = s->c->stream,
                .commands = ARRAY_OF(&commands, 1),
                .syncs = ARRAY_OF(syncs, 3));
}

/* This job goes through the scheduler. */
static int submit_behind_a_fence(struct scene *s)
{
    struct drm_qnpu_sync syncs[] = {
        { s->pending, 0, 0 },
        { s->timeline, DRM_QNPU_SYNC_SIGNAL, 1 },
    };

    return CALL(s->c->fd, SUBMIT, submit, .stream = s->c->stream,
                .syncs = ARRAY_OF(syncs, 2));
}

static int export_both_ways(struct scene *s)
{
    int error = 0, dmabuf;
    uint32_t handle;

    for (int writable = 0; !error && writable <= 1; writable++) {
        error = bo_export(s->c->fd, s->hbm.handle, writable ? DRM_RDWR : 0,
                          &dmabuf);
        if (!error) {
            error = bo_import(s->c->fd, dmabuf, &handle);
            close(dmabuf);
        }
    }
    return error;
}

static int import_from_a_peer(struct scene *s)
{
    uint32_t handle;
    int error = bo_import(s->c->fd, s->foreign, &handle);

    return error ? error : vm_map(s->c->fd, handle, FREE_VA, PAGE, 0);
}

static void fail_each_allocation_of(int (*step)(struct scene *s))
{
    int peer = try_open(other_device()), nth = 0, failures = 0;
    struct scene s;
    bool fired;

    assert_ok(bo_export(peer, new_bo(peer, PAGE, HBM), DRM_RDWR, &s.foreign));
    allow_failures();
    do {
        int error;

        allow_ns(10 * SECOND);
        s.c = client_new();
        s.hbm = new_buffer(s.c, 4 * MIB, HBM);
        s.done = submit_commands(s.c, s.c->stream, NULL, 0, 0);
        s.timeline = new_syncobj(s.c);
        if (step == submit_behind_a_fence) {
            s.pending = shut_gate(s.c, new_stream(s.c));
        }
        arm(++nth);
        error = step(&s);
        fired = !disarm();
        if (error) {
            assert_either(error, ENOMEM, EFAULT);
            failures++;
        }
        /* A step that ran out of memory must succeed when it is retried. */
        assert_ok(error ? step(&s) : 0);
        open_gate(s.c);
        assert_ok(run_store(s.c, s.hbm.va, nth));
        munmap((void *)s.hbm.words, s.hbm.size);
        client_free(s.c);
    } while (fired);
    assert_true(failures > 0);
    printf("# %d points of failure, %d seen by the caller\n", nth - 1,
           failures);
}

#define SWEEP(name, step)              \
    TEST_IN(TIER_DEBUG_KERNEL, name)   \
    {                                  \
        fail_each_allocation_of(step); \
    }

SWEEP(open_and_a_first_stream_leak_nothing, open_and_create_first_stream)
SWEEP(queries_leak_nothing, ask)
SWEEP(hbm_buffers_leak_nothing, create_hbm)
SWEEP(host_buffers_leak_nothing, create_host)
SWEEP(user_memory_leaks_nothing, create_userptr)
SWEEP(binding_leaks_nothing, bind_and_split)
SWEEP(user_mode_streams_leak_nothing, create_user_stream)
SWEEP(submitting_leaks_nothing, submit_with_syncs)
SWEEP(a_job_that_must_wait_leaks_nothing, submit_behind_a_fence)
SWEEP(exporting_leaks_nothing, export_both_ways)
SWEEP(importing_leaks_nothing, import_from_a_peer)

/* Leaves the device unbound, and returns what disarm() does. */
static int probe_with_failure(int nth, int *failures)
{
    const char *address = pci_address(options.device);
    int bind = open("/sys/bus/pci/drivers/qnpu/bind", O_WRONLY), left;

    assert_true(bind >= 0);
    allow_ns(10 * SECOND);
    arm(nth);
    *failures += pwrite(bind, address, strlen(address), 0) < 0;
    left = disarm();
    close(bind);
    if (exists(SYSFS "driver")) {
        unbind_driver();
    }
    return left;
}

static void sweep_probe(const char *within, const char *except, int first)
{
    int nth = first, failures = 0;

    set_filter("require", within);
    set_filter("reject", except);
    while (!probe_with_failure(nth, &failures)) {
        nth++;
    }
    assert_true(failures > 0);
    printf("# %d points of failure in %s, %d failed the probe\n", nth - first,
           within, failures);
}

/*
 * Two functions of the kernel's core do not survive a failure of their own:
 * drm_sysfs_minor_alloc()'s ERR_PTR is passed to put_device(), and the files
 * that register_irq_proc() could not make are removed with a warning. The
 * kernel can exclude only one function at a time, so the sweep has two parts.
 */
TEST_IN(TIER_DEBUG_KERNEL, probing_leaks_nothing)
{
    const char *first_call = "__devm_drm_dev_alloc";
    const int never = 1000000;
    int in_first_call, failures = 0;

    allow_failures();
    unbind_driver();
    set_filter("require", first_call);
    in_first_call = never - probe_with_failure(never, &failures);
    assert_int_equal(failures, 0);

    sweep_probe(first_call, "drm_sysfs_minor_alloc", 1);
    sweep_probe("qnpu_pci_probe", "register_irq_proc", in_first_call);
    set_filter("require", NULL);
    set_filter("reject", NULL);
    bind_driver();
    assert_device_works();
}
