/* SPDX-License-Identifier: MIT */
/* Loads a compiled graph onto a device, and launches it. */
#include "runtime/recipe_image.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "accel/cmdbuf.h"
#include "qnpu/mmu.h"

#include "runtime/buffer.h"
#include "runtime/kernel.h"
#include "runtime/recipe_dump.h"
#include "runtime/recipe_file.h"
#include "runtime/stream.h"
#include "util/error.h"
#include "util/sized_struct.h"

struct accel_recipe {
    atomic_size_t refs;
    struct recipe_image image;
    struct accel_cmdbuf *cmdbuf;
    struct accel_buffer *constants;
    bool prints;
    char *dump_dir;
};

/* The state of a launch that is being prepared. */
struct call {
    const struct accel_recipe *recipe;
    const struct recipe_image *image;
    struct accel_stream *stream;
    struct accel_launch launch;
    uint64_t *params;
    /* The part of the parameters that holds the expressions. */
    int64_t *values;
    struct accel_buffer *workspace;
    struct accel_buffer *dumps;
};

/* A user's kernel is stored as a whole kernel file, with its source lines. */
static enum accel_status note_kernel(struct accel_recipe *recipe,
                                     uint64_t offset)
{
    const uint8_t *constants = recipe->image.constants.items;
    size_t size = recipe->image.constants.count;
    struct accel_kernel kernel;

    if (offset >= size ||
        !kernel_has_magic(constants + offset, size - offset)) {
        return ACCEL_OK;
    }
    TRY(kernel_parse(constants + offset, size - offset, &kernel));
    recipe->prints |= kernel.header.flags & TPC_FILE_PRINTS;
    return accel_cmdbuf_set_kernel(recipe->cmdbuf, &kernel);
}

static enum accel_status load_packets(struct accel_recipe *recipe,
                                      enum qnpu_engine engine)
{
    const struct recipe_image *image = &recipe->image;
    uint64_t label = UINT64_MAX;

    for (size_t at = 0; at < image->packets[engine].count;) {
        struct recipe_packet packet = recipe_packet_at(image, engine, at);

        if (packet.header.label != label) {
            label = packet.header.label;
            TRY(accel_cmdbuf_label(recipe->cmdbuf,
                                   image->strings.items + label));
        }
        TRY(accel_cmdbuf_emit(recipe->cmdbuf, engine, packet.header.opcode,
                              packet.body,
                              packet.header.body_words * sizeof(uint64_t)));
        if (packet.header.opcode == QNPU_OP_LAUNCH &&
            packet.header.body_words > 0) {
            TRY(note_kernel(recipe, packet.body[0]));
        }
        for (unsigned i = 0; i < packet.header.patch_count; i++) {
            struct qnpu_patch patch = recipe_packet_patch(&packet, i);

            TRY(accel_cmdbuf_patch(recipe->cmdbuf, engine,
                                   patch.word * sizeof(uint64_t), patch.source,
                                   patch.index, (int64_t)patch.scale));
        }
        at += packet.words;
    }
    return ACCEL_OK;
}

static enum accel_status check_figures(const struct recipe_image *image,
                                       struct accel_device *device)
{
    for (size_t i = 0; i < image->figures.count; i++) {
        const struct recipe_figure *figure = &image->figures.items[i];
        const char *name = image->strings.items + figure->name;
        uint64_t value;

        TRY(accel_device_get_figure(device, name, &value));
        if (value != figure->value) {
            return error_set(ACCEL_ERROR_UNSUPPORTED,
                             "it was compiled for a device whose %s is %" PRIu64
                             ", and this one's is %" PRIu64
                             "; compile the graph again",
                             name, figure->value, value);
        }
    }
    return ACCEL_OK;
}

static enum accel_status load(struct accel_recipe *recipe,
                              struct accel_device *device,
                              uint64_t constants_size)
{
    const struct recipe_image *image = &recipe->image;

    TRY(check_figures(image, device));
    TRY(accel_buffer_create(device, ACCEL_MEMORY_HBM, constants_size,
                            &recipe->constants));
    TRY(accel_buffer_write(recipe->constants, 0, image->constants.items,
                           image->constants.count));
    TRY(accel_cmdbuf_create(device, &recipe->cmdbuf));
    for (unsigned engine = 0; engine < QNPU_ENGINE_COUNT; engine++) {
        TRY(load_packets(recipe, engine));
    }
    return ACCEL_OK;
}

static void unload(struct accel_recipe *recipe)
{
    accel_cmdbuf_destroy(recipe->cmdbuf);
    accel_buffer_destroy(recipe->constants);
}

/* What the init job needs while it runs. */
struct init_run {
    /* It borrows its image. */
    struct accel_recipe recipe;
    struct accel_stream *stream;
    uint64_t *offsets;
    struct accel_binding *bindings;
};

static enum accel_status run_init(struct accel_recipe *recipe,
                                  struct accel_device *device,
                                  struct init_run *run)
{
    const struct recipe_image *init = recipe->image.init;
    const struct accel_stream_options options = {
        .struct_size = sizeof(options),
        .flags = ACCEL_STREAM_NO_SRAM,
    };
    const struct accel_launch launch = {
        .struct_size = sizeof(launch),
        .tensors = run->bindings,
        .tensor_count = init->tensors.count,
    };

    TRY(load(recipe, device,
             recipe_place_folded(&recipe->image, run->offsets)));
    for (size_t i = 0; i < init->tensors.count; i++) {
        run->bindings[i] =
            (struct accel_binding){ recipe->constants, run->offsets[i] };
    }
    TRY(load(&run->recipe, device, init->constants.count));
    TRY(accel_stream_create(device, &options, &run->stream));
    TRY(accel_recipe_launch(&run->recipe, run->stream, &launch));
    return accel_stream_synchronize(run->stream, ACCEL_FOREVER);
}

static enum accel_status load_and_init(struct accel_recipe *recipe,
                                       struct accel_device *device)
{
    const struct recipe_image *init = recipe->image.init;

    if (!init) {
        return load(recipe, device, recipe->image.constants.count);
    }

    struct init_run run = {
        .recipe.image = *init,
        .offsets = calloc(init->tensors.count + 1, sizeof(*run.offsets)),
        .bindings = calloc(init->tensors.count + 1, sizeof(*run.bindings)),
    };
    enum accel_status status = run.offsets && run.bindings
                                   ? run_init(recipe, device, &run)
                                   : error_no_memory();

    accel_stream_destroy(run.stream);
    unload(&run.recipe);
    free(run.bindings);
    free(run.offsets);
    return status;
}

enum accel_status recipe_create(struct accel_device *device,
                                struct recipe_image *image,
                                struct accel_recipe **result)
{
    struct accel_recipe *recipe = calloc(1, sizeof(*recipe));

    if (!recipe) {
        recipe_image_free(image);
        return error_no_memory();
    }
    recipe->refs = 1;
    recipe->image = *image;
    *image = (struct recipe_image){ 0 };

    enum accel_status status =
        device ? load_and_init(recipe, device) : ACCEL_OK;

    if (status != ACCEL_OK) {
        accel_recipe_destroy(recipe);
        return status;
    }
    *result = recipe;
    return ACCEL_OK;
}

struct accel_recipe *accel_recipe_retain(struct accel_recipe *recipe)
{
    if (recipe) {
        ref_get(&recipe->refs);
    }
    return recipe;
}

void accel_recipe_destroy(struct accel_recipe *recipe)
{
    if (!recipe || !ref_put(&recipe->refs)) {
        return;
    }
    unload(recipe);
    recipe_image_free(&recipe->image);
    free(recipe->dump_dir);
    free(recipe);
}

const struct recipe_image *recipe_image_of(const struct accel_recipe *recipe)
{
    return &recipe->image;
}

struct accel_device *recipe_device(const struct accel_recipe *recipe)
{
    return recipe->constants ? recipe->constants->device : NULL;
}

uint64_t recipe_bytes(const struct accel_recipe *recipe)
{
    /* The packets and the constants each end in a partly used page of HBM. */
    uint64_t bytes = sizeof(*recipe) + recipe_file_size(&recipe->image) +
                     recipe->constants->size + 2 * QNPU_PAGE_SIZE;

    /* The command buffer has the packets once on the host, and once in HBM. */
    for (unsigned engine = 0; engine < QNPU_ENGINE_COUNT; engine++) {
        bytes += 2 * recipe->image.packets[engine].count * sizeof(uint64_t);
    }
    return bytes;
}

enum accel_status recipe_set_dump_dir(struct accel_recipe *recipe,
                                      const char *folder)
{
    recipe->dump_dir = strdup(folder);
    return recipe->dump_dir ? ACCEL_OK : error_no_memory();
}

static enum accel_status check_counts(const struct call *call)
{
    const struct accel_launch *launch = &call->launch;
    size_t tensors = launch->tensors ? launch->tensor_count : 0;
    size_t symbols = launch->symbols ? launch->symbol_count : 0;

    if (!call->recipe->cmdbuf) {
        return error_set(ACCEL_ERROR_INVALID,
                         "launch: the recipe was loaded with no device");
    }
    if (stream_device(call->stream) != recipe_device(call->recipe)) {
        return error_set(ACCEL_ERROR_INVALID,
                         "launch: the stream and the recipe belong to "
                         "different open devices");
    }
    if (tensors != recipe_bound_tensors(call->image) ||
        symbols != call->image->symbols.count) {
        return error_set(ACCEL_ERROR_INVALID,
                         "launch: the recipe takes %zu tensors and %zu "
                         "symbols, but got %zu and %zu",
                         recipe_bound_tensors(call->image),
                         call->image->symbols.count, tensors, symbols);
    }
    return ACCEL_OK;
}

static enum accel_status bind_tensor(const struct call *call, size_t index)
{
    const struct recipe_tensor *tensor = &call->image->tensors.items[index];
    const struct accel_binding *binding = &call->launch.tensors[index];
    const char *name = call->image->strings.items + tensor->name;
    uint64_t bytes = dim_value(tensor->bytes, call->values);

    if (!binding->buffer ||
        binding->buffer->device != stream_device(call->stream)) {
        return error_set(ACCEL_ERROR_INVALID,
                         "launch: tensor \"%s\" has no buffer of the stream's "
                         "device",
                         name);
    }

    uint64_t size = accel_buffer_size(binding->buffer);

    if (binding->offset > size || bytes > size - binding->offset) {
        return error_set(ACCEL_ERROR_INVALID,
                         "launch: tensor \"%s\" needs %" PRIu64
                         " bytes at offset %" PRIu64
                         ", but its buffer has %" PRIu64,
                         name, bytes, binding->offset, size);
    }
    if (binding->offset & (accel_dtype_size(tensor->dtype) - 1)) {
        return error_set(
            ACCEL_ERROR_INVALID,
            "launch: offset %" PRIu64 " of tensor \"%s\" is not aligned for %s",
            binding->offset, name, accel_dtype_name(tensor->dtype));
    }
    call->params[recipe_tensor_param(index)] =
        accel_buffer_address(binding->buffer) + binding->offset;
    return ACCEL_OK;
}

static enum accel_status place_slots(struct call *call)
{
    const struct recipe_image *image = call->image;
    uint64_t *addresses = &call->params[recipe_slot_param(image, 0)];
    uint64_t in_hbm;

    TRY(recipe_place_slots(image, call->values, stream_sram_size(call->stream),
                           addresses, &in_hbm));
    if (in_hbm == 0) {
        return ACCEL_OK;
    }
    TRY(stream_get_workspace(call->stream, in_hbm, &call->workspace));
    for (size_t i = 0; i < image->slots.count; i++) {
        if (addresses[i] < QNPU_SRAM_BASE) {
            addresses[i] += accel_buffer_address(call->workspace);
        }
    }
    return ACCEL_OK;
}

static enum accel_status submit(struct call *call,
                                struct accel_buffer **buffers)
{
    size_t bound = recipe_bound_tensors(call->image), count = 0;

    TRY(recipe_evaluate(call->image, call->launch.symbols, call->values));
    for (size_t i = 0; i < bound; i++) {
        TRY(bind_tensor(call, i));
        /*
         * Adjacent tensors often share a buffer, which needs only one
         * reference.
         */
        if (count == 0 ||
            buffers[count - 1] != call->launch.tensors[i].buffer) {
            buffers[count++] = call->launch.tensors[i].buffer;
        }
    }
    if (bound < call->image->tensors.count) {
        TRY(dump_prepare(call->image, stream_device(call->stream), call->params,
                         &call->dumps));
        buffers[count++] = call->dumps;
    }
    TRY(place_slots(call));
    if (call->workspace) {
        buffers[count++] = call->workspace;
    }
    call->params[RECIPE_PARAM_LOG] = 0;
    if (call->recipe->prints) {
        TRY(stream_get_log(call->stream, &buffers[count]));
        call->params[RECIPE_PARAM_LOG] = accel_buffer_address(buffers[count++]);
    }
    buffers[count++] = call->recipe->constants;
    call->params[RECIPE_PARAM_CONSTANTS] =
        accel_buffer_address(call->recipe->constants);

    const struct accel_job job = {
        .struct_size = sizeof(job),
        .cmdbuf = call->recipe->cmdbuf,
        .params = call->params,
        .param_count = recipe_param_count(call->image),
        .buffers = buffers,
        .buffer_count = count,
    };

    TRY(accel_stream_submit(call->stream, &job));
    if (!call->dumps) {
        return ACCEL_OK;
    }
    return dump_write(call->image, call->stream, call->params, call->dumps,
                      call->recipe->dump_dir);
}

enum accel_status accel_recipe_launch(struct accel_recipe *recipe,
                                      struct accel_stream *stream,
                                      const struct accel_launch *launch)
{
    if (!recipe || !stream) {
        return error_set(ACCEL_ERROR_INVALID, "launch: the %s is NULL",
                         recipe ? "stream" : "recipe");
    }

    const struct recipe_image *image = &recipe->image;
    struct call call = { .recipe = recipe, .image = image, .stream = stream };

    TRY(sized_struct_read(&call.launch, sizeof(call.launch), launch,
                          "accel_launch"));
    TRY(check_counts(&call));

    /* The tensors' buffers, the workspace, the log and the constants. */
    struct accel_buffer **buffers =
        malloc((image->tensors.count + 3) * sizeof(*buffers));
    enum accel_status status;

    call.params = malloc(recipe_param_count(image) * sizeof(*call.params));
    if (buffers && call.params) {
        call.values = (int64_t *)&call.params[recipe_expr_param(image, 0)];
        status = submit(&call, buffers);
    } else {
        status = error_no_memory();
    }
    accel_buffer_destroy(call.workspace);
    accel_buffer_destroy(call.dumps);
    free(call.params);
    free(buffers);
    return status;
}
