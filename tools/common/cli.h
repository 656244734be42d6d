/* SPDX-License-Identifier: MIT */
/* Command lines and their --help, described by tables and handled by argp. */
#ifndef COMMON_CLI_H
#define COMMON_CLI_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef struct CliOption CliOption;

/* Stores @text in the option's target. Returns false if it is not valid. */
typedef bool CliParser(const CliOption *option, const char *text);

/* A row with only @help is a heading. A row of zeros ends the table. */
struct CliOption {
    const char *name, *argument, *help;
    char letter;   /* the short form, if any */
    bool optional; /* the argument may be omitted */
    bool *given;   /* set if the option is on the command line */
    CliParser *parse;
    void *target;
    const char *expected; /* what a valid argument is, for the error message */
    /* For the parsers below. */
    size_t size;
    long double min, max; /* holds any 64-bit integer exactly */
    const char *const *choices;
};

CliParser cli_text, cli_number, cli_real, cli_choice, cli_join, cli_profile;

#define CLI_LIST(...) ((const char *const[]){ __VA_ARGS__, NULL })
#define CLI_PARSE(function, to, what) \
    .parse = (function), .target = (to), .expected = (what)
#define CLI_TEXT(to) CLI_PARSE(cli_text, to, NULL)
/* Into an integer of 32 or 64 bits. */
#define CLI_NUMBER(to, low, high)                                         \
    CLI_PARSE(cli_number, to, NULL), .size = sizeof(*(to)), .min = (low), \
                                     .max = (high)
#define CLI_REAL(to, low, high, what) \
    CLI_PARSE(cli_real, to, what), .min = (low), .max = (high)
/* Into an enum: @first, plus the argument's index in @names. */
#define CLI_CHOICE(to, first, names) \
    CLI_PARSE(cli_choice, to, NULL), .min = (first), .choices = (names)
/* Joins repeated arguments with commas, into a string to free(). */
#define CLI_JOIN(to) CLI_PARSE(cli_join, to, NULL)
#define CLI_PROFILE(to) CLI_PARSE(cli_profile, to, "a profile's name")

typedef struct CliCommand {
    const char *name;    /* NULL for the program itself */
    const char *usage;   /* what follows the name; "[OPTION]..." if NULL */
    const char *summary; /* for the list of subcommands */
    /* Paragraphs of the help: before the options, after them, and last. */
    const char *about, *notes, *example;
    /* The rows that it takes, each as NAME or NAME=DEFAULT; NULL for all. */
    const char *const *options;
    const struct CliCommand *const *subcommands; /* ended by NULL */
    /* Options end at the first operand, which starts another command line. */
    bool runs_command;
    /* Whether it takes operands; if not, one is an error. */
    bool operands;
    void (*print_help)(void); /* replaces the generated help */
} CliCommand;

/*
 * Parses the arguments after argv[0], and returns the operands, ended by NULL.
 * Exits after --help and --version, and on misuse.
 */
char **cli_parse(const CliCommand *command, const CliOption *table, int argc,
                 char **argv);

/* Returns the subcommand that argv[1] names, or exits as cli_parse() does. */
const CliCommand *cli_subcommand(const CliCommand *program, int argc,
                                 char **argv);

void cli_print_help(const CliCommand *command, const CliOption *table);

/* Reads a decimal number from @min to @max at *@text, and steps over it. */
bool cli_scan(const char **text, uint64_t min, uint64_t max, uint64_t *value);

/* Reports a wrong command line, points to --help, and exits with status 2. */
__attribute__((format(printf, 1, 2))) _Noreturn void misuse(const char *format,
                                                            ...);

#endif
