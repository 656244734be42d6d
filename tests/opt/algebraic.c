/* SPDX-License-Identifier: MIT */
/* The algebraic pass on whole graphs, as JAX and ONNX exporters spell them. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "support.h"

#define N 16

typedef struct accel_value *Value;

/* The graph that is being built. All matrices are N x N. */
static struct accel_graph *g;
static const accel_dim square[] = { N, N }, column[] = { N, 1 };

#define OP(name, ...)                                 \
    accel_graph_op(g, name, (Value[]){ __VA_ARGS__ }, \
                   sizeof((Value[]){ __VA_ARGS__ }) / sizeof(Value), NULL)

static Value number(double value)
{
    return accel_graph_scalar(g, ACCEL_F32, value);
}

static Value spread(Value x)
{
    return accel_graph_broadcast(g, x, 2, square);
}

/* StableHLO drops a reduced axis, and JAX adds it again. */
static Value drop(Value x)
{
    return accel_graph_reshape(g, x, 1, square);
}

static Value keep(Value x)
{
    return accel_graph_reshape(g, x, 2, column);
}

static Value reduce(enum accel_reduction kind, Value x)
{
    return accel_graph_reduce(g, kind, x, -1);
}

static Value jax_sum(Value x)
{
    return keep(drop(reduce(ACCEL_REDUCE_SUM, x)));
}

static Value jax_softmax(const Value *in)
{
    Value least = accel_graph_broadcast(g, number(-INFINITY), 1, square);
    Value most = OP("max", least, drop(reduce(ACCEL_REDUCE_MAX, *in)));
    Value e = OP("exp", OP("sub", *in, spread(keep(most))));

    return OP("div", e, spread(jax_sum(e)));
}

static Value jax_attention(const Value *in)
{
    Value scores = accel_graph_matmul(g, in[0], in[0], ACCEL_F32);

    scores = OP("div", scores, spread(OP("sqrt", number(24))));
    return accel_graph_matmul(g, jax_softmax(&scores), in[0], ACCEL_F32);
}

static Value jax_centred(Value x)
{
    Value n = accel_graph_broadcast(g, number(N), 2, column);

    return OP("sub", x, spread(OP("div", jax_sum(x), n)));
}

static Value jax_layer_norm(const Value *in)
{
    Value ddof = accel_graph_scalar(g, ACCEL_I32, 0), e = jax_centred(*in);
    Value n = OP("sub", number(N), accel_graph_cast(g, ddof, ACCEL_F32));
    Value variance = OP("select", OP("gt", n, number(0)),
                        OP("div", jax_sum(OP("mul", e, e)), n), number(NAN));
    Value scale = OP("rsqrt", OP("add", variance, number(1e-5)));
    Value y = OP("mul", jax_centred(*in), spread(scale));

    return OP("add", OP("mul", y, spread(in[1])), spread(in[1]));
}

static Value jax_gelu(const Value *in)
{
    Value x = *in, cube = OP("mul", OP("mul", x, x), x);
    Value sum = OP("add", x, OP("mul", spread(number(0.044715)), cube));
    Value tanh = OP("tanh", OP("mul", spread(number(0.797884583)), sum));

    return OP(
        "mul", x,
        OP("mul", spread(number(0.5)), OP("add", spread(number(1)), tanh)));
}

static Value jax_silu(const Value *in)
{
    Value below = OP("add", spread(number(1)), OP("exp", OP("neg", *in)));

    return OP("mul", *in, OP("div", spread(number(1)), below));
}

static Value onnx_root_mean_square(Value x)
{
    Value mean = reduce(ACCEL_REDUCE_MEAN, OP("pow", x, number(2)));

    return OP("sqrt", OP("add", mean, number(1e-6)));
}

static Value onnx_rms_norm(const Value *in)
{
    Value scale = OP("div", number(1), onnx_root_mean_square(*in));

    return OP("mul", in[1], OP("mul", *in, scale));
}

static Value onnx_layer_norm(const Value *in)
{
    Value e = OP("sub", *in, reduce(ACCEL_REDUCE_MEAN, *in));
    Value y = OP("div", e, onnx_root_mean_square(e));

    return OP("add", OP("mul", y, in[1]), in[1]);
}

static Value onnx_gelu(const Value *in)
{
    Value erf = OP("erf", OP("div", *in, number(1.4142135381698608)));

    return OP("mul", OP("mul", *in, OP("add", erf, number(1))), number(0.5));
}

static Value softmax_whose_exps_are_used(const Value *in)
{
    Value e = OP("exp", OP("sub", *in, reduce(ACCEL_REDUCE_MAX, *in)));

    return OP("add", e, OP("div", e, reduce(ACCEL_REDUCE_SUM, e)));
}

static Value softmax_on_two_axes(const Value *in)
{
    Value e = OP("exp", OP("sub", *in, reduce(ACCEL_REDUCE_MAX, *in)));

    return OP("div", e, accel_graph_reduce(g, ACCEL_REDUCE_SUM, e, 0));
}

/* The sum has N terms, although what is broadcast has one in each row. */
static Value softmax_of_a_broadcast(const Value *in)
{
    Value x = spread(reduce(ACCEL_REDUCE_MIN, *in));

    return jax_softmax(&x);
}

static Value identity_before_a_write(const Value *in)
{
    Value same = OP("mul", *in, number(1)), negated = OP("neg", *in);

    assert_ok(accel_graph_store(g, *in, OP("exp", *in)));
    return OP("add", same, OP("neg", negated));
}

static Value identity_of_a_view_under_a_view(const Value *in)
{
    Value same = OP("mul", accel_graph_transpose(g, *in, 0, 1), number(1));
    Value flat = accel_graph_reshape(g, same, 1, (accel_dim[]){ N * N });

    return accel_graph_reshape(g, OP("neg", flat), 2, square);
}

static Value long_chain(const Value *in)
{
    Value x = *in;

    for (int i = 0; i < 2000; i++) {
        x = OP("neg", accel_graph_cast(g, accel_graph_cast(g, x, ACCEL_F64),
                                       ACCEL_F32));
    }
    return x;
}

static void build(Value (*function)(const Value *in))
{
    assert_ok(accel_graph_create(&g));

    Value x = accel_graph_input(g, "x", ACCEL_F32, 2, square);
    Value w = accel_graph_input(g, "w", ACCEL_F32, 1, square);

    assert_ok(accel_graph_output(g, "y", function((Value[]){ x, w })));
}

static void compute(struct fixture *f, const char *skip, float *y)
{
    const struct accel_compile_options options = { sizeof(options), skip };
    struct accel_tensor *tensors[3] = { NULL };
    struct accel_recipe *recipe;

    random_seed(1);
    for (unsigned i = 0; i < 2; i++) {
        for (int j = 0; j < N * N; j++) {
            y[j] = (float)(2 * random_unit());
        }
        assert_ok(accel_tensor_allocate(f->stream, ACCEL_F32, 2 - i, square,
                                        &tensors[i]));
        assert_ok(accel_tensor_write(f->stream, tensors[i], y, NULL));
    }
    assert_ok(accel_graph_compile(g, f->device, &options, &recipe));
    assert_ok(accel_recipe_run(recipe, f->stream, tensors, 3, NULL));
    assert_ok(accel_tensor_read(f->stream, tensors[2], y, NULL));
    for (unsigned i = 0; i < 3; i++) {
        accel_tensor_destroy(tensors[i]);
    }
    accel_recipe_destroy(recipe);
}

static void add_op_name(void *names, const struct accel_node_info *node)
{
    if (!strstr("input output view scalar", node->op)) {
        strcat(strcat(names, *(char *)names ? " " : ""), node->op);
    }
}

/* @expected lists the ops that compute something, once attention is fused. */
static void check(struct fixture *f, Value (*function)(const Value *in),
                  uint64_t flags, const char *expected)
{
    const struct accel_compile_options options = { sizeof(options),
                                                   .flags = flags };
    float got[N * N], wanted[N * N];
    const char *pass = "";
    char names[400] = "";

    build(function);
    compute(f, "algebraic", wanted);
    compute(f, NULL, got);
    for (int i = 0; i < N * N; i++) {
        assert_true(fabsf(got[i] - wanted[i]) < 1e-5);
    }
    for (unsigned i = 0; strcmp(pass, "fuse-attention") != 0; i++) {
        pass = accel_pass_name(i);
        assert_ok(accel_graph_run_pass_for(g, accel_device_target(f->device),
                                           &options, pass, NULL, NULL));
    }
    assert_ok(accel_graph_visit(g, add_op_name, names));
    assert_string_equal(names, expected);
    accel_graph_destroy(g);
}

static void jax_primitives_become_the_ops_that_they_spell(void **state)
{
    check(*state, jax_softmax, 0, "softmax");
    check(*state, jax_attention, 0, "matmul_attention");
    check(*state, jax_layer_norm, 0, "layer_norm");
    check(*state, jax_gelu, 0, "gelu_tanh");
    check(*state, jax_silu, 0, "silu");
}

static void onnx_primitives_become_the_ops_that_they_spell(void **state)
{
    check(*state, onnx_rms_norm, 0, "rms_norm");
    check(*state, onnx_layer_norm, 0, "layer_norm");
    check(*state, onnx_gelu, 0, "gelu mul mul");
}

static void an_exact_compile_applies_only_the_exact_rules(void **state)
{
    check(*state, jax_softmax, ACCEL_COMPILE_EXACT,
          "reduce sub exp reduce div");
    check(*state, long_chain, ACCEL_COMPILE_EXACT, "");
}

static void near_misses_of_a_pattern_are_left_alone(void **state)
{
    check(*state, softmax_whose_exps_are_used, 0,
          "reduce sub exp reduce div add");
    check(*state, softmax_on_two_axes, 0, "reduce sub exp reduce div");
    check(*state, softmax_of_a_broadcast, 0,
          "reduce reduce sub exp reduce div");
}

static void an_identity_keeps_its_value_and_its_layout(void **state)
{
    check(*state, identity_before_a_write, 0, "copy neg exp store sub");
    check(*state, identity_of_a_view_under_a_view, 0, "copy neg");
}

int main(int argc, char **argv)
{
    static const struct CMUnitTest tests[] = {
        cmocka_unit_test(jax_primitives_become_the_ops_that_they_spell),
        cmocka_unit_test(onnx_primitives_become_the_ops_that_they_spell),
        cmocka_unit_test(an_exact_compile_applies_only_the_exact_rules),
        cmocka_unit_test(near_misses_of_a_pattern_are_left_alone),
        cmocka_unit_test(an_identity_keeps_its_value_and_its_layout),
    };

    return run_device_tests(tests, COUNT(tests), ON_DEVICE_1, argv);
}
