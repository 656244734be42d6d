/* SPDX-License-Identifier: MIT */
/* HTTP requests for JSON, with a pod's service account. */
#include "kube.h"

#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

#include "fail.h"
#include "libcurl.h"

#define ACCOUNT "/var/run/secrets/kubernetes.io/serviceaccount/"
#define API_TIMEOUT_S 30L
#define PEER_TIMEOUT_S 5L
#define MAX_REPLY (32 << 20)
#define MAX_TOKEN 16384

#define SET_ERROR(error, ...) \
    snprintf((error)->text, sizeof((error)->text), __VA_ARGS__)

static const char *api_host, *api_port;

/* The kubelet renews the token, so it is read for each request. */
static bool read_token(char token[MAX_TOKEN])
{
    FILE *file = fopen(ACCOUNT "token", "re");
    bool found = file && fgets(token, MAX_TOKEN, file);

    if (file) {
        fclose(file);
    }
    if (found) {
        token[strcspn(token, "\r\n")] = '\0';
    }
    return found;
}

void kube_init(void)
{
    char token[MAX_TOKEN];
    const char *problem;

    api_host = getenv("KUBERNETES_SERVICE_HOST");
    api_port = getenv("KUBERNETES_SERVICE_PORT");
    if (!api_host || !api_port) {
        fail("this is no Kubernetes pod: KUBERNETES_SERVICE_HOST and "
             "KUBERNETES_SERVICE_PORT are not both set");
    }
    if (!read_token(token)) {
        fail("the pod has no service account: cannot read " ACCOUNT "token");
    }
    problem = libcurl_load();
    if (problem) {
        fail("cannot load libcurl: %s", problem);
    }
    /* The first handle initialises libcurl, which is not thread-safe. */
    curl.easy_cleanup(allocated(curl.easy_init()));
}

static size_t collect(char *data, size_t size, size_t count, void *file)
{
    return ftell(file) > MAX_REPLY ? 0 : fwrite(data, size, count, file);
}

static json_t *interpret(CURL *request, const char *body, size_t size,
                         const char *url, KubeError *error)
{
    json_t *reply = json_loadb(body, size, 0, NULL);
    const char *message = json_string_value(json_object_get(reply, "message"));
    long status = 0;

    curl.easy_getinfo(request, CURLINFO_RESPONSE_CODE, &status);
    if (status == 200 && reply) {
        return reply;
    }
    SET_ERROR(error, "%s: status %ld: %s", url, status,
              message ? message : "the reply has an unexpected format");
    json_decref(reply);
    return NULL;
}

/* Takes over @request. */
static json_t *perform(CURL *request, const char *scheme, const char *host,
                       const char *port, const char *path, KubeError *error)
{
    bool is_ipv6 = strchr(host, ':');
    char *url = NULL, *body = NULL;
    json_t *reply = NULL;
    size_t size = 0;
    FILE *file = allocated(open_memstream(&body, &size));
    CURLcode code;

    if (asprintf(&url, "%s://%s%s%s:%s%s", scheme, is_ipv6 ? "[" : "", host,
                 is_ipv6 ? "]" : "", port, path) < 0) {
        fail("out of memory");
    }
    curl.easy_setopt(request, CURLOPT_URL, url);
    curl.easy_setopt(request, CURLOPT_PROXY, "");
    curl.easy_setopt(request, CURLOPT_NOSIGNAL, 1L);
    curl.easy_setopt(request, CURLOPT_WRITEFUNCTION, collect);
    curl.easy_setopt(request, CURLOPT_WRITEDATA, file);
    code = curl.easy_perform(request);
    fclose(file);
    if (code == CURLE_OK) {
        reply = interpret(request, body, size, url, error);
    } else {
        SET_ERROR(error, "%s: %s", url, curl.easy_strerror(code));
    }
    curl.easy_cleanup(request);
    free(body);
    free(url);
    return reply;
}

json_t *kube_call(const char *path, const json_t *patch, KubeError *error)
{
    struct curl_slist *headers = NULL;
    char token[MAX_TOKEN], *body = NULL;
    CURL *request;
    json_t *reply;

    if (!read_token(token)) {
        SET_ERROR(error, "cannot read " ACCOUNT "token");
        return NULL;
    }
    request = allocated(curl.easy_init());
    curl.easy_setopt(request, CURLOPT_TIMEOUT, API_TIMEOUT_S);
    curl.easy_setopt(request, CURLOPT_CAINFO, ACCOUNT "ca.crt");
    curl.easy_setopt(request, CURLOPT_CAPATH, NULL);
    curl.easy_setopt(request, CURLOPT_HTTPAUTH, (long)CURLAUTH_BEARER);
    curl.easy_setopt(request, CURLOPT_XOAUTH2_BEARER, token);
    if (patch) {
        body = allocated(json_dumps(patch, JSON_COMPACT));
        headers = curl.slist_append(
            NULL, "Content-Type: application/merge-patch+json");
        curl.easy_setopt(request, CURLOPT_CUSTOMREQUEST, "PATCH");
        curl.easy_setopt(request, CURLOPT_HTTPHEADER, allocated(headers));
        curl.easy_setopt(request, CURLOPT_POSTFIELDS, body);
    }
    reply = perform(request, "https", api_host, api_port, path, error);
    curl.slist_free_all(headers);
    free(body);
    return reply;
}

json_t *kube_ask_peer(const char *host, int port, const char *path,
                      KubeError *error)
{
    CURL *request = allocated(curl.easy_init());
    char port_text[12];

    snprintf(port_text, sizeof(port_text), "%d", port);
    curl.easy_setopt(request, CURLOPT_TIMEOUT, PEER_TIMEOUT_S);
    return perform(request, "http", host, port_text, path, error);
}
