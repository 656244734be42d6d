/* SPDX-License-Identifier: MIT */
/*
 * The rule for a model's JSON files: a setting is obeyed, or known to leave the
 * output as it is, or refused by name.
 */
#ifndef LLM_MODEL_KEYS_H
#define LLM_MODEL_KEYS_H

#include "util/json.h"

/* A table of these ends with all zeros. */
typedef struct KnownKeys {
    /* Space-separated. A name may begin or end with the wildcard "*". */
    const char *names;
    /* The one value that is harmless, as JSON; NULL accepts any. */
    const char *only;
    /* A table to include, instead of `names` and `only`. */
    const struct KnownKeys *table;
} KnownKeys;

/* Refuses the first member that is set, and that `known` does not accept. */
bool keys_check(const json_t *object, const KnownKeys *known, Error *err);

/* The same for a file's top level, where --ignore-settings applies. */
bool keys_check_file(const json_t *root, const KnownKeys *known, Error *err);

/* Adds advice on --ignore-settings `key` to the message. Returns false. */
bool keys_offer_to_ignore(const char *key, Error *err);

/* Makes keys_read() drop these comma-separated keys. `names` is not copied. */
void keys_ignore(const char *names);

/* Reads a file of settings. `flags` are those of json_loadb(). */
json_t *keys_read(const char *path, size_t flags, Error *err);

#endif
