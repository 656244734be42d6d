/* SPDX-License-Identifier: MIT */
/* A TPC core, and the interpreter that runs it. */
#ifndef QNPU_CHIP_TPC_H
#define QNPU_CHIP_TPC_H

#include "qnpu/tpc_index.h"
#include "qnpu/tpc.h"
#include "qnpu/tpc_scan.h"

#include "../check/checker.h"
#include "decode.h"
#include "launch.h"

#define QNPU_FFLAGS_MASK 0x1f
#define QNPU_FRM_MASK 7
#define QNPU_DECODED_COUNT 4096

/* Belongs to one stream, and is run by one worker at a time. */
struct qnpu_core {
    _Alignas(64) uint8_t local[QNPU_TPC_LOCAL_SIZE];
    uint64_t x[32];
    uint32_t f[32];
    uint64_t pc;
    uint32_t fflags, frm;
    /* The shape. */
    uint32_t tile_rows, tile_length;
    bool tile_wide;
    /* The core is in the middle of running @instance. */
    bool busy;
    uint64_t instance;
    /* The GEMM that the core has issued, kept until its last block has run. */
    struct qnpu_tile_quantized_gemm issued; /* with no format if plain */
    uint64_t gemm_addr;
    /* The m and n of its blocks, chosen when the first block runs. */
    uint64_t gemm_block[2];
    uint64_t gemm_blocks_done;
    /* The lowest element that it has stored in this launch, if any. */
    uint64_t result;
    unsigned result_size;
    struct qnpu_tally tally;
    /*
     * For the timing model: the time of the GEMMs that the core has not waited
     * for, and its lane count when it issued the first.
     */
    uint64_t pending_fs, lanes_at_issue;
    /* A direct-mapped cache, by address. It is not part of the saved state. */
    struct qnpu_decoded decoded[QNPU_DECODED_COUNT];
};

/* A core running a launch, during one time slice. */
struct qnpu_tpc {
    struct qnpu_core *core;
    struct qnpu_worker *worker;
    const struct qnpu_launch *launch;
    uint64_t launch_size;
    const uint8_t *image;
    uint64_t image_size;
    /* NULL without check=on. */
    struct qnpu_checker *checker;
};

/* The fields of an instruction. */
#define QNPU_RD(insn) ((insn) >> 7 & 31)
#define QNPU_FUNCT3(insn) ((insn) >> 12 & 7)
#define QNPU_RS1(insn) ((insn) >> 15 & 31)
#define QNPU_RS2(insn) ((insn) >> 20 & 31)
#define QNPU_RS3(insn) ((insn) >> 27)
#define QNPU_FUNCT2(insn) ((insn) >> 25 & 3)
#define QNPU_FUNCT7(insn) ((insn) >> 25)
#define QNPU_TILE_DIM(insn) (QNPU_FUNCT7(insn) & 7)
#define QNPU_TILE_ROW_DIM(insn) (QNPU_FUNCT7(insn) >> 4)
#define QNPU_OPCODE(insn) (0x7f & (insn))

enum qnpu_riscv_opcode {
    QNPU_RV_LOAD = 0x03,
    QNPU_RV_LOAD_FP = 0x07,
    QNPU_RV_MISC_MEM = 0x0f,
    QNPU_RV_OP_IMM = 0x13,
    QNPU_RV_AUIPC = 0x17,
    QNPU_RV_OP_IMM_32 = 0x1b,
    QNPU_RV_STORE = 0x23,
    QNPU_RV_STORE_FP = 0x27,
    QNPU_RV_OP = 0x33,
    QNPU_RV_LUI = 0x37,
    QNPU_RV_OP_32 = 0x3b,
    QNPU_RV_MADD = 0x43,
    QNPU_RV_MSUB = 0x47,
    QNPU_RV_NMSUB = 0x4b,
    QNPU_RV_NMADD = 0x4f,
    QNPU_RV_OP_FP = 0x53,
    QNPU_RV_BRANCH = 0x63,
    QNPU_RV_JALR = 0x67,
    QNPU_RV_JAL = 0x6f,
    QNPU_RV_SYSTEM = 0x73,
};

static inline bool qnpu_tpc_is_transfer(uint32_t insn)
{
    return QNPU_OPCODE(insn) == QNPU_TILE_OPCODE &&
           (QNPU_FUNCT3(insn) == QNPU_TILE_LOAD ||
            QNPU_FUNCT3(insn) == QNPU_TILE_STORE);
}

/*
 * With timing-only, only these tensors are loaded, since a kernel's control
 * flow may depend on them.
 */
static inline bool qnpu_holds_indices(const struct qnpu_tensor *tensor)
{
    return tensor->dtype == QNPU_I32 || tensor->dtype == QNPU_I64;
}

/* These two set a trap, except for its pc, and return false. */
static inline bool qnpu_tpc_illegal(const struct qnpu_tpc *tpc, uint32_t insn)
{
    return qnpu_mmu_trap(&tpc->worker->mmu, QNPU_ERROR_TPC_INSTRUCTION, 0,
                         insn);
}

static inline bool qnpu_tpc_outside(const struct qnpu_tpc *tpc, uint64_t addr)
{
    return qnpu_mmu_trap(&tpc->worker->mmu, QNPU_ERROR_TPC_ACCESS, addr, 0);
}

static inline bool qnpu_tpc_within(uint64_t addr, uint64_t size, uint64_t base,
                                   uint64_t region_size)
{
    return size <= region_size && addr - base <= region_size - size;
}

/* Both return NULL, with a trap, unless one region holds the whole range. */
static inline uint8_t *qnpu_tpc_writable(const struct qnpu_tpc *tpc,
                                         uint64_t addr, uint64_t size)
{
    if (qnpu_tpc_within(addr, size, QNPU_TPC_LOCAL_BASE, QNPU_TPC_LOCAL_SIZE)) {
        return &tpc->core->local[addr - QNPU_TPC_LOCAL_BASE];
    }
    qnpu_tpc_outside(tpc, addr);
    return NULL;
}

static inline const uint8_t *qnpu_tpc_readable(const struct qnpu_tpc *tpc,
                                               uint64_t addr, uint64_t size)
{
    if (addr >= QNPU_TPC_LOCAL_BASE) {
        return qnpu_tpc_writable(tpc, addr, size);
    }
    if (qnpu_tpc_within(addr, size, QNPU_TPC_LAUNCH_BASE, tpc->launch_size)) {
        return (const uint8_t *)tpc->launch + (addr - QNPU_TPC_LAUNCH_BASE);
    }
    if (qnpu_tpc_within(addr, size, QNPU_TPC_IMAGE_BASE, tpc->image_size)) {
        return tpc->image + (addr - QNPU_TPC_IMAGE_BASE);
    }
    qnpu_tpc_outside(tpc, addr);
    return NULL;
}

static inline bool qnpu_tile_shape_fits(uint64_t rows, uint64_t length)
{
    return rows <= QNPU_TILE_MAX_LENGTH && length <= QNPU_TILE_MAX_LENGTH &&
           rows * length <= QNPU_TILE_MAX_LENGTH;
}

static inline uint32_t qnpu_tile_lanes(const struct qnpu_core *core)
{
    return core->tile_rows * core->tile_length;
}

static inline unsigned qnpu_tile_lane_size(const struct qnpu_core *core)
{
    return QNPU_LANE << core->tile_wide;
}

static inline QnpuTileShape qnpu_tile_shape(const struct qnpu_core *core)
{
    return (QnpuTileShape){ core->tile_rows, core->tile_length,
                            core->tile_wide };
}

/* Whether the unary operation converts between narrow and wide lanes. */
static inline bool qnpu_tile_resizes(unsigned op)
{
    return op >= QNPU_UNARY_WIDEN_FLOAT &&
           op <= QNPU_UNARY_NARROW_UINT_TO_FLOAT;
}

/* Checks the alignment of a tile, and reports the access to check=on. */
static inline bool qnpu_tile_check(const struct qnpu_tpc *tpc, uint64_t addr,
                                   uint64_t lanes, unsigned lane_size,
                                   bool write)
{
    if (addr & (lane_size - 1)) {
        return qnpu_tpc_outside(tpc, addr);
    }
    return !tpc->checker || qnpu_checker_tile(tpc->worker, tpc->checker, addr,
                                              lanes * lane_size, write);
}

/*
 * These two find the tile whose address is in register @reg, or return NULL
 * with a trap. A tile of no lanes may have any address. On the host, a source
 * is aligned to only 4 bytes, and the guest can change one that is in the
 * image.
 */
static inline uint8_t *qnpu_tile_destination(const struct qnpu_tpc *tpc,
                                             unsigned reg, uint64_t lanes,
                                             unsigned lane_size)
{
    uint64_t addr = tpc->core->x[reg];
    uint8_t *tile;

    if (!lanes) {
        return tpc->core->local;
    }
    tile = qnpu_tpc_writable(tpc, addr, lanes * lane_size);
    return tile && qnpu_tile_check(tpc, addr, lanes, lane_size, true) ? tile
                                                                      : NULL;
}

static inline const uint8_t *qnpu_tile_source(const struct qnpu_tpc *tpc,
                                              unsigned reg, uint64_t lanes,
                                              unsigned lane_size)
{
    uint64_t addr = tpc->core->x[reg];
    const uint8_t *tile;

    if (!lanes) {
        return tpc->core->local;
    }
    tile = qnpu_tpc_readable(tpc, addr, lanes * lane_size);
    return tile && qnpu_tile_check(tpc, addr, lanes, lane_size, false) ? tile
                                                                       : NULL;
}

/* NULL if the launch has no such tensor. */
static inline const struct qnpu_tensor *
qnpu_tpc_tensor(const struct qnpu_tpc *tpc, uint64_t number)
{
    return number < tpc->launch->tensor_count ? &tpc->launch->tensors[number]
                                              : NULL;
}

static inline void qnpu_tpc_note_result(struct qnpu_core *core, uint64_t addr,
                                        unsigned size)
{
    if (!core->result_size || addr < core->result) {
        core->result = addr;
        core->result_size = size;
    }
}

/* Describes the core's current instruction to the checker. */
static inline struct qnpu_kernel_site qnpu_tpc_site(const struct qnpu_tpc *tpc)
{
    return (struct qnpu_kernel_site){ tpc->worker, tpc->checker, tpc->launch,
                                      tpc->core->pc };
}

/*
 * Runs the core's instance until it ends or fails, or the time slice is over.
 */
enum qnpu_progress qnpu_tpc_run(const struct qnpu_tpc *tpc);

/* Each runs one instruction of its kind, or fails with a trap. */
bool qnpu_tpc_float(const struct qnpu_tpc *tpc, uint32_t insn);
bool qnpu_tpc_tile(const struct qnpu_tpc *tpc, uint32_t insn);
/* Loads the tile @dst or stores the tile @src; the other is NULL. */
bool qnpu_tpc_transfer(const struct qnpu_tpc *tpc, uint32_t insn, uint8_t *dst,
                       const uint8_t *src);
bool qnpu_tpc_index(const struct qnpu_tpc *tpc, uint32_t insn);
bool qnpu_tpc_indexed(const struct qnpu_tpc *tpc, uint32_t insn);
bool qnpu_tpc_scan(const struct qnpu_tpc *tpc, uint32_t insn);
bool qnpu_tpc_gemm(const struct qnpu_tpc *tpc, uint32_t insn);
/* Runs one more block of the core's GEMM. */
bool qnpu_tpc_gemm_step(const struct qnpu_tpc *tpc);
/* Whether the core's GEMM is valid to resume: one that it could have begun. */
bool qnpu_tpc_gemm_can_resume(const struct qnpu_core *core);

#endif
