/* SPDX-License-Identifier: MIT */
/*
 * Random programs of nested branches and loops, whose ops use the TPC, the MME
 * and DMA. An interpreter runs each one on the host, in exact integers.
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "launcher.h"

#define WIDTH 8
#define MAX_ROWS 40
#define MAX_STATEMENTS 6
#define MAX_BRANCHES 3
#define MAX_BLOCKS 256
#define MAX_VALUES 256
#define MAX_DEPTH 3
/* How many values a region takes and gives. */
#define CARRIED 2

enum kind {
    ADD,
    MULTIPLY,
    PRODUCT,
    ROTATE,
    SET_ROW,
    STORE,
    LOAD,
    SUM_SOME_ROWS,
    IF,
    CASE,
    WHILE,
    KINDS
};

/* Operands and results are positions in the stack of visible values. */
struct block {
    struct statement {
        enum kind kind;
        unsigned a, b, c;
        const struct block *blocks[MAX_BRANCHES];
    } statements[MAX_STATEMENTS];
    unsigned count, results[CARRIED];
};

static struct block blocks[MAX_BLOCKS];
static unsigned block_count;
static int8_t weights[WIDTH][WIDTH];

static unsigned pick(unsigned visible)
{
    return visible - 1 -
           random_below(visible > 4 && random_below(3) ? 4 : visible);
}

static const struct block *new_block(unsigned visible, unsigned depth)
{
    struct block *block = &blocks[block_count++];

    block->count = depth ? random_below(MAX_STATEMENTS + 1) : MAX_STATEMENTS;
    for (struct statement *s = block->statements;
         s < block->statements + block->count; s++) {
        bool nests = depth < MAX_DEPTH && block_count < MAX_BLOCKS / 8;

        s->kind = random_below(nests ? KINDS : IF);
        s->a = pick(visible);
        s->b = pick(visible);
        s->c = pick(visible);
        /* Values that are passed down in order can share their memory. */
        if (random_below(2)) {
            s->a = visible - 2;
            s->b = visible - 1;
        }
        for (unsigned i = 0; s->kind >= IF && i < MAX_BRANCHES; i++) {
            if (i == 0 || s->kind == CASE || (s->kind == IF && i == 1)) {
                s->blocks[i] = new_block(visible + CARRIED, depth + 1);
            }
        }
        visible += s->kind >= IF ? CARRIED : s->kind != STORE;
    }
    for (unsigned i = 0; i < CARRIED; i++) {
        block->results[i] =
            random_below(2) ? pick(visible) : visible - CARRIED + i;
    }
    return block;
}

struct matrix {
    uint32_t at[MAX_ROWS][WIDTH];
};

struct interpreter {
    struct matrix stack[MAX_VALUES], state;
    unsigned rows;
};

static uint32_t element(const struct interpreter *in, const struct statement *s,
                        unsigned row, unsigned column)
{
    const struct matrix *a = &in->stack[s->a], *b = &in->stack[s->b];
    uint32_t sum = 0;

    switch (s->kind) {
    case ADD:
        return a->at[row][column] + b->at[row][column];
    case MULTIPLY:
        return a->at[row][column] * b->at[row][column] + 7;
    case PRODUCT:
        for (unsigned k = 0; k < WIDTH; k++) {
            sum += (a->at[row][k] & 63) * weights[k][column];
        }
        return sum + b->at[row][column];
    case ROTATE:
        return a->at[row][(column + 3) % WIDTH];
    case SET_ROW:
        return row == (b->at[0][0] & 63) ||
                       (row + 1 == in->rows && row < (b->at[0][0] & 63))
                   ? b->at[0][column]
                   : a->at[row][column];
    case LOAD:
        return in->state.at[row][column] ^ a->at[row][column];
    default:
        for (unsigned i = 0; i < (b->at[0][0] & 63) && i < in->rows; i++) {
            sum += a->at[i][column] * 3;
        }
        return sum + a->at[row][column];
    }
}

/* The arguments are on top of the stack, and the results replace them. */
static void interpret(struct interpreter *in, const struct block *block,
                      unsigned top)
{
    struct matrix *arguments = &in->stack[top - CARRIED], results[CARRIED];

    for (const struct statement *s = block->statements;
         s < block->statements + block->count; s++) {
        uint32_t choice = in->stack[s->c].at[0][0] & 3;

        if (s->kind == STORE) {
            in->state = in->stack[s->a];
        } else if (s->kind < IF) {
            for (unsigned i = 0; i < in->rows * WIDTH; i++) {
                in->stack[top].at[i / WIDTH][i % WIDTH] =
                    element(in, s, i / WIDTH, i % WIDTH);
            }
            top++;
        } else {
            in->stack[top++] = in->stack[s->a];
            in->stack[top++] = in->stack[s->b];
        }
        if (s->kind == IF) {
            interpret(in, s->blocks[choice < 2 ? 0 : 1], top);
        } else if (s->kind == CASE) {
            interpret(in, s->blocks[choice == 0 ? 2 : choice - 1], top);
        }
        for (unsigned i = 0; s->kind == WHILE && i < choice; i++) {
            interpret(in, s->blocks[0], top);
        }
    }
    for (unsigned i = 0; i < CARRIED; i++) {
        results[i] = in->stack[block->results[i]];
    }
    memcpy(arguments, results, sizeof(results));
}

struct builder {
    struct accel_value *stack[MAX_VALUES], *state, *weights;
    accel_dim rows;
};

struct closure {
    struct builder *builder;
    const struct block *block;
    unsigned top;
};

static struct accel_value *corner(struct accel_graph *g, struct accel_value *x,
                                  int32_t mask)
{
    return OP(g, "and", accel_graph_view(g, x, 0, 0, NULL, NULL), i32(g, mask));
}

static struct accel_value *sum_some_rows(struct accel_graph *g, accel_dim rows,
                                         struct accel_value *a,
                                         struct accel_value *b)
{
    struct accel_value *all = accel_graph_op(
        g, "size", NULL, 0, WITH({ "value", rows }, { "dtype", ACCEL_I32 }));
    struct accel_value *some =
        OP(g, "trim", a, OP(g, "min", corner(g, b, 63), all));

    some = OP(g, "mul", some, i32(g, 3));
    return OP(g, "add", accel_graph_reduce(g, ACCEL_REDUCE_SUM, some, 0), a);
}

static struct accel_value *add_op(struct accel_graph *g,
                                  const struct builder *builder,
                                  const struct statement *s)
{
    struct accel_value *a = builder->stack[s->a], *b = builder->stack[s->b];

    switch (s->kind) {
    case ADD:
        return OP(g, "add", a, b);
    case MULTIPLY:
        return OP(g, "add", OP(g, "mul", a, b), i32(g, 7));
    case PRODUCT:
        a = accel_graph_cast(g, OP(g, "and", a, i32(g, 63)), ACCEL_I8);
        return OP(g, "add",
                  accel_graph_matmul(g, a, builder->weights, ACCEL_I32), b);
    case ROTATE:
        return accel_graph_concat(
            g,
            VALUES(accel_graph_slice(g, a, 1, 3, WIDTH - 3, 1),
                   accel_graph_slice(g, a, 1, 0, 3, 1)),
            1);
    case SET_ROW:
        return OP(g, "dynamic_update_slice", a,
                  accel_graph_slice(g, b, 0, 0, 1, 1), corner(g, b, 63),
                  i32(g, 0));
    case LOAD:
        return OP(g, "xor", builder->state, a);
    default:
        return sum_some_rows(g, builder->rows, a, b);
    }
}

REGION(add_block);

/* A loop also carries how many iterations are left. */
REGION(any_left)
{
    y[0] = OP(g, "lt", i32(g, 0), x[CARRIED]);
    return ACCEL_OK;
}

static void add_control(struct accel_graph *g, struct builder *builder,
                        const struct statement *s, unsigned top)
{
    struct accel_value *a = builder->stack[s->a], *b = builder->stack[s->b];
    struct accel_value *choice = corner(g, builder->stack[s->c], 3);
    struct accel_value *results[CARRIED];
    struct closure closures[MAX_BRANCHES];
    struct accel_region regions[MAX_BRANCHES];

    for (unsigned i = 0; i < MAX_BRANCHES; i++) {
        closures[i] = (struct closure){ builder, s->blocks[i], top };
        regions[i] = (struct accel_region){ add_block, &closures[i] };
    }
    if (s->kind == IF) {
        assert_ok(accel_graph_apply(
            g, "if", VALUES(OP(g, "lt", choice, i32(g, 2)), a, b),
            WITH({ "true_branch", .region = regions[0] },
                 { "false_branch", .region = regions[1] }),
            results, CARRIED));
    } else if (s->kind == CASE) {
        assert_ok(accel_graph_apply(
            g, "case", VALUES(OP(g, "sub", choice, i32(g, 1)), a, b),
            WITH({ "branches", .regions = regions, .count = MAX_BRANCHES }),
            results, CARRIED));
    } else {
        assert_ok(accel_graph_apply(g, "while", VALUES(a, b, choice),
                                    WITH({ "cond", .region = { any_left } },
                                         { "body", .region = regions[0] }),
                                    results, CARRIED));
    }
    memcpy(&builder->stack[top], results, sizeof(results));
}

REGION(add_block)
{
    const struct closure *closure = opaque;
    const struct block *block = closure->block;
    struct builder *builder = closure->builder;
    unsigned top = closure->top;

    for (unsigned i = 0; i < CARRIED; i++) {
        builder->stack[top++] = x[i];
    }
    for (const struct statement *s = block->statements;
         s < block->statements + block->count; s++) {
        if (s->kind == STORE) {
            assert_ok(
                accel_graph_store(g, builder->state, builder->stack[s->a]));
        } else if (s->kind < IF) {
            builder->stack[top++] = add_op(g, builder, s);
        } else {
            add_control(g, builder, s, top);
            top += CARRIED;
        }
    }
    for (unsigned i = 0; i < CARRIED; i++) {
        y[i] = builder->stack[block->results[i]];
    }
    if (count > CARRIED) {
        y[CARRIED] = OP(g, "sub", x[CARRIED], i32(g, 1));
    }
    return ACCEL_OK;
}

static struct accel_graph *build(const struct block *program)
{
    struct accel_graph *g = new_graph();
    struct builder builder = { .rows =
                                   accel_graph_symbol(g, "rows", 1, MAX_ROWS) };
    struct accel_value *x[CARRIED], *y[CARRIED];

    for (unsigned i = 0; i < CARRIED; i++) {
        x[i] = accel_graph_input(g, "x", ACCEL_I32, SIZES(builder.rows, WIDTH));
    }
    builder.state =
        accel_graph_input(g, "state", ACCEL_I32, SIZES(builder.rows, WIDTH));
    builder.weights =
        accel_graph_constant(g, ACCEL_I8, SIZES(WIDTH, WIDTH), weights);
    assert_ok(add_block(&(struct closure){ &builder, program, 0 }, g, x,
                        CARRIED, y, CARRIED));
    for (unsigned i = 0; i < CARRIED; i++) {
        assert_ok(accel_graph_output(g, "y", y[i]));
    }
    return g;
}

static bool agrees(struct fixture *fixture, const struct block *program,
                   struct accel_recipe *recipe, int64_t rows)
{
    static struct interpreter in;
    struct matrix x[CARRIED + 1], y[CARRIED] = { 0 };
    size_t size = rows * sizeof(x->at[0]);

    random_bytes(x, sizeof(x));
    in.rows = rows;
    in.state = x[CARRIED];
    memcpy(in.stack, x, CARRIED * sizeof(*x));
    interpret(&in, program, CARRIED);
    assert_ok(launch_on(fixture, recipe,
                        ARRAYS(&x[0], &x[1], &x[2], &y[0], &y[1]), &rows));
    return !memcmp(&y[0], &in.stack[0], size) &&
           !memcmp(&y[1], &in.stack[1], size) &&
           !memcmp(&x[CARRIED], &in.state, size);
}

/* Odd seeds skip a pass each, and every third is tiled. */
static void random_programs_agree_with_an_interpreter(void **state)
{
    const char *graphs = getenv("GRAPHS");
    unsigned pass_count = 0;

    while (accel_pass_name(pass_count)) {
        pass_count++;
    }
    for (long seed = 0; seed < (graphs ? strtol(graphs, NULL, 10) : 100);
         seed++) {
        const struct accel_compile_options options = {
            .struct_size = sizeof(options),
            .skip_passes =
                seed % 2 ? accel_pass_name(seed / 2 % pass_count) : NULL,
            .sram_size = seed % 3 ? 0 : 512,
            .flags = ACCEL_COMPILE_LEAST_TRAFFIC | ACCEL_COMPILE_NO_CACHE,
        };

        random_seed(seed);
        random_bytes(weights, sizeof(weights));
        block_count = 0;

        const struct block *program = new_block(CARRIED, 0);
        struct accel_recipe *recipe =
            compile_once(*state, build(program), &options);

        for (int64_t rows = 1; rows <= MAX_ROWS; rows += 13) {
            if (!agrees(*state, program, recipe, rows)) {
                fail_msg("seed %ld differs with %ld rows", seed, (long)rows);
            }
        }
        accel_recipe_destroy(recipe);
    }
}

int main(int argc, char **argv)
{
    static const struct CMUnitTest tests[] = {
        cmocka_unit_test(random_programs_agree_with_an_interpreter),
    };

    fixture_settings = "check=on";
    return run_device_tests(tests, COUNT(tests), ON_DEVICE_1, argv);
}
