/* SPDX-License-Identifier: MIT */
/* The calls that the kubelet makes. */
#ifndef PLUGIN_SERVICE_H
#define PLUGIN_SERVICE_H

#include "grpc.h"
#include "inventory.h"

#define RESOURCE "qnpu.io/accel"

typedef struct Service {
    Grpc *grpc;
    Inventory inventory;
} Service;

/* Callbacks of its grpc are given @service. */
void service_init(Service *service);

/* Adopts @inventory, and notifies the kubelet of any change that affects it. */
void service_update(Service *service, const Inventory *inventory);
bool service_is_watched(const Service *service);

/* Tells the kubelet, which is at the end of @fd, about our socket. */
void service_register(Service *service, int fd, const char *socket_name,
                      GrpcDone *done);

#endif
