/* SPDX-License-Identifier: MIT */
/* Requests to the hub. The token goes to the endpoint's origin alone. */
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

/* Takes the next bytes of a successful answer. False ends the transfer. */
typedef bool HttpSink(void *opaque, Span bytes);

Http *http_open(const HubSettings *settings, Error *err);
void http_close(Http *http);

/*
 * Both return false only if no whole answer came; any status is an answer.
 *
 * http_head() stops at the hub's redirect to its storage, because that is the
 * answer that describes the file. http_get() follows every redirect.
 */
bool http_head(Http *http, const char *url, Error *err);
bool http_get(Http *http, const char *url, uint64_t offset, HttpSink *sink,
              void *opaque, Error *err);

/* Of the latest answer. A header is valid until the next call, or is NULL. */
long http_status(Http *http);
const char *http_header(Http *http, const char *name);

/* Whether the latest request failed in a way that may pass. */
bool http_may_recover(Http *http);
/* The seconds that the latest answer asks us to wait, or -1. */
long http_retry_after(Http *http);

#endif
