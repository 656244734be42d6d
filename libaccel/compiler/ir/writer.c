/* SPDX-License-Identifier: MIT */
/* Writes strings and floats so that they can be read back exactly. */
#include "compiler/ir/writer.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "compiler/ir/op.h"

enum accel_status writer_open(struct writer *writer)
{
    *writer = (struct writer){ .locale = newlocale(LC_ALL_MASK, "C", NULL) };
    if (!writer->locale) {
        return error_no_memory();
    }
    writer->out = open_memstream(&writer->text, &writer->size);
    if (!writer->out) {
        freelocale(writer->locale);
        return error_no_memory();
    }
    writer->old_locale = uselocale(writer->locale);
    return ACCEL_OK;
}

enum accel_status writer_close(struct writer *writer, enum accel_status status,
                               char **text)
{
    bool failed = ferror(writer->out);

    uselocale(writer->old_locale);
    freelocale(writer->locale);
    if ((fclose(writer->out) || failed || !writer->text) &&
        status == ACCEL_OK) {
        status = error_no_memory();
    }
    if (status != ACCEL_OK) {
        free(writer->text);
        writer->text = NULL;
    }
    *text = writer->text;
    return status;
}

/*
 * The length of the UTF-8 character at @s, or 0 if it is invalid or a control
 * character.
 */
static size_t printable_length(const unsigned char *s, size_t size)
{
    static const uint32_t least[] = { 0, 0x20, 0xa0, 0x800, 0x10000 };
    size_t length = *s < 0x7f   ? 1
                    : *s < 0xc0 ? 0
                    : *s < 0xe0 ? 2
                    : *s < 0xf0 ? 3
                                : 4;
    uint32_t code = length > 1 ? *s & (0xffU >> length) : *s;

    if (length > size) {
        return 0;
    }
    for (size_t i = 1; i < length; i++) {
        if ((s[i] & 0xc0) != 0x80) {
            return 0;
        }
        code = code << 6 | (s[i] & 0x3f);
    }
    if (code < least[length] || code > 0x10ffff || (code | 1) == 0xffff ||
        (code >= 0xd800 && code <= 0xdfff)) {
        return 0;
    }
    return length;
}

void write_escaped(FILE *out, const char *bytes, size_t size, bool quoted)
{
    fputs(quoted ? "\"" : "", out);
    for (size_t at = 0, length; at < size; at += length ? length : 1) {
        length = printable_length((const unsigned char *)bytes + at, size - at);
        if (length == 0) {
            fprintf(out, "\\x%02x", (unsigned char)bytes[at]);
            continue;
        }
        if (quoted && (bytes[at] == '"' || bytes[at] == '\\')) {
            putc_unlocked('\\', out);
        }
        fwrite_unlocked(bytes + at, 1, length, out);
    }
    fputs(quoted ? "\"" : "", out);
}

void write_string(FILE *out, const char *string)
{
    write_escaped(out, string, strlen(string), true);
}

/* With the fewest digits that read back as the same number. */
static void write_float(FILE *out, double value, bool wide)
{
    char text[32];

    for (int digits = wide ? 15 : 6; digits <= 17; digits++) {
        snprintf(text, sizeof(text), "%.*g", digits, value);
        if ((wide ? strtod(text, NULL) : strtof(text, NULL)) == value) {
            break;
        }
    }
    fputs(text, out);
}

void write_element(FILE *out, enum accel_dtype dtype, uint64_t bits)
{
    int size = (int)accel_dtype_size(dtype), spare = 64 - 8 * size;
    double value = dtype == ACCEL_F64   ? double_from_bits(bits)
                   : dtype == ACCEL_F32 ? float_from_bits(bits)
                                        : NAN;

    if (!isnan(value)) {
        write_float(out, value, dtype == ACCEL_F64);
    } else if (dtype_is_float(dtype)) {
        fprintf(out, "0x%0*" PRIx64, 2 * size, bits);
    } else if (dtype_kind(dtype) == QNPU_KIND_SIGNED) {
        fprintf(out, "%" PRId64, (int64_t)(bits << spare) >> spare);
    } else {
        fprintf(out, "%" PRIu64, bits);
    }
}

void write_node_name(FILE *out, const struct accel_value *node)
{
    const char *name = node->op->flags & OP_NAMED ? node->data : node->scope;

    if (node->label) {
        fprintf(out, "%%%s ", node->label);
    }
    fputs(node->op->name, out);
    if (name) {
        fputc(' ', out);
        write_string(out, name);
    }
}
