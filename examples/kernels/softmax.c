/* SPDX-License-Identifier: MIT */
/* The softmax of one row of a matrix, with printf and assert. */
#include <assert.h>
#include <stdio.h>
#include <tpc/tpc.h>

#define LONGEST 4096

enum {
    X,
    Y
};

void tpc_main(long row, long i1, long i2, long i3, long i4)
{
    const long at[QNPU_DIMS] = { 0, row };
    long n = tpc_size(X, 0);
    float x[LONGEST];

    assert(n <= LONGEST);
    tile_load(x, X, at, n);

    float max = tile_reduce_max(x, n);

    if (row < 2) {
        printf("row %ld: the largest of %ld is %.2f\n", row, n, max);
    }
    tile_sub_s(x, x, max, n);
    tile_exp(x, x, n);
    tile_div_s(x, x, tile_reduce_sum(x, n), n);
    tile_store(x, Y, at, n);
}
