/* SPDX-License-Identifier: MIT */
/* The parts of tokenizer.json that have a "type" and may be a Sequence. */
#ifndef LLM_TOKENIZER_COMPONENT_H
#define LLM_TOKENIZER_COMPONENT_H

#include "util/json.h"

typedef struct ComponentType {
    const char *name;
    bool (*parse)(void *target, const json_t *component, Error *err);
    const char *keys; /* its keys other than "type"; see KnownKeys */
} ComponentType;

/* These types occur in several parts of the file. */
#define BYTE_LEVEL_KEYS "add_prefix_space trim_offsets use_regex"
#define METASPACE_KEYS \
    "replacement str_rep prepend_scheme add_prefix_space split"
#define REPLACE_KEYS "pattern content"

/*
 * Parses the member `key` of `root`, if it is set. A Sequence has its parts in
 * `list_key`. `types` ends with a NULL name, and any other type is refused.
 */
bool component_parse(const json_t *root, const char *key, const char *list_key,
                     const ComponentType *types, void *target, Error *err);

#endif
