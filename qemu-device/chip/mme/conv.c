/* SPDX-License-Identifier: MIT */
/* The MME's CONV packet: its checks, and its split into blocks. */
#include "conv.h"

#include <string.h>

/* These limits keep a block's run time to a few milliseconds. */
#define MAX_PRODUCTS (UINT64_C(1) << 28)
#define MAX_GATHERED (UINT64_C(1) << 22)
#define MAX_SCATTERED (UINT64_C(1) << 18)
/*
 * This keeps a depthwise block's three tiles at about the size of the L1 cache.
 */
#define DEPTHWISE_LANES 4096
#define COLUMN_UNIT 64

static bool check_numbers(struct qnpu_worker *worker, struct qnpu_work *work)
{
    const struct qnpu_conv *conv = (const void *)work->body;

    for (size_t at = 0; at < offsetof(struct qnpu_conv, alpha); at += 8) {
        uint64_t number;

        memcpy(&number, work->body + at, sizeof(number));
        if (number > QNPU_CONV_MAX_SIZE) {
            return qnpu_work_refuse(worker, work, work->body + at);
        }
    }
    work->conv.terms = qnpu_mul_sat(conv->axis[0].window * conv->axis[1].window,
                                    conv->in_channels);
    if (work->conv.terms > QNPU_CONV_MAX_TERMS) {
        return qnpu_work_refuse(worker, work, &conv->in_channels);
    }
    if (!qnpu_alpha_is_valid(conv->alpha, conv->input.dtype)) {
        return qnpu_work_refuse(worker, work, &conv->alpha);
    }
    return !(conv->flags & ~QNPU_CONV_SKIP_PADDING) ||
           qnpu_work_refuse(worker, work, &conv->flags);
}

static void size_operand(const struct qnpu_conv *conv, unsigned role,
                         __le64 size[QNPU_DIMS])
{
    uint64_t filters = conv->groups * conv->out_channels;

    for (unsigned dim = 0; dim < 2; dim++) {
        const struct qnpu_conv_axis *axis = &conv->axis[dim];

        size[dim] = role == QNPU_ROLE_A   ? axis->input
                    : role == QNPU_ROLE_B ? axis->window
                                          : axis->output;
    }
    size[QNPU_CONV_CHANNEL] = role == QNPU_ROLE_A
                                  ? conv->groups * conv->in_channels
                              : role == QNPU_ROLE_B ? conv->in_channels
                                                    : filters;
    size[QNPU_CONV_IMAGE] = role == QNPU_ROLE_B ? filters : conv->images;
    /* A convolution with an empty output accesses no memory. */
    size[QNPU_DIMS - 1] =
        filters && conv->images && conv->axis[0].output && conv->axis[1].output;
}

static bool check_operand(struct qnpu_worker *worker, struct qnpu_work *work,
                          unsigned role)
{
    static const struct qnpu_matrix absent;
    const struct qnpu_conv *conv = (const void *)work->body;
    const struct qnpu_matrix *operand = qnpu_conv_operand(conv, role);
    unsigned element_size = qnpu_dtype_size(operand->dtype);
    uint64_t *extent = &work->conv.extent[role];
    bool write = role == QNPU_ROLE_C;
    __le64 size[QNPU_DIMS];

    *extent = 0;
    if (role > QNPU_ROLE_C && !memcmp(operand, &absent, sizeof(absent))) {
        return true;
    }
    if (!qnpu_role_takes(role, operand->dtype, conv->input.dtype)) {
        return qnpu_work_refuse(worker, work, &operand->dtype);
    }
    if (operand->reserved) {
        return qnpu_work_refuse(worker, work, &operand->reserved);
    }
    for (unsigned dim = 0; role == QNPU_ROLE_BIAS && dim < 2; dim++) {
        if (operand->view.stride[dim]) {
            return qnpu_work_refuse(worker, work, &operand->view.stride[dim]);
        }
    }
    size_operand(conv, role, size);
    if (!qnpu_work_check_view(worker, work, &operand->view, size, element_size,
                              write, extent)) {
        return false;
    }
    if (*extent) {
        qnpu_work_add_operand(
            work, operand->view.addr,
            qnpu_view_bytes(&operand->view, size, element_size), write);
    }
    return true;
}

/*
 * How many elements along the three @dims, innermost first, are evenly spaced.
 * Sets *@step to that spacing in bytes.
 */
static uint64_t even_run(const struct qnpu_conv *conv, unsigned role,
                         const unsigned dims[3], uint64_t *step)
{
    const __le64 *stride = qnpu_conv_operand(conv, role)->view.stride;
    __le64 size[QNPU_DIMS];
    uint64_t run = 1;

    size_operand(conv, role, size);
    *step = 0;
    for (unsigned i = 0; i < 3; i++) {
        if (run == 1) {
            *step = stride[dims[i]];
        } else if (size[dims[i]] != 1 &&
                   stride[dims[i]] != qnpu_mul_sat(run, *step)) {
            break;
        }
        run = qnpu_mul_sat(run, size[dims[i]]);
    }
    return run;
}

static bool is_pointwise(const struct qnpu_conv_axis *axis)
{
    return axis->window == 1 && axis->stride == 1 && !axis->pad &&
           axis->input == axis->output;
}

/* Finds which operands can be used as matrices in place. */
static void plan_matrices(const struct qnpu_conv *conv,
                          struct qnpu_conv_plan *plan)
{
    static const unsigned pixels[] = { QNPU_CONV_X, QNPU_CONV_Y,
                                       QNPU_CONV_IMAGE };
    static const unsigned terms[] = { QNPU_CONV_CHANNEL, QNPU_CONV_X,
                                      QNPU_CONV_Y };

    plan->depthwise = conv->groups > 1 && conv->in_channels == 1 &&
                      conv->out_channels == 1 &&
                      qnpu_sum_dtype(conv->input.dtype) == QNPU_F32;
    plan->rows = UINT64_MAX;
    for (unsigned role = QNPU_ROLE_C; role < QNPU_CONV_OPERANDS; role++) {
        plan->rows = qnpu_min(
            plan->rows, even_run(conv, role, pixels, &plan->row_stride[role]));
    }
    plan->gather_input =
        even_run(conv, QNPU_ROLE_A, pixels, &plan->row_stride[QNPU_ROLE_A]) <
            plan->rows ||
        !is_pointwise(&conv->axis[0]) || !is_pointwise(&conv->axis[1]);
    plan->gather_weights =
        even_run(conv, QNPU_ROLE_B, terms, &plan->row_stride[QNPU_ROLE_B]) <
        plan->terms;
}

static uint64_t count_columns(const struct qnpu_conv *conv,
                              const struct qnpu_conv_plan *plan)
{
    return plan->depthwise ? conv->groups : conv->out_channels;
}

/* The most rows of A or columns of B that a block may read. */
static uint64_t most_lines(const struct qnpu_matrix *operand, uint64_t terms)
{
    bool scattered = operand->view.stride[QNPU_CONV_CHANNEL] > QNPU_CACHE_LINE;

    return (scattered ? MAX_SCATTERED : MAX_GATHERED) / terms;
}

/*
 * The size of equal pieces of at most @limit, a multiple of @unit if possible.
 */
static uint64_t even_piece(uint64_t total, uint64_t limit, uint64_t unit)
{
    uint64_t size;

    unit = limit < unit ? 1 : unit;
    size = qnpu_div_round_up(
        total, qnpu_div_round_up(total, qnpu_max(limit / unit * unit, 1)));
    return qnpu_div_round_up(size, unit) * unit;
}

static void plan_block(const struct qnpu_conv *conv,
                       struct qnpu_conv_plan *plan, unsigned workers)
{
    uint64_t terms = qnpu_max(plan->terms, 1), *block = plan->block;
    uint64_t rows = most_lines(&conv->input, terms);
    uint64_t columns = most_lines(&conv->weights, terms);
    uint64_t area = qnpu_min(MAX_PRODUCTS / terms, MAX_GATHERED);
    uint64_t depth = terms;

    if (plan->depthwise) {
        area = qnpu_min(rows, DEPTHWISE_LANES);
        rows = even_piece(plan->rows, area / qnpu_min(plan->columns, area), 1);
    } else if (plan->gather_input || plan->gather_weights) {
        area =
            qnpu_min(area, QNPU_OUTPUT_ROOM / qnpu_sum_size(conv->input.dtype));
        rows = qnpu_min(rows, QNPU_CONV_LINES);
        depth = QNPU_CONV_LINE_BYTES /
                qnpu_max(qnpu_dtype_size(conv->input.dtype),
                         qnpu_dtype_size(conv->weights.dtype));
        columns =
            plan->gather_weights ? qnpu_min(columns, QNPU_CONV_LINES) : columns;
    } else {
        rows = qnpu_min(rows, qnpu_max(plan->rows / workers, QNPU_CONV_LINES));
        rows = qnpu_min(rows, area / COLUMN_UNIT);
    }
    block[0] = even_piece(plan->rows, rows, 6);
    columns = qnpu_min(columns, area / block[0]);
    if (qnpu_div_round_up(plan->rows, block[0]) < workers) {
        columns =
            qnpu_min(columns, qnpu_max(plan->columns / workers, COLUMN_UNIT));
    }
    block[1] = even_piece(plan->columns, columns, COLUMN_UNIT);
    block[2] = depth < terms ? even_piece(terms, depth,
                                          qnpu_gemm_k_unit(conv->input.dtype,
                                                           conv->weights.dtype))
                             : terms;
}

static void count_units(struct qnpu_work *work)
{
    const struct qnpu_conv *conv = (const void *)work->body;
    const struct qnpu_conv_plan *plan = &work->conv;
    uint64_t pixels =
        qnpu_mul_sat(conv->axis[0].output * conv->axis[1].output, conv->images);
    uint64_t products =
        qnpu_mul_sat(pixels / plan->rows, plan->depthwise ? 1 : conv->groups);

    work->units = qnpu_mul_sat(
        products,
        qnpu_mul_sat(qnpu_div_round_up(plan->rows, plan->block[0]),
                     qnpu_div_round_up(plan->columns, plan->block[1])));
    work->share =
        qnpu_mul_sat(products, qnpu_product_estimate(plan->rows, plan->columns,
                                                     plan->terms)) >=
        QNPU_SHARE_NS;
}

/*
 * A saved plan may be less optimised than ours: gathering an operand is always
 * valid, and so is a separate product for each group.
 */
bool qnpu_conv_apply_split(struct qnpu_work *work)
{
    const struct qnpu_conv *conv = (const void *)work->body;
    struct qnpu_conv_plan *plan = &work->conv, best = *plan;

    plan_matrices(conv, &best);
    if (plan->depthwise > best.depthwise ||
        plan->gather_input < best.gather_input ||
        plan->gather_weights < best.gather_weights ||
        !qnpu_conv_block_fits(conv, plan)) {
        return false;
    }
    plan->columns = count_columns(conv, plan);
    count_units(work);
    return true;
}

bool qnpu_conv_check(struct qnpu_worker *worker, struct qnpu_work *work)
{
    const struct qnpu_conv *conv = (const void *)work->body;
    struct qnpu_conv_plan *plan = &work->conv;

    if (!check_numbers(worker, work)) {
        return false;
    }
    for (unsigned role = 0; role < QNPU_CONV_OPERANDS; role++) {
        if (!check_operand(worker, work, role)) {
            return false;
        }
    }
    if (!plan->extent[QNPU_ROLE_C]) {
        return true;
    }
    work->result = conv->output.view.addr;
    work->result_size = qnpu_dtype_size(conv->output.dtype);
    plan_matrices(conv, plan);
    plan->columns = count_columns(conv, plan);
    plan_block(conv, plan, worker->pool->count);
    count_units(work);
    return true;
}

enum qnpu_progress qnpu_conv_resume(struct qnpu_worker *worker,
                                    struct qnpu_stream *stream,
                                    struct qnpu_work *work)
{
    struct qnpu_conv_run run = { .conv = (const void *)work->body,
                                 .plan = &work->conv };

    for (unsigned role = 0; role < QNPU_CONV_OPERANDS; role++) {
        const struct qnpu_matrix *operand = qnpu_conv_operand(run.conv, role);
        unsigned across =
            role == QNPU_ROLE_B ? QNPU_CONV_IMAGE : QNPU_CONV_CHANNEL;

        run.operands[role] = (struct qnpu_factor){
            .dtype = operand->dtype,
            .addr = operand->view.addr,
            .stride = { operand->view.stride[across],
                        run.plan->row_stride[role] },
        };
        if (run.plan->extent[role]) {
            run.operands[role].data =
                qnpu_mmu_span(&worker->mmu, operand->view.addr,
                              run.plan->extent[role], role == QNPU_ROLE_C);
        }
    }
    return qnpu_pool_split(worker->pool, work->share, &work->next, work->units,
                           qnpu_conv_block, &run);
}
