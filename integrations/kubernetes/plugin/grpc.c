/* SPDX-License-Identifier: MIT */
/* gRPC's calls, as streams of nghttp2. */
#include "grpc.h"

#include <arpa/inet.h>
#include <errno.h>
#include <nghttp2/nghttp2.h>
#include <poll.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/queue.h>
#include <sys/socket.h>
#include <unistd.h>

#include "clock.h"

#define MAX_CONNECTIONS 32
#define MAX_STREAMS 100
/* The limit for a request, and for a stream's unread data. */
#define MAX_BYTES (1 << 20)
#define REQUEST_TIMEOUT_MS 60000
/* A message follows a byte that says if it is compressed, and its length. */
#define PREFIX 5

#define HEADER(name, value)                                                   \
    {                                                                         \
        (uint8_t *)(name), (uint8_t *)(value), strlen(name), strlen(value), 0 \
    }
#define COUNT(array) (sizeof(array) / sizeof((array)[0]))

typedef struct Bytes {
    uint8_t *data;
    size_t size;
} Bytes;

typedef struct Connection {
    Grpc *grpc;
    int fd;
    nghttp2_session *session;
    LIST_HEAD(, GrpcCall) calls;
    uint64_t number; /* later connections have higher ones */
    /* Only a client has these, and it makes one call. */
    GrpcDone *done;
    int64_t deadline_ms;
    char status[12];
    char error[256];
} Connection;

struct GrpcCall {
    LIST_ENTRY(GrpcCall) entry;
    Connection *connection;
    int32_t stream;
    const GrpcMethod *method;
    Bytes in, out;
    bool served;   /* the request is whole, or refused */
    bool finished; /* nothing follows @out */
    GrpcStatus status;
    char message[256];
};

struct Grpc {
    const GrpcMethod *methods;
    void *opaque;
    Connection *connections[MAX_CONNECTIONS];
    uint64_t last_number;
};

static uint8_t *extend(Bytes *bytes, size_t size)
{
    bytes->data = allocated(realloc(bytes->data, bytes->size + size + 1));
    bytes->size += size;
    return bytes->data + bytes->size - size;
}

static GrpcCall *add_call(Connection *connection)
{
    GrpcCall *call = allocated(calloc(1, sizeof(*call)));

    call->connection = connection;
    LIST_INSERT_HEAD(&connection->calls, call, entry);
    return call;
}

static void free_call(GrpcCall *call)
{
    LIST_REMOVE(call, entry);
    free(call->in.data);
    free(call->out.data);
    free(call);
}

void grpc_send(GrpcCall *call, const ProtobufCMessage *message)
{
    nghttp2_session *session = call->connection->session;
    size_t size = protobuf_c_message_get_packed_size(message);
    uint32_t length = htonl(size);
    uint8_t *frame;

    if (call->out.size > MAX_BYTES) {
        grpc_refuse(call, GRPC_RESOURCE_EXHAUSTED, "the stream is not read");
        return;
    }
    frame = extend(&call->out, PREFIX + size);
    frame[0] = 0;
    memcpy(frame + 1, &length, sizeof(length));
    protobuf_c_message_pack(message, frame + PREFIX);
    nghttp2_session_resume_data(session, call->stream);
}

void grpc_answer(GrpcCall *call, const ProtobufCMessage *message)
{
    grpc_send(call, message);
    call->finished = true;
}

void grpc_refuse(GrpcCall *call, GrpcStatus status, const char *format, ...)
{
    va_list args;

    va_start(args, format);
    vsnprintf(call->message, sizeof(call->message), format, args);
    va_end(args);
    /*
     * The peer treats '%' as an escape, and may have supplied some of this
     * text.
     */
    for (char *c = call->message; *c; c++) {
        if (*c < ' ' || *c > '~' || *c == '%') {
            *c = '?';
        }
    }
    call->status = status;
    call->finished = true;
    nghttp2_session_resume_data(call->connection->session, call->stream);
}

static void send_trailers(nghttp2_session *session, const GrpcCall *call)
{
    char status[12];

    snprintf(status, sizeof(status), "%d", call->status);
    nghttp2_submit_trailer(
        session, call->stream,
        (nghttp2_nv[]){ HEADER("grpc-status", status),
                        HEADER("grpc-message", call->message) },
        call->status == GRPC_OK ? 1 : 2);
}

static ssize_t read_output(nghttp2_session *session, int32_t stream,
                           uint8_t *buffer, size_t room, uint32_t *flags,
                           nghttp2_data_source *source, void *opaque)
{
    GrpcCall *call = source->ptr;
    size_t size = MIN(room, call->out.size);

    if (size) {
        memcpy(buffer, call->out.data, size);
        call->out.size -= size;
        memmove(call->out.data, call->out.data + size, call->out.size);
    }
    if (call->out.size || !call->finished) {
        return size ? (ssize_t)size : NGHTTP2_ERR_DEFERRED;
    }
    *flags |= NGHTTP2_DATA_FLAG_EOF;
    if (!call->connection->done) {
        *flags |= NGHTTP2_DATA_FLAG_NO_END_STREAM;
        send_trailers(session, call);
    }
    return size;
}

static ProtobufCMessage *unpack(const GrpcCall *call)
{
    uint32_t length;

    if (call->in.size < PREFIX || call->in.data[0]) {
        return NULL;
    }
    memcpy(&length, call->in.data + 1, sizeof(length));
    if (ntohl(length) != call->in.size - PREFIX) {
        return NULL;
    }
    return protobuf_c_message_unpack(call->method->request, NULL, ntohl(length),
                                     call->in.data + PREFIX);
}

static void serve(GrpcCall *call)
{
    const nghttp2_nv headers[] = { HEADER(":status", "200"),
                                   HEADER("content-type", "application/grpc") };
    const nghttp2_data_provider body = { { .ptr = call }, read_output };
    ProtobufCMessage *request;

    call->served = true;
    nghttp2_submit_response(call->connection->session, call->stream, headers,
                            COUNT(headers), &body);
    if (!call->method) {
        grpc_refuse(call, GRPC_UNIMPLEMENTED, "there is no such method");
    } else if (call->in.size > MAX_BYTES) {
        grpc_refuse(call, GRPC_RESOURCE_EXHAUSTED,
                    "a request has at most %d bytes", MAX_BYTES);
    } else if (!(request = unpack(call))) {
        grpc_refuse(call, GRPC_INVALID_ARGUMENT,
                    "the request is not one whole, uncompressed message");
    } else {
        call->method->serve(call->connection->grpc->opaque, call, request);
        protobuf_c_message_free_unpacked(request, NULL);
    }
}

static int on_begin_headers(nghttp2_session *session,
                            const nghttp2_frame *frame, void *opaque)
{
    if (frame->hd.type == NGHTTP2_HEADERS &&
        frame->headers.cat == NGHTTP2_HCAT_REQUEST) {
        GrpcCall *call = add_call(opaque);

        call->stream = frame->hd.stream_id;
        nghttp2_session_set_stream_user_data(session, call->stream, call);
    }
    return 0;
}

/* nghttp2 ends both strings with a NUL. */
static int on_header(nghttp2_session *session, const nghttp2_frame *frame,
                     const uint8_t *name_bytes, size_t name_size,
                     const uint8_t *value_bytes, size_t value_size,
                     uint8_t flags, void *opaque)
{
    const char *name = (const char *)name_bytes;
    const char *value = (const char *)value_bytes;
    Connection *connection = opaque;
    GrpcCall *call =
        nghttp2_session_get_stream_user_data(session, frame->hd.stream_id);

    if (!strcmp(name, "grpc-status")) {
        snprintf(connection->status, sizeof(connection->status), "%s", value);
    } else if (!strcmp(name, "grpc-message")) {
        snprintf(connection->error, sizeof(connection->error), "%s", value);
    } else if (call && !strcmp(name, ":path")) {
        for (const GrpcMethod *m = connection->grpc->methods; m->path; m++) {
            call->method = strcmp(m->path, value) ? call->method : m;
        }
    }
    return 0;
}

static int on_data(nghttp2_session *session, uint8_t flags, int32_t stream,
                   const uint8_t *data, size_t size, void *opaque)
{
    GrpcCall *call = nghttp2_session_get_stream_user_data(session, stream);

    if (call && !call->served && call->in.size <= MAX_BYTES) {
        memcpy(extend(&call->in, size), data, size);
    }
    return 0;
}

static int on_frame(nghttp2_session *session, const nghttp2_frame *frame,
                    void *opaque)
{
    GrpcCall *call =
        nghttp2_session_get_stream_user_data(session, frame->hd.stream_id);
    bool ends =
        (frame->hd.type == NGHTTP2_DATA || frame->hd.type == NGHTTP2_HEADERS) &&
        (frame->hd.flags & NGHTTP2_FLAG_END_STREAM);

    if (call && ends && !call->served) {
        serve(call);
    }
    return 0;
}

static int on_close(nghttp2_session *session, int32_t stream, uint32_t error,
                    void *opaque)
{
    GrpcCall *call = nghttp2_session_get_stream_user_data(session, stream);
    Connection *connection = opaque;

    if (call) {
        free_call(call);
    }
    if (connection->done) {
        nghttp2_session_terminate_session(session, NGHTTP2_NO_ERROR);
    }
    return 0;
}

static ssize_t on_send(nghttp2_session *session, const uint8_t *data,
                       size_t size, int flags, void *opaque)
{
    ssize_t sent = send(((Connection *)opaque)->fd, data, size, MSG_NOSIGNAL);

    if (sent >= 0) {
        return sent;
    }
    return errno == EAGAIN || errno == EINTR ? NGHTTP2_ERR_WOULDBLOCK
                                             : NGHTTP2_ERR_CALLBACK_FAILURE;
}

static void start_session(Connection *connection)
{
    const nghttp2_settings_entry limit = {
        NGHTTP2_SETTINGS_MAX_CONCURRENT_STREAMS, MAX_STREAMS
    };
    nghttp2_session_callbacks *table = NULL;

    nghttp2_session_callbacks_new(&table);
    nghttp2_session_callbacks_set_send_callback(allocated(table), on_send);
    nghttp2_session_callbacks_set_on_begin_headers_callback(table,
                                                            on_begin_headers);
    nghttp2_session_callbacks_set_on_header_callback(table, on_header);
    nghttp2_session_callbacks_set_on_data_chunk_recv_callback(table, on_data);
    nghttp2_session_callbacks_set_on_frame_recv_callback(table, on_frame);
    nghttp2_session_callbacks_set_on_stream_close_callback(table, on_close);
    if (connection->done) {
        nghttp2_session_client_new(&connection->session, table, connection);
    } else {
        nghttp2_session_server_new(&connection->session, table, connection);
    }
    nghttp2_session_callbacks_del(table);
    nghttp2_submit_settings(allocated(connection->session), 0, &limit, 1);
}

static void free_connection(Connection *connection)
{
    nghttp2_session_del(connection->session);
    while (!LIST_EMPTY(&connection->calls)) {
        free_call(LIST_FIRST(&connection->calls));
    }
    close(connection->fd);
    free(connection);
}

static bool is_streaming(const Connection *connection)
{
    const GrpcCall *call = LIST_FIRST(&connection->calls);

    while (call && !(call->served && !call->finished)) {
        call = LIST_NEXT(call, entry);
    }
    return call != NULL;
}

/*
 * The connection with the lowest rank is evicted for a new one. That is the
 * oldest with no open stream, or else the newest with one, so that the kubelet
 * keeps its watch.
 */
static uint64_t eviction_rank(const Connection *connection)
{
    if (!connection) {
        return 0;
    }
    if (connection->done) {
        return UINT64_MAX;
    }
    return is_streaming(connection) ? UINT64_MAX - connection->number
                                    : connection->number;
}

static const char *outcome(const Connection *connection)
{
    if (!strcmp(connection->status, "0")) {
        return NULL;
    }
    return *connection->error ? connection->error : "it gave no answer";
}

static void end_connection(Connection **slot)
{
    Connection *connection = *slot;

    *slot = NULL;
    if (connection->done) {
        connection->done(connection->grpc->opaque, outcome(connection));
    }
    free_connection(connection);
}

static Connection *add_connection(Grpc *grpc, int fd, GrpcDone *done)
{
    Connection **slot = grpc->connections;
    Connection *connection = allocated(malloc(sizeof(*connection)));

    for (size_t i = 1; i < MAX_CONNECTIONS; i++) {
        if (eviction_rank(grpc->connections[i]) < eviction_rank(*slot)) {
            slot = &grpc->connections[i];
        }
    }
    if (*slot) {
        end_connection(slot);
    }
    *connection =
        (Connection){ grpc, fd, .number = ++grpc->last_number, .done = done };
    start_session(connection);
    return *slot = connection;
}

void grpc_serve(Grpc *grpc, int fd)
{
    add_connection(grpc, fd, NULL);
}

void grpc_request(Grpc *grpc, int fd, const char *path,
                  const ProtobufCMessage *request, GrpcDone *done)
{
    const nghttp2_nv headers[] = {
        HEADER(":method", "POST"), HEADER(":scheme", "http"),
        HEADER(":path", path),     HEADER(":authority", "localhost"),
        HEADER("te", "trailers"),  HEADER("content-type", "application/grpc"),
    };
    nghttp2_data_provider body = { .read_callback = read_output };
    Connection *connection = add_connection(grpc, fd, done);
    GrpcCall *call;

    connection->deadline_ms = now_ms() + REQUEST_TIMEOUT_MS;
    body.source.ptr = call = add_call(connection);
    call->served = true;
    call->stream = nghttp2_submit_request(connection->session, NULL, headers,
                                          COUNT(headers), &body, call);
    grpc_answer(call, request);
}

unsigned grpc_broadcast(Grpc *grpc, const char *path,
                        const ProtobufCMessage *message)
{
    unsigned count = 0;

    for (size_t i = 0; i < MAX_CONNECTIONS; i++) {
        Connection *connection = grpc->connections[i];
        GrpcCall *call = connection ? LIST_FIRST(&connection->calls) : NULL;

        for (; call; call = LIST_NEXT(call, entry)) {
            if (call->served && !call->finished &&
                !strcmp(call->method->path, path)) {
                count++;
                if (message) {
                    grpc_send(call, message);
                }
            }
        }
    }
    return count;
}

/* Returns false once the connection has nothing more to do. */
static bool exchange(Connection *connection)
{
    nghttp2_session *session = connection->session;
    uint8_t input[1 << 16];
    ssize_t size = read(connection->fd, input, sizeof(input));

    if (size > 0 ? nghttp2_session_mem_recv(session, input, size) < 0
                 : size == 0 || (errno != EAGAIN && errno != EINTR)) {
        return false;
    }
    if (connection->done && now_ms() > connection->deadline_ms) {
        return false;
    }
    return nghttp2_session_send(session) == 0 &&
           (nghttp2_session_want_read(session) ||
            nghttp2_session_want_write(session));
}

void grpc_poll(Grpc *grpc, int listener, int timeout_ms)
{
    struct pollfd fds[MAX_CONNECTIONS + 1] = { { listener, POLLIN } };
    nfds_t count = 1;
    int fd;

    for (size_t i = 0; i < MAX_CONNECTIONS; i++) {
        Connection *connection = grpc->connections[i];

        if (connection) {
            bool writes = nghttp2_session_want_write(connection->session);

            fds[count++] = (struct pollfd){ connection->fd,
                                            POLLIN | (writes ? POLLOUT : 0) };
        }
    }
    poll(fds, count, timeout_ms);
    fd = accept4(listener, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
    if (fd >= 0) {
        grpc_serve(grpc, fd);
    }
    for (size_t i = 0; i < MAX_CONNECTIONS; i++) {
        Connection *connection = grpc->connections[i];

        if (connection && !exchange(connection)) {
            end_connection(&grpc->connections[i]);
        }
    }
}

Grpc *grpc_new(const GrpcMethod *methods, void *opaque)
{
    Grpc *grpc = allocated(calloc(1, sizeof(*grpc)));

    grpc->methods = methods;
    grpc->opaque = opaque;
    return grpc;
}

void grpc_free(Grpc *grpc)
{
    for (size_t i = 0; i < MAX_CONNECTIONS; i++) {
        if (grpc->connections[i]) {
            free_connection(grpc->connections[i]);
        }
    }
    free(grpc);
}
