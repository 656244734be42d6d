/* SPDX-License-Identifier: MIT */
/* Whole files and folders. Errors name the path. */
#ifndef LLM_UTIL_FILE_H
#define LLM_UTIL_FILE_H

#include "util/memory.h"

#define autoclose __attribute__((cleanup(close_fd_at)))

/* Closes the descriptor unless it is negative. */
void close_fd_at(const int *fd);

bool file_exists(const char *folder, const char *name);

#define LFS_POINTER_MESSAGE "this is a Git LFS pointer; run `git lfs pull`"

/* Whether `path` is relative, with no empty, "." or ".." part. */
bool is_inner_path(const char *path);

/* Appends a file or pipe of at most `limit` bytes to `out`. */
bool file_read(const char *path, size_t limit, GString *out, Error *err);
bool file_read_fd(int fd, const char *path, size_t limit, GString *out,
                  Error *err);

/* Reads exactly `size` bytes. `path` is for the message. */
bool file_read_at(int fd, const char *path, uint64_t offset, void *data,
                  size_t size, Error *err);

/* Writes all of `bytes`, or returns false and leaves errno. */
bool file_write_all(int fd, Span bytes);

/* Replaces the file atomically. */
bool file_replace(const char *path, Span contents, Error *err);

/* Atomically replaces `path` with a symbolic link. */
bool file_replace_with_link(const char *path, const char *target, Error *err);

/* Creates the folders above `path`. */
bool file_make_parents(const char *path, Error *err);

/* Whether `text` begins with a byte order mark of UTF-16. */
bool text_is_utf16(Span text);

/* Drops a byte order mark from `text`, converting it if it is UTF-16. */
void text_remove_bom(GString *text);

/* Converts CRLF to LF. */
void text_remove_carriage_returns(GString *text);

#endif
