/* SPDX-License-Identifier: MIT */
/* Reads the files of accel/profile.h. */
#include <stdlib.h>
#include <string.h>

#include "../common/text.h"
#include "prof.h"

#define CUT_SHORT "it is cut short; was the disk full?"

static size_t intern(Recording *recording, const char *bytes)
{
    char *name = allocated(text_repair(bytes));
    const json_t *known = json_object_get(recording->numbers, name);
    size_t index = known ? (size_t)json_integer_value(known)
                         : json_array_size(recording->names);

    if (!known && (json_array_append_new(recording->names, json_string(name)) ||
                   json_object_set_new(recording->numbers, name,
                                       json_integer((json_int_t)index)))) {
        fail("out of memory");
    }
    free(name);
    return index;
}

static bool is_possible(const struct accel_profile_entry *entry)
{
    const struct qnpu_trace_record *r = &entry->record;

    return entry->name_size <= ACCEL_PROFILE_NAME_MAX &&
           (r->engine < QNPU_ENGINE_COUNT || r->engine == QNPU_ENGINE_NONE) &&
           r->start_ps <= r->end_ps && r->host_start_ns <= r->host_end_ns;
}

static const char *read_events(Recording *recording, Stream *stream, FILE *in)
{
    char name[ACCEL_PROFILE_NAME_MAX + 1];
    struct accel_profile_entry entry;
    size_t room = 0, got;

    while ((got = fread(&entry, 1, sizeof(entry), in)) == sizeof(entry)) {
        Event event = { entry.record };

        if (!is_possible(&entry)) {
            return "it is damaged";
        }
        if (fread(name, 1, entry.name_size, in) != entry.name_size) {
            return CUT_SHORT;
        }
        if (!entry.record.number) {
            recording->lost_jobs++;
            continue;
        }
        name[entry.name_size] = '\0';
        if (!*name) {
            snprintf(
                name, sizeof(name), is_job(&event) ? "%s" : "unnamed on %s",
                is_job(&event) ? "job" : engine_names[entry.record.engine]);
        }
        event.name = intern(recording, name);
        if (entry.record.host_start_ns < recording->host_start_ns) {
            recording->host_start_ns = entry.record.host_start_ns;
        }
        if (stream->count == room) {
            room = 2 * room + 64;
            stream->events =
                allocated(reallocarray(stream->events, room, sizeof(event)));
        }
        stream->events[stream->count++] = event;
    }
    return got || ferror(in) ? CUT_SHORT : NULL;
}

const char *recording_add(Recording *recording, FILE *in)
{
    Stream stream = { 0 };
    struct accel_profile_header *header = &stream.header;
    const char *problem;

    if (!recording->names) {
        recording->names = allocated(json_array());
        recording->numbers = allocated(json_object());
        recording->host_start_ns = UINT64_MAX;
    }
    if (fread(header, sizeof(*header), 1, in) != 1 ||
        memcmp(header->magic, ACCEL_PROFILE_MAGIC, sizeof(header->magic)) !=
            0) {
        return "it does not hold records";
    }
    if (header->version != ACCEL_PROFILE_VERSION) {
        return "another version of libaccel wrote it";
    }
    header->profile[sizeof(header->profile) - 1] = '\0';
    header->profile[strspn(header->profile,
                           "abcdefghijklmnopqrstuvwxyz0123456789-")] = '\0';
    snprintf(stream.title, sizeof(stream.title),
             "process %u, device %u (%s), stream %u", header->pid,
             header->device, header->profile, header->stream);
    problem = read_events(recording, &stream, in);
    if (stream.count) {
        recording->streams = allocated(reallocarray(
            recording->streams, recording->count + 1, sizeof(stream)));
        recording->streams[recording->count++] = stream;
    }
    return problem;
}

void recording_free(Recording *recording)
{
    for (size_t i = 0; i < recording->count; i++) {
        free(recording->streams[i].events);
    }
    free(recording->streams);
    json_decref(recording->names);
    json_decref(recording->numbers);
}
