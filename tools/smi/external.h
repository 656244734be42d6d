/* SPDX-License-Identifier: MIT */
/* Kubernetes' external metrics API, from which its autoscaler reads. */
#ifndef SMI_EXTERNAL_H
#define SMI_EXTERNAL_H

#include "http.h"

/* Where each exporter gives its report as JSON. */
#define REPORT_PATH "/report"

/*
 * Answers for all the exporters behind @service, which is NAMESPACE/NAME. Only
 * clients with a certificate signed by the CA in @client_ca are served. Exits
 * on failure.
 */
struct http_server *external_start(const char *address, const char *service,
                                   const char *client_ca);

#endif
