/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * DMA to guest memory, without the BQL.
 *
 * address_space_map() is unsuitable: it bounces MMIO, and it calls into the
 * IOMMU, both of which may take the BQL. So chip threads search the flat view
 * themselves, and hand whatever lies behind an IOMMU to a bottom half.
 *
 * Only the IOMMU's translation is cached, never a host pointer. The RAM behind
 * it may be a peer's HBM, which can be unplugged between two time slices.
 */

#include "qemu/osdep.h"
#include "qemu/lockable.h"
#include "qemu/main-loop.h"
#include "qemu/queue.h"
#include "qemu/rcu.h"
#include "qnpu/mmu.h"
#include "device.h"
#include "trace.h"

/* The cache is direct-mapped, and covers 128 MiB each for reads and writes. */
#define CACHE_PAGES 32768
/* The most that one request translates, which bounds its hold on the BQL. */
#define REQUEST_BYTES (512 * QNPU_PAGE_SIZE)

/* Addresses that are contiguous in one address space. */
typedef struct Span {
    AddressSpace *as;
    uint64_t addr;
    uint64_t size;
} Span;

typedef struct CachedPage {
    uint64_t generation;
    uint64_t bus_addr;
    uint64_t addr;
    AddressSpace *as;
} CachedPage;

/* Lives on the stack of the thread that waits for it. */
typedef struct Request {
    uint64_t addr;
    uint64_t size;
    bool write;
    bool done;
    QSLIST_ENTRY(Request) next;
    /* Empty if the IOMMU refused. */
    Span answer;
} Request;

/* RAM that the running time slice may write. */
typedef struct Written {
    AddressSpace *as;
    MemoryRegion *mr;
    void *host;
    uint64_t size;
} Written;

struct QnpuDma {
    PCIDevice *pdev;
    const char *id;
    QEMUBH *bh;
    QLIST_ENTRY(QnpuDma) next;

    /* Protects the fields below. Never held while calling into the IOMMU. */
    QemuMutex lock;
    QemuCond served;
    QSLIST_HEAD(, Request) requests;
    /* An array of Written. Needs no lock once the slice's workers are done. */
    GArray *written;
    /* A QnpuPeers for each HBM mapping of the slice. Locked like @written. */
    GPtrArray *peers;
    /* Pages of any other generation are invalid. Never zero. */
    uint64_t generation;
    /* For reads and for writes, which the IOMMU checks separately. */
    CachedPage cache[2][CACHE_PAGES];
};

/* Under the BQL. */
static QLIST_HEAD(, QnpuDma) all_dma = QLIST_HEAD_INITIALIZER(all_dma);

static CachedPage *cache_slot(QnpuDma *dma, uint64_t addr, bool write)
{
    return &dma->cache[write][(addr >> QNPU_PAGE_SHIFT) % CACHE_PAGES];
}

/* Appends up to @size bytes at @addr to @span, if they continue it. */
static bool span_extend(Span *span, AddressSpace *as, uint64_t addr,
                        uint64_t size)
{
    if (!span->size) {
        span->as = as;
        span->addr = addr;
    } else if (as != span->as || addr != span->addr + span->size) {
        return false;
    }
    span->size += MIN(size, QNPU_PAGE_SIZE - addr % QNPU_PAGE_SIZE);
    return true;
}

static Span cache_lookup(QnpuDma *dma, uint64_t addr, uint64_t size, bool write)
{
    Span span = { 0 };

    while (span.size < size) {
        uint64_t at = addr + span.size;
        const CachedPage *page = cache_slot(dma, at, write);

        if (page->generation != dma->generation ||
            page->bus_addr != (at & QNPU_PHYS_ADDR_MASK) ||
            !span_extend(&span, page->as, page->addr + at % QNPU_PAGE_SIZE,
                         size - span.size)) {
            break;
        }
    }
    return span;
}

/* Caches all the pages of a request, and returns the first contiguous run. */
static void translate(QnpuDma *dma, Request *request)
{
    AddressSpace *as = pci_get_address_space(dma->pdev);
    uint64_t size = MIN(request->size, REQUEST_BYTES);
    uint64_t done = 0;

    RCU_READ_LOCK_GUARD();
    trace_qnpu_dma_translate(dma->id, request->addr, size, request->write);
    while (done < size) {
        uint64_t at = request->addr + done;
        IOMMUTLBEntry entry = address_space_get_iotlb_entry(
            as, at, request->write, MEMTXATTRS_UNSPECIFIED);
        uint64_t target = entry.translated_addr | (at & entry.addr_mask);

        if (entry.perm == IOMMU_NONE || entry.addr_mask < QNPU_PAGE_SIZE - 1) {
            break;
        }
        if (request->answer.size == done) {
            span_extend(&request->answer, entry.target_as, target, size - done);
        }
        qemu_mutex_lock(&dma->lock);
        *cache_slot(dma, at, request->write) = (CachedPage){
            .generation = dma->generation,
            .bus_addr = at & QNPU_PHYS_ADDR_MASK,
            .addr = target & QNPU_PHYS_ADDR_MASK,
            .as = entry.target_as,
        };
        qemu_mutex_unlock(&dma->lock);
        done += QNPU_PAGE_SIZE - at % QNPU_PAGE_SIZE;
    }
}

static void serve(void *opaque)
{
    QnpuDma *dma = opaque;

    qemu_mutex_lock(&dma->lock);
    while (!QSLIST_EMPTY(&dma->requests)) {
        Request *request = QSLIST_FIRST(&dma->requests);

        QSLIST_REMOVE_HEAD(&dma->requests, next);
        qemu_mutex_unlock(&dma->lock);
        translate(dma, request);
        qemu_mutex_lock(&dma->lock);
        request->done = true;
        qemu_cond_broadcast(&dma->served);
    }
    qemu_mutex_unlock(&dma->lock);
}

void qnpu_dma_serve(void)
{
    QnpuDma *dma;

    QLIST_FOREACH(dma, &all_dma, next)
    {
        serve(dma);
    }
}

static Span through_iommu(QnpuDma *dma, uint64_t addr, uint64_t size,
                          bool write)
{
    Request request = { .addr = addr, .size = size, .write = write };

    qemu_mutex_lock(&dma->lock);
    request.answer = cache_lookup(dma, addr, size, write);
    if (!request.answer.size) {
        QSLIST_INSERT_HEAD(&dma->requests, &request, next);
        qemu_bh_schedule(dma->bh);
        while (!request.done) {
            qemu_cond_wait(&dma->served, &dma->lock);
        }
    }
    qemu_mutex_unlock(&dma->lock);
    return request.answer;
}

typedef struct Search {
    Span *span;
    MemoryRegion *mr;
    hwaddr offset;
} Search;

static bool search_range(Int128 start, Int128 size, const MemoryRegion *mr,
                         hwaddr offset, void *opaque)
{
    Search *search = opaque;
    Span *span = search->span;
    Int128 addr = int128_make64(span->addr);
    Int128 left = int128_sub(int128_add(start, size), addr);

    if (!int128_gt(left, int128_zero())) {
        return false;
    }
    if (int128_ge(addr, start)) {
        search->mr = (MemoryRegion *)mr;
        search->offset = offset + (span->addr - int128_get64(start));
        span->size = int128_get64(int128_min(left, int128_make64(span->size)));
    }
    return true;
}

/* Finds the region in which @span starts, if any, and clips @span to it. */
static MemoryRegion *find_region(Span *span, hwaddr *offset)
{
    Search search = { .span = span };

    flatview_for_each_range(address_space_to_flatview(span->as), search_range,
                            &search);
    *offset = search.offset;
    return search.mr;
}

static void *refuse(QnpuDma *dma, uint64_t addr, bool write, const char *cause)
{
    trace_qnpu_bad_dma(dma->id, addr, write, cause);
    return NULL;
}

/* This also invalidates the code that TCG has translated from the pages. */
static void mark_dirty(const Written *written)
{
    memory_region_ref(written->mr);
    address_space_unmap(written->as, written->host, written->size, true,
                        written->size);
}

/* If @mr is a qnpu's HBM, clips @span to the allocated part. */
static bool map_peer(QnpuDma *dma, MemoryRegion *mr, hwaddr offset, Span *span)
{
    Object *owner = memory_region_owner(mr);
    QnpuState *peer = (QnpuState *)object_dynamic_cast(owner, TYPE_QNPU);

    if (!peer) {
        return true;
    }
    if (mr != &peer->hbm.content ||
        !qnpu_peers_map(&peer->peers, offset, &span->size)) {
        return false;
    }
    qemu_mutex_lock(&dma->lock);
    g_ptr_array_add(dma->peers, &peer->peers);
    qemu_mutex_unlock(&dma->lock);
    return true;
}

static void unmap_peer(void *peers)
{
    qnpu_peers_unmap(peers);
}

void *qnpu_dma_map(QnpuDma *dma, uint64_t addr, uint64_t *size, bool write)
{
    Span span = { pci_get_address_space(dma->pdev), addr, *size };
    MemoryRegion *mr;
    hwaddr offset;
    void *host;

    RCU_READ_LOCK_GUARD();
    /* The address space is empty while bus mastering is off. */
    mr = find_region(&span, &offset);
    if (mr && memory_region_get_iommu(mr)) {
        span = through_iommu(dma, addr, span.size, write);
        if (!span.size) {
            return refuse(dma, addr, write, "refused by the IOMMU");
        }
        mr = find_region(&span, &offset);
    }
    if (!mr) {
        return refuse(dma, addr, write, "unassigned, or not a bus master");
    }
    if (!memory_region_is_ram(mr) ||
        !memory_access_is_direct(mr, write, MEMTXATTRS_UNSPECIFIED)) {
        return refuse(dma, addr, write, "not RAM");
    }
    if (!map_peer(dma, mr, offset, &span)) {
        return refuse(dma, addr, write, "not allocated HBM");
    }

    host = qemu_map_ram_ptr(mr->ram_block, offset);
    if (write) {
        Written written = { span.as, mr, host, span.size };

        mark_dirty(&written);
        qemu_mutex_lock(&dma->lock);
        g_array_append_val(dma->written, written);
        qemu_mutex_unlock(&dma->lock);
    }
    *size = span.size;
    return host;
}

/* A live migration may have sent a page between its mapping and the write. */
void qnpu_dma_end_slice(QnpuDma *dma)
{
    g_ptr_array_set_size(dma->peers, 0);
    if (!dma->written->len) {
        return;
    }
    /* If dirty tracking is still off, its first pass will see the writes. */
    smp_mb();
    if (qatomic_read(&global_dirty_tracking)) {
        for (guint i = 0; i < dma->written->len; i++) {
            mark_dirty(&g_array_index(dma->written, Written, i));
        }
    }
    g_array_set_size(dma->written, 0);
}

void qnpu_dma_flush(QnpuDma *dma)
{
    QEMU_LOCK_GUARD(&dma->lock);
    trace_qnpu_dma_flush(dma->id);
    dma->generation++;
}

QnpuDma *qnpu_dma_new(PCIDevice *pdev, const char *id)
{
    QnpuDma *dma = g_new0(QnpuDma, 1);

    dma->pdev = pdev;
    dma->id = id;
    dma->bh =
        qemu_bh_new_guarded(serve, dma, &DEVICE(pdev)->mem_reentrancy_guard);
    dma->generation = 1;
    dma->written = g_array_new(false, false, sizeof(Written));
    dma->peers = g_ptr_array_new_with_free_func(unmap_peer);
    qemu_mutex_init(&dma->lock);
    qemu_cond_init(&dma->served);
    QLIST_INSERT_HEAD(&all_dma, dma, next);
    return dma;
}

void qnpu_dma_free(QnpuDma *dma)
{
    QLIST_REMOVE(dma, next);
    qemu_bh_delete(dma->bh);
    qemu_cond_destroy(&dma->served);
    qemu_mutex_destroy(&dma->lock);
    g_array_free(dma->written, true);
    g_ptr_array_free(dma->peers, true);
    g_free(dma);
}
