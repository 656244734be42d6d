/* SPDX-License-Identifier: MIT */
/* bench-peer gemm and conv: oneDNN, on the same values as the device gets. */
#include <stdlib.h>
#include <string.h>

#include <dnnl.h>
#include <dnnl_debug.h>

#include "../common/layer.h"
#include "peer.h"
#include "qnpu/types.h"

#define OPERANDS 3

static const dnnl_data_type_t types[] = {
    [ACCEL_F32] = dnnl_f32,      [ACCEL_BF16] = dnnl_bf16,
    [ACCEL_F16] = dnnl_f16,      [ACCEL_E4M3] = dnnl_f8_e4m3,
    [ACCEL_E5M2] = dnnl_f8_e5m2, [ACCEL_I8] = dnnl_s8,
};
static const int roles[] = { DNNL_ARG_SRC, DNNL_ARG_WEIGHTS, DNNL_ARG_DST };

typedef struct Primitive {
    dnnl_engine_t engine;
    dnnl_stream_t stream;
    dnnl_primitive_desc_t description;
    dnnl_primitive_t primitive;
    dnnl_exec_arg_t args[OPERANDS];
} Primitive;

static void check(dnnl_status_t status)
{
    if (status != dnnl_success) {
        fail("oneDNN: %s", dnnl_status2str(status));
    }
}

static void *operand_new(enum accel_dtype dtype, Side side, size_t count)
{
    size_t size = qnpu_dtype_size(dtype);
    char *data = allocate_pages(count * size);
    void *period = period_new(dtype, side);

    for (size_t i = 0; i < count; i += PERIOD) {
        memcpy(data + i * size, period,
               (count - i < PERIOD ? count - i : PERIOD) * size);
    }
    free(period);
    return data;
}

static void primitive_open(Primitive *op)
{
    check(dnnl_engine_create(&op->engine, dnnl_cpu, 0));
    check(
        dnnl_stream_create(&op->stream, op->engine, dnnl_stream_default_flags));
}

static void matmul_init(Primitive *op, const Product *p,
                        void *const data[OPERANDS])
{
    dnnl_dim_t m = (dnnl_dim_t)p->shape.m, n = (dnnl_dim_t)p->shape.n;
    dnnl_dim_t k = (dnnl_dim_t)p->shape.k;
    dnnl_dims_t dims[] = { { m, k }, { k, n }, { m, n } };
    dnnl_data_type_t sums = p->dtype == ACCEL_I8 ? dnnl_s32 : dnnl_f32;
    dnnl_memory_desc_t layouts[OPERANDS];

    primitive_open(op);
    for (size_t i = 0; i < OPERANDS; i++) {
        check(dnnl_memory_desc_create_with_tag(
            &layouts[i], 2, dims[i],
            roles[i] == DNNL_ARG_DST ? sums : types[p->dtype],
            roles[i] == DNNL_ARG_WEIGHTS && p->layout == LAYOUT_NK ? dnnl_ba
                                                                   : dnnl_ab));
        op->args[i].arg = roles[i];
        check(dnnl_memory_create(&op->args[i].memory, layouts[i], op->engine,
                                 data[i]));
    }
    check(dnnl_matmul_primitive_desc_create(&op->description, op->engine,
                                            layouts[0], layouts[1], NULL,
                                            layouts[2], NULL));
    check(dnnl_primitive_create(&op->primitive, op->description));
    for (size_t i = 0; i < OPERANDS; i++) {
        dnnl_memory_desc_destroy(layouts[i]);
    }
}

static void primitive_fini(Primitive *op)
{
    for (size_t i = 0; i < OPERANDS; i++) {
        dnnl_memory_destroy(op->args[i].memory);
    }
    dnnl_primitive_destroy(op->primitive);
    dnnl_primitive_desc_destroy(op->description);
    dnnl_stream_destroy(op->stream);
    dnnl_engine_destroy(op->engine);
}

static void primitive_run(void *context, uint64_t repeats)
{
    Primitive *op = context;

    for (uint64_t i = 0; i < repeats; i++) {
        check(dnnl_primitive_execute(op->primitive, op->stream, OPERANDS,
                                     op->args));
    }
    check(dnnl_stream_wait(op->stream));
}

static void describe(const Primitive *op, json_t *facts)
{
    const dnnl_version_t *version = dnnl_version();
    const char *implementation;

    check(dnnl_primitive_desc_query(op->description, dnnl_query_impl_info_str,
                                    0, (void *)&implementation));
    /* oneDNN's reference code is no fair baseline, and takes minutes. */
    if (strncmp(implementation, "ref", 3) == 0) {
        fail("oneDNN: unimplemented, but for its reference code");
    }
    json_object_set_new(facts, "implementation", json_string(implementation));
    json_object_set_new(facts, "onednn",
                        json_sprintf("%d.%d.%d", version->major, version->minor,
                                     version->patch));
}

static void run(const Options *options)
{
    Shape s = options->shape;
    Product product = { options->dtype, s, options->layout, 1 };
    void *data[] = { operand_new(product.dtype, SIDE_A, s.m * s.k),
                     operand_new(product.dtype, SIDE_B, s.k * s.n),
                     allocate_pages(s.m * s.n * 4) };
    json_t *facts = product_facts(&product);
    Timing timing;
    Primitive op;

    matmul_init(&op, &product, data);
    describe(&op, facts);
    timing = measure(primitive_run, &op, options->rounds, ROUND_SECONDS);
    product_check(&product, data[2]);
    primitive_fini(&op);
    for (size_t i = 0; i < OPERANDS; i++) {
        free(data[i]);
    }
    report(options, "gemm", facts, timing, UNIT_GOPS,
           product_operations(&product));
}

const Command gemm_command = {
    BENCH_COMMAND("gemm", "oneDNN's matmul, with OMP_NUM_THREADS threads"),
    .cli.example = "bench-peer gemm --dtype bf16 --shape 2048x2048x2048",
    .cli.options = CLI_LIST("dtype=bf16", "shape=2048x2048x2048", "layout=kn",
                            "rounds=7", "json"),
    .run = run,
};

static void reorder(const Primitive *op, dnnl_memory_t from, dnnl_memory_t to)
{
    dnnl_exec_arg_t args[] = { { DNNL_ARG_FROM, from }, { DNNL_ARG_TO, to } };
    const_dnnl_memory_desc_t from_layout, to_layout;
    dnnl_primitive_desc_t description;
    dnnl_primitive_t primitive;

    check(dnnl_memory_get_memory_desc(from, &from_layout));
    check(dnnl_memory_get_memory_desc(to, &to_layout));
    check(dnnl_reorder_primitive_desc_create(
        &description, from_layout, op->engine, to_layout, op->engine, NULL));
    check(dnnl_primitive_create(&primitive, description));
    check(dnnl_primitive_execute(primitive, op->stream, COUNT(args), args));
    check(dnnl_stream_wait(op->stream));
    dnnl_primitive_destroy(primitive);
    dnnl_primitive_desc_destroy(description);
}

/* Lets oneDNN choose its layouts. @plain become the operands at @data. */
static void conv_init(Primitive *op, const Options *options,
                      void *const data[OPERANDS], dnnl_memory_t plain[OPERANDS])
{
    const Layer *l = &options->layer;
    dnnl_dim_t in = (dnnl_dim_t)l->in, out = (dnnl_dim_t)l->out,
               groups = (dnnl_dim_t)l->groups;
    dnnl_dim_t side = (dnnl_dim_t)l->side, result = (dnnl_dim_t)layer_side(l);
    dnnl_dim_t window = (dnnl_dim_t)l->window, stride = (dnnl_dim_t)l->stride;
    dnnl_dims_t dims[] = { { 1, in, side, side },
                           { groups, out / groups, in / groups, window,
                             window },
                           { 1, out, result, result } };
    dnnl_dims_t strides = { stride, stride }, pads = { window / 2, window / 2 };
    dnnl_data_type_t sums = options->dtype == ACCEL_I8 ? dnnl_s32 : dnnl_f32;
    dnnl_memory_desc_t any[OPERANDS], layout;

    primitive_open(op);
    for (size_t i = 0; i < OPERANDS; i++) {
        bool weights = roles[i] == DNNL_ARG_WEIGHTS,
             grouped = weights && groups > 1;
        dnnl_data_type_t type =
            roles[i] == DNNL_ARG_DST ? sums : types[options->dtype];
        const dnnl_dim_t *sizes = dims[i] + (weights && !grouped);

        check(dnnl_memory_desc_create_with_tag(&any[i], 4 + grouped, sizes,
                                               type, dnnl_format_tag_any));
        check(
            dnnl_memory_desc_create_with_tag(&layout, 4 + grouped, sizes, type,
                                             grouped ? dnnl_abdec : dnnl_acdb));
        check(dnnl_memory_create(&plain[i], layout, op->engine, data[i]));
        dnnl_memory_desc_destroy(layout);
    }
    check(dnnl_convolution_forward_primitive_desc_create(
        &op->description, op->engine, dnnl_forward_inference,
        dnnl_convolution_direct, any[0], any[1], NULL, any[2], strides, NULL,
        pads, pads, NULL));
    check(dnnl_primitive_create(&op->primitive, op->description));
    for (size_t i = 0; i < OPERANDS; i++) {
        dnnl_memory_desc_destroy(any[i]);
    }
}

static void run_conv(const Options *options)
{
    const Layer *l = &options->layer;
    void *data[] = {
        operand_new(options->dtype, SIDE_A, l->side * l->side * l->in),
        operand_new(options->dtype, SIDE_B, l->out * layer_terms(l)),
        allocate_pages(layer_side(l) * layer_side(l) * l->out * 4)
    };
    json_t *facts = json_object();
    dnnl_memory_t plain[OPERANDS];
    void *chosen[OPERANDS];
    Timing timing;
    Primitive op;

    conv_init(&op, options, data, plain);
    describe(&op, facts);
    for (size_t i = 0; i < OPERANDS; i++) {
        const_dnnl_memory_desc_t layout = dnnl_primitive_desc_query_md(
            op.description, dnnl_query_exec_arg_md, roles[i]);

        chosen[i] = allocate_pages(dnnl_memory_desc_get_size(layout));
        op.args[i].arg = roles[i];
        check(dnnl_memory_create(&op.args[i].memory, layout, op.engine,
                                 chosen[i]));
        reorder(&op, plain[i], op.args[i].memory);
    }
    timing = measure(primitive_run, &op, options->rounds, ROUND_SECONDS);
    reorder(&op, op.args[2].memory, plain[2]);
    layer_check(options, data[2]);
    for (size_t i = 0; i < OPERANDS; i++) {
        dnnl_memory_destroy(plain[i]);
    }
    primitive_fini(&op);
    for (size_t i = 0; i < OPERANDS; i++) {
        free(data[i]);
        free(chosen[i]);
    }
    layer_report(options, facts, timing);
}

const Command conv_command = {
    BENCH_COMMAND("conv",
                  "oneDNN's convolution, in the layouts that it prefers"),
    .cli.example = "bench-peer conv " LAYER_EXAMPLE,
    .cli.options = CLI_LIST(LAYER_OPTIONS, "rounds=7", "json"),
    .run = run_conv,
};
