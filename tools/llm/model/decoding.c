/* SPDX-License-Identifier: MIT */
/* Read generation_config.json, with the defaults that transformers gives it. */
#include "model/decoding.h"

#include "model/files.h"
#include "model/known_keys.h"
#include "util/file.h"

/* transformers leaves this value out of the files that it saves. */
enum {
    USUAL_TOP_K = 50
};

static bool parse_sampling(const json_t *json, Decoding *decoding, Error *err)
{
    SamplerOptions *sampler = &decoding->sampler;
    int64_t top_k = USUAL_TOP_K;

    if (!field_positive(json, "temperature", &sampler->temperature, err) ||
        !field_int(json, "top_k", 0, INT32_MAX, &top_k, err) ||
        !field_positive(json, "top_p", &sampler->top_p, err)) {
        return false;
    }
    sampler->top_k = (uint64_t)top_k;
    return sampler->top_p <= 1 ||
           fail_value(err, "top_p", field(json, "top_p"), "at most 1");
}

static bool parse(const json_t *json, const KnownKeys *known,
                  Decoding *decoding, Error *err)
{
    *decoding = (Decoding){
        .stop = decoding->stop,
        .repetition_penalty = 1,
        .sampler = { .temperature = 1, .top_p = 1 },
    };
    return keys_check_file(json, known, err) &&
           stop_ids_parse(json, &decoding->stop, err) &&
           field_positive(json, "repetition_penalty",
                          &decoding->repetition_penalty, err) &&
           field_bool(json, "do_sample", &decoding->sample, err) &&
           (!decoding->sample || parse_sampling(json, decoding, err));
}

bool decoding_parse(const json_t *json, Decoding *decoding, Error *err)
{
    return parse(json, generation_keys, decoding, err);
}

bool decoding_read(const char *folder, const ModelConfig *config,
                   Decoding *decoding, Error *err)
{
    bool own = file_exists(folder, GENERATION_FILE);
    g_autofree char *path =
        g_strdup_printf("%s/%s", folder, own ? GENERATION_FILE : CONFIG_FILE);
    json_auto_t *json = keys_read(path, 0, err);

    /* The file overrides config.json's stop tokens, even if it has none. */
    decoding->stop = own ? (StopIds){ 0 } : config->stop;
    return json &&
           (parse(json, own ? generation_keys : generation_keys_in_config,
                  decoding, err) ||
            fail_in(err, "%s", path));
}
