/* SPDX-License-Identifier: MIT */
/* accel-smi query: chosen fields, as CSV or JSON. */
#include <stdlib.h>
#include <string.h>

#include "meter.h"
#include "smi.h"

/* The path of each field that holds one value. Groups are one level deep. */
static json_t *list_fields(json_t *blank)
{
    json_t *paths = allocated(json_array()), *value, *member;
    const char *name, *member_name;

    json_object_foreach(blank, name, value)
    {
        if (!json_is_object(value) && !json_is_array(value)) {
            json_array_append_new(paths, json_string(name));
        }
        json_object_foreach(value, member_name, member)
        {
            json_array_append_new(paths,
                                  json_sprintf("%s.%s", name, member_name));
        }
    }
    return paths;
}

/* A group's name stands for all of its fields. */
static json_t *choose_fields(const json_t *all, const char *list)
{
    char *copy = allocated(strdup(list)), *rest = copy;
    json_t *chosen = allocated(json_array()), *path;

    for (const char *word; (word = strsep(&rest, ","));) {
        size_t before = json_array_size(chosen), length, i;

        word += strspn(word, " ");
        length = strlen(word);
        json_array_foreach(all, i, path)
        {
            const char *name = json_string_value(path);

            if (!strncmp(name, word, length) &&
                (!name[length] || name[length] == '.')) {
                json_array_append(chosen, path);
            }
        }
        if (json_array_size(chosen) == before) {
            misuse("there is no field '%s'; --list names them", word);
        }
    }
    free(copy);
    return chosen;
}

/*
 * Quotes as in RFC 4180. A spreadsheet evaluates a cell that looks like a
 * formula even if it is quoted, unless it starts with an apostrophe.
 */
static void print_cell(const json_t *value)
{
    char *text = value_text(value);
    bool formula =
        json_is_string(value) && strspn(text + strspn(text, " "), "=+-@") > 0;
    const char *quote = formula || strpbrk(text, "\",; ") ? "\"" : "";

    printf("%s%s", quote, formula ? "'" : "");
    for (const char *at = text; *at; at++) {
        if (*at == '"') {
            putchar('"');
        }
        putchar(*at);
    }
    fputs(quote, stdout);
    free(text);
}

/* Prints the header if @record is NULL. */
static void print_row(const json_t *record, const json_t *paths)
{
    const json_t *path;
    size_t i;

    json_array_foreach(paths, i, path)
    {
        fputs(i ? "," : "", stdout);
        print_cell(record ? field(record, json_string_value(path)) : path);
    }
    putchar('\n');
}

static void print_csv(const json_t *records, const json_t *paths, bool header)
{
    const json_t *record;
    size_t i;

    if (header) {
        print_row(NULL, paths);
    }
    json_array_foreach(records, i, record)
    {
        print_row(record, paths);
    }
}

static void print_objects(const json_t *records, const json_t *paths)
{
    json_t *rows = allocated(json_array());
    const json_t *record, *path;
    size_t i, j;

    json_array_foreach(records, i, record)
    {
        json_t *row = allocated(json_object());

        json_array_foreach(paths, j, path)
        {
            const char *name = json_string_value(path);

            json_object_set(row, name, field(record, name));
        }
        json_array_append_new(rows, row);
    }
    print_json(stdout, rows);
    json_decref(rows);
}

static void print_names(const json_t *paths, bool json)
{
    if (json) {
        print_json(stdout, paths);
        return;
    }
    for (size_t i = 0; i < json_array_size(paths); i++) {
        puts(json_string_value(json_array_get(paths, i)));
    }
}

static void print_records(const struct options *options, const json_t *paths)
{
    bool processes = options->processes;
    json_t *report = (processes ? report_now : measure)(options->devices);
    const json_t *records = field(report, processes ? "processes" : "devices");

    if (options->json) {
        print_objects(records, paths);
    } else {
        print_csv(records, paths, !options->no_header);
    }
    json_decref(report);
}

static int query(const struct options *options)
{
    json_t *blank, *all, *paths;

    if (options->json && (options->csv || options->no_header)) {
        misuse("--json does not go with --csv or --no-header");
    }
    blank = options->processes ? report_blank_process() : report_blank_device();
    all = list_fields(blank);
    paths = options->fields ? choose_fields(all, options->fields)
                            : json_incref(all);
    if (options->list) {
        print_names(paths, options->json);
    } else {
        print_records(options, paths);
    }
    json_decref(paths);
    json_decref(all);
    json_decref(blank);
    return EXIT_SUCCESS;
}

const struct command query_command = {
    .cli.name = "query",
    .cli.summary = "chosen fields, as CSV or JSON",
    .cli.about = "Print a row for each device. An unknown value is empty, or "
                 "null in JSON.",
    .cli.example =
        "accel-smi query --fields name,health,utilization,power.watts",
    .cli.options = CLI_LIST("device", "fields", "processes", "list", "csv",
                            "json", "no-header"),
    .run = query,
};
