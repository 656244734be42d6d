/* SPDX-License-Identifier: MIT */
/* Loads the model that the options name, and opens a session for it. */
#include "cli/model.h"

#include "../../common/mesh.h"
#include "../../common/simulate.h"
#include "calibration.h"
#include "hub/hub.h"
#include "model/status.h"
#include "model/weights.h"
#include "util/progress.h"

bool model_read(Model *model, const Options *options, Decoding *decoding,
                Error *err)
{
    g_autofree char *folder =
        hub_locate(options->model, options->revision, HUB_IF_MISSING, err);

    *model = (Model){ .began_at = clock_seconds() };
    if (!folder) {
        return false;
    }
    if (config_read_folder(folder, &model->config, err) &&
        (!decoding || decoding_read(folder, &model->config, decoding, err)) &&
        (model->checkpoint = checkpoint_open(folder, err)) &&
        weights_detect_tied_head(model->checkpoint, &model->config, err) &&
        (model->tokenizer = tokenizer_read(folder, err))) {
        return true;
    }
    if (!streq(folder, options->model)) {
        error_append(err,
                     "if the cache is damaged, `accel-llm fetch %s` repairs it",
                     options->model);
    }
    return false;
}

static bool open_device(Model *model, const Options *options, Error *err)
{
    const struct accel_mesh *mesh = &options->mesh;
    size_t count = mesh_size(mesh, ACCEL_MESH_ALL);
    const char *dump = getenv("ACCEL_DUMP");
    uint64_t timing_only;

    if (count > 1 && dump && *dump) {
        return fail(err, "ACCEL_DUMP makes launches block, so one thread "
                         "cannot drive a mesh; leave out --mesh");
    }
    /* With --device, leave the number of simulated devices to the user. */
    if (count > 1 && !options->device &&
        !simulate_by_default(mesh_settings(mesh, false).text)) {
        return fail(err, "out of memory");
    }
    if (!chips_open(&model->chips, mesh, options->device, count, err) ||
        !chips_parameter(&model->chips, "timing-only", &timing_only, err)) {
        return false;
    }
    if (timing_only) {
        report("the device is timing-only, so only its counters mean anything");
    }
    return true;
}

/* Opens the device, and replaces the network with its quantised form. */
static bool quantize(Model *model, const Options *options, GString *peaks,
                     Error *err)
{
    NetworkOptions shape = model->network->options;
    uint64_t e4m3_max;
    Corpus corpus;
    bool ok = calibration_open(&corpus, options->calibration, model->tokenizer,
                               model->config.vocab, err) &&
              open_device(model, options, err) &&
              chips_parameter(&model->chips, "e4m3-max", &e4m3_max, err) &&
              calibration_run(&corpus, &model->config, model->checkpoint,
                              &model->chips, peaks, err);

    corpus_close(&corpus);
    if (!ok) {
        return false;
    }
    shape.quantization = options->quantization;
    shape.e4m3_max = (double)e4m3_max;
    network_free(model->network);
    model->network = network_build(&model->config, &shape, err);
    return model->network != NULL;
}

bool model_start(Model *model, const Options *options, Task task,
                 Capacity capacity, Error *err)
{
    NetworkOptions shape = {
        .task = task,
        .mesh_axes =
            mesh_size(&options->mesh, ACCEL_MESH_ALL) > 1 ? ACCEL_MESH_ALL : 0,
        .cache_dtype = options->cache_dtype,
        .dtype = options->dtype
                     ? options->dtype
                     : weights_stored_dtype(model->checkpoint, &model->config),
    };
    SessionOptions settings = {
        .capacity = capacity,
        .skip_passes = options->skip_passes,
        .no_sram = options->no_sram,
    };
    g_autoptr(GString) peaks = g_string_new(NULL);

    model->network = network_build(&model->config, &shape, err);
    if (!model->network ||
        !weights_check(model->checkpoint, model->network, err) ||
        !(options->quantization ? quantize(model, options, peaks, err)
                                : open_device(model, options, err))) {
        return false;
    }
    settings.peaks = string_span(peaks);
    model->session = session_open(&model->chips, model->network,
                                  model->checkpoint, &settings, err);
    model->load_s = clock_seconds() - model->began_at;
    return model->session != NULL;
}

bool model_report(Model *model, json_t *object, Error *err)
{
    struct accel_memory_info info = { .struct_size = sizeof(info) };
    const Chips *chips = &model->chips;
    json_auto_t *counters = session_counters(model->session, err);
    uint64_t hbm_used = 0;
    double compile_s = 0;

    if (!counters) {
        return false;
    }
    for (size_t i = 0; i < chips->count; i++) {
        if (!succeeded(accel_device_get_memory(chips->devices[i].handle, &info),
                       err)) {
            return false;
        }
        hbm_used = MAX(hbm_used, info.hbm_used);
        compile_s += chips->devices[i].compile_s;
    }
    json_object_update_new(
        object,
        json_pack("{ss ss sI ss sI sf sf sI sI sO}", "backend",
                  accel_device_backend(chips->devices[0].handle), "profile",
                  accel_device_profile(chips->devices[0].handle), "chips",
                  (json_int_t)chips->count, "dtype",
                  network_type_name(&model->network->options), "compiles",
                  (json_int_t)accel_compile_count(), "compile_seconds",
                  compile_s, "load_seconds", model->load_s, "weight_bytes",
                  (json_int_t)network_decode_bytes(model->network),
                  "hbm_used_bytes", (json_int_t)hbm_used, "counters",
                  counters));
    return true;
}

void model_free(Model *model)
{
    session_close(model->session);
    network_free(model->network);
    chips_close(&model->chips);
    checkpoint_close(model->checkpoint);
    tokenizer_free(model->tokenizer);
}
