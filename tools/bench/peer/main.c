/* SPDX-License-Identifier: MIT */
/* bench-peer: the table of its commands. */
#include "peer.h"

int main(int argc, char **argv)
{
    static const CliCommand *const commands[] = {
        &gemm_command.cli, &conv_command.cli, &read_command.cli,
        &copy_command.cli, &wake_command.cli, NULL,
    };
    static const CliCommand program = {
        .usage = "COMMAND [OPTION]...",
        .about = "Measure the host, to compare with accel-bench.",
        .example = "bench-peer gemm --dtype bf16 --shape 2048x2048x2048",
        .subcommands = commands,
    };

    return bench_main(&program, argc, argv);
}
