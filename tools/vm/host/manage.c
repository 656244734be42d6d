/* SPDX-License-Identifier: MIT */
/* The subcommands, which act on a VM that is already running. */
#include "manage.h"

#include <jansson.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "client.h"
#include "options.h"
#include "registry.h"

#define DESCRIBE_TIMEOUT_MS 10000

typedef struct Arguments {
    const char *subcommand;
    const char *vm;
    const char *device;
    bool clear;
    bool list;
    bool json;
    bool stop;
    char **rest;
} Arguments;

static void connect_by_name(Link *link, const char *name)
{
    Words names = { 0 };
    int fd;

    if (!name) {
        registry_list(&names);
        if (!names.count) {
            die("no named VM is running; start one with "
                "'accel-vm --name NAME --detach'");
        }
        if (names.count > 1) {
            misuse("%zu VMs are running; choose one with --vm", names.count);
        }
        name = names.items[0];
    }
    options_check_name(name);
    fd = registry_connect(name);
    if (fd < 0) {
        die("there is no VM named '%s'; see 'accel-vm list'", name);
    }
    link_open(link, fd);
    words_free(&names);
}

/* Returns false unless we are inside a guest. */
static bool connect_to_agent(Link *link)
{
    struct sockaddr_un address = { AF_UNIX, GUEST_CONTROL };
    int fd;

    if (access(GUEST_CONTROL, F_OK) < 0) {
        return false;
    }
    fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (connect(fd, (struct sockaddr *)&address, sizeof(address)) < 0) {
        die("cannot reach the host through " GUEST_CONTROL ": %m");
    }
    link_open(link, fd);
    return true;
}

/* Returns the reply's text, or exits if the request is refused. */
static char *request(const Arguments *args, const char *verb, const char *text)
{
    Message message;
    char *reply;
    Link link;

    if (args->vm || !connect_to_agent(&link)) {
        connect_by_name(&link, args->vm);
        client_expect(&link, MSG_READY, &message);
    }
    link_send_words(&link, MSG_REQUEST, 0, verb, args->device, text, NULL);
    reply = client_await_reply(&link);
    link_close(&link);
    return reply;
}

static void no_more(char **rest)
{
    if (*rest) {
        misuse("unexpected argument '%s'", *rest);
    }
}

static const char *text_of(const json_t *object, const char *key)
{
    const char *text = json_string_value(json_object_get(object, key));

    return text ? text : "-";
}

static long long number_of(const json_t *object, const char *key)
{
    return json_integer_value(json_object_get(object, key));
}

static void print_vm(const json_t *vm)
{
    printf("%-20s %-9s %-8lld %-8s %lld\n", text_of(vm, "name"),
           text_of(vm, "state"), number_of(vm, "devices"),
           text_of(vm, "kernel"), number_of(vm, "qemu_pid"));
}

static void print_fault(const json_t *fault)
{
    const char *state = "-";

    if (json_is_true(json_object_get(fault, "active"))) {
        state = "active";
    } else if (json_is_true(json_object_get(fault, "armed"))) {
        state = "armed";
    }
    printf("%-20s %-7s %-6lld %s\n", text_of(fault, "name"), state,
           number_of(fault, "fired"), text_of(fault, "description"));
}

/* Takes over the rows. */
static int print_table(const Arguments *args, json_t *rows, const char *heading,
                       void (*print_row)(const json_t *row))
{
    if (args->json) {
        json_dumpf(rows, stdout, JSON_INDENT(2));
        putchar('\n');
    } else {
        puts(heading);
        for (size_t i = 0; i < json_array_size(rows); i++) {
            print_row(json_array_get(rows, i));
        }
    }
    json_decref(rows);
    if (fflush(stdout) != 0) {
        die("cannot write the list: %m");
    }
    return 0;
}

/* Returns NULL for a VM that has gone since it was listed. */
static json_t *describe(const char *name)
{
    int64_t deadline = now_ms() + DESCRIBE_TIMEOUT_MS;
    int fd = registry_connect(name);
    json_t *description = NULL;
    Message message;
    Link link;

    if (fd < 0) {
        return NULL;
    }
    link_open(&link, fd);
    link_send_words(&link, MSG_DESCRIBE, 0, NULL);
    while (!description && link_wait(&link, &message, deadline)) {
        if (message.type == MSG_REPLY) {
            description = json_loads(message_word(&message, 1), 0, NULL);
        }
    }
    link_close(&link);
    return description;
}

static int run_list(const Arguments *args)
{
    json_t *rows = json_array();
    Words names = { 0 };

    no_more(args->rest);
    registry_list(&names);
    words_sort(&names);
    for (size_t i = 0; i < names.count; i++) {
        json_array_append_new(rows, describe(names.items[i]));
    }
    words_free(&names);
    return print_table(args, rows,
                       "NAME                 STATE     DEVICES  KERNEL   QEMU",
                       print_vm);
}

static int run_exec(const Arguments *args)
{
    char **command = args->rest;
    const char *name = args->vm;
    Link link;
    int status;

    /* "exec NAME -- COMMAND" can mean nothing else. */
    if (!name && strcmp(command[-1], "--") != 0 && command[0] && command[1] &&
        strcmp(command[1], "--") == 0) {
        name = command[0];
        command += 2;
    }
    connect_by_name(&link, name);
    status = client_run(&link, command);
    link_close(&link);
    return status;
}

static int run_attach(const Arguments *args)
{
    const char *word = *args->rest;
    long number = 0;
    Link link;
    int status;

    if (word && !parse_number(word, 1, INT_MAX, &number)) {
        misuse("attach takes a command's number, not '%s'", word);
    }
    no_more(args->rest + !!word);
    connect_by_name(&link, args->vm);
    status = client_attach(&link, number);
    link_close(&link);
    return status;
}

/* The VM's name is free again once its supervisor hangs up. */
static void await_hangup(Link *link)
{
    Message message;

    while (link_wait(link, &message, NO_DEADLINE)) {
    }
}

static int run_save(const Arguments *args)
{
    const char *file = *args->rest;
    char *here = getcwd(NULL, 0), *path;
    Message ready;
    Link link;

    if (!file || !*file) {
        misuse("save needs a file to write");
    }
    no_more(args->rest + 1);
    if (*file != '/' && !here) {
        die("cannot find the working directory: %m");
    }
    path =
        *file == '/' ? xasprintf("%s", file) : xasprintf("%s/%s", here, file);
    connect_by_name(&link, args->vm);
    client_expect(&link, MSG_READY, &ready);
    link_send_words(&link, MSG_SAVE, 0, path, args->stop ? "1" : "0", NULL);
    free(client_await_reply(&link));
    if (args->stop) {
        await_hangup(&link);
    }
    link_close(&link);
    free(path);
    free(here);
    return 0;
}

static int run_stop(const Arguments *args)
{
    bool positional = !args->vm && *args->rest;
    Message message;
    Link link;
    int status;

    no_more(args->rest + positional);
    connect_by_name(&link, positional ? *args->rest : args->vm);
    link_send_words(&link, MSG_SHUTDOWN, 0, NULL);
    client_expect(&link, MSG_FINAL_STATUS, &message);
    status = client_final_status(&message);
    await_hangup(&link);
    link_close(&link);
    return status;
}

static int run_inject(const Arguments *args)
{
    const char *fault = *args->rest;

    if (args->list ? args->clear : args->json) {
        misuse("--json goes with --list, and --clear does not");
    }
    no_more(args->rest + (fault && !args->list));
    if (args->list) {
        char *text = request(args, "list", "");
        json_t *faults = json_loads(text, 0, NULL);

        free(text);
        return print_table(args, faults,
                           "FAULT                STATE   FIRED  DESCRIPTION",
                           print_fault);
    }
    if (args->clear) {
        free(request(args, "clear", fault ? fault : "all"));
        return 0;
    }
    if (!fault) {
        misuse("inject needs a fault; 'accel-vm inject --list' names them");
    }
    free(request(args, "inject", fault));
    return 0;
}

static int run_hotplug(const Arguments *args)
{
    no_more(args->rest);
    free(request(args, args->subcommand, ""));
    return 0;
}

typedef struct Subcommand {
    const char *name;
    const char *options[6]; /* those that it takes, ended by NULL */
    int (*run)(const Arguments *args);
} Subcommand;

static const Subcommand *find_subcommand(const char *word)
{
    static const Subcommand subcommands[] = {
        { "list", { "json" }, run_list },
        { "exec", { "vm" }, run_exec },
        { "stop", { "vm" }, run_stop },
        { "inject", { "vm", "device", "clear", "list", "json" }, run_inject },
        { "plug", { "vm", "device" }, run_hotplug },
        { "unplug", { "vm", "device" }, run_hotplug },
        { "save", { "vm", "stop" }, run_save },
        { "attach", { "vm" }, run_attach },
    };

    for (size_t i = 0; i < COUNT(subcommands); i++) {
        if (strcmp(word, subcommands[i].name) == 0) {
            return &subcommands[i];
        }
    }
    return NULL;
}

bool manage_is_subcommand(const char *word)
{
    return find_subcommand(word);
}

/* Checks the number, and keeps it as text for the request. */
static bool parse_device(const CliOption *option, const char *text)
{
    int slot;

    cli_number(
        &(CliOption){ option->name, CLI_NUMBER(&slot, 0, MAX_SLOTS - 1) },
        text);
    return cli_text(option, text);
}

int manage_main(int argc, char **argv)
{
    const Subcommand *subcommand = find_subcommand(argv[0]);
    const CliCommand command = {
        .name = subcommand->name,
        .options = subcommand->options,
        .runs_command = subcommand->run == run_exec,
        .operands = true,
        .print_help = options_print_help,
    };
    Arguments args = { .subcommand = argv[0], .device = "" };
    const CliOption table[] = {
        { "vm", "NAME", CLI_TEXT(&args.vm) },
        { "device", "N", CLI_PARSE(parse_device, &args.device, NULL) },
        { "clear", .given = &args.clear },
        { "list", .given = &args.list },
        { "json", .given = &args.json },
        { "stop", .given = &args.stop },
        { 0 },
    };

    args.rest = cli_parse(&command, table, argc, argv);
    return subcommand->run(&args);
}
