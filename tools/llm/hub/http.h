/* SPDX-License-Identifier: MIT */
/* Requests to the hub. The token is sent only to the endpoint's origin. */
#ifndef LLM_HUB_HTTP_H
#define LLM_HUB_HTTP_H

#include "hub/settings.h"
#include "util/memory.h"

enum {
    HTTP_OK = 200,
    HTTP_PARTIAL_CONTENT = 206,
    HTTP_BAD_REQUEST = 400,
    HTTP_UNAUTHORIZED = 401,
    HTTP_FORBIDDEN = 403,
    HTTP_NOT_FOUND = 404,
    HTTP_REQUEST_TIMEOUT = 408,
    HTTP_RANGE_NOT_SATISFIABLE = 416,
    HTTP_TOO_MANY_REQUESTS = 429,
    HTTP_SERVER_ERROR = 500,
};

typedef struct Http Http;

/*
 * Receives the next bytes of a successful response. False aborts the transfer.
 */
typedef bool HttpSink(void *opaque, Span bytes);

Http *http_open(const HubSettings *settings, Error *err);
void http_close(Http *http);

/*
 * Both return false only if no complete response arrived; an HTTP error status
 * counts as a response.
 *
 * http_head() stops at the hub's redirect to its storage, because that response
 * describes the file. http_get() follows every redirect.
 */
bool http_head(Http *http, const char *url, Error *err);
bool http_get(Http *http, const char *url, uint64_t offset, HttpSink *sink,
              void *opaque, Error *err);

/*
 * These describe the latest response. A header is NULL if absent, and otherwise
 * valid until the next call.
 */
long http_status(Http *http);
const char *http_header(Http *http, const char *name);

/* Whether the latest request failed with a transient error. */
bool http_may_recover(Http *http);
/* The delay in seconds that the latest response asks for, or -1. */
long http_retry_after(Http *http);

#endif
