/* SPDX-License-Identifier: MIT */
/* Multiplies a few rows of A by packed B, with the sums in registers. */
#ifndef QNPU_SIMD_TEMPLATE_GEMM_STRIP_H
#define QNPU_SIMD_TEMPLATE_GEMM_STRIP_H

#include "gemm-sweep.h"

/* A cursor in the list of address ranges that a strip prefetches. */
typedef struct Lookahead {
    uintptr_t at;
    uintptr_t end;
    const Run *next;
    const Run *last;
} Lookahead;

/* Only two cache lines per call, so that the miss queues never fill. */
INLINE void look_ahead(Lookahead *ahead)
{
    if (ahead->at < ahead->end) {
        prefetch_l2(ahead->at);
        prefetch_l2(ahead->at + CACHE_LINE);
        ahead->at += 2 * CACHE_LINE;
    } else if (ahead->next != ahead->last) {
        ahead->at = ahead->next->start;
        ahead->end = ahead->next->end;
        ahead->next++;
    }
}

INLINE void tile_step(size_t rows, size_t vecs,
                      Vec sums[STRIP_ROWS][PANEL_VECS], const char *a,
                      ptrdiff_t pitch, const uint32_t *b)
{
    Vec columns[PANEL_VECS];

    UNROLL
    for (size_t j = 0; j < vecs; j++) {
        columns[j] = load(b + j * LANES);
    }
    UNROLL
    for (size_t i = 0; i < rows; i++) {
        Vec word = load_splat(a + (ptrdiff_t)i * pitch);

        UNROLL
        for (size_t j = 0; j < vecs; j++) {
            sums[i][j] = step(sums[i][j], word, columns[j]);
        }
    }
}

INLINE void tile_steps(size_t rows, size_t vecs,
                       Vec sums[STRIP_ROWS][PANEL_VECS], Words a,
                       const uint32_t *b, Lookahead *ahead)
{
    const char *at = a.data, *pairs_end = at + a.words / 2 * 8;

    for (; at != pairs_end; at += 8, b += 2 * PANEL_COLS) {
        look_ahead(ahead);
        tile_step(rows, vecs, sums, at, a.pitch, b);
        tile_step(rows, vecs, sums, at + 4, a.pitch, b + PANEL_COLS);
    }
    if (a.words % 2) {
        tile_step(rows, vecs, sums, at, a.pitch, b);
    }
}

INLINE void add_tile(size_t rows, size_t vecs, Vec sums[STRIP_ROWS][PANEL_VECS],
                     Sums from)
{
    UNROLL
    for (size_t i = 0; i < rows; i++) {
        const char *p = from.data + (ptrdiff_t)i * from.pitch;

        UNROLL
        for (size_t j = 0; j < vecs; j++) {
            sums[i][j] = add_sums(sums[i][j], load(p + j * VEC_BYTES));
        }
    }
}

/*
 * Sets @sums to @from plus each run of floats. Between runs the totals wait in
 * memory.
 */
INLINE void run_steps(size_t rows, size_t vecs,
                      Vec sums[STRIP_ROWS][PANEL_VECS], Sums from, Words a,
                      const uint32_t *b, Lookahead *ahead)
{
    Vec totals[STRIP_ROWS][PANEL_VECS];

    for (size_t left = a.words;; left -= RUN_WORDS) {
        UNROLL
        for (size_t i = 0; i < rows; i++) {
            UNROLL
            for (size_t j = 0; j < vecs; j++) {
                sums[i][j] = splat(0);
            }
        }
        a.words = MIN_OF(left, RUN_WORDS);
        tile_steps(rows, vecs, sums, a, b, ahead);
        add_tile(rows, vecs, sums, from);
        if (left <= RUN_WORDS) {
            return;
        }
        from = (Sums){ (char *)totals, sizeof(totals[0]) };
        OPAQUE(from.data);
        UNROLL
        for (size_t i = 0; i < rows; i++) {
            UNROLL
            for (size_t j = 0; j < vecs; j++) {
                store(from.data + i * sizeof(totals[0]) + j * VEC_BYTES,
                      sums[i][j]);
            }
        }
        a.data += RUN_WORDS * 4;
        b += RUN_WORDS * PANEL_COLS;
    }
}

/*
 * The same for quantised weights. The sums of each unit (see weight-unit.h) are
 * scaled and added to @totals, which stays in memory.
 */
INLINE void scaled_steps(size_t rows, size_t vecs,
                         Vec totals[STRIP_ROWS][PANEL_VECS], Words a,
                         const uint32_t *b, Lookahead *ahead)
{
    OPAQUE(totals);
    for (size_t k = 0; k < a.words; k += UNIT, b += (1 + UNIT) * PANEL_COLS) {
        Words unit = { a.data + k * 4, a.pitch, rows,
                       MIN_OF(a.words - k, UNIT) };
        Vec sums[STRIP_ROWS][PANEL_VECS] = { 0 };

        tile_steps(rows, vecs, sums, unit, b + PANEL_COLS, ahead);
        OPAQUE_ANEW(totals);
        UNROLL
        for (size_t i = 0; i < rows * vecs; i++) {
            Vec *total = &totals[i % rows][i / rows];

            *total = step(*total, sums[i % rows][i / rows],
                          load(b + i / rows * LANES));
        }
    }
}

/* The tile of @rows rows and @vecs vectors that starts at column @col. */
INLINE void tile(bool scaled, size_t rows, size_t vecs, const Strip *strip,
                 size_t col, const uint32_t *excess, Lookahead *shared)
{
    size_t words = strip->a.words;
    const uint32_t *b =
        strip->packed_b + col * (scaled ? packed_weight_words(words) : words);
    static const Vec zeros[PANEL_VECS];
    Lookahead ahead = *shared;
    Sums from = { (char *)zeros, 0 };
    Vec sums[STRIP_ROWS][PANEL_VECS];

    UNROLL
    for (size_t i = 0; i < rows; i++) {
        UNROLL
        for (size_t j = 0; j < vecs; j++) {
            sums[i][j] = splat(B_FLIP ? -excess[i] : 0);
        }
    }
    if (strip->from.data) {
        from = (Sums){ strip->from.data + col * 4, strip->from.pitch };
    }

    if (scaled) {
        for (size_t i = 0; i < rows; i++) {
            memcpy(sums[i], from.data + (ptrdiff_t)i * from.pitch,
                   vecs * VEC_BYTES);
        }
        scaled_steps(rows, vecs, sums, strip->a, b, &ahead);
    } else if (FLOAT_SUMS) {
        run_steps(rows, vecs, sums, from, strip->a, b, &ahead);
    } else {
        if (strip->from.data) {
            add_tile(rows, vecs, sums, from);
        }
        tile_steps(rows, vecs, sums, strip->a, b, &ahead);
    }
    *shared = ahead;

    Sums to = strip->to;

    UNROLL
    for (size_t i = 0; i < rows; i++) {
        char *p = to.data + (ptrdiff_t)i * to.pitch + col * 4;

        UNROLL
        for (size_t j = 0; j < vecs; j++) {
            store(p + j * VEC_BYTES,
                  FLOAT_SUMS ? canonical((VecF)sums[i][j]) : sums[i][j]);
        }
    }
}

typedef void Tile(const Strip *strip, size_t col, const uint32_t *excess,
                  Lookahead *ahead);

#define DEFINE_TILE(name, scaled, rows, vecs)                          \
    static void name##_##rows##x##vecs(const Strip *strip, size_t col, \
                                       const uint32_t *excess,         \
                                       Lookahead *ahead)               \
    {                                                                  \
        tile(scaled, rows, vecs, strip, col, excess, ahead);           \
    }

/* clang-format off */
#define DEFINE_HEIGHTS(name, scaled, vecs) \
    DEFINE_TILE(name, scaled, 1, vecs) DEFINE_TILE(name, scaled, 2, vecs) \
    DEFINE_TILE(name, scaled, 3, vecs) DEFINE_TILE(name, scaled, 4, vecs) \
    DEFINE_TILE(name, scaled, 5, vecs) DEFINE_TILE(name, scaled, 6, vecs)
#define HEIGHTS(name, vecs) \
    { name##_1x##vecs, name##_2x##vecs, name##_3x##vecs, \
      name##_4x##vecs, name##_5x##vecs, name##_6x##vecs }

#if PANEL_VECS == 2
#define DEFINE_TILES(name, scaled) \
    DEFINE_HEIGHTS(name, scaled, 1) DEFINE_HEIGHTS(name, scaled, 2) \
    static Tile *const name##s[PANEL_VECS][STRIP_ROWS] = { \
        HEIGHTS(name, 1), HEIGHTS(name, 2) }
#else
#define DEFINE_TILES(name, scaled) \
    DEFINE_HEIGHTS(name, scaled, 1) DEFINE_HEIGHTS(name, scaled, 2) \
    DEFINE_HEIGHTS(name, scaled, 3) DEFINE_HEIGHTS(name, scaled, 4) \
    static Tile *const name##s[PANEL_VECS][STRIP_ROWS] = { \
        HEIGHTS(name, 1), HEIGHTS(name, 2), \
        HEIGHTS(name, 3), HEIGHTS(name, 4) }
#endif
/* clang-format on */

INLINE void multiply_tiles(Tile *const tiles[PANEL_VECS][STRIP_ROWS],
                           const Strip *strip)
{
    Lookahead ahead = { .next = strip->runs,
                        .last = strip->runs + strip->run_count };
    uint32_t excess[STRIP_ROWS] = { 0 };

    for (size_t row = 0; B_FLIP && row < strip->a.rows; row++) {
        excess[row] = flip_excess(&strip->a, row);
    }
    for (size_t col = 0; col < strip->cols; col += PANEL_COLS) {
        size_t vecs = DIV_UP(MIN_OF(strip->cols - col, PANEL_COLS), LANES);

        tiles[vecs - 1][strip->a.rows - 1](strip, col, excess, &ahead);
    }
}

DEFINE_TILES(plain_tile, false);

static void multiply_packed(const Strip *strip)
{
    multiply_tiles(plain_tiles, strip);
}

#if GROUP == 1
DEFINE_TILES(scaled_tile, true);

static void multiply_packed_weights(const Strip *strip)
{
    multiply_tiles(scaled_tiles, strip);
}
#endif

#endif
