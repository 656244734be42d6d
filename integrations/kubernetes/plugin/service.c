/* SPDX-License-Identifier: MIT */
/* Kubernetes' device plugin API, v1beta1. */
#include "service.h"

#include <stdlib.h>
#include <string.h>

#include "kubelet.pb-c.h"
#include "prefer.h"

#define METHOD(name) "/v1beta1.DevicePlugin/" name
#define WATCH METHOD("ListAndWatch")
/* In practice the kubelet asks for one container at a time. */
#define MAX_CONTAINERS 256

/* protobuf-c wants arrays of pointers, so a reply keeps its parts beside it. */
typedef struct List {
    Kubelet__DeviceList message;
    Kubelet__Device devices[MAX_DEVICES], *pointers[MAX_DEVICES];
} List;

typedef struct Share {
    Kubelet__Share message;
    char *ids[MAX_DEVICES];
} Share;

typedef struct Grant {
    Kubelet__Grant message;
    Kubelet__Node nodes[MAX_DEVICES], *pointers[MAX_DEVICES];
} Grant;

static Kubelet__Options options(void)
{
    Kubelet__Options message = KUBELET__OPTIONS__INIT;

    message.has_preferences = true;
    return message;
}

static const char *health(const Device *device)
{
    return device->healthy ? "Healthy" : "Unhealthy";
}

static const ProtobufCMessage *list(List *list, Inventory *inventory)
{
    kubelet__device_list__init(&list->message);
    for (unsigned i = 0; i < inventory->count; i++) {
        Kubelet__Device *device = list->pointers[i] = &list->devices[i];

        kubelet__device__init(device);
        device->id = inventory->devices[i].id;
        device->health = (char *)health(&inventory->devices[i]);
    }
    list->message.devices = list->pointers;
    list->message.n_devices = inventory->count;
    return &list->message.base;
}

static const Device *find(const Inventory *inventory, const char *id)
{
    for (unsigned i = 0; i < inventory->count; i++) {
        if (!strcmp(inventory->devices[i].id, id)) {
            return &inventory->devices[i];
        }
    }
    return NULL;
}

/* Returns the first id that is not known, or NULL. */
static const char *to_set(const Inventory *inventory, char **ids, size_t count,
                          DeviceSet *set)
{
    const char *unknown = NULL;

    *set = 0;
    for (size_t i = 0; i < count; i++) {
        const Device *device = find(inventory, ids[i]);

        if (device) {
            *set |= 1ull << (device - inventory->devices);
        } else if (!unknown) {
            unknown = ids[i];
        }
    }
    return unknown;
}

static bool check_count(GrpcCall *call, size_t containers)
{
    if (containers > MAX_CONTAINERS) {
        grpc_refuse(call, GRPC_RESOURCE_EXHAUSTED,
                    "a request has at most %d containers", MAX_CONTAINERS);
    }
    return containers <= MAX_CONTAINERS;
}

static void get_options(void *opaque, GrpcCall *call, const void *request)
{
    Kubelet__Options message = options();

    grpc_answer(call, &message.base);
}

static void watch(void *opaque, GrpcCall *call, const void *request)
{
    Service *service = opaque;
    List storage;

    grpc_send(call, list(&storage, &service->inventory));
}

static bool choose(Inventory *inventory, GrpcCall *call,
                   const Kubelet__Choice *choice, Share *share)
{
    DeviceSet available, required, set;
    const char *unknown =
        to_set(inventory, choice->required, choice->n_required, &required);
    int least, most;

    if (unknown) {
        grpc_refuse(call, GRPC_NOT_FOUND, "there is no device '%s'", unknown);
        return false;
    }
    /* The kubelet may offer a device that has just been removed. */
    to_set(inventory, choice->available, choice->n_available, &available);
    least = __builtin_popcountll(required);
    most = __builtin_popcountll(required | available);
    if (choice->count < least || choice->count > most) {
        grpc_refuse(call, GRPC_INVALID_ARGUMENT,
                    "cannot choose %d devices: %d are required and %d offered",
                    choice->count, least, most);
        return false;
    }
    kubelet__share__init(&share->message);
    share->message.ids = share->ids;
    for (set = prefer(inventory, available, required, choice->count); set;
         set &= set - 1) {
        share->ids[share->message.n_ids++] =
            inventory->devices[__builtin_ctzll(set)].id;
    }
    return true;
}

static void get_preferred(void *opaque, GrpcCall *call, const void *request)
{
    const Kubelet__Choices *choices = request;
    Kubelet__Shares reply = KUBELET__SHARES__INIT;
    Kubelet__Share *pointers[MAX_CONTAINERS];
    Service *service = opaque;
    bool ok = check_count(call, choices->n_containers);
    Share *shares = allocated(malloc(MAX_CONTAINERS * sizeof(*shares)));

    for (size_t i = 0; ok && i < choices->n_containers; i++) {
        ok = choose(&service->inventory, call, choices->containers[i],
                    &shares[i]);
        pointers[reply.n_containers++] = &shares[i].message;
    }
    if (ok) {
        reply.containers = pointers;
        grpc_answer(call, &reply.base);
    }
    free(shares);
}

static bool grant(Inventory *inventory, GrpcCall *call,
                  const Kubelet__Share *share, Grant *grant)
{
    DeviceSet set;
    const char *unknown = to_set(inventory, share->ids, share->n_ids, &set);

    if (unknown) {
        grpc_refuse(call, GRPC_NOT_FOUND, "there is no device '%s'", unknown);
        return false;
    }
    kubelet__grant__init(&grant->message);
    grant->message.nodes = grant->pointers;
    for (; set; set &= set - 1) {
        Device *device = &inventory->devices[__builtin_ctzll(set)];
        Kubelet__Node *node = &grant->nodes[grant->message.n_nodes];

        if (!device->healthy) {
            grpc_refuse(call, GRPC_FAILED_PRECONDITION,
                        "device %s is not healthy", device->id);
            return false;
        }
        kubelet__node__init(node);
        /* The library finds a node's entry in /sys by its name. */
        node->container_path = node->host_path = device->path;
        node->permissions = (char *)"rw";
        grant->pointers[grant->message.n_nodes++] = node;
    }
    return true;
}

static void allocate(void *opaque, GrpcCall *call, const void *request)
{
    const Kubelet__Shares *shares = request;
    Kubelet__Grants reply = KUBELET__GRANTS__INIT;
    Kubelet__Grant *pointers[MAX_CONTAINERS];
    Service *service = opaque;
    bool ok = check_count(call, shares->n_containers);
    Grant *grants = allocated(malloc(MAX_CONTAINERS * sizeof(*grants)));

    for (size_t i = 0; ok && i < shares->n_containers; i++) {
        ok =
            grant(&service->inventory, call, shares->containers[i], &grants[i]);
        pointers[reply.n_containers++] = &grants[i].message;
    }
    if (ok) {
        reply.containers = pointers;
        grpc_answer(call, &reply.base);
    }
    free(grants);
}

void service_init(Service *service)
{
    static const GrpcMethod methods[] = {
        { METHOD("GetDevicePluginOptions"), &kubelet__empty__descriptor,
          get_options },
        { WATCH, &kubelet__empty__descriptor, watch },
        { METHOD("GetPreferredAllocation"), &kubelet__choices__descriptor,
          get_preferred },
        { METHOD("Allocate"), &kubelet__shares__descriptor, allocate },
        { NULL },
    };

    *service = (Service){ grpc_new(methods, service) };
}

void service_update(Service *service, const Inventory *inventory)
{
    bool changed = inventory->count != service->inventory.count;
    List storage;

    for (unsigned i = 0; i < inventory->count; i++) {
        const Device *device = &inventory->devices[i];
        const Device *old = find(&service->inventory, device->id);

        if (!old || old->healthy != device->healthy) {
            warning("%s, at %s, is %s", device->path, device->id,
                    health(device));
            changed = true;
        }
    }
    service->inventory = *inventory;
    if (changed) {
        grpc_broadcast(service->grpc, WATCH,
                       list(&storage, &service->inventory));
    }
}

bool service_is_watched(const Service *service)
{
    return grpc_broadcast(service->grpc, WATCH, NULL);
}

void service_register(Service *service, int fd, const char *socket_name,
                      GrpcDone *done)
{
    Kubelet__Registration message = KUBELET__REGISTRATION__INIT;
    Kubelet__Options ours = options();

    message.version = (char *)"v1beta1";
    message.socket_name = (char *)socket_name;
    message.resource = (char *)RESOURCE;
    message.options = &ours;
    grpc_request(service->grpc, fd, "/v1beta1.Registration/Register",
                 &message.base, done);
}
