/* SPDX-License-Identifier: MIT */
/* Seeded random graphs. */
#include "generator.h"

#include "reference.h"

#define POOL 64
/* In elements, at the largest sizes. */
#define LARGEST 2000

struct generator {
    struct model *m;
    struct tensor *pool[POOL];
    size_t count;
    struct tensor *state;
    bool only_f32;
};

static enum accel_dtype any_type(const struct generator *g)
{
    static const enum accel_dtype storable[] = { ACCEL_F32, ACCEL_F32,
                                                 ACCEL_F32, ACCEL_BF16,
                                                 ACCEL_F16 };

    return g->only_f32 ? ACCEL_F32 : PICK(storable);
}

static struct size any_size(struct generator *g)
{
    static const long numbers[] = { 1, 2, 3, 4, 6, 17 };

    if (random_below(3) == 0) {
        return g->m->symbols[random_below(MODEL_SYMBOLS)];
    }

    long number = PICK(numbers);

    return N(number);
}

/*
 * Uses an upper bound, which unlike the element count is the same in every run.
 */
static bool is_small(const struct shape *shape)
{
    long bound = 1;

    for (unsigned i = 0; i < shape->rank; i++) {
        bound *= shape->sizes[i].dim < 0 ? 2 * SYMBOL_MAX : shape->sizes[i].n;
    }
    return bound <= LARGEST;
}

static struct tensor *fresh(struct generator *g, struct shape shape)
{
    enum accel_dtype dtype = any_type(g);
    bool plain = true;

    for (unsigned i = 0; i < shape.rank; i++) {
        plain &= shape.sizes[i].dim >= 0;
    }
    if (plain && random_below(3) == 0) {
        return constant(g->m, dtype, shape, 2);
    }
    return input(g->m, dtype, shape, 2);
}

/* Mostly the latest, so that there are chains to fuse. */
static struct tensor *any_tensor(struct generator *g)
{
    return g->pool[random_below(3) ? g->count - 1 : random_below(g->count)];
}

static bool broadcasts_to(const struct tensor *x, const struct shape *shape)
{
    for (unsigned i = 0; i < x->shape.rank; i++) {
        accel_dim dim = inner_size(&x->shape, i).dim;

        if (i >= shape->rank || (dim != 1 && dim != inner_size(shape, i).dim)) {
            return false;
        }
    }
    return true;
}

static struct tensor *partner_for(struct generator *g, const struct tensor *x)
{
    struct shape shape = x->shape;

    for (int attempt = 0; attempt < 3; attempt++) {
        struct tensor *other = g->pool[random_below(g->count)];

        if (broadcasts_to(other, &shape)) {
            return other;
        }
    }
    if (random_below(3) == 0) {
        return scalar(g->m, ACCEL_F32, (double)(1 + random_below(8)) / 4);
    }
    for (unsigned i = 0; i < shape.rank; i++) {
        if (random_below(2)) {
            shape.sizes[i] = N(1);
        }
    }
    return fresh(g, shape);
}

static unsigned any_axis(const struct tensor *x)
{
    return random_below(2) ? x->shape.rank - 1 : random_below(x->shape.rank);
}

static struct tensor *make_unary(struct generator *g, struct tensor *x)
{
    static const enum accel_unary ops[] = {
        ACCEL_NEG,  ACCEL_ABS,       ACCEL_RELU,    ACCEL_SIN,
        ACCEL_TANH, ACCEL_ERF,       ACCEL_FLOOR,   ACCEL_SILU,
        ACCEL_GELU, ACCEL_GELU_TANH, ACCEL_SIGMOID,
    };

    return unary(g->m, PICK(ops), x);
}

static struct tensor *make_binary(struct generator *g, struct tensor *x)
{
    static const enum accel_binary ops[] = { ACCEL_ADD, ACCEL_ADD, ACCEL_SUB,
                                             ACCEL_MUL, ACCEL_MIN, ACCEL_MAX };
    struct tensor *other = partner_for(g, x);
    enum accel_binary op = PICK(ops);

    return random_below(2) ? binary(g->m, op, x, other)
                           : binary(g->m, op, other, x);
}

static struct tensor *make_select(struct generator *g, struct tensor *x)
{
    struct tensor *bound = scalar(g->m, ACCEL_F32, 0.3125);
    struct tensor *condition = binary(g->m, ACCEL_LT, x, bound);

    return choose(g->m, condition, x, partner_for(g, x));
}

static struct tensor *make_cast(struct generator *g, struct tensor *x)
{
    if (random_below(4) == 0) {
        return cast(g->m, cast(g->m, x, ACCEL_I8), ACCEL_F32);
    }
    return cast(g->m, x, any_type(g));
}

static struct tensor *make_matmul(struct generator *g, struct tensor *x)
{
    struct size k = inner_size(&x->shape, 0), n = any_size(g);
    struct tensor *b = random_below(2)
                           ? fresh(g, SHAPE(k, n))
                           : transpose(g->m, fresh(g, SHAPE(n, k)), 0, 1);

    if (x->shape.rank < 2) {
        return b;
    }

    struct tensor *y = matmul(g->m, x, b, any_type(g));

    for (size_t i = random_below(4); i > 0; i--) {
        y = make_binary(g, y);
    }
    return y;
}

static struct tensor *make_reduce(struct generator *g, struct tensor *x)
{
    unsigned axis = any_axis(x);
    struct tensor *y = reduce(g->m, random_below(ACCEL_REDUCE_ARGMAX), x, axis);

    return random_below(2) ? binary(g->m, ACCEL_SUB, x, make_unary(g, y)) : y;
}

static struct tensor *make_softmax(struct generator *g, struct tensor *x)
{
    return softmax(g->m, x, any_axis(x));
}

static struct tensor *make_attention(struct generator *g, struct tensor *x)
{
    struct size keys = any_size(g);

    if (x->shape.rank < 2) {
        return x;
    }

    struct tensor *k = fresh(g, SHAPE(inner_size(&x->shape, 0), keys));
    struct tensor *scores = matmul(g->m, x, k, ACCEL_F32);

    if (random_below(2)) {
        scores = make_binary(g, scores);
    }

    struct tensor *v = fresh(g, SHAPE(keys, N(3)));

    return matmul(g->m, softmax(g->m, scores, scores->shape.rank - 1), v,
                  ACCEL_F32);
}

static struct tensor *make_norm(struct generator *g, struct tensor *x)
{
    struct tensor *weight = fresh(g, SHAPE(inner_size(&x->shape, 0)));

    return norm(g->m, x, weight, random_below(2) ? weight : NULL, 0.25F);
}

static struct tensor *make_transpose(struct generator *g, struct tensor *x)
{
    unsigned axis = any_axis(x);

    return transpose(g->m, x, axis, random_below(x->shape.rank));
}

static struct tensor *make_slice(struct generator *g, struct tensor *x)
{
    unsigned axis = any_axis(x);
    struct size size = x->shape.sizes[axis];
    long step = 1 + random_below(2);

    if (size.dim < 2) {
        return x;
    }
    return slice(g->m, x, axis, N(1), N((size.n - 2) / step + 1), step);
}

static struct tensor *make_reshape(struct generator *g, struct tensor *x)
{
    struct shape shape = x->shape;
    unsigned axis = random_below(shape.rank);
    struct size *size = &shape.sizes[axis];

    /*
     * Reshape a fresh value. A reshape that has to copy would miss later stores
     * to its input, while the reference would see them.
     */
    x = make_unary(g, x);
    if (random_below(2)) {
        x = make_transpose(g, x);
        shape = x->shape;
    }
    if (axis + 1 < shape.rank && size->dim > 0 && size[1].dim > 0) {
        size[1] = size_mul(g->m, size[0], size[1]);
        size[0] = N(1);
    } else if (shape.rank < ACCEL_MAX_RANK) {
        shape.sizes[shape.rank++] = N(1);
    }
    return reshape(g->m, x, shape);
}

static struct tensor *make_broadcast(struct generator *g, struct tensor *x)
{
    struct shape shape = x->shape;
    struct size *size = &shape.sizes[any_axis(x)];

    if (size->dim == 1) {
        *size = any_size(g);
    }
    return broadcast(g->m, x, shape);
}

static struct tensor *make_concat(struct generator *g, struct tensor *x)
{
    unsigned axis = any_axis(x);

    return x->shape.sizes[axis].dim < 0
               ? x
               : concat(g->m, x, make_unary(g, x), axis);
}

static struct tensor *make_store(struct generator *g, struct tensor *x)
{
    struct tensor *dst = random_below(2) ? g->state : make_slice(g, g->state);

    store(g->m, dst, broadcasts_to(x, &dst->shape) ? x : partner_for(g, dst));
    return g->state;
}

/* The same op twice, which is one common subexpression. */
static struct tensor *make_twins(struct generator *g, struct tensor *x)
{
    struct tensor *first = unary(g->m, ACCEL_COS, x);

    if (random_below(2)) {
        make_store(g, first);
    }
    return binary(g->m, ACCEL_ADD, first, unary(g->m, ACCEL_COS, x));
}

static void build(struct model *m, bool only_f32)
{
    static struct tensor *(*const makers[])(struct generator *,
                                            struct tensor *) = {
        make_unary,     make_unary,     make_binary, make_binary, make_binary,
        make_select,    make_cast,      make_matmul, make_matmul, make_reduce,
        make_reduce,    make_softmax,   make_norm,   make_slice,  make_reshape,
        make_transpose, make_broadcast, make_concat, make_store,  make_twins,
        make_attention,
    };
    struct generator g = { .m = m, .only_f32 = only_f32 };
    struct shape shape = { .rank = 1 + random_below(3) };

    for (unsigned i = 0; i < shape.rank; i++) {
        shape.sizes[i] = any_size(&g);
    }
    g.pool[g.count++] = g.state = input(m, any_type(&g), shape, 2);
    for (size_t steps = 4 + random_below(20); steps > 0; steps--) {
        struct tensor *x = any_tensor(&g);
        struct tensor *y = PICK(makers)(&g, x);

        if (is_small(&y->shape)) {
            g.pool[g.count++] = y;
        }
        if (random_below(6) == 0) {
            output(m, y);
        }
    }
    output(m, g.pool[g.count - 1]);
}

void build_random(struct model *m, uint64_t seed)
{
    build(m, false);
}

void build_random_in_f32(struct model *m, uint64_t seed)
{
    build(m, true);
}
