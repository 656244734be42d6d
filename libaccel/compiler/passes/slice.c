/* SPDX-License-Identifier: MIT */
/*
 * Loop tiling. This finds runs of ops that process the rows of their outermost
 * axis independently, and whose values can outgrow SRAM. It puts a run in a
 * loop over tiles (slices) of rows, if the timing model predicts that to be
 * faster. The number of iterations (rounds) depends on each launch's sizes, and
 * is 1 if they are small. Tiles are double-buffered, so one engine can start on
 * the next tile while another finishes the previous one.
 */
#include <math.h>

#include "compiler/ir/layout.h"
#include "compiler/passes/slice_cost.h"

/* More members would only make each tile thinner. */
#define MAX_MEMBERS 32
#define MAX_CUTS (4 * MAX_MEMBERS)

/* The two buffers leave a quarter of SRAM for values live across the loop. */
#define SLICE_SHARE(sram_size) ((sram_size) / 8 * 3)

struct facts {
    /* It has a user that cannot be part of a generated kernel. */
    bool stored;
    bool member;
    unsigned uses_inside;
    /* Its tiles joined together, for the users after its loop. */
    struct accel_value *whole;
};

struct slicer {
    struct rewrite *rewrite;
    struct dim_table *dims;
    /* Indexed by node. */
    struct facts *facts;
    struct accel_value *members[MAX_MEMBERS];
    unsigned member_count;

    /*
     * For the loop being built: this iteration's rows, and the inputs' tiles.
     */
    accel_dim start, rows;
    struct {
        const struct accel_value *whole;
        struct accel_value *slice;
    } cuts[MAX_CUTS];
    unsigned cut_count;
};

static struct facts *facts_of(const struct slicer *slicer,
                              const struct accel_value *node)
{
    return &slicer->facts[node->id];
}

static accel_dim row_bytes(const struct accel_value *node)
{
    return dim_mul(
        node_dims(node), accel_dtype_size(node->dtype),
        dim_product(node_dims(node), node->rank - 1, node->shape + 1));
}

/* Whether each row of the view lies within the same row of its base. */
static bool view_keeps_rows(const struct accel_value *view)
{
    const struct accel_value *base = view->inputs[0];
    struct dim_table *dims = node_dims(view);
    accel_dim row = dim_product(dims, base->rank - 1, base->shape + 1);
    accel_dim last = view->attr[VIEW_OFFSET];

    for (unsigned axis = 1; axis < view->rank; axis++) {
        last = dim_add(dims, last,
                       dim_mul(dims, dim_sub(dims, view->shape[axis], 1),
                               view->attr[VIEW_STRIDES + axis]));
    }
    return view->attr[VIEW_STRIDES] == row &&
           dim_range(dims, dim_sub(dims, row, last)).min >= 1;
}

/* Whether a tile of @node needs only the same rows of this input. */
static bool is_cut(const struct slicer *slicer, const struct accel_value *node,
                   unsigned index)
{
    const struct accel_value *input = node->inputs[index];

    if (node->rank == 0 || input->rank == 0 || node->shape[0] == 1 ||
        input->shape[0] != node->shape[0]) {
        return false;
    }
    if (node_is(node, OP_VIEW)) {
        return facts_of(slicer, input)->member && view_keeps_rows(node);
    }
    if (node->op->follows_rows) {
        return node->op->follows_rows(node, index);
    }
    return node->op->expand && follows_rows_if_same_rank(node, index);
}

static bool reads_member(const struct slicer *slicer,
                         const struct accel_value *node)
{
    for (unsigned i = 0; i < node->input_count; i++) {
        if (facts_of(slicer, node->inputs[i])->member) {
            return true;
        }
    }
    return false;
}

static bool can_join(const struct slicer *slicer,
                     const struct accel_value *node)
{
    bool any = false;

    for (unsigned i = 0; i < node->input_count; i++) {
        bool cut = is_cut(slicer, node, i);

        if (!cut && facts_of(slicer, node->inputs[i])->member) {
            return false;
        }
        any |= cut;
    }
    return any && slicer->member_count < MAX_MEMBERS &&
           node->input_count <= MAX_CUTS / MAX_MEMBERS &&
           (slicer->member_count == 0 ||
            slicer->members[0]->shape[0] == node->shape[0]);
}

static bool escapes(const struct slicer *slicer, const struct accel_value *node)
{
    return facts_of(slicer, node)->uses_inside < node->uses;
}

struct costs {
    /* The bytes per row that an iteration keeps in SRAM. */
    accel_dim row_bytes;
    /* The bytes of the largest intermediate value, at the largest sizes. */
    double largest;
    struct stage stages[MAX_MEMBERS];
    unsigned stage_count;
    /* A tile's rows map to the rows of the MME's arrays. */
    bool fills_arrays;
};

static bool is_stored(const struct slicer *slicer,
                      const struct accel_value *node)
{
    return !node->op->expand || escapes(slicer, node) ||
           facts_of(slicer, node)->stored;
}

static void weigh_inputs(const struct slicer *slicer,
                         const struct accel_value *node, struct costs *costs,
                         struct stage *stage)
{
    for (unsigned i = 0; i < node->input_count; i++) {
        const struct accel_value *input = node->inputs[i];

        if (!is_cut(slicer, node, i)) {
            stage->reread_bytes += most_of(input, node_bytes(input));
        } else if (!facts_of(slicer, input)->member) {
            costs->row_bytes =
                dim_add(slicer->dims, costs->row_bytes, row_bytes(input));
            stage->outer_bytes += most_of(input, row_bytes(input));
        } else if (is_stored(slicer, input)) {
            stage->inner_bytes += most_of(input, row_bytes(input));
        }
    }
}

/*
 * An op that will be fused is counted with the next op that stores its result.
 */
static void weigh(const struct slicer *slicer, struct costs *costs)
{
    for (unsigned m = 0; m < slicer->member_count; m++) {
        const struct accel_value *node = slicer->members[m];
        struct stage *stage = &costs->stages[costs->stage_count];

        if (node_is(node, OP_VIEW)) {
            continue;
        }
        weigh_inputs(slicer, node, costs, stage);
        stage->lanes += row_elements(node);
        if (!is_stored(slicer, node)) {
            continue;
        }
        stage->node = node;
        *(escapes(slicer, node) ? &stage->outer_bytes : &stage->inner_bytes) +=
            most_of(node, row_bytes(node));
        costs->stage_count++;
        costs->fills_arrays |= node->op->factors && node->rank == 2;
        costs->row_bytes =
            dim_add(slicer->dims, costs->row_bytes, row_bytes(node));
        if (!escapes(slicer, node)) {
            costs->largest =
                fmax(costs->largest, most_of(node, node_bytes(node)));
        }
    }
}

/* As many rows as fit, rounded down so that no part of an MME array is idle. */
static accel_dim rows_each(const struct slicer *slicer,
                           const struct costs *costs)
{
    const struct target *target = slicer->rewrite->target;
    int64_t granule = (int64_t)target->figures[QNPU_FIGURE_MME_GRANULE];
    accel_dim fit = dim_div(slicer->dims, SLICE_SHARE(target->sram_size),
                            dim_max(slicer->dims, costs->row_bytes, 1));

    if (costs->fills_arrays && dim_is_number(fit) && fit > granule) {
        return fit - fit % granule;
    }
    return dim_max(slicer->dims, fit, 1);
}

static struct accel_value *cut(struct slicer *slicer, struct accel_value *whole)
{
    for (unsigned i = 0; i < slicer->cut_count; i++) {
        if (slicer->cuts[i].whole == whole) {
            return slicer->cuts[i].slice;
        }
    }

    struct layout layout = layout_of(whole);
    struct accel_value *base = node_base(whole);

    layout_slice(&layout, layout_dim(whole, 0), slicer->start, slicer->rows);

    struct accel_value *slice =
        rewrite_add(slicer->rewrite, &op_view, base, whole);

    if (slice) {
        view_from_layout(slice, &layout);
        slicer->cuts[slicer->cut_count].whole = whole;
        slicer->cuts[slicer->cut_count++].slice = slice;
    }
    return slice;
}

/* @cuts has a bit for each input of @node that must be split into tiles. */
static enum accel_status add_member(struct slicer *slicer,
                                    struct accel_value *node, unsigned cuts)
{
    for (unsigned i = 0; i < node->input_count; i++) {
        if (cuts >> i & 1 && !facts_of(slicer, node->inputs[i])->member) {
            node->inputs[i] = cut(slicer, node->inputs[i]);
            if (!node->inputs[i]) {
                return ACCEL_ERROR_NO_MEMORY;
            }
        }
    }
    TRY(rewrite_keep(slicer->rewrite, node));
    if (escapes(slicer, node)) {
        struct accel_value *join =
            rewrite_add(slicer->rewrite, &op_join, node, node);

        if (!join) {
            return ACCEL_ERROR_NO_MEMORY;
        }
        join->attr[JOIN_START] = slicer->start;
        facts_of(slicer, node)->whole = join;
    }
    node->shape[0] = slicer->rows;
    return ACCEL_OK;
}

static enum accel_status make_loop(struct slicer *slicer, accel_dim each)
{
    struct dim_table *dims = slicer->dims;
    struct rewrite *rewrite = slicer->rewrite;
    accel_dim all = slicer->members[0]->shape[0];
    accel_dim rounds = dim_max(
        dims, dim_div(dims, dim_add(dims, all, dim_sub(dims, each, 1)), each),
        1);
    unsigned cuts[MAX_MEMBERS] = { 0 };

    slicer->cut_count = 0;
    slicer->start = dim_mul(dims, dim_round(dims), each);
    slicer->rows = dim_min(dims, each, dim_sub(dims, all, slicer->start));
    if (rounds == ACCEL_DIM_INVALID || slicer->rows == ACCEL_DIM_INVALID) {
        return ACCEL_ERROR_UNSUPPORTED;
    }
    for (unsigned m = 0; m < slicer->member_count; m++) {
        for (unsigned i = 0; i < slicer->members[m]->input_count; i++) {
            cuts[m] |= is_cut(slicer, slicer->members[m], i) << i;
        }
    }

    struct accel_value *loop = rewrite_add(rewrite, &op_loop, NULL, NULL);

    if (!loop) {
        return ACCEL_ERROR_NO_MEMORY;
    }
    loop->attr[LOOP_ROUNDS] = rounds;
    rewrite->progress = true;
    for (unsigned m = 0; m < slicer->member_count; m++) {
        TRY(add_member(slicer, slicer->members[m], cuts[m]));
    }
    return rewrite_add(rewrite, &op_end_loop, NULL, NULL)
               ? ACCEL_OK
               : ACCEL_ERROR_NO_MEMORY;
}

/* Returns the rows per iteration, or 0 if the run is faster untiled. */
static accel_dim choose_slices(const struct slicer *slicer)
{
    const struct target *target = slicer->rewrite->target;
    struct costs costs = { 0 };

    weigh(slicer, &costs);
    if (target->sram_size == 0 ||
        2 * costs.largest <= (double)target->sram_size) {
        return 0;
    }

    const struct accel_value *first = slicer->members[0];

    if (dim_is_by_data(slicer->dims, first->shape[0]) ||
        dim_is_by_data(slicer->dims, costs.row_bytes)) {
        return rewrite_remark(slicer->rewrite, first,
                              slicer->members[slicer->member_count - 1],
                              "their sizes depend on data");
    }

    accel_dim each = rows_each(slicer, &costs);

    if (each == ACCEL_DIM_INVALID) {
        return each;
    }

    struct slice_times times =
        slice_times(target, costs.stages, costs.stage_count,
                    fmax((double)dim_range(slicer->dims, each).min, 1),
                    most_of(first, first->shape[0]));

    if (times.looped_ns <= times.whole_ns) {
        return each;
    }
    rewrite_remark(
        slicer->rewrite, first, slicer->members[slicer->member_count - 1],
        "at the largest sizes they are modelled to take %.4g us in a "
        "loop over slices, and %.4g us whole",
        times.looped_ns / 1000, times.whole_ns / 1000);
    return 0;
}

static enum accel_status close_run(struct slicer *slicer)
{
    accel_dim each = choose_slices(slicer);

    if (each != 0) {
        TRY(make_loop(slicer, each));
    } else {
        for (unsigned m = 0; m < slicer->member_count; m++) {
            TRY(rewrite_keep(slicer->rewrite, slicer->members[m]));
        }
    }
    while (slicer->member_count > 0) {
        facts_of(slicer, slicer->members[--slicer->member_count])->member =
            false;
    }
    return ACCEL_OK;
}

static void use_wholes(const struct slicer *slicer, struct accel_value *node)
{
    for (unsigned i = 0; i < node->input_count; i++) {
        struct accel_value *whole = facts_of(slicer, node->inputs[i])->whole;

        node->inputs[i] = whole ? whole : node->inputs[i];
    }
}

/* A node that is independent of the current run is moved before it. */
static enum accel_status visit(struct slicer *slicer, struct accel_value *node)
{
    use_wholes(slicer, node);
    if (!can_join(slicer, node) &&
        (node->op->flags & OP_EFFECT || reads_member(slicer, node))) {
        TRY(close_run(slicer));
        use_wholes(slicer, node);
    }
    if (!can_join(slicer, node)) {
        return rewrite_keep(slicer->rewrite, node);
    }
    for (unsigned i = 0; i < node->input_count; i++) {
        struct facts *input = facts_of(slicer, node->inputs[i]);

        input->uses_inside += input->member;
    }
    facts_of(slicer, node)->member = true;
    slicer->members[slicer->member_count++] = node;
    return ACCEL_OK;
}

static enum accel_status run(struct rewrite *rewrite)
{
    struct slicer slicer = {
        .rewrite = rewrite,
        .dims = &rewrite->graph->dims,
        .facts = rewrite_table(rewrite, sizeof(struct facts)),
    };

    if (!slicer.facts) {
        return ACCEL_ERROR_NO_MEMORY;
    }
    for_each_node(node, rewrite->graph) {
        /* Loops do not nest, and a fused kernel cannot be split. */
        if (node_is(node, OP_TILED) || node->fused_into || node->placement) {
            return ACCEL_OK;
        }
        for (unsigned i = 0; i < node->input_count; i++) {
            facts_of(&slicer, node->inputs[i])->stored |= !node->op->expand;
        }
    }
    for_each_node(node, rewrite->graph) {
        TRY(visit(&slicer, node));
    }
    return close_run(&slicer);
}

const struct pass pass_slice = { "slice", run };
