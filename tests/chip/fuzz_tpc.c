/* SPDX-License-Identifier: MIT */
/* Fuzzes the TPC: kernels, their tensors and the GEMMs that they issue. */
#include "qnpu/tpc_scan.h"

#include "fuzz.h"

#include <string.h>

#include "qnpu/tpc_index.h"

#include "riscv.h"

#define LOCAL QNPU_TPC_LOCAL_BASE
#define TENSORS 3
#define MAX_STEPS 100

/* S0, S1 and A5 hold tiles, T0 coordinates, T1 a GEMM and A1 to A4 numbers. */
static const unsigned tiles[] = { S0, S1, A5, S0, S1, A5, T0, SP };
static const unsigned numbers[] = { ZERO, A0, A1, A2, A3, A4 };

static void take_block(struct qnpu_block *block, bool local, uint32_t columns)
{
    block->tensor = local ? QNPU_BLOCK_LOCAL : take_number(TENSORS);
    if (local) {
        block->local = LOCAL + take_number(250) * 1024;
        block->row = take_number(3) * 4 * columns;
        block->column = take_number(3) * 4;
        return;
    }
    block->row = take_number(QNPU_DIMS);
    block->column = (block->row + 1 + take_number(4)) % QNPU_DIMS;
    block->at[block->row % QNPU_DIMS] = take_number(2);
}

/* Leaves the data's address in T1. */
static void put_data(struct kernel *kernel, const void *data, size_t size)
{
    put(kernel, rv_jal(T1, 4 + size));
    for (size_t at = 0; at < size; at += 4) {
        uint32_t word;

        memcpy(&word, (const uint8_t *)data + at, 4);
        put(kernel, word);
    }
}

static void put_index(struct kernel *kernel)
{
    unsigned op = take_number(QNPU_INDEX_END), rd = CHOOSE(tiles);
    unsigned rs1 = CHOOSE(tiles), rs2 = CHOOSE(tiles), rs3 = CHOOSE(tiles);
    struct qnpu_tile_index where = { .dim = take_number(3) };
    unsigned bounds = 0;

    if (op <= QNPU_INDEX_UPDATE) {
        bounds = take_byte() % 4;
        where.at[take_byte() % QNPU_DIMS] = take_number(2);
        where.group = take_size();
        where.interleaved = take_number(2);
        where.op = take_number(QNPU_BINARY_END);
        put_data(kernel, &where, sizeof(where));
        put(kernel, rv_addi(T2, ZERO, take_byte() % TENSORS));
        rs1 = T2;
        rs2 = T1;
    } else if (op == QNPU_INDEX_MERGE) {
        put_constant(kernel, T2, take_size());
        rs2 = T2;
    }
    put(kernel,
        rv_r(QNPU_TILE_OPCODE_INDEX, op, rs3 << 2 | bounds, rd, rs1, rs2));
}

static void put_gemm(struct kernel *kernel)
{
    unsigned options = take_byte();
    struct qnpu_tile_gemm gemm = { .alpha = ONE_F32, .flags = options & 1 };

    gemm.m = take_size();
    gemm.n = take_size();
    gemm.k = take_size();
    take_block(&gemm.a, options & 2, gemm.k);
    take_block(&gemm.b, options & 4, gemm.n);
    take_block(&gemm.c, true, gemm.n);

    struct qnpu_tile_quantized_gemm whole = { gemm };

    if (options & 8) {
        whole.format = 1 + take_number(2);
        whole.block = QNPU_WEIGHT_BLOCK_UNIT * (1 + take_number(3));
        take_block(&whole.scales, options & 16, gemm.n);
    }
    put_data(kernel, &whole, sizeof(whole));
    put(kernel,
        rv_tile(MME, options & 8 ? QNPU_MME_QUANTIZED_GEMM : QNPU_MME_GEMM, 0,
                T1, 0));
}

static void put_tile(struct kernel *kernel, unsigned kind)
{
    unsigned rd = CHOOSE(tiles), rs1 = CHOOSE(tiles), rs2 = CHOOSE(tiles);
    unsigned op = take_byte(), scalars = take_byte();

    switch (kind) {
    case 0:
    case 1:
        put(kernel, rv_addi(T2, ZERO, scalars % TENSORS));
        put(kernel, rv_r(QNPU_TILE_OPCODE, QNPU_TILE_LOAD + kind,
                         op % QNPU_DIMS +
                             QNPU_TILE_ROWS_ALONG(op / QNPU_DIMS % QNPU_DIMS),
                         rd, T2, T0));
        break;
    case 2:
        if (scalars >= 192) {
            put(kernel, rv_r(QNPU_TILE_OPCODE, QNPU_TILE_SCAN,
                             op % QNPU_SCAN_END +
                                 (op & (QNPU_TILE_COLUMNS | QNPU_SCAN_REVERSE)),
                             rd, rs1, rs2));
            break;
        }
        put(kernel, rv_r(QNPU_TILE_OPCODE, QNPU_TILE_UNARY + scalars % 3,
                         scalars % 3 == 1
                             ? op % QNPU_REDUCE_END + (op & QNPU_TILE_COLUMNS)
                             : op % QNPU_UNARY_END,
                         rd, rs1, rs2));
        break;
    case 3:
        put(kernel, rv_r(QNPU_TILE_OPCODE_BINARY, scalars % 4,
                         op % QNPU_BINARY_END, rd, rs1, rs2));
        break;
    default:
        put(kernel, rv_r(QNPU_TILE_OPCODE_TERNARY, scalars % 8,
                         S1 << 2 | op % 2, rd, rs1, rs2));
    }
}

static void put_scalar(struct kernel *kernel, unsigned kind)
{
    static const unsigned integer_kinds[] = { 0, 1, 32 };
    unsigned rd = CHOOSE(numbers), rs1 = CHOOSE(numbers), rs2 = CHOOSE(numbers);
    unsigned funct3 = take_byte() % 8, op = take_byte();

    switch (kind) {
    case 0:
        put_constant(kernel, rd, take_bytes(4));
        put(kernel, rv_r(RV_OP_FP, 0, 0x78, rd, rd, 0));
        break;
    case 1:
        put(kernel, rv_r(op & 4 ? RV_OP_32 : RV_OP, funct3,
                         integer_kinds[op % 3], rd, rs1, rs2));
        break;
    case 2:
        put(kernel,
            rv_r(RV_OP_FP, funct3, op & 0x7c, rd, rs1, op & 1 ? rs2 : rs2 % 4));
        break;
    case 3:
        put(kernel, rv_r(0x43 + op % 4 * 4, funct3, rd << 2, rd, rs1, rs2));
        break;
    case 4:
        put(kernel,
            op & 1 ? rv_i(RV_LOAD, funct3, rd, CHOOSE(tiles), op - 128)
                   : rv_s(RV_STORE, funct3 % 4, rs1, CHOOSE(tiles), op - 128));
        break;
    default:
        put(kernel, rv_branch(funct3, rs1, rs2, 4 * (op % 16) - 32));
    }
}

static void take_kernel(struct kernel *kernel)
{
    kernel->count = 0;
    put_constant(kernel, S0, LOCAL);
    put_constant(kernel, S1, LOCAL + 0x10000);
    put_constant(kernel, A5, LOCAL + QNPU_TPC_LOCAL_SIZE - 256);
    put_constant(kernel, T0, ARG_ADDR(0));
    put_length(kernel, 64);
    for (unsigned step = 0; step < MAX_STEPS && input_left(); step++) {
        unsigned kind = take_byte() % 17;

        if (kind < 5) {
            put_tile(kernel, kind);
        } else if (kind < 11) {
            put_scalar(kernel, kind - 5);
        } else if (kind == 11) {
            unsigned options = take_byte();
            uint32_t rows = options & 2 ? take_size() : 1;

            put_shape(kernel, rows, take_size(), options & 1);
        } else if (kind == 12 && kernel->count < KERNEL_WORDS / 2) {
            put_gemm(kernel);
        } else if (kind >= 15 && kernel->count < KERNEL_WORDS / 2) {
            put_index(kernel);
        } else {
            put(kernel, take_bytes(4));
        }
    }
    put(kernel, RV_RET);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct qnpu_tensor tensors[TENSORS] = { 0 };
    struct job *job = job_new();
    static struct kernel kernel;
    struct qnpu_launch launch;
    uint64_t grid[2], at[QNPU_DIMS];
    struct rig *rig;

    input_start(data, size);
    rig = fuzz_rig();
    grid[0] = take_size();
    grid[1] = take_size();
    for (unsigned dim = 0; dim < QNPU_DIMS; dim++) {
        at[dim] = take_number(3);
    }
    for (unsigned i = 0; i < TENSORS; i++) {
        tensors[i].dtype = 1 + take_number(QNPU_DTYPE_END - 1);
        for (unsigned dim = 0; dim < QNPU_DIMS; dim++) {
            tensors[i].size[dim] = dim < 3 ? take_size() : 1;
        }
        take_view(&tensors[i].view, tensors[i].size,
                  qnpu_dtype_size(tensors[i].dtype));
    }
    take_kernel(&kernel);
    launch = kernel_launch(&kernel, fuzz_image(), grid[0]);
    launch.grid[4] = grid[1];
    launch.tensor_count = TENSORS;
    memcpy(launch.args, at, sizeof(at));
    job_launch(job, &launch, tensors);
    fuzz_run(rig, job);
    return 0;
}
