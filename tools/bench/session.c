/* SPDX-License-Identifier: MIT */
/* A device and one stream, with every failure ending the program. */
#include <stdlib.h>
#include <string.h>

#include "bench.h"

void check(enum accel_status status)
{
    if (status != ACCEL_OK) {
        fail("%s", accel_last_error());
    }
}

bool wants_simulation(const Options *options)
{
    const char *backend = getenv("ACCEL_BACKEND");
    struct accel_device *device;
    bool suits;

    if (!options->profile && !options->timing_only) {
        return false;
    }
    if (backend && *backend) {
        return strcmp(backend, "sim") == 0;
    }
    suits = accel_device_open(options->device, &device) == ACCEL_OK &&
            (!options->profile ||
             strcmp(options->profile, accel_device_profile(device)) == 0);
    accel_device_close(device);
    return !suits;
}

void session_check_device(struct accel_device *device, const Options *options)
{
    const char *profile = accel_device_profile(device);

    if (session_parameter(&(Session){ device }, "timing-only") &&
        !options->timing_only) {
        fail("the device is timing-only, so there is nothing to measure");
    }
    if (options->profile && strcmp(options->profile, profile) != 0) {
        fail("the device is a %s, not a %s; see accel-vm --profile", profile,
             options->profile);
    }
}

Session session_open(const Options *options, StreamKind kind)
{
    static const uint32_t flags[] = {
        [STREAM_KERNEL] = 0,
        [STREAM_USER] = ACCEL_STREAM_USER_MODE,
        [STREAM_POLL] = ACCEL_STREAM_USER_MODE | ACCEL_STREAM_POLL,
    };
    struct accel_stream_options stream = {
        .struct_size = sizeof(stream),
        .flags = flags[kind] | ACCEL_STREAM_NO_SRAM,
    };
    Session session;

    check(accel_device_open(options->device, &session.device));
    session_check_device(session.device, options);
    check(accel_stream_create(session.device, &stream, &session.stream));
    return session;
}

uint64_t session_parameter(const Session *session, const char *name)
{
    uint64_t value;

    check(accel_device_get_figure(session->device, name, &value));
    return value;
}

void session_close(Session *session, json_t *facts)
{
    json_object_set_new(facts, "backend",
                        json_string(accel_device_backend(session->device)));
    json_object_set_new(facts, "profile",
                        json_string(accel_device_profile(session->device)));
    accel_stream_destroy(session->stream);
    accel_device_close(session->device);
}

struct accel_buffer *session_buffer(const Session *session,
                                    enum accel_memory memory, uint64_t size)
{
    struct accel_buffer *buffer;

    check(accel_buffer_create(session->device, memory, size, &buffer));
    return buffer;
}

void session_repeat(const Session *session, struct accel_buffer *buffer,
                    uint64_t size, const void *period, enum accel_dtype dtype)
{
    uint64_t done = PERIOD * accel_dtype_size(dtype);

    check(accel_buffer_write(buffer, 0, period, done < size ? done : size));
    for (; done < size; done *= 2) {
        check(accel_stream_copy(session->stream, buffer, done, buffer, 0,
                                done < size - done ? done : size - done));
    }
    check(accel_stream_synchronize(session->stream, ACCEL_FOREVER));
}

void session_fill(const Session *session, struct accel_buffer *buffer,
                  enum accel_dtype dtype, Side side)
{
    void *period = period_new(dtype, side);

    session_repeat(session, buffer, accel_buffer_size(buffer), period, dtype);
    free(period);
}

void session_run(const Session *session, struct accel_cmdbuf *cmdbuf,
                 const uint64_t *params, size_t param_count)
{
    struct accel_job job = { .struct_size = sizeof(job),
                             .cmdbuf = cmdbuf,
                             .params = params,
                             .param_count = param_count };

    check(accel_stream_submit(session->stream, &job));
    check(accel_stream_synchronize(session->stream, ACCEL_FOREVER));
}
