/* SPDX-License-Identifier: MIT */
/* accel-smi metrics: once, or as an exporter. */
#include <microhttpd.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>

#include "external.h"
#include "meter.h"
#include "prometheus.h"
#include "smi.h"

/* Utilisation covers the last 4 to 5 s, however often it is scraped. */
#define TICK_SECONDS 1
#define TICKS_KEPT 5

static unsigned write_report(struct meter *meter,
                             struct http_exchange *exchange, const char *type,
                             void (*write)(FILE *out, const json_t *report))
{
    json_t *report = meter_report(meter);

    if (!report) {
        fprintf(exchange->body, "%s\n", accel_last_error());
        return MHD_HTTP_INTERNAL_SERVER_ERROR;
    }
    exchange->content_type = type;
    write(exchange->body, report);
    json_decref(report);
    return MHD_HTTP_OK;
}

static unsigned route(void *meter, struct http_exchange *exchange)
{
    if (!strcmp(exchange->path, "/metrics")) {
        return write_report(meter, exchange, PROMETHEUS_TYPE, prometheus_write);
    }
    if (!strcmp(exchange->path, REPORT_PATH)) {
        return write_report(meter, exchange, "application/json", print_json);
    }
    /* The exporter's own health: it must stay up when a device fails. */
    if (!strcmp(exchange->path, "/healthz")) {
        fputs("ok\n", exchange->body);
        return MHD_HTTP_OK;
    }
    fputs("There is no such page. The metrics are at /metrics.\n",
          exchange->body);
    return MHD_HTTP_NOT_FOUND;
}

static void tick_until(struct meter *meter, const sigset_t *signals)
{
    const struct timespec tick = { .tv_sec = TICK_SECONDS };
    bool failing = false;

    while (sigtimedwait(signals, NULL, &tick) < 0) {
        bool ticked = meter_tick(meter);

        if (!ticked && !failing) {
            warning("%s", accel_last_error());
        }
        failing = !ticked;
    }
}

static void serve(const struct options *options)
{
    struct http_server *server, *api = NULL;
    struct meter *meter;
    sigset_t signals;

    /* Block the signals first, so that new threads inherit the mask. */
    sigemptyset(&signals);
    sigaddset(&signals, SIGINT);
    sigaddset(&signals, SIGTERM);
    pthread_sigmask(SIG_BLOCK, &signals, NULL);
    /* Jansson seeds its tables at first use, which must not be a race. */
    json_object_seed(0);

    meter = meter_new(TICKS_KEPT);
    if (options->api_listen) {
        api = external_start(options->api_listen, options->service,
                             options->client_ca);
        warning("answering Kubernetes on %s", http_url(api));
    }
    server = http_start(options->listen, NULL, route, meter);
    warning("listening on %s/metrics", http_url(server));
    tick_until(meter, &signals);
    if (api) {
        http_stop(api);
    }
    http_stop(server);
    meter_free(meter);
}

/* measure() would fail with no device, but that must be exported too. */
static void print_once(void)
{
    struct meter *meter = meter_new(1);
    json_t *report = meter_report(meter);

    if (!report) {
        fail("%s", accel_last_error());
    }
    prometheus_write(stdout, report);
    json_decref(report);
    meter_free(meter);
}

static int metrics(const struct options *options)
{
    if ((options->api_listen || options->service || options->client_ca) &&
        !(options->api_listen && options->service && options->client_ca &&
          options->listen)) {
        misuse("--api-listen, --service and --client-ca go together, and with "
               "--listen");
    }
    if (options->listen) {
        serve(options);
    } else {
        print_once();
    }
    return EXIT_SUCCESS;
}

const struct command metrics_command = {
    .cli.name = "metrics",
    .cli.summary = "metrics for Prometheus, once or over HTTP",
    .cli.about =
        "Print the metrics of all devices in Prometheus' text format.\n"
        "In a Kubernetes pod, --api-listen, --service and --client-ca together "
        "add\n"
        "the external metrics API.",
    .cli.example = "accel-vm --forward 9400 -- accel-smi metrics --listen 9400",
    .cli.options = CLI_LIST("listen", "api-listen", "service", "client-ca"),
    .run = metrics,
};
