/* SPDX-License-Identifier: MIT */
/* accel-cc: builds a TPC kernel with stock clang and lld. */
#include "cc.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <spawn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "../common/cli.h"
#include "tpc/kernel_file.h"

#define OWN_ARGUMENTS 20

static const char help[] =
    "Usage: accel-cc [-o FILE] [CLANG OPTION]... SOURCE.c...\n"
    "Build a TPC kernel, for accel_kernel_load().\n"
    "\n"
    "  -o FILE     the kernel's file; by default the first source's name with\n"
    "              .tpc, in this folder\n"
    "  --elf FILE  also keep the ELF program, for llvm-objdump\n"
    "  --help, --version\n"
    "\n"
    "Other options, such as -D, -I, -O and -W, go to clang. ACCEL_CLANG names\n"
    "another clang.\n"
    "\n"
    "Example:\n"
    "  accel-cc -DTILE=1024 -o add.tpc add.c\n";

struct options {
    const char *output, *elf, *first_source;
    char **for_clang;
    int count;
};

static bool is_source(const char *argument)
{
    const char *dot = strrchr(argument, '.');

    return argument[0] != '-' && dot && strcmp(dot, ".c") == 0;
}

static const char *value_of(char ***argv)
{
    if (!(*argv)[1]) {
        misuse("%s needs a file", **argv);
    }
    return *++*argv;
}

/* The arguments for clang are moved to the front of @argv. */
static struct options parse_options(char **argv)
{
    struct options options = { .for_clang = argv };

    while (*++argv) {
        if (strcmp(*argv, "--help") == 0 || strcmp(*argv, "-h") == 0) {
            print_and_exit(help);
        } else if (strcmp(*argv, "--version") == 0) {
            print_and_exit("accel-cc " QNPU_VERSION "\n");
        } else if (strncmp(*argv, "-o", 2) == 0) {
            options.output = (*argv)[2] ? *argv + 2 : value_of(&argv);
        } else if (strcmp(*argv, "--elf") == 0) {
            options.elf = value_of(&argv);
        } else if (strlen(*argv) == 2 && **argv == '-' &&
                   strchr("cSE", (*argv)[1])) {
            misuse("%s does not apply: a kernel is built from all its "
                   "sources at once",
                   *argv);
        } else {
            if (!options.first_source && is_source(*argv)) {
                options.first_source = *argv;
            }
            options.for_clang[options.count++] = *argv;
        }
    }
    if (!options.first_source) {
        misuse("no source file ends in .c");
    }
    if ((options.output && is_source(options.output)) ||
        (options.elf && is_source(options.elf))) {
        misuse("an output file that ends in .c would replace a source");
    }
    return options;
}

static char *sdk_folder(void)
{
    char *self = realpath("/proc/self/exe", NULL);

    if (!self) {
        fail("cannot find this program's path: %m");
    }
    return xasprintf("%s/../lib/qnpu/tpc", dirname(self));
}

static bool run_clang(const struct options *options, const char *elf)
{
    const char *clang = getenv("ACCEL_CLANG"), *sdk = sdk_folder();
    const char *own[OWN_ARGUMENTS] = {
        clang && *clang ? clang : "clang",
        xasprintf("@%s/flags", sdk),
        xasprintf("-I%s/include", sdk),
        xasprintf("-isystem%s/include/tpc/libc", sdk),
        "-gline-tables-only",
        "-gdwarf-4",
        "-fdebug-compilation-dir=.",
        "-nostdlib",
        "-fuse-ld=lld",
        xasprintf("-Wl,--gc-sections,--defsym=tpc_header_size=%zu",
                  sizeof(struct tpc_file_header)),
        "-Xlinker",
        xasprintf("--script=%s/kernel.ld", sdk),
        xasprintf("%s/crt.o", sdk),
        "-o",
        elf,
    };
    const char **argv =
        allocated(calloc(OWN_ARGUMENTS + options->count, sizeof(*argv)));
    int count = 0, status;
    pid_t child;

    for (; own[count]; count++) {
        argv[count] = own[count];
    }
    memcpy(argv + count, options->for_clang, options->count * sizeof(*argv));
    errno = posix_spawnp(&child, argv[0], NULL, NULL, (char **)argv, environ);
    if (errno) {
        warning("a kernel needs the packages clang and lld; cannot run %s: %s",
                argv[0], strerror(errno));
        return false;
    }
    return waitpid(child, &status, 0) == child && status == 0;
}

/* Replaces the output file atomically. */
static bool write_kernel(const char *elf, const char *name, const char *output)
{
    const char *partial = xasprintf("%s.%d.part", output, (int)getpid());
    int elf_fd = open(elf, O_RDONLY);
    FILE *out = elf_fd < 0 ? NULL : fopen(partial, "wb");

    if (!out) {
        warning("cannot open %s: %s", elf_fd < 0 ? elf : output,
                strerror(errno));
        return false;
    }

    bool packed = pack_kernel(elf_fd, name, out);
    bool written = !ferror(out);

    written &= fclose(out) == 0;
    if (packed && written && rename(partial, output) == 0) {
        return true;
    }
    if (packed) {
        warning("cannot write %s: %s", output, strerror(errno));
    }
    unlink(partial);
    return false;
}

int main(int argc, char **argv)
{
    struct options options = parse_options(argv);
    char *name = basename(xasprintf("%s", options.first_source));

    *strrchr(name, '.') = '\0';

    const char *output =
        options.output ? options.output : xasprintf("%s.tpc", name);
    const char *elf = options.elf
                          ? options.elf
                          : xasprintf("%s.%d.elf", output, (int)getpid());
    bool built = run_clang(&options, elf) && write_kernel(elf, name, output);

    if (!options.elf) {
        unlink(elf);
    }
    return built ? EXIT_SUCCESS : EXIT_FAILURE;
}
