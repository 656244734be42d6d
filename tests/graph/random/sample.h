/* SPDX-License-Identifier: MIT */
/*
 * The random graph that is being tested. Each of its ops is a step, which keeps
 * the operands and attributes that its reference needs.
 */
#ifndef TESTS_GRAPH_RANDOM_SAMPLE_H
#define TESTS_GRAPH_RANDOM_SAMPLE_H

#include "../definitions.h"

#define LIST_MAX (2 * ACCEL_MAX_RANK)
#define STEP_OPERANDS (2 + ACCEL_MAX_RANK)
#define STEP_RESULTS 4
#define STEP_ATTRS 20
#define STEP_REGIONS 3
#define SAMPLE_SYMBOLS 4
#define SAMPLE_TENSORS 512
/* An op whose result would have more elements is left out. */
#define LARGEST 600000

/* A size in the graph, and what it is at launch. */
struct size {
    accel_dim dim;
    int64_t n;
};

static inline struct size N(int64_t number) {
    return (struct size){ number, number };
}

/* A shape, or an attribute's list. */
struct list {
    unsigned count;
    accel_dim dim[LIST_MAX];
    int64_t n[LIST_MAX];
};

#define LIST_OF(...)                        \
    list_of((struct size[]){ __VA_ARGS__ }, \
            COUNT(((struct size[]){ __VA_ARGS__ })))

struct tensor {
    struct accel_value *value;
    /* What becomes an output: @value, or a copy if a store can change that. */
    struct accel_value *observed;
    enum accel_dtype dtype;
    struct list shape;
    size_t count;
    /* What the device computed with no pass. In a region, the reference. */
    real *values;
    /*
     * How far a correct result may be from each of the @values. Zero demands
     * the same value, down to the sign of a zero, and infinity demands nothing.
     */
    real *slack;
    /* The step that made it, or NULL for an input, constant or argument. */
    struct step *step;
    /* The device's result cannot be read, since it is inside a region. */
    bool hidden;
    /* It is the input that stores write to, or a view of that. */
    bool is_state;
    /* The MME's epilogue or the attention kernel need not round it. */
    bool unrounded;

    bool is_output;
};

/* The steps of a region, or of the whole graph. */
struct block {
    struct step *first, *last;
    struct tensor *arguments[STEP_OPERANDS], *results[STEP_RESULTS];
};

struct step {
    const char *op;
    /* Calls one of expect.h's functions for each element of each result. */
    void (*reference)(struct step *step);
    struct tensor *x[STEP_OPERANDS], *y[STEP_RESULTS];
    unsigned x_count, y_count, attr_count;
    /* A bit for each operand that selects elements, such as indices. */
    unsigned selectors;
    struct accel_attr attrs[STEP_ATTRS + 1];
    /* The attributes' values at launch. */
    struct list *numbers[STEP_ATTRS];
    /* For the reference. */
    const void *detail;
    const struct window *windows;
    struct block *regions[STEP_REGIONS];
    struct step *next;
};

/* An input or an output. */
struct binding {
    /* What it holds before the launch, or NULL, and after it. */
    const struct tensor *before;
    struct tensor *after;
};

struct sample {
    uint64_t seed;
    struct accel_graph *graph;
    struct block top, *block;
    struct size symbols[SAMPLE_SYMBOLS];
    unsigned symbol_count;
    struct binding bindings[SAMPLE_TENSORS];
    size_t binding_count;
    /* The tensors that a new op may use, oldest first. */
    struct tensor *pool[SAMPLE_TENSORS];
    size_t pool_count;
    /* The input that stores write to, or NULL. */
    struct binding *state;
    /* It will be partitioned, so no size of an output may depend on data. */
    bool sharded;
    /* It is compiled with the inexact rewrite rules. */
    bool inexact;
    /* Some size depends on data, and so cannot be that of an input. */
    bool has_data_sizes;
    /* What is being done, for a failure's message. */
    char stage[128];
    void **allocations;
};

extern struct sample sample;

struct seeds {
    uint64_t first, count;
};

/* From SEED and GRAPHS in the environment. With only SEED, there is one. */
struct seeds seeds_to_run(uint64_t usual_count);

void sample_begin(uint64_t seed);
void sample_end(void);
/* Zeroed, and freed by sample_end(). */
void *sample_alloc(size_t count, size_t size);
/* Prints the graph's text, and the values of its symbols. */
void sample_print(void);
/* Prints the seed and the graph's text, and fails the test. */
_Noreturn void sample_fail(const char *format, ...)
    __attribute__((format(printf, 1, 2)));
void sample_require(enum accel_status status);

struct list list_of(const struct size *sizes, unsigned count);
void list_add(struct list *list, struct size size);
void list_add_number(struct list *list, int64_t number);
void list_set(struct list *list, unsigned index, struct size size);
struct size list_at(const struct list *list, unsigned index);
/* The place of @number, or -1. */
int list_find(const struct list *list, int64_t number);
int64_t list_product(const struct list *list);
bool same_dims(const struct list *a, const struct list *b);

/* A walk over the coordinates of a shape, in row-major order. */
struct walk {
    const struct list *shape;
    size_t index, count;
    int64_t at[LIST_MAX];
};

void walk_next(struct walk *walk);

#define for_each_point(w, sizes)                            \
    for (struct walk w = { sizes, 0, list_product(sizes) }; \
         (w).index < (w).count; walk_next(&(w)))

/* The index of an element, or -1 if the coordinates are outside @x. */
int64_t offset_in(const struct tensor *x, const int64_t *at);
/* Likewise, for @x broadcast to the shape of the walk. */
size_t broadcast_offset(const struct tensor *x, const struct walk *walk);

struct tensor *tensor_new(enum accel_dtype dtype, struct list shape);
void pool_add(struct tensor *x);
/* These two add a tensor whose values are set to the graph. */
struct tensor *as_input(struct tensor *x);
struct tensor *as_constant(struct tensor *x);
void add_output(struct tensor *x);

#define STEP(op, reference, ...)                                \
    step_new(op, reference, (struct tensor *[]){ __VA_ARGS__ }, \
             COUNT(((struct tensor *[]){ __VA_ARGS__ })))

struct step *step_new(const char *op, void (*reference)(struct step *),
                      struct tensor *const *operands, unsigned count);
struct accel_attr *set_size(struct step *step, const char *name,
                            struct size size);
struct accel_attr *set_number(struct step *step, const char *name,
                              int64_t number);
void set_list(struct step *step, const char *name, struct list list);
/* Its number is @choice. */
void set_word(struct step *step, const char *name, const char *const *words,
              unsigned choice);
const struct list *list_attr(const struct step *step, const char *name);
int64_t number_attr(const struct step *step, const char *name);

/* Only the numbers of @shape count: the graph supplies the dims. */
void step_result(struct step *step, enum accel_dtype dtype, struct list shape);
/* Adds the op by name. Returns its first result, or NULL if it is too large. */
struct tensor *step_apply(struct step *step);
/* Both of the above, for an op with one result. */
struct tensor *step_giving(struct step *step, enum accel_dtype dtype,
                           struct list shape);
/* These record an op that the caller has added to the graph. */
struct tensor *step_record(struct step *step,
                           struct accel_value *const *results);
struct tensor *step_record_one(struct step *step, struct accel_value *result);

#endif
