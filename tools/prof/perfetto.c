/* SPDX-License-Identifier: MIT */
/*
 * Writes Perfetto's native format: a protocol buffer of track events. The field
 * numbers are those of its protos/perfetto/trace/perfetto_trace.proto.
 */
#include <string.h>

#include "prof.h"

enum {
    TRACE_PACKET = 1
};
enum {
    PACKET_TIMESTAMP = 8,
    PACKET_SEQUENCE = 10,
    PACKET_EVENT = 11,
    PACKET_TRACK = 60
};
enum {
    TRACK_UUID = 1,
    TRACK_NAME = 2,
    TRACK_PARENT = 5
};
enum {
    EVENT_ANNOTATION = 4,
    EVENT_TYPE = 9,
    EVENT_TRACK = 11,
    EVENT_NAME = 23
};
enum {
    ANNOTATION_UINT = 3,
    ANNOTATION_STRING = 6,
    ANNOTATION_NAME = 10
};
enum {
    SLICE_BEGIN = 1,
    SLICE_END = 2
};
enum {
    WIRE_VARINT = 0,
    WIRE_BYTES = 2
};

typedef enum Clock {
    MODELLED,
    HOST,
    CLOCKS
} Clock;

/* A stream's own track, that of its jobs, and one for each engine. */
#define STREAM_TRACKS (2 + QNPU_ENGINE_COUNT)

/* Repairing a name's UTF-8 can make it three times as long. */
typedef struct Message {
    size_t size;
    unsigned char bytes[4 * ACCEL_PROFILE_NAME_MAX];
} Message;

static void put_varint(Message *message, uint64_t value)
{
    for (; value > 0x7f; value >>= 7) {
        message->bytes[message->size++] = (value & 0x7f) | 0x80;
    }
    message->bytes[message->size++] = value;
}

static void put_number(Message *message, unsigned field, uint64_t value)
{
    put_varint(message, field << 3 | WIRE_VARINT);
    put_varint(message, value);
}

static void put_bytes(Message *message, unsigned field, const void *data,
                      size_t size)
{
    put_varint(message, field << 3 | WIRE_BYTES);
    put_varint(message, size);
    memcpy(message->bytes + message->size, data, size);
    message->size += size;
}

static void put_text(Message *message, unsigned field, const char *text)
{
    put_bytes(message, field, text, strlen(text));
}

/* Empties @inner. */
static void put_message(Message *message, unsigned field, Message *inner)
{
    put_bytes(message, field, inner->bytes, inner->size);
    inner->size = 0;
}

/* Each is empty between packets. */
typedef struct Trace {
    FILE *out;
    Message file, packet, body, annotation;
} Trace;

static void end_packet(Trace *t, unsigned field)
{
    put_number(&t->packet, PACKET_SEQUENCE, 1);
    put_message(&t->packet, field, &t->body);
    put_message(&t->file, TRACE_PACKET, &t->packet);
    fwrite(t->file.bytes, 1, t->file.size, t->out);
    t->file.size = 0;
}

static void declare_track(Trace *t, uint64_t uuid, uint64_t parent,
                          const char *name)
{
    put_number(&t->body, TRACK_UUID, uuid);
    put_text(&t->body, TRACK_NAME, name);
    if (parent) {
        put_number(&t->body, TRACK_PARENT, parent);
    }
    end_packet(t, PACKET_TRACK);
}

static void annotate(Trace *t, const char *name, uint64_t value)
{
    if (value) {
        put_text(&t->annotation, ANNOTATION_NAME, name);
        put_number(&t->annotation, ANNOTATION_UINT, value);
        put_message(&t->body, EVENT_ANNOTATION, &t->annotation);
    }
}

static void end_event(Trace *t, unsigned type, uint64_t track, uint64_t ns)
{
    put_number(&t->body, EVENT_TYPE, type);
    put_number(&t->body, EVENT_TRACK, track);
    put_number(&t->packet, PACKET_TIMESTAMP, ns);
    end_packet(t, PACKET_EVENT);
}

static void describe(Trace *t, const Event *event)
{
    const struct qnpu_trace_record *r = &event->record;

    annotate(t, "job", r->job);
    annotate(t, "mme_ops", r->mme_ops);
    annotate(t, "tpc_lanes", r->tpc_lanes);
    annotate(t, "hbm_traffic_bytes", r->bytes[0]);
    annotate(t, "sram_traffic_bytes", r->bytes[1]);
    annotate(t, "pcie_traffic_bytes", r->bytes[2]);
    if (!is_job(event)) {
        put_text(&t->annotation, ANNOTATION_NAME, "bound");
        put_text(&t->annotation, ANNOTATION_STRING,
                 resource_names[bottleneck_of(event)]);
        put_message(&t->body, EVENT_ANNOTATION, &t->annotation);
    }
}

static void write_stream(Trace *t, const Recording *recording, size_t index,
                         Clock clock)
{
    const Stream *stream = &recording->streams[index];
    uint64_t own = 1 + CLOCKS + (index * CLOCKS + clock) * STREAM_TRACKS;
    uint64_t zero = recording->host_start_ns;

    declare_track(t, own, 1 + clock, stream->title);
    declare_track(t, own + 1, own, "Jobs");
    for (unsigned engine = 0; engine < QNPU_ENGINE_COUNT; engine++) {
        declare_track(t, own + 2 + engine, own, engine_names[engine]);
    }
    for (size_t i = 0; i < stream->count; i++) {
        const Event *event = &stream->events[i];
        const struct qnpu_trace_record *r = &event->record;
        uint64_t track = own + (is_job(event) ? 1 : 2 + r->engine);

        put_text(&t->body, EVENT_NAME, name_of(recording, event));
        describe(t, event);
        end_event(t, SLICE_BEGIN, track,
                  clock == HOST ? r->host_start_ns - zero : r->start_ps / 1000);
        end_event(t, SLICE_END, track,
                  clock == HOST ? r->host_end_ns - zero : r->end_ps / 1000);
    }
}

void write_perfetto(FILE *out, const Recording *recording,
                    const json_t *summary)
{
    Trace trace = { .out = out };

    for (Clock clock = 0; clock < CLOCKS; clock++) {
        declare_track(&trace, 1 + clock, 0,
                      clock == HOST ? "Host time" : "Modelled time");
        for (size_t i = 0; i < recording->count; i++) {
            write_stream(&trace, recording, i, clock);
        }
    }
}
