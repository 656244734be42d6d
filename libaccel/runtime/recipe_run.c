/* SPDX-License-Identifier: MIT */
/* Launches a recipe on tensors of any layout. */
#include <stdlib.h>
#include <string.h>

#include "runtime/recipe_symbols.h"
#include "runtime/tensor.h"

struct argument {
    /* The caller's tensor, or NULL. */
    struct accel_tensor *given;
    /* What the job gets in its place, or NULL. This holds a reference. */
    struct accel_tensor *own;
    size_t index;
    bool written;
    /* The job cannot use @given where it is. */
    bool moved;
};

struct run {
    const struct recipe_image *image;
    struct accel_stream *stream;
    size_t count;
    struct argument *arguments;
    /* The arguments that the job may use where they are, by address. */
    struct argument **sorted;
    struct accel_binding *bindings;
    int64_t *symbols, *values;
};

static const char *name_of(const struct run *run, size_t index)
{
    return run->image->strings.items + run->image->tensors.items[index].name;
}

static enum accel_status take_argument(struct run *run, size_t index,
                                       struct accel_tensor *given)
{
    const struct recipe_tensor *wanted = &run->image->tensors.items[index];
    enum accel_status status;

    run->arguments[index] = (struct argument){
        .given = given,
        .index = index,
        .written = wanted->written,
        .moved = given && !given->dense,
    };
    if (!given) {
        return wanted->written
                   ? ACCEL_OK
                   : error_set(ACCEL_ERROR_INVALID, "run: input \"%s\" is NULL",
                               name_of(run, index));
    }
    if (given->layout.dtype != wanted->dtype ||
        given->layout.rank != wanted->rank) {
        return error_set(
            ACCEL_ERROR_INVALID,
            "run: tensor \"%s\" is %s of rank %u, but the recipe "
            "takes %s of rank %u",
            name_of(run, index), accel_dtype_name(given->layout.dtype),
            given->layout.rank, accel_dtype_name(wanted->dtype), wanted->rank);
    }
    status = tensor_check_use(given, run->stream, wanted->written);
    return status == ACCEL_OK
               ? ACCEL_OK
               : error_set(status, "run: tensor \"%s\": %s",
                           name_of(run, index), accel_last_error());
}

/* Checks the shape of a tensor that was given, or allocates one with it. */
static enum accel_status apply_shape(struct run *run, struct argument *argument)
{
    const struct recipe_tensor *wanted =
        &run->image->tensors.items[argument->index];
    const struct accel_tensor *given = argument->given;
    int64_t shape[ACCEL_MAX_RANK];

    for (unsigned axis = 0; axis < wanted->rank; axis++) {
        shape[axis] = dim_value(wanted->shape[axis], run->values);
    }
    if (!given) {
        return accel_tensor_allocate(run->stream, wanted->dtype, wanted->rank,
                                     shape, &argument->own);
    }
    if (memcmp(shape, given->layout.shape, wanted->rank * sizeof(*shape)) !=
        0) {
        return error_set(ACCEL_ERROR_INVALID,
                         "run: tensor \"%s\" has the shape %s, but the recipe "
                         "needs %s",
                         name_of(run, argument->index),
                         number_list(wanted->rank, given->layout.shape).text,
                         number_list(wanted->rank, shape).text);
    }
    return ACCEL_OK;
}

static uint64_t start_of(const struct argument *argument)
{
    return tensor_address(argument->given);
}

static uint64_t end_of(const struct argument *argument)
{
    return start_of(argument) + argument->given->span;
}

static int by_address(const void *left, const void *right)
{
    uint64_t a = start_of(*(struct argument *const *)left);
    uint64_t b = start_of(*(struct argument *const *)right);

    return (a > b) - (a < b);
}

/* Moves each input that overlaps a tensor that the job writes in place. */
static enum accel_status separate(struct run *run)
{
    const struct argument *writer = NULL;
    bool any_written = false;
    size_t count = 0;

    for (size_t i = 0; i < run->count; i++) {
        struct argument *argument = &run->arguments[i];

        if (argument->given && argument->given->span && !argument->moved) {
            run->sorted[count++] = argument;
            any_written |= argument->written;
        }
    }
    if (!any_written) {
        return ACCEL_OK;
    }
    qsort(run->sorted, count, sizeof(*run->sorted), by_address);
    for (size_t i = 0; i < count; i++) {
        struct argument *argument = run->sorted[i];

        argument->moved = writer && start_of(argument) < end_of(writer);
        if (argument->moved && argument->written) {
            return error_set(ACCEL_ERROR_INVALID,
                             "run: tensors \"%s\" and \"%s\" overlap, and both "
                             "are written",
                             name_of(run, writer->index),
                             name_of(run, argument->index));
        }
        writer = argument->written ? argument : writer;
    }
    for (writer = NULL; count-- > 0;) {
        struct argument *argument = run->sorted[count];

        argument->moved |= writer && start_of(writer) < end_of(argument);
        writer = argument->written ? argument : writer;
    }
    return ACCEL_OK;
}

static enum accel_status prepare(struct run *run,
                                 struct accel_tensor *const *tensors,
                                 const int64_t *symbols)
{
    for (size_t i = 0; i < run->count; i++) {
        TRY(take_argument(run, i, tensors[i]));
    }
    for (size_t i = 0; i < run->image->symbols.count; i++) {
        run->symbols[i] = symbols ? symbols[i] : ACCEL_INFER;
    }
    TRY(recipe_infer_symbols(run->image, tensors, run->symbols, run->values));
    TRY(recipe_evaluate(run->image, run->symbols, run->values));
    for (size_t i = 0; i < run->count; i++) {
        TRY(apply_shape(run, &run->arguments[i]));
    }
    return separate(run);
}

static enum accel_status launch(struct run *run, struct accel_recipe *recipe)
{
    const struct accel_launch launch = {
        .struct_size = sizeof(launch),
        .tensors = run->bindings,
        .tensor_count = run->count,
        .symbols = run->symbols,
        .symbol_count = run->image->symbols.count,
    };
    struct argument *end = run->arguments + run->count;

    for (struct argument *a = run->arguments; a < end; a++) {
        /* A written tensor is copied in too, since it may be an input. */
        if (a->moved) {
            TRY(tensor_clone(run->stream, a->given, &a->own));
        }
        run->bindings[a->index] = tensor_binding(a->own ? a->own : a->given);
    }
    TRY(accel_recipe_launch(recipe, run->stream, &launch));
    for (struct argument *a = run->arguments; a < end; a++) {
        if (a->moved && a->written) {
            TRY(accel_tensor_copy(run->stream, a->given, a->own));
        }
    }
    return ACCEL_OK;
}

/* One allocation, at @arguments, holds all the arrays. */
static enum accel_status make_arrays(struct run *run)
{
    size_t numbers = run->image->symbols.count + run->image->exprs.count;

    run->arguments = calloc(1, (run->count + 1) * (sizeof(*run->arguments) +
                                                   sizeof(*run->sorted) +
                                                   sizeof(*run->bindings)) +
                                   numbers * sizeof(int64_t));
    if (!run->arguments) {
        return error_no_memory();
    }
    run->bindings = (void *)(run->arguments + run->count);
    run->symbols = (void *)(run->bindings + run->count);
    run->values = run->symbols + run->image->symbols.count;
    run->sorted = (void *)(run->symbols + numbers);
    return ACCEL_OK;
}

enum accel_status accel_recipe_run(struct accel_recipe *recipe,
                                   struct accel_stream *stream,
                                   struct accel_tensor **tensors, size_t count,
                                   const int64_t *symbols)
{
    REQUIRE(recipe);
    REQUIRE(stream);
    if (count) {
        REQUIRE(tensors);
    }

    struct run run = { recipe_image_of(recipe), stream, count };
    enum accel_status status;

    if (count != recipe_bound_tensors(run.image)) {
        return error_set(ACCEL_ERROR_INVALID,
                         "run: the recipe takes %zu tensors, but got %zu",
                         recipe_bound_tensors(run.image), count);
    }
    TRY(make_arrays(&run));
    status = prepare(&run, tensors, symbols);
    if (status == ACCEL_OK) {
        status = launch(&run, recipe);
    }
    for (size_t i = 0; i < count; i++) {
        if (status == ACCEL_OK && !tensors[i]) {
            tensors[i] = run.arguments[i].own;
        } else {
            accel_tensor_destroy(run.arguments[i].own);
        }
    }
    free(run.arguments);
    return status;
}
