/* SPDX-License-Identifier: MIT */
/* Seeded ioctls that are nearly right, from two threads, for --seconds. */
#include <poll.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>

#include "client.h"

#define THREADS 2
/* Keep few objects of each kind, so that calls often use the same one. */
#define POOL 8
#define CALLS_PER_FILE 1000
#define ARENA_SIZE (16 * PAGE)
/* Bigger buffers would only use up the guest's memory or its time. */
#define BIGGEST (16 * MIB)

/* The threads race on all of this, on purpose. */
struct world {
    struct client *c;
    int peer;
    atomic_uint buffers[POOL];
    atomic_uint streams[POOL];
    atomic_uint syncobjs[POOL];
};

struct fuzzer {
    struct world *world;
    int fd;
    uint64_t seed;
    /* Where the kernel may write: it ends at a page that faults. */
    uint8_t *arena;
    pthread_t thread;
};

static atomic_uint accepted[DRM_QNPU_PORT_STATE + 1];
static atomic_uint refused[DRM_QNPU_PORT_STATE + 1];

#define below(f, limit) random_below(&(f)->seed, limit)
#define slot(f, pool) ((f)->world->pool[below(f, POOL)])

static uint64_t edge(struct fuzzer *f)
{
    uint64_t power = 1ULL << below(f, 64);
    const uint64_t values[] = { 0,      power,        power - 1,
                                -power, power - PAGE, below(f, 16) };

    return values[below(f, ARRAY_SIZE(values))];
}

/* Occasionally corrupts one field, of 32 or of 64 bits. */
static void corrupt_field(struct fuzzer *f, void *data, size_t size)
{
    size_t width = below(f, 2) ? 8 : 4;
    uint64_t value = edge(f);

    if (size && !below(f, 4)) {
        memcpy((char *)data + below(f, size / width) * width, &value, width);
    }
}

/* A corrupted pointer must not point into the fuzzer's own memory. */
static void make_pointer_safe(struct fuzzer *f, __u64 *pointer,
                              uint64_t original)
{
    const uint64_t wild[] = { 0, 8, POINTER(f->arena + ARENA_SIZE - 4), -PAGE,
                              1ULL << 63 };

    if (*pointer != original) {
        *pointer = wild[below(f, ARRAY_SIZE(wild))];
    }
}

static uint64_t some_size(struct fuzzer *f)
{
    return below(f, 8) ? (1 + below(f, 4)) * PAGE
                       : 2 * MIB + below(f, 2) * PAGE;
}

static uint64_t some_va(struct fuzzer *f)
{
    return FREE_VA - 2 * MIB + below(f, 3) * 2 * MIB + below(f, 4) * PAGE;
}

static void limit_size(__u64 *size)
{
    if (*size > BIGGEST && *size < 1ULL << 40) {
        *size = BIGGEST;
    }
}

static bool try(struct fuzzer *f, uint32_t request, void *arg)
{
    static const int expected[] = { EINVAL, ENOENT, EFAULT,    E2BIG,
                                    ENOMEM, EBUSY,  ECANCELED, EACCES,
                                    ETIME,  EPERM,  EEXIST };
    unsigned id = _IOC_NR(request) - DRM_COMMAND_BASE;
    int error = call(f->fd, request, arg);

    if (!error) {
        accepted[id]++;
        return true;
    }
    for (size_t i = 0; i < ARRAY_SIZE(expected); i++) {
        if (error == expected[i]) {
            refused[id]++;
            return false;
        }
    }
    failf("ioctl %u gave %s", id, strerrorname_np(error));
}

static void keep_buffer(struct fuzzer *f, uint32_t handle)
{
    bo_close(f->fd, atomic_exchange(&slot(f, buffers), handle));
}

static void fuzz_query(struct fuzzer *f)
{
    struct drm_qnpu_query arg = { below(f, 4), below(f, 600),
                                  POINTER(f->arena) };

    corrupt_field(f, &arg, sizeof(arg));
    make_pointer_safe(f, &arg.pointer, POINTER(f->arena));
    try(f, DRM_IOCTL_QNPU_QUERY, &arg);
}

static void fuzz_create(struct fuzzer *f)
{
    struct drm_qnpu_bo_create arg = { some_size(f), below(f, 2), 0 };

    corrupt_field(f, &arg, sizeof(arg));
    limit_size(&arg.size);
    if (try(f, DRM_IOCTL_QNPU_BO_CREATE, &arg)) {
        keep_buffer(f, arg.handle);
    }
}

static void fuzz_userptr(struct fuzzer *f)
{
    struct drm_qnpu_bo_userptr arg = { POINTER(f->arena), some_size(f),
                                       below(f, 2) * DRM_QNPU_BO_READ_ONLY, 0 };

    corrupt_field(f, &arg, sizeof(arg));
    make_pointer_safe(f, &arg.pointer, POINTER(f->arena));
    limit_size(&arg.size);
    if (try(f, DRM_IOCTL_QNPU_BO_USERPTR, &arg)) {
        keep_buffer(f, arg.handle);
    }
}

static void touch_mapping(struct fuzzer *f, int fd, uint64_t offset)
{
    size_t size = (1 + below(f, 2)) * PAGE;
    char *map = mmap(NULL, size, READ_WRITE, MAP_SHARED, fd, offset);

    if (map != MAP_FAILED) {
        /*
         * Go through the kernel, so that a bad page gives an error instead of a
         * signal.
         */
        query(f->fd, DRM_QNPU_QUERY_FIGURES, map + size - PAGE, below(f, 256));
        munmap(map, size);
    }
}

static void fuzz_mmap(struct fuzzer *f)
{
    struct drm_qnpu_bo_mmap_offset arg = { .handle = slot(f, buffers) };

    corrupt_field(f, &arg, sizeof(arg));
    if (try(f, DRM_IOCTL_QNPU_BO_MMAP_OFFSET, &arg)) {
        touch_mapping(f, f->fd, arg.offset + !below(f, 8) * PAGE);
    }
}

static void fuzz_share(struct fuzzer *f)
{
    int dmabuf, again;
    uint32_t handle;

    if (bo_export(f->fd, slot(f, buffers), below(f, 2) * DRM_RDWR, &dmabuf)) {
        return;
    }
    touch_mapping(f, dmabuf, below(f, 2) * PAGE);
    if (!bo_import(f->world->peer, dmabuf, &handle)) {
        if (!bo_export(f->world->peer, handle, below(f, 2) * DRM_RDWR,
                       &again)) {
            close(dmabuf);
            dmabuf = again;
        }
        bo_close(f->world->peer, handle);
    }
    if (!bo_import(f->fd, dmabuf, &handle)) {
        keep_buffer(f, handle);
    }
    close(dmabuf);
}

static void fuzz_bind(struct fuzzer *f)
{
    struct drm_qnpu_bind_op ops[3] = { 0 };
    struct drm_qnpu_vm_bind arg = { .ops = ARRAY_OF(ops, 1 + below(f, 3)) };

    for (size_t i = 0; i < ARRAY_SIZE(ops); i++) {
        ops[i].type = !below(f, 3);
        ops[i].va = some_va(f);
        ops[i].size = below(f, 2) ? PAGE : some_size(f);
        if (ops[i].type == DRM_QNPU_BIND_MAP) {
            ops[i].handle = slot(f, buffers);
            ops[i].flags = !below(f, 4);
            ops[i].offset = !below(f, 4) * PAGE;
        }
    }
    corrupt_field(f, ops, sizeof(ops));
    corrupt_field(f, &arg, sizeof(arg));
    make_pointer_safe(f, &arg.ops.pointer, POINTER(ops));
    try(f, DRM_IOCTL_QNPU_VM_BIND, &arg);
}

static void fuzz_stream(struct fuzzer *f)
{
    struct drm_qnpu_stream_create arg = { .flags = !below(f, 4),
                                          .priority = below(f, 3),
                                          .sram_size = below(f, 3) * PAGE };
    struct drm_qnpu_stream_destroy old = { 0 };

    corrupt_field(f, &arg, sizeof(arg));
    if (!try(f, DRM_IOCTL_QNPU_STREAM_CREATE, &arg)) {
        return;
    }
    if (arg.flags) {
        touch_mapping(f, f->fd, arg.ring_offset);
        touch_mapping(f, f->fd, arg.doorbell_offset);
    }
    old.handle = atomic_exchange(&slot(f, streams), arg.handle);
    corrupt_field(f, &old, sizeof(old));
    try(f, DRM_IOCTL_QNPU_STREAM_DESTROY, &old);
}

static void fuzz_state(struct fuzzer *f)
{
    struct drm_qnpu_stream_state arg = {
        .handle = slot(f, streams),
        .counters = { 8, below(f, 80), POINTER(f->arena) },
    };

    corrupt_field(f, &arg, sizeof(arg));
    /* A long stride would step over the page that faults. */
    arg.counters.stride %= PAGE;
    make_pointer_safe(f, &arg.counters.pointer, POINTER(f->arena));
    try(f, DRM_IOCTL_QNPU_STREAM_STATE, &arg);
}

static void fuzz_wait(struct fuzzer *f)
{
    int64_t soon = now_ns() + MS;
    struct drm_qnpu_stream_wait arg = { slot(f, streams), 0, below(f, 3),
                                        soon };

    corrupt_field(f, &arg, sizeof(arg));
    arg.deadline_ns = arg.deadline_ns > soon ? soon : arg.deadline_ns;
    try(f, DRM_IOCTL_QNPU_STREAM_WAIT, &arg);
}

static void fuzz_links(struct fuzzer *f)
{
    struct drm_qnpu_stream_connect end = { .handle = slot(f, streams),
                                           .number = below(f, 4),
                                           .chip = below(f, 2),
                                           .name = below(f, 64),
                                           .peer_name = below(f, 64),
                                           .timeout_ms = 1 };
    struct drm_qnpu_port_state port = { .port = below(f, 25) };

    corrupt_field(f, &end, sizeof(end));
    try(f, DRM_IOCTL_QNPU_STREAM_CONNECT, &end);
    corrupt_field(f, &port, sizeof(port));
    try(f, DRM_IOCTL_QNPU_PORT_STATE, &port);
}

static struct drm_qnpu_commands some_commands(struct fuzzer *f, unsigned engine)
{
    struct buffer *buffer = &f->world->c->commands;
    uint64_t at = below(f, buffer->size / 512) * 512;
    struct packets p = { 0 };

    if (engine == QNPU_ENGINE_MME) {
        emit_gemm(&p, some_va(f), some_va(f), some_va(f), below(f, 20));
    } else if (below(f, 2)) {
        emit_store(&p, f->world->c->data.va, 1);
    } else if (below(f, 16)) {
        emit_copy(&p, some_va(f), some_va(f), below(f, 2 * PAGE));
    } else {
        emit_spin(&p);
    }
    corrupt_field(f, p.bytes, p.size);
    memcpy((char *)buffer->words + at, p.bytes, p.size);
    return (struct drm_qnpu_commands){ engine, p.size, buffer->va + at };
}

static void fuzz_submit(struct fuzzer *f)
{
    struct drm_qnpu_commands commands[] = { some_commands(f, DMA),
                                            some_commands(f, QNPU_ENGINE_MME) };
    struct drm_qnpu_sync syncs[3];
    struct drm_qnpu_submit arg = {
        .stream = slot(f, streams),
        .commands = ARRAY_OF(commands, below(f, 3)),
        .syncs = ARRAY_OF(syncs, below(f, 4)),
        .params_va = f->world->c->data.va,
        .param_count = below(f, 4),
    };

    for (size_t i = 0; i < ARRAY_SIZE(syncs); i++) {
        syncs[i] = (struct drm_qnpu_sync){ slot(f, syncobjs), below(f, 2),
                                           below(f, 2) * below(f, 8) };
    }
    corrupt_field(f, commands, sizeof(commands));
    corrupt_field(f, syncs, sizeof(syncs));
    corrupt_field(f, &arg, sizeof(arg));
    make_pointer_safe(f, &arg.commands.pointer, POINTER(commands));
    make_pointer_safe(f, &arg.syncs.pointer, POINTER(syncs));
    try(f, DRM_IOCTL_QNPU_SUBMIT, &arg);
}

static void *fuzz(void *opaque)
{
    static void (*const moves[])(struct fuzzer *) = {
        fuzz_query,  fuzz_create, fuzz_create, fuzz_userptr,
        fuzz_mmap,   fuzz_share,  fuzz_bind,   fuzz_bind,
        fuzz_stream, fuzz_stream, fuzz_state,  fuzz_wait,
        fuzz_submit, fuzz_submit, fuzz_submit, fuzz_links,
    };
    struct fuzzer *f = opaque;

    for (int i = 0; i < CALLS_PER_FILE / THREADS; i++) {
        moves[below(f, ARRAY_SIZE(moves))](f);
    }
    return NULL;
}

static void fuzz_one_file(struct fuzzer *fuzzers)
{
    struct world world = { .c = client_new(),
                           .peer = try_open(other_device()) };
    int fences[POOL];

    for (int i = 0; i < POOL; i++) {
        world.syncobjs[i] = new_syncobj(world.c);
    }
    for (struct fuzzer *f = fuzzers; f < fuzzers + THREADS; f++) {
        f->world = &world;
        f->fd = world.c->fd;
        assert_ok(pthread_create(&f->thread, NULL, fuzz, f));
    }
    for (struct fuzzer *f = fuzzers; f < fuzzers + THREADS; f++) {
        pthread_join(f->thread, NULL);
        f->world = NULL;
    }

    for (int i = 0; i < POOL; i++) {
        syncobj_export(world.c->fd, world.syncobjs[i], &fences[i]);
    }
    client_free(world.c);
    close(world.peer);
    for (int i = 0; i < POOL; i++) {
        struct pollfd file = { fences[i], POLLIN, 0 };

        assert_true(file.fd < 0 || poll(&file, 1, PATIENCE / MS) == 1);
        close(file.fd);
    }
}

TEST_IN(TIER_STRESS, nearly_valid_ioctls_give_known_errors_and_leave_nothing)
{
    int64_t end = now_ns() + options.seconds * SECOND;
    int64_t resets = error_count("chip_resets");
    struct fuzzer fuzzers[THREADS];
    int files = 0;

    allow_ns(options.seconds * SECOND);
    set_budget_ms(20);
    for (int i = 0; i < THREADS; i++) {
        fuzzers[i].seed = (uint64_t)options.seed * THREADS + i;
        fuzzers[i].arena = shared_memory(ARENA_SIZE + PAGE);
        mprotect(fuzzers[i].arena + ARENA_SIZE, PAGE, PROT_NONE);
    }
    do {
        fuzz_one_file(fuzzers);
    } while (++files < 2 || now_ns() < end);

    printf("# %d files; accepted/refused, by ioctl:", files);
    for (size_t id = 0; id < ARRAY_SIZE(accepted); id++) {
        printf(" %u/%u", accepted[id], refused[id]);
    }
    printf("\n");
    for (size_t id = 0; id < ARRAY_SIZE(accepted); id++) {
        assert_true(accepted[id] && refused[id]);
    }
    set_budget_ms(PATIENCE / MS);
    assert_int_equal(error_count("chip_resets"), resets);
    assert_device_works();
}
