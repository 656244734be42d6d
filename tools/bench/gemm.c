/* SPDX-License-Identifier: MIT */
/* accel-bench gemm: the rate of one matrix multiplication. */
#include <stdlib.h>

#include "../common/simulate.h"
#include "bench.h"

static Session open_chip(const Options *options)
{
    if (wants_simulation(options) &&
        !simulate(options->profile, getenv("ACCEL_SIM"),
                  options->timing_only)) {
        fail("out of memory");
    }
    /*
     * A large shape may take longer than the driver's budget for a job
     * submitted by ioctl.
     */
    return session_open(options, STREAM_USER);
}

static void run(const Options *options)
{
    Product product = { options->dtype, options->shape, options->layout, 1 };
    Session session = open_chip(options);
    double modelled = model_product(&session, &product);
    json_t *facts = product_facts(&product);
    Timing timing;

    json_object_set_new(facts, "modelled_us", json_real(modelled * 1e6));
    json_object_set_new(
        facts, "modelled_gops",
        json_real(product_operations(&product) / modelled / 1e9));
    if (options->timing_only) {
        json_object_del(facts, "checked");
        session_close(&session, facts);
        report_modelled(options, "gemm", facts);
        return;
    }
    timing = time_product(&session, &product, options->rounds);
    session_close(&session, facts);
    report(options, "gemm", facts, timing, UNIT_GOPS,
           product_operations(&product));
}

const Command gemm_command = {
    BENCH_COMMAND("gemm", "the rate of a matrix multiplication"),
    .cli.example = "accel-bench gemm --dtype bf16 --shape 2048x2048x2048",
    .cli.options =
        CLI_LIST("dtype=bf16", "shape=2048x2048x2048", "layout=kn", "profile",
                 "timing-only", "device=0", "rounds=7", "json"),
    .run = run,
};
