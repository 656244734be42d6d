/* SPDX-License-Identifier: MIT */
/* What the parts of accel-prof share: a run's records, and their summary. */
#ifndef PROF_H
#define PROF_H

#include <jansson.h>
#include <stdbool.h>
#include <stdio.h>

#include "../common/count.h"
#include "../common/fail.h"
#include "accel/profile.h"
#include "qnpu/packets.h"
#include "qnpu/stream.h"

#define SUMMARY_FILE "ops.json"
#define SUMMARY_VERSION 1
#define PS_PER_US 1e6

typedef struct Event {
    struct qnpu_trace_record record;
    size_t name; /* an index into the recording's names */
} Event;

typedef struct Stream {
    struct accel_profile_header header;
    char title[128];
    Event *events;
    size_t count;
} Stream;

typedef struct Recording {
    Stream *streams;
    size_t count;
    json_t *names;   /* an array, in valid UTF-8 */
    json_t *numbers; /* maps each name to its index */
    size_t lost_jobs;
    uint64_t host_start_ns;
} Recording;

static inline bool is_job(const Event *event)
{
    return event->record.engine == QNPU_ENGINE_NONE;
}

static inline const char *name_of(const Recording *recording,
                                  const Event *event)
{
    return json_string_value(json_array_get(recording->names, event->name));
}

static inline double number_at(const json_t *object, const char *key)
{
    return json_number_value(json_object_get(object, key));
}

/* util.c */
extern const char *const engine_names[QNPU_ENGINE_COUNT];
/* The last entry is for a packet's fixed cost. */
extern const char *const resource_names[QNPU_RESOURCE_COUNT + 1];
unsigned bottleneck_of(const Event *event);
char *path_in(const char *folder, const char *name);

/*
 * recording.c. Returns NULL, or a message if the file is damaged. The records
 * before the damage are kept.
 */
const char *recording_add(Recording *recording, FILE *in);
void recording_free(Recording *recording);

/* summary.c. With @fold, names that differ only in numbers are one op. */
json_t *summarise(const Recording *recording, bool fold);

/* table.c. The printers show at most @top ops; 0 means all. */
void print_summary(const json_t *summary, size_t top);
json_t *compare(const json_t *before, const json_t *after);
void print_comparison(const json_t *comparison, size_t top);

/* perfetto.c, roofline.c and timeline.c */
typedef void Writer(FILE *out, const Recording *recording,
                    const json_t *summary);
Writer write_perfetto, write_roofline, write_timeline;

#endif
