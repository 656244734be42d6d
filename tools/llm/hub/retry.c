/* SPDX-License-Identifier: MIT */
/* When to repeat a request that failed, by huggingface_hub's schedule. */
#include "hub/retry.h"

#include <unistd.h>

enum {
    MAX_RETRIES = 5,
    /* Seconds. The first pause is 1, and each is twice the one before. */
    LONGEST_PAUSE = 8,
    /*
     * The longest wait that a server may ask for. The hub's rate limits last
     * five minutes.
     */
    LONGEST_WAIT = 15 * 60,
};

/* The seconds until a spent quota is renewed, from `"api";r=0;t=55`; or -1. */
static long rate_limit_reset(Http *http)
{
    const char *limit = http_header(http, "RateLimit");
    const char *left = limit ? strstr(limit, "r=0") : NULL;
    const char *reset = left ? strstr(left, "t=") : NULL;

    return reset && http_status(http) == HTTP_TOO_MANY_REQUESTS
               ? strtol(reset + strlen("t="), NULL, 10)
               : -1;
}

bool retry_after_pause(Http *http, unsigned *retries, Error *err)
{
    long seconds = rate_limit_reset(http);

    if (!http_may_recover(http) || *retries == MAX_RETRIES) {
        return false;
    }
    if (seconds < 0) {
        seconds = http_retry_after(http);
    }
    if (seconds < 0) {
        seconds = MIN(1L << *retries, LONGEST_PAUSE);
    }
    if (seconds > LONGEST_WAIT) {
        error_append(err, "it asks for a wait of %ld s", seconds);
        return false;
    }
    ++*retries;
    if (seconds > LONGEST_PAUSE || isatty(STDERR_FILENO)) {
        report("%s; retry %u of %d in %ld s", err->text, *retries, MAX_RETRIES,
               seconds);
    }
    sleep((unsigned)seconds);
    return true;
}
