/* SPDX-License-Identifier: MIT */
/* Adds up a run's records, by the name of their op. */
#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "prof.h"

typedef struct Total {
    char *name;
    double count, modelled_ps, host_ns, mme_ops, tpc_lanes;
    double busy_ps[QNPU_RESOURCE_COUNT], bytes[QNPU_MEMORY_COUNT];
    double bound_ps[QNPU_RESOURCE_COUNT + 1];
} Total;

static void add_time(Total *total, const Event *event)
{
    const struct qnpu_trace_record *r = &event->record;

    total->count++;
    total->modelled_ps += (double)(r->end_ps - r->start_ps);
    total->host_ns += (double)(r->host_end_ns - r->host_start_ns);
}

static void add_work(Total *total, const Event *event)
{
    const struct qnpu_trace_record *r = &event->record;

    total->mme_ops += (double)r->mme_ops;
    total->tpc_lanes += (double)r->tpc_lanes;
    total->bound_ps[bottleneck_of(event)] += (double)(r->end_ps - r->start_ps);
    for (unsigned i = 0; i < QNPU_RESOURCE_COUNT; i++) {
        total->busy_ps[i] += (double)r->busy_ps[i];
    }
    for (unsigned i = 0; i < QNPU_MEMORY_COUNT; i++) {
        total->bytes[i] += (double)r->bytes[i];
    }
}

/*
 * Replaces a number between separators such as dots with "*". The number in
 * "ln_1" is kept.
 */
static char *folded(const char *name)
{
    char *result = allocated(strdup(name)), *to = result;

    for (const char *at = name; *at;) {
        size_t digits = strspn(at, "0123456789");
        bool apart =
            at == name || !(isalnum((unsigned char)at[-1]) || at[-1] == '_');

        if (digits && apart) {
            *to++ = '*';
            at += digits;
        } else {
            *to++ = *at++;
        }
    }
    *to = '\0';
    return result;
}

/*
 * Creates a total for each op name. Returns a map from the recording's name
 * indexes to the totals.
 */
static size_t *name_totals(const Recording *recording, bool fold, Total *totals)
{
    size_t count = json_array_size(recording->names);
    size_t *places = allocated(calloc(count, sizeof(*places)));
    json_auto_t *seen = allocated(json_object());

    for (size_t i = 0; i < count; i++) {
        const char *name =
            json_string_value(json_array_get(recording->names, i));

        totals[i].name = fold ? folded(name) : allocated(strdup(name));
        if (!json_object_get(seen, totals[i].name) &&
            json_object_set_new(seen, totals[i].name,
                                json_integer((json_int_t)i))) {
            fail("out of memory");
        }
        places[i] =
            (size_t)json_integer_value(json_object_get(seen, totals[i].name));
    }
    return places;
}

static int longest_first(const void *left, const void *right)
{
    const Total *a = left, *b = right;
    int order =
        (a->modelled_ps < b->modelled_ps) - (a->modelled_ps > b->modelled_ps);

    return order ? order : strcmp(a->name, b->name);
}

static json_t *describe(const Total *total, const char *counted)
{
    json_t *use = allocated(json_object());
    unsigned bound = QNPU_RESOURCE_COUNT;

    for (unsigned i = 0; i < QNPU_RESOURCE_COUNT; i++) {
        bound = total->bound_ps[i] > total->bound_ps[bound] ? i : bound;
        json_object_set_new(
            use, resource_names[i],
            json_real(total->modelled_ps > 0
                          ? total->busy_ps[i] / total->modelled_ps
                          : 0));
    }
    return allocated(json_pack(
        "{ss* sI sf sf ss so sf sf sf sf sf}", "name", total->name, counted,
        (json_int_t)total->count, "modelled_us", total->modelled_ps / PS_PER_US,
        "host_us", total->host_ns / 1e3, "bound", resource_names[bound],
        "modelled_utilization", use, "mme_ops", total->mme_ops, "tpc_lanes",
        total->tpc_lanes, "hbm_traffic_bytes", total->bytes[0],
        "sram_traffic_bytes", total->bytes[1], "pcie_traffic_bytes",
        total->bytes[2]));
}

json_t *summarise(const Recording *recording, bool fold)
{
    size_t count = json_array_size(recording->names);
    Total *totals = allocated(calloc(count, sizeof(*totals))), all = { 0 };
    size_t *places = name_totals(recording, fold, totals);
    json_t *ops = allocated(json_array()), *summary;

    for (size_t s = 0; s < recording->count; s++) {
        for (size_t i = 0; i < recording->streams[s].count; i++) {
            const Event *event = &recording->streams[s].events[i];

            add_time(is_job(event) ? &all : &totals[places[event->name]],
                     event);
            if (!is_job(event)) {
                add_work(&all, event);
                add_work(&totals[places[event->name]], event);
            }
        }
    }
    qsort(totals, count, sizeof(*totals), longest_first);
    for (size_t i = 0; i < count; i++) {
        if (totals[i].count > 0) {
            json_array_append_new(ops, describe(&totals[i], "packets"));
        }
        free(totals[i].name);
    }
    summary = describe(&all, "jobs");
    json_object_update_new(
        summary, allocated(json_pack(
                     "{si ss sI so}", "version", SUMMARY_VERSION, "profile",
                     recording->streams[0].header.profile, "lost_jobs",
                     (json_int_t)recording->lost_jobs, "ops", ops)));
    free(places);
    free(totals);
    return summary;
}
