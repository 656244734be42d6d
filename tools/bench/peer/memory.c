/* SPDX-License-Identifier: MIT */
/* bench-peer read and copy: one thread's memory rates. */
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "peer.h"

#define HUGE_PAGE ((size_t)2 << 20)
#define PREFETCH_LINES 128

#ifdef __x86_64__
#define WIDEST_VECTORS \
    __attribute__((target_clones("avx512f", "avx2", "default")))
#else
#define WIDEST_VECTORS
#endif

typedef uint64_t Line __attribute__((vector_size(64)));

/* The fastest way to read depends on the CPU, so all are tried. */
typedef enum Way {
    READ_PLAIN,
    READ_PREFETCHED,
    READ_IN_PARTS,
    WAY_COUNT,
} Way;

typedef struct Buffers {
    void *src, *dst;
    size_t size;
    Way way;
} Buffers;

void *allocate_pages(size_t size)
{
    size_t rounded = (size + HUGE_PAGE - 1) / HUGE_PAGE * HUGE_PAGE;
    void *memory = aligned_alloc(HUGE_PAGE, rounded);

    if (!memory) {
        fail("cannot allocate %zu bytes", size);
    }
    madvise(memory, rounded, MADV_HUGEPAGE);
    return memset(memory, 1, rounded);
}

/* Reads @count lines, rounded up, as @streams parts that advance together. */
static inline __attribute__((always_inline)) void
read_lines(const Line *lines, size_t count, size_t streams, bool prefetch)
{
    size_t length = (count + streams - 1) / streams;
    Line sum = { 0 };

    for (size_t i = 0; i < length; i++) {
#pragma GCC unroll 4
        for (size_t part = 0; part < streams; part++) {
            if (prefetch && i + PREFETCH_LINES < length) {
                __builtin_prefetch(&lines[part * length + i + PREFETCH_LINES]);
            }
            sum ^= lines[part * length + i];
        }
    }

    volatile Line kept = sum;

    (void)kept;
}

WIDEST_VECTORS static void read_all(void *context, uint64_t repeats)
{
    const Buffers *b = context;
    size_t count = (b->size + sizeof(Line) - 1) / sizeof(Line);

    for (uint64_t i = 0; i < repeats; i++) {
        if (b->way == READ_PLAIN) {
            read_lines(b->src, count, 1, false);
        } else if (b->way == READ_PREFETCHED) {
            read_lines(b->src, count, 1, true);
        } else {
            read_lines(b->src, count, 4, false);
        }
    }
}

static void copy_all(void *context, uint64_t repeats)
{
    const Buffers *b = context;

    for (uint64_t i = 0; i < repeats; i++) {
        memcpy(b->dst, b->src, b->size);
    }
}

static void report_rate(const Options *options, const char *name, Timing timing)
{
    report(options, name, json_pack("{sI}", "bytes", (json_int_t)options->size),
           timing, UNIT_GB_S, (double)options->size);
}

static void run_read(const Options *options)
{
    Buffers b = { .src = allocate_pages(options->size), .size = options->size };
    Timing best = { .median = INFINITY };

    for (b.way = 0; b.way < WAY_COUNT; b.way++) {
        Timing timing = measure(read_all, &b, options->rounds, ROUND_SECONDS);

        if (timing.median < best.median) {
            best = timing;
        }
    }
    free(b.src);
    report_rate(options, "read", best);
}

static void run_copy(const Options *options)
{
    Buffers b = { allocate_pages(options->size), allocate_pages(options->size),
                  options->size, READ_PLAIN };
    Timing timing = measure(copy_all, &b, options->rounds, ROUND_SECONDS);

    free(b.src);
    free(b.dst);
    report_rate(options, "copy", timing);
}

const Command read_command = {
    BENCH_COMMAND("read", "the rate at which one thread reads memory"),
    .cli.example = "bench-peer read --size 1G",
    .cli.options = CLI_LIST("size=512M", "rounds=7", "json"),
    .run = run_read,
};

const Command copy_command = {
    BENCH_COMMAND("copy", "the rate of memcpy"),
    .cli.example = "bench-peer copy --size 64M",
    .cli.options = CLI_LIST("size=256M", "rounds=7", "json"),
    .run = run_copy,
};
