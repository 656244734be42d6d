/* SPDX-License-Identifier: MIT */
/*
 * The files that libaccel writes into the folder that ACCEL_PROFILE_DIR names,
 * one for each stream. accel-prof reads them; see docs/profiling.md.
 */
#ifndef ACCEL_PROFILE_H
#define ACCEL_PROFILE_H

#include <stdint.h>

#include "qnpu/trace.h"

#define ACCEL_PROFILE_MAGIC "QNPUPRF"
#define ACCEL_PROFILE_VERSION 1
#define ACCEL_PROFILE_SUFFIX ".records"
#define ACCEL_PROFILE_FIGURES 64
#define ACCEL_PROFILE_NAME_MAX 4096

struct accel_profile_header {
    char magic[8];
    uint32_t version;
    uint32_t pid;
    /* The stream's index within the process, from 0. */
    uint32_t stream;
    uint32_t device;
    char profile[32];
    /* The hardware parameters, indexed by enum qnpu_figure. */
    uint64_t figures[ACCEL_PROFILE_FIGURES];
};

/* Entries follow the header, each with its name after it, without a NUL. */
struct accel_profile_entry {
    /* An all-zero record marks a job that lost some or all of its records. */
    struct qnpu_trace_record record;
    uint64_t name_size;
};

#endif
