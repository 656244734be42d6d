/* SPDX-License-Identifier: MIT */
/*
 * The stream-ordered memory pool.
 *
 * Each slab belongs to an arena, and each queue that allocates has an arena.
 * That queue is the home of the buffers that it cuts there. A job on a buffer's
 * home queue holds only the slab, so the block is free as soon as the caller
 * destroys the buffer. The block's stamp then says how many jobs the home queue
 * had been given, and only those jobs can still access it. A job on any other
 * queue holds the buffer itself, so the block is not free until that job ends.
 */
#include "runtime/pool.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>

#include "qnpu/mmu.h"
#include "runtime/buffer.h"
#include "runtime/stream.h"
#include "util/heap.h"
#include "util/sized_struct.h"

#define MIB (UINT64_C(1) << 20)
/* Small buffers have their own slabs, so that they never pin a large one. */
#define SMALL_BUFFER MIB
/* A huge page, which is also the size of a slab for small buffers. */
#define SLAB_ALIGNMENT (2 * MIB)
/* Several buffers of up to half this size share a slab. */
#define SHARED_SLAB (16 * MIB)
/* The pool grows to twice its peak use plus this, and then trims first. */
#define SLACK (64 * MIB)

#define MEMORY_KINDS (ACCEL_MEMORY_HOST + 1)

struct slab {
    LIST_ENTRY(slab) link;
    struct pool_arena *arena;
    struct accel_buffer *buffer;
    struct heap_block *first;
    enum accel_memory memory;
    bool small;
};

LIST_HEAD(slab_list, slab);

struct pool_arena {
    LIST_ENTRY(pool_arena) link;
    /* NULL if no job accesses the free blocks. */
    struct queue *queue;
    struct slab_list slabs;
    /* By the kind of memory, and by whether the buffers are small. */
    struct heap heaps[MEMORY_KINDS][2];
};

struct pool {
    /* Protects everything in the pool. No other lock is taken under it. */
    pthread_mutex_t lock;
    /* Those of the queues, and @idle. */
    LIST_HEAD(, pool_arena) arenas;
    struct pool_arena idle, retired;
    struct accel_pool_stats stats[MEMORY_KINDS];
};

struct request {
    struct accel_device *device;
    enum accel_memory memory;
    /* A multiple of the alignment. */
    uint64_t size;
    bool small;
    struct accel_buffer *buffer;
};

struct pool *pool_new(void)
{
    struct pool *pool = calloc(1, sizeof(*pool));

    if (pool) {
        pthread_mutex_init(&pool->lock, NULL);
        LIST_INSERT_HEAD(&pool->arenas, &pool->idle, link);
    }
    return pool;
}

void pool_free(struct pool *pool)
{
    if (pool) {
        pthread_mutex_destroy(&pool->lock);
        free(pool);
    }
}

static uint64_t round_up(uint64_t size, uint64_t unit)
{
    return (size + unit - 1) / unit * unit;
}

static void add_bytes(uint64_t *total, uint64_t *peak, uint64_t bytes)
{
    *total += bytes;
    *peak = *total > *peak ? *total : *peak;
}

static struct heap *heap_of(const struct slab *slab)
{
    return &slab->arena->heaps[slab->memory][slab->small];
}

static void move_slab(struct slab *slab, struct pool_arena *arena)
{
    struct heap *from = heap_of(slab);

    slab->arena = arena;
    heap_move_region(from, heap_of(slab), slab->first);
    LIST_REMOVE(slab, link);
    LIST_INSERT_HEAD(&arena->slabs, slab, link);
}

static void move_slabs(struct pool_arena *from, struct pool_arena *to)
{
    while (!LIST_EMPTY(&from->slabs)) {
        move_slab(LIST_FIRST(&from->slabs), to);
    }
}

static void remove_if_empty(struct pool *pool, struct slab *slab,
                            struct slab_list *removed)
{
    if (heap_region_is_empty(slab->first)) {
        pool->stats[slab->memory].reserved_bytes -= slab->buffer->size;
        pool->stats[slab->memory].slab_frees++;
        heap_remove_region(heap_of(slab), slab->first);
        LIST_REMOVE(slab, link);
        LIST_INSERT_HEAD(removed, slab, link);
    }
}

/* Freeing a slab calls the driver, so it is done without the lock. */
static void unlock_and_free(struct pool *pool, struct slab_list *removed)
{
    pthread_mutex_unlock(&pool->lock);
    for (struct slab *slab = LIST_FIRST(removed), *next; slab; slab = next) {
        next = LIST_NEXT(slab, link);
        buffer_put(slab->buffer);
        free(slab);
    }
}

static void trim(struct pool *pool, bool retire)
{
    struct slab_list removed = { 0 };

    pthread_mutex_lock(&pool->lock);
    for (struct pool_arena *arena = LIST_FIRST(&pool->arenas); arena;
         arena = LIST_NEXT(arena, link)) {
        for (struct slab *slab = LIST_FIRST(&arena->slabs), *next; slab;
             slab = next) {
            next = LIST_NEXT(slab, link);
            remove_if_empty(pool, slab, &removed);
        }
        if (retire) {
            move_slabs(arena, &pool->retired);
        }
    }
    unlock_and_free(pool, &removed);
}

void pool_retire(struct pool *pool)
{
    trim(pool, true);
}

void pool_leave(struct queue *queue)
{
    struct pool *pool = queue_device(queue)->pool;
    struct pool_arena **arena = queue_arena(queue);

    pthread_mutex_lock(&pool->lock);
    if (*arena) {
        move_slabs(*arena, &pool->idle);
        LIST_REMOVE(*arena, link);
        free(*arena);
        *arena = NULL;
    }
    pthread_mutex_unlock(&pool->lock);
}

static struct accel_pool_stats read_stats(struct pool *pool,
                                          enum accel_memory memory)
{
    struct accel_pool_stats stats;

    pthread_mutex_lock(&pool->lock);
    stats = pool->stats[memory];
    pthread_mutex_unlock(&pool->lock);
    return stats;
}

bool pool_reclaim(struct accel_device *device, unsigned step)
{
    struct pool *pool = device->pool;

    if (step == 0) {
        queue_reap_all(device);
    } else if (step == 1 &&
               (read_stats(pool, ACCEL_MEMORY_HBM).slab_allocations ||
                read_stats(pool, ACCEL_MEMORY_HOST).slab_allocations)) {
        queue_wait_all(device);
    } else {
        return false;
    }
    trim(pool, false);
    return true;
}

void pool_release(struct accel_buffer *buffer)
{
    struct pool *pool = buffer->device->pool;
    struct slab *slab = buffer->block->region;
    struct slab_list removed = { 0 };
    struct queue *home = buffer->home;

    pthread_mutex_lock(&pool->lock);
    pool->stats[slab->memory].allocated_bytes -= buffer->block->size;
    pool->stats[slab->memory].frees++;
    /* A slab with buffers leaves its arena only if no home job can reuse it. */
    heap_free(heap_of(slab), buffer->block,
              home && home == slab->arena->queue ? queue_submitted(home) : 0);
    if (slab->arena == &pool->retired) {
        remove_if_empty(pool, slab, &removed);
    }
    unlock_and_free(pool, &removed);
    if (home) {
        queue_put(home);
    }
    free(buffer);
}

/* A queue that has ended, or for which there is no memory, has no arena. */
static struct pool_arena *arena_for(struct pool *pool, struct queue *queue)
{
    struct pool_arena **arena;

    if (!queue || queue_failure(queue)) {
        return &pool->idle;
    }
    arena = queue_arena(queue);
    if (!*arena && (*arena = calloc(1, sizeof(**arena)))) {
        (*arena)->queue = queue;
        LIST_INSERT_HEAD(&pool->arenas, *arena, link);
    }
    return *arena ? *arena : &pool->idle;
}

/* A block that fits the request, in a slab that any queue may take over. */
static struct heap_block *find_idle(struct pool *pool,
                                    const struct request *request)
{
    struct heap_block *best = heap_find(
        &pool->idle.heaps[request->memory][request->small], request->size);

    for (struct pool_arena *arena = LIST_FIRST(&pool->arenas); arena && !best;
         arena = LIST_NEXT(arena, link)) {
        for (struct slab *slab = LIST_FIRST(&arena->slabs);
             slab && arena->queue; slab = LIST_NEXT(slab, link)) {
            struct heap_block *block = slab->first;

            if (slab->memory == request->memory &&
                slab->small == request->small && heap_region_is_empty(block) &&
                block->size >= request->size &&
                queue_is_past(arena->queue, block->stamp) &&
                (!best || block->size < best->size)) {
                best = block;
            }
        }
    }
    return best;
}

static void cut(struct pool *pool, struct heap_block *block,
                const struct request *request)
{
    struct accel_pool_stats *stats = &pool->stats[request->memory];
    struct accel_buffer *buffer = request->buffer;
    struct slab *slab = block->region;

    heap_take(heap_of(slab), block, request->size);
    buffer->block = block;
    buffer->slab = slab->buffer;
    buffer->va.start = slab->buffer->va.start + block->offset;
    buffer->home = slab->arena->queue ? queue_get(slab->arena->queue) : NULL;
    buffer->busy_until = block->stamp;
    add_bytes(&stats->allocated_bytes, &stats->peak_allocated_bytes,
              block->size);
    stats->allocations++;
}

static bool reuse(struct queue *queue, const struct request *request)
{
    struct pool *pool = request->device->pool;
    struct pool_arena *arena;
    struct heap_block *block;

    pthread_mutex_lock(&pool->lock);
    arena = arena_for(pool, queue);
    block = heap_find(&arena->heaps[request->memory][request->small],
                      request->size);
    if (!block && (block = find_idle(pool, request))) {
        move_slab(block->region, arena);
    }
    if (block) {
        cut(pool, block, request);
    }
    pthread_mutex_unlock(&pool->lock);
    return block != NULL;
}

/* Serves the request from a new slab. Returns zero or a negative errno. */
static int grow(struct queue *queue, const struct request *request,
                uint64_t size)
{
    struct pool *pool = request->device->pool;
    struct accel_pool_stats *stats = &pool->stats[request->memory];
    struct slab *slab = calloc(1, sizeof(*slab));
    int err = slab ? buffer_create_slab(request->device, request->memory, size,
                                        &slab->buffer)
                   : -ENOMEM;

    if (err) {
        free(slab);
        return err;
    }
    slab->memory = request->memory;
    slab->small = request->small;

    pthread_mutex_lock(&pool->lock);
    slab->arena = arena_for(pool, queue);
    slab->first = heap_add_region(heap_of(slab), slab, size);
    if (!slab->first) {
        pthread_mutex_unlock(&pool->lock);
        buffer_put(slab->buffer);
        free(slab);
        return -ENOMEM;
    }
    LIST_INSERT_HEAD(&slab->arena->slabs, slab, link);
    add_bytes(&stats->reserved_bytes, &stats->peak_reserved_bytes, size);
    stats->slab_allocations++;
    cut(pool, slab->first, request);
    pthread_mutex_unlock(&pool->lock);
    return 0;
}

static int grow_with_room(struct queue *queue, const struct request *request)
{
    struct pool *pool = request->device->pool;
    struct accel_pool_stats stats = read_stats(pool, request->memory);
    uint64_t size = !request->small && request->size <= SHARED_SLAB / 2
                        ? SHARED_SLAB
                        : round_up(request->size, SLAB_ALIGNMENT);

    /* Otherwise a size that keeps rising would leave a slab at every step. */
    if (stats.reserved_bytes > 2 * stats.peak_allocated_bytes + SLACK) {
        trim(pool, false);
    }
    return grow(queue, request, size);
}

static enum accel_status refuse(const struct request *request, int err)
{
    struct pool *pool = request->device->pool;
    struct accel_pool_stats stats;
    enum accel_status status = buffer_explain(request->device, request->memory,
                                              request->buffer->size, err);

    pthread_mutex_lock(&pool->lock);
    pool->stats[request->memory].failures++;
    stats = pool->stats[request->memory];
    pthread_mutex_unlock(&pool->lock);
    if (status != ACCEL_ERROR_NO_MEMORY) {
        return status;
    }
    return error_set(status,
                     "%s; the pool has released its unused slabs, and holds "
                     "%" PRIu64 " bytes in %" PRIu64 " buffers and %" PRIu64
                     " free bytes between them",
                     accel_last_error(), stats.allocated_bytes,
                     stats.allocations - stats.frees,
                     stats.reserved_bytes - stats.allocated_bytes);
}

static enum accel_status allocate(struct queue *queue, void *opaque)
{
    const struct request *request = opaque;
    uint64_t least = round_up(request->size, QNPU_PAGE_SIZE);
    int err;

    if (reuse(queue, request)) {
        return ACCEL_OK;
    }
    /* Jobs that have ended may still hold buffers. */
    queue_reap_all(request->device);
    err = reuse(queue, request) ? 0 : grow_with_room(queue, request);
    for (unsigned step = 0;
         err == -ENOMEM && pool_reclaim(request->device, step); step++) {
        err = reuse(queue, request) ? 0 : grow(queue, request, least);
    }
    return err ? refuse(request, err) : ACCEL_OK;
}

enum accel_status accel_pool_allocate(struct accel_device *device,
                                      struct accel_stream *stream,
                                      enum accel_memory memory, uint64_t size,
                                      struct accel_buffer **buffer)
{
    struct request request = {
        .device = device,
        .memory = memory,
        .size = round_up(size ? size : 1, ACCEL_POOL_ALIGNMENT),
        .small = size <= SMALL_BUFFER,
    };
    enum accel_status status;

    REQUIRE(buffer);
    *buffer = NULL;
    REQUIRE(device);
    TRY(device_enter(device));
    TRY(buffer_check_request(device, memory, size));
    if (stream) {
        TRY(device_owns(device, stream_device(stream), "stream"));
    }
    request.buffer = malloc(sizeof(*request.buffer));
    if (!request.buffer) {
        return error_no_memory();
    }
    *request.buffer =
        (struct accel_buffer){ .refs = 1, .device = device, .size = size };
    status = stream ? stream_with_queue(stream, allocate, &request)
                    : allocate(NULL, &request);
    if (status != ACCEL_OK) {
        free(request.buffer);
        return status;
    }
    *buffer = request.buffer;
    return ACCEL_OK;
}

enum accel_status accel_pool_trim(struct accel_device *device)
{
    REQUIRE(device);
    TRY(device_enter(device));
    pool_reclaim(device, 0);
    return ACCEL_OK;
}

enum accel_status accel_pool_get_stats(struct accel_device *device,
                                       enum accel_memory memory,
                                       struct accel_pool_stats *stats)
{
    struct accel_pool_stats answer;

    REQUIRE(device);
    REQUIRE(stats);
    TRY(device_enter(device));
    TRY(buffer_check_request(device, memory, 0));
    queue_reap_all(device);
    answer = read_stats(device->pool, memory);
    return sized_struct_write(stats, &answer, sizeof(answer),
                              "accel_pool_stats");
}

enum accel_status accel_pool_reset_peaks(struct accel_device *device)
{
    REQUIRE(device);
    TRY(device_enter(device));
    pthread_mutex_lock(&device->pool->lock);
    for (unsigned i = 0; i < MEMORY_KINDS; i++) {
        struct accel_pool_stats *stats = &device->pool->stats[i];

        stats->peak_allocated_bytes = stats->allocated_bytes;
        stats->peak_reserved_bytes = stats->reserved_bytes;
    }
    pthread_mutex_unlock(&device->pool->lock);
    return ACCEL_OK;
}
