/* SPDX-License-Identifier: MIT */
/* A recipe as text: its tables, its packets field by field, and its kernels. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "accel/inspect.h"
#include "qnpu/tpc.h"

#include "compiler/text/text.h"
#include "compiler/text/tpc_code.h"
#include "runtime/failure.h"
#include "runtime/kernel.h"
#include "runtime/recipe_image.h"

#define WORD_BYTES sizeof(uint64_t)

enum field_kind {
    NUMBERS, /* 64 bits each, which patches can change */
    U32,
    F32,
    DTYPE,
    ALU_OP,
    NEW_LINE,
};

struct field {
    const char *name;
    enum field_kind kind;
    size_t offset, size;
};

#define FIELD(type, name, kind, member)                   \
    {                                                     \
        name, kind, offsetof(struct qnpu_##type, member), \
            sizeof(((struct qnpu_##type *)NULL)->member)  \
    }
#define PLAIN(type, kind, member) FIELD(type, #member, kind, member)
#define LINE(name)           \
    {                        \
        name, NEW_LINE, 0, 0 \
    }
/* NOLINTBEGIN(bugprone-macro-parentheses) */
#define PLACE(type, member)                    \
    FIELD(type, "addr", NUMBERS, member.addr), \
        FIELD(type, "stride", NUMBERS, member.stride)
#define OPERAND(type, member)                                 \
    LINE(#member), FIELD(type, "dtype", DTYPE, member.dtype), \
        PLACE(type, member.view)
#define MATRIX(member) OPERAND(gemm, member)
/* NOLINTEND(bugprone-macro-parentheses) */
#define FIELDS(...) ((const struct field[]){ __VA_ARGS__, { NULL, 0, 0, 0 } })

#define SYNC_FIELDS \
    FIELDS(PLAIN(sync, NUMBERS, object), PLAIN(sync, NUMBERS, value))
#define GEMM_FIELDS                                                            \
    PLAIN(gemm, NUMBERS, m), PLAIN(gemm, NUMBERS, n), PLAIN(gemm, NUMBERS, k), \
        PLAIN(gemm, NUMBERS, batch), PLAIN(gemm, F32, alpha),                  \
        PLAIN(gemm, U32, flags), MATRIX(a), MATRIX(b), MATRIX(c),              \
        MATRIX(bias), MATRIX(addend)
#define CONV_AXIS(name, i)                                    \
    LINE(name), FIELD(conv, "input", NUMBERS, axis[i].input), \
        FIELD(conv, "output", NUMBERS, axis[i].output),       \
        FIELD(conv, "window", NUMBERS, axis[i].window),       \
        FIELD(conv, "stride", NUMBERS, axis[i].stride),       \
        FIELD(conv, "dilation", NUMBERS, axis[i].dilation),   \
        FIELD(conv, "pad", NUMBERS, axis[i].pad)
#define INDEXED_FIELDS                                                         \
    FIELDS(PLAIN(indexed, DTYPE, index_dtype), PLAIN(indexed, NUMBERS, count), \
           PLAIN(indexed, NUMBERS, row_bytes),                                 \
           PLAIN(indexed, NUMBERS, table_rows), LINE("index"),                 \
           PLACE(indexed, index), LINE("table"), PLACE(indexed, table),        \
           LINE("rows"), PLACE(indexed, rows))

/*
 * A packet that is not listed here, or has another size, is shown as raw words.
 */
static const struct format {
    enum qnpu_opcode opcode;
    const char *name;
    size_t size;
    const struct field *fields;
} formats[] = {
    { QNPU_OP_WAIT, "wait", sizeof(struct qnpu_sync), SYNC_FIELDS },
    { QNPU_OP_SIGNAL, "signal", sizeof(struct qnpu_sync), SYNC_FIELDS },
    { QNPU_OP_LOOP, "loop", sizeof(struct qnpu_loop),
      FIELDS(PLAIN(loop, NUMBERS, count), PLAIN(loop, U32, reg),
             PLAIN(loop, U32, length)) },
    { QNPU_OP_END_LOOP, "end_loop", 0, NULL },
    { QNPU_OP_ALU, "alu", sizeof(struct qnpu_alu),
      FIELDS(PLAIN(alu, U32, reg), PLAIN(alu, ALU_OP, op),
             PLAIN(alu, NUMBERS, a), PLAIN(alu, NUMBERS, b)) },
    { QNPU_OP_LOAD, "load", sizeof(struct qnpu_load),
      FIELDS(PLAIN(load, U32, reg), PLAIN(load, DTYPE, dtype),
             PLAIN(load, NUMBERS, addr)) },
    { QNPU_OP_STORE, "store", sizeof(struct qnpu_store),
      FIELDS(PLAIN(store, NUMBERS, addr), PLAIN(store, NUMBERS, value)) },
    { QNPU_OP_TRACE, "trace", sizeof(struct qnpu_trace_packet),
      FIELDS(PLAIN(trace_packet, NUMBERS, addr),
             PLAIN(trace_packet, NUMBERS, count)) },
    { QNPU_OP_JUMP, "jump", sizeof(struct qnpu_jump),
      FIELDS(PLAIN(jump, NUMBERS, distance), PLAIN(jump, U32, conditional),
             PLAIN(jump, NUMBERS, value)) },
    { QNPU_OP_CHECK, "check", sizeof(struct qnpu_check),
      FIELDS(PLAIN(check, U32, reg), PLAIN(check, NUMBERS, value),
             PLAIN(check, NUMBERS, low), PLAIN(check, NUMBERS, high)) },
    { QNPU_OP_COPY, "copy", sizeof(struct qnpu_copy),
      FIELDS(PLAIN(copy, U32, element_size), PLAIN(copy, NUMBERS, size),
             LINE("dst"), PLACE(copy, dst), LINE("src"), PLACE(copy, src)) },
    { QNPU_OP_FILL, "fill", sizeof(struct qnpu_fill),
      FIELDS(PLAIN(fill, U32, element_size), PLAIN(fill, NUMBERS, size),
             PLAIN(fill, NUMBERS, pattern), LINE("dst"), PLACE(fill, dst)) },
    { QNPU_OP_GATHER, "gather", sizeof(struct qnpu_indexed), INDEXED_FIELDS },
    { QNPU_OP_SCATTER, "scatter", sizeof(struct qnpu_indexed), INDEXED_FIELDS },
    { QNPU_OP_GEMM, "gemm", sizeof(struct qnpu_gemm), FIELDS(GEMM_FIELDS) },
    { QNPU_OP_QUANTIZED_GEMM, "quantized_gemm",
      sizeof(struct qnpu_quantized_gemm),
      FIELDS(GEMM_FIELDS, OPERAND(quantized_gemm, scales),
             PLAIN(quantized_gemm, U32, format),
             PLAIN(quantized_gemm, NUMBERS, block)) },
    { QNPU_OP_CONV, "conv", sizeof(struct qnpu_conv),
      FIELDS(
          PLAIN(conv, NUMBERS, images), PLAIN(conv, NUMBERS, groups),
          PLAIN(conv, NUMBERS, in_channels), PLAIN(conv, NUMBERS, out_channels),
          PLAIN(conv, F32, alpha), PLAIN(conv, U32, flags), CONV_AXIS("x", 0),
          CONV_AXIS("y", 1), OPERAND(conv, input), OPERAND(conv, weights),
          OPERAND(conv, output), OPERAND(conv, bias), OPERAND(conv, addend)) },
    { QNPU_OP_LAUNCH, "launch", sizeof(struct qnpu_launch),
      FIELDS(PLAIN(launch, NUMBERS, image_addr), PLAIN(launch, U32, image_size),
             PLAIN(launch, U32, entry), PLAIN(launch, U32, flags),
             PLAIN(launch, NUMBERS, grid), PLAIN(launch, NUMBERS, args)) },
    { QNPU_OP_EXCHANGE, "exchange", 0, NULL },
};

static const struct field *const tensor_fields =
    FIELDS(LINE("tensor"), PLAIN(tensor, DTYPE, dtype), PLAIN(tensor, U32, pad),
           PLAIN(tensor, NUMBERS, size), PLACE(tensor, view));

static const struct field *const transfer_fields =
    FIELDS(LINE("transfer"), PLAIN(transfer, NUMBERS, connection),
           PLAIN(transfer, NUMBERS, tag), PLAIN(transfer, NUMBERS, send),
           PLAIN(transfer, NUMBERS, receive));

struct lister {
    FILE *out;
    const struct recipe_image *image;
    struct recipe_packet packet;
    /* For each aligned unit of the constants: the size of the kernel there. */
    uint32_t *kernels;
};

static void write_name(const struct lister *l, uint64_t offset)
{
    write_string(l->out, l->image->strings.items + offset);
}

static void write_dim(const struct lister *l, accel_dim dim)
{
    if (dim_is_number(dim)) {
        fprintf(l->out, "%" PRId64, dim);
    } else {
        fprintf(l->out, "size%zu", dim_index(dim));
    }
}

static void write_expr(const struct lister *l, const struct expr *expr)
{
    if (expr->kind == EXPR_SYMBOL) {
        write_name(l, l->image->symbols.items[expr->factor].name);
        return;
    }
    if (expr->kind == EXPR_SUM) {
        fprintf(l->out, "%" PRId64 "*", expr->factor);
    } else if (expr->kind != EXPR_PRODUCT) {
        fprintf(l->out, "%s(", expr_function_name(expr->kind));
    }
    if (expr->kind != EXPR_ROUND) {
        write_dim(l, expr->a);
        if (expr->kind != EXPR_SUM || expr->b != 0) {
            fputs(expr->kind == EXPR_SUM       ? " + "
                  : expr->kind == EXPR_PRODUCT ? "*"
                                               : ", ",
                  l->out);
            write_dim(l, expr->b);
        }
    }
    fputs(expr_function_name(expr->kind) ? ")" : "", l->out);
}

static void list_tensor(const struct lister *l, size_t index)
{
    const struct recipe_tensor *tensor = &l->image->tensors.items[index];

    fprintf(l->out, "tensor%zu = ", index);
    write_name(l, tensor->name);
    fprintf(l->out, " %s[", accel_dtype_name(tensor->dtype));
    for (unsigned axis = 0; axis < tensor->rank; axis++) {
        fputs(axis ? ", " : "", l->out);
        write_dim(l, tensor->shape[axis]);
    }
    fprintf(l->out, "] %s\n",
            tensor->dumped    ? "dumped"
            : tensor->written ? "written"
                              : "read");
}

static void list_tables(const struct lister *l)
{
    const struct recipe_image *image = l->image;

    for (size_t i = 0; i < image->figures.count; i++) {
        fputs("needs ", l->out);
        write_name(l, image->figures.items[i].name);
        fprintf(l->out, " %" PRIu64 "\n", image->figures.items[i].value);
    }
    for (size_t i = 0; i < image->symbols.count; i++) {
        fputs("symbol ", l->out);
        write_name(l, image->symbols.items[i].name);
        fprintf(l->out, " %" PRId64 "..%" PRId64 "\n",
                image->symbols.items[i].min, image->symbols.items[i].max);
    }
    for (size_t i = 0; i < image->exprs.count; i++) {
        fprintf(l->out, "size%zu = ", i);
        write_expr(l, &image->exprs.items[i]);
        fputc('\n', l->out);
    }
    for (size_t i = 0; i < image->guards.count; i++) {
        fputs("guard ", l->out);
        write_dim(l, image->guards.items[i].low);
        fputs(" <= ", l->out);
        write_dim(l, image->guards.items[i].high);
        fputc(' ', l->out);
        write_name(l, image->guards.items[i].message);
        fputc('\n', l->out);
    }
    for (size_t i = 0; i < image->tensors.count; i++) {
        list_tensor(l, i);
    }
    for (size_t i = 0; i < image->slots.count; i++) {
        fprintf(l->out, "slot%zu = ", i);
        write_dim(l, image->slots.items[i]);
        fputs(" bytes\n", l->out);
    }
    fprintf(l->out, "constants = %zu bytes\n", image->constants.count);
}

static void write_source(const struct lister *l, struct qnpu_patch patch)
{
    size_t slots = recipe_slot_param(l->image, 0);
    size_t exprs = recipe_expr_param(l->image, 0);

    if (patch.source == QNPU_SOURCE_REGISTER) {
        fprintf(l->out, "r%u", patch.index);
    } else if (patch.index >= exprs) {
        fprintf(l->out, "size%zu", patch.index - exprs);
    } else if (patch.index >= slots) {
        fprintf(l->out, "slot%zu", patch.index - slots);
    } else if (patch.index == RECIPE_PARAM_CONSTANTS) {
        fputs("constants", l->out);
    } else if (patch.index == RECIPE_PARAM_LOG) {
        fputs("log", l->out);
    } else {
        fprintf(l->out, "tensor%zu", patch.index - recipe_tensor_param(0));
    }
}

static bool is_blank(const struct lister *l, size_t word)
{
    for (unsigned i = 0; i < l->packet.header.patch_count; i++) {
        if (recipe_packet_patch(&l->packet, i).word == word) {
            return false;
        }
    }
    return l->packet.body[word] == 0;
}

/* Prints the word as the chip computes it: its patches plus its own value. */
static void write_word(const struct lister *l, size_t word)
{
    int64_t value = (int64_t)l->packet.body[word];
    bool first = true;

    for (unsigned i = 0; i < l->packet.header.patch_count; i++) {
        struct qnpu_patch patch = recipe_packet_patch(&l->packet, i);
        int64_t scale = (int64_t)patch.scale;

        if (patch.word == word) {
            fputs(first || scale < 0 ? "" : "+", l->out);
            if (scale != 1) {
                fprintf(l->out, "%" PRId64 "*", scale);
            }
            write_source(l, patch);
            first = false;
        }
    }
    if (first || value != 0) {
        fprintf(l->out, "%s%" PRId64, first || value < 0 ? "" : "+", value);
    }
}

/* Zeros at the end are left out. */
static void write_words(const struct lister *l, size_t first, size_t count)
{
    while (count > 0 && is_blank(l, first + count - 1)) {
        count--;
    }
    fputc('[', l->out);
    for (size_t i = 0; i < count; i++) {
        fputs(i ? ", " : "", l->out);
        write_word(l, first + i);
    }
    fputc(']', l->out);
}

static void write_field(const struct lister *l, const struct field *field,
                        size_t offset)
{
    static const char *const alu_ops[QNPU_ALU_END] = { "add",      "mul", "div",
                                                       "mod",      "min", "max",
                                                       "floor_div" };
    uint32_t value;

    memcpy(&value, (const char *)l->packet.body + offset, sizeof(value));
    fprintf(l->out, " %s=", field->name);
    if (field->kind == NUMBERS && field->size > WORD_BYTES) {
        write_words(l, offset / WORD_BYTES, field->size / WORD_BYTES);
    } else if (field->kind == NUMBERS) {
        write_word(l, offset / WORD_BYTES);
    } else if (field->kind == F32) {
        write_element(l->out, ACCEL_F32, (uint32_t)value);
    } else if (field->kind == DTYPE && accel_dtype_name(value)) {
        fputs(accel_dtype_name(value), l->out);
    } else if (field->kind == ALU_OP && value < QNPU_ALU_END) {
        fputs(alu_ops[value], l->out);
    } else {
        fprintf(l->out, "%" PRIu32, value);
    }
}

static void write_fields(const struct lister *l, const struct field *field,
                         size_t base)
{
    for (bool absent = false; field && field->name; field++) {
        if (field->kind == NEW_LINE) {
            absent = field[1].kind == DTYPE &&
                     is_blank(l, (base + field[1].offset) / WORD_BYTES);
        }
        if (absent) {
            continue;
        }
        if (field->kind == NEW_LINE) {
            fprintf(l->out, "\n            %s:", field->name);
        } else {
            write_field(l, field, base + field->offset);
        }
    }
}

static void note_kernel(const struct lister *l)
{
    size_t room = l->image->constants.count;
    struct qnpu_launch launch;

    memcpy(&launch, l->packet.body, sizeof(launch));
    if (launch.image_addr % RECIPE_ALIGNMENT == 0 && launch.image_addr < room &&
        launch.image_size <= room - launch.image_addr) {
        l->kernels[launch.image_addr / RECIPE_ALIGNMENT] = launch.image_size;
    }
}

static void list_packet(const struct lister *l)
{
    const struct qnpu_packet *header = &l->packet.header;
    size_t size = header->body_words * WORD_BYTES;
    bool launch = header->opcode == QNPU_OP_LAUNCH;
    bool exchange = header->opcode == QNPU_OP_EXCHANGE;
    /* Those two end in an array. */
    size_t item =
        launch ? sizeof(struct qnpu_tensor) : sizeof(struct qnpu_transfer);

    for (size_t i = 0; i < sizeof(formats) / sizeof(*formats); i++) {
        const struct format *format = &formats[i];

        if (format->opcode != header->opcode || size < format->size ||
            (launch || exchange ? (size - format->size) % item
                                : size - format->size)) {
            continue;
        }
        fputs(format->name, l->out);
        write_fields(l, format->fields, 0);
        for (size_t at = format->size; at < size; at += item) {
            write_fields(l, launch ? tensor_fields : transfer_fields, at);
        }
        if (launch) {
            note_kernel(l);
        }
        return;
    }
    fprintf(l->out, "packet opcode=%#x words=%u ", header->opcode,
            header->body_words);
    write_words(l, 0, header->body_words);
}

static void list_engine(struct lister *l, unsigned engine)
{
    uint64_t label = UINT64_MAX;

    for (size_t at = 0; at < l->image->packets[engine].count;
         at += l->packet.words) {
        l->packet = recipe_packet_at(l->image, engine, at);
        if (at == 0) {
            fprintf(l->out, "\nengine %s\n", engine_name(engine));
        }
        if (l->packet.header.label != label) {
            const char *name = l->image->strings.items + l->packet.header.label;

            label = l->packet.header.label;
            fputs("  # ", l->out);
            write_escaped(l->out, name, strlen(name), false);
            fputc('\n', l->out);
        }
        fprintf(l->out, "  %06zx  ", at * WORD_BYTES);
        list_packet(l);
        fputc('\n', l->out);
    }
}

static void list_kernels(const struct lister *l)
{
    for (size_t at = 0, end = 0; at < l->image->constants.count;
         at += RECIPE_ALIGNMENT) {
        uint32_t size = l->kernels[at / RECIPE_ALIGNMENT], word;

        if (size == 0 || at < end) {
            continue;
        }

        /* A user's kernel starts with the header of its file. */
        uint32_t first = kernel_has_magic(l->image->constants.items + at, size)
                             ? sizeof(struct tpc_file_header)
                             : 0;

        end = at + size;
        fprintf(l->out, "\nkernel constants+%zu\n", at);
        for (uint32_t i = first; i + sizeof(word) <= size; i += sizeof(word)) {
            memcpy(&word, l->image->constants.items + at + i, sizeof(word));
            fprintf(l->out, "  %05x  %08x  ", QNPU_TPC_IMAGE_BASE + i, word);
            write_tpc_instruction(l->out, word, QNPU_TPC_IMAGE_BASE + i);
            fputc('\n', l->out);
        }
    }
}

static enum accel_status list_image(FILE *out, const struct recipe_image *image)
{
    struct lister l = { .out = out, .image = image };

    l.kernels = calloc(image->constants.count / RECIPE_ALIGNMENT + 1,
                       sizeof(*l.kernels));
    if (!l.kernels) {
        return error_no_memory();
    }
    list_tables(&l);
    for (unsigned engine = 0; engine < QNPU_ENGINE_COUNT; engine++) {
        list_engine(&l, engine);
    }
    list_kernels(&l);
    free(l.kernels);
    return ACCEL_OK;
}

enum accel_status accel_recipe_to_text(const struct accel_recipe *recipe,
                                       char **text)
{
    struct writer writer;

    REQUIRE(text);
    *text = NULL;
    REQUIRE(recipe);
    TRY(writer_open(&writer));

    const struct recipe_image *image = recipe_image_of(recipe);
    enum accel_status status = list_image(writer.out, image);

    if (status == ACCEL_OK && image->init) {
        fprintf(writer.out,
                "\ninit: runs at load, and writes its tensors from "
                "constants+%" PRIu64 "\n",
                recipe_align(image->constants.count));
        status = list_image(writer.out, image->init);
    }
    return writer_close(&writer, status, text);
}
