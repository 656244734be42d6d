/* SPDX-License-Identifier: MIT */
/* From a model's name to a folder that holds its files. */
#ifndef LLM_HUB_HUB_H
#define LLM_HUB_HUB_H

#include "util/error.h"

typedef enum {
    /* Make no request if the cache has the complete model. */
    HUB_IF_MISSING,
    /* Ask the hub what the revision is now, and verify the cached files. */
    HUB_REFRESH,
} HubPolicy;

/*
 * `model` is a folder, which is returned as it is, or a name on the hub, whose
 * snapshot in the cache is returned. The caller frees the result.
 */
char *hub_locate(const char *model, const char *revision, HubPolicy policy,
                 Error *err);

#endif
