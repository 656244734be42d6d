/* SPDX-License-Identifier: MIT */
/* One file's contents in the cache, named by their hash. */
#ifndef LLM_HUB_BLOB_H
#define LLM_HUB_BLOB_H

#include "hub/http.h"

enum {
    SHA1_DIGITS = 40,
    SHA256_DIGITS = 64
};

typedef struct Blob {
    const char *name; /* for messages */
    const char *url;
    const char *path;
    const char *lock_path;
    uint64_t size;
    /* SHA-256 of a large file, or Git's SHA-1 of a small one, in hex. */
    const char *hash;
} Blob;

/*
 * Ensures that `blob->path` has the right contents. The download goes to
 * PATH.incomplete, from which a later call can resume, and is renamed only
 * after it has been verified.
 */
bool blob_fetch(Http *http, const Blob *blob, Error *err);

#endif
