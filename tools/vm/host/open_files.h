/* SPDX-License-Identifier: MIT */
/*
 * The host files that a saved guest has open. They are not in the snapshot, so
 * a restore must find them as they were.
 */
#ifndef VM_OPEN_FILES_H
#define VM_OPEN_FILES_H

#include "file_server.h"

/*
 * Appends one string to @files for each file, with "r" or "w", its size, the
 * seconds and nanoseconds of its last change, and its path. Fails for one that
 * a restore could not find. The guest must be stopped.
 */
bool open_files_list(const FileServers *servers, Words *files, Buffer *error);

/* With @allow_changed, a file that is open for writing need only exist. */
bool open_files_check(const Words *files, bool allow_changed, Buffer *error);

#endif
