/* SPDX-License-Identifier: MIT */
/*
 * The settings that config.json and generation_config.json may have. A name
 * belongs here once it is read, or once transformers' code shows that it cannot
 * change the output.
 */
#include "model/known_keys.h"

/* In both files: metadata, and settings for the format of a call's result. */
#define BOOKKEEPING                                                       \
    "transformers_version _from_model_config _commit_hash use_cache "     \
    "output_attentions output_hidden_states output_scores output_logits " \
    "return_dict return_dict_in_generate attn_implementation "            \
    "bos_token_id pad_token_id decoder_start_token_id"

#define DECODING_READ \
    "eos_token_id do_sample temperature top_k top_p repetition_penalty"
/* These only limit the length, which --tokens or its default decides. */
#define DECODING_LENGTHS "max_length max_new_tokens max_time"
/* These affect only beam search, or speed and memory. */
#define DECODING_IDLE                                                       \
    "length_penalty early_stopping low_memory cache_config max_cache_len "  \
    "compile_config disable_compile prefill_chunk_size renormalize_logits " \
    "remove_invalid_values num_assistant_tokens* assistant_lookbehind "     \
    "assistant_confidence_threshold target_lookbehind "                     \
    "prompt_lookup_num_tokens max_matching_ngram_size"
/*
 * Not implemented, so accepted only when off. In the order of the lists below,
 * off means 0, 1, false, empty and unset.
 */
#define DECODING_ZERO                                         \
    "min_length min_new_tokens encoder_no_repeat_ngram_size " \
    "no_repeat_ngram_size "                                   \
    "diversity_penalty epsilon_cutoff eta_cutoff min_p penalty_alpha"
#define DECODING_ONE                                            \
    "num_beams num_beam_groups num_return_sequences typical_p " \
    "encoder_repetition_penalty guidance_scale"
#define DECODING_FALSE "token_healing is_assistant use_mtp"
#define DECODING_EMPTY \
    "bad_words_ids suppress_tokens begin_suppress_tokens stop_strings"
#define DECODING_UNSET \
    "forced_bos_token_id forced_eos_token_id exponential_decay_length_penalty"

static const KnownKeys decoding_off[] = {
    { DECODING_ZERO, "0" },      { DECODING_ONE, "1" },
    { DECODING_FALSE, "false" }, { DECODING_EMPTY, "[]" },
    { DECODING_UNSET, "null" },  { 0 },
};

const KnownKeys generation_keys[] = {
    { BOOKKEEPING " " DECODING_READ " " DECODING_LENGTHS " " DECODING_IDLE },
    /* Only Qwen 1.5's own chat code reads this. */
    { "chat_format" },
    { "generation_kwargs", "{}" },
    { "cache_implementation", "\"static\"" },
    { .table = decoding_off },
    { 0 },
};

const KnownKeys generation_keys_in_config[] = {
    { .table = decoding_off },
    { "*" },
    { 0 },
};

static const KnownKeys common_keys[] = {
    /* These are read. */
    { "model_type architectures vocab_size hidden_size num_hidden_layers "
      "num_attention_heads max_position_embeddings tie_word_embeddings "
      "tokenizer_class sliding_window layer_types is_causal" },
    /* Older files hold the decoding settings too, which generation checks. */
    { BOOKKEEPING " " DECODING_READ " " DECODING_LENGTHS " " DECODING_IDLE },
    { DECODING_ZERO " " DECODING_ONE " " DECODING_FALSE " " DECODING_EMPTY },
    { DECODING_UNSET },
    /* For training, or for heads of other kinds. */
    { "*_pdrop *_dropout dropout initializer_range gradient_checkpointing "
      "summary_* id2label label2id num_labels _num_labels problem_type "
      "finetuning_task *_token_id cross_attention_hidden_size is_decoder "
      "tie_encoder_decoder tf_legacy_loss loss_type" },
    /* Implementation choices. The tensors state their own types. */
    { "dtype torch_dtype use_bfloat16 torchscript chunk_size_feed_forward "
      "_attn_implementation* _flash_attn_2_enabled output_past" },
    /* For pipelines and other programs. */
    { "_name_or_path name_or_path name task_specific_params prefix "
      "transformers.js_config unsloth_fixed unsloth_version "
      "keys_to_ignore_at_inference" },
    { "is_encoder_decoder add_cross_attention", "false" },
    { "pruned_heads", "{}" },
    { "transformers_weights", "\"model.safetensors\"" },
    { 0 },
};

static const KnownKeys gpt_keys[] = {
    { "n_embd n_layer n_head n_positions n_inner layer_norm_epsilon "
      "activation_function" },
    /* No longer read by transformers. */
    { "n_ctx predict_special_tokens" },
    { "n_special", "0" },
    { .table = common_keys },
    { 0 },
};

const KnownKeys gpt2_keys[] = {
    { "scale_attn_weights scale_attn_by_inverse_layer_idx" },
    /* Scores are f32 in any case. */
    { "reorder_and_upcast_attn" },
    { .table = gpt_keys },
    { 0 },
};

const KnownKeys gptj_keys[] = {
    { "rotary_dim" },
    { "rotary scale_attn_weights", "true" },
    { .table = gpt_keys },
    { 0 },
};

static const KnownKeys llama_like_keys[] = {
    { "head_dim intermediate_size num_key_value_heads rms_norm_eps hidden_act "
      "rope_theta rope_scaling rope_parameters partial_rotary_factor" },
    /* Left by training frameworks and early conversions. */
    { "pretraining_tp is_llama_config max_sequence_length" },
    { "rope_interleaved", "false" },
    { .table = common_keys },
    { 0 },
};

const KnownKeys llama_keys[] = {
    { "attention_bias mlp_bias" },
    { .table = llama_like_keys },
    { 0 },
};

const KnownKeys qwen2_keys[] = {
    /*
     * The second setting matters only if the first is true, which is refused.
     */
    { "use_sliding_window max_window_layers" },
    { "attention_bias", "true" },
    { "use_mrope mlp_bias", "false" },
    { .table = llama_like_keys },
    { 0 },
};

const KnownKeys rope_keys[] = {
    { "type rope_type rope_theta partial_rotary_factor factor low_freq_factor "
      "high_freq_factor original_max_position_embeddings" },
    { 0 },
};
