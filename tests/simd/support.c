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

uint64_t lane_at(const void *tile, size_t index, bool wide)
{
    uint64_t lane = 0;

    memcpy(&lane, (const char *)tile + (index * 4 << wide), 4 << wide);
    return lane;
}

void set_lane(void *tile, size_t index, bool wide, uint64_t lane)
{
    memcpy((char *)tile + (index * 4 << wide), &lane, 4 << wide);
}

long double real_of(uint64_t lane, bool wide)
{
    double x;

    memcpy(&x, &lane, sizeof(x));
    return wide ? x : float_of((uint32_t)lane);
}

int64_t int_of(uint64_t lane, bool wide)
{
    return wide ? (int64_t)lane : (int32_t)lane;
}

uint64_t lane_mask(bool wide)
{
    return wide ? UINT64_MAX : UINT32_MAX;
}

uint64_t real_lane(long double x, bool wide)
{
    double rounded = (double)x;

    if (isnan(x)) {
        return wide ? 0x7ff8000000000000 : 0x7fc00000;
    }
    return wide ? lane_at(&rounded, 0, true) : bits_of((float)x);
}

uint64_t extreme(uint64_t x, uint64_t y, bool least, bool wide)
{
    long double f = real_of(x, wide), g = real_of(y, wide);

    if (isnan(f) || isnan(g)) {
        return real_lane(NAN, wide);
    }
    return (f == g ? signbit(f) != 0 : f < g) == least ? x : y;
}

uint64_t random_lane(bool wide)
{
    static const double specials[] = {
        0,
        1,
        0.5,
        1.5,
        2,
        2.5,
        3,
        4,
        10,
        0.625,
        0x1p-149,
        0x1p-126,
        0x1p-1074,
        0x1p-1022,
        0x1p-25,
        87.3,
        88.72,
        88.73,
        103.9,
        104.1,
        709.78,
        745.1,
        M_PI,
        M_PI_2,
        65504,
        65520,
        0x1p20,
        0x1p23,
        0x1p31,
        0x1p32,
        0x1p52,
        0x1p63,
        0x1p64,
        1e30,
        0x1.ffp127,
        0x1.fffffep127,
        0x1.fffffffffffffp1023,
        INFINITY,
        NAN,
    };
    static const double ranges[] = { 1e-6, 0.01, 1,   1,   2,  5,
                                     30,   110,  760, 1e4, 2e6 };
    uint64_t bits = (uint64_t)random_bits() << 32, lane;

    bits |= random_bits();
    switch (random_below(10)) {
    case 0:
        return real_lane(PICK(specials), wide) | (bits & 1) << (wide ? 63 : 31);
    case 1:
        lane = real_lane(PICK(specials), wide) | (bits & 1) << (wide ? 63 : 31);
        return (lane + random_below(5) - 2) & lane_mask(wide);
    case 2:
        return bits & lane_mask(wide);
    case 3:
        return (uint64_t)((int64_t)bits >> random_below(64)) & lane_mask(wide);
    default:
        return real_lane((int64_t)bits * 0x1p-63L * PICK(ranges), wide);
    }
}

QnpuTileShape random_shape(size_t least)
{
    static const size_t limits[][2] = {
        { 2, 70 },  { 40, 5 },   { 40, 20 }, { 6, 6 },
        { 70, 70 }, { 2, 2500 }, { 700, 9 },
    };
    const size_t *limit = PICK(limits);
    size_t rows = least + random_below(limit[0]);
    size_t length = least + random_below(limit[1]);

    return (QnpuTileShape){ rows, length, random_below(2) };
}

void fill_lanes(void *tile, size_t count, bool wide)
{
    for (size_t i = 0; i < count; i++) {
        set_lane(tile, i, wide, random_lane(wide));
    }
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
