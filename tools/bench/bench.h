/* SPDX-License-Identifier: MIT */
/* What accel-bench's commands share: a device, and GEMMs timed on it. */
#ifndef BENCH_H
#define BENCH_H

#include "accel/accel.h"

#include "common/measure.h"
#include "common/operands.h"

extern const Command gemm_command, conv_command, decode_command, copy_command,
    latency_command, eager_command, collective_command, compile_command,
    serve_command;

typedef struct Session {
    struct accel_device *device;
    struct accel_stream *stream;
} Session;

/* Ends the program with the library's message if @status is an error. */
void check(enum accel_status status);

/*
 * Whether --profile or --timing-only needs a simulated chip, because the device
 * does not match or the backend is sim.
 */
bool wants_simulation(const Options *options);
void session_check_device(struct accel_device *device, const Options *options);
Session session_open(const Options *options, StreamKind kind);
uint64_t session_parameter(const Session *session, const char *name);
/* Also adds the device's description to @facts. */
void session_close(Session *session, json_t *facts);
struct accel_buffer *session_buffer(const Session *session,
                                    enum accel_memory memory, uint64_t size);
/* Has the device fill @buffer with an operand's repeating pattern. */
void session_fill(const Session *session, struct accel_buffer *buffer,
                  enum accel_dtype dtype, Side side);
/* The same for its first @size bytes, with the pattern @period. */
void session_repeat(const Session *session, struct accel_buffer *buffer,
                    uint64_t size, const void *period, enum accel_dtype dtype);
/* Submits a job and waits for it. @cmdbuf may be NULL. */
void session_run(const Session *session, struct accel_cmdbuf *cmdbuf,
                 const uint64_t *params, size_t param_count);

/* The modelled time of the kernel alone, with the usual narrow result type. */
double model_product(const Session *session, const Product *product);
/* Times @product on the MME and checks its result. */
Timing time_product(const Session *session, const Product *product,
                    unsigned rounds);

#endif
