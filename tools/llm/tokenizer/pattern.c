/* SPDX-License-Identifier: MIT */
/* Searching valid UTF-8 with the patterns of tokenizer.json, over PCRE2. */
#include "tokenizer/pattern.h"

#include <ctype.h>
#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

/* The letters that mean the same after a backslash in both syntaxes. */
#define COMMON_ESCAPES "dDfnrtx"

struct Pattern {
    pcre2_code *code;
    pcre2_match_data *data;
};

static void set_pcre2_error(Error *err, const char *what, int code)
{
    PCRE2_UCHAR text[256];

    pcre2_get_error_message(code, text, sizeof(text));
    error_set(err, "%s: %s", what, (const char *)text);
}

static Pattern *compile(Span source, uint32_t options, Error *err)
{
    PCRE2_SIZE offset;
    Pattern *pattern;
    int cause;
    pcre2_code *code =
        pcre2_compile((PCRE2_SPTR)source.data, source.size, options | PCRE2_UTF,
                      &cause, &offset, NULL);

    if (!code) {
        set_pcre2_error(err, "invalid pattern", cause);
        return NULL;
    }
    /* Where there is no JIT, the interpreter gives the same matches. */
    pcre2_jit_compile(code, PCRE2_JIT_COMPLETE);
    pattern = xcalloc(1, sizeof(*pattern));
    pattern->code = code;
    pattern->data = pcre2_match_data_create(1, NULL);
    return pattern;
}

/* The state of translating a pattern from Oniguruma's syntax to PCRE2's. */
typedef struct Translation {
    GString *source;
    bool in_class;
    unsigned depth;    /* of groups, from 1 */
    unsigned caseless; /* the depth from which case is ignored, or 0 */
} Translation;

static bool begins(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

static bool is_common_group(const char *rest)
{
    static const char *const groups[] = {
        "(?:", "(?=", "(?!", "(?<=", "(?<!", "(?>", "(?i:",
    };

    for (size_t i = 0; i < G_N_ELEMENTS(groups); i++) {
        if (begins(rest, groups[i])) {
            return true;
        }
    }
    return rest[1] != '?' && rest[1] != '*';
}

/*
 * The length of the construct at `rest` if the two syntaxes read it
 * differently, or else 0.
 */
static size_t ambiguous_size(const Translation *t, const char *rest)
{
    size_t digits = strspn(rest + 1, "0123456789");

    /* Oniguruma takes \x80 and above as bytes, not as characters. */
    if (begins(rest, "\\x") && isxdigit((unsigned char)rest[2]) &&
        rest[2] > '7') {
        return 4;
    }
    if (rest[0] == '\\') {
        bool alnum = isalnum((unsigned char)rest[1]);

        return alnum && !strchr(COMMON_ESCAPES, rest[1]) ? 2 : 0;
    }
    if (t->in_class) {
        return rest[0] == '[' ? 1 : begins(rest, "&&") ? 2 : 0;
    }
    /* In mid-pattern, the two differ on how (?i) affects later alternatives. */
    if (rest[0] == '(' && !is_common_group(rest)) {
        return !t->source->len && begins(rest, "(?i)") ? 0 : 3;
    }
    if (isdigit((unsigned char)rest[0]) && begins(rest + 1, "}+")) {
        return 3;
    }
    if (rest[0] == '{' && digits && begins(rest + 1 + digits, "}?")) {
        return digits + 3;
    }
    return begins(rest, "{,") ? 2 : 0;
}

static bool is_script(Span name)
{
    g_autofree char *probe =
        g_strdup_printf("\\p{sc:%.*s}", (int)name.size, name.data);
    Error ignored;
    Pattern *pattern = compile(span_of(probe), 0, &ignored);
    bool known = pattern != NULL;

    pattern_free(pattern);
    return known;
}

/*
 * In PCRE2, a bare script name also matches characters that the script shares
 * with others, such as CJK punctuation. Returns the bytes consumed, or 0.
 */
static size_t translate_property(Translation *t, const char *rest, Error *err)
{
    size_t start = strlen("\\p{") + (rest[3] == '^');
    Span name = { rest + start, strcspn(rest + start, "}:=&") };

    if (name.data[name.size] != '}' || t->caseless) {
        error_set(err, "\"%.*s\" in a pattern is not supported%s",
                  (int)(start + name.size + 1), rest,
                  t->caseless ? " where case is ignored" : "");
        return 0;
    }
    string_append(t->source, (Span){ rest, start });
    g_string_append(t->source, is_script(name) ? "sc:" : "");
    string_append(t->source, (Span){ name.data, name.size + 1 });
    return start + name.size + 1;
}

static void follow_nesting(Translation *t, const char *rest)
{
    if (t->in_class || rest[0] == '[') {
        t->in_class = rest[0] != ']';
    } else if (rest[0] == '(') {
        t->depth++;
        if (!t->caseless && begins(rest, "(?i")) {
            t->caseless = t->depth - (rest[3] == ')');
        }
    } else if (rest[0] == ')' && t->depth-- == t->caseless) {
        t->caseless = 0;
    }
}

/* Translates the construct at `rest`. Returns its size, or 0. */
static size_t translate_next(Translation *t, const char *rest, Error *err)
{
    size_t size = rest[0] == '\\' && rest[1] ? 2 : 1, ambiguous;

    if (begins(rest, "\\p{") || begins(rest, "\\P{")) {
        return translate_property(t, rest, err);
    }
    /* PCRE2's \s also matches U+180E, which is no longer a space. */
    if (begins(rest, "\\s") || begins(rest, "\\S")) {
        string_append(t->source, span_of(rest[1] == 's' ? "\\p{White_Space}"
                                                        : "\\P{White_Space}"));
        return size;
    }
    ambiguous = rest[0] ? ambiguous_size(t, rest) : 0;
    if (ambiguous) {
        error_set(err, "\"%.*s\" in a pattern is not supported", (int)ambiguous,
                  rest);
        return 0;
    }
    follow_nesting(t, rest);
    string_append(t->source, (Span){ rest, size });
    return size;
}

Pattern *pattern_from_regex(Span regex, Error *err)
{
    g_autoptr(GString) original = g_string_new(NULL);
    Translation t = { .source = g_string_new(NULL), .depth = 1 };
    Pattern *pattern = NULL;
    size_t size = 1;

    string_append(original, regex);
    for (size_t at = 0; size && at < regex.size; at += size) {
        size = translate_next(&t, original->str + at, err);
    }
    if (size) {
        pattern =
            compile(string_span(t.source), PCRE2_UCP | PCRE2_MULTILINE, err);
    }
    g_string_free(t.source, TRUE);
    return pattern;
}

Pattern *pattern_from_literal(Span literal, Error *err)
{
    return compile(literal, PCRE2_LITERAL, err);
}

void pattern_free(Pattern *pattern)
{
    if (pattern) {
        pcre2_match_data_free(pattern->data);
        pcre2_code_free(pattern->code);
        free(pattern);
    }
}

bool pattern_find(Pattern *pattern, Span text, size_t from, Match *match,
                  Error *err)
{
    /* Checking the text again at every match would take quadratic time. */
    int result = pcre2_match(pattern->code, (PCRE2_SPTR)text.data, text.size,
                             from, PCRE2_NO_UTF_CHECK, pattern->data, NULL);

    *match = (Match){ result >= 0, text.size, text.size };
    if (match->found) {
        const PCRE2_SIZE *offsets = pcre2_get_ovector_pointer(pattern->data);

        match->start = offsets[0];
        match->end = offsets[1];
    } else if (result != PCRE2_ERROR_NOMATCH) {
        set_pcre2_error(err, "the tokenizer's pattern failed", result);
        return false;
    }
    return true;
}
