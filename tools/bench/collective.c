/* SPDX-License-Identifier: MIT */
/* accel-bench collective: the time of a collective, in nccl-tests' terms. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "ranks.h"

#define SAMPLES 256

typedef struct Case {
    const Ranks *ranks;
    Collective kind;
    enum accel_dtype dtype;
    uint64_t count; /* as the library's call takes it */
    bool in_place;
} Case;

/* The sizes of the source and of the destination, in multiples of @count. */
static uint64_t source_parts(const Case *c)
{
    bool all = c->kind == COLLECTIVE_REDUCE_SCATTER ||
               c->kind == COLLECTIVE_ALL_TO_ALL;

    return all ? c->ranks->size : 1;
}

static uint64_t destination_parts(const Case *c)
{
    bool all =
        c->kind == COLLECTIVE_ALL_GATHER || c->kind == COLLECTIVE_ALL_TO_ALL;

    return all ? c->ranks->size : 1;
}

static uint64_t parts(const Case *c)
{
    return source_parts(c) > 1 ? source_parts(c) : destination_parts(c);
}

/* In place, the smaller buffer is this rank's part of the larger one. */
static uint64_t first_element(const Case *c, uint64_t own_parts, unsigned rank)
{
    return c->in_place && own_parts < parts(c) ? rank * c->count : 0;
}

static struct accel_binding source(const Case *c, const Rank *rank)
{
    return (struct accel_binding){
        rank->source, first_element(c, source_parts(c), rank->number) *
                          accel_dtype_size(c->dtype)
    };
}

static struct accel_binding destination(const Case *c, const Rank *rank)
{
    return (struct accel_binding){
        c->in_place ? rank->source : rank->destination,
        first_element(c, destination_parts(c), rank->number) *
            accel_dtype_size(c->dtype)
    };
}

static enum accel_status queue(const Case *c, const Rank *rank)
{
    struct accel_binding dst = destination(c, rank), src = source(c, rank);
    unsigned size = c->ranks->size;

    switch (c->kind) {
    case COLLECTIVE_ALL_REDUCE:
        return accel_comm_all_reduce(rank->comm, dst, src, c->count, c->dtype,
                                     ACCEL_COMBINE_SUM);
    case COLLECTIVE_REDUCE_SCATTER:
        return accel_comm_reduce_scatter(rank->comm, dst, src, c->count,
                                         c->dtype, ACCEL_COMBINE_SUM);
    case COLLECTIVE_ALL_GATHER:
        return accel_comm_all_gather(rank->comm, dst, src, c->count, c->dtype);
    case COLLECTIVE_ALL_TO_ALL:
        return accel_comm_all_to_all(rank->comm, dst, src, c->count, c->dtype);
    case COLLECTIVE_BROADCAST:
        return accel_comm_broadcast(rank->comm, dst, src, c->count, c->dtype,
                                    0);
    default:
        return accel_comm_send_receive(rank->comm, dst, src, c->count, c->dtype,
                                       (rank->number + 1) % size,
                                       (rank->number + size - 1) % size);
    }
}

static void run_once(void *context, uint64_t repeats)
{
    const Case *c = context;

    for (uint64_t i = 0; i < repeats * c->ranks->count; i++) {
        check(queue(c, &c->ranks->own[i % c->ranks->count]));
    }
    ranks_wait(c->ranks);
}

static double sent(const Case *c, unsigned rank, uint64_t index)
{
    return ranks_value(c->ranks, rank,
                       first_element(c, source_parts(c), rank) + index);
}

static double expected(const Case *c, unsigned rank, uint64_t index)
{
    unsigned size = c->ranks->size, part = (unsigned)(index / c->count);
    int sum = 0;

    switch (c->kind) {
    case COLLECTIVE_ALL_GATHER:
        return sent(c, part, index % c->count);
    case COLLECTIVE_ALL_TO_ALL:
        return sent(c, part, rank * c->count + index % c->count);
    case COLLECTIVE_BROADCAST:
        return sent(c, 0, index);
    case COLLECTIVE_SEND_RECEIVE:
        return sent(c, (rank + size - 1) % size, index);
    default:
        index += source_parts(c) > 1 ? rank * c->count : 0;
        for (unsigned other = 0; other < size; other++) {
            sum += (int)sent(c, other, index);
        }
        return c->dtype == ACCEL_I8 ? (int8_t)sum : sum;
    }
}

/* Counts wrong elements in an evenly spaced sample, on this node's ranks. */
static unsigned count_wrong(const Case *c)
{
    uint64_t total = c->count * destination_parts(c);
    uint64_t samples = total < SAMPLES ? total : SAMPLES;
    size_t size = accel_dtype_size(c->dtype);
    unsigned wrong = 0;

    for (unsigned i = 0; i < c->ranks->count; i++) {
        const Rank *rank = &c->ranks->own[i];
        struct accel_binding result = destination(c, rank);
        void *data;

        check(accel_buffer_map(result.buffer, &data));
        for (uint64_t k = 0; k < samples; k++) {
            uint64_t at = k ? (total - 1) * k / (samples - 1) : 0;
            const char *got = (char *)data + result.offset + at * size;

            wrong +=
                element_value(c->dtype, got) != expected(c, rank->number, at);
        }
    }
    return wrong;
}

/* The fraction of the bytes that each rank must send. */
static double bus_factor(const Case *c)
{
    double others = 1 - 1.0 / c->ranks->size;

    if (c->kind == COLLECTIVE_ALL_REDUCE) {
        return 2 * others;
    }
    return c->kind < COLLECTIVE_BROADCAST ? others : 1;
}

static uint64_t bytes_of(const Case *c)
{
    return c->count * parts(c) * accel_dtype_size(c->dtype);
}

static json_t *measure_case(Case *c, const Options *options)
{
    uint64_t bytes = bytes_of(c);
    double modelled, seconds, rate;
    json_t *wrong = json_null();

    if (!options->timing_only) {
        ranks_fill(c->ranks, bytes);
    }
    modelled = -ranks_modelled_seconds(c->ranks, 0);
    run_once(c, 1);
    modelled += ranks_modelled_seconds(c->ranks, 1);
    seconds = modelled;
    if (!options->timing_only) {
        wrong = json_integer(count_wrong(c));
        seconds = measure_apart(run_once, c, options->rounds, 0).median;
    }
    rate = seconds > 0 ? (double)bytes / seconds / 1e9 : 0;
    return json_pack("{sf sf sf so sf}", "time_us", seconds * 1e6, "algbw",
                     rate, "busbw", rate * bus_factor(c), "wrong", wrong,
                     "modelled_us", modelled * 1e6);
}

static json_t *measure_size(const Ranks *ranks, const Options *options,
                            uint64_t bytes)
{
    Case c = { ranks, options->collective, options->dtype };
    bool sums = c.kind <= COLLECTIVE_REDUCE_SCATTER;
    json_t *row;

    c.count = bytes / parts(&c) / accel_dtype_size(c.dtype);
    row = json_pack("{sI sI ss ss si}", "bytes", (json_int_t)bytes_of(&c),
                    "count", (json_int_t)c.count, "dtype", dtype_name(c.dtype),
                    "redop", sums ? "sum" : "none", "root",
                    c.kind == COLLECTIVE_BROADCAST ? 0 : -1);
    json_object_set_new(row, "out_of_place", measure_case(&c, options));
    c.in_place =
        c.kind != COLLECTIVE_ALL_TO_ALL && c.kind != COLLECTIVE_SEND_RECEIVE;
    json_object_set_new(row, "in_place",
                        c.in_place ? measure_case(&c, options) : json_null());
    return row;
}

static double number(const json_t *object, const char *key)
{
    return json_number_value(json_object_get(object, key));
}

static const char *text(const json_t *object, const char *key)
{
    return json_string_value(json_object_get(object, key));
}

static const char *const halves[] = { "out_of_place", "in_place" };

static void print_heading(const json_t *result)
{
    printf("# %s, %.0f ranks of %s on %s, %s\n", text(result, "op"),
           number(result, "ranks"), text(result, "profile"),
           text(result, "backend"),
           json_is_true(json_object_get(result, "modelled"))
               ? "modelled, not measured"
               : "by the wall clock");
    printf("#%66s%36s\n", "out-of-place", "in-place");
    printf("#%11s %11s %6s %6s %5s", "size", "count", "type", "redop", "root");
    for (size_t i = 0; i < COUNT(halves); i++) {
        printf(" %10s %8s %8s %6s", "time", "algbw", "busbw", "#wrong");
    }
    printf("\n#%11s %11s %19s", "(B)", "(elements)", "");
    for (size_t i = 0; i < COUNT(halves); i++) {
        printf("%*s %10s %8s %8s", i ? 7 : 0, "", "(us)", "(GB/s)", "(GB/s)");
    }
    putchar('\n');
}

static void print_row(const json_t *row)
{
    printf("%12.0f %11.0f %6s %6s %5.0f", number(row, "bytes"),
           number(row, "count"), text(row, "dtype"), text(row, "redop"),
           number(row, "root"));
    for (size_t i = 0; i < COUNT(halves); i++) {
        const json_t *half = json_object_get(row, halves[i]);

        if (json_is_null(half)) {
            printf(" %10s %8s %8s", "N/A", "N/A", "N/A");
        } else {
            printf(" %10.2f %8.2f %8.2f", number(half, "time_us"),
                   number(half, "algbw"), number(half, "busbw"));
        }
        if (json_is_integer(json_object_get(half, "wrong"))) {
            printf(" %6.0f", number(half, "wrong"));
        } else {
            printf(" %6s", "N/A");
        }
    }
    putchar('\n');
    fflush(stdout);
}

static void run(const Options *options)
{
    uint64_t least = options->size ? options->size : options->min_size;
    uint64_t most = options->size ? options->size : options->max_size;
    double wrong = 0, bus_sum = 0;
    json_t *rows = json_array(), *result;
    Ranks ranks;
    bool prints;

    if (options->collective <= COLLECTIVE_REDUCE_SCATTER &&
        (options->dtype == ACCEL_E4M3 || options->dtype == ACCEL_E5M2)) {
        misuse("sums in FP8 round too much to be checked; int8 is as large");
    }
    if (least > most) {
        misuse("--min-size is above --max-size");
    }
    ranks = ranks_open(options, most);
    prints = ranks.own[0].number == 0;
    result = json_pack("{ss ss si sb ss ss so}", "benchmark", "collective",
                       "op", collective_names[options->collective], "ranks",
                       ranks.size, "modelled", options->timing_only, "backend",
                       accel_device_backend(ranks.own[0].device), "profile",
                       accel_device_profile(ranks.own[0].device), "rows", rows);
    if (prints && !options->json) {
        print_heading(result);
        fflush(stdout);
    }
    for (uint64_t bytes = least; bytes <= most; bytes *= 2) {
        json_t *row = measure_size(&ranks, options, bytes);

        for (size_t i = 0; i < COUNT(halves); i++) {
            wrong += number(json_object_get(row, halves[i]), "wrong");
        }
        bus_sum += number(json_object_get(row, halves[0]), "busbw");
        if (prints && !options->json) {
            print_row(row);
        }
        json_array_append_new(rows, row);
    }
    ranks_close(&ranks);
    if (prints && options->json) {
        json_dumpf(result, stdout, 0);
        putchar('\n');
    } else if (prints) {
        printf("# Avg bus bandwidth : %.2f\n",
               bus_sum / (double)json_array_size(rows));
    }
    json_decref(result);
    if (wrong > 0) {
        fail("wrong result: %.0f of the elements that were checked", wrong);
    }
}

const Command collective_command = {
    BENCH_COMMAND("collective", "a collective among chips, at each size"),
    .cli.example = "accel-bench collective --op all-reduce --ranks 8 --profile "
                   "gaudi2 --timing-only",
    .cli.options = CLI_LIST("op=all-reduce", "ranks", "mesh", "dtype=f32",
                            "size", "min-size=1K", "max-size=64M", "profile",
                            "timing-only", "rounds=5", "json"),
    .run = run,
};
