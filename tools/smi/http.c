/* SPDX-License-Identifier: MIT */
/* A small HTTP server, on libmicrohttpd. */
#include "http.h"

#include <errno.h>
#include <gnutls/gnutls.h>
#include <microhttpd.h>
#include <netdb.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/queue.h>

#include "smi.h"
#include "tls.h"

#define LOOPBACK "127.0.0.1"
/*
 * Each connection has a thread, so that a slow response blocks no other. Beyond
 * MAX_CLIENTS, a new connection evicts an old one. The old thread takes a
 * moment to end, so libmicrohttpd's own limit is higher.
 */
#define MAX_CLIENTS 256u
#define MAX_CONNECTIONS (2 * MAX_CLIENTS)
#define IDLE_SECONDS 30u

struct client {
    TAILQ_ENTRY(client) entry;
    int fd;
    bool waiting; /* it is in the server's list */
};

struct http_server {
    struct MHD_Daemon *daemon;
    HttpHandler *handler;
    void *opaque;
    struct tls *tls; /* NULL for plain HTTP */
    /* Protects the next two fields, and the clients. */
    pthread_mutex_t lock;
    /* Clients that have yet to send or to read, longest waiting first. */
    TAILQ_HEAD(, client) waiting;
    unsigned waiting_count;
    char url[sizeof("https://[]:") + NI_MAXHOST + NI_MAXSERV];
};

/* The caller frees it with freeaddrinfo(). No name is looked up. */
static struct addrinfo *parse_address(const char *address)
{
    const struct addrinfo hints = {
        .ai_flags = AI_NUMERICHOST | AI_NUMERICSERV,
        .ai_socktype = SOCK_STREAM,
    };
    const char *colon = strrchr(address, ':');
    const char *port = colon ? colon + 1 : address;
    int length = colon ? (int)(colon - address) : 0;
    bool bracketed = length > 2 && address[0] == '[' && colon[-1] == ']';
    struct addrinfo *found;
    char host[NI_MAXHOST];

    snprintf(host, sizeof(host), "%.*s", length - 2 * bracketed,
             address + bracketed);
    if (!*port || port[strspn(port, "0123456789")] ||
        strtoul(port, NULL, 10) > UINT16_MAX ||
        (!bracketed && strchr(host, ':')) ||
        getaddrinfo(*host && strcmp(host, "localhost") != 0 ? host : LOOPBACK,
                    port, &hints, &found)) {
        misuse("'%s' is not an address such as 9400, 0.0.0.0:9400 or "
               "[::1]:9400",
               address);
    }
    return found;
}

static int listen_on(const char *address)
{
    struct addrinfo *where = parse_address(address);
    int fd = socket(where->ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0);

    if (fd < 0 ||
        setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){ 1 }, sizeof(int)) ||
        bind(fd, where->ai_addr, where->ai_addrlen) || listen(fd, SOMAXCONN)) {
        fail("cannot listen on %s: %s", address, strerror(errno));
    }
    freeaddrinfo(where);
    return fd;
}

static void find_url(struct http_server *server, int fd)
{
    char host[NI_MAXHOST], port[NI_MAXSERV];
    struct sockaddr_storage name;
    socklen_t size = sizeof(name);

    if (getsockname(fd, (struct sockaddr *)&name, &size) ||
        getnameinfo((struct sockaddr *)&name, size, host, sizeof(host), port,
                    sizeof(port), NI_NUMERICHOST | NI_NUMERICSERV)) {
        fail("cannot tell where the server listens: %s", strerror(errno));
    }
    snprintf(server->url, sizeof(server->url),
             strchr(host, ':') ? "%s://[%s]:%s" : "%s://%s:%s",
             server->tls ? "https" : "http", host, port);
}

const char *http_argument(const struct http_exchange *exchange,
                          const char *name)
{
    const char *value = MHD_lookup_connection_value(
        exchange->connection, MHD_GET_ARGUMENT_KIND, name);

    return value ? value : "";
}

/* The caller holds the lock. */
static void stop_waiting(struct http_server *server, struct client *client)
{
    if (client->waiting) {
        TAILQ_REMOVE(&server->waiting, client, entry);
        server->waiting_count--;
        client->waiting = false;
    }
}

/*
 * Idle clients are evicted rather than timed out. A client that sends an
 * occasional byte would never time out, and would keep others out.
 */
static void set_waiting(struct http_server *server, struct client *client,
                        bool waiting)
{
    pthread_mutex_lock(&server->lock);
    stop_waiting(server, client);
    if (waiting) {
        if (server->waiting_count == MAX_CLIENTS) {
            struct client *slowest = TAILQ_FIRST(&server->waiting);

            shutdown(slowest->fd, SHUT_RDWR);
            stop_waiting(server, slowest);
        }
        TAILQ_INSERT_TAIL(&server->waiting, client, entry);
        server->waiting_count++;
        client->waiting = true;
    }
    pthread_mutex_unlock(&server->lock);
}

/* libmicrohttpd closes the socket only after it has reported the end here. */
static void on_connection(void *server, struct MHD_Connection *connection,
                          void **context,
                          enum MHD_ConnectionNotificationCode code)
{
    struct client *client = *context;

    if (code == MHD_CONNECTION_NOTIFY_STARTED) {
        *context = client = allocated(calloc(1, sizeof(*client)));
        client->fd = MHD_get_connection_info(connection,
                                             MHD_CONNECTION_INFO_CONNECTION_FD)
                         ->connect_fd;
        set_waiting(server, client, true);
    } else {
        set_waiting(server, client, false);
        free(client);
    }
}

/* libmicrohttpd asks for the client's certificate, and does not check it. */
static bool has_trusted_certificate(struct MHD_Connection *connection)
{
    const union MHD_ConnectionInfo *info =
        MHD_get_connection_info(connection, MHD_CONNECTION_INFO_GNUTLS_SESSION);
    unsigned faults;

    return info &&
           gnutls_certificate_verify_peers2(info->tls_session, &faults) == 0 &&
           !faults;
}

static unsigned handle(const struct http_server *server,
                       struct http_exchange *exchange, bool allowed)
{
    if (server->tls && !has_trusted_certificate(exchange->connection)) {
        fputs("This needs a client certificate.\n", exchange->body);
        return MHD_HTTP_UNAUTHORIZED;
    }
    return allowed ? server->handler(server->opaque, exchange)
                   : MHD_HTTP_METHOD_NOT_ALLOWED;
}

static enum MHD_Result respond(const struct http_server *server,
                               struct MHD_Connection *connection,
                               const char *path, bool allowed)
{
    char *body = NULL;
    size_t size = 0;
    struct http_exchange exchange = {
        .connection = connection,
        .path = path,
        .body = allocated(open_memstream(&body, &size)),
        .content_type = "text/plain; charset=utf-8",
    };
    unsigned status = handle(server, &exchange, allowed);
    struct MHD_Response *response;
    enum MHD_Result result;

    fclose(exchange.body);
    response = allocated(MHD_create_response_from_buffer(
        size, allocated(body), MHD_RESPMEM_MUST_FREE));
    MHD_add_response_header(response, MHD_HTTP_HEADER_CONTENT_TYPE,
                            exchange.content_type);
    MHD_add_response_header(response, MHD_HTTP_HEADER_ALLOW, "GET, HEAD");
    result = MHD_queue_response(connection, status, response);
    MHD_destroy_response(response);
    return result;
}

static enum MHD_Result on_request(void *server,
                                  struct MHD_Connection *connection,
                                  const char *path, const char *method,
                                  const char *version, const char *upload,
                                  size_t *upload_size, void **begun)
{
    bool allowed = !strcmp(method, MHD_HTTP_METHOD_GET) ||
                   !strcmp(method, MHD_HTTP_METHOD_HEAD);
    struct client *client =
        MHD_get_connection_info(connection, MHD_CONNECTION_INFO_SOCKET_CONTEXT)
            ->socket_context;
    enum MHD_Result result;

    /* An answer before the request's end would close the connection. */
    if (allowed && (!*begun || *upload_size)) {
        *begun = server;
        *upload_size = 0;
        return MHD_YES;
    }
    set_waiting(server, client, false);
    result = respond(server, connection, path, allowed);
    set_waiting(server, client, true);
    return result;
}

struct http_server *http_start(const char *address, const char *client_ca,
                               HttpHandler *handler, void *opaque)
{
    int fd = listen_on(address);
    struct http_server *server = allocated(calloc(1, sizeof(*server)));
    struct MHD_OptionItem keys[4] = { { MHD_OPTION_END } };

    if (client_ca) {
        const struct tls *tls = server->tls = tls_new(client_ca);

        keys[0] =
            (struct MHD_OptionItem){ MHD_OPTION_HTTPS_MEM_KEY, 0, tls->key };
        keys[1] = (struct MHD_OptionItem){ MHD_OPTION_HTTPS_MEM_CERT, 0,
                                           tls->certificate };
        keys[2] = (struct MHD_OptionItem){ MHD_OPTION_HTTPS_MEM_TRUST, 0,
                                           tls->client_authority };
    }
    server->handler = handler;
    server->opaque = opaque;
    pthread_mutex_init(&server->lock, NULL);
    TAILQ_INIT(&server->waiting);
    find_url(server, fd);
    server->daemon = MHD_start_daemon(
        MHD_USE_AUTO_INTERNAL_THREAD | MHD_USE_THREAD_PER_CONNECTION |
            MHD_USE_ITC | (client_ca ? MHD_USE_TLS : 0),
        0, NULL, NULL, on_request, server, MHD_OPTION_LISTEN_SOCKET, fd,
        MHD_OPTION_NOTIFY_CONNECTION, on_connection, server,
        MHD_OPTION_CONNECTION_LIMIT, MAX_CONNECTIONS,
        MHD_OPTION_CONNECTION_TIMEOUT, IDLE_SECONDS, MHD_OPTION_ARRAY, keys,
        MHD_OPTION_END);
    if (!server->daemon) {
        fail("cannot start the server on %s: %s", address, strerror(errno));
    }
    return server;
}

const char *http_url(const struct http_server *server)
{
    return server->url;
}

void http_stop(struct http_server *server)
{
    MHD_stop_daemon(server->daemon);
    pthread_mutex_destroy(&server->lock);
    tls_free(server->tls);
    free(server);
}
