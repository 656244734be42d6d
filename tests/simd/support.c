/* SPDX-License-Identifier: MIT */
/* Random values, guard pages and reference formats for the SIMD tests. */
#include "support.h"

#include <errno.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#define MAX_LEVELS 8
#define MAX_TESTS 32

static uint64_t seed;

static int reseed(void **state)
{
    seed = 1;
    return 0;
}

int run_at_each_level(const struct CMUnitTest *tests, size_t count)
{
    static struct CMUnitTest all[MAX_LEVELS * MAX_TESTS];
    static char names[MAX_LEVELS * MAX_TESTS][128];
    static QnpuSimd simds[MAX_LEVELS];
    size_t total = 0;

    for (size_t level = 0; qnpu_simd_level(level); level++) {
        if (level == MAX_LEVELS || count > MAX_TESTS) {
            abort();
        }
        simds[level].level = qnpu_simd_level(level);
        for (size_t i = 0; i < count; i++, total++) {
            snprintf(names[total], sizeof(names[total]), "%s/%s",
                     qnpu_simd_level_name(simds[level].level), tests[i].name);
            all[total] = tests[i];
            all[total].name = names[total];
            all[total].setup_func = reseed;
            all[total].initial_state = &simds[level];
        }
    }
    return _cmocka_run_group_tests(program_invocation_short_name, all, total,
                                   NULL, NULL) != 0;
}

uint32_t random_bits(void)
{
    seed = seed * 6364136223846793005u + 1442695040888963407u;
    return (uint32_t)(seed >> 32);
}

size_t random_below(size_t limit)
{
    return (size_t)((uint64_t)random_bits() * limit >> 32);
}

double random_unit(void)
{
    return random_bits() * 0x1p-31 - 1;
}

Fenced fenced_new(size_t size)
{
    size_t page = (size_t)sysconf(_SC_PAGESIZE);
    size_t inner = (size + page - 1) / page * page;
    Fenced memory = { .size = size, .mapping_size = inner + 2 * page };

    memory.mapping = mmap(NULL, memory.mapping_size, PROT_NONE,
                          MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    assert_ptr_not_equal(memory.mapping, MAP_FAILED);
    memory.data = (uint8_t *)memory.mapping + page;
    assert_int_equal(mprotect(memory.data, inner, PROT_READ | PROT_WRITE), 0);
    if (random_below(4)) {
        memory.data += inner - size;
    }
    memset(memory.data, FILLER, size);
    return memory;
}

void fenced_free(Fenced *memory)
{
    if (memory->mapping) {
        munmap(memory->mapping, memory->mapping_size);
    }
}

float float_of(uint32_t bits)
{
    float x;

    memcpy(&x, &bits, sizeof(x));
    return x;
}

uint32_t bits_of(float x)
{
    uint32_t bits;

    memcpy(&bits, &x, sizeof(bits));
    return bits;
}

unsigned mantissa_bits(enum qnpu_dtype dtype)
{
    static const unsigned bits[QNPU_DTYPE_END] = {
        [QNPU_F32] = 23, [QNPU_BF16] = 7, [QNPU_F16] = 10,
        [QNPU_E4M3] = 3, [QNPU_E5M2] = 2,
    };

    return bits[dtype];
}

uint32_t largest_code(const QnpuSimd *simd, enum qnpu_dtype dtype)
{
    uint32_t all_ones = (1u << (8 * qnpu_dtype_size(dtype) - 1)) - 1;

    if (dtype == QNPU_E4M3 && !simd->e4m3_240) {
        return all_ones - 1;
    }
    return all_ones - (1u << mantissa_bits(dtype));
}

static double decode_float(const QnpuSimd *simd, enum qnpu_dtype dtype,
                           uint32_t bits)
{
    unsigned width = 8 * qnpu_dtype_size(dtype);
    unsigned point = mantissa_bits(dtype);
    int bias = (1 << (width - point - 2)) - 1;
    uint32_t code = bits & ((1u << (width - 1)) - 1);
    uint32_t mantissa = code & ((1u << point) - 1);
    int exponent = (int)(code >> point);
    double size;

    if (code > largest_code(simd, dtype)) {
        size = mantissa ? NAN : INFINITY;
    } else if (exponent) {
        size = ldexp(mantissa + (1u << point), exponent - bias - (int)point);
    } else {
        size = ldexp(mantissa, 1 - bias - (int)point);
    }
    return bits >> (width - 1) ? -size : size;
}

double decode(const QnpuSimd *simd, enum qnpu_dtype dtype, const void *element)
{
    uint64_t bits = 0;

    memcpy(&bits, element, qnpu_dtype_size(dtype));
    switch (dtype) {
    case QNPU_I8:
        return (int8_t)bits;
    case QNPU_U8:
        return (uint8_t)bits;
    case QNPU_I16:
        return (int16_t)bits;
    case QNPU_I32:
    case QNPU_I64:
        return (int32_t)bits;
    default:
        return decode_float(simd, dtype, (uint32_t)bits);
    }
}
