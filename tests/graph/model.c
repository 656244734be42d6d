/* SPDX-License-Identifier: MIT */
/* Builds, runs and checks a graph beside its reference. */
#include "model.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

/* Around each tensor in its buffer, to catch a write outside it. */
#define MARGIN 64
#define MARGIN_BYTE 0xa5

bool is_float(enum accel_dtype dtype)
{
    return element_epsilon(dtype) > 0;
}

struct size size_add(struct model *model, struct size a, struct size b)
{
    return (struct size){ accel_dim_add(model->graph, a.dim, b.dim),
                          a.n + b.n };
}

struct size size_mul(struct model *model, struct size a, struct size b)
{
    return (struct size){ accel_dim_mul(model->graph, a.dim, b.dim),
                          a.n * b.n };
}

void shape_dims(const struct shape *shape, accel_dim *dims)
{
    for (unsigned i = 0; i < shape->rank; i++) {
        dims[i] = shape->sizes[i].dim;
    }
}

static size_t shape_count(const struct shape *shape)
{
    size_t count = 1;

    for (unsigned i = 0; i < shape->rank; i++) {
        count *= shape->sizes[i].n;
    }
    return count;
}

struct tensor *new_tensor(struct model *model, struct accel_value *value,
                          enum accel_dtype dtype, struct shape shape)
{
    if (!value) {
        fail_msg("%s", accel_last_error());
    }
    assert_int_equal(accel_value_dtype(value), dtype);
    assert_int_equal(accel_value_rank(value), shape.rank);
    for (unsigned i = 0; i < shape.rank; i++) {
        assert_int_equal(accel_value_dim(value, i), shape.sizes[i].dim);
    }
    assert_in_range(model->tensor_count, 0, MODEL_MAX_TENSORS - 1);

    struct tensor *tensor = &model->tensors[model->tensor_count++];

    *tensor = (struct tensor){ value, dtype, shape, shape_count(&shape), 0, 0 };
    tensor->own = calloc(tensor->count + 1, sizeof(*tensor->own));
    tensor->elements = calloc(tensor->count + 1, sizeof(*tensor->elements));
    for (size_t i = 0; i < tensor->count; i++) {
        tensor->elements[i] = &tensor->own[i];
    }
    return tensor;
}

/*
 * This has its own generator, so that the sequence of random_bits() does not
 * depend on the sizes.
 */
static double draw(struct model *model, double spread)
{
    model->data_state = model->data_state * 6364136223846793005U + 1;

    double unit = (double)(model->data_state >> 11) * 0x1p-53;

    return spread < 0 ? unit * -spread : (2 * unit - 1) * spread;
}

static void *encode(struct model *model, enum accel_dtype dtype,
                    const struct shape *shape, const double *values,
                    double spread)
{
    size_t size = accel_dtype_size(dtype), count = shape_count(shape);
    char *data = calloc(count + 1, size);

    for (size_t i = 0; i < count; i++) {
        element_store(dtype, data + i * size,
                      values ? values[i] : draw(model, spread));
    }
    return data;
}

static struct tensor *decode(struct tensor *tensor, const char *data)
{
    for (size_t i = 0; i < tensor->count; i++) {
        tensor->own[i].value = element_load(
            tensor->dtype, data + i * accel_dtype_size(tensor->dtype));
    }
    return tensor;
}

static struct tensor *add_binding(struct model *model, struct tensor *tensor,
                                  void *initial)
{
    assert_in_range(model->binding_count, 0, MODEL_MAX_BINDINGS - 1);
    model->bindings[model->binding_count++] =
        (struct binding){ tensor, initial };
    return tensor;
}

static struct tensor *add_input(struct model *model, enum accel_dtype dtype,
                                struct shape shape, void *data)
{
    accel_dim dims[ACCEL_MAX_RANK];

    shape_dims(&shape, dims);

    struct accel_value *value =
        accel_graph_input(model->graph, "in", dtype, shape.rank, dims);

    return add_binding(
        model, decode(new_tensor(model, value, dtype, shape), data), data);
}

struct tensor *input(struct model *model, enum accel_dtype dtype,
                     struct shape shape, double spread)
{
    return add_input(model, dtype, shape,
                     encode(model, dtype, &shape, NULL, spread));
}

struct tensor *input_of(struct model *model, enum accel_dtype dtype,
                        struct shape shape, const double *values)
{
    return add_input(model, dtype, shape,
                     encode(model, dtype, &shape, values, 0));
}

struct tensor *constant(struct model *model, enum accel_dtype dtype,
                        struct shape shape, double spread)
{
    accel_dim dims[ACCEL_MAX_RANK];
    uint64_t state = model->data_state;

    /* The recipe keeps the first run's constants, so every run needs those. */
    model->data_state = model->tensor_count;
    shape_dims(&shape, dims);

    void *data = encode(model, dtype, &shape, NULL, spread);
    struct accel_value *value =
        accel_graph_constant(model->graph, dtype, shape.rank, dims, data);
    struct tensor *tensor =
        decode(new_tensor(model, value, dtype, shape), data);

    model->data_state = state;
    free(data);
    return tensor;
}

void output(struct model *model, const struct tensor *x)
{
    struct tensor *snapshot = new_tensor(model, x->value, x->dtype, x->shape);

    for (size_t i = 0; i < x->count; i++) {
        snapshot->own[i] = *x->elements[i];
    }
    assert_ok(accel_graph_output(model->graph, "out", x->value));
    add_binding(model, snapshot, NULL);
}

struct model *build_model(const struct model_case *test, size_t run)
{
    struct model *model = malloc(sizeof(*model));

    model->tensor_count = model->binding_count = 0;
    model->data_state = test->seed * 1000 + run;
    assert_ok(accel_graph_create(&model->graph));
    for (unsigned i = 0; i < MODEL_SYMBOLS; i++) {
        long max = 0;

        for (size_t r = 0; r < test->run_count; r++) {
            max = test->runs[r][i] > max ? test->runs[r][i] : max;
        }
        model->symbols[i] = (struct size){
            accel_graph_symbol(model->graph, i ? "S" : "T", 0, max),
            test->runs[run][i],
        };
    }
    random_seed(test->seed);
    test->build(model, test->seed);
    return model;
}

void free_model(struct model *model)
{
    for (size_t i = 0; i < model->tensor_count; i++) {
        free(model->tensors[i].own);
        free(model->tensors[i].elements);
    }
    for (size_t i = 0; i < model->binding_count; i++) {
        free(model->bindings[i].initial);
    }
    accel_graph_destroy(model->graph);
    free(model);
}

static size_t bytes_of(const struct tensor *tensor)
{
    return tensor->count * accel_dtype_size(tensor->dtype);
}

bool agrees(double got, struct element expected)
{
    return isinf(expected.error) || got == expected.value ||
           (isnan(got) && isnan(expected.value)) ||
           fabs(got - expected.value) <= expected.error;
}

struct run {
    const struct model_case *test;
    size_t number;
    struct model_tally *tally;
};

static void compare(const struct run *run, size_t index,
                    const struct tensor *expected, const uint8_t *data)
{
    for (size_t i = 0; i < expected->count; i++) {
        struct element element = *expected->elements[i];
        double got = element_load(expected->dtype,
                                  data + i * accel_dtype_size(expected->dtype));

        if (!agrees(got, element)) {
            fail_msg("seed %" PRIu64 " without \"%s\", run %zu, tensor %zu, "
                     "element %zu: %.9g, not %.9g within %g",
                     run->test->seed,
                     run->test->skip_passes ? run->test->skip_passes : "",
                     run->number, index, i, got, element.value, element.error);
        }
        run->tally->elements++;
        run->tally->tight += element.error == 0 ||
                             element.error < 0.1 * (0.5 + fabs(element.value));
    }
    for (size_t i = 0; i < MARGIN; i++) {
        assert_int_equal(*(data - 1 - i), MARGIN_BYTE);
        assert_int_equal(data[bytes_of(expected) + i], MARGIN_BYTE);
    }
}

static void launch_and_compare(struct fixture *fixture, const struct run *run,
                               struct accel_recipe *recipe,
                               const struct model *model)
{
    struct accel_binding tensors[MODEL_MAX_BINDINGS];
    const int64_t symbols[] = { model->symbols[0].n, model->symbols[1].n };
    const struct accel_launch launch = { sizeof(launch), tensors,
                                         model->binding_count, symbols,
                                         MODEL_SYMBOLS };
    size_t size = MARGIN;
    void *mapping;

    for (size_t i = 0; i < model->binding_count; i++) {
        tensors[i].offset = size;
        size += (bytes_of(model->bindings[i].expected) + 7) / 8 * 8 + MARGIN;
    }

    struct accel_buffer *buffer = new_buffer(fixture->device, size);

    assert_ok(accel_buffer_map(buffer, &mapping));

    uint8_t *memory = memset(mapping, MARGIN_BYTE, size);

    for (size_t i = 0; i < model->binding_count; i++) {
        tensors[i].buffer = buffer;
        if (model->bindings[i].initial) {
            memcpy(memory + tensors[i].offset, model->bindings[i].initial,
                   bytes_of(model->bindings[i].expected));
        }
    }
    assert_ok(accel_recipe_launch(recipe, fixture->stream, &launch));
    assert_fails(accel_stream_synchronize(fixture->stream, PATIENCE),
                 run->test->failure ? ACCEL_ERROR_JOB_FAILED : ACCEL_OK,
                 run->test->failure);
    for (size_t i = 0; i < model->binding_count && !run->test->failure; i++) {
        struct model_tally uncounted = { 0 };
        struct run part = *run;

        part.tally = model->bindings[i].initial ? &uncounted : run->tally;
        compare(&part, i, model->bindings[i].expected,
                memory + tensors[i].offset);
    }
    accel_buffer_destroy(buffer);
}

struct model_tally check_model(struct fixture *fixture,
                               const struct model_case *test)
{
    const struct accel_compile_options options = {
        .struct_size = sizeof(options),
        .skip_passes = test->skip_passes,
        .sram_size = test->sram_size,
        .flags = test->sram_size ? ACCEL_COMPILE_LEAST_TRAFFIC : 0,
    };
    struct accel_recipe *recipe = NULL;
    struct model_tally tally = { 0 };
    uint64_t jobs = stream_counter(fixture->stream, "jobs");

    for (size_t number = 0; number < test->run_count; number++) {
        struct model *model = build_model(test, number);

        if (!recipe) {
            assert_ok(accel_graph_compile(model->graph, fixture->device,
                                          &options, &recipe));
        }
        launch_and_compare(fixture, &(struct run){ test, number, &tally },
                           recipe, model);
        free_model(model);
    }
    accel_recipe_destroy(recipe);
    assert_int_equal(stream_counter(fixture->stream, "jobs"),
                     jobs + (test->failure ? 0 : test->run_count));
    return tally;
}
