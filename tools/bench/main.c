/* SPDX-License-Identifier: MIT */
/* accel-bench: the table of its commands. */
#include "bench.h"

int main(int argc, char **argv)
{
    static const CliCommand *const commands[] = {
        &gemm_command.cli,       &conv_command.cli,
        &decode_command.cli,     &copy_command.cli,
        &latency_command.cli,    &eager_command.cli,
        &collective_command.cli, &compile_command.cli,
        &serve_command.cli,      NULL,
    };
    static const CliCommand program = {
        .usage = "COMMAND [OPTION]...",
        .about =
            "Measure a qnpu device by the wall clock, and check its results.",
        .example = "accel-bench gemm --dtype bf16 --shape 2048x2048x2048",
        .subcommands = commands,
    };

    return bench_main(&program, argc, argv);
}
