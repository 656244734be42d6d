/* SPDX-License-Identifier: MIT */
/* Prints a summary, or how two differ. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "../common/text.h"
#include "prof.h"

#define NAME_COLUMNS 56

static const char *text_at(const json_t *object, const char *key)
{
    const char *text = json_string_value(json_object_get(object, key));

    return text ? text : "";
}

static void print_bytes(double bytes)
{
    static const char units[] = " kMGTPE";
    size_t unit = 0;

    for (; bytes >= 999.5 && units[unit + 1]; unit++) {
        bytes /= 1000;
    }
    printf(" %5.3g%c", bytes, units[unit]);
}

static void print_row(const json_t *op, const char *counted, const char *name)
{
    const json_t *use = json_object_get(op, "modelled_utilization");

    printf("%12.1f %12.1f %8.0f %4.0f %4.0f %4.0f",
           number_at(op, "modelled_us"), number_at(op, "host_us"),
           number_at(op, counted), 100 * number_at(use, "mme"),
           100 * number_at(use, "tpc"), 100 * number_at(use, "hbm"));
    print_bytes(number_at(op, "hbm_traffic_bytes"));
    print_bytes(number_at(op, "sram_traffic_bytes"));
    printf(" %-8s", text_at(op, "bound"));
    text_print(stdout, name, NAME_COLUMNS);
    putchar('\n');
}

static size_t rows_of(const json_t *ops, size_t top)
{
    return top && top < json_array_size(ops) ? top : json_array_size(ops);
}

static void print_rest(const json_t *ops, size_t top)
{
    if (rows_of(ops, top) < json_array_size(ops)) {
        printf("... and %zu more ops; --top 0 prints them all\n",
               json_array_size(ops) - top);
    }
}

void print_summary(const json_t *summary, size_t top)
{
    const json_t *ops = json_object_get(summary, "ops");

    printf("Modelled on %s; only the host's times are measured.\n"
           "    modelled         host           %% busy         bytes\n"
           "          us           us    count  MME  TPC  HBM    HBM   SRAM "
           "bound   op\n",
           text_at(summary, "profile"));
    print_row(summary, "jobs", "(all jobs)");
    for (size_t i = 0; i < rows_of(ops, top); i++) {
        const json_t *op = json_array_get(ops, i);

        print_row(op, "packets", text_at(op, "name"));
    }
    print_rest(ops, top);
}

static double change_of(const json_t *op)
{
    return number_at(op, "after_modelled_us") -
           number_at(op, "before_modelled_us");
}

static int largest_first(const void *left, const void *right)
{
    const json_t *a = *(const json_t *const *)left,
                 *b = *(const json_t *const *)right;
    double gap = fabs(change_of(b)) - fabs(change_of(a));

    return gap != 0 ? (gap > 0) - (gap < 0)
                    : strcmp(text_at(a, "name"), text_at(b, "name"));
}

/* @before or @after is NULL if that run lacks the op. */
static json_t *pair(const char *name, const json_t *before, const json_t *after)
{
    return allocated(json_pack(
        "{ss* sf sf sf sf sf sf}", "name", name, "before_modelled_us",
        number_at(before, "modelled_us"), "after_modelled_us",
        number_at(after, "modelled_us"), "before_host_us",
        number_at(before, "host_us"), "after_host_us",
        number_at(after, "host_us"), "before_hbm_traffic_bytes",
        number_at(before, "hbm_traffic_bytes"), "after_hbm_traffic_bytes",
        number_at(after, "hbm_traffic_bytes")));
}

static json_t *by_name(const json_t *summary)
{
    json_t *ops = allocated(json_object()), *op;
    size_t i;

    json_array_foreach(json_object_get(summary, "ops"), i, op)
    {
        json_object_set(ops, text_at(op, "name"), op);
    }
    return ops;
}

json_t *compare(const json_t *before, const json_t *after)
{
    json_auto_t *old = by_name(before), *new = by_name(after),
                *all = allocated(json_copy(old));
    json_t *result = pair(NULL, before, after), *ops = allocated(json_array()),
           **pairs, *op;
    const char *name;
    size_t count = 0;

    json_object_update(all, new);
    pairs = allocated(calloc(json_object_size(all) + 1, sizeof(json_t *)));
    json_object_foreach(all, name, op)
    {
        pairs[count++] =
            pair(name, json_object_get(old, name), json_object_get(new, name));
    }
    qsort(pairs, count, sizeof(json_t *), largest_first);
    for (size_t i = 0; i < count; i++) {
        json_array_append_new(ops, pairs[i]);
    }
    free(pairs);
    json_object_set_new(result, "ops", ops);
    return result;
}

static void print_pair(const json_t *op, const char *name)
{
    double before = number_at(op, "before_modelled_us"),
           after = number_at(op, "after_modelled_us");

    printf("%12.1f %12.1f ", before, after);
    if (before > 0 && after > 0) {
        printf("%+7.1f%%", 100 * (after / before - 1));
    } else {
        printf("%8s", after > 0 ? "new" : "gone");
    }
    printf(" %12.1f %12.1f", number_at(op, "before_host_us"),
           number_at(op, "after_host_us"));
    print_bytes(number_at(op, "before_hbm_traffic_bytes"));
    print_bytes(number_at(op, "after_hbm_traffic_bytes"));
    putchar(' ');
    text_print(stdout, name, NAME_COLUMNS);
    putchar('\n');
}

void print_comparison(const json_t *comparison, size_t top)
{
    const json_t *ops = json_object_get(comparison, "ops");

    puts("              modelled us                            host us     HBM "
         "bytes\n"
         "      before        after   change       before        after before  "
         "after op");
    print_pair(comparison, "(all jobs)");
    for (size_t i = 0; i < rows_of(ops, top); i++) {
        print_pair(json_array_get(ops, i),
                   text_at(json_array_get(ops, i), "name"));
    }
    print_rest(ops, top);
}
