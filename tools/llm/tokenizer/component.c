/* SPDX-License-Identifier: MIT */
/* The parts of tokenizer.json that have a "type" and may be a Sequence. */
#include "tokenizer/component.h"

#include "model/keys.h"

static bool check_keys(const json_t *component, const char *keys, Error *err)
{
    const KnownKeys known[] = { { "type" }, { keys }, { 0 } };

    return keys_check(component, known, err);
}

/* jansson limits the nesting of JSON, and so the depth of this. */
static bool parse(const json_t *component, const char *list_key,
                  const ComponentType *types, void *target, Error *err)
{
    const json_t *type = field_required(component, "type", JSON_STRING, err);
    const char *name = json_string_value(type);

    if (!name) {
        return false;
    }
    if (streq(name, "Sequence")) {
        json_t *list = field_required(component, list_key, JSON_ARRAY, err);

        for (size_t i = 0; i < json_array_size(list); i++) {
            if (!parse(json_array_get(list, i), list_key, types, target, err)) {
                return false;
            }
        }
        return list && check_keys(component, list_key, err);
    }
    for (; types->name; types++) {
        if (streq(name, types->name)) {
            return (check_keys(component, types->keys, err) &&
                    types->parse(target, component, err)) ||
                   fail_in(err, "%s", name);
        }
    }
    return fail(err, "the type \"%s\" is not supported", name);
}

bool component_parse(const json_t *root, const char *key, const char *list_key,
                     const ComponentType *types, void *target, Error *err)
{
    const json_t *component = field(root, key);

    return !component || parse(component, list_key, types, target, err) ||
           fail_in(err, "%s", key);
}
