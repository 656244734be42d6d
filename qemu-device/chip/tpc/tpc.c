/* SPDX-License-Identifier: MIT */
/* The LAUNCH packet: its checks, and its instances spread over the cores. */
#include "tpc.h"

#include <stdlib.h>
#include <string.h>

#include "sample.h"

#define INSTANCE_NS 30
#define REG_SP 2
#define REG_A0 10

/*
 * The image goes at the end of the bounce buffer; tile instructions use the
 * start.
 */
#define IMAGE_BOUNCE (QNPU_BOUNCE_SIZE - QNPU_TPC_IMAGE_MAX)

/* The packet's state during one time slice. */
struct run {
    struct qnpu_work *work;
    struct qnpu_core **cores;
    const uint8_t *image;
    _Atomic uint64_t next_instance;
    _Atomic unsigned next_core;
};

static bool check_tensor(struct qnpu_worker *worker, struct qnpu_work *work,
                         const struct qnpu_tensor *tensor)
{
    unsigned element_size = qnpu_dtype_size(tensor->dtype);
    uint64_t extent;

    if (!element_size) {
        return qnpu_work_refuse(worker, work, &tensor->dtype);
    }
    if (!qnpu_work_check_view(worker, work, &tensor->view, tensor->size,
                              element_size, false, &extent)) {
        return false;
    }
    /* Its traffic is counted tile by tile. */
    if (extent) {
        qnpu_work_add_operand(work, tensor->view.addr, 0, false);
    }
    return true;
}

bool qnpu_launch_check(struct qnpu_worker *worker, struct qnpu_work *work)
{
    const struct qnpu_launch *launch = (const void *)work->body;
    uint64_t instances = 1;

    if (launch->tensor_count > QNPU_LAUNCH_MAX_TENSORS) {
        return qnpu_work_refuse(worker, work, &launch->tensor_count);
    }
    if (sizeof(*launch) + launch->tensor_count * sizeof(launch->tensors[0]) !=
        work->header.body_words * sizeof(uint64_t)) {
        return qnpu_work_refuse(worker, work, &work->header.body_words);
    }
    if (launch->flags & ~QNPU_LAUNCH_IN_ORDER) {
        return qnpu_work_refuse(worker, work, &launch->flags);
    }
    if (launch->image_addr % 4) {
        return qnpu_work_refuse(worker, work, &launch->image_addr);
    }
    if (launch->image_size > QNPU_TPC_IMAGE_MAX) {
        return qnpu_work_refuse(worker, work, &launch->image_size);
    }
    if (launch->entry % 4 || launch->entry / 4 >= launch->image_size / 4) {
        return qnpu_work_refuse(worker, work, &launch->entry);
    }
    for (unsigned i = 0; i < launch->tensor_count; i++) {
        if (!check_tensor(worker, work, &launch->tensors[i])) {
            return false;
        }
    }
    for (unsigned dim = 0; dim < QNPU_DIMS; dim++) {
        instances = qnpu_mul_sat(instances, launch->grid[dim]);
    }
    work->units = instances;
    work->launch = (struct qnpu_launch_plan){ instances, 1 };
    if (instances && qnpu_timing_only(worker->config)) {
        work->launch.samples =
            qnpu_sample_plan(launch, instances, &work->launch.stride);
    }
    return true;
}

void qnpu_cores_free(struct qnpu_core **cores, unsigned count)
{
    for (unsigned i = 0; cores && i < count; i++) {
        qnpu_pages_free(cores[i], sizeof(struct qnpu_core));
    }
    free(cores);
}

static void start_instance(struct qnpu_core *core,
                           const struct qnpu_launch *launch, uint64_t instance)
{
    core->busy = true;
    core->instance = instance;
    core->pc = QNPU_TPC_IMAGE_BASE + launch->entry;
    core->fflags = core->frm = core->tile_length = 0;
    core->tile_rows = 1;
    core->tile_wide = false;
    memset(core->x, 0, sizeof(core->x));
    memset(core->f, 0, sizeof(core->f));
    core->x[REG_SP] = QNPU_TPC_LOCAL_BASE + QNPU_TPC_LOCAL_SIZE;
    for (unsigned dim = 0; dim < QNPU_DIMS; dim++) {
        core->x[REG_A0 + dim] = qnpu_take_digit(&instance, launch->grid[dim]);
    }
}

/*
 * Whether the remaining instances are worth sharing among threads, given that
 * @done instances took @work.
 */
static bool is_worth_sharing(const struct run *run, uint64_t done,
                             uint64_t work)
{
    uint64_t left = run->work->launch.samples - run->next_instance;

    return left > 1 && qnpu_mul_sat(left, work / done) >= QNPU_SHARE_NS;
}

/* An atomic increment waits for the last instance's stores, so avoid it alone.
 */
static uint64_t take_instance(struct run *run)
{
    uint64_t instance;

    if (run->work->share) {
        return run->next_instance++;
    }
    instance = atomic_load_explicit(&run->next_instance, memory_order_relaxed);
    atomic_store_explicit(&run->next_instance, instance + 1,
                          memory_order_relaxed);
    return instance;
}

/*
 * Runs instances on one core. DONE means that none is left to start, or, when
 * @probing, that the rest should be shared.
 */
static enum qnpu_progress run_core(struct qnpu_worker *worker, struct run *run,
                                   unsigned index, bool probing)
{
    const struct qnpu_launch *launch = (const void *)run->work->body;
    uint64_t work_before = qnpu_worker_work(worker);
    struct qnpu_tpc tpc = {
        .core = run->cores[index],
        .worker = worker,
        .launch = launch,
        .launch_size = run->work->header.body_words * sizeof(uint64_t),
        .image = run->image,
        .image_size = launch->image_size,
        .checker = qnpu_running_checker(worker),
    };

    if (!tpc.core) {
        tpc.core = run->cores[index] = qnpu_pages_new(sizeof(*tpc.core), false);
        if (!tpc.core) {
            qnpu_mmu_trap(&worker->mmu, QNPU_ERROR_INTERNAL, 0, 0);
            qnpu_worker_fail(worker, 0);
            return QNPU_FAILED;
        }
    }
    for (uint64_t done = 1;; done++) {
        enum qnpu_progress progress;

        if (!tpc.core->busy) {
            uint64_t instance = take_instance(run);

            if (instance >= run->work->launch.samples) {
                return QNPU_DONE;
            }
            if (run->work->launch.stride != 1) {
                instance = qnpu_sample_instance(run->work, instance);
            }
            start_instance(tpc.core, launch, instance);
            worker->work += INSTANCE_NS;
            if (tpc.checker) {
                tpc.checker->in_flight_count = 0;
            }
        }
        progress = qnpu_tpc_run(&tpc);
        if (progress == QNPU_FAILED) {
            qnpu_worker_fail(worker, tpc.core->instance);
        }
        if (progress != QNPU_DONE) {
            return progress;
        }
        tpc.core->busy = false;
        qnpu_tally_wait(&tpc);
        if (qnpu_slice_over(worker)) {
            return QNPU_PREEMPTED;
        }
        if (probing && is_worth_sharing(
                           run, done, qnpu_worker_work(worker) - work_before)) {
            run->work->share = true;
            return QNPU_DONE;
        }
    }
}

static void run_first_core(struct qnpu_worker *worker, void *arg)
{
    struct run *run = arg;
    const struct qnpu_launch *launch = (const void *)run->work->body;
    bool may_share =
        worker->pool->count > 1 && !(launch->flags & QNPU_LAUNCH_IN_ORDER) &&
        !worker->config->check && !qnpu_timing_only(worker->config);

    if (run_core(worker, run, 0, may_share) == QNPU_PREEMPTED) {
        run->work->share = may_share;
    }
}

/* Cores are not tied to threads, so none waits for a helper that is late. */
static void run_any_cores(struct qnpu_worker *worker, void *arg)
{
    struct run *run = arg;

    for (;;) {
        unsigned index = run->next_core++;

        if (index >= worker->pool->count) {
            return;
        }
        if ((run->next_instance < run->work->launch.samples ||
             (run->cores[index] && run->cores[index]->busy)) &&
            run_core(worker, run, index, false) != QNPU_DONE) {
            return;
        }
    }
}

static const uint8_t *find_image(struct qnpu_worker *worker,
                                 const struct qnpu_launch *launch)
{
    uint8_t *image = qnpu_mmu_span(&worker->mmu, launch->image_addr,
                                   launch->image_size, false);

    if (image) {
        return image;
    }
    image = worker->bounce + IMAGE_BOUNCE;
    worker->work += launch->image_size / 16;
    return qnpu_mmu_read(&worker->mmu, launch->image_addr, image,
                         launch->image_size)
               ? image
               : NULL;
}

/*
 * Collects the lowest address that the cores stored to. Returns whether any
 * core is still busy.
 */
static bool collect(struct qnpu_work *work, struct qnpu_core **cores,
                    unsigned count)
{
    bool busy = false;

    for (unsigned i = 0; i < count; i++) {
        struct qnpu_core *core = cores[i];

        if (!core) {
            continue;
        }
        if (core->result_size &&
            (!work->result_size || core->result < work->result)) {
            work->result = core->result;
            work->result_size = core->result_size;
        }
        core->result_size = 0;
        busy |= core->busy;
    }
    return busy;
}

enum qnpu_progress qnpu_launch_resume(struct qnpu_worker *worker,
                                      struct qnpu_stream *stream,
                                      struct qnpu_work *work)
{
    const struct qnpu_launch *launch = (const void *)work->body;
    struct qnpu_tpc_state *state = qnpu_stream_tpc(stream);
    struct qnpu_pool *pool = worker->pool;
    struct run run = { .work = work, .next_instance = work->next };
    bool go_on = true, timing_only = qnpu_timing_only(worker->config);

    if (!work->launch.begun) {
        work->launch.begun = true;
        if (timing_only && qnpu_sample_recall(worker, stream, work)) {
            return QNPU_DONE;
        }
        state->tally = (struct qnpu_tally){ 0 };
    }
    if (!state->cores) {
        state->cores = calloc(pool->count, sizeof(*state->cores));
        if (!state->cores) {
            qnpu_mmu_trap(&worker->mmu, QNPU_ERROR_INTERNAL, 0, 0);
            return QNPU_FAILED;
        }
    }
    run.cores = state->cores;
    run.image = find_image(worker, launch);
    if (!run.image) {
        return QNPU_FAILED;
    }

    /* A kernel's run time is unknown until it runs, so start on one thread. */
    if (!work->share) {
        if (!qnpu_pool_run(pool, false, run_first_core, &run)) {
            return QNPU_FAILED;
        }
        go_on = work->share && !*worker->slice_over;
    }
    if (go_on && !qnpu_pool_run(pool, true, run_any_cores, &run)) {
        return QNPU_FAILED;
    }

    unsigned cores = work->share ? pool->count : 1;

    work->next = qnpu_min(run.next_instance, work->launch.samples);
    if (collect(work, run.cores, cores) || work->next < work->launch.samples) {
        return QNPU_PREEMPTED;
    }
    for (unsigned i = 0; i < cores; i++) {
        if (run.cores[i]) {
            qnpu_tally_take(&state->tally, &run.cores[i]->tally,
                            launch->tensor_count);
        }
    }
    if (timing_only) {
        qnpu_sample_finish(worker, stream, work);
    }
    return QNPU_DONE;
}
