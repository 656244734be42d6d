/* SPDX-License-Identifier: MIT */
/* Sends requests to an OpenAI-style endpoint, many at a time. */
#include "client.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>

#include "../../common/libcurl.h"
#include "../../common/text.h"
#include "../common/measure.h"
#include "../common/operands.h"

#define HTTP_OK 200
#define MAX_BODY (4 << 20)
#define MAX_SHOWN 400

struct Client {
    const Load *load;
    char *base, *endpoint, *model;
    bool chat;
    struct curl_slist *headers;
    CURLM *multi;
    double start;
};

typedef struct Transfer {
    Client *client;
    Request *request; /* NULL for a GET */
    CURL *handle;
    /* The body of a reply that is not streamed. */
    char *body;
    size_t size;
    char detail[CURL_ERROR_SIZE];
} Transfer;

void fail_because(const char *what, const char *cause)
{
    fflush(stdout);
    fprintf(stderr, "accel-bench: %s: ", what);
    text_print(stderr, cause, MAX_SHOWN);
    fputc('\n', stderr);
    exit(EXIT_FAILURE);
}

static char *joined(const char *head, const char *tail)
{
    char *text = allocate(strlen(head) + strlen(tail) + 1);

    stpcpy(stpcpy(text, head), tail);
    return text;
}

static bool cut_suffix(char *text, const char *suffix)
{
    size_t length = strlen(text), cut = strlen(suffix);

    if (length < cut || strcmp(text + length - cut, suffix) != 0) {
        return false;
    }
    text[length - cut] = '\0';
    return true;
}

static long status_of(const Transfer *transfer)
{
    long status = 0;

    curl.easy_getinfo(transfer->handle, CURLINFO_RESPONSE_CODE, &status);
    return status;
}

static double now(const Client *client)
{
    return seconds_now() - client->start;
}

static size_t receive(char *data, size_t one, size_t size, void *opaque)
{
    Transfer *transfer = opaque;
    char *body;

    if (transfer->request && status_of(transfer) == HTTP_OK) {
        return reply_feed(&transfer->request->reply, data, size,
                          now(transfer->client))
                   ? size
                   : 0;
    }
    if (transfer->size + size > MAX_BODY ||
        !(body = realloc(transfer->body, transfer->size + size + 1))) {
        return 0;
    }
    memcpy(body + transfer->size, data, size);
    transfer->size += size;
    body[transfer->size] = '\0';
    transfer->body = body;
    return size;
}

static Transfer *transfer_new(Client *client, const char *url, Request *request)
{
    Transfer *transfer = allocate(sizeof(*transfer));
    CURL *handle = curl.easy_init();

    if (!handle) {
        fail("libcurl cannot make a request");
    }
    *transfer = (Transfer){ client, request, handle };
    curl.easy_setopt(handle, CURLOPT_URL, url);
    curl.easy_setopt(handle, CURLOPT_PROTOCOLS_STR, "http,https");
    curl.easy_setopt(handle, CURLOPT_HTTPHEADER, client->headers);
    curl.easy_setopt(handle, CURLOPT_TIMEOUT, (long)client->load->timeout);
    curl.easy_setopt(handle, CURLOPT_ERRORBUFFER, transfer->detail);
    curl.easy_setopt(handle, CURLOPT_WRITEFUNCTION, receive);
    curl.easy_setopt(handle, CURLOPT_WRITEDATA, transfer);
    curl.easy_setopt(handle, CURLOPT_PRIVATE, transfer);
    return transfer;
}

static void transfer_free(Transfer *transfer)
{
    curl.easy_cleanup(transfer->handle);
    free(transfer->body);
    free(transfer);
}

/* Notes in @reply why the transfer failed, if it did. */
static bool check_transfer(const Transfer *transfer, CURLcode code,
                           Reply *reply)
{
    const char *body = transfer->body ? transfer->body : "";
    long status = status_of(transfer);

    if (status >= HTTP_OK + 1) {
        json_auto_t *json = json_loads(body, 0, NULL);
        const char *message = error_message(json);

        return reply_fail(reply, "HTTP status %ld: %s", status,
                          message ? message : body);
    }
    return code == CURLE_OK ||
           reply_fail(reply, "%s",
                      transfer->detail[0] ? transfer->detail
                                          : curl.easy_strerror(code));
}

static char *first_model(Client *client)
{
    static const char what[] =
        "cannot list the server's models (--model names one)";
    char *url = joined(client->base, "/models");
    Transfer *transfer = transfer_new(client, url, NULL);
    Reply reply = { 0 };

    if (!check_transfer(transfer, curl.easy_perform(transfer->handle),
                        &reply)) {
        fail_because(what, reply.error);
    }

    json_auto_t *list = json_loadb(transfer->body, transfer->size, 0, NULL);
    const char *name = json_string_value(json_object_get(
        json_array_get(json_object_get(list, "data"), 0), "id"));

    if (!name) {
        fail_because(what, "the server listed no model");
    }
    transfer_free(transfer);
    free(url);
    return joined(name, "");
}

static void add_header(Client *client, const char *name, const char *value)
{
    char *line = joined(name, value);

    if (!(client->headers = curl.slist_append(client->headers, line))) {
        fail("out of memory");
    }
    free(line);
}

/* The URL may be that of the server, of its API or of either endpoint. */
static void find_endpoint(Client *client, const char *url)
{
    const char *host = strstr(url, "://");
    char *base = joined(url, "");

    cut_suffix(base, "/");
    client->chat = cut_suffix(base, "/chat/completions");
    if (!client->chat && !cut_suffix(base, "/completions") &&
        !strchr(base + (host ? host - url + 3 : 0), '/')) {
        client->base = joined(base, "/v1");
        free(base);
    } else {
        client->base = base;
    }
    client->endpoint = joined(client->base, client->chat ? "/chat/completions"
                                                         : "/completions");
}

Client *client_open(const Load *load)
{
    const char *problem = libcurl_load(), *key = getenv("OPENAI_API_KEY");
    Client *client = allocate(sizeof(*client));
    struct rlimit files;

    if (problem) {
        fail("cannot load libcurl: %s", problem);
    }
    if (getrlimit(RLIMIT_NOFILE, &files) == 0) {
        files.rlim_cur = files.rlim_max;
        setrlimit(RLIMIT_NOFILE, &files);
    }
    *client = (Client){ .load = load, .multi = curl.multi_init() };
    if (!client->multi) {
        fail("libcurl cannot start");
    }
    find_endpoint(client, load->url);
    add_header(client, "Content-Type: ", "application/json");
    /* Waiting for "100 Continue" would count as the server's time. */
    add_header(client, "Expect:", "");
    if (key && *key) {
        if (strpbrk(key, "\r\n")) {
            fail("OPENAI_API_KEY has a line break in it");
        }
        add_header(client, "Authorization: Bearer ", key);
    }
    client->model =
        load->model ? text_repair(load->model) : first_model(client);
    if (!client->model) {
        fail("out of memory");
    }
    return client;
}

void client_close(Client *client)
{
    curl.multi_cleanup(client->multi);
    curl.slist_free_all(client->headers);
    free(client->base);
    free(client->endpoint);
    free(client->model);
    free(client);
}

const char *client_model(const Client *client)
{
    return client->model;
}

/*
 * Each word is one token in the usual vocabularies. Prompts differ enough to
 * defeat prefix caching.
 */
static json_t *make_prompt(const Request *request)
{
    static const char words[][8] = {
        "time",  "year",  "people", "way",   "day",   "man",   "thing", "life",
        "child", "world", "school", "state", "house", "group", "hand",  "part",
        "place", "case",  "week",   "work",  "night", "point", "home",  "water",
        "room",  "area",  "money",  "story", "fact",  "month", "book",  "word",
    };
    char *text = allocate(request->words * sizeof(*words)), *end = text;
    uint64_t state = request->seed;

    for (unsigned i = 0; i < request->words; i++) {
        end = stpcpy(end, words[next_random(&state) % COUNT(words)]);
        *end++ = ' ';
    }

    json_t *prompt = json_stringn(text, end - text - 1);

    free(text);
    return prompt;
}

static void send_request(Client *client, Request *request)
{
    Transfer *transfer = transfer_new(client, client->endpoint, request);
    json_t *prompt = make_prompt(request);
    json_auto_t *body = json_pack(
        "{ss so si si sb s{sb} so*}", "model", client->model,
        client->chat ? "messages" : "prompt",
        client->chat ? json_pack("[{ss so}]", "role", "user", "content", prompt)
                     : prompt,
        "max_tokens", (int)request->max_tokens, "temperature", 0, "stream",
        true, "stream_options", "include_usage", true, "ignore_eos",
        client->load->ignore_eos ? json_true() : NULL);
    char *text = json_dumps(body, JSON_COMPACT);

    if (!text ||
        curl.easy_setopt(transfer->handle, CURLOPT_COPYPOSTFIELDS, text) ||
        curl.multi_add_handle(client->multi, transfer->handle)) {
        fail("out of memory");
    }
    free(text);
    request->sent = now(client);
}

static size_t collect(Client *client)
{
    size_t count = 0;
    int left;

    for (CURLMsg *message;
         (message = curl.multi_info_read(client->multi, &left)); count++) {
        Transfer *transfer;

        curl.easy_getinfo(message->easy_handle, CURLINFO_PRIVATE, &transfer);

        Request *request = transfer->request;

        request->ended = now(client);
        check_transfer(transfer, message->data.result, &request->reply);
        reply_end(&request->reply, request->ended);
        curl.multi_remove_handle(client->multi, transfer->handle);
        transfer_free(transfer);
    }
    return count;
}

void client_run(Client *client, Request *requests, size_t count, unsigned most)
{
    size_t sent = 0, ended = 0;

    client->start = seconds_now();
    while (ended < count) {
        double pause = 1;
        int running;

        while (sent < count && sent - ended < most &&
               requests[sent].arrival <= now(client)) {
            send_request(client, &requests[sent++]);
        }

        CURLMcode code = curl.multi_perform(client->multi, &running);

        ended += collect(client);
        if (sent < count && sent - ended < most) {
            pause = fmin(fmax(requests[sent].arrival - now(client), 0), pause);
        }
        if (!code && ended < count) {
            code = curl.multi_poll(client->multi, NULL, 0,
                                   (int)ceil(pause * 1000), NULL);
        }
        if (code) {
            fail("libcurl: %s", curl.multi_strerror(code));
        }
    }
}
