/* SPDX-License-Identifier: MIT */
/* A short job for each engine, whose result is checked against the CPU's. */
#include "selftest.h"

#include <stdlib.h>
#include <string.h>
#include <sys/random.h>

#include "accel/accel.h"
#include "smi.h"

/* Small, since the CPU that checks the product may be an emulated one. */
enum {
    SIDE = 32,
    ELEMENTS = SIDE * SIDE,
};

/* The content of the one buffer. Each test computes c from a and b. */
struct operands {
    float a[ELEMENTS], b[ELEMENTS], c[ELEMENTS];
};

#define AT(member) offsetof(struct operands, member)

/* Everything that a test may create, so that one place frees it. */
struct bench {
    uint64_t timeout_ns;
    struct accel_device *device;
    struct accel_buffer *buffer;
    struct accel_stream *stream;
    struct accel_cmdbuf *cmdbuf;
    struct accel_graph *graph;
    struct accel_recipe *recipe;
    struct accel_comm *ranks[2];
};

static struct qnpu_matrix matrix(const struct bench *bench, size_t offset)
{
    return (struct qnpu_matrix){
        .dtype = QNPU_F32,
        .view = { accel_buffer_address(bench->buffer) + offset,
                  { sizeof(float), SIDE * sizeof(float) } },
    };
}

static bool finishes(const struct bench *bench, struct accel_stream *stream)
{
    return !accel_stream_synchronize(stream, bench->timeout_ns);
}

static bool run_packet(struct bench *bench, enum qnpu_engine engine,
                       enum qnpu_opcode opcode, const void *body, size_t size)
{
    struct accel_job job = { .struct_size = sizeof(job) };

    if (accel_cmdbuf_create(bench->device, &bench->cmdbuf)) {
        return false;
    }
    job.cmdbuf = bench->cmdbuf;
    return !accel_cmdbuf_emit(job.cmdbuf, engine, opcode, body, size) &&
           !accel_stream_submit(bench->stream, &job) &&
           finishes(bench, bench->stream);
}

static bool run_mme(struct bench *bench)
{
    struct qnpu_gemm gemm = {
        .m = SIDE,
        .n = SIDE,
        .k = SIDE,
        .batch = { 1, 1, 1 },
        .a = matrix(bench, AT(a)),
        .b = matrix(bench, AT(b)),
        .c = matrix(bench, AT(c)),
    };

    memcpy(&gemm.alpha, &(float){ 1 }, sizeof(float));
    return run_packet(bench, QNPU_ENGINE_MME, QNPU_OP_GEMM, &gemm,
                      sizeof(gemm));
}

static float product(const struct operands *x, int row, int column)
{
    float sum = 0;

    for (int k = 0; k < SIDE; k++) {
        sum += x->a[row * SIDE + k] * x->b[k * SIDE + column];
    }
    return sum;
}

static bool run_tpc(struct bench *bench)
{
    const struct accel_compile_options options = {
        .struct_size = sizeof(options),
        .flags = ACCEL_COMPILE_NO_CACHE,
    };
    struct accel_binding tensors[] = {
        { bench->buffer, AT(a) },
        { bench->buffer, AT(b) },
        { bench->buffer, AT(c) },
    };
    const struct accel_launch launch = {
        .struct_size = sizeof(launch),
        .tensors = tensors,
        .tensor_count = COUNT(tensors),
    };
    const accel_dim shape[] = { SIDE, SIDE };
    struct accel_value *a, *b, *c;

    if (accel_graph_create(&bench->graph)) {
        return false;
    }
    a = accel_graph_input(bench->graph, "a", ACCEL_F32, 2, shape);
    b = accel_graph_input(bench->graph, "b", ACCEL_F32, 2, shape);
    c = accel_graph_binary(bench->graph, ACCEL_ADD, a, b);
    return !accel_graph_output(bench->graph, "c", c) &&
           !accel_graph_compile(bench->graph, bench->device, &options,
                                &bench->recipe) &&
           !accel_recipe_launch(bench->recipe, bench->stream, &launch) &&
           finishes(bench, bench->stream);
}

static float sum(const struct operands *x, int row, int column)
{
    return x->a[row * SIDE + column] + x->b[row * SIDE + column];
}

static bool run_dma(struct bench *bench, enum qnpu_engine engine)
{
    const struct qnpu_copy copy = {
        .element_size = sizeof(float),
        .size = { SIDE, SIDE, 1, 1, 1 },
        .dst = matrix(bench, AT(c)).view,
        .src = { matrix(bench, AT(a)).view.addr,
                 { SIDE * sizeof(float), sizeof(float) } },
    };

    return run_packet(bench, engine, QNPU_OP_COPY, &copy, sizeof(copy));
}

static bool run_dma0(struct bench *bench)
{
    return run_dma(bench, QNPU_ENGINE_DMA0);
}

static bool run_dma1(struct bench *bench)
{
    return run_dma(bench, QNPU_ENGINE_DMA1);
}

static float transposed(const struct operands *x, int row, int column)
{
    return x->a[column * SIDE + row];
}

/* Two ranks on the one chip, so that no other device has to work. */
static bool run_nic(struct bench *bench)
{
    struct accel_mesh mesh = { sizeof(mesh), .shape = { COUNT(bench->ranks) } };
    struct accel_comm_options options = {
        .struct_size = sizeof(options),
        .timeout_ns = bench->timeout_ns,
        .stream_flags = ACCEL_STREAM_NO_SRAM,
    };
    const struct accel_binding a = { bench->buffer, AT(a) };
    const struct accel_binding c = { bench->buffer, AT(c) };
    uint64_t chip;

    if (getrandom(&options.key, sizeof(options.key), 0) < 0) {
        fail("the kernel returned no random numbers");
    }
    if (accel_device_get_figure(bench->device, "chip-id", &chip)) {
        return false;
    }
    options.chips = (const uint32_t[]){ chip, chip };
    for (; mesh.rank < COUNT(bench->ranks); mesh.rank++) {
        if (accel_comm_create(bench->device, &mesh, &options,
                              &bench->ranks[mesh.rank])) {
            return false;
        }
    }
    return !accel_comm_send(bench->ranks[0], a, ELEMENTS, ACCEL_F32, 1) &&
           !accel_comm_receive(bench->ranks[1], c, ELEMENTS, ACCEL_F32, 0) &&
           finishes(bench, accel_comm_stream(bench->ranks[0])) &&
           finishes(bench, accel_comm_stream(bench->ranks[1]));
}

static float same(const struct operands *x, int row, int column)
{
    return x->a[row * SIDE + column];
}

static const struct test {
    const char *name;
    /* If it is false, accel_last_error() says why. */
    bool (*run)(struct bench *bench);
    float (*expect)(const struct operands *x, int row, int column);
} tests[] = {
    { "mme", run_mme, product },      { "tpc", run_tpc, sum },
    { "dma0", run_dma0, transposed }, { "dma1", run_dma1, transposed },
    { "nic", run_nic, same },
};

const char *selftest_name(unsigned test)
{
    return test < COUNT(tests) ? tests[test].name : NULL;
}

/* Small non-zero integers, so that every sum is exact in any order. */
static void make_operands(struct operands *x)
{
    for (int i = 0; i < ELEMENTS; i++) {
        x->a[i] = 1 + i * 7 % 61;
        x->b[i] = 1 + i * 5 % 53;
        x->c[i] = 0;
    }
}

static bool compute(const struct test *test, struct bench *bench,
                    unsigned device, struct operands *x)
{
    return !accel_device_open(device, &bench->device) &&
           !accel_stream_create(bench->device, NULL, &bench->stream) &&
           !accel_buffer_create(bench->device, ACCEL_MEMORY_HBM, sizeof(*x),
                                &bench->buffer) &&
           !accel_buffer_write(bench->buffer, 0, x, sizeof(*x)) &&
           test->run(bench) &&
           !accel_buffer_read(bench->buffer, AT(c), x->c, sizeof(x->c));
}

static bool verify(const struct test *test, const struct bench *bench,
                   const struct operands *x, struct selftest_problem *problem)
{
    uint64_t timing_only = 0;

    accel_device_get_figure(bench->device, "timing-only", &timing_only);
    for (int i = 0; i < ELEMENTS; i++) {
        float expected = test->expect(x, i / SIDE, i % SIDE);

        if (x->c[i] != expected) {
            snprintf(problem->text, sizeof(problem->text),
                     "wrong result: element %d is %.9g, not %.9g%s", i, x->c[i],
                     expected,
                     timing_only ? " (the device is timing-only)" : "");
            return false;
        }
    }
    return true;
}

static void clear(struct bench *bench)
{
    accel_comm_destroy(bench->ranks[0]);
    accel_comm_destroy(bench->ranks[1]);
    accel_stream_destroy(bench->stream);
    accel_recipe_destroy(bench->recipe);
    accel_graph_destroy(bench->graph);
    accel_cmdbuf_destroy(bench->cmdbuf);
    accel_buffer_destroy(bench->buffer);
    accel_device_close(bench->device);
}

bool selftest_run(unsigned test, unsigned device, uint64_t timeout_ns,
                  struct selftest_problem *problem)
{
    struct bench bench = { .timeout_ns = timeout_ns };
    struct operands x;
    bool passed = false;

    make_operands(&x);
    if (compute(&tests[test], &bench, device, &x)) {
        passed = verify(&tests[test], &bench, &x, problem);
    } else {
        snprintf(problem->text, sizeof(problem->text), "%s",
                 accel_last_error());
    }
    clear(&bench);
    return passed;
}
