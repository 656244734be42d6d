/* SPDX-License-Identifier: MIT */
/*
 * Read config.json. All that differs between families is here. An absent field
 * has the default that transformers gives it, except for the main sizes.
 */
#include "model/config.h"

#include <inttypes.h>
#include <strings.h>

#include "model/files.h"
#include "model/known_keys.h"
#include "model/rope.h"
#include "util/file.h"

/* Far above any real model, and low enough that sizes in bytes fit 63 bits. */
enum {
    MAX_VOCAB = 1 << 22,
    MAX_HIDDEN = 1 << 20,
    MAX_INNER = 1 << 22,
    MAX_HEADS = 1 << 12,
    MAX_LAYERS = 1 << 10,
};

enum {
    GPT2_END_OF_TEXT = 50256,
    LLAMA_END_OF_TEXT = 2
};

static const Layout gpt2_layout = {
    .prefix = "transformer.",
    .embedding = "wte",
    .positions = "wpe",
    .layers = "h",
    .final_norm = "ln_f",
    .attention_norm = "ln_1",
    .qkv = "attn.c_attn",
    .attention_output = "attn.c_proj",
    .mlp_norm = "ln_2",
    .up = "mlp.c_fc",
    .down = "mlp.c_proj",
    .inputs_first = true,
};

static const Layout gptj_layout = {
    .prefix = "transformer.",
    .embedding = "wte",
    .layers = "h",
    .final_norm = "ln_f",
    .attention_norm = "ln_1",
    .query = "attn.q_proj",
    .key = "attn.k_proj",
    .value = "attn.v_proj",
    .attention_output = "attn.out_proj",
    .up = "mlp.fc_in",
    .down = "mlp.fc_out",
};

static const Layout llama_layout = {
    .prefix = "model.",
    .embedding = "embed_tokens",
    .layers = "layers",
    .final_norm = "norm",
    .attention_norm = "input_layernorm",
    .query = "self_attn.q_proj",
    .key = "self_attn.k_proj",
    .value = "self_attn.v_proj",
    .attention_output = "self_attn.o_proj",
    .mlp_norm = "post_attention_layernorm",
    .gate = "mlp.gate_proj",
    .up = "mlp.up_proj",
    .down = "mlp.down_proj",
    .rms_norm = true,
};

/* Reads a size by its `common` name, or else by the family's `own` name. */
static bool parse_size(const json_t *json, const char *common, const char *own,
                       int64_t most, int64_t *value, Error *err)
{
    const char *key = own && !field(json, common) ? own : common;

    return field_int(json, key, 1, most, value, err) &&
           (*value || fail_value(err, key, NULL, "a whole number"));
}

static bool parse_sizes(const json_t *json, bool gpt, ModelConfig *c,
                        Error *err)
{
    return parse_size(json, "vocab_size", NULL, MAX_VOCAB, &c->vocab, err) &&
           parse_size(json, "hidden_size", gpt ? "n_embd" : NULL, MAX_HIDDEN,
                      &c->hidden, err) &&
           parse_size(json, "num_hidden_layers", gpt ? "n_layer" : NULL,
                      MAX_LAYERS, &c->layers, err) &&
           parse_size(json, "num_attention_heads", gpt ? "n_head" : NULL,
                      MAX_HEADS, &c->heads, err) &&
           parse_size(json, "max_position_embeddings",
                      gpt ? "n_positions" : NULL, MAX_CONTEXT, &c->context,
                      err);
}

static bool parse_activation(const json_t *json, const char *key,
                             const char *name, ModelConfig *c, Error *err)
{
    static const struct {
        const char *name;
        enum accel_unary op;
    } known[] = {
        { "gelu", ACCEL_GELU },
        { "gelu_fast", ACCEL_GELU_TANH },
        { "gelu_new", ACCEL_GELU_TANH },
        { "gelu_pytorch_tanh", ACCEL_GELU_TANH },
        { "relu", ACCEL_RELU },
        { "silu", ACCEL_SILU },
        { "swish", ACCEL_SILU },
    };

    if (!field_string(json, key, &name, err)) {
        return false;
    }
    for (size_t i = 0; i < G_N_ELEMENTS(known); i++) {
        if (streq(name, known[i].name)) {
            c->activation = known[i].op;
            return true;
        }
    }
    return fail(err, "the %s \"%s\" is not supported", key, name);
}

static bool check_divides(int64_t part, const char *part_name, int64_t whole,
                          const char *whole_name, Error *err)
{
    return whole % part == 0 ||
           fail(err, "%s (%" PRId64 ") does not divide %s (%" PRId64 ")",
                part_name, part, whole_name, whole);
}

static bool parse_gpt(const json_t *json, ModelConfig *c, Error *err)
{
    if (!parse_sizes(json, true, c, err)) {
        return false;
    }
    c->inner = 4 * c->hidden;
    c->kv_heads = c->heads;
    c->head_size = c->hidden / c->heads;
    c->norm_epsilon = 1e-5;
    c->mlp_bias = true;
    c->stop = (StopIds){ { GPT2_END_OF_TEXT }, 1 };
    return check_divides(c->heads, "n_head", c->hidden, "n_embd", err) &&
           field_int(json, "n_inner", 1, MAX_INNER, &c->inner, err) &&
           field_positive(json, "layer_norm_epsilon", &c->norm_epsilon, err) &&
           parse_activation(json, "activation_function", "gelu_new", c, err);
}

static bool parse_gpt2(const json_t *json, ModelConfig *c, Error *err)
{
    c->layout = &gpt2_layout;
    c->context = 1024;
    c->qkv_bias = c->attention_output_bias = c->tied = true;
    return parse_gpt(json, c, err) &&
           field_bool(json, "scale_attn_weights", &c->scale_by_head_size,
                      err) &&
           field_bool(json, "scale_attn_by_inverse_layer_idx",
                      &c->scale_by_layer, err);
}

static bool parse_gptj(const json_t *json, ModelConfig *c, Error *err)
{
    c->layout = &gptj_layout;
    c->context = 2048;
    c->head_bias = true;
    c->rope.style = ACCEL_ROPE_INTERLEAVED;
    c->rope.size = 64;
    return parse_gpt(json, c, err) &&
           field_int(json, "rotary_dim", 2, MAX_HEAD_SIZE, &c->rope.size, err);
}

static bool parse_llama_like(const json_t *json, ModelConfig *c, Error *err)
{
    if (!parse_sizes(json, false, c, err)) {
        return false;
    }
    c->layout = &llama_layout;
    c->kv_heads = c->heads;
    c->head_size = c->hidden / c->heads;
    c->norm_epsilon = 1e-6;
    if (!field_int(json, "head_dim", 1, MAX_HEAD_SIZE, &c->head_size, err)) {
        return false;
    }
    c->rope.style = ACCEL_ROPE_HALVES;
    c->rope.size = c->head_size;
    return parse_size(json, "intermediate_size", NULL, MAX_INNER, &c->inner,
                      err) &&
           field_int(json, "num_key_value_heads", 1, MAX_HEADS, &c->kv_heads,
                     err) &&
           check_divides(c->kv_heads, "num_key_value_heads", c->heads,
                         "num_attention_heads", err) &&
           field_positive(json, "rms_norm_eps", &c->norm_epsilon, err) &&
           parse_activation(json, "hidden_act", "silu", c, err) &&
           rope_parse(json, c->context, &c->rope, err);
}

static bool parse_llama(const json_t *json, ModelConfig *c, Error *err)
{
    c->context = 2048;
    c->stop = (StopIds){ { LLAMA_END_OF_TEXT }, 1 };
    return parse_llama_like(json, c, err) &&
           field_bool(json, "attention_bias", &c->qkv_bias, err) &&
           field_bool(json, "attention_bias", &c->attention_output_bias, err) &&
           field_bool(json, "mlp_bias", &c->mlp_bias, err);
}

static bool parse_qwen2(const json_t *json, ModelConfig *c, Error *err)
{
    bool sliding = false;

    c->context = 32768;
    c->qkv_bias = true;
    return parse_llama_like(json, c, err) &&
           field_bool(json, "use_sliding_window", &sliding, err) &&
           (!sliding || fail(err, "use_sliding_window is not supported"));
}

typedef struct Family {
    const char *model_type;
    const char *classes[2]; /* with and without the LM head */
    bool (*parse)(const json_t *json, ModelConfig *config, Error *err);
    const KnownKeys *keys;
} Family;

static const Family families[] = {
    { "gpt2", { "GPT2LMHeadModel", "GPT2Model" }, parse_gpt2, gpt2_keys },
    { "gptj", { "GPTJForCausalLM", "GPTJModel" }, parse_gptj, gptj_keys },
    { "llama", { "LlamaForCausalLM", "LlamaModel" }, parse_llama, llama_keys },
    { "qwen2", { "Qwen2ForCausalLM", "Qwen2Model" }, parse_qwen2, qwen2_keys },
};

static const Family *find_family(const json_t *json, Error *err)
{
    const json_t *type = field_required(json, "model_type", JSON_STRING, err);
    g_autoptr(GString) known = g_string_new(NULL);

    if (!type) {
        return NULL;
    }
    for (size_t i = 0; i < G_N_ELEMENTS(families); i++) {
        if (streq(json_string_value(type), families[i].model_type)) {
            return &families[i];
        }
        g_string_append(known, i ? ", " : "");
        g_string_append(known, families[i].model_type);
    }
    error_set(err, "the architecture \"%s\" is not supported, only %s",
              json_string_value(type), known->str);
    return NULL;
}

/* A classifier, or a model with code of its own, can share a model_type. */
static bool check_class(const json_t *json, const Family *family, Error *err)
{
    const char *name =
        json_string_value(json_array_get(field(json, "architectures"), 0));

    return !name || strcasecmp(name, family->classes[0]) == 0 ||
           strcasecmp(name, family->classes[1]) == 0 ||
           fail(err,
                "the architecture \"%s\" is not supported; a %s model must "
                "be a %s",
                name, family->model_type, family->classes[0]);
}

static bool check_heads(const ModelConfig *c, Error *err)
{
    if (c->head_size < 1 || c->head_size > MAX_HEAD_SIZE) {
        return fail(err,
                    "a head has %" PRId64 " elements, but must have from 1 "
                    "to %d",
                    c->head_size, MAX_HEAD_SIZE);
    }
    if (c->rope.size % 2 || c->rope.size > c->head_size) {
        return fail(err,
                    "the rotary size (%" PRId64 ") must be even and at most "
                    "that of a head (%" PRId64 ")",
                    c->rope.size, c->head_size);
    }
    return true;
}

/* transformers applies these settings in every family. */
static bool check_attention(const json_t *json, const ModelConfig *c,
                            Error *err)
{
    const json_t *causal = json_object_get(json, "is_causal");
    const json_t *types = field(json, "layer_types");
    int64_t window = c->context;

    if (causal && !json_is_true(causal)) {
        return fail_value(err, "is_causal", causal, "true");
    }
    for (size_t i = 0; types && i < MAX(json_array_size(types), 1); i++) {
        const json_t *type = json_array_get(types, i);

        if (!json_is_string(type) ||
            !streq(json_string_value(type), "full_attention")) {
            return fail_value(err, "layer_types", type ? type : types,
                              "\"full_attention\" for every layer");
        }
    }
    /* Qwen2's window is off here: use_sliding_window was refused earlier. */
    if (streq(json_string_value(field(json, "model_type")), "qwen2")) {
        return true;
    }
    return field_int(json, "sliding_window", 1, INT64_MAX, &window, err) &&
           (window >= c->context ||
            fail(err,
                 "a sliding_window (%" PRId64 ") shorter than the context "
                 "(%" PRId64 ") is not supported",
                 window, c->context));
}

bool stop_ids_parse(const json_t *json, StopIds *stop, Error *err)
{
    const json_t *value = json_object_get(json, "eos_token_id");
    bool list = json_is_array(value);
    size_t count = list ? json_array_size(value) : !json_is_null(value);

    if (!value) {
        return true;
    }
    if (count > MAX_STOP_IDS) {
        return fail(err, "\"eos_token_id\" has more than %d ids", MAX_STOP_IDS);
    }
    for (stop->count = 0; stop->count < count; stop->count++) {
        const json_t *id = list ? json_array_get(value, stop->count) : value;

        /* Some early conversions have -1, which is never generated. */
        if (!json_is_within(id, -1, INT32_MAX)) {
            return fail_value(err, "eos_token_id", value,
                              "an id or a list of ids");
        }
        stop->ids[stop->count] = (int32_t)json_integer_value(id);
    }
    return true;
}

bool config_parse(const json_t *json, ModelConfig *config, Error *err)
{
    const Family *family = find_family(json, err);

    *config = (ModelConfig){
        .scale_by_head_size = true,
        .rope = { .theta = 10000, .factor = 1 },
    };
    if (!family || !check_class(json, family, err)) {
        return false;
    }
    if (field(json, "quantization_config")) {
        return fail(err, "quantization_config is not supported; use a model "
                         "with f32, bf16 or f16 weights");
    }
    return keys_check_file(json, family->keys, err) &&
           family->parse(json, config, err) && check_heads(config, err) &&
           check_attention(json, config, err) &&
           field_bool(json, "tie_word_embeddings", &config->tied, err) &&
           stop_ids_parse(json, &config->stop, err);
}

bool config_read(const char *path, ModelConfig *config, Error *err)
{
    json_auto_t *json = keys_read(path, 0, err);

    return json &&
           (config_parse(json, config, err) || fail_in(err, "%s", path));
}

bool config_read_folder(const char *folder, ModelConfig *config, Error *err)
{
    g_autofree char *path = g_strdup_printf("%s/%s", folder, CONFIG_FILE);

    if (file_exists(folder, ADAPTER_FILE)) {
        return fail(err,
                    "%s/" ADAPTER_FILE ": adapters are not supported; merge "
                    "it into the weights, and save those without this file",
                    folder);
    }
    return config_read(path, config, err);
}
