/* SPDX-License-Identifier: MIT */
/* Refuse the settings that are neither obeyed nor known to be harmless. */
#include "model/keys.h"

static const char *ignored_names = "";

/* Consumes the next name of a list. Returns an empty span at the end. */
static Span next_name(const char **list)
{
    Span name;

    *list += strspn(*list, ", ");
    name = (Span){ *list, strcspn(*list, ", ") };
    *list += name.size;
    return name;
}

static bool matches(Span name, Span key)
{
    if (name.data[name.size - 1] == '*') {
        return span_starts_with(key, span_slice(name, 0, name.size - 1));
    }
    if (name.data[0] == '*') {
        return span_ends_with(key, span_slice(name, 1, name.size));
    }
    return key.size == name.size && span_starts_with(key, name);
}

static bool is_listed(const char *list, const char *key)
{
    for (Span name; (name = next_name(&list)).size;) {
        if (matches(name, span_of(key))) {
            return true;
        }
    }
    return false;
}

static const KnownKeys *find(const KnownKeys *known, const char *key)
{
    for (; known->names || known->table; known++) {
        const KnownKeys *row = known->table ? find(known->table, key) : NULL;

        if (row || (known->names && is_listed(known->names, key))) {
            return row ? row : known;
        }
    }
    return NULL;
}

static bool equals(const json_t *value, const char *text)
{
    json_auto_t *other = json_loads(text, JSON_DECODE_ANY, NULL);

    return json_is_number(value) && json_is_number(other)
               ? json_number_value(value) == json_number_value(other)
               : json_equal(value, other);
}

/* Returns the first refused key, with the reason in `err`; or NULL. */
static const char *first_refused(const json_t *object, const KnownKeys *known,
                                 Error *err)
{
    const char *key;
    json_t *value;

    json_object_foreach((json_t *)object, key, value)
    {
        const KnownKeys *row = find(known, key);

        if (json_is_null(value)) {
            continue;
        }
        if (!row) {
            error_set(err, "the setting \"%s\" is not supported", key);
            return key;
        }
        if (row->only && !equals(value, row->only)) {
            error_set_value(err, key, value, row->only);
            error_append(err, "no other value is supported");
            return key;
        }
    }
    return NULL;
}

bool keys_check(const json_t *object, const KnownKeys *known, Error *err)
{
    return !first_refused(object, known, err);
}

bool keys_check_file(const json_t *root, const KnownKeys *known, Error *err)
{
    const char *key = first_refused(root, known, err);

    return !key || keys_offer_to_ignore(key, err);
}

bool keys_offer_to_ignore(const char *key, Error *err)
{
    error_append(err, "`--ignore-settings %s` runs the model without it", key);
    return false;
}

void keys_ignore(const char *names)
{
    ignored_names = names;
}

json_t *keys_read(const char *path, size_t flags, Error *err)
{
    json_t *root = json_read_object(path, flags, err);
    const char *list = ignored_names;

    for (Span name; root && (name = next_name(&list)).size;) {
        json_object_deln(root, name.data, name.size);
    }
    return root;
}
