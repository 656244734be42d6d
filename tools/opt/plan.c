/* SPDX-License-Identifier: MIT */
/* The memory plan for given values of the symbols, as a table or as JSON. */
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "opt.h"

static struct accel_symbol_info symbol(const struct accel_recipe *recipe,
                                       size_t index)
{
    struct accel_symbol_info info = { .struct_size = sizeof(info) };

    check(accel_recipe_get_symbol(recipe, index, &info));
    return info;
}

static void apply(const struct accel_recipe *recipe, const char *setting,
                  int64_t *values, bool *given)
{
    const char *equals = strrchr(setting, '=');
    bool found = false;
    char *end = NULL;

    errno = 0;

    int64_t value = equals ? strtoll(equals + 1, &end, 10) : 0;

    if (!equals || errno || end == equals + 1 || *end) {
        misuse("--symbol '%s' is not NAME=NUMBER", setting);
    }

    size_t length = equals - setting;

    for (size_t i = 0; i < accel_recipe_symbol_count(recipe); i++) {
        const char *name = symbol(recipe, i).name;

        if (strlen(name) == length && memcmp(name, setting, length) == 0) {
            values[i] = value;
            given[i] = found = true;
        }
    }
    if (!found) {
        misuse("--symbol: the graph has no symbol '%.*s'", (int)length,
               setting);
    }
}

static bool can_launch(const struct accel_recipe *recipe, const int64_t *values)
{
    struct accel_tensor_info info = { .struct_size = sizeof(info) };

    return accel_recipe_get_tensor(recipe, 0, values, &info) == ACCEL_OK;
}

/*
 * Raises a symbol as far as the guards allow. Guards relate symbols, so they
 * may not all reach their maximum at once.
 */
static void raise_symbol(const struct accel_recipe *recipe, size_t index,
                         int64_t *values)
{
    int64_t good = values[index], most = symbol(recipe, index).max;

    for (values[index] = most; good < most;
         values[index] = most - (most - good) / 2) {
        if (can_launch(recipe, values)) {
            good = values[index];
        } else {
            most = values[index] - 1;
        }
    }
}

static int64_t *choose_values(const struct accel_recipe *recipe,
                              const Options *options)
{
    size_t count = accel_recipe_symbol_count(recipe);
    int64_t *values = allocated(calloc(count + 1, sizeof(*values)));
    bool *given = allocated(calloc(count + 1, sizeof(*given)));

    for (size_t i = 0; i < count; i++) {
        values[i] = symbol(recipe, i).min;
    }
    for (size_t i = 0; i < options->symbol_count; i++) {
        apply(recipe, options->symbols[i], values, given);
    }
    for (size_t i = 0; i < count; i++) {
        if (!given[i]) {
            raise_symbol(recipe, i, values);
        }
    }
    free(given);
    return values;
}

static char *make_title(const struct accel_recipe *recipe,
                        const int64_t *values)
{
    char *title;
    size_t size;
    FILE *out = allocated(open_memstream(&title, &size));

    for (size_t i = 0; i < accel_recipe_symbol_count(recipe); i++) {
        fputs(i ? ", " : " for ", out);
        for (const char *c = symbol(recipe, i).name; *c; c++) {
            fprintf(out, *c >= ' ' && *c <= '~' ? "%c" : "\\x%02x",
                    (unsigned char)*c);
        }
        fprintf(out, "=%" PRId64, values[i]);
    }
    return allocated(fclose(out) ? NULL : title);
}

static void keep_value(void *opaque, const struct accel_placement *value)
{
    Plan *plan = opaque;

    if (plan->count == plan->capacity) {
        plan->capacity = 2 * plan->capacity + 64;
        plan->values = allocated(
            reallocarray(plan->values, plan->capacity, sizeof(*value)));
    }
    plan->values[plan->count] = *value;
    plan->values[plan->count++].name = allocated(strdup(value->name));
}

Plan plan_make(const struct accel_graph *graph,
               const struct accel_target *target,
               const struct accel_compile_options *compile,
               const Options *options)
{
    struct accel_recipe *recipe;
    Plan plan = { 0 };

    check(accel_graph_compile_for(graph, target, compile, &recipe));

    size_t count = accel_recipe_symbol_count(recipe);
    int64_t *values = choose_values(recipe, options);

    plan.title = make_title(recipe, values);
    check(accel_target_get_figure(target, "sram-size", &plan.sram_size));
    if (accel_graph_plan_for(graph, target, compile, values, count, keep_value,
                             &plan) != ACCEL_OK) {
        fail("no plan%s: %s", plan.title, accel_last_error());
    }
    accel_recipe_destroy(recipe);
    free(values);
    return plan;
}

void plan_free(Plan *plan)
{
    for (size_t i = 0; i < plan->count; i++) {
        free((char *)plan->values[i].name);
    }
    free(plan->values);
    free(plan->title);
}

static void write_json(FILE *out, const Plan *plan)
{
    json_t *values = allocated(json_array());

    for (size_t i = 0; i < plan->count; i++) {
        const struct accel_placement *v = &plan->values[i];

        if (json_array_append_new(
                values,
                json_pack("{ss ss sI sI sI sI}", "name", v->name, "memory",
                          v->in_sram ? "sram" : "hbm", "offset",
                          (json_int_t)v->offset, "bytes", (json_int_t)v->bytes,
                          "first", (json_int_t)v->first, "last",
                          (json_int_t)v->last))) {
            fail("out of memory");
        }
    }

    json_t *all =
        allocated(json_pack("{sI so}", "sram_total_bytes",
                            (json_int_t)plan->sram_size, "values", values));

    json_dumpf(all, out, JSON_INDENT(2));
    fputc('\n', out);
    json_decref(all);
}

void write_plan(FILE *out, const Plan *plan, bool json)
{
    if (json) {
        write_json(out, plan);
        return;
    }
    fprintf(out,
            "Plan%s, with %" PRIu64
            " bytes of SRAM\n%-6s %12s %12s %6s %6s  value\n",
            plan->title, plan->sram_size, "memory", "offset", "bytes", "first",
            "last");
    for (size_t i = 0; i < plan->count; i++) {
        const struct accel_placement *v = &plan->values[i];

        fprintf(out, "%-6s %12" PRIu64 " %12" PRIu64 " %6zu %6zu  %s\n",
                v->in_sram ? "sram" : "hbm", v->offset, v->bytes, v->first,
                v->last, v->name);
    }
}
