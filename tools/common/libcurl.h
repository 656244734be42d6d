/* SPDX-License-Identifier: MIT */
/*
 * libcurl depends on thirty libraries, which are slow to load in a guest. Most
 * runs do not need it, so it is loaded on first use.
 */
#ifndef COMMON_LIBCURL_H
#define COMMON_LIBCURL_H

/* Its type checks are macros, which cannot wrap a function pointer. */
#define CURL_DISABLE_TYPECHECK
#include <curl/curl.h>

/* clang-format off */
#define CURL_FUNCTIONS(X) \
    X(easy_init) X(easy_cleanup) X(easy_setopt) X(easy_perform) \
    X(easy_getinfo) X(easy_header) X(easy_strerror) \
    X(multi_init) X(multi_cleanup) X(multi_setopt) X(multi_add_handle) \
    X(multi_remove_handle) X(multi_perform) X(multi_poll) X(multi_info_read) \
    X(multi_strerror) X(slist_append) X(slist_free_all) \
    X(url) X(url_cleanup) X(url_get) X(url_set) X(free)
/* clang-format on */

extern struct libcurl {
#define DECLARE(name) __typeof__(curl_##name) *(name);
    CURL_FUNCTIONS(DECLARE)
#undef DECLARE
} curl;

/* Fills in `curl`. Returns NULL, or why it could not. */
const char *libcurl_load(void);

#endif
