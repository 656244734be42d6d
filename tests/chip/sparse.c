/* SPDX-License-Identifier: MIT */
/* Sparse memory, which holds HBM. */
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/uio.h>
#include <unistd.h>

#include "../../qemu-device/chip/sparse.h"
#include "check.h"

#define SIZE (UINT64_C(8) << 30)

typedef void zero_fn(struct qnpu_sparse *sparse, uint64_t offset,
                     uint64_t size);

static bool is_resident(uint8_t *page)
{
    unsigned char resident;

    assert_int_equal(mincore(page, PAGE, &resident), 0);
    return resident & 1;
}

static void just_the_range_becomes_zeros(void **state)
{
    static uint8_t expected[16 * PAGE];
    zero_fn *const functions[] = { qnpu_sparse_discard, qnpu_sparse_zero };
    struct qnpu_sparse sparse;
    uint64_t seed = 1;

    assert_true(qnpu_sparse_map(&sparse, SIZE));
    for (int i = 0; i < 400; i++) {
        uint64_t grain = i & 2 ? PAGE : 1, offset, size;

        seed = seed * 6364136223846793005 + 1442695040888963407;
        offset = (seed >> 48) % sizeof(expected) / grain * grain;
        size = (seed >> 32) % (sizeof(expected) - offset + 1) / grain * grain;
        memset(expected, 0x5a, sizeof(expected));
        memcpy(sparse.base, expected, sizeof(expected));
        memset(expected + offset, 0, size);
        functions[i & 1](&sparse, offset, size);
        assert_memory_equal(sparse.base, expected, sizeof(expected));
    }
    qnpu_sparse_unmap(&sparse);
}

/* A pipe pins a page that is spliced into it, as VFIO would. */
static uint8_t byte_of_pinned_page_after(zero_fn *zero)
{
    struct qnpu_sparse sparse;
    struct iovec page;
    uint8_t byte;
    int fds[2];

    assert_true(qnpu_sparse_map(&sparse, SIZE));
    page = (struct iovec){ sparse.base + SIZE / 2, 1 };
    sparse.base[SIZE / 2] = 7;
    assert_int_equal(pipe(fds), 0);
    assert_int_equal(vmsplice(fds[1], &page, 1, 0), 1);

    zero(&sparse, 0, SIZE);
    assert_false(is_resident(sparse.base + SIZE / 4));
    assert_int_equal(sparse.base[SIZE / 2], 0);
    sparse.base[SIZE / 2] = 9;

    assert_int_equal(read(fds[0], &byte, 1), 1);
    close(fds[0]);
    close(fds[1]);
    qnpu_sparse_unmap(&sparse);
    return byte;
}

static void zeroing_keeps_a_pinned_page_and_discarding_does_not(void **state)
{
    assert_int_equal(byte_of_pinned_page_after(qnpu_sparse_zero), 9);
    assert_int_equal(byte_of_pinned_page_after(qnpu_sparse_discard), 7);
}

static void pages_that_were_mapped_over_come_back_as_zeros(void **state)
{
    struct qnpu_sparse sparse;
    uint8_t *page;

    assert_true(qnpu_sparse_map(&sparse, SIZE));
    sparse.base[0] = 1;
    page = mmap(sparse.base + PAGE, PAGE, PROT_READ | PROT_WRITE,
                MAP_SHARED | MAP_ANONYMOUS | MAP_FIXED, -1, 0);
    assert_ptr_equal(page, sparse.base + PAGE);
    *page = 2;
    qnpu_sparse_restore(&sparse, PAGE, PAGE);
    assert_int_equal(*page, 0);
    *page = 3;
    qnpu_sparse_discard(&sparse, PAGE, PAGE);
    assert_int_equal(*page, 0);
    assert_int_equal(sparse.base[0], 1);
    qnpu_sparse_unmap(&sparse);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(just_the_range_becomes_zeros),
        cmocka_unit_test(zeroing_keeps_a_pinned_page_and_discarding_does_not),
        cmocka_unit_test(pages_that_were_mapped_over_come_back_as_zeros),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
