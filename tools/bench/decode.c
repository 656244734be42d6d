/* SPDX-License-Identifier: MIT */
/* accel-bench decode: how fast thin GEMMs read weights that no cache holds. */
#include "bench.h"

static void run(const Options *options)
{
    Shape s = options->shape;
    uint64_t each = s.n * s.k * accel_dtype_size(options->dtype);
    Product product = { options->dtype, s, options->layout,
                        (options->size + each - 1) / each };
    uint64_t bytes = each * product.count;

    if ((double)product.count * (double)s.m * (double)s.n > 0x1p48) {
        fail("the results of this many products would not fit in any device");
    }

    Session session = session_open(options, STREAM_USER);
    Timing timing = time_product(&session, &product, options->rounds);
    json_t *facts = product_facts(&product);

    json_object_set_new(facts, "bytes", json_integer((json_int_t)bytes));
    session_close(&session, facts);
    report(options, "decode", facts, timing, UNIT_GB_S, (double)bytes);
}

const Command decode_command = {
    BENCH_COMMAND("decode", "how fast a run of thin GEMMs reads its weights"),
    .cli.example = "accel-bench decode --dtype f32 --layout kn --size 1G",
    .cli.options = CLI_LIST("dtype=bf16", "shape=1x3072x768", "layout=nk",
                            "size=512M", "device=0", "rounds=7", "json"),
    .run = run,
};
