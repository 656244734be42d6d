/* SPDX-License-Identifier: MIT */
/* Which pages of HBM are allocated or bad, and the cap on host memory. */
#include "internal.h"

#define WORD_PAGES 64
#define ALL_SET UINT64_MAX
#define ALL_CLEAR 0

static uint64_t map_words(const struct qnpu_hbm *hbm)
{
    return qnpu_div_round_up(hbm->size >> QNPU_PAGE_SHIFT, WORD_PAGES);
}

static uint64_t load(const _Atomic uint64_t *word)
{
    return atomic_load_explicit(word, memory_order_relaxed);
}

/*
 * How many of the @size bytes at @offset are in leading pages whose bit in @map
 * matches @like.
 */
static uint64_t run_of(const _Atomic uint64_t *map, uint64_t like,
                       uint64_t offset, uint64_t size)
{
    uint64_t page = offset >> QNPU_PAGE_SHIFT;

    while (page << QNPU_PAGE_SHIFT < offset + size) {
        uint64_t unlike =
            (load(&map[page / WORD_PAGES]) ^ like) >> page % WORD_PAGES;

        if (unlike) {
            uint64_t end = (page + __builtin_ctzll(unlike)) << QNPU_PAGE_SHIFT;

            return end <= offset ? 0 : qnpu_min(end - offset, size);
        }
        page += WORD_PAGES - page % WORD_PAGES;
    }
    return size;
}

static void toggle(_Atomic uint64_t *map, uint64_t offset, uint64_t size)
{
    uint64_t page = offset >> QNPU_PAGE_SHIFT;
    uint64_t end = page + (size >> QNPU_PAGE_SHIFT);

    while (page < end) {
        uint64_t count = qnpu_min(end - page, WORD_PAGES - page % WORD_PAGES);
        uint64_t bits = ALL_SET >> (WORD_PAGES - count) << page % WORD_PAGES;

        atomic_fetch_xor_explicit(&map[page / WORD_PAGES], bits,
                                  memory_order_relaxed);
        page += count;
    }
}

/*
 * Writes only nonzero words, so that untouched pages of the map stay untouched.
 */
static void clear(_Atomic uint64_t *map, uint64_t words)
{
    for (uint64_t i = 0; i < words; i++) {
        if (load(&map[i])) {
            atomic_store_explicit(&map[i], 0, memory_order_relaxed);
        }
    }
}

bool qnpu_hbm_init(struct qnpu_hbm *hbm, void *base, uint64_t size)
{
    hbm->base = base;
    hbm->size = size;
    hbm->allocated = qnpu_pages_new(map_words(hbm) * sizeof(uint64_t), false);
    hbm->bad = qnpu_pages_new(map_words(hbm) * sizeof(uint64_t), false);
    return hbm->allocated && hbm->bad;
}

void qnpu_hbm_destroy(struct qnpu_hbm *hbm)
{
    qnpu_pages_free((void *)hbm->allocated, map_words(hbm) * sizeof(uint64_t));
    qnpu_pages_free((void *)hbm->bad, map_words(hbm) * sizeof(uint64_t));
}

uint64_t qnpu_hbm_allocated(const struct qnpu_hbm *hbm, uint64_t offset,
                            uint64_t size)
{
    if (offset >= hbm->size) {
        return 0;
    }
    return run_of(hbm->allocated, ALL_SET, offset,
                  qnpu_min(size, hbm->size - offset));
}

uint64_t qnpu_chip_allocated(struct qnpu_chip *chip, uint64_t offset,
                             uint64_t size)
{
    return qnpu_hbm_allocated(&chip->hbm, offset, size);
}

uint64_t qnpu_hbm_good(const struct qnpu_hbm *hbm, uint64_t offset,
                       uint64_t size)
{
    return load(&hbm->bad_pages) ? run_of(hbm->bad, ALL_CLEAR, offset, size)
                                 : size;
}

void qnpu_hbm_mark_bad(struct qnpu_hbm *hbm, uint64_t offset)
{
    if (qnpu_hbm_good(hbm, offset, 1)) {
        toggle(hbm->bad, offset, QNPU_PAGE_SIZE);
        hbm->bad_pages++;
    }
}

void qnpu_hbm_clear_bad(struct qnpu_hbm *hbm)
{
    if (hbm->bad_pages) {
        clear(hbm->bad, map_words(hbm));
        hbm->bad_pages = 0;
    }
}

bool qnpu_memory_charge(struct qnpu_chip *chip, uint64_t size)
{
    if (size > chip->config.host_memory - chip->memory_used) {
        return false;
    }
    chip->memory_used += size;
    return true;
}

void qnpu_memory_refund(struct qnpu_chip *chip, uint64_t size)
{
    chip->memory_used -= size;
}

static bool is_range(const struct qnpu_hbm *hbm, uint64_t offset, uint64_t size)
{
    return size && (offset | size) % QNPU_PAGE_SIZE == 0 &&
           offset < hbm->size && size <= hbm->size - offset;
}

static bool is_free(const struct qnpu_hbm *hbm, uint64_t offset, uint64_t size)
{
    return run_of(hbm->allocated, ALL_CLEAR, offset, size) == size;
}

unsigned qnpu_hbm_alloc(struct qnpu_chip *chip, uint64_t offset, uint64_t size)
{
    struct qnpu_hbm *hbm = &chip->hbm;

    if (!is_range(hbm, offset, size) || !is_free(hbm, offset, size)) {
        return QNPU_STATUS_INVALID;
    }
    if (!qnpu_memory_charge(chip, size)) {
        return QNPU_STATUS_NO_MEMORY;
    }
    /* Clear the pages, since the guest can write free ones through the BAR. */
    chip->host.discard(chip->opaque, offset, size);
    toggle(hbm->allocated, offset, size);
    return QNPU_STATUS_OK;
}

unsigned qnpu_hbm_free(struct qnpu_chip *chip, uint64_t offset, uint64_t size)
{
    struct qnpu_hbm *hbm = &chip->hbm;
    uint64_t end = offset + size;

    if (!is_range(hbm, offset, size) ||
        qnpu_hbm_allocated(hbm, offset, size) != size) {
        return QNPU_STATUS_INVALID;
    }
    toggle(hbm->allocated, offset, size);
    qnpu_memory_refund(chip, size);

    /* A single access may have made a whole huge page resident on the host. */
    while (offset % QNPU_HUGE_PAGE &&
           is_free(hbm, offset - QNPU_PAGE_SIZE, QNPU_PAGE_SIZE)) {
        offset -= QNPU_PAGE_SIZE;
    }
    end += run_of(hbm->allocated, ALL_CLEAR, end,
                  qnpu_min(-end % QNPU_HUGE_PAGE, hbm->size - end));
    chip->host.discard(chip->opaque, offset, end - offset);
    return QNPU_STATUS_OK;
}

void qnpu_hbm_wipe(struct qnpu_chip *chip)
{
    if (chip->memory_used) {
        clear(chip->hbm.allocated, map_words(&chip->hbm));
        chip->memory_used = 0;
    }
    if (chip->host.wipe) {
        chip->host.wipe(chip->opaque);
    }
    chip->host.discard(chip->opaque, 0, chip->hbm.size);
}
