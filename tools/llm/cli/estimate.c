/* SPDX-License-Identifier: MIT */
/* accel-llm estimate: print what a workload would take on silicon. */
#include <errno.h>
#include <sys/stat.h>

#include "cli/commands.h"
#include "../../common/mesh.h"
#include "../../common/plot.h"
#include "../../common/simulate.h"
#include "estimate.h"
#include "model/files.h"
#include "model/status.h"
#include "util/progress.h"

enum {
    SWEEP_BATCH = 4096,
    MAX_POINTS = 32
};

typedef struct Subject {
    const Options *options;
    ModelConfig config;
    NetworkOptions types;
    Chips chips;
    size_t replicas, each; /* model replicas, and chips in each */
} Subject;

/*
 * Each replica is sharded over the mesh's last axes. Without --replicas, it
 * uses as many axes as still leave each chip an attention head, and at least
 * one axis.
 */
static bool choose_split(Subject *s, Error *err)
{
    const struct accel_mesh *mesh = &s->options->mesh;
    size_t all = mesh_size(mesh, ACCEL_MESH_ALL), wanted = s->options->replicas;
    unsigned axes = 0;

    for (unsigned axis = ACCEL_MESH_AXES; axis--;) {
        unsigned more = axes | ACCEL_MESH_AXIS(axis);
        size_t each = mesh_size(mesh, axes);

        if (wanted ? each * wanted >= all
                   : each > 1 && mesh_size(mesh, more) > s->config.heads) {
            break;
        }
        axes = more;
    }
    s->each = mesh_size(mesh, axes);
    s->replicas = all / s->each;
    s->types.mesh_axes = s->each > 1 ? axes : 0;
    return !wanted || wanted == s->replicas ||
           fail(err,
                "--replicas is %zu, but must be 1 or the product of the first "
                "sizes of the mesh %s",
                wanted, mesh_text(mesh).text);
}

/* A replica with no sequence is idle. */
static size_t busy_chips(const Subject *s, size_t batch)
{
    return MIN(s->replicas, batch) * s->each;
}

static bool open_subject(Subject *s, Error *err)
{
    const Options *o = s->options;
    struct stat status;
    bool is_folder = !stat(o->config, &status) && S_ISDIR(status.st_mode);
    g_autofree char *path =
        g_strdup_printf("%s%s", o->config, is_folder ? "/" CONFIG_FILE : "");
    bool narrow =
        o->quantization == QUANTIZE_FP8 || o->quantization == QUANTIZE_INT8;
    uint64_t e4m3_max;

    if (!config_read(path, &s->config, err)) {
        return false;
    }
    if (!simulate(o->profile, o->settings, true) ||
        !simulate_by_default(mesh_settings(&o->mesh, true).text)) {
        return fail(err, "out of memory");
    }
    if (!chips_open(&s->chips, &o->mesh, 0, 1, err)) {
        const char *cause = accel_last_error(), *variable = "ACCEL_SIM: ";

        /* The user set these through options, not through ACCEL_SIM. */
        cause +=
            strncmp(cause, variable, strlen(variable)) ? 0 : strlen(variable);
        return fail(err, "%s", cause);
    }
    if (!chips_parameter(&s->chips, "e4m3-max", &e4m3_max, err)) {
        return false;
    }
    s->types = (NetworkOptions){
        .dtype = o->dtype ? o->dtype : ACCEL_BF16,
        .cache_dtype = o->cache_dtype || !narrow ? o->cache_dtype : ACCEL_E4M3,
        .quantization = o->quantization,
        .e4m3_max = (double)e4m3_max,
    };
    return choose_split(s, err);
}

static void set_real(json_t *object, const char *key, double value)
{
    json_object_set_new(object, key, json_real(value));
}

static double real(const json_t *object, const char *key)
{
    return json_number_value(json_object_get(object, key));
}

static json_t *describe(const Subject *s, Workload w, const Estimate *e)
{
    const NetworkOptions *types = &s->types;
    double seconds = e->prefill.seconds + e->decode.seconds;
    double tokens = (double)w.batch * (double)(w.output ? w.output : w.input);
    size_t chips = s->replicas * s->each;
    double busy = (double)busy_chips(s, w.batch);
    double cost = s->options->price * (double)chips * seconds / 3600;
    json_t *result = json_pack(
        "{sb ss ss sI sI ss ss sI sI sI sI}", "modelled", true, "profile",
        accel_device_profile(s->chips.devices->handle), "mesh",
        mesh_text(&s->options->mesh).text, "chips", (json_int_t)chips,
        "replicas", (json_int_t)s->replicas, "dtype", network_type_name(types),
        "kv_dtype", accel_dtype_name(network_cache_dtype(types)), "batch",
        (json_int_t)w.batch, "input_tokens", (json_int_t)w.input,
        "output_tokens", (json_int_t)w.output, "hbm_bytes",
        (json_int_t)e->hbm_bytes);

    if (w.output) {
        set_real(result, "tokens_per_s", tokens / seconds);
        set_real(result, "first_token_ms", 1e3 * e->prefill.seconds);
        set_real(result, "token_ms",
                 1e3 * (w.output > 1
                            ? e->decode.seconds / (double)(w.output - 1)
                            : seconds));
    } else {
        set_real(result, "forward_ms", 1e3 * seconds);
    }
    set_real(result, "total_seconds", seconds);
    set_real(result, "hbm_traffic_bytes",
             busy * (e->prefill.hbm_traffic + e->decode.hbm_traffic));
    set_real(result, "joules_per_token",
             busy * (e->prefill.joules + e->decode.joules) / tokens);
    if (s->options->has_price) {
        set_real(result, "cost", cost);
        set_real(result, "cost_per_million_tokens", 1e6 * cost / tokens);
    }
    if (cost > 0) {
        set_real(result, "tokens_per_dollar", tokens / cost);
    }
    return result;
}

static json_t *estimate_batch(Subject *s, size_t batch, bool *too_large,
                              Error *err)
{
    const Options *o = s->options;
    const Workload workload = { batch, o->input, o->output, o->samples };
    Workload busiest = workload;
    Estimate estimate;
    bool ok;

    busiest.batch = (batch - 1) / s->replicas + 1;
    ok = estimate_run(&s->chips, &s->config, s->types, busiest, &estimate, err);
    *too_large = estimate.too_large;
    return ok ? describe(s, workload, &estimate) : NULL;
}

static const struct {
    const char *key, *label, *unit;
} fields[] = {
    { "forward_ms", "forward pass", "ms" },
    { "tokens_per_s", "throughput", "tokens/s" },
    { "first_token_ms", "first token", "ms" },
    { "token_ms", "next token", "ms" },
    { "joules_per_token", "energy", "J/token" },
    { "cost_per_million_tokens", "cost", "per million" },
    { "tokens_per_dollar", "tokens", "per dollar" },
};

static char *heading_of(const Subject *s)
{
    g_autofree char *mesh =
        s->replicas * s->each == 1 ? g_strdup("")
        : s->replicas == 1
            ? g_strdup_printf(" %s", mesh_text(&s->options->mesh).text)
            : g_strdup_printf(" %s as %zu replicas",
                              mesh_text(&s->options->mesh).text, s->replicas);

    return g_strdup_printf(
        "Modelled, not measured: %s%s, %s, KV cache in %s, %zu tokens in "
        "and %zu out",
        accel_device_profile(s->chips.devices->handle), mesh,
        network_type_name(&s->types),
        accel_dtype_name(network_cache_dtype(&s->types)),
        (size_t)s->options->input, (size_t)s->options->output);
}

/* A row for each result. */
static void print_table(const Subject *s, const json_t *results)
{
    const json_t *first = json_array_get(results, 0);
    g_autofree char *heading = heading_of(s);

    puts(heading);
    for (size_t row = 0; row < 2 + json_array_size(results); row++) {
        const json_t *result =
            row < 2 ? NULL : json_array_get(results, row - 2);

        if (result) {
            printf("%6.0f", real(result, "batch"));
        } else {
            printf("%6s", row ? "" : "batch");
        }
        for (size_t i = 0; i < G_N_ELEMENTS(fields); i++) {
            if (!json_object_get(first, fields[i].key)) {
                continue;
            }
            if (result) {
                printf("%13.5g", real(result, fields[i].key));
            } else {
                printf("%13s", row ? fields[i].unit : fields[i].label);
            }
        }
        printf("%13s\n",
               result ? size_text((uint64_t)real(result, "hbm_bytes")).text
               : row  ? "in use"
                      : "HBM");
    }
}

static bool draw(const Subject *s, const json_t *results, Error *err)
{
    g_autofree char *heading = heading_of(s);
    PlotPoint points[MAX_POINTS];
    char labels[MAX_POINTS][32];
    const PlotSeries series = { NULL, PLOT_CURVE, points,
                                json_array_size(results) };
    const Plot plot = {
        .x = { "modelled time per output token (ms)", PLOT_LINEAR },
        .y = { "modelled output tokens per second", PLOT_LINEAR },
        .series = &series,
        .count = 1,
    };
    const Figure figure = { "Throughput against time per token", heading, &plot,
                            1 };

    for (size_t i = 0; i < series.count; i++) {
        const json_t *result = json_array_get(results, i);

        snprintf(labels[i], sizeof(labels[i]), "batch %.0f",
                 real(result, "batch"));
        points[i] = (PlotPoint){ real(result, "token_ms"),
                                 real(result, "tokens_per_s"), labels[i] };
    }
    return figure_save(s->options->plot, &figure) ||
           fail(err, "cannot write %s: %s", s->options->plot, strerror(errno));
}

/* Doubles the batch while it fits. */
static bool sweep(Subject *s, json_t *results, Error *err)
{
    size_t most = s->options->batch ? s->options->batch : SWEEP_BATCH;

    for (size_t batch = 1;; batch = MIN(2 * batch, most)) {
        bool too_large;
        json_t *result = estimate_batch(s, batch, &too_large, err);

        if (!result && (!too_large || batch == 1)) {
            return false;
        }
        if (!result) {
            report("the sweep ends before batch %zu: %s", batch, err->text);
        }
        if (!result || json_array_append_new(results, result) ||
            batch == most) {
            return draw(s, results, err);
        }
    }
}

static bool estimate_all(Subject *s, Error *err)
{
    const Options *o = s->options;
    json_auto_t *results = json_array();
    bool too_large;

    if (o->sweep
            ? !sweep(s, results, err)
            : json_array_append_new(results, estimate_batch(s, MAX(o->batch, 1),
                                                            &too_large, err))) {
        return false;
    }
    if (!o->json) {
        print_table(s, results);
        if (o->sweep) {
            printf("The plot is in %s.\n", o->plot);
        }
    } else if (o->sweep) {
        json_auto_t *all =
            json_pack("{sb sO}", "modelled", true, "points", results);

        json_print(all);
    } else {
        json_print(json_array_get(results, 0));
    }
    return true;
}

bool command_estimate(const Options *options, Error *err)
{
    Subject subject = { .options = options };
    bool ok = open_subject(&subject, err) && estimate_all(&subject, err);

    chips_close(&subject.chips);
    return ok;
}
