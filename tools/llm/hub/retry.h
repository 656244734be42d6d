/* SPDX-License-Identifier: MIT */
/* When to repeat a request that failed, by huggingface_hub's schedule. */
#ifndef LLM_HUB_RETRY_H
#define LLM_HUB_RETRY_H

#include "hub/http.h"

/*
 * Follows a failed request, whose cause is in `err`. If another may succeed, it
 * waits, counts it in `*retries` and returns true.
 */
bool retry_after_pause(Http *http, unsigned *retries, Error *err);

#endif
