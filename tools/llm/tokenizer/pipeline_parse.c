/* SPDX-License-Identifier: MIT */
/* Turn the normalizer and pre-tokenizer of tokenizer.json into steps. */
#include "tokenizer/component.h"
#include "tokenizer/pipeline.h"
#include "tokenizer/unicode.h"
#include "util/utf8.h"

/* What ByteLevel splits on. It is part of GPT-2, so no file spells it out. */
#define GPT2_WORDS                                                   \
    "'(?:[stmd]|re|ve|ll)| ?\\p{L}+| ?\\p{N}+| ?[^\\s\\p{L}\\p{N}]+" \
    "|\\s+(?!\\S)|\\s+"

static bool add_step(Pipeline *pipeline, Step step, Error *err)
{
    if (pipeline->count == MAX_STEPS) {
        pattern_free(step.pattern);
        return fail(err, "there are more than %d steps", MAX_STEPS);
    }
    pipeline->steps[pipeline->count++] = step;
    return true;
}

static bool add_text_step(Pipeline *pipeline, StepKind kind, Span text,
                          Error *err)
{
    return add_step(pipeline, (Step){ .kind = kind, .text = text }, err);
}

/* For these two, a NULL pattern means that `err` is already set. */
static bool add_isolate(Pipeline *pipeline, Pattern *pattern, Error *err)
{
    Step step = { .kind = STEP_ISOLATE, .pattern = pattern };

    return pattern && add_step(pipeline, step, err);
}

static bool add_replace(Pipeline *pipeline, Pattern *pattern, Span text,
                        Error *err)
{
    Step step = { .kind = STEP_REPLACE, .pattern = pattern, .text = text };

    return pattern && add_step(pipeline, step, err);
}

static Pattern *parse_pattern(const json_t *json, Error *err)
{
    const json_t *pattern = field(json, "pattern");
    const json_t *literal = field(pattern, "String");
    const json_t *regex = field(pattern, "Regex");

    if (json_is_string(literal)) {
        return pattern_from_literal(json_span(literal), err);
    }
    if (json_is_string(regex)) {
        return pattern_from_regex(json_span(regex), err);
    }
    error_set_value(err, "pattern", pattern, "a String or a Regex");
    return NULL;
}

static bool parse_form(void *pipeline, const json_t *json, Error *err)
{
    const char *name = json_string_value(field(json, "type"));
    Step step = {
        .kind = STEP_NORMALIZE,
        .form = (strchr(name, 'C') ? FORM_COMPOSED : 0) |
                (strchr(name, 'K') ? FORM_COMPATIBLE : 0),
    };

    return add_step(pipeline, step, err);
}

static bool parse_prepend(void *pipeline, const json_t *json, Error *err)
{
    const json_t *text = field_required(json, "prepend", JSON_STRING, err);

    return text && add_text_step(pipeline, STEP_PREPEND, json_span(text), err);
}

static bool parse_replace(void *pipeline, const json_t *json, Error *err)
{
    const json_t *text = field_required(json, "content", JSON_STRING, err);

    return text && add_replace(pipeline, parse_pattern(json, err),
                               json_span(text), err);
}

static bool parse_split(void *pipeline, const json_t *json, Error *err)
{
    const char *behavior = "";

    if (!field_string(json, "behavior", &behavior, err)) {
        return false;
    }
    if (!streq(behavior, "Isolated")) {
        return fail(err, "the behavior \"%s\" is not supported", behavior);
    }
    /* Ignore "invert": Isolated treats matches and gaps alike. */
    return add_isolate(pipeline, parse_pattern(json, err), err);
}

static bool parse_digits(void *pipeline, const json_t *json, Error *err)
{
    bool each = false;

    return field_bool(json, "individual_digits", &each, err) &&
           add_isolate(
               pipeline,
               pattern_from_regex(span_of(each ? "\\p{N}" : "\\p{N}+"), err),
               err);
}

static bool parse_byte_level(void *pipeline, const json_t *json, Error *err)
{
    bool prefix = true, split = true;

    if (!field_bool(json, "add_prefix_space", &prefix, err) ||
        !field_bool(json, "use_regex", &split, err)) {
        return false;
    }
    if (prefix &&
        !add_text_step(pipeline, STEP_BEGIN_WITH, span_of(" "), err)) {
        return false;
    }
    if (split &&
        !add_isolate(pipeline, pattern_from_regex(span_of(GPT2_WORDS), err),
                     err)) {
        return false;
    }
    return add_step(pipeline, (Step){ .kind = STEP_TO_PRINTABLE }, err);
}

bool metaspace_parse(Metaspace *metaspace, const json_t *json, Error *err)
{
    const json_t *mark = field_required(json, "replacement", JSON_STRING, err);
    const char *scheme = "always";
    size_t end = 0;

    *metaspace = (Metaspace){ .prepend = true, .split = true };
    if (!mark || !field_string(json, "prepend_scheme", &scheme, err) ||
        !field_bool(json, "add_prefix_space", &metaspace->prepend, err) ||
        !field_bool(json, "split", &metaspace->split, err)) {
        return false;
    }
    metaspace->mark = json_span(mark);
    if (!metaspace->mark.size || !utf8_next(metaspace->mark, &end) ||
        end != metaspace->mark.size) {
        return fail_value(err, "replacement", mark, "one character");
    }
    if (streq(scheme, "never")) {
        metaspace->prepend = false;
    } else if (streq(scheme, "first")) {
        metaspace->first_only = true;
    } else if (!streq(scheme, "always")) {
        return fail(err, "the prepend_scheme \"%s\" is not supported", scheme);
    }
    return true;
}

/* Cuts before each mark. */
static bool add_mark_split(Pipeline *pipeline, Span mark, Error *err)
{
    size_t at = 0;
    unsigned character = (unsigned)utf8_next(mark, &at);
    g_autofree char *word =
        g_strdup_printf("\\x{%x}[^\\x{%x}]*", character, character);

    return add_isolate(pipeline, pattern_from_regex(span_of(word), err), err);
}

static bool parse_metaspace(void *pipeline, const json_t *json, Error *err)
{
    Metaspace metaspace;
    StepKind begin;

    if (!metaspace_parse(&metaspace, json, err) ||
        !add_replace(pipeline, pattern_from_literal(span_of(" "), err),
                     metaspace.mark, err)) {
        return false;
    }
    begin = metaspace.first_only ? STEP_BEGIN_FIRST : STEP_BEGIN_WITH;
    return (!metaspace.prepend ||
            add_text_step(pipeline, begin, metaspace.mark, err)) &&
           (!metaspace.split || add_mark_split(pipeline, metaspace.mark, err));
}

bool pipeline_parse_normalizer(Pipeline *pipeline, const json_t *root,
                               Error *err)
{
    static const ComponentType types[] = {
        { "NFC", parse_form },
        { "NFD", parse_form },
        { "NFKC", parse_form },
        { "NFKD", parse_form },
        { "Prepend", parse_prepend, "prepend" },
        { "Replace", parse_replace, REPLACE_KEYS },
        { NULL, NULL },
    };

    return component_parse(root, "normalizer", "normalizers", types, pipeline,
                           err);
}

bool pipeline_parse_pre_tokenizer(Pipeline *pipeline, const json_t *root,
                                  Error *err)
{
    static const ComponentType types[] = {
        { "ByteLevel", parse_byte_level, BYTE_LEVEL_KEYS },
        { "Digits", parse_digits, "individual_digits" },
        { "Metaspace", parse_metaspace, METASPACE_KEYS },
        { "Split", parse_split, "pattern behavior invert" },
        { NULL, NULL },
    };

    return component_parse(root, "pre_tokenizer", "pretokenizers", types,
                           pipeline, err);
}
