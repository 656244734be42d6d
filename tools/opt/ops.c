/* SPDX-License-Identifier: MIT */
/* Prints the op table as Markdown. docs/ops.md ends with it. */
#include "opt.h"

#include <string.h>

static void print_cell(const char *text)
{
    for (; *text; text++) {
        if (strchr("|*<\\", *text)) {
            putchar('\\');
        }
        putchar(*text);
    }
}

static void print_attr(const struct accel_attr_info *attr)
{
    static const char *const kinds[] = {
        [ACCEL_ATTR_INTEGER] = "integer", [ACCEL_ATTR_BOOL] = "bool",
        [ACCEL_ATTR_TYPE] = "type",       [ACCEL_ATTR_REAL] = "real",
        [ACCEL_ATTR_ELEMENT] = "number",  [ACCEL_ATTR_LIST] = "list",
        [ACCEL_ATTR_WORD] = "text",       [ACCEL_ATTR_REGION] = "region",
        [ACCEL_ATTR_REGIONS] = "regions",
    };
    bool is_choice = attr->kind == ACCEL_ATTR_WORD && attr->choices;

    printf("`%s`: %s", attr->name, is_choice ? "" : kinds[attr->kind]);
    for (size_t i = 0; is_choice && attr->choices[i]; i++) {
        printf("%s%s", i ? "/" : "", attr->choices[i]);
    }
    if (!attr->optional) {
        return;
    }
    if (attr->choices) {
        printf(" = %s", attr->choices[(size_t)attr->preset]);
    } else if (attr->kind == ACCEL_ATTR_INTEGER ||
               attr->kind == ACCEL_ATTR_REAL) {
        printf(" = %g", attr->preset);
    } else {
        fputs(", optional", stdout);
    }
}

void print_ops(void)
{
    struct accel_op_info op = { sizeof(op) };
    struct accel_attr_info attr = { sizeof(attr) };

    puts("| Op | Attributes | Result |\n|---|---|---|");
    for (size_t i = 0; accel_op_get(i, &op) == ACCEL_OK; i++) {
        printf("| `%s(%s)`%s | ", op.name, op.operands,
               op.composite ? "" : " †");
        for (size_t j = 0; accel_op_get_attr(i, j, &attr) == ACCEL_OK; j++) {
            fputs(j ? "; " : "", stdout);
            print_attr(&attr);
        }
        fputs(" | ", stdout);
        print_cell(op.summary);
        puts(" |");
    }
}
