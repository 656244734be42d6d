/* SPDX-License-Identifier: MIT */
/* Processes that run checked jobs and carry on through any failure. */
#include "load.h"

#include <poll.h>
#include <sys/resource.h>

#include "client.h"

#define N 16
#define MATRIX (N * N * sizeof(float))
#define HOST_VA (8 * GIB)
#define HBM_VA (9 * GIB)

/* A user-mode job has no budget, so its program decides when to give up. */
#define USER_MODE_TIMEOUT SECOND

/* The worker's buffer in host memory. */
struct page {
    float a[N * N], b[N * N], c[N * N];
    uint8_t packets[3][sizeof(((struct packets *)0)->bytes)];
};

struct worker {
    struct load *load;
    uint64_t seed;
    int fd;
    struct page *page;
    struct drm_qnpu_commands commands[3];
    uint32_t stream;
    uint32_t fence;
    struct user_stream user;
};

/* The operands go into HBM, the MME works there, and the result comes back. */
static void write_job(struct worker *w)
{
    const unsigned engines[] = { QNPU_ENGINE_DMA0, QNPU_ENGINE_MME,
                                 QNPU_ENGINE_DMA1 };
    struct packets p[3] = { 0 };

    emit_copy(&p[0], HBM_VA, HOST_VA, 2 * MATRIX);
    emit_signal(&p[0], 0, 1);
    emit_wait(&p[1], 0, 1);
    emit_gemm(&p[1], HBM_VA + 2 * MATRIX, HBM_VA, HBM_VA + MATRIX, N);
    emit_signal(&p[1], 1, 1);
    emit_wait(&p[2], 1, 1);
    emit_copy(&p[2], HOST_VA + 2 * MATRIX, HBM_VA + 2 * MATRIX, MATRIX);
    for (size_t i = 0; i < ARRAY_SIZE(p); i++) {
        memcpy(w->page->packets[i], p[i].bytes, p[i].size);
        w->commands[i] = (struct drm_qnpu_commands){
            engines[i], p[i].size,
            HOST_VA + (w->page->packets[i] - (uint8_t *)w->page)
        };
    }
}

static bool set_up(struct worker *w)
{
    uint64_t size = (sizeof(*w->page) / PAGE + 1) * PAGE;
    uint32_t host, hbm;

    w->fd = try_open(w->load->device);
    if (w->fd < 0 || bo_create(w->fd, size, HOST, &host) ||
        bo_mmap(w->fd, host, size, READ_WRITE, (void **)&w->page) ||
        vm_map(w->fd, host, HOST_VA, size, 0) ||
        bo_create(w->fd, PAGE, HBM, &hbm) ||
        vm_map(w->fd, hbm, HBM_VA, PAGE, 0)) {
        return false;
    }
    write_job(w);
    if (!random_below(&w->seed, 4)) {
        return !user_stream_create(w->fd, random_below(&w->seed, 3), &w->user);
    }
    return !stream_create(w->fd, &w->stream) &&
           !syncobj_create(w->fd, &w->fence);
}

static void tear_down(struct worker *w)
{
    if (w->page) {
        munmap(w->page, sizeof(*w->page));
    }
    user_stream_unmap(&w->user);
    close(w->fd);
}

static int run_user_mode(struct worker *w)
{
    struct qnpu_job job = { 0 };

    for (size_t i = 0; i < ARRAY_SIZE(w->commands); i++) {
        job.commands[w->commands[i].engine] = w->commands[i].va;
        job.command_size[w->commands[i].engine] = w->commands[i].size;
    }
    user_stream_queue(&w->user, &job);
    return stream_wait(w->fd, w->user.handle, w->user.queued,
                       USER_MODE_TIMEOUT);
}

static int run_fenced(struct worker *w)
{
    struct drm_qnpu_sync sync = { w->fence, DRM_QNPU_SYNC_SIGNAL, 0 };
    struct pollfd file = { .events = POLLIN };
    int error = CALL(w->fd, SUBMIT, submit, .stream = w->stream,
                     .commands = ARRAY_OF(w->commands, ARRAY_SIZE(w->commands)),
                     .syncs = ARRAY_OF(&sync, 1));

    /* Unlike a syncobj, a sync_file still answers once the device is gone. */
    error = error ? error : syncobj_export(w->fd, w->fence, &file.fd);
    if (error) {
        return error;
    }
    if (poll(&file, 1, PATIENCE / MS) != 1) {
        w->load->stuck++;
    }
    error = sync_file_error(file.fd);
    close(file.fd);
    return error;
}

static bool run_checked_job(struct worker *w)
{
    struct page *page = w->page;

    gemm_operands(page->a, page->b, N, random_below(&w->seed, UINT32_MAX));
    if (w->user.handle ? run_user_mode(w) : run_fenced(w)) {
        w->load->failed++;
        return false;
    }
    if (!gemm_errors(page->c, page->a, page->b, N)) {
        w->load->right++;
    } else if (atomic_exchange(&w->load->flip_expected, false)) {
        w->load->flipped++;
    } else {
        w->load->wrong++;
    }
    return true;
}

static void work(struct load *load, uint64_t seed)
{
    /*
     * Run at low priority, so that the process that disturbs the device gets
     * the CPU at once.
     */
    assert_int_equal(setpriority(PRIO_PROCESS, 0, 19), 0);
    while (!load->stop) {
        struct worker w = { .load = load, .seed = seed++ * 0x9e3779b97f4a7c15 };

        if (set_up(&w)) {
            unsigned jobs = 1 + random_below(&w.seed, 100);

            while (jobs-- && !load->stop && run_checked_job(&w)) {
            }
        } else {
            sleep_ns(20 * MS);
        }
        tear_down(&w);
    }
}

static void start_worker(struct load *load, unsigned worker)
{
    uint64_t seed = ((uint64_t)options.seed << 44) + (++load->started << 20);
    pid_t pid;

    IN_CHILD(pid) {
        work(load, seed);
    }
    load->workers[worker] = pid;
}

struct load *load_start_on(int device, unsigned workers)
{
    struct load *load = shared_memory(sizeof(*load));

    assert_in_range(workers, 1, LOAD_MAX_WORKERS);
    load->device = device;
    while (load->count < workers) {
        start_worker(load, load->count++);
    }
    load_await_progress(load);
    return load;
}

struct load *load_start(unsigned workers)
{
    return load_start_on(options.device, workers);
}

void load_replace(struct load *load, unsigned worker)
{
    kill_and_reap(load->workers[worker]);
    start_worker(load, worker);
}

void load_await_progress(struct load *load)
{
    unsigned right = load->right;

    assert_eventually(load->right > right + load->count);
}

void load_stop(struct load *load)
{
    load->stop = true;
    for (unsigned i = 0; i < load->count; i++) {
        join(load->workers[i]);
    }
    if (load->wrong || load->stuck) {
        failf(
            "%u jobs succeeded with a wrong answer, %u fences never signalled",
            load->wrong, load->stuck);
    }
}
