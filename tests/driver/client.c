/* SPDX-License-Identifier: MIT */
/*
 * A program that uses the device. Any error in these functions fails the test.
 */
#include "client.h"

#include <signal.h>
#include <sys/wait.h>

#define DATA_SIZE (16 * KIB)
#define COMMANDS_SIZE (32 * KIB)

/* The words at the start of the command buffer. */
enum {
    WORD_GATE,
    WORD_BEGUN,
    WORD_READ,
    RESERVED_WORDS
};

void check_errno(int result, int one, int other, const char *what,
                 const char *file, int line)
{
    if (result != one && result != other) {
        fail_at(file, line, "%s gave %s, not %s", what,
                result ? strerrorname_np(result) : "success",
                one ? strerrorname_np(one) : "success");
    }
}

static int open_or_fail(int device)
{
    int fd = try_open(device);

    if (fd < 0) {
        failf("cannot open device %d: %m", device);
    }
    return fd;
}

int open_device(void)
{
    return open_or_fail(options.device);
}

struct client *client_on(int device)
{
    struct client *c = calloc(1, sizeof(*c));

    c->fd = open_or_fail(device);
    /* Above 4 GiB, to catch an address that is truncated to 32 bits. */
    c->next_va = 8 * GIB;
    c->commands = new_buffer(c, COMMANDS_SIZE, HOST);
    c->commands_used = RESERVED_WORDS * 8;
    c->data = new_buffer(c, DATA_SIZE, HOST);
    c->stream = new_stream(c);
    return c;
}

struct client *client_new(void)
{
    return client_on(options.device);
}

void client_free(struct client *c)
{
    munmap((void *)c->commands.words, c->commands.size);
    munmap((void *)c->data.words, c->data.size);
    close(c->fd);
    free(c);
}

uint64_t hw_param(int fd, unsigned number)
{
    uint64_t figures[QNPU_FIGURE_END];

    assert_ok(query(fd, DRM_QNPU_QUERY_FIGURES, figures, sizeof(figures)));
    return figures[number];
}

uint64_t chip_counter(int fd, unsigned number)
{
    uint64_t counters[QNPU_COUNTER_END];

    assert_ok(query(fd, DRM_QNPU_QUERY_COUNTERS, counters, sizeof(counters)));
    return counters[number];
}

struct drm_qnpu_memory_info memory_info(int fd)
{
    struct drm_qnpu_memory_info info;

    assert_ok(query(fd, DRM_QNPU_QUERY_MEMORY, &info, sizeof(info)));
    return info;
}

struct drm_qnpu_device_info device_info(int fd)
{
    struct drm_qnpu_device_info info;

    assert_ok(query(fd, DRM_QNPU_QUERY_DEVICE, &info, sizeof(info)));
    return info;
}

uint32_t new_bo(int fd, uint64_t size, uint32_t flags)
{
    uint32_t handle;

    assert_ok(bo_create(fd, size, flags, &handle));
    return handle;
}

void *map_bo(int fd, uint32_t handle, size_t size)
{
    void *map;

    assert_ok(bo_mmap(fd, handle, size, READ_WRITE, &map));
    return map;
}

uint64_t bind_bo(struct client *c, uint32_t handle, uint64_t size,
                 uint32_t flags)
{
    uint64_t va = c->next_va;

    assert_ok(vm_map(c->fd, handle, va, size, flags));
    /* Aligned for huge pages, and with a hole after each buffer. */
    c->next_va += (size / (2 * MIB) + 1) * 2 * MIB;
    return va;
}

struct buffer new_buffer(struct client *c, uint64_t size, uint32_t flags)
{
    struct buffer buffer = { .handle = new_bo(c->fd, size, flags),
                             .size = size };

    buffer.words = map_bo(c->fd, buffer.handle, size);
    buffer.va = bind_bo(c, buffer.handle, size, 0);
    return buffer;
}

void assert_filled(const volatile void *memory, uint32_t word, size_t size)
{
    const volatile uint32_t *words = memory;

    for (size_t i = 0; i < size / 4; i++) {
        if (words[i] != word) {
            failf("word %zu is %#x, not %#x", i, words[i], word);
        }
    }
}

bool write_is_fatal(volatile void *address)
{
    int status;
    pid_t pid;

    IN_CHILD(pid) {
        *(volatile char *)address = 0;
    }
    assert_int_equal(waitpid(pid, &status, 0), pid);
    return WIFSIGNALED(status) &&
           (WTERMSIG(status) == SIGSEGV || WTERMSIG(status) == SIGBUS);
}

uint32_t new_stream_with(struct client *c, uint32_t priority, uint64_t sram)
{
    struct drm_qnpu_stream_create arg = { .priority = priority,
                                          .sram_size = sram };

    assert_ok(call(c->fd, DRM_IOCTL_QNPU_STREAM_CREATE, &arg));
    assert_int_not_equal(arg.handle, 0);
    return arg.handle;
}

uint32_t new_stream(struct client *c)
{
    return new_stream_with(c, DRM_QNPU_PRIORITY_NORMAL, 0);
}

struct drm_qnpu_stream_state stream_state(struct client *c, uint32_t stream)
{
    struct drm_qnpu_stream_state state = { .handle = stream };

    assert_ok(call(c->fd, DRM_IOCTL_QNPU_STREAM_STATE, &state));
    return state;
}

uint64_t stream_counter(struct client *c, uint32_t stream, unsigned number)
{
    uint64_t counters[QNPU_COUNTER_END];

    assert_ok(CALL(c->fd, STREAM_STATE, stream_state, .handle = stream,
                   .counters = ARRAY_OF(counters, QNPU_COUNTER_END)));
    return counters[number];
}

uint32_t new_syncobj(struct client *c)
{
    uint32_t syncobj;

    assert_ok(syncobj_create(c->fd, &syncobj));
    return syncobj;
}

struct drm_qnpu_commands place(struct client *c, unsigned engine,
                               const struct packets *p)
{
    uint32_t at = c->commands_used;

    if (at + p->size > COMMANDS_SIZE) {
        at = RESERVED_WORDS * 8;
    }
    memcpy((char *)c->commands.words + at, p->bytes, p->size);
    c->commands_used = at + p->size;
    return (struct drm_qnpu_commands){ engine, p->size, c->commands.va + at };
}

struct qnpu_job place_job(struct client *c, unsigned engine,
                          const struct packets *p)
{
    struct qnpu_job job = { 0 };

    job.commands[engine] = place(c, engine, p).va;
    job.command_size[engine] = p->size;
    return job;
}

uint32_t submit_commands(struct client *c, uint32_t stream,
                         const struct drm_qnpu_commands *commands,
                         unsigned count, uint32_t after)
{
    struct drm_qnpu_sync syncs[] = {
        { .handle = new_syncobj(c), .flags = DRM_QNPU_SYNC_SIGNAL },
        { .handle = after },
    };

    assert_ok(CALL(c->fd, SUBMIT, submit, .stream = stream,
                   .commands = ARRAY_OF(commands, count),
                   .syncs = ARRAY_OF(syncs, after ? 2 : 1)));
    return syncs[0].handle;
}

uint32_t submit(struct client *c, uint32_t stream, unsigned engine,
                const struct packets *p, uint32_t after)
{
    struct drm_qnpu_commands commands = place(c, engine, p);

    return submit_commands(c, stream, &commands, 1, after);
}

uint32_t submit_store(struct client *c, uint32_t stream, uint64_t va,
                      uint64_t value, uint32_t after)
{
    struct packets p = { 0 };

    emit_store(&p, va, value);
    return submit(c, stream, DMA, &p, after);
}

static uint64_t word_va(struct client *c, int word)
{
    return c->commands.va + 8 * word;
}

static uint32_t start_long_job(struct client *c, uint32_t stream, bool gate)
{
    struct packets p = { 0 };
    uint32_t fence;

    c->commands.words[WORD_BEGUN] = 0;
    emit_store(&p, word_va(c, WORD_BEGUN), 1);
    if (gate) {
        c->commands.words[WORD_GATE] = GATE_SHUT;
        emit_gate(&p, word_va(c, WORD_GATE));
    } else {
        emit_spin(&p);
    }
    fence = submit(c, stream, QNPU_ENGINE_DMA1, &p, 0);
    assert_eventually(c->commands.words[WORD_BEGUN]);
    return fence;
}

uint32_t start_spin(struct client *c, uint32_t stream)
{
    return start_long_job(c, stream, false);
}

uint32_t shut_gate(struct client *c, uint32_t stream)
{
    return start_long_job(c, stream, true);
}

void open_gate(struct client *c)
{
    c->commands.words[WORD_GATE] = 0;
}

int finish(struct client *c, uint32_t fence)
{
    return syncobj_error(c->fd, fence, PATIENCE);
}

bool is_pending(struct client *c, uint32_t fence)
{
    return syncobj_error(c->fd, fence, 20 * MS) == EINPROGRESS;
}

int run(struct client *c, unsigned engine, const struct packets *p)
{
    return finish(c, submit(c, c->stream, engine, p, 0));
}

int run_store(struct client *c, uint64_t va, uint64_t value)
{
    return finish(c, submit_store(c, c->stream, va, value, 0));
}

int run_copy(struct client *c, uint64_t dst, uint64_t src, uint64_t size)
{
    struct packets p = { 0 };

    emit_copy(&p, dst, src, size);
    return run(c, DMA, &p);
}

int run_fill(struct client *c, uint64_t va, uint32_t word, uint64_t size)
{
    struct packets p = { 0 };

    emit_fill(&p, va, word, size);
    return run(c, DMA, &p);
}

uint64_t chip_reads(struct client *c, uint64_t va)
{
    c->commands.words[WORD_READ] = 0xdeadbeef;
    assert_ok(run_copy(c, word_va(c, WORD_READ), va, 8));
    return c->commands.words[WORD_READ];
}

struct drm_qnpu_error assert_ended(struct client *c, uint32_t status,
                                   uint32_t error_class)
{
    struct drm_qnpu_stream_state state = stream_state(c, c->stream);

    assert_int_equal(state.status, status);
    assert_int_equal(state.error.error_class, error_class);
    assert_errno(CALL(c->fd, SUBMIT, submit, .stream = c->stream), ECANCELED);
    assert_ok(stream_destroy(c->fd, c->stream));
    c->stream = new_stream(c);
    return state.error;
}

void assert_unmapped(struct client *c, uint64_t va)
{
    assert_errno(run_copy(c, word_va(c, WORD_READ), va, 8), EIO);
    assert_int_equal(
        assert_ended(c, DRM_QNPU_STREAM_FAULTED, QNPU_ERROR_UNMAPPED).address,
        va);
}

void assert_gemm_is_right(struct client *c)
{
    enum {
        N = 23,
        SIZE = N * N
    };
    struct buffer hbm = new_buffer(c, 2 * PAGE, HBM);
    uint64_t ops = stream_counter(c, c->stream, QNPU_COUNTER_MME_OPS);
    float a[SIZE], b[SIZE], result[SIZE];
    struct packets p = { 0 };

    gemm_operands(a, b, N, hbm.va >> 20);
    memcpy((void *)c->data.words, a, sizeof(a));
    memcpy((void *)hbm.words, b, sizeof(b));
    emit_gemm(&p, hbm.va + PAGE, c->data.va, hbm.va, N);
    assert_ok(run(c, QNPU_ENGINE_MME, &p));
    memcpy(result, (char *)hbm.words + PAGE, sizeof(result));
    assert_int_equal(gemm_errors(result, a, b, N), 0);
    assert_int_equal(stream_counter(c, c->stream, QNPU_COUNTER_MME_OPS) - ops,
                     2 * SIZE * N);

    munmap((void *)hbm.words, hbm.size);
    assert_ok(vm_unmap(c->fd, hbm.va, hbm.size));
    assert_ok(bo_close(c->fd, hbm.handle));
}

void assert_device_works(void)
{
    struct client *c = client_new();

    assert_gemm_is_right(c);
    client_free(c);
}
