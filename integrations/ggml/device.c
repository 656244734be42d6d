/* SPDX-License-Identifier: MIT */
/* The entry point, and the devices that it registers. */
#include "device.h"

#include <errno.h>
#include <stdio.h>

#include "kernels.h"
#include "ops.h"

#define NAME "QNPU"
#define SMALL_TABLE (8 << 20)

static Device *devices;
static size_t device_count;
/* Why the latest device, or all of them, could not be used. */
static char refusal[1024];

#define refuse(...)                                      \
    do {                                                 \
        snprintf(refusal, sizeof(refusal), __VA_ARGS__); \
        GGML_LOG_ERROR(NAME ": %s\n", refusal);          \
    } while (0)

static Device *device_of(ggml_backend_dev_t ggml)
{
    return ggml->context;
}

static const char *get_name(ggml_backend_dev_t device)
{
    return device_of(device)->name;
}

static const char *get_description(ggml_backend_dev_t device)
{
    return device_of(device)->description;
}

static void get_memory(ggml_backend_dev_t device, size_t *available,
                       size_t *total)
{
    struct accel_memory_info info = { .struct_size = sizeof(info) };

    /* What the pool keeps for reuse is available to ggml. */
    if (accel_pool_trim(device_of(device)->accel) != ACCEL_OK ||
        accel_device_get_memory(device_of(device)->accel, &info) != ACCEL_OK) {
        GGML_LOG_ERROR("%s: %s\n", get_name(device), accel_last_error());
    }
    *available = info.hbm_available;
    *total = info.hbm_total;
}

static enum ggml_backend_dev_type get_type(ggml_backend_dev_t device)
{
    return GGML_BACKEND_DEVICE_TYPE_GPU;
}

static void get_props(ggml_backend_dev_t device,
                      struct ggml_backend_dev_props *props)
{
    *props = (struct ggml_backend_dev_props){
        .name = get_name(device),
        .description = get_description(device),
        .type = get_type(device),
        .caps.mmap_support = true,
    };
    get_memory(device, &props->memory_free, &props->memory_total);
}

static ggml_backend_buffer_type_t get_buffer_type(ggml_backend_dev_t device)
{
    return &device_of(device)->buffer_type;
}

/*
 * llama.cpp keeps every table of inputs in the CPU's memory. A small one, such
 * as that of positions, is sent over with each graph.
 */
static bool offload_op(ggml_backend_dev_t device,
                       const struct ggml_tensor *node)
{
    return node->op == GGML_OP_GET_ROWS &&
           ggml_nbytes(node->src[0]) <= SMALL_TABLE &&
           strcmp(node->src[0]->name, "token_embd.weight") != 0;
}

static bool supports_op(ggml_backend_dev_t device,
                        const struct ggml_tensor *node)
{
    return op_is_supported(node);
}

static bool supports_buft(ggml_backend_dev_t device,
                          ggml_backend_buffer_type_t type)
{
    return type == get_buffer_type(device);
}

static const struct ggml_backend_device_i device_interface = {
    .get_name = get_name,
    .get_description = get_description,
    .get_memory = get_memory,
    .get_type = get_type,
    .get_props = get_props,
    .init_backend = backend_create,
    .get_buffer_type = get_buffer_type,
    .supports_op = supports_op,
    .supports_buft = supports_buft,
    .offload_op = offload_op,
};

static const char *registry_name(ggml_backend_reg_t registry)
{
    return NAME;
}

static size_t registry_count(ggml_backend_reg_t registry)
{
    return device_count;
}

static ggml_backend_dev_t registry_device(ggml_backend_reg_t registry,
                                          size_t index)
{
    GGML_ASSERT(index < device_count);
    return &devices[index].ggml;
}

static struct ggml_backend_reg registry = {
    .api_version = GGML_BACKEND_API_VERSION,
    .iface = { .get_name = registry_name,
               .get_device_count = registry_count,
               .get_device = registry_device },
};

static void add_device(unsigned index)
{
    Device *device = &devices[device_count];
    uint64_t timing_only = 0;

    snprintf(device->name, sizeof(device->name), NAME "%u", index);
    if (accel_device_open(index, &device->accel) != ACCEL_OK) {
        refuse("%s", accel_last_error());
        return;
    }
    accel_device_get_figure(device->accel, "timing-only", &timing_only);
    if (timing_only) {
        GGML_LOG_WARN("%s is timing-only, so its results mean nothing\n",
                      device->name);
    }
    snprintf(device->description, sizeof(device->description), "qnpu %s (%s)",
             accel_device_profile(device->accel),
             accel_device_backend(device->accel));
    device->ggml =
        (struct ggml_backend_device){ device_interface, &registry, device };
    device->buffer_type =
        (struct ggml_backend_buffer_type){ buffer_type_interface, &device->ggml,
                                           device };
    device->chores =
        (Queue){ device->accel, device->name, ACCEL_STREAM_NO_SRAM };
    pthread_mutex_init(&device->lock, NULL);
    device_count++;
}

/*
 * ggml changes its structs without changing GGML_BACKEND_API_VERSION, so accept
 * only the release whose headers were used. A patched release may keep that
 * number, but is unlikely to match in the other checks too.
 */
static bool is_our_ggml(void)
{
    if (strcmp(ggml_version(), BUILT_FOR_GGML) != 0) {
        refuse("it was built for ggml %s, and this is %s", BUILT_FOR_GGML,
               ggml_version());
        return false;
    }
    if (ggml_tensor_overhead() - sizeof(struct ggml_tensor) >= GGML_MAX_NAME ||
        strcmp(ggml_op_name(GGML_OP_GLU), "GLU") != 0) {
        refuse("this ggml's tensors or ops differ from those of release %s",
               BUILT_FOR_GGML);
        return false;
    }
    return true;
}

static void open_devices(void)
{
    unsigned count;

    if (!is_our_ggml()) {
        return;
    }
    if (kernels_load() != ACCEL_OK || accel_device_count(&count) != ACCEL_OK) {
        refuse("%s", accel_last_error());
        return;
    }
    devices = allocate(count, sizeof(*devices));
    /* With no device, try to open one anyway: the error says how to get one. */
    for (unsigned i = 0; i == 0 || i < count; i++) {
        add_device(i);
    }
}

__attribute__((visibility("default"))) ggml_backend_reg_t
ggml_backend_init(void);

ggml_backend_reg_t ggml_backend_init(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;

    pthread_once(&once, open_devices);
    if (device_count) {
        return &registry;
    }
    /* ggml would continue without this backend, and its log may be muted. */
    if (getenv("GGML_QNPU_REQUIRED")) {
        fprintf(stderr, "%s: the qnpu backend did not load: %s\n",
                program_invocation_short_name, refusal);
        exit(EXIT_FAILURE);
    }
    return NULL;
}
