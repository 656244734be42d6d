/* SPDX-License-Identifier: MIT */
/* JSON files, and fields whose type and range are checked. */
#ifndef LLM_UTIL_JSON_H
#define LLM_UTIL_JSON_H

#include <jansson.h>

#include "util/memory.h"

/* Both return an object, or NULL. `flags` are those of json_loadb(). */
json_t *json_parse_object(Span text, Error *err);
json_t *json_read_object(const char *path, size_t flags, Error *err);

/* The member, or NULL if it is absent or null: Python's None means unset. */
json_t *field(const json_t *object, const char *key);

/* Each leaves `*value` as it is when the field is unset. */
bool field_int(const json_t *object, const char *key, int64_t least,
               int64_t most, int64_t *value, Error *err);
bool field_positive(const json_t *object, const char *key, double *value,
                    Error *err);
bool field_bool(const json_t *object, const char *key, bool *value, Error *err);
bool field_string(const json_t *object, const char *key, const char **value,
                  Error *err);

/* The member if it has that type, or NULL with a message. */
json_t *field_required(const json_t *object, const char *key, json_type type,
                       Error *err);

/* Sets the message `"NAME" is VALUE, but must be EXPECTED`. */
void error_set_value(Error *err, const char *name, const json_t *value,
                     const char *expected);
#define fail_value(...) (error_set_value(__VA_ARGS__), false)

/* Whether `value` is a whole number from `least` to `most`. */
bool json_is_within(const json_t *value, int64_t least, int64_t most);

static inline Span json_span(const json_t *string)
{
    return (Span){ json_string_value(string), json_string_length(string) };
}

json_t *json_from_ids(const Ids *ids);

/* Prints `value` on stdout as one line. */
void json_print(const json_t *value);

#endif
