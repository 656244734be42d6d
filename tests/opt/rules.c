/* SPDX-License-Identifier: MIT */
/*
 * Runs the left side of every algebraic rule, in every type that it allows,
 * with and without the pass, on special and random values.
 */
#include <float.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "accel/accel.h"
#include "compiler/passes/algebraic/rules.h"

#include "../support/device.h"

#define ROWS 96
#define COLUMNS 24
#define ELEMENTS (ROWS * COLUMNS)

static const double specials[] = {
    0,     -0.0,     1,      -1,     2,       0.5,      3,    1e-5,
    -8,    100,      -100,   255,    256,     65504,    -4e4, 6e-8,
    1e-20, 1e-40,    7e12,   1.8e19, -1.9e19, 3e18,     2e38, FLT_MAX,
    1e154, -DBL_MAX, 5e-324, 0x1p31, -0x1p31, INFINITY, NAN,  -INFINITY,
};

struct trial {
    struct fixture *fixture;
    const struct parsed_rule *rule;
    /* The result's type, that of x and the scalars, and the type t. */
    enum accel_dtype result, operand, via;
    double constant;
    int axis;
    struct accel_graph *graph;
    struct accel_tensor *tensors[VARIABLE_COUNT + 1];
    size_t input_count;
};

static void store(enum accel_dtype dtype, void *element, double value)
{
    size_t size = accel_dtype_size(dtype);
    uint64_t bits = fabs(value) < 0x1p63 ? (uint64_t)(int64_t)value
                                         : UINT64_C(1) << (8 * size - 1);

    if (dtype == ACCEL_F64) {
        memcpy(element, &value, size);
    } else if (dtype == ACCEL_F32) {
        *(float *)element = (float)value;
    } else if (dtype_is_float(dtype)) {
        element_store(dtype, element, value);
    } else {
        bits = dtype == ACCEL_BOOL ? bits & 1 : bits;
        memcpy(element, &bits, size);
    }
}

static double load(enum accel_dtype dtype, const void *element)
{
    return dtype == ACCEL_F64 ? *(const double *)element
                              : element_load(dtype, element);
}

/*
 * Each row holds one special value repeated, random multiples of a special
 * value, or mostly ordinary values. The last four rows are random bits.
 */
static void fill(enum accel_dtype dtype, char *data, size_t count)
{
    size_t size = accel_dtype_size(dtype), n = COUNT(specials);

    for (size_t i = 0; i < count; i++) {
        size_t row = i / COLUMNS;
        double value = 6 * random_unit();

        if (count == COLUMNS || row >= 2 * n) {
            value = random_below(row % 2 ? 1000 : 12) ? value : PICK(specials);
        } else {
            value = specials[row % n] * (row < n ? 1 : random_unit());
        }
        store(dtype, data + i * size, value);
        if (row >= ROWS - 4 && dtype != ACCEL_BOOL) {
            random_bytes(data + i * size, size);
        }
    }
}

static struct accel_value *add_input(struct trial *t, enum accel_dtype dtype,
                                     unsigned rank, const int64_t *shape)
{
    static uint64_t data[ELEMENTS];
    struct accel_tensor **tensor = &t->tensors[t->input_count++];

    fill(dtype, (char *)data, shape[0] * (rank > 1 ? shape[1] : 1));
    assert_ok(
        accel_tensor_allocate(t->fixture->stream, dtype, rank, shape, tensor));
    assert_ok(accel_tensor_write(t->fixture->stream, *tensor, data, NULL));
    return accel_graph_input(t->graph, "in", dtype, rank, shape);
}

static bool uses(const struct pattern *pattern, enum variable variable)
{
    for (unsigned i = 0; i < pattern->term_count; i++) {
        for (unsigned j = 0; j < pattern->terms[i].operand_count; j++) {
            if (pattern->terms[i].operands[j] == variable) {
                return true;
            }
        }
    }
    return false;
}

static struct accel_value *add_variable(struct trial *t, enum variable variable)
{
    const int64_t shape[] = { ROWS, COLUMNS }, column[] = { ELEMENTS, 1 };
    const int64_t one[] = { 1, 1 };

    switch (variable) {
    case VAR_X:
        return add_input(t, t->operand, 2, shape);
    case VAR_C:
    case VAR_D:
        return accel_graph_scalar(t->graph, t->operand,
                                  variable == VAR_C ? t->constant
                                                    : PICK(specials));
    case VAR_W:
    case VAR_B:
        return add_input(t, t->result, 1, &shape[1]);
    case VAR_P:
        return accel_graph_matmul(
            t->graph, add_input(t, t->result, 2, column),
            accel_graph_constant(t->graph, ACCEL_F32, 2, one, &(float){ 1 }),
            t->result);
    case VAR_T:
    case VAR_U:
        return accel_graph_constant(t->graph,
                                    variable == VAR_T ? t->via : t->result, 0,
                                    NULL, &(uint64_t){ 0 });
    default:
        return add_input(t, t->result, 2, shape);
    }
}

/* Returns the number of elements. */
static size_t compute(struct trial *t, const char *skip, void *data)
{
    const struct accel_compile_options options = { sizeof(options), skip };
    struct accel_tensor_layout layout = { .struct_size = sizeof(layout) };
    struct accel_tensor **result = &t->tensors[t->input_count];
    struct accel_recipe *recipe;
    size_t count = 1;

    assert_ok(
        accel_graph_compile(t->graph, t->fixture->device, &options, &recipe));
    assert_ok(accel_recipe_run(recipe, t->fixture->stream, t->tensors,
                               t->input_count + 1, NULL));
    assert_ok(accel_tensor_read(t->fixture->stream, *result, data, NULL));
    assert_ok(accel_tensor_get_layout(*result, &layout));
    for (unsigned i = 0; i < layout.rank; i++) {
        count *= layout.shape[i];
    }
    accel_tensor_destroy(*result);
    *result = NULL;
    accel_recipe_destroy(recipe);
    return count;
}

static bool agree(const struct trial *t, const void *got, const void *wanted)
{
    if (!memcmp(got, wanted, accel_dtype_size(t->result))) {
        return true;
    }
    if (!dtype_is_float(t->result)) {
        return false;
    }

    double a = load(t->result, got), b = load(t->result, wanted);
    double epsilon =
        t->result == ACCEL_F64 ? DBL_EPSILON : element_epsilon(t->result);

    if (!isfinite(a) || !isfinite(b)) {
        return isnan(a) && isnan(b);
    }
    return t->rule->rule->flags & INEXACT &&
           fabs(a - b) <= 16 * epsilon * fmax(1, fabs(b));
}

static void compare(struct trial *t)
{
    static uint64_t got[ELEMENTS], wanted[ELEMENTS];
    size_t size = accel_dtype_size(t->result);
    size_t count = compute(t, "algebraic", wanted);

    assert_int_equal(compute(t, NULL, got), count);
    for (size_t i = 0; i < count; i++) {
        const char *a = (char *)got + i * size, *b = (char *)wanted + i * size;

        if (!agree(t, a, b)) {
            fail_msg("%s, %s from %s via %s, c = %g: row %zu has %.9g for %.9g",
                     t->rule->rule->search, accel_dtype_name(t->result),
                     accel_dtype_name(t->operand), accel_dtype_name(t->via),
                     t->constant, i / COLUMNS, load(t->result, a),
                     load(t->result, b));
        }
    }
}

/* Whether the pass keeps the graph's root, with these flags. */
static bool survives(struct trial *t, struct accel_value *root, uint64_t flags)
{
    const struct accel_compile_options options = { sizeof(options),
                                                   .flags = flags };

    assert_ok(accel_graph_run_pass_for(t->graph,
                                       accel_device_target(t->fixture->device),
                                       &options, "algebraic", NULL, NULL));
    return graph_node_before(t->graph, NULL)->inputs[0] == root;
}

/* Returns whether the pass applied the rule with these types and constant. */
static bool try_rule(struct trial t)
{
    struct match match = { .axis = t.axis, .length = t.axis ? ROWS : COLUMNS };
    struct accel_value *root = NULL;
    bool matches = true;

    assert_ok(accel_graph_create(&t.graph));
    for (unsigned i = 0; i < VARIABLE_COUNT; i++) {
        if (uses(&t.rule->search, i)) {
            match.nodes[i] = add_variable(&t, i);
            matches &= match.nodes[i] != NULL;
        }
    }
    if (matches) {
        root = pattern_build(t.graph, &t.rule->search, &match, t.result, false);
    }
    matches = root && root->dtype == t.result &&
              accel_graph_output(t.graph, "out", root) == ACCEL_OK &&
              rule_matches(t.rule, root, &match);
    if (matches) {
        compare(&t);
        /* For some constants, another rule takes a part of the pattern first.
         */
        matches = !survives(
            &t, root, t.rule->rule->flags & INEXACT ? 0 : ACCEL_COMPILE_EXACT);
    }
    for (size_t i = 0; i < t.input_count; i++) {
        accel_tensor_destroy(t.tensors[i]);
    }
    accel_graph_destroy(t.graph);
    return matches;
}

static unsigned try_constants_and_axes(struct trial t)
{
    const char *text = t.rule->rule->search;
    size_t constants = uses(&t.rule->search, VAR_C) ? COUNT(specials) : 1;
    int axes = strstr(text, "sum(") ? 2 : 1;
    unsigned count = 0;

    for (size_t i = 0; i < constants; i++) {
        t.constant = specials[i];
        for (t.axis = 0; t.axis < axes; t.axis++) {
            count += try_rule(t);
        }
    }
    return count;
}

static unsigned try_types(struct trial t)
{
    const char *text = t.rule->rule->search;
    bool any_operand = strstr(text, "like(c") || strstr(text, "like(x") ||
                       strstr(text, "c < d");
    bool any_via = uses(&t.rule->search, VAR_U);
    enum accel_dtype operand = strchr(text, '?') ? ACCEL_BOOL : t.result;
    unsigned count = 0;

    for (t.operand = 1; accel_dtype_name(t.operand); t.operand++) {
        for (t.via = 1; accel_dtype_name(t.via); t.via++) {
            if ((any_operand || t.operand == operand) &&
                (any_via || t.via == t.result)) {
                count += try_constants_and_axes(t);
            }
        }
    }
    return count;
}

static void every_rule_keeps_the_results_that_it_promises(void **state)
{
    const struct parsed_rule *rules;
    size_t count;

    assert_ok(rules_get(&rules, &count));
    for (size_t i = 0; i < count; i++) {
        struct trial t = { *state, &rules[i] };
        uint32_t types = t.rule->rule->types;
        unsigned total = 0;

        for (t.result = 1; accel_dtype_name(t.result); t.result++) {
            unsigned matches = types >> t.result & 1 ? try_types(t) : 1;

            if (!matches && types != UINT32_MAX) {
                fail_msg("%s is never applied in %s", t.rule->rule->search,
                         accel_dtype_name(t.result));
            }
            total += matches;
        }
        assert_true(total > 0);
    }
}

int main(int argc, char **argv)
{
    static const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_rule_keeps_the_results_that_it_promises),
    };

    /* This is the kind of E4M3 that element_load() decodes. */
    fixture_settings = "e4m3-max=448";
    return run_device_tests(tests, COUNT(tests), ON_DEVICE_1, argv);
}
