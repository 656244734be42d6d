/* SPDX-License-Identifier: MIT */
/* JSON files, and fields whose type and range are checked. */
#include "util/json.h"

#include <float.h>
#include <inttypes.h>

#include "util/file.h"

/* The largest tokenizer.json files in use are about 35 MB. */
enum {
    MAX_FILE_SIZE = 256 << 20
};

static json_t *parse_object(Span text, size_t flags, Error *err)
{
    json_error_t cause;
    json_t *root;

    if (span_starts_with(text, span_of("version https://git-lfs"))) {
        error_set(err, LFS_POINTER_MESSAGE);
        return NULL;
    }
    root = json_loadb(text.data, text.size, flags | JSON_ALLOW_NUL, &cause);
    if (!root) {
        error_set(err, "invalid JSON at line %d, column %d: %s", cause.line,
                  cause.column, cause.text);
    } else if (!json_is_object(root)) {
        error_set(err, "the JSON is a list, but must be an object");
        json_decref(root);
        root = NULL;
    }
    return root;
}

json_t *json_parse_object(Span text, Error *err)
{
    return parse_object(text, 0, err);
}

json_t *json_read_object(const char *path, size_t flags, Error *err)
{
    g_autoptr(GString) text = g_string_new(NULL);
    json_t *root;

    if (!file_read(path, MAX_FILE_SIZE, text, err)) {
        return NULL;
    }
    text_remove_bom(text);
    root = parse_object(string_span(text), flags, err);
    if (!root) {
        error_prepend(err, "%s", path);
    }
    return root;
}

json_t *field(const json_t *object, const char *key)
{
    json_t *value = json_object_get(object, key);

    return json_is_null(value) ? NULL : value;
}

void error_set_value(Error *err, const char *name, const json_t *value,
                     const char *expected)
{
    enum {
        SHOWN = 60
    };
    g_autofree char *text =
        value ? json_dumps(value, JSON_ENCODE_ANY | JSON_REAL_PRECISION(15))
              : NULL;

    error_set(err, "\"%s\" is %.*s%s, but must be %s", name, SHOWN,
              text ? text : "missing",
              text && strlen(text) > SHOWN ? "..." : "", expected);
}

bool json_is_within(const json_t *value, int64_t least, int64_t most)
{
    return json_is_integer(value) && json_integer_value(value) >= least &&
           json_integer_value(value) <= most;
}

bool field_int(const json_t *object, const char *key, int64_t least,
               int64_t most, int64_t *value, Error *err)
{
    const json_t *member = field(object, key);

    if (member && !json_is_within(member, least, most)) {
        g_autofree char *range = g_strdup_printf(
            "a whole number from %" PRId64 " to %" PRId64, least, most);

        return fail_value(err, key, member, range);
    }
    if (member) {
        *value = json_integer_value(member);
    }
    return true;
}

bool field_positive(const json_t *object, const char *key, double *value,
                    Error *err)
{
    const json_t *member = field(object, key);
    double number = json_number_value(member);

    if (member && !(number >= FLT_MIN && number <= FLT_MAX)) {
        return fail_value(err, key, member, "a positive number that fits f32");
    }
    if (member) {
        *value = number;
    }
    return true;
}

bool field_bool(const json_t *object, const char *key, bool *value, Error *err)
{
    const json_t *member = field(object, key);

    if (member && !json_is_boolean(member)) {
        return fail_value(err, key, member, "true or false");
    }
    if (member) {
        *value = json_is_true(member);
    }
    return true;
}

bool field_string(const json_t *object, const char *key, const char **value,
                  Error *err)
{
    const json_t *member = field(object, key);

    if (member && !json_is_string(member)) {
        return fail_value(err, key, member, "a string");
    }
    if (member) {
        *value = json_string_value(member);
    }
    return true;
}

json_t *field_required(const json_t *object, const char *key, json_type type,
                       Error *err)
{
    static const char *const names[JSON_NULL + 1] = {
        [JSON_OBJECT] = "an object",
        [JSON_ARRAY] = "a list",
        [JSON_STRING] = "a string",
        [JSON_INTEGER] = "a whole number",
    };
    json_t *member = json_object_get(object, key);

    if (!member || json_typeof(member) != type) {
        error_set_value(err, key, member, names[type]);
        return NULL;
    }
    return member;
}

json_t *json_from_ids(const Ids *ids)
{
    json_t *list = json_array();

    for (size_t i = 0; i < ids->count; i++) {
        json_array_append_new(list, json_integer(ids->data[i]));
    }
    return list;
}

void json_print(const json_t *value)
{
    json_dumpf(value, stdout, JSON_REAL_PRECISION(6));
    putchar('\n');
}
