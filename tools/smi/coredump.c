/* SPDX-License-Identifier: MIT */
/* accel-smi coredump: reading the file. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "dump.h"
#include "smi.h"

/* A file in sysfs does not tell its size, so this reads to the end. */
static json_t *load(FILE *file, const char *path)
{
    char *data = allocated(malloc(DUMP_MAX_SIZE + 1));
    size_t size = fread(data, 1, DUMP_MAX_SIZE + 1, file);
    struct dump_problem problem;
    json_t *dump;

    if (ferror(file)) {
        fail("cannot read %s: %s", path, strerror(errno));
    }
    if (size > DUMP_MAX_SIZE) {
        fail("%s: not a qnpu dump: it is over %d MiB", path,
             DUMP_MAX_SIZE >> 20);
    }
    dump = dump_decode(data, size, &problem);
    if (!dump) {
        fail("%s: %s", path, problem.text);
    }
    free(data);
    return dump;
}

static int coredump(const struct options *options)
{
    const char *path = options->operand;
    FILE *file = strcmp(path, "-") == 0 ? stdin : fopen(path, "rbe");
    json_t *dump;

    if (!file) {
        fail("cannot open %s: %s", path, strerror(errno));
    }
    dump = load(file, path);
    fclose(file);
    if (options->json) {
        print_json(stdout, dump);
    } else {
        dump_print(stdout, dump);
    }
    json_decref(dump);
    return EXIT_SUCCESS;
}

const struct command coredump_command = {
    .cli.name = "coredump",
    .cli.usage = "FILE [--json]",
    .cli.summary = "decode a core dump that the driver took",
    .cli.about = "Decode a dump that the driver took after a hang or a failure "
                 "of the chip.\n"
                 "The kernel keeps it for five minutes. FILE may be - for "
                 "standard input.",
    .cli.example =
        "accel-smi coredump /sys/class/accel/accel0/device/devcoredump/data",
    .cli.options = CLI_LIST("json"),
    .cli.operands = true,
    .run = coredump,
};
