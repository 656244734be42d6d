/* SPDX-License-Identifier: MIT */
/* Fuzzes the command processor, the DMA engines and the MME. */
#include "fuzz.h"

#define MAX_PACKETS 16

static void add_copy(struct job *job, unsigned engine, bool fill)
{
    struct qnpu_copy copy = { .element_size = 1 << take_byte() % 4 };

    for (unsigned dim = 0; dim < QNPU_DIMS; dim++) {
        copy.size[dim] = take_size();
    }
    take_view(&copy.dst, copy.size, copy.element_size);
    take_view(&copy.src, copy.size, copy.element_size);
    job_packet(job, engine, fill ? QNPU_OP_FILL : QNPU_OP_COPY, &copy,
               fill ? sizeof(struct qnpu_fill) : sizeof(copy));
}

static struct qnpu_rows take_rows(uint64_t unit)
{
    uint64_t addr = take_address();

    return (struct qnpu_rows){ addr, take_number(3) * unit };
}

static void add_indexed(struct job *job, unsigned engine, unsigned opcode)
{
    struct qnpu_indexed packet = { .index_dtype = QNPU_I32 + take_number(2) };

    packet.count = take_size();
    packet.row_bytes = take_size();
    packet.table_rows = take_size();
    packet.index = take_rows(4);
    packet.table = take_rows(packet.row_bytes);
    packet.rows = take_rows(packet.row_bytes);
    job_packet(job, engine, opcode, &packet, sizeof(packet));
}

static void take_matrix(struct qnpu_matrix *matrix,
                        const struct qnpu_gemm *gemm, unsigned dtype,
                        uint64_t rows, uint64_t columns)
{
    const __le64 size[] = { columns, rows, gemm->batch[0], gemm->batch[1],
                            gemm->batch[2] };

    matrix->dtype = dtype;
    take_view(&matrix->view, size, qnpu_dtype_size(dtype));
}

static unsigned take_float(unsigned kinds)
{
    return QNPU_F32 + take_number(kinds);
}

static void add_quantized(struct job *job, const struct qnpu_gemm *gemm)
{
    struct qnpu_quantized_gemm body = { *gemm,
                                        QNPU_WEIGHTS_INT8 + take_number(2) };

    body.block = QNPU_WEIGHT_BLOCK_UNIT * take_number(4);
    take_matrix(&body.gemm.b, gemm, QNPU_U8,
                qnpu_weight_bytes(body.format, gemm->k), gemm->n);
    take_matrix(&body.scales, gemm, take_float(5),
                body.block ? gemm->k / body.block + 1 : 1, gemm->n);
    job_packet(job, MME, QNPU_OP_QUANTIZED_GEMM, &body, sizeof(body));
}

/* A type whose products all have one type too. */
static unsigned take_exact_type(void)
{
    static const unsigned types[] = { QNPU_I8, QNPU_I32, QNPU_I64, QNPU_F64 };

    return types[take_byte() % 4];
}

static unsigned sums_of(unsigned dtype)
{
    return dtype == QNPU_I8 ? QNPU_I32 : dtype;
}

static void add_gemm(struct job *job)
{
    struct qnpu_gemm gemm = { .alpha = ONE_F32 };
    unsigned options = take_byte();
    unsigned exact = options % 4 == 3 ? take_exact_type() : 0;

    gemm.flags = options & 64 ? QNPU_GEMM_SKIP_ZEROS : 0;
    gemm.m = take_size();
    gemm.n = take_size();
    gemm.k = take_size();
    for (unsigned i = 0; i < QNPU_GEMM_BATCH_DIMS; i++) {
        gemm.batch[i] = options & 4 ? take_size() : 1;
    }
    take_matrix(&gemm.a, &gemm, exact ? exact : take_float(5), gemm.m, gemm.k);
    take_matrix(&gemm.b, &gemm, exact ? exact : take_float(5), gemm.k, gemm.n);
    take_matrix(&gemm.c, &gemm, exact ? sums_of(exact) : take_float(3), gemm.m,
                gemm.n);
    if (options & 8) {
        take_matrix(&gemm.bias, &gemm, gemm.c.dtype, 1, gemm.n);
        gemm.bias.view.stride[1] = 0;
    }
    if (options & 16) {
        take_matrix(&gemm.addend, &gemm, gemm.c.dtype, gemm.m, gemm.n);
    }
    if (options & 32) {
        add_quantized(job, &gemm);
    } else {
        job_packet(job, MME, QNPU_OP_GEMM, &gemm, sizeof(gemm));
    }
}

static void take_images(struct qnpu_matrix *matrix, unsigned dtype, uint64_t x,
                        uint64_t y, uint64_t channels, uint64_t count)
{
    matrix->dtype = dtype;
    take_view(&matrix->view, (const __le64[]){ x, y, channels, count, 1 },
              qnpu_dtype_size(dtype));
}

static void add_conv(struct job *job)
{
    struct qnpu_conv conv = { .alpha = ONE_F32 };
    struct qnpu_conv_axis *x = &conv.axis[0], *y = &conv.axis[1];
    unsigned options = take_byte();
    unsigned exact = options % 4 == 3 ? take_exact_type() : 0;

    conv.flags = options & 64 ? QNPU_CONV_SKIP_PADDING : 0;
    conv.images = take_number(3);
    conv.groups = take_size();
    conv.in_channels = options & 4 ? 1 : take_size();
    conv.out_channels = options & 4 ? 1 : take_size();
    for (struct qnpu_conv_axis *axis = x; axis <= y; axis++) {
        axis->input = take_size();
        axis->output = take_size();
        axis->window = take_number(4);
        axis->stride = take_number(3);
        axis->dilation = take_number(3);
        axis->pad = take_number(4);
    }
    take_images(&conv.input, exact ? exact : take_float(5), x->input, y->input,
                conv.groups * conv.in_channels, conv.images);
    take_images(&conv.weights, exact ? exact : take_float(5), x->window,
                y->window, conv.in_channels, conv.groups * conv.out_channels);
    take_images(&conv.output, exact ? sums_of(exact) : take_float(3), x->output,
                y->output, conv.groups * conv.out_channels, conv.images);
    if (options & 8) {
        conv.bias = conv.output;
        conv.bias.view.stride[0] = conv.bias.view.stride[1] = 0;
    }
    if (options & 16) {
        conv.addend = conv.output;
    }
    job_packet(job, MME, QNPU_OP_CONV, &conv, sizeof(conv));
}

static void add_control(struct job *job, unsigned engine, unsigned kind)
{
    uint64_t a = take_number(6), b = take_number(4), addr = take_address();

    switch (kind) {
    case 0:
        EMIT(job, engine, WAIT, qnpu_sync, a, b);
        break;
    case 1:
        EMIT(job, engine, SIGNAL, qnpu_sync, a, b);
        break;
    case 2:
        EMIT(job, engine, ALU, qnpu_alu, a, b, addr, take_number(9));
        break;
    case 3:
        EMIT(job, engine, LOAD, qnpu_load, QNPU_I32 + a % 2, b, addr + a / 2);
        break;
    case 4:
        EMIT(job, engine, STORE, qnpu_store, addr, a);
        break;
    case 5:
        EMIT(job, engine, TRACE, qnpu_trace_packet, addr, a);
        break;
    case 6:
        EMIT(job, engine, JUMP, qnpu_jump, 8 * (take_number(24) - 12), b % 2, 0,
             a);
        break;
    case 7:
        EMIT(job, engine, CHECK, qnpu_check, a, b, addr, b);
        break;
    default:
        job_packet(job, engine, QNPU_OP_NOP, &a, b % 2 * sizeof(a));
    }
}

static void add_patch(struct job *job, unsigned engine)
{
    uint64_t word = take_number(48), source = take_number(2),
             index = take_number(4);

    job_patch(job, engine, 8 * word, source, index, take_number(9));
}

/* This makes the packets that the builders above cannot. */
static void flip_byte(struct job *job, uint32_t damage)
{
    unsigned engine = (damage & 0xff) % QNPU_ENGINE_COUNT;

    if (job->size[engine]) {
        job->commands[engine][(damage >> 16) % job->size[engine]] ^=
            damage >> 8;
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    uint32_t loops[QNPU_ENGINE_COUNT][MAX_PACKETS];
    unsigned depth[QNPU_ENGINE_COUNT] = { 0 };
    struct job *job = job_new();
    uint32_t damage[3];
    struct rig *rig;
    unsigned flips;

    input_start(data, size);
    rig = fuzz_rig();
    flips = take_byte() % 2 ? 1 + take_byte() % ARRAY_SIZE(damage) : 0;
    for (unsigned i = 0; i < flips; i++) {
        damage[i] = take_bytes(4);
    }
    job->param_count = 3;
    for (unsigned i = 0; i < job->param_count; i++) {
        job->params[i] = take_number(9);
    }
    for (unsigned i = 0; i < MAX_PACKETS && input_left(); i++) {
        unsigned kind = take_byte() % 16, choice = take_byte();
        unsigned engine = choice % QNPU_ENGINE_COUNT, dma = DMA0 + choice % 2;

        if (kind == 2) {
            add_conv(job);
        } else if (kind < 2) {
            add_gemm(job);
        } else if (kind < 5) {
            add_copy(job, dma, kind == 4);
        } else if (kind == 5) {
            add_indexed(job, dma,
                        choice & 2 ? QNPU_OP_GATHER : QNPU_OP_SCATTER);
        } else if (kind == 6) {
            loops[engine][depth[engine]++] =
                job_loop(job, engine, take_size(), choice / 64);
        } else if (kind == 7 && depth[engine]) {
            job_end_loop(job, engine, loops[engine][--depth[engine]]);
        } else if (kind == 8 && job->size[engine]) {
            add_patch(job, engine);
        } else {
            add_control(job, engine, take_byte() % 9);
        }
    }
    for (unsigned engine = 0; engine < QNPU_ENGINE_COUNT; engine++) {
        while (depth[engine]) {
            job_end_loop(job, engine, loops[engine][--depth[engine]]);
        }
    }
    for (unsigned i = 0; i < flips; i++) {
        flip_byte(job, damage[i]);
    }
    fuzz_run(rig, job);
    return 0;
}
