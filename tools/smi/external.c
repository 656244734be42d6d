/* SPDX-License-Identifier: MIT */
/*
 * external.metrics.k8s.io. The API server asks one exporter, which asks the
 * others, so that an answer covers the cluster.
 */
#include "external.h"

#include <microhttpd.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "../common/kube.h"
#include "report.h"
#include "selector.h"
#include "smi.h"

#define VERSION "external.metrics.k8s.io/v1beta1"
#define ROOT "/apis/" VERSION
#define NAMESPACES ROOT "/namespaces/"
/* The name of the Service's port for plain HTTP. */
#define PEER_PORT "metrics"

static const struct metric {
    const char *name, *field;
} metrics[] = {
    { "accel_utilization_ratio", "utilization" },
    { "accel_hbm_used_bytes", "hbm.used_bytes" },
    { "accel_power_watts", "power.watts" },
};

struct query {
    const struct metric *metric;
    const char *selector;
    char time[32];
    json_t *items;
    KubeError error;
};

/* Takes over @body. */
static unsigned answer(struct http_exchange *exchange, unsigned status,
                       json_t *body)
{
    exchange->content_type = "application/json";
    print_json(exchange->body, allocated(body));
    json_decref(body);
    return status;
}

static unsigned refuse(struct http_exchange *exchange, unsigned status,
                       const char *message)
{
    return answer(exchange, status,
                  json_pack("{s:s, s:s, s:s, s:i, s:o?}", "kind", "Status",
                            "apiVersion", "v1", "status", "Failure", "code",
                            status, "message", json_string(message)));
}

static unsigned list_metrics(struct http_exchange *exchange)
{
    json_t *resources = json_array();

    for (size_t i = 0; i < COUNT(metrics); i++) {
        json_array_append_new(
            resources,
            json_pack("{s:s, s:s, s:b, s:s, s:[s]}", "name", metrics[i].name,
                      "singularName", "", "namespaced", true, "kind",
                      "ExternalMetricValueList", "verbs", "get"));
    }
    return answer(exchange, MHD_HTTP_OK,
                  json_pack("{s:s, s:s, s:s, s:o}", "kind", "APIResourceList",
                            "apiVersion", "v1", "groupVersion", VERSION,
                            "resources", resources));
}

static void add_device(struct query *query, const char *node,
                       const json_t *device)
{
    const json_t *value = field(device, query->metric->field);
    json_t *labels = json_pack("{s:s*, s:s*, s:s*}", "node", node, "device",
                               field_text(device, "name"), "profile",
                               field_text(device, "profile"));

    /* A device that does not respond has no values. */
    if (json_is_number(value) &&
        selector_apply(query->selector, labels) == SELECTION_IN) {
        json_array_append_new(
            query->items,
            json_pack("{s:s, s:O, s:s, s:o}", "metricName", query->metric->name,
                      "metricLabels", labels, "timestamp", query->time, "value",
                      json_sprintf("%.0fm", 1000 * json_number_value(value))));
    }
    json_decref(labels);
}

static bool add_exporter(struct query *query, const json_t *endpoint, int port)
{
    const char *address =
        json_string_value(json_array_get(field(endpoint, "addresses"), 0));
    json_t *report, *device;
    size_t i;

    if (!address) {
        return true;
    }
    report = kube_ask_peer(address, port, REPORT_PATH, &query->error);
    if (!report) {
        return false;
    }
    json_array_foreach(field(report, "devices"), i, device)
    {
        add_device(query, field_text(endpoint, "nodeName"), device);
    }
    json_decref(report);
    return true;
}

static int peer_port(const json_t *slice)
{
    json_t *port;
    size_t i;

    json_array_foreach(field(slice, "ports"), i, port)
    {
        const char *name = field_text(port, "name");

        if (name && !strcmp(name, PEER_PORT)) {
            return (int)field_number(port, "port");
        }
    }
    return 0;
}

/*
 * @asked records the nodes already queried, since a pod with two addresses
 * appears in two EndpointSlices.
 */
static bool add_slice(struct query *query, const json_t *slice, json_t *asked)
{
    int port = peer_port(slice);
    json_t *endpoint;
    size_t i;

    json_array_foreach(field(slice, "endpoints"), i, endpoint)
    {
        const char *node = field_text(endpoint, "nodeName");

        if (!port) {
            snprintf(query->error.text, sizeof(query->error.text),
                     "the Service has no port named " PEER_PORT);
            return false;
        }
        if (!node || json_object_get(asked, node) ||
            json_is_false(field(endpoint, "conditions.ready"))) {
            continue;
        }
        json_object_set_new(asked, node, json_true());
        if (!add_exporter(query, endpoint, port)) {
            return false;
        }
    }
    return true;
}

/* Fails unless every exporter answers: a partial result would look idle. */
static bool collect(struct query *query, const char *slices_path)
{
    json_t *slices = kube_call(slices_path, NULL, &query->error), *slice;
    json_t *asked = allocated(json_object());
    bool ok = slices;
    size_t i;

    json_array_foreach(field(slices, "items"), i, slice)
    {
        ok = ok && add_slice(query, slice, asked);
    }
    json_decref(asked);
    json_decref(slices);
    return ok;
}

static unsigned get_metric(struct http_exchange *exchange,
                           const struct metric *metric, const char *slices_path)
{
    struct query query = { metric, http_argument(exchange, "labelSelector") };
    time_t now = time(NULL);

    if (selector_apply(query.selector, NULL) == SELECTION_INVALID) {
        return refuse(exchange, MHD_HTTP_BAD_REQUEST,
                      "labelSelector is not a label selector");
    }
    strftime(query.time, sizeof(query.time), "%FT%TZ",
             gmtime_r(&now, &(struct tm){ 0 }));
    query.items = allocated(json_array());
    if (!collect(&query, slices_path)) {
        json_decref(query.items);
        return refuse(exchange, MHD_HTTP_SERVICE_UNAVAILABLE, query.error.text);
    }
    return answer(exchange, MHD_HTTP_OK,
                  json_pack("{s:s, s:s, s:{}, s:o}", "kind",
                            "ExternalMetricValueList", "apiVersion", VERSION,
                            "metadata", "items", query.items));
}

static unsigned route(void *slices_path, struct http_exchange *exchange)
{
    const char *path = exchange->path, *name = NULL;

    if (!strcmp(path, ROOT) || !strcmp(path, ROOT "/")) {
        return list_metrics(exchange);
    }
    /* Devices are in no namespace, so any will do. */
    if (!strncmp(path, NAMESPACES, strlen(NAMESPACES))) {
        name = strchr(path + strlen(NAMESPACES), '/');
    }
    for (size_t i = 0; name && i < COUNT(metrics); i++) {
        if (!strcmp(name + 1, metrics[i].name)) {
            return get_metric(exchange, &metrics[i], slices_path);
        }
    }
    return refuse(exchange, MHD_HTTP_NOT_FOUND,
                  "there is no such metric; " ROOT " lists them");
}

struct http_server *external_start(const char *address, const char *service,
                                   const char *client_ca)
{
    static char slices_path[256];
    char namespace[64], name[64];
    int end = 0;

    if (sscanf(service, "%63[-a-z0-9]/%63[-a-z0-9]%n", namespace, name, &end) <
            2 ||
        service[end]) {
        misuse("--service takes NAMESPACE/NAME, not '%s'", service);
    }
    snprintf(slices_path, sizeof(slices_path),
             "/apis/discovery.k8s.io/v1/namespaces/%s/endpointslices"
             "?labelSelector=kubernetes.io/service-name%%3D%s",
             namespace, name);
    kube_init();
    return http_start(address, client_ca, route, slices_path);
}
