/* SPDX-License-Identifier: MIT */
/* Turns a linked ELF program into a kernel file. */
#include "cc.h"

#include <elfutils/libdw.h>
#include <gelf.h>
#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

#include "qnpu/tpc.h"
#include "tpc/kernel_file.h"

struct packer {
    Elf *elf;
    struct tpc_file_header header;
    /* Each of these three buffers is large enough for any kernel file. */
    char *image, *strings;
    struct tpc_file_line *lines;
};

static bool links_printf(Elf *elf, Elf_Scn *symbols, const GElf_Shdr *section)
{
    Elf_Data *data = elf_getdata(symbols, NULL);
    GElf_Sym symbol;

    for (int i = 0; data && gelf_getsym(data, i, &symbol); i++) {
        const char *name = elf_strptr(elf, section->sh_link, symbol.st_name);

        if (name && strcmp(name, "printf") == 0) {
            return true;
        }
    }
    return false;
}

static bool read_image(struct packer *packer)
{
    struct tpc_file_header *header = &packer->header;
    GElf_Shdr section;

    for (Elf_Scn *scn = NULL; (scn = elf_nextscn(packer->elf, scn));) {
        Elf_Data *data =
            gelf_getshdr(scn, &section) ? elf_getdata(scn, NULL) : NULL;

        if (data && section.sh_type == SHT_SYMTAB &&
            links_printf(packer->elf, scn, &section)) {
            header->flags |= TPC_FILE_PRINTS;
        }
        if (!data || !data->d_buf || !(section.sh_flags & SHF_ALLOC)) {
            continue;
        }

        uint64_t start = section.sh_addr - QNPU_TPC_IMAGE_BASE;
        uint64_t end = (start + data->d_size + 3) / 4 * 4;

        if (start > QNPU_TPC_IMAGE_MAX || end > QNPU_TPC_IMAGE_MAX) {
            warning("code and constants take %ju bytes, more than the %d of a "
                    "kernel",
                    (uintmax_t)end, QNPU_TPC_IMAGE_MAX);
            return false;
        }
        memcpy(packer->image + start, data->d_buf, data->d_size);
        header->image_size =
            end > header->image_size ? end : header->image_size;
    }
    return true;
}

/* Room for source file names. A file that does not fit gets no line info. */
#define STRINGS_SIZE (1 << 20)

static bool find_string(struct packer *packer, const char *string,
                        uint32_t *offset)
{
    uint32_t *size = &packer->header.strings_size;

    for (*offset = 0; *offset < *size;
         *offset += strlen(packer->strings + *offset) + 1) {
        if (strcmp(packer->strings + *offset, string) == 0) {
            return true;
        }
    }
    if (strlen(string) >= STRINGS_SIZE - *size) {
        *offset = 0;
        return false;
    }
    *size = stpcpy(packer->strings + *size, string) + 1 - packer->strings;
    return true;
}

static struct tpc_file_line line_of(struct packer *packer, Dwarf *dwarf,
                                    uint32_t pc)
{
    struct tpc_file_line result = { .pc = pc };
    Dwarf_CU *unit = NULL;
    Dwarf_Die die;

    while (dwarf_get_units(dwarf, unit, &unit, NULL, NULL, &die, NULL) == 0) {
        Dwarf_Line *line =
            dwarf_haspc(&die, pc) > 0 ? dwarf_getsrc_die(&die, pc) : NULL;
        const char *file = line ? dwarf_linesrc(line, NULL, NULL) : NULL;
        int number;

        if (file && dwarf_lineno(line, &number) == 0 &&
            find_string(packer, file + (strncmp(file, "./", 2) ? 0 : 2),
                        &result.file)) {
            result.line = number;
        }
    }
    return result;
}

static void read_lines(struct packer *packer)
{
    Dwarf *dwarf = dwarf_begin_elf(packer->elf, DWARF_C_READ, NULL);
    struct tpc_file_line last = { 0 };

    for (uint32_t offset = 0; dwarf && offset < packer->header.image_size;
         offset += 4) {
        struct tpc_file_line line =
            line_of(packer, dwarf, QNPU_TPC_IMAGE_BASE + offset);

        if (line.line != last.line || line.file != last.file) {
            last = packer->lines[packer->header.line_count++] = line;
        }
    }
    dwarf_end(dwarf);
}

static bool pack(struct packer *packer, const char *name, FILE *out)
{
    struct tpc_file_header *header = &packer->header;
    const size_t unchecked = offsetof(struct tpc_file_header, version);
    GElf_Ehdr program;

    if (!gelf_getehdr(packer->elf, &program)) {
        warning("clang made no ELF program: %s", elf_errmsg(-1));
        return false;
    }
    if (!read_image(packer)) {
        return false;
    }
    memcpy(header->magic, TPC_FILE_MAGIC, sizeof(header->magic));
    header->version = TPC_FILE_VERSION;
    header->entry = program.e_entry - QNPU_TPC_IMAGE_BASE;
    find_string(packer, name, &(uint32_t){ 0 });
    read_lines(packer);

    char *end = mempcpy(packer->image + header->image_size, packer->lines,
                        header->line_count * sizeof(*packer->lines));

    end = mempcpy(end, packer->strings, header->strings_size);
    memcpy(packer->image, header, sizeof(*header));
    header->checksum =
        XXH64(packer->image + unchecked, end - packer->image - unchecked, 0);
    memcpy(packer->image, header, sizeof(*header));
    fwrite(packer->image, 1, end - packer->image, out);
    return true;
}

bool pack_kernel(int elf_fd, const char *name, FILE *out)
{
    elf_version(EV_CURRENT);

    struct packer packer = {
        .elf = elf_begin(elf_fd, ELF_C_READ, NULL),
        .image = calloc(1, TPC_FILE_MAX_SIZE),
        .strings = calloc(1, STRINGS_SIZE),
        .lines = calloc(QNPU_TPC_IMAGE_MAX / 4, sizeof(struct tpc_file_line)),
    };
    bool packed = false;

    if (packer.image && packer.strings && packer.lines) {
        packed = pack(&packer, name, out);
    } else {
        warning("out of memory");
    }
    elf_end(packer.elf);
    free(packer.image);
    free(packer.strings);
    free(packer.lines);
    return packed;
}
