/* SPDX-License-Identifier: MIT */
/* Sends requests to an OpenAI-style endpoint, many at a time. */
#ifndef BENCH_SERVE_CLIENT_H
#define BENCH_SERVE_CLIENT_H

#include "../common/options.h"
#include "reply.h"

/* Times are in seconds from the start of the run. */
typedef struct Request {
    /* These determine the prompt. */
    uint64_t seed;
    unsigned words, max_tokens;
    double arrival;

    double sent, ended;
    Reply reply;
} Request;

typedef struct Client Client;

/* These end the program if they cannot do their work. */
Client *client_open(const Load *load);
void client_close(Client *client);
const char *client_model(const Client *client);

/* Sends the requests in order at their arrival times, at most @most at once. */
void client_run(Client *client, Request *requests, size_t count, unsigned most);

/* Ends the program with @cause, which may hold any bytes. */
_Noreturn void fail_because(const char *what, const char *cause);

#endif
