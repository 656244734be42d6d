/* SPDX-License-Identifier: MIT */
/* When to repeat a request that failed, by huggingface_hub's schedule. */
#ifndef LLM_HUB_RETRY_H
#define LLM_HUB_RETRY_H

#include "hub/http.h"

/*
 * Call this after a failed request, with the cause in `err`. If a retry may
 * succeed, it waits, increments `*retries` and returns true.
 */
bool retry_after_pause(Http *http, unsigned *retries, Error *err);

#endif
