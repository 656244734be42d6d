/* SPDX-License-Identifier: MIT */
/* Converting loads and stores, over every code of every narrow format. */
#include "support.h"

#define CODES 65536

static const struct {
    enum qnpu_dtype dtype;
    bool e4m3_240;
    float largest;
} narrow_floats[] = {
    { QNPU_BF16, false, 0x1.fep127f }, { QNPU_F16, false, 65504 },
    { QNPU_E4M3, false, 448 },         { QNPU_E4M3, true, 240 },
    { QNPU_E5M2, false, 57344 },
};

static QnpuSimd reading(void **state, size_t format)
{
    return (QnpuSimd){ ((QnpuSimd *)*state)->level,
                       narrow_floats[format].e4m3_240 };
}

static void every_code_loads_as_its_value(void **state)
{
    static uint16_t codes[CODES];
    static float lanes[CODES];

    for (size_t f = 0; f < COUNT(narrow_floats); f++) {
        QnpuSimd simd = reading(state, f);
        enum qnpu_dtype dtype = narrow_floats[f].dtype;
        size_t size = qnpu_dtype_size(dtype), count = (size_t)1 << 8 * size;
        uint8_t *bytes = (uint8_t *)codes;

        for (size_t i = 0; i < count; i++) {
            memcpy(bytes + i * size, &i, size);
        }
        qnpu_simd_load(&simd, lanes, codes, dtype, (ptrdiff_t)size, count);
        for (size_t i = 0; i < count; i++) {
            float want = (float)decode(&simd, dtype, bytes + i * size);

            if (isnan(want) ? !isnan(lanes[i])
                            : bits_of(want) != bits_of(lanes[i])) {
                fail_msg("type %d, code %#zx: %a, not %a", dtype, i, lanes[i],
                         want);
            }
        }
        assert_true(lanes[largest_code(&simd, dtype)] ==
                    narrow_floats[f].largest);
    }
}

static uint32_t stored(const QnpuSimd *simd, enum qnpu_dtype dtype, float x)
{
    uint32_t code = 0;

    qnpu_simd_store(simd, &code, dtype, qnpu_dtype_size(dtype), &x, 1);
    return code;
}

static void stores_round_to_nearest_even(void **state)
{
    for (size_t f = 0; f < COUNT(narrow_floats); f++) {
        QnpuSimd simd = reading(state, f);
        enum qnpu_dtype dtype = narrow_floats[f].dtype;
        size_t size = qnpu_dtype_size(dtype);

        for (uint32_t code = 0; code < largest_code(&simd, dtype); code++) {
            uint32_t next = code + 1, sign = 1u << (8 * size - 1);
            double low = decode(&simd, dtype, &code);
            double high = decode(&simd, dtype, &next);
            float tie = (float)((low + high) / 2);
            float x[10] = { (float)low, nextafterf(tie, 0), tie,
                            nextafterf(tie, INFINITY), (float)high };
            uint32_t want[5] = { code, code, code + code % 2, next, next };
            uint16_t got[10] = { 0 };

            for (size_t i = 0; i < 5; i++) {
                x[i + 5] = -x[i];
            }
            qnpu_simd_store(&simd, got, dtype, 2, x, 10);
            for (size_t i = 0; i < 10; i++) {
                if (got[i] != (i < 5 ? want[i] : want[i - 5] | sign)) {
                    fail_msg("type %d: %a gave %#x", dtype, x[i], got[i]);
                }
            }
        }
    }
}

static double round_trip(const QnpuSimd *simd, enum qnpu_dtype dtype, float x)
{
    uint32_t code = stored(simd, dtype, x);

    return decode(simd, dtype, &code);
}

static void only_fp8_saturates_and_nans_stay_nans(void **state)
{
    static const uint32_t nans[] = { 0x7fc00000, 0x7f800001, 0xffffffff,
                                     0x7fffffff, 0xff800001 };

    for (size_t f = 0; f < COUNT(narrow_floats); f++) {
        QnpuSimd simd = reading(state, f);
        enum qnpu_dtype dtype = narrow_floats[f].dtype;
        float largest = narrow_floats[f].largest;
        float limit = qnpu_dtype_size(dtype) == 1 ? largest : INFINITY;
        float tie =
            largest + ldexpf(0.5f, ilogbf(largest) - (int)mantissa_bits(dtype));

        assert_true(round_trip(&simd, dtype, nextafterf(tie, 0)) == largest);
        assert_true(round_trip(&simd, dtype, tie) == limit);
        assert_true(round_trip(&simd, dtype, -0x1.fffffep127f) == -limit);
        assert_int_equal(stored(&simd, dtype, 0x1p-149f), 0);
        if (largest == 448) {
            assert_true(isnan(round_trip(&simd, dtype, INFINITY)));
        } else {
            assert_true(round_trip(&simd, dtype, -INFINITY) == -INFINITY);
        }
        for (size_t i = 0; i < COUNT(nans); i++) {
            assert_true(isnan(round_trip(&simd, dtype, float_of(nans[i]))));
        }
    }
}

static void integers_are_extended_and_truncated(void **state)
{
    static const int32_t lanes[] = { -1, 0x180, -0x7fff8000, 0x12345678 };
    static const struct {
        enum qnpu_dtype dtype;
        int32_t back[4];
    } cases[] = {
        { QNPU_I8, { -1, -128, 0, 0x78 } },
        { QNPU_U8, { 255, 128, 0, 0x78 } },
        { QNPU_I16, { -1, 0x180, -32768, 0x5678 } },
        { QNPU_I32, { -1, 0x180, -0x7fff8000, 0x12345678 } },
        { QNPU_I64, { -1, 0x180, -0x7fff8000, 0x12345678 } },
    };
    int64_t elements[4];
    int32_t back[4];

    for (size_t i = 0; i < COUNT(cases); i++) {
        ptrdiff_t size = qnpu_dtype_size(cases[i].dtype);

        qnpu_simd_store(*state, elements, cases[i].dtype, size, lanes, 4);
        qnpu_simd_load(*state, back, elements, cases[i].dtype, size, 4);
        assert_memory_equal(back, cases[i].back, sizeof(back));
    }
    assert_true(elements[2] == -0x7fff8000);
}

static void strided_runs_match_single_elements(void **state)
{
    for (size_t round = 0; round < 600; round++) {
        enum qnpu_dtype dtype = 1 + random_below(QNPU_DTYPE_END - 1);
        ptrdiff_t size = qnpu_dtype_size(dtype);
        ptrdiff_t strides[] = { size, size, -size, 2 * size, size + 3 };
        ptrdiff_t stride = PICK(strides), count = (ptrdiff_t)random_below(70);
        size_t span = count ? (size_t)(labs(stride) * (count - 1) + size) : 0;
        ptrdiff_t first = stride < 0 && count ? (ptrdiff_t)span - size : 0;
        Fenced run = fenced_new(span), single = fenced_new(span);
        Fenced lanes = fenced_new((size_t)count * 4);

        for (size_t i = 0; i < lanes.size; i++) {
            lanes.data[i] = (uint8_t)random_bits();
        }
        qnpu_simd_store(*state, run.data + first, dtype, stride, lanes.data,
                        (size_t)count);
        for (ptrdiff_t i = 0; i < count; i++) {
            uint64_t element;

            qnpu_simd_store(*state, &element, dtype, size, lanes.data + i * 4,
                            1);
            memcpy(single.data + first + i * stride, &element, (size_t)size);
        }
        assert_memory_equal(run.data, single.data, span);

        stride = round % 5 ? stride : 0;
        qnpu_simd_load(*state, lanes.data, run.data + first, dtype, stride,
                       (size_t)count);
        for (ptrdiff_t i = 0; i < count; i++) {
            uint32_t lane;

            qnpu_simd_load(*state, &lane, run.data + first + i * stride, dtype,
                           size, 1);
            assert_memory_equal(&lane, lanes.data + i * 4, 4);
        }
        fenced_free(&run);
        fenced_free(&single);
        fenced_free(&lanes);
    }
}

static uint64_t loaded(const QnpuSimd *simd, enum qnpu_dtype dtype,
                       const uint8_t *element, bool wide)
{
    unsigned size = qnpu_dtype_size(dtype), spare = 64 - 8 * size;
    uint64_t bits = 0;

    memcpy(&bits, element, size);
    switch (qnpu_dtype_info(dtype)->kind) {
    case QNPU_KIND_FLOAT:
        return real_lane(size < 4 ? decode(simd, dtype, element)
                                  : real_of(bits, size == 8),
                         wide);
    case QNPU_KIND_SIGNED:
        return (uint64_t)((int64_t)(bits << spare) >> spare) & lane_mask(wide);
    case QNPU_KIND_UNSIGNED:
        return bits & lane_mask(wide);
    default:
        return bits != 0;
    }
}

/* A matrix in a random one of the layouts that have their own code path. */
static Fenced random_matrix(QnpuMatrix *matrix, QnpuTileShape shape,
                            bool repeats)
{
    size_t size = qnpu_dtype_size(matrix->dtype);
    size_t inner = size * (random_below(4) ? 1 : 3), gap = random_below(2) * 5;
    size_t layout = random_below(repeats ? 5 : 3);
    size_t row = layout == 1   ? inner
                 : layout == 3 ? 0
                               : inner * shape.length + gap;
    size_t col = layout == 1   ? inner * shape.rows + gap
                 : layout == 4 ? 0
                               : inner;
    Fenced memory =
        fenced_new((shape.rows - 1) * row + (shape.length - 1) * col + size);

    *matrix = (QnpuMatrix){ memory.data, matrix->dtype, (ptrdiff_t)row,
                            (ptrdiff_t)col };
    return memory;
}

static uint8_t *element_at(const QnpuMatrix *matrix, size_t row, size_t col)
{
    return (uint8_t *)matrix->data + row * matrix->row_stride +
           col * matrix->col_stride;
}

static void tiles_load_from_every_type_and_layout(void **state)
{
    for (size_t round = 0; round < 900; round++) {
        QnpuMatrix from = { .dtype = 1 + round % (QNPU_DTYPE_END - 1) };
        QnpuTileShape shape = random_shape(1);
        Fenced memory = random_matrix(&from, shape, true);
        size_t pitch = shape.length + (random_below(4) ? 0 : 3);
        Fenced tile = fenced_new(shape.rows * pitch * 4 << shape.wide);

        for (size_t i = 0; i < memory.size; i++) {
            memory.data[i] = random_below(8) ? (uint8_t)random_bits() : 0;
        }
        qnpu_simd_tile_load(*state, tile.data, pitch * 4 << shape.wide, &from,
                            shape);
        for (size_t i = 0; i < shape.rows * pitch; i++) {
            uint64_t got = lane_at(tile.data, i, shape.wide);

            if (i % pitch >= shape.length) {
                assert_int_equal(got, UINT64_MAX / 255 * FILLER &
                                          lane_mask(shape.wide));
                continue;
            }
            if (qnpu_dtype_is_float(from.dtype)) {
                got = real_lane(real_of(got, shape.wide), shape.wide);
            }
            assert_int_equal(got,
                             loaded(*state, from.dtype,
                                    element_at(&from, i / pitch, i % pitch),
                                    shape.wide));
        }
        fenced_free(&memory);
        fenced_free(&tile);
    }
}

/*
 * The bits that storing @lane as @dtype should give. For a float type narrower
 * than f32, the lane's value must be exactly representable in f32.
 */
static uint64_t element_of(const QnpuSimd *simd, enum qnpu_dtype dtype,
                           uint64_t lane, bool wide)
{
    unsigned size = qnpu_dtype_size(dtype);

    switch (qnpu_dtype_info(dtype)->kind) {
    case QNPU_KIND_FLOAT:
        return size < 4 ? stored(simd, dtype, (float)real_of(lane, wide))
                        : real_lane(real_of(lane, wide), size == 8);
    case QNPU_KIND_SIGNED:
        return (uint64_t)int_of(lane, wide);
    case QNPU_KIND_UNSIGNED:
        return lane;
    default:
        return lane != 0;
    }
}

static void tiles_store_to_every_type_and_layout(void **state)
{
    for (size_t round = 0; round < 900; round++) {
        QnpuMatrix to = { .dtype = 1 + round % (QNPU_DTYPE_END - 1) };
        size_t size = qnpu_dtype_size(to.dtype);
        QnpuTileShape shape = random_shape(1);
        Fenced memory = random_matrix(&to, shape, false),
               want = fenced_new(memory.size);
        size_t pitch = shape.length + (random_below(4) ? 0 : 3);
        Fenced tile = fenced_new(shape.rows * pitch * 4 << shape.wide);

        for (size_t i = 0; i < shape.rows * pitch; i++) {
            uint64_t lane = random_lane(shape.wide), element;

            if (qnpu_dtype_is_float(to.dtype)) {
                long double x = real_of(lane, shape.wide);

                lane = real_lane(size < 4 ? (float)x : x, shape.wide);
            }
            set_lane(tile.data, i, shape.wide, lane);
            element = element_of(*state, to.dtype, lane, shape.wide);
            if (i % pitch < shape.length) {
                memcpy(want.data + (element_at(&to, i / pitch, i % pitch) -
                                    memory.data),
                       &element, size);
            }
        }
        qnpu_simd_tile_store(*state, &to, tile.data, pitch * 4 << shape.wide,
                             shape);
        assert_int_equal(memcmp(memory.data, want.data, memory.size), 0);
        fenced_free(&memory);
        fenced_free(&want);
        fenced_free(&tile);
    }
}

static void wide_stores_round_only_once(void **state)
{
    for (size_t f = 0; f < COUNT(narrow_floats); f++) {
        QnpuSimd simd = reading(state, f);
        enum qnpu_dtype dtype = narrow_floats[f].dtype;
        uint32_t last = largest_code(&simd, dtype);

        for (uint32_t code = 0; code < last; code++) {
            uint32_t next = code + 1;
            double tie =
                (decode(&simd, dtype, &code) + decode(&simd, dtype, &next)) / 2;
            double x[] = { nextafter(tie, 0), tie, nextafter(tie, INFINITY),
                           1e300 };
            uint32_t want[] = { code, code + code % 2, next,
                                last + (qnpu_dtype_size(dtype) == 2) };
            uint32_t got[COUNT(x)] = { 0 };

            qnpu_simd_tile_store(&simd, &(QnpuMatrix){ got, dtype, 0, 4 }, x,
                                 sizeof(x),
                                 (QnpuTileShape){ 1, COUNT(x), true });
            assert_memory_equal(got, want, sizeof(want));
        }
    }
}

static void a_level_is_found_by_its_name(void **state)
{
    const QnpuSimd *simd = *state;

    assert_ptr_equal(qnpu_simd_level_find(qnpu_simd_level_name(simd->level)),
                     simd->level);
    assert_non_null(qnpu_simd_level_find("portable"));
    assert_null(qnpu_simd_level_find("avx"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_level_is_found_by_its_name),
        cmocka_unit_test(every_code_loads_as_its_value),
        cmocka_unit_test(stores_round_to_nearest_even),
        cmocka_unit_test(only_fp8_saturates_and_nans_stay_nans),
        cmocka_unit_test(integers_are_extended_and_truncated),
        cmocka_unit_test(strided_runs_match_single_elements),
        cmocka_unit_test(tiles_load_from_every_type_and_layout),
        cmocka_unit_test(tiles_store_to_every_type_and_layout),
        cmocka_unit_test(wide_stores_round_only_once),
    };

    return run_at_each_level(tests, COUNT(tests));
}
