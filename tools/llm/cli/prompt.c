/* SPDX-License-Identifier: MIT */
/* The prompts, from whichever option gives them. */
#include "cli/prompt.h"

#include <ctype.h>
#include <strings.h>
#include <unistd.h>

#include "util/file.h"

enum {
    MAX_PROMPT_SIZE = 16 << 20, /* about four million tokens */
    MAX_PROMPTS_SIZE = 256 << 20,
};

static const char *name_of(const char *path)
{
    return streq(path, "-") ? "standard input" : path;
}

static bool read_text(const char *path, size_t limit, GString *text, Error *err)
{
    if (streq(path, "-")
            ? !file_read_fd(STDIN_FILENO, name_of(path), limit, text, err)
            : !file_read(path, limit, text, err)) {
        return false;
    }
    text_remove_bom(text);
    text_remove_carriage_returns(text);
    return true;
}

bool prompt_read(const Options *options, const Tokenizer *tokenizer, Ids *ids,
                 Error *err)
{
    g_autoptr(GString) text = g_string_new(NULL);

    if (options->prompt_ids.count) {
        ids_append(ids, &options->prompt_ids);
        return true;
    }
    if (!options->prompt_file) {
        g_string_append(text, options->prompt);
    } else if (!read_text(options->prompt_file, MAX_PROMPT_SIZE, text, err)) {
        return false;
    }
    return tokenizer_encode(tokenizer, string_span(text), ids, err) ||
           fail_in(err, "prompt");
}

void prompt_locate_error(const char *path, size_t line, Error *err)
{
    error_prepend(err, "%s: line %zu", name_of(path), line);
}

static bool has_json_suffix(const char *path)
{
    const char *suffix = strrchr(path, '.');

    return suffix && (strcasecmp(suffix, ".jsonl") == 0 ||
                      strcasecmp(suffix, ".ndjson") == 0);
}

static json_t *parse_json(Span text, json_error_t *cause)
{
    return json_loadb(
        text.data, text.size,
        JSON_DECODE_ANY | JSON_ALLOW_NUL | JSON_DECODE_INT_AS_REAL, cause);
}

static bool encode_json(const Tokenizer *tokenizer, Span line, Ids *ids,
                        Error *err)
{
    json_error_t cause;
    json_auto_t *root = parse_json(line, &cause);
    const json_t *prompt = root;

    if (!root) {
        return fail(err, "invalid JSON at column %d: %s", cause.column,
                    cause.text);
    }
    if (json_is_object(root)) {
        prompt = field_required(root, "prompt", JSON_STRING, err);
    } else if (!json_is_string(root)) {
        return fail(err, "it must be a string, or an object with a \"prompt\"");
    }
    return prompt && tokenizer_encode(tokenizer, json_span(prompt), ids, err);
}

static bool encode_plain(const Tokenizer *tokenizer, Span line, Ids *ids,
                         Error *err)
{
    if (memchr(line.data, '\0', line.size)) {
        return fail(err, "it has a NUL byte; save the file as UTF-8");
    }
    return tokenizer_encode(tokenizer, line, ids, err);
}

/* Consumes the line at `*at`. Returns false if it is blank. */
static bool take_line(Span text, size_t *at, Span *line)
{
    size_t end = *at;
    bool filled = false;

    for (; end < text.size && text.data[end] != '\n' && text.data[end] != '\r';
         end++) {
        filled |= text.data[end] != ' ' && text.data[end] != '\t';
    }
    *line = span_slice(text, *at, end);
    *at = end + 1;
    return filled;
}

/* Whether `text` begins with these characters, ignoring white space. */
static bool begins_like(Span text, const char *characters)
{
    for (size_t at = 0; *characters && at < text.size; at++) {
        if (text.data[at] == *characters) {
            characters++;
        } else if (!isspace((unsigned char)text.data[at])) {
            break;
        }
    }
    return !*characters;
}

/*
 * Whether the text is meant as JSON, even if it is not valid JSON Lines. Prose
 * can have a line in quotes, so strings count only if every line begins as one.
 */
static bool looks_like_json(Span text)
{
    bool all_quoted = true, any_string = false;

    if (begins_like(text, "{\"") || begins_like(text, "[{\"") ||
        begins_like(text, "[\"")) {
        return true;
    }
    for (size_t at = 0; at < text.size;) {
        Span line;

        if (!take_line(text, &at, &line)) {
            continue;
        }
        if (begins_like(line, "{\"")) {
            return true;
        }
        all_quoted = all_quoted && begins_like(line, "\"");
        if (all_quoted && !any_string) {
            json_auto_t *string = parse_json(line, NULL);

            any_string = string != NULL;
        }
    }
    return all_quoted && any_string;
}

bool prompt_read_lines(const Options *options, const Tokenizer *tokenizer,
                       PromptVisitor *visit, void *opaque, Error *err)
{
    const char *path = options->prompts;
    PromptsFormat format = options->prompts_format;
    bool json = format ? format == PROMPTS_JSON : has_json_suffix(path);
    bool guessed, any = false;
    g_autoptr(GString) text = g_string_new(NULL);

    if (!read_text(path, MAX_PROMPTS_SIZE, text, err)) {
        return false;
    }
    guessed = !format && !json && looks_like_json(string_span(text));
    json |= guessed;
    for (size_t at = 0, number = 1; at < text->len; number++) {
        autoids Ids ids = { 0 };
        Span line;

        if (!take_line(string_span(text), &at, &line)) {
            continue;
        }
        if (!(json ? encode_json : encode_plain)(tokenizer, line, &ids, err) ||
            !visit(opaque, &ids, number, err)) {
            if (guessed) {
                error_append(err, "it was read as JSON Lines, with one value "
                                  "on each line; if it is plain text, give "
                                  "--prompts-format text");
            }
            prompt_locate_error(path, number, err);
            return false;
        }
        any = true;
    }
    return any || fail(err, "%s has no prompts", name_of(path));
}
