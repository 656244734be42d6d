/* SPDX-License-Identifier: MIT */
/*
 * Prefetches B for a sweep: one pass over B, which reads a group of its lines
 * (rows or columns) in parallel. The hardware prefetcher cannot follow that
 * many streams well.
 */
#ifndef QNPU_SIMD_TEMPLATE_FETCH_H
#define QNPU_SIMD_TEMPLATE_FETCH_H

/* All in bytes. This much in flight covers the latency of memory. */
#define FETCH_DISTANCE 8192
/* Keeps what is fetched out of the cache set that is being read. */
#define FETCH_SKEW ((size_t)2 * CACHE_LINE)
/*
 * Lines this short are too short for the skew to help, and the next group of
 * them is too close to hide the latency.
 */
#define SHORT_LINE 256
/* With lines this long the next group is too far, so prefetch within each. */
#define LONG_LINE 16384
#define LONG_LINE_LEAD ((size_t)5 * CACHE_LINE)
/* Addresses a multiple of this apart map to the same 8-way set of L1. */
#define SET_SPACING 4096

typedef struct Fetcher {
    uintptr_t at;
    uintptr_t spacing; /* between the addresses of one step */
    uintptr_t step;
} Fetcher;

/* For groups of @lines lines of @length bytes, read @piece bytes at a time. */
INLINE Fetcher fetcher(const char *first, size_t lines, ptrdiff_t stride,
                       size_t length, size_t piece)
{
    uintptr_t lead = lines * (uintptr_t)stride;

    if (length >= LONG_LINE) {
        lead = LONG_LINE_LEAD;
    } else if (stride == (ptrdiff_t)length) {
        /* Adjacent lines are fetched as a single stream. */
        return (Fetcher){ (uintptr_t)first + MAX_OF(lead, FETCH_DISTANCE),
                          piece, lines * piece };
    } else if (length > SHORT_LINE) {
        lead += FETCH_SKEW;
    } else {
        lead *= FETCH_DISTANCE / 2 / lines / SHORT_LINE + 1;
    }
    return (Fetcher){ (uintptr_t)first + lead, (uintptr_t)stride, piece };
}

INLINE void fetch(Fetcher *next, size_t lines, size_t piece)
{
    uintptr_t at = next->at;

    if (next->spacing == piece) {
        UNROLL
        for (size_t i = 0; i < lines * piece; i += CACHE_LINE) {
            prefetch_l1(at + i);
        }
    } else {
        UNROLL
        for (size_t i = 0; i < lines; i++, at += next->spacing) {
            OPAQUE(at);
            prefetch_l1(at);
        }
    }
    next->at += next->step;
}

/*
 * Lines of B that map to the same cache set would evict each other before a
 * whole cache line of each has been read. So they are read from a staging copy,
 * which is filled one cache line at a time.
 */
typedef struct Stage {
    _Alignas(CACHE_LINE) char lines[2 * LANES][CACHE_LINE];
} Stage;

INLINE bool needs_stage(size_t lines, ptrdiff_t stride, size_t length)
{
    return lines > 8 && stride % SET_SPACING == 0 && length % CACHE_LINE == 0;
}

/*
 * Returns the staged copy of byte @at of the first line. The other lines follow
 * it, CACHE_LINE bytes apart.
 */
INLINE const char *stage_lines(Stage *stage, const char *first, size_t lines,
                               ptrdiff_t stride, size_t at)
{
    if (at % CACHE_LINE == 0) {
        const char *p = first + at;

        UNROLL
        for (size_t i = 0; i < lines; i++) {
            OPAQUE(p);
            UNROLL
            for (size_t j = 0; j < CACHE_LINE; j += VEC_BYTES) {
                store(&stage->lines[i][j], load(p + j));
            }
            p += i < lines - 1 ? stride : 0;
        }
    }
    return (const char *)stage + at % CACHE_LINE;
}

#endif
