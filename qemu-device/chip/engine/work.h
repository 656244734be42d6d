/* SPDX-License-Identifier: MIT */
/*
 * The interface between the command processor and the engines. An engine checks
 * a packet once, then resumes it in each time slice. The state that it keeps is
 * plain data: no host pointer outlives a time slice.
 */
#ifndef QNPU_WORK_H
#define QNPU_WORK_H

#include "qnpu/packets.h"

#include "pool.h"

struct qnpu_stream;

/* The bytes of one lane of a tile in a TPC core's local memory. */
#define QNPU_LANE 4

/* Memory that a packet accesses, for the counters and for injected faults. */
struct qnpu_operand {
    uint64_t addr;
    /* To be counted when the packet ends. */
    uint64_t bytes;
    bool write;
};

/*
 * A COPY or FILL with its dimensions sorted and merged, and split into tiles.
 */
struct qnpu_copy_plan {
    uint64_t size[QNPU_DIMS];
    uint64_t dst_stride[QNPU_DIMS];
    uint64_t src_stride[QNPU_DIMS];
    /* Which of the sorted dimensions was swapped with the second. */
    unsigned across;
    uint64_t tile[2];
};

struct qnpu_indexed_plan {
    /*
     * The current index, which is read once, and how many bytes of its row have
     * been copied so far.
     */
    uint64_t row;
    uint64_t offset;
};

#define QNPU_GEMM_OPERANDS 6

struct qnpu_gemm_plan {
    /* The m, n and k of a block. */
    uint64_t block[3];
    uint64_t extent[QNPU_GEMM_OPERANDS];
};

#define QNPU_CONV_OPERANDS 5

struct qnpu_conv_plan {
    /* The m, n and k of each product, and of a block. */
    uint64_t rows, columns, terms;
    uint64_t block[3];
    uint64_t extent[QNPU_CONV_OPERANDS];
    /* The stride between pixels or, in the weights, between terms. */
    uint64_t row_stride[QNPU_CONV_OPERANDS];
    bool gather_input, gather_weights;
    /* Each group has one channel, and is a column of one product. */
    bool depthwise;
};

/* The instances that run are the first @samples multiples of @stride. */
struct qnpu_launch_plan {
    uint64_t samples, stride;
    bool begun;
};

struct qnpu_exchange_plan {
    /* Masks with one bit per transfer. */
    uint32_t begun, ended;
};

#define QNPU_MAX_OPERANDS (2 * QNPU_EXCHANGE_MAX_TRANSFERS)

struct qnpu_work {
    /*
     * The chip's own patched copy of the packet. Header and body are
     * contiguous.
     */
    struct qnpu_packet header;
    _Alignas(8) uint8_t body[QNPU_PACKET_MAX_BODY_WORDS * 8];

    /* Units are tiles, rows, blocks or instances. With none, nothing runs. */
    uint64_t units;
    uint64_t next;
    bool share;
    unsigned operand_count;
    struct qnpu_operand operands[QNPU_MAX_OPERANDS];
    /* The first element that the packet wrote; none if the size is zero. */
    uint64_t result;
    unsigned result_size;
    union {
        struct qnpu_copy_plan copy;
        struct qnpu_indexed_plan indexed;
        struct qnpu_gemm_plan gemm;
        struct qnpu_conv_plan conv;
        struct qnpu_launch_plan launch;
        struct qnpu_exchange_plan exchange;
    };
};

/*
 * Validates a packet. On failure it sets a trap and returns false. On entry,
 * @work has no units, operands or result.
 */
typedef bool qnpu_check_fn(struct qnpu_worker *worker, struct qnpu_work *work);
typedef enum qnpu_progress qnpu_resume_fn(struct qnpu_worker *worker,
                                          struct qnpu_stream *stream,
                                          struct qnpu_work *work);

/*
 * A saved state counts a packet's progress in units, and includes the split
 * (the tile or block sizes) that defines them. This computes the units from the
 * split in a checked packet's plan, or returns false if the engine's buffers
 * are too small for it.
 *
 * A release may therefore choose any split that this accepts. But it must
 * accept every split that an earlier release did, and number the units in the
 * same order.
 */
typedef bool qnpu_apply_split_fn(struct qnpu_work *work);

/* Sets a trap that points at @field of the packet. Returns false. */
bool qnpu_work_refuse(struct qnpu_worker *worker, const struct qnpu_work *work,
                      const void *field);

/*
 * Checks the strides of the packet's @view and, unless a size is zero, that it
 * stays inside the address space. Sets *@extent to its span from first byte to
 * last, or to zero if it is empty.
 */
bool qnpu_work_check_view(struct qnpu_worker *worker,
                          const struct qnpu_work *work,
                          const struct qnpu_view *view,
                          const __le64 size[QNPU_DIMS], unsigned element_size,
                          bool write, uint64_t *extent);
/* The same for @count rows of @row_bytes. */
bool qnpu_work_check_rows(struct qnpu_worker *worker,
                          const struct qnpu_work *work,
                          const struct qnpu_rows *rows, uint64_t count,
                          uint64_t row_bytes, bool write);
/* The same for a span, which it also adds to the operands. */
bool qnpu_work_check_span(struct qnpu_worker *worker, struct qnpu_work *work,
                          const struct qnpu_span *span, bool write);

void qnpu_work_add_operand(struct qnpu_work *work, uint64_t addr,
                           uint64_t bytes, bool write);
/*
 * The total size of a view's elements, counting once those that a zero stride
 * repeats.
 */
uint64_t qnpu_view_bytes(const struct qnpu_view *view,
                         const __le64 size[QNPU_DIMS], unsigned element_size);

#endif
