/* SPDX-License-Identifier: MIT */
/* A small HTTP server that answers GET and HEAD, on threads of its own. */
#ifndef SMI_HTTP_H
#define SMI_HTTP_H

#include <stdio.h>

struct http_server;

struct http_exchange {
    struct MHD_Connection *connection;
    /* Decoded, and without the query. */
    const char *path;
    /* The response. Its type is plain text unless the handler sets another. */
    FILE *body;
    const char *content_type;
};

/* From the query, decoded. Empty if it is not there. */
const char *http_argument(const struct http_exchange *exchange,
                          const char *name);

/* Returns the HTTP status. Several may run at once. */
typedef unsigned HttpHandler(void *opaque, struct http_exchange *exchange);

/*
 * @address is [HOST:]PORT. HOST is an IP address, 127.0.0.1 by default, and
 * port 0 picks a free port. With a file @client_ca the server uses TLS, and
 * requires a client certificate signed by that CA. Exits on misuse or failure.
 */
struct http_server *http_start(const char *address, const char *client_ca,
                               HttpHandler *handler, void *opaque);
/* Where it listens, as "http://127.0.0.1:9400". */
const char *http_url(const struct http_server *server);
/* Returns once no handler runs. */
void http_stop(struct http_server *server);

#endif
