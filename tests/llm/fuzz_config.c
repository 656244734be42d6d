/* SPDX-License-Identifier: MIT */
/* Any config.json is either refused or describes a graph that can be built. */
#include "fuzz.h"
#include "model/decoding.h"
#include "model/network.h"

static const char *const samples[] = {
    "{'model_type': 'gpt2', 'architectures': ['GPT2Model'], 'vocab_size': 9,"
    " 'n_embd': 8, 'n_head': 2, 'n_layer': 1, 'n_positions': 7, 'n_inner': 5,"
    " 'activation_function': 'gelu', 'scale_attn_weights': true}",

    "{'model_type': 'gptj', 'vocab_size': 9, 'n_embd': 8, 'n_head': 2,"
    " 'n_layer': 1, 'rotary_dim': 2, 'layer_norm_epsilon': 0.5,"
    " 'tie_word_embeddings': true, 'eos_token_id': 1}",

    "{'model_type': 'llama', 'vocab_size': 9, 'hidden_size': 8, 'head_dim': 6,"
    " 'num_attention_heads': 4, 'num_key_value_heads': 2, 'mlp_bias': true,"
    " 'num_hidden_layers': 1, 'intermediate_size': 5, 'eos_token_id': [1, 2],"
    " 'rope_scaling': {'rope_type': 'llama3', 'factor': 8, 'rope_theta': 50,"
    " 'low_freq_factor': 1, 'high_freq_factor': 4,"
    " 'original_max_position_embeddings': 16},"
    " 'sliding_window': 4096, 'layer_types': ['full_attention']}",

    "{'eos_token_id': [1, 2], 'do_sample': true, 'temperature': 0.5,"
    " 'top_k': 3, 'top_p': 0.5, 'repetition_penalty': 2, 'num_beams': 1,"
    " 'suppress_tokens': [], 'max_length': 20}",
};

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    Span input = { (const char *)data, size };
    json_auto_t *json = fuzz_document(samples, G_N_ELEMENTS(samples), &input);
    NetworkOptions options = { .dtype = ACCEL_BF16 };
    ModelConfig config;
    Network *network;
    Decoding decoding = { 0 };
    Error err;

    if (decoding_parse(json, &decoding, &err)) {
        require(decoding.repetition_penalty > 0 &&
                decoding.sampler.temperature > 0 &&
                decoding.sampler.top_p > 0 && decoding.sampler.top_p <= 1);
    }
    if (config_parse(json, &config, &err)) {
        config.layers = MIN(config.layers, 2);
        network = network_build(&config, &options, &err);
        require(network && network_decode_bytes(network) > 0);
        network_free(network);
    }
    return 0;
}
