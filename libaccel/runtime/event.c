/* SPDX-License-Identifier: MIT */
/* Events: points in a stream's work, for the host or a stream to wait for. */
#include <stdlib.h>

#include "runtime/stream.h"

struct accel_event {
    /* Holds a reference to its queue. */
    struct queue_point point;
};

static enum accel_status mark(struct queue *queue, void *point)
{
    enum accel_status status = queue_mark(queue, point);

    /* If the queue has failed, the event reports that, not this call. */
    if (status != ACCEL_OK && !queue_failure(queue)) {
        return status;
    }
    queue_get(queue);
    return ACCEL_OK;
}

enum accel_status accel_stream_record(struct accel_stream *stream,
                                      struct accel_event **event)
{
    enum accel_status status;
    struct accel_event *new;

    REQUIRE(event);
    *event = NULL;
    REQUIRE(stream);
    TRY(device_enter(stream_device(stream)));
    new = malloc(sizeof(*new));
    if (!new) {
        return error_no_memory();
    }
    status = stream_with_queue(stream, mark, &new->point);
    if (status != ACCEL_OK) {
        free(new);
        return status;
    }
    *event = new;
    return ACCEL_OK;
}

static enum accel_status follow(struct queue *queue, void *point)
{
    return queue_follow(queue, point);
}

enum accel_status accel_stream_wait_event(struct accel_stream *stream,
                                          struct accel_event *event)
{
    REQUIRE(stream);
    REQUIRE(event);
    TRY(device_enter(stream_device(stream)));
    TRY(device_enter(queue_device(event->point.queue)));
    return stream_with_queue(stream, follow, &event->point);
}

enum accel_status accel_event_wait(struct accel_event *event,
                                   uint64_t timeout_ns)
{
    REQUIRE(event);
    TRY(device_enter(queue_device(event->point.queue)));
    return queue_wait(event->point.queue, event->point.count,
                      os_deadline(timeout_ns));
}

void accel_event_destroy(struct accel_event *event)
{
    if (event && !device_is_inherited(queue_device(event->point.queue))) {
        queue_put(event->point.queue);
        free(event);
    }
}
