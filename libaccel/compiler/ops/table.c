/* SPDX-License-Identifier: MIT */
/* Looks up and describes the ops of table.def. */
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "accel/ops.h"

#include "compiler/ir/op.h"
#include "util/sized_struct.h"

#define OP(name) extern const struct op op_##name;
#define FAMILY(name) extern const struct op name##_ops[];
#include "table.def"
#undef OP
#undef FAMILY

#define MAX_OPS 1024

/* Sorted by name. */
struct op_list {
    const struct op *ops[MAX_OPS];
    size_t count;
};

/* All ops, and those that accel_graph_apply() offers. */
static struct op_list all, offered;

static void add(const struct op *op)
{
    all.ops[all.count++] = op;
}

static void add_family(const struct op *ops)
{
    for (; ops->name; ops++) {
        add(ops);
    }
}

static int compare_ops(const void *a, const void *b)
{
    return strcmp((*(const struct op *const *)a)->name,
                  (*(const struct op *const *)b)->name);
}

static void make_lists(void)
{
#define OP(name) add(&op_##name);
#define FAMILY(name) add_family(name##_ops);
#include "table.def"
    for (unsigned i = 0; op_collective(i); i++) {
        add(op_collective(i));
    }
    qsort(all.ops, all.count, sizeof(const struct op *), compare_ops);
    for (size_t i = 0; i < all.count; i++) {
        if (all.ops[i]->summary) {
            offered.ops[offered.count++] = all.ops[i];
        }
    }
}

static void prepare(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;

    pthread_once(&once, make_lists);
}

struct key {
    const char *name;
    size_t length;
};

static int compare_key(const void *wanted, const void *entry)
{
    const struct key *key = wanted;
    const char *name = (*(const struct op *const *)entry)->name;
    int order = strncmp(key->name, name, key->length);

    return order ? order : -(name[key->length] != '\0');
}

const struct op *op_find(const char *name, size_t length)
{
    prepare();

    const struct op *const *found =
        bsearch(&(struct key){ name, length }, all.ops, all.count,
                sizeof(const struct op *), compare_key);

    return found ? *found : NULL;
}

const struct op_attr *op_param(const struct op *op, unsigned index)
{
    if (op->params) {
        return op->params[index].name ? &op->params[index] : NULL;
    }
    for (unsigned i = 0; i < NODE_ATTRS; i++) {
        if (op->attrs[i].name && index-- == 0) {
            return &op->attrs[i];
        }
    }
    return NULL;
}

int op_result_count(const struct op *op)
{
    return op->results ? op->results : !(op->flags & OP_EFFECT);
}

size_t accel_op_count(void)
{
    prepare();
    return offered.count;
}

static enum accel_status check_number(size_t op)
{
    if (op >= accel_op_count()) {
        return error_set(ACCEL_ERROR_INVALID,
                         "there is no op %zu: the library has %zu", op,
                         offered.count);
    }
    return ACCEL_OK;
}

static unsigned param_count(const struct op *op)
{
    unsigned count = 0;

    while (op_param(op, count)) {
        count++;
    }
    return count;
}

enum accel_status accel_op_get(size_t number, struct accel_op_info *info)
{
    REQUIRE(info);
    TRY(check_number(number));

    const struct op *op = offered.ops[number];
    const struct accel_op_info result = {
        .name = op->name,
        .operands = op->operands ? op->operands : "",
        .summary = op->summary,
        .min_operands = op->min_inputs,
        .max_operands = op->max_inputs,
        .results = op_result_count(op),
        .attr_count = param_count(op),
        .composite = !op->infer,
    };

    return sized_struct_write(info, &result, sizeof(result), "accel_op_info");
}

static enum accel_attr_kind public_kind(const struct op_attr *param)
{
    static const enum accel_attr_kind kinds[] = {
        [ATTR_NUMBER] = ACCEL_ATTR_INTEGER,  [ATTR_SIZE] = ACCEL_ATTR_INTEGER,
        [ATTR_AXIS] = ACCEL_ATTR_INTEGER,    [ATTR_SIZES] = ACCEL_ATTR_LIST,
        [ATTR_LIST] = ACCEL_ATTR_LIST,       [ATTR_F32] = ACCEL_ATTR_REAL,
        [ATTR_REAL] = ACCEL_ATTR_REAL,       [ATTR_LANE] = ACCEL_ATTR_ELEMENT,
        [ATTR_ENUM] = ACCEL_ATTR_WORD,       [ATTR_TEXT] = ACCEL_ATTR_WORD,
        [ATTR_TYPE] = ACCEL_ATTR_TYPE,       [ATTR_REGION] = ACCEL_ATTR_REGION,
        [ATTR_REGIONS] = ACCEL_ATTR_REGIONS,
    };

    return param->names && strcmp(param->names[0], "false") == 0
               ? ACCEL_ATTR_BOOL
               : kinds[param->kind];
}

enum accel_status accel_op_get_attr(size_t number, size_t attr,
                                    struct accel_attr_info *info)
{
    REQUIRE(info);
    TRY(check_number(number));

    const struct op *op = offered.ops[number];

    if (attr >= param_count(op)) {
        return error_set(ACCEL_ERROR_INVALID,
                         "there is no attribute %zu: %s has %u", attr, op->name,
                         param_count(op));
    }

    const struct op_attr *param = op_param(op, attr);
    const struct accel_attr_info result = {
        .name = param->name,
        .choices = param->names,
        .preset = param->preset,
        .kind = public_kind(param),
        .optional = param->optional,
    };

    return sized_struct_write(info, &result, sizeof(result), "accel_attr_info");
}
