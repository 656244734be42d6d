/* SPDX-License-Identifier: MIT */
/* Command lines and their --help, described by tables and handled by argp. */
#include "cli.h"

#include <argp.h>
#include <ctype.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "fail.h"

#define PROGRAM program_invocation_short_name
#define EXIT_MISUSE 2
#define MAX_OPTIONS 64

/* argp's keys. An option without a short form has KEY_FIRST plus its index. */
enum {
    KEY_VERSION = 256,
    KEY_FIRST,
};

/* The rows of a table that one command takes. */
typedef struct Selection {
    const CliCommand *command;
    const CliOption *table, *options[MAX_OPTIONS];
    const char *defaults[MAX_OPTIONS];
    int count;
    int parsed; /* the index in argv after the latest valid option */
} Selection;

static const char *subcommand_name;

void misuse(const char *format, ...)
{
    va_list args;

    fprintf(stderr, "%s: ", PROGRAM);
    va_start(args, format);
    vfprintf(stderr, format, args);
    va_end(args);
    fprintf(stderr, "; see '%s%s%s --help'\n", PROGRAM,
            subcommand_name ? " " : "", subcommand_name ? subcommand_name : "");
    _exit(EXIT_MISUSE);
}

bool cli_scan(const char **text, uint64_t min, uint64_t max, uint64_t *value)
{
    bool has_digit = isdigit((unsigned char)**text);
    char *end;

    errno = 0;
    *value = strtoull(*text, &end, 10);
    *text = end;
    return has_digit && !errno && *value >= min && *value <= max;
}

bool cli_text(const CliOption *option, const char *text)
{
    *(const char **)option->target = text;
    return true;
}

bool cli_number(const CliOption *option, const char *text)
{
    const char *rest = text;
    uint64_t value;

    if (!cli_scan(&rest, (uint64_t)option->min, (uint64_t)option->max,
                  &value) ||
        *rest) {
        misuse("--%s takes a number from %.0Lf to %.0Lf, not '%s'",
               option->name, option->min, option->max, text);
    }
    if (option->size == sizeof(value)) {
        *(uint64_t *)option->target = value;
    } else {
        *(uint32_t *)option->target = (uint32_t)value;
    }
    return true;
}

bool cli_real(const CliOption *option, const char *text)
{
    double *value = option->target;
    char *end;

    *value = strtod(text, &end);
    return end != text && !*end && *value >= option->min &&
           *value <= option->max;
}

bool cli_choice(const CliOption *option, const char *text)
{
    char *list = NULL;

    for (unsigned i = 0; option->choices[i]; i++) {
        if (strcmp(text, option->choices[i]) == 0) {
            *(unsigned *)option->target = (unsigned)option->min + i;
            return true;
        }
    }
    for (const char *const *name = option->choices; *name; name++) {
        list = list ? xasprintf("%s, %s", list, *name) : xasprintf("%s", *name);
    }
    misuse("--%s '%s' is not one of: %s", option->name, text, list);
}

bool cli_join(const CliOption *option, const char *text)
{
    char **list = option->target, *earlier = *list;

    *list =
        xasprintf("%s%s%s", earlier ? earlier : "", earlier ? "," : "", text);
    free(earlier);
    return true;
}

bool cli_profile(const CliOption *option, const char *text)
{
    return *text && !strpbrk(text, ",=") && cli_text(option, text);
}

static Selection select_options(const CliCommand *command,
                                const CliOption *table)
{
    Selection s = { .command = command, .table = table, .parsed = 1 };

    for (; !command->options && table[s.count].help; s.count++) {
        s.options[s.count] = &table[s.count];
    }
    for (; command->options && command->options[s.count]; s.count++) {
        const char *name = command->options[s.count];
        size_t length = strcspn(name, "=");
        const CliOption *row = table;

        while (strncmp(row->name, name, length) != 0 || row->name[length]) {
            row++;
        }
        s.options[s.count] = row;
        s.defaults[s.count] = name[length] ? name + length + 1 : NULL;
    }
    return s;
}

static struct argp_option for_argp(const CliOption *option, int index)
{
    return (struct argp_option){
        option->name,     option->letter ? option->letter : KEY_FIRST + index,
        option->argument, option->optional ? OPTION_ARG_OPTIONAL : 0,
        option->help,
    };
}

/* argp would sort a whole table by name, so it is given one row at a time. */
static void print_option(const CliOption *option, const char *default_text)
{
    struct argp_option rows[2] = { for_argp(option, 0) };
    const struct argp argp = { rows };
    char *help =
        default_text ? xasprintf("%s (%s)", option->help, default_text) : NULL;

    rows[0].doc = help ? help : option->help;
    argp_help(&argp, stdout, ARGP_HELP_LONG, PROGRAM);
    free(help);
}

void cli_print_help(const CliCommand *command, const CliOption *table)
{
    Selection s = select_options(command, table);
    const CliCommand *const *sub = command->subcommands;

    /* Otherwise argp adds a note on short options after each of them. */
    setenv("ARGP_HELP_FMT", "no-dup-args-note", true);
    printf("Usage: %s %s%s%s\n%s\n\n", PROGRAM,
           command->name ? command->name : "", command->name ? " " : "",
           command->usage ? command->usage : "[OPTION]...", command->about);
    for (; sub && *sub; sub++) {
        printf("  %-12s%s\n%s", (*sub)->name, (*sub)->summary,
               sub[1] ? "" : "\nCOMMAND --help lists a command's options.\n\n");
    }
    for (int i = 0; i < s.count; i++) {
        if (s.options[i]->name) {
            print_option(s.options[i], s.defaults[i]);
        } else {
            printf("\n%s\n", s.options[i]->help);
        }
    }
    print_option(&(CliOption){ "help", NULL, "print this help", 'h' }, NULL);
    print_option(&(CliOption){ "version", NULL, "print the version" }, NULL);
    if (command->notes) {
        printf("\n%s\n", command->notes);
    }
    printf("\nExample:\n  %s\n", command->example);
}

static void apply(const CliOption *option, const char *text)
{
    if (option->parse && !option->parse(option, text)) {
        misuse("--%s takes %s, not '%s'", option->name, option->expected, text);
    }
}

/* Reports the first option in @words, which argp has refused. */
static _Noreturn void refuse(const Selection *s, char **words)
{
    while (words[1] && (words[0][0] != '-' || !words[0][1])) {
        words++;
    }
    for (int i = 0; i < s->count && !words[1]; i++) {
        const CliOption *option = s->options[i];
        const char *word = *words + 1;

        if (option->argument &&
            (*word == '-' ? strstr(option->name, word + 1) == option->name
                          : *word == option->letter)) {
            misuse("%s needs a value", *words);
        }
    }
    misuse("there is no option '%s'", *words);
}

static error_t on_key(int key, char *text, struct argp_state *state)
{
    Selection *s = state->input;

    if (key == KEY_VERSION) {
        print_and_exit(xasprintf("%s " QNPU_VERSION "\n", PROGRAM));
    } else if (key == 'h') {
        if (s->command->print_help) {
            s->command->print_help();
        } else {
            cli_print_help(s->command, s->table);
        }
        print_and_exit("");
    }
    for (int i = 0; i < s->count; i++) {
        const CliOption *option = s->options[i];

        if (key == for_argp(option, i).key) {
            apply(option, text);
            if (option->given) {
                *option->given = true;
            }
            s->parsed = state->next;
            return 0;
        }
    }
    return ARGP_ERR_UNKNOWN;
}

char **cli_parse(const CliCommand *command, const CliOption *table, int argc,
                 char **argv)
{
    struct argp_option rows[MAX_OPTIONS + 3] = {
        { "help", 'h' },
        { "version", KEY_VERSION },
    };
    Selection s = select_options(command, table);
    int next;

    subcommand_name = command->name;
    for (int i = 0, count = 2; i < s.count; i++) {
        if (s.options[i]->name) {
            rows[count++] = for_argp(s.options[i], i);
        }
        if (s.defaults[i]) {
            apply(s.options[i], s.defaults[i]);
        }
    }
    if (argp_parse(&(struct argp){ rows, on_key }, argc, argv,
                   ARGP_NO_HELP | ARGP_NO_ERRS |
                       (command->runs_command ? ARGP_NO_ARGS : 0),
                   &next, &s)) {
        refuse(&s, argv + s.parsed);
    }
    if (argv[next] && !command->operands && !command->runs_command) {
        misuse("unexpected argument '%s'", argv[next]);
    }
    return argv + next;
}

const CliCommand *cli_subcommand(const CliCommand *program, int argc,
                                 char **argv)
{
    if (argc < 2 || argv[1][0] == '-') {
        cli_parse(program, &(CliOption){ 0 }, argc, argv);
        misuse("no command given");
    }
    for (const CliCommand *const *sub = program->subcommands; *sub; sub++) {
        if (strcmp(argv[1], (*sub)->name) == 0) {
            return *sub;
        }
    }
    misuse("unknown command '%s'", argv[1]);
}
