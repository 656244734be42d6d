/* SPDX-License-Identifier: MIT */
/*
 * A command buffer written by hand: a DMA engine stages B in SRAM, and the MME
 * waits for it and computes C = A B. The number of rows is a parameter.
 *
 *     ACCEL_BACKEND=sim build/examples/cmdbuf
 */
#include <err.h>
#include <stdio.h>
#include <string.h>

#include "accel/cmdbuf.h"
#include "qnpu/mmu.h"

enum {
    MAX_ROWS = 4,
    K = 3,
    N = 2,
    B_IS_STAGED = 0, /* a semaphore */
};

struct operands {
    float a[MAX_ROWS][K], b[K][N], c[MAX_ROWS][N];
};

static void check(enum accel_status status)
{
    if (status != ACCEL_OK) {
        errx(1, "%s", accel_last_error());
    }
}

static struct qnpu_matrix matrix(uint64_t address, uint64_t columns)
{
    return (struct qnpu_matrix){
        .dtype = QNPU_F32,
        .view = { address, { sizeof(float), columns * sizeof(float) } },
    };
}

static void write_packets(struct accel_cmdbuf *cmdbuf, uint64_t base)
{
    struct qnpu_copy stage = {
        .element_size = sizeof(float),
        .size = { N, K, 1, 1, 1 },
        .dst = matrix(QNPU_SRAM_BASE, N).view,
        .src = matrix(base + offsetof(struct operands, b), N).view,
    };
    struct qnpu_gemm gemm = {
        .n = N,
        .k = K,
        .batch = { 1, 1, 1 },
        .a = matrix(base + offsetof(struct operands, a), K),
        .b = matrix(QNPU_SRAM_BASE, N),
        .c = matrix(base + offsetof(struct operands, c), N),
    };

    memcpy(&gemm.alpha, &(float){ 1 }, sizeof(float));

    check(accel_cmdbuf_label(cmdbuf, "stage B"));
    check(accel_cmdbuf_emit(cmdbuf, QNPU_ENGINE_DMA0, QNPU_OP_COPY, &stage,
                            sizeof(stage)));
    check(accel_cmdbuf_signal(cmdbuf, QNPU_ENGINE_DMA0, B_IS_STAGED, 1));

    check(accel_cmdbuf_label(cmdbuf, "multiply"));
    check(accel_cmdbuf_wait(cmdbuf, QNPU_ENGINE_MME, B_IS_STAGED, 1));
    check(accel_cmdbuf_emit(cmdbuf, QNPU_ENGINE_MME, QNPU_OP_GEMM, &gemm,
                            sizeof(gemm)));
    /* gemm.m += 1 * parameter 0 */
    check(accel_cmdbuf_patch(cmdbuf, QNPU_ENGINE_MME,
                             offsetof(struct qnpu_gemm, m), QNPU_SOURCE_PARAM,
                             0, 1));
}

static void verify(const struct operands *x, int rows)
{
    for (int i = 0; i < MAX_ROWS; i++) {
        for (int j = 0; j < N; j++) {
            float sum = 0;

            for (int k = 0; k < K && i < rows; k++) {
                sum += x->a[i][k] * x->b[k][j];
            }
            if (x->c[i][j] != sum) {
                errx(1, "C[%d][%d] is %g, not %g", i, j, x->c[i][j], sum);
            }
        }
    }
    printf("%d x %d times %d x %d is right\n", rows, K, K, N);
}

int main(void)
{
    struct operands x = {
        .a = { { 1, 2, 3 }, { 4, 5, 6 }, { 7, 8, 9 }, { -1, 0, 1 } },
        .b = { { 1, -2 }, { 0.5f, 3 }, { 4, 0 } },
    };
    struct accel_device *device;
    struct accel_stream *stream;
    struct accel_buffer *buffer;
    struct accel_cmdbuf *cmdbuf;

    check(accel_device_open(0, &device));
    check(accel_stream_create(device, NULL, &stream));
    check(accel_buffer_create(device, ACCEL_MEMORY_HBM, sizeof(x), &buffer));
    check(accel_buffer_write(buffer, 0, &x, sizeof(x)));
    check(accel_cmdbuf_create(device, &cmdbuf));
    write_packets(cmdbuf, accel_buffer_address(buffer));

    for (uint64_t rows = 1; rows <= MAX_ROWS; rows *= 4) {
        struct accel_job job = {
            .struct_size = sizeof(job),
            .cmdbuf = cmdbuf,
            .params = &rows,
            .param_count = 1,
        };

        check(accel_stream_submit(stream, &job));
        check(accel_stream_synchronize(stream, ACCEL_FOREVER));
        check(accel_buffer_read(buffer, 0, &x, sizeof(x)));
        verify(&x, rows);
    }

    accel_cmdbuf_destroy(cmdbuf);
    accel_buffer_destroy(buffer);
    accel_stream_destroy(stream);
    accel_device_close(device);
    return 0;
}
