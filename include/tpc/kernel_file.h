/* SPDX-License-Identifier: MIT */
/*
 * The file that accel-cc writes: a header, the kernel's code and constants, a
 * table of source lines, and strings. It is little-endian. The kernel is linked
 * to follow its header, so the start of the file serves as a launch's image.
 */
#ifndef TPC_KERNEL_FILE_H
#define TPC_KERNEL_FILE_H

#include <stdint.h>

#define TPC_FILE_MAGIC "\x89qnputpc"
#define TPC_FILE_VERSION 1
#define TPC_FILE_MAX_SIZE (16 << 20)

enum tpc_file_flags {
    /*
     * The kernel prints. The launch's last tensor is then the log, its argument
     * TPC_LOG_ARG is 1, and its instances run in order.
     */
    TPC_FILE_PRINTS = 1 << 0,
};

struct tpc_file_header {
    char magic[8];
    /* XXH64, with a seed of 0, of all that follows this field. */
    uint64_t checksum;
    uint32_t version;
    uint32_t flags;
    /* The size of the header, the code and the constants; a multiple of 4. */
    uint32_t image_size;
    uint32_t entry;
    uint32_t line_count;
    /* Each string ends with NUL. The first is the kernel's name. */
    uint32_t strings_size;
    uint32_t reserved[6];
};

/*
 * Entries are sorted by @pc, and each covers the code up to the next entry.
 * Line 0 means that there is no source line.
 */
struct tpc_file_line {
    uint32_t pc;
    /* An offset into the strings. */
    uint32_t file;
    uint32_t line;
};

/*
 * The log is a vector of bytes. Its first TPC_LOG_HEADER bytes count the bytes
 * printed so far, and the rest hold as much of the text as fits.
 */
#define TPC_LOG_ARG 15
#define TPC_LOG_HEADER 8

#endif
