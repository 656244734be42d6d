/* SPDX-License-Identifier: MIT */
/*
 * A program to capture. Each argument names a scene, and failures are printed.
 */
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "accel/accel.h"

#define PAGE ((size_t)4096)
#define BAD_ADDRESS UINT64_C(0x7fff00000000)

static struct accel_device *device;
static struct accel_stream *stream;

static void ok(enum accel_status status)
{
    if (status != ACCEL_OK) {
        fprintf(stderr, "%s\n", accel_last_error());
        exit(EXIT_FAILURE);
    }
}

static struct accel_stream *new_stream(uint32_t flags)
{
    struct accel_stream_options options = { sizeof(options), flags };
    struct accel_stream *new;

    ok(accel_stream_create(device, &options, &new));
    return new;
}

static void open_device(void)
{
    ok(accel_device_open(0, &device));
    stream = new_stream(0);
}

static struct accel_buffer *new_buffer(uint64_t size)
{
    struct accel_buffer *buffer;

    ok(accel_buffer_create(device, ACCEL_MEMORY_HBM, size, &buffer));
    return buffer;
}

static void finish(struct accel_stream *which)
{
    if (accel_stream_synchronize(which, ACCEL_FOREVER) != ACCEL_OK) {
        puts(accel_last_error());
    }
}

static struct accel_cmdbuf *new_cmdbuf(const char *label)
{
    struct accel_cmdbuf *cmdbuf;

    ok(accel_cmdbuf_create(device, &cmdbuf));
    ok(accel_cmdbuf_label(cmdbuf, label));
    return cmdbuf;
}

static void submit(struct accel_stream *to, struct accel_cmdbuf *cmdbuf,
                   uint64_t param)
{
    ok(accel_stream_submit(to, &(struct accel_job){ sizeof(struct accel_job),
                                                    cmdbuf, &param, 1 }));
    accel_cmdbuf_destroy(cmdbuf);
}

/* Stores 7 at the address in the job's parameter. */
static void emit_store(struct accel_cmdbuf *cmdbuf, enum qnpu_engine engine)
{
    struct qnpu_store store = { .value = 7 };

    ok(accel_cmdbuf_emit(cmdbuf, engine, QNPU_OP_STORE, &store, sizeof(store)));
    ok(accel_cmdbuf_patch(cmdbuf, engine, offsetof(struct qnpu_store, addr),
                          QNPU_SOURCE_PARAM, 0, 1));
}

static void store(uint64_t address, const char *label)
{
    struct accel_cmdbuf *cmdbuf = new_cmdbuf(label);

    emit_store(cmdbuf, QNPU_ENGINE_DMA0);
    submit(stream, cmdbuf, address);
}

/* Every way in which the CPU can change a buffer, each followed by a copy. */
static void memory(void)
{
    static _Alignas(PAGE) char own[PAGE] = "wrapped";
    struct accel_buffer *src = new_buffer(PAGE), *dst = new_buffer(PAGE);
    struct accel_stream *user = new_stream(ACCEL_STREAM_USER_MODE);
    struct accel_buffer *wrapped;
    void *data;

    ok(accel_buffer_write(src, 3, "written", 7));
    ok(accel_stream_copy(stream, dst, 0, src, 0, 16));
    finish(stream);
    ok(accel_buffer_map(src, &data));
    memset(data, 0, 16);
    ok(accel_stream_copy(user, dst, 0, src, 0, 16));
    finish(user);

    /* A job changes a buffer that it does not list, and the CPU undoes it. */
    store(accel_buffer_address(src), NULL);
    finish(stream);
    memset(data, 0, 16);
    ok(accel_stream_copy(stream, dst, 0, src, 0, 16));
    finish(stream);

    accel_buffer_destroy(src);
    ok(accel_buffer_wrap(device, own, sizeof(own), 0, &wrapped));
    ok(accel_stream_copy(stream, dst, 0, wrapped, 0, 16));
    finish(stream);
    ok(accel_buffer_read(dst, 0, own, 16));
    accel_stream_destroy(user);
    accel_buffer_destroy(wrapped);
    accel_buffer_destroy(dst);
}

/* Pooled memory is reused, transposed, mapped and shared by two streams. */
static void tensors(void)
{
    struct accel_stream *user = new_stream(ACCEL_STREAM_USER_MODE);
    struct accel_tensor_layout layout = { .struct_size = sizeof(layout) };
    const int64_t shape[] = { 2, 2 }, strides[] = { 1, 2 };

    for (int32_t i = 0; i < 3; i++) {
        int32_t values[] = { i, 10, 20, 30 };
        struct accel_tensor *tensor;
        struct accel_event *event;
        void *data;

        ok(accel_tensor_allocate(stream, ACCEL_I32, 2, shape, &tensor));
        ok(accel_tensor_write(stream, tensor, values, strides));
        ok(accel_stream_record(stream, &event));
        ok(accel_stream_wait_event(user, event));
        ok(accel_tensor_read(user, tensor, values, NULL));
        ok(accel_tensor_get_layout(tensor, &layout));
        ok(accel_buffer_map(layout.buffer, &data));
        memset(data, values[1], 4);
        ok(accel_tensor_read(stream, tensor, values, NULL));
        accel_event_destroy(event);
        accel_tensor_destroy(tensor);
    }
    accel_stream_destroy(user);
}

static void fault(void)
{
    struct accel_stream *other = new_stream(ACCEL_STREAM_NO_SRAM);
    struct accel_event *event;

    store(BAD_ADDRESS, "h3.fc");
    ok(accel_stream_record(stream, &event));
    ok(accel_stream_wait_event(other, event));
    finish(stream);
    finish(other);
    accel_event_destroy(event);
    accel_stream_destroy(other);
}

static void odd_label(void)
{
    store(BAD_ADDRESS, "a\033[2J\xff\"b");
    finish(stream);
}

static void race(void)
{
    struct accel_buffer *buffer = new_buffer(PAGE);
    struct accel_cmdbuf *cmdbuf = new_cmdbuf("first");
    struct qnpu_fill fill = { .element_size = 1,
                              .size = { 64, 1, 1, 1, 1 },
                              .dst = { accel_buffer_address(buffer), { 1 } } };

    ok(accel_cmdbuf_emit(cmdbuf, QNPU_ENGINE_DMA0, QNPU_OP_FILL, &fill,
                         sizeof(fill)));
    ok(accel_cmdbuf_label(cmdbuf, "second"));
    ok(accel_cmdbuf_emit(cmdbuf, QNPU_ENGINE_DMA1, QNPU_OP_FILL, &fill,
                         sizeof(fill)));
    submit(stream, cmdbuf, 0);
    finish(stream);
    accel_buffer_destroy(buffer);
}

static void graph(void)
{
    struct accel_buffer *in = new_buffer(PAGE), *out = new_buffer(PAGE);
    struct accel_binding tensors[] = { { in }, { out } };
    struct accel_recipe *recipe;
    struct accel_graph *g;
    struct accel_value *x;
    float values[64];

    for (unsigned i = 0; i < 64; i++) {
        values[i] = (float)i / 64;
    }
    ok(accel_graph_create(&g));
    x = accel_graph_input(g, "x", ACCEL_F32, 2, (accel_dim[]){ 8, 8 });
    x = accel_graph_softmax(g, accel_graph_matmul(g, x, x, ACCEL_F32), 1);
    ok(accel_graph_output(g, "y", x));
    ok(accel_graph_compile(g, device, NULL, &recipe));
    ok(accel_buffer_write(in, 0, values, sizeof(values)));
    ok(accel_recipe_launch(
        recipe, stream,
        &(struct accel_launch){ sizeof(struct accel_launch), tensors, 2 }));
    finish(stream);
    accel_recipe_destroy(recipe);
    accel_graph_destroy(g);
    accel_buffer_destroy(in);
    accel_buffer_destroy(out);
}

/* 100 jobs, with large buffers that barely change. */
static void sparse(void)
{
    struct accel_buffer *mapped = new_buffer(256 * PAGE);
    struct accel_buffer *large = new_buffer(UINT64_C(1) << 28);
    void *data;

    ok(accel_buffer_map(mapped, &data));
    memset(data, 1, 16 * PAGE);
    for (size_t i = 0; i < 100; i++) {
        ok(accel_buffer_write(large, 0, data, 256 * PAGE));
        ok(accel_stream_copy(stream, large, 256 * PAGE + i, mapped, 0, 1));
        finish(stream);
    }
    accel_buffer_destroy(mapped);
    accel_buffer_destroy(large);
}

static void endless(void)
{
    struct accel_cmdbuf *cmdbuf = new_cmdbuf("endless");

    for (unsigned i = 0; i < 2; i++) {
        ok(accel_cmdbuf_begin_loop(cmdbuf, QNPU_ENGINE_DMA0, i, INT32_MAX));
    }
    for (unsigned i = 0; i < 2; i++) {
        ok(accel_cmdbuf_end_loop(cmdbuf, QNPU_ENGINE_DMA0));
    }
    submit(new_stream(ACCEL_STREAM_USER_MODE), cmdbuf, 0);
}

static void killed(void)
{
    raise(SIGKILL);
}

static void child(void)
{
    int status;

    if (fork() == 0) {
        open_device();
        fault();
        _exit(EXIT_SUCCESS);
    }
    if (wait(&status) < 0 || status) {
        exit(EXIT_FAILURE);
    }
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*play)(void);
    } scenes[] = {
        { "memory", memory }, { "tensors", tensors },
        { "fault", fault },   { "odd-label", odd_label },
        { "race", race },     { "graph", graph },
        { "sparse", sparse }, { "endless", endless },
        { "killed", killed }, { "child", child },
    };

    /* Ignore the signal, so that a file size limit acts like a full disk. */
    signal(SIGXFSZ, SIG_IGN);
    setvbuf(stdout, NULL, _IOLBF, 0);
    open_device();
    for (int i = 1; i < argc; i++) {
        for (size_t j = 0; j < sizeof(scenes) / sizeof(*scenes); j++) {
            if (strcmp(argv[i], scenes[j].name) == 0) {
                scenes[j].play();
            }
        }
    }
    accel_stream_destroy(stream);
    accel_device_close(device);
    return EXIT_SUCCESS;
}
