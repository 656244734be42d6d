/* SPDX-License-Identifier: MIT */
/* accel-opt: reads a graph or a recipe, runs passes, and writes one result. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "opt.h"

#define MAX_INPUT ((size_t)1 << 31)

typedef struct Run {
    Options options;
    /* In memory, so that a failure leaves the output file as it was. */
    FILE *out;
    /* One of these describes the chip, once that is needed. */
    struct accel_device *device;
    struct accel_target *profile;
    struct accel_graph *graph;
    struct accel_recipe *recipe;
    json_t *remarks;
    /* For EMIT_STEPS: the latest text. */
    char *shown;
} Run;

void check(enum accel_status status)
{
    if (status != ACCEL_OK) {
        fail("%s", accel_last_error());
    }
}

static char *read_input(const char *path, size_t *size)
{
    FILE *in = strcmp(path, "-") == 0 ? stdin : fopen(path, "rb");
    char *data = NULL;

    *size = 0;
    for (size_t room = 65536; in && !feof(in) && !ferror(in); room *= 2) {
        if (room > MAX_INPUT) {
            fail("%s has %zu bytes or more, which is too many", path,
                 MAX_INPUT);
        }
        data = allocated(realloc(data, room));
        *size += fread(data + *size, 1, room - *size, in);
        /* This is binary data; the parser needs no more to report that. */
        if (memchr(data, '\0', *size) &&
            strncmp(data, ACCEL_RECIPE_MAGIC, *size) != 0) {
            break;
        }
    }
    if (!in || ferror(in)) {
        fail("cannot read %s: %s", path, strerror(errno));
    }
    fclose(in);
    return data;
}

static void load(Run *run)
{
    const char *path = run->options.input;
    size_t size;
    char *data = read_input(path, &size);

    if (size < sizeof(ACCEL_RECIPE_MAGIC) ||
        memcmp(data, ACCEL_RECIPE_MAGIC, sizeof(ACCEL_RECIPE_MAGIC)) != 0) {
        check(accel_graph_from_text(data, size, path, &run->graph));
    } else if (accel_recipe_load_memory(NULL, data, size, &run->recipe) !=
               ACCEL_OK) {
        fail("%s: %s", path, accel_last_error());
    }
    free(data);
}

static void describe_profile(Run *run)
{
    const Options *o = &run->options;
    char *settings;

    if (asprintf(&settings, "%s,%s", mesh_settings(&o->mesh, true).text,
                 o->settings ? o->settings : "") < 0) {
        fail("out of memory");
    }
    check(accel_target_create(o->profile, settings, &run->profile));
    free(settings);
}

/* Parsing and printing need no target, so it is made on first use. */
static const struct accel_target *target(Run *run)
{
    if (run->options.profile) {
        if (!run->profile) {
            describe_profile(run);
        }
        return run->profile;
    }
    if (!run->device &&
        accel_device_open(run->options.device, &run->device) != ACCEL_OK) {
        fail("%s\nOr compile for a profile: --profile gaudi2",
             accel_last_error());
    }
    return accel_device_target(run->device);
}

static void keep_remark(void *opaque, const struct accel_remark *remark)
{
    Run *run = opaque;

    if (json_array_append_new(run->remarks,
                              json_pack("{ss ss ss ss}", "pass", remark->pass,
                                        "producer", remark->producer,
                                        "consumer", remark->consumer, "reason",
                                        remark->reason))) {
        fail("out of memory");
    }
}

static void write_remarks(const Run *run)
{
    if (run->options.json) {
        json_dumpf(run->remarks, run->out, JSON_INDENT(2));
        fputc('\n', run->out);
        return;
    }
    for (size_t i = 0; i < json_array_size(run->remarks); i++) {
        const json_t *remark = json_array_get(run->remarks, i);

        fprintf(run->out, "%s -> %s: %s [%s]\n",
                json_string_value(json_object_get(remark, "producer")),
                json_string_value(json_object_get(remark, "consumer")),
                json_string_value(json_object_get(remark, "reason")),
                json_string_value(json_object_get(remark, "pass")));
    }
}

/* @pass is NULL for the graph as it was read. */
static void show_step(Run *run, const char *pass)
{
    char *text;

    check(accel_graph_to_text(run->graph, &text));
    if (!pass) {
        fprintf(run->out, "# ==== as read\n%s", text);
    } else if (strcmp(text, run->shown) == 0) {
        fprintf(run->out, "\n# ==== after %s: no change\n", pass);
    } else {
        fprintf(run->out, "\n# ==== after %s\n%s", pass, text);
    }
    free(run->shown);
    run->shown = text;
}

static void run_pass(Run *run, unsigned pass)
{
    const struct accel_compile_options options = {
        .struct_size = sizeof(options),
        .flags = run->options.exact ? ACCEL_COMPILE_EXACT : 0,
    };

    check(accel_graph_run_pass_for(
        run->graph, target(run), &options, accel_pass_name(pass),
        run->options.emit == EMIT_WHY ? keep_remark : NULL, run));
    if (run->options.emit == EMIT_STEPS) {
        show_step(run, accel_pass_name(pass));
    }
}

/* Takes the first name off *@list. */
static unsigned next_pass(const char **list)
{
    const char *name = *list;
    size_t length = strcspn(name, ",");

    *list += length + (name[length] == ',');
    for (unsigned i = 0; accel_pass_name(i); i++) {
        if (strlen(accel_pass_name(i)) == length &&
            memcmp(accel_pass_name(i), name, length) == 0) {
            return i;
        }
    }
    misuse("there is no pass '%.*s'; see --list-passes", (int)length, name);
}

static void run_passes(Run *run)
{
    const Options *o = &run->options;
    const char *list = o->passes;
    uint64_t skipped = 0;

    if (o->skip && strcmp(o->skip, "all") == 0) {
        list = "none";
    } else if (!list) {
        list = o->skip || o->emit >= EMIT_STEPS ? "all" : "none";
    }
    if (o->emit == EMIT_STEPS) {
        show_step(run, NULL);
    }
    if (strcmp(list, "all") == 0) {
        for (list = o->skip; list && *list;) {
            skipped |= UINT64_C(1) << next_pass(&list);
        }
        for (unsigned i = accel_graph_first_pass(run->graph);
             accel_pass_name(i); i++) {
            if (!(skipped >> i & 1)) {
                run_pass(run, i);
            }
        }
    } else if (strcmp(list, "none") != 0) {
        while (*list) {
            run_pass(run, next_pass(&list));
        }
    }
}

/* Compiles the graph without further passes: the chosen ones have run. */
static void run_back_end(Run *run)
{
    char all[1024] = "";
    const struct accel_compile_options compile = {
        .struct_size = sizeof(compile),
        .skip_passes = all,
        .dump = "",
        .flags = ACCEL_COMPILE_NO_CACHE,
    };

    for (unsigned i = 0; accel_pass_name(i); i++) {
        size_t used = strlen(all);

        snprintf(all + used, sizeof(all) - used, "%s,", accel_pass_name(i));
    }
    if (run->options.emit >= EMIT_ASM) {
        check(accel_graph_compile_for(run->graph, target(run), &compile,
                                      &run->recipe));
        return;
    }

    Plan plan = plan_make(run->graph, target(run), &compile, &run->options);

    if (run->options.emit == EMIT_SVG) {
        write_svg(run->out, &plan);
    } else {
        write_plan(run->out, &plan, run->options.json);
    }
    plan_free(&plan);
}

static void partition(Run *run)
{
    struct accel_graph *whole = run->graph;

    check(accel_graph_partition(whole, &run->options.mesh, &run->graph));
    accel_graph_destroy(whole);
}

static void produce(Run *run)
{
    Options *o = &run->options;
    char *text = NULL;

    if (o->emit == EMIT_DEFAULT) {
        o->emit = run->graph ? EMIT_IR : EMIT_ASM;
    }
    if (!run->graph &&
        (o->emit < EMIT_ASM || o->passes || o->skip || o->mesh.struct_size)) {
        misuse("%s is a recipe, which holds no graph; it takes --emit asm",
               o->input);
    }
    if (o->mesh.struct_size) {
        partition(run);
    }
    if (run->graph) {
        run_passes(run);
    }
    if (run->graph && o->emit >= EMIT_PLAN) {
        run_back_end(run);
    }
    if (o->emit == EMIT_IR) {
        check(accel_graph_to_text(run->graph, &text));
    } else if (o->emit == EMIT_ASM) {
        check(accel_recipe_to_text(run->recipe, &text));
    } else if (o->emit == EMIT_DOT) {
        write_dot(run->out, run->graph);
    } else if (o->emit == EMIT_WHY) {
        write_remarks(run);
    }
    fputs(text ? text : "", run->out);
    free(text);
}

static void write_output(const char *path, const char *text, size_t size)
{
    FILE *out = path ? fopen(path, "w") : stdout;

    if (!out || fwrite(text, 1, size, out) != size || fclose(out)) {
        fail("cannot write %s: %s", path ? path : "the result",
             strerror(errno));
    }
}

static int compiler_main(int argc, char **argv)
{
    Run run = { .options = parse_options(argc, argv) };
    char *text;
    size_t size;

    run.remarks = allocated(json_array());
    run.out = allocated(open_memstream(&text, &size));
    load(&run);
    produce(&run);
    if (ferror(run.out) || fclose(run.out)) {
        fail("out of memory");
    }
    if (run.options.emit == EMIT_RECIPE) {
        check(accel_recipe_save(run.recipe, run.options.output));
    } else {
        write_output(run.options.output, text, size);
    }
    free(text);
    free(run.shown);
    free(run.options.settings);
    free(run.options.symbols);
    json_decref(run.remarks);
    accel_recipe_destroy(run.recipe);
    accel_graph_destroy(run.graph);
    accel_target_destroy(run.profile);
    accel_device_close(run.device);
    return EXIT_SUCCESS;
}

int main(int argc, char **argv)
{
    if (argc > 1 && strcmp(argv[1], "replay") == 0) {
        return replay_main(argc - 1, argv + 1);
    }
    return compiler_main(argc, argv);
}
