/* SPDX-License-Identifier: MIT */
/* The tensors and steps of a random graph. */
#include "sample.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "accel/inspect.h"

struct sample sample;

struct seeds seeds_to_run(uint64_t usual_count)
{
    const char *seed = getenv("SEED"), *count = getenv("GRAPHS");

    return (struct seeds){ seed ? strtoull(seed, NULL, 10) : 0,
                           count  ? strtoull(count, NULL, 10)
                           : seed ? 1
                                  : usual_count };
}

void sample_begin(uint64_t seed)
{
    /* Consecutive seeds would give related first numbers. */
    random_seed(digest_add(DIGEST_START, &seed, sizeof(seed)));
    sample = (struct sample){ seed, .block = &sample.top, .stage = "building" };
    assert_ok(accel_graph_create(&sample.graph));
}

void sample_end(void)
{
    while (sample.allocations) {
        void **next = *sample.allocations;

        free(sample.allocations);
        sample.allocations = next;
    }
    accel_graph_destroy(sample.graph);
}

void *sample_alloc(size_t count, size_t size)
{
    void **link = calloc(1, sizeof(max_align_t) + count * size);

    assert_non_null(link);
    *link = sample.allocations;
    sample.allocations = link;
    return (max_align_t *)link + 1;
}

void sample_print(void)
{
    char *text;

    assert_ok(accel_graph_to_text(sample.graph, &text));
    fputs(text, stdout);
    free(text);
    for (unsigned i = 0; i < sample.symbol_count; i++) {
        printf("# n%u = %" PRId64 "\n", i, sample.symbols[i].n);
    }
}

void sample_fail(const char *format, ...)
{
    char message[1024];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(message, sizeof(message), format, arguments);
    va_end(arguments);
    sample_print();
    fail_msg("SEED=%" PRIu64 ", %s: %s", sample.seed, sample.stage, message);
    abort();
}

void sample_require(enum accel_status status)
{
    if (status != ACCEL_OK) {
        sample_fail("%s", accel_last_error());
    }
}

struct list list_of(const struct size *sizes, unsigned count)
{
    struct list list = { 0 };

    for (unsigned i = 0; i < count; i++) {
        list_add(&list, sizes[i]);
    }
    return list;
}

void list_set(struct list *list, unsigned index, struct size size)
{
    list->dim[index] = size.dim;
    list->n[index] = size.n;
}

void list_add(struct list *list, struct size size)
{
    assert_true(list->count < LIST_MAX);
    list_set(list, list->count++, size);
}

void list_add_number(struct list *list, int64_t number)
{
    list_add(list, N(number));
}

struct size list_at(const struct list *list, unsigned index)
{
    return (struct size){ list->dim[index], list->n[index] };
}

int list_find(const struct list *list, int64_t number)
{
    for (unsigned i = 0; i < list->count; i++) {
        if (list->n[i] == number) {
            return (int)i;
        }
    }
    return -1;
}

int64_t list_product(const struct list *list)
{
    int64_t product = 1;

    for (unsigned i = 0; i < list->count; i++) {
        product *= list->n[i];
    }
    return product;
}

bool same_dims(const struct list *a, const struct list *b)
{
    return a->count == b->count &&
           memcmp(a->dim, b->dim, a->count * sizeof(*a->dim)) == 0;
}

void walk_next(struct walk *walk)
{
    walk->index++;
    for (unsigned axis = walk->shape->count; axis-- > 0;) {
        if (++walk->at[axis] < walk->shape->n[axis]) {
            return;
        }
        walk->at[axis] = 0;
    }
}

int64_t offset_in(const struct tensor *x, const int64_t *at)
{
    int64_t offset = 0;

    for (unsigned axis = 0; axis < x->shape.count; axis++) {
        if (at[axis] < 0 || at[axis] >= x->shape.n[axis]) {
            return -1;
        }
        offset = offset * x->shape.n[axis] + at[axis];
    }
    return offset;
}

size_t broadcast_offset(const struct tensor *x, const struct walk *walk)
{
    const int64_t *at = walk->at + walk->shape->count - x->shape.count;
    size_t offset = 0;

    for (unsigned axis = 0; axis < x->shape.count; axis++) {
        offset =
            offset * x->shape.n[axis] + (x->shape.n[axis] == 1 ? 0 : at[axis]);
    }
    return offset;
}

struct tensor *tensor_new(enum accel_dtype dtype, struct list shape)
{
    struct tensor *x = sample_alloc(1, sizeof(*x));

    *x = (struct tensor){ .dtype = dtype,
                          .shape = shape,
                          .count = list_product(&shape),
                          .hidden = sample.block != &sample.top };
    if (x->count <= 16 * LARGEST) {
        x->values = sample_alloc(2 * x->count, sizeof(real));
        x->slack = x->values + x->count;
    }
    return x;
}

void pool_add(struct tensor *x)
{
    assert_true(sample.pool_count < SAMPLE_TENSORS);
    sample.pool[sample.pool_count++] = x;
}

static void bind(const struct tensor *before, struct tensor *after)
{
    assert_true(sample.binding_count < SAMPLE_TENSORS);
    sample.bindings[sample.binding_count++] = (struct binding){ before, after };
}

static struct tensor *added(struct tensor *x, struct accel_value *value)
{
    sample_require(value ? ACCEL_OK : ACCEL_ERROR_INVALID);
    x->value = value;
    return x;
}

struct tensor *as_input(struct tensor *x)
{
    bind(x, x);
    return added(x, accel_graph_input(sample.graph, "in", x->dtype,
                                      x->shape.count, x->shape.dim));
}

struct tensor *as_constant(struct tensor *x)
{
    size_t size = accel_dtype_size(x->dtype);
    char *data = sample_alloc(x->count, size);

    for (size_t i = 0; i < x->count; i++) {
        real_store(x->dtype, data + i * size, x->values[i]);
    }
    return added(x, accel_graph_constant(sample.graph, x->dtype, x->shape.count,
                                         x->shape.dim, data));
}

void add_output(struct tensor *x)
{
    if (!x->is_output) {
        sample_require(accel_graph_output(sample.graph, "out", x->observed));
        bind(NULL, x);
    }
    x->is_output = true;
}

struct step *step_new(const char *op, void (*reference)(struct step *),
                      struct tensor *const *operands, unsigned count)
{
    struct step *step = sample_alloc(1, sizeof(*step));

    step->op = op;
    step->reference = reference;
    while (step->x_count < count && operands[step->x_count]) {
        step->x[step->x_count] = operands[step->x_count];
        step->x_count++;
    }
    return step;
}

static struct accel_attr *add_attr(struct step *step, const char *name,
                                   struct list numbers)
{
    unsigned index = step->attr_count++;

    assert_true(index < STEP_ATTRS);
    step->numbers[index] = sample_alloc(1, sizeof(numbers));
    *step->numbers[index] = numbers;
    step->attrs[index].name = name;
    return &step->attrs[index];
}

struct accel_attr *set_size(struct step *step, const char *name,
                            struct size size)
{
    struct accel_attr *attr = add_attr(step, name, LIST_OF(size));

    attr->integer = size.dim;
    return attr;
}

struct accel_attr *set_number(struct step *step, const char *name,
                              int64_t number)
{
    return set_size(step, name, N(number));
}

void set_list(struct step *step, const char *name, struct list list)
{
    struct accel_attr *attr = add_attr(step, name, list);

    attr->list = list_attr(step, name)->dim;
    attr->count = list.count;
}

void set_word(struct step *step, const char *name, const char *const *words,
              unsigned choice)
{
    add_attr(step, name, LIST_OF(N(choice)))->word = words[choice];
}

const struct list *list_attr(const struct step *step, const char *name)
{
    for (unsigned i = 0; i < step->attr_count; i++) {
        if (strcmp(step->attrs[i].name, name) == 0) {
            return step->numbers[i];
        }
    }
    sample_fail("%s has no attribute %s", step->op, name);
}

int64_t number_attr(const struct step *step, const char *name)
{
    return list_attr(step, name)->n[0];
}

void step_result(struct step *step, enum accel_dtype dtype, struct list shape)
{
    step->y[step->y_count++] = tensor_new(dtype, shape);
}

struct tensor *step_apply(struct step *step)
{
    struct accel_value *operands[STEP_OPERANDS], *results[STEP_RESULTS];

    if (step->y_count && step->y[0]->count > LARGEST) {
        return NULL;
    }
    for (unsigned i = 0; i < step->x_count; i++) {
        operands[i] = step->x[i]->value;
    }
    sample_require(accel_graph_apply(sample.graph, step->op, operands,
                                     step->x_count, step->attrs, results,
                                     step->y_count));
    return step_record(step, results);
}

struct tensor *step_giving(struct step *step, enum accel_dtype dtype,
                           struct list shape)
{
    step_result(step, dtype, shape);
    return step_apply(step);
}

struct tensor *step_record(struct step *step,
                           struct accel_value *const *results)
{
    struct block *block = sample.block;

    for (unsigned i = 0; i < step->y_count; i++) {
        struct tensor *y = added(step->y[i], results[i]);

        if (accel_value_dtype(y->value) != y->dtype ||
            accel_value_rank(y->value) != y->shape.count) {
            sample_fail("result %u of %s is %s of rank %u, not %s of rank %u",
                        i, step->op,
                        accel_dtype_name(accel_value_dtype(y->value)),
                        accel_value_rank(y->value), accel_dtype_name(y->dtype),
                        y->shape.count);
        }
        for (unsigned axis = 0; axis < y->shape.count; axis++) {
            y->shape.dim[axis] = accel_value_dim(y->value, (int)axis);
        }
        y->step = step;
        y->observed =
            y->is_state && !y->hidden
                ? accel_graph_op(sample.graph, "copy", &y->value, 1, NULL)
                : y->value;
    }
    for (unsigned i = step->y_count; i-- > 0;) {
        pool_add(step->y[i]);
    }
    *(block->last ? &block->last->next : &block->first) = step;
    block->last = step;
    return step->y[0];
}

struct tensor *step_record_one(struct step *step, struct accel_value *result)
{
    return step_record(step, &result);
}
