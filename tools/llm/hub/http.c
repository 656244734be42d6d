/* SPDX-License-Identifier: MIT */
/* Requests to the hub, over libcurl. */
#include "hub/http.h"

#include <inttypes.h>
#include <strings.h>

#include "../../common/libcurl.h"

enum {
    MAX_REDIRECTS = 10,
    RECEIVE_SIZE = 512 << 10
};

struct Http {
    const HubSettings *settings;
    CURL *handle;
    char *origin; /* of the endpoint */
    HttpSink *sink;
    void *opaque;
    CURLcode outcome; /* of the latest request */
    bool ever_answered;
    char detail[CURL_ERROR_SIZE];
};

/* "scheme://host:port", or NULL if `url` is not a URL. */
static char *origin_of(const char *url)
{
    char *scheme = NULL, *host = NULL, *port = NULL, *origin = NULL;
    CURLU *parts = curl.url();

    if (parts && !curl.url_set(parts, CURLUPART_URL, url, 0) &&
        !curl.url_get(parts, CURLUPART_SCHEME, &scheme, 0) &&
        !curl.url_get(parts, CURLUPART_HOST, &host, 0) &&
        !curl.url_get(parts, CURLUPART_PORT, &port, CURLU_DEFAULT_PORT)) {
        origin = g_strdup_printf("%s://%s:%s", scheme, host, port);
    }
    curl.free(scheme);
    curl.free(host);
    curl.free(port);
    curl.url_cleanup(parts);
    return origin;
}

static bool is_endpoint(const Http *http, const char *url)
{
    g_autofree char *origin = origin_of(url);

    return origin && strcasecmp(origin, http->origin) == 0;
}

static size_t receive(char *data, size_t size, size_t count, void *opaque)
{
    Http *http = opaque;
    Span bytes = { data, size * count };
    long status = http_status(http);

    if (status != HTTP_OK && status != HTTP_PARTIAL_CONTENT) {
        return bytes.size;
    }
    return http->sink(http->opaque, bytes) ? bytes.size : 0;
}

static bool configure(Http *http, Error *err)
{
    const HubSettings *settings = http->settings;
    CURL *handle = http->handle;

    if (!handle || curl.easy_setopt(handle, CURLOPT_PROTOCOLS_STR,
                                    "http,https") != CURLE_OK) {
        return fail(err, "cannot start libcurl; it must be 7.85 or later");
    }
    curl.easy_setopt(handle, CURLOPT_USERAGENT, "accel-llm/" QNPU_VERSION);
    curl.easy_setopt(handle, CURLOPT_ERRORBUFFER, http->detail);
    curl.easy_setopt(handle, CURLOPT_WRITEFUNCTION, receive);
    curl.easy_setopt(handle, CURLOPT_WRITEDATA, http);
    curl.easy_setopt(handle, CURLOPT_BUFFERSIZE, (long)RECEIVE_SIZE);
    /* Sizes and ranges must count the bytes of the file itself. */
    curl.easy_setopt(handle, CURLOPT_ACCEPT_ENCODING, "identity");
    curl.easy_setopt(handle, CURLOPT_LOW_SPEED_LIMIT, 1L);
    if (settings->token) {
        curl.easy_setopt(handle, CURLOPT_HTTPAUTH, CURLAUTH_BEARER);
    }
    if (settings->ca_file) {
        curl.easy_setopt(handle, CURLOPT_CAINFO, settings->ca_file);
    }
    if (settings->ca_folder) {
        curl.easy_setopt(handle, CURLOPT_CAPATH, settings->ca_folder);
    }
    return true;
}

Http *http_open(const HubSettings *settings, Error *err)
{
    const char *missing = libcurl_load();
    Http *http;

    if (missing) {
        error_set(err, "downloads need libcurl 7.85 or later: %s", missing);
        return NULL;
    }
    http = xcalloc(1, sizeof(*http));
    http->settings = settings;
    http->handle = curl.easy_init();
    http->origin = origin_of(settings->endpoint);
    if (!http->origin) {
        error_set(err,
                  "HF_ENDPOINT is \"%s\", but must be a URL such as "
                  "https://huggingface.co",
                  settings->endpoint);
    } else if (configure(http, err)) {
        return http;
    }
    http_close(http);
    return NULL;
}

void http_close(Http *http)
{
    if (http) {
        curl.easy_cleanup(http->handle);
        free(http->origin);
        free(http);
    }
}

static bool request(Http *http, const char *first_url, bool head, long timeout,
                    Error *err)
{
    g_autofree char *url = g_strdup(first_url);
    CURL *handle = http->handle;

    curl.easy_setopt(handle, head ? CURLOPT_NOBODY : CURLOPT_HTTPGET, 1L);
    curl.easy_setopt(handle, CURLOPT_TIMEOUT, head ? timeout : 0L);
    curl.easy_setopt(handle, CURLOPT_CONNECTTIMEOUT, timeout);
    curl.easy_setopt(handle, CURLOPT_LOW_SPEED_TIME, timeout);
    for (int hop = 0; hop <= MAX_REDIRECTS; hop++) {
        char *next = NULL;

        curl.easy_setopt(handle, CURLOPT_URL, url);
        curl.easy_setopt(handle, CURLOPT_XOAUTH2_BEARER,
                         is_endpoint(http, url) ? http->settings->token : NULL);
        http->outcome = curl.easy_perform(handle);
        http->ever_answered |= http_status(http) != 0;
        if (http->outcome != CURLE_OK) {
            return fail(err, "%s",
                        *http->detail ? http->detail
                                      : curl.easy_strerror(http->outcome));
        }
        curl.easy_getinfo(handle, CURLINFO_REDIRECT_URL, &next);
        if (!next || (head && !is_endpoint(http, next) &&
                      http_header(http, "X-Repo-Commit"))) {
            return true;
        }
        free(url);
        url = g_strdup(next);
    }
    return fail(err, "more than %d redirects", MAX_REDIRECTS);
}

bool http_head(Http *http, const char *url, Error *err)
{
    curl.easy_setopt(http->handle, CURLOPT_RANGE, NULL);
    return request(http, url, true, http->settings->metadata_timeout, err);
}

bool http_get(Http *http, const char *url, uint64_t offset, HttpSink *sink,
              void *opaque, Error *err)
{
    g_autofree char *range =
        offset ? g_strdup_printf("%" PRIu64 "-", offset) : NULL;

    http->sink = sink;
    http->opaque = opaque;
    curl.easy_setopt(http->handle, CURLOPT_RANGE, range);
    return request(http, url, false, http->settings->download_timeout, err);
}

long http_status(Http *http)
{
    long status = 0;

    curl.easy_getinfo(http->handle, CURLINFO_RESPONSE_CODE, &status);
    return status;
}

const char *http_header(Http *http, const char *name)
{
    struct curl_header *header;

    if (curl.easy_header(http->handle, name, 0, CURLH_HEADER, -1, &header)) {
        return NULL;
    }
    return header->value;
}

bool http_may_recover(Http *http)
{
    long status = http_status(http);

    switch (http->outcome) {
    case CURLE_OK:
        return status == HTTP_REQUEST_TIMEOUT ||
               status == HTTP_TOO_MANY_REQUESTS || status >= HTTP_SERVER_ERROR;
    case CURLE_COULDNT_RESOLVE_PROXY:
    case CURLE_COULDNT_RESOLVE_HOST:
    case CURLE_COULDNT_CONNECT:
        /* If the hub never answered, there is no network: do not retry. */
        return http->ever_answered;
    case CURLE_OPERATION_TIMEDOUT:
    case CURLE_SSL_CONNECT_ERROR:
    case CURLE_SEND_ERROR:
    case CURLE_RECV_ERROR:
    case CURLE_GOT_NOTHING:
    case CURLE_WEIRD_SERVER_REPLY:
    case CURLE_PARTIAL_FILE:
    case CURLE_HTTP2:
    case CURLE_HTTP2_STREAM:
        return true;
    default:
        return false;
    }
}

long http_retry_after(Http *http)
{
    const char *text = http_header(http, "Retry-After");
    curl_off_t seconds = 0;

    /* libcurl parses a date too, but gives 0 for a value it cannot parse. */
    curl.easy_getinfo(http->handle, CURLINFO_RETRY_AFTER, &seconds);
    return seconds > 0 || (text && streq(text, "0")) ? (long)seconds : -1;
}
