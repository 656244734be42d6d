# SPDX-License-Identifier: MIT
"""Each setting in a model's files is obeyed, harmless, or refused by name."""

import json
from pathlib import Path

import numpy as np
import pytest
from llm_command import failure, generate, generate_with_logits, perplexity, tokenize
from small_models import (
    CONFIGS,
    edit_json,
    random_prompt,
    write_files,
    write_json,
    write_model,
    write_safetensors,
)
from small_tokenizers import CONFIGURED, CONFIGURED_TEXTS, added, with_settings

RECORDED = json.loads(Path(__file__).with_name("recorded_tokens.json").read_bytes())
PROMPT = random_prompt(20)
# What transformers 4 wrote when it saved every field, and not only those that differ.
OLD_DEFAULTS = {
    **dict.fromkeys(["is_decoder", "is_encoder_decoder", "add_cross_attention"], False),
    **dict.fromkeys(["do_sample", "early_stopping", "torchscript", "use_bfloat16"], False),
    **dict.fromkeys(["num_beams", "num_beam_groups", "num_return_sequences"], 1),
    **dict.fromkeys(["temperature", "top_p", "typical_p", "repetition_penalty"], 1.0),
    **dict.fromkeys(["min_length", "no_repeat_ngram_size", "chunk_size_feed_forward"], 0),
    **dict.fromkeys(["bad_words_ids", "forced_eos_token_id", "prefix", "sep_token_id"], None),
    "diversity_penalty": 0.0,
    "length_penalty": 1.0,
    "max_length": 20,
    "top_k": 50,
    "pruned_heads": {},
    "id2label": {"0": "LABEL_0"},
    "_name_or_path": "maker/small",
    "torch_dtype": "float32",
    "transformers_version": "4.21.0",
}


def refusal(model):
    return failure("generate", "--model", model, "--prompt", "the")


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("gpt2", {"n_ctx": 96, "attn_pdrop": 0.1, "summary_type": "cls_index", "n_special": 0}),
        ("gptj", {"rotary": True, "scale_attn_weights": True, "tokenizer_class": "GPT2Tokenizer"}),
        ("llama", {"pretraining_tp": 2, "sliding_window": 96, "is_causal": True, "novel": None}),
        ("qwen2", {"sliding_window": 4, "use_sliding_window": False, "use_mrope": False}),
        ("qwen2", {"layer_types": ["full_attention"] * 2, "max_window_layers": 1}),
    ],
)
def test_harmless_settings_change_nothing(tmp_path, name, settings):
    write_model(tmp_path, CONFIGS[name])
    expected = generate(tmp_path, PROMPT)["ids"]
    edit_json(tmp_path / "config.json", **OLD_DEFAULTS, **settings)
    assert generate(tmp_path, PROMPT)["ids"] == expected


@pytest.mark.parametrize(
    ("file", "key", "value"),
    [
        ("config.json", "sliding_window", 95),
        ("config.json", "is_causal", False),
        ("config.json", "is_causal", None),
        ("config.json", "num_local_experts", 8),
        ("config.json", "transformers_weights", "other.safetensors"),
        ("config.json", "layer_types", ["full_attention", "sliding_attention"]),
        ("config.json", "attention_chunk_size", 8),
        ("config.json", "rope_interleaved", True),
        ("config.json", "auto_map", {"AutoModelForCausalLM": "own.Model"}),
        ("config.json", "no_repeat_ngram_size", 3),
        ("config.json", "forced_bos_token_id", 3),
        ("config.json", "novel", 0),
        ("generation_config.json", "num_beams", 4),
        ("generation_config.json", "min_new_tokens", 4),
        ("generation_config.json", "suppress_tokens", [1]),
        ("generation_config.json", "stop_strings", ["."]),
        ("generation_config.json", "cache_implementation", "quantized"),
        ("generation_config.json", "repetition_penalty", 0),
        ("generation_config.json", "novel", 0),
        ("tokenizer_config.json", "split_special_tokens", True),
        ("tokenizer_config.json", "tokenizer_class", "BertTokenizer"),
        ("tokenizer_config.json", "add_prefix_space", True),
        ("tokenizer_config.json", "add_bos_token", True),
        ("tokenizer_config.json", "added_tokens_decoder", {"9999": added("<far>")}),
        ("tokenizer_config.json", "novel", 0),
        ("special_tokens_map.json", "novel", 0),
        ("added_tokens.json", "<far>", 9999),
    ],
)
def test_any_other_setting_is_refused_until_the_user_has_it_ignored(model, file, key, value):
    path = model / file
    expected = generate(model, "the", "--tokens=3")["ids"]
    write_json(path, {**(json.loads(path.read_bytes()) if path.exists() else {}), key: value})
    message = refusal(model)
    assert file in message and key in message
    assert generate(model, "the", "--tokens=3", f"--ignore-settings=a,{key}")["ids"] == expected


def test_an_unknown_rope_setting_is_refused(model):
    edit_json(model / "config.json", rope_scaling={"type": "default", "mrope_section": [1, 3]})
    assert 'rope_scaling: the setting "mrope_section"' in refusal(model)


def test_an_adapter_is_refused(model):
    write_json(model / "adapter_config.json", {"peft_type": "LORA"})
    assert "adapter_config.json: adapters are not supported" in refusal(model)


def test_decoding_settings_do_not_concern_perplexity(model):
    expected = perplexity(model, "the end")["perplexity"]
    write_json(model / "generation_config.json", {"num_beams": 4, "repetition_penalty": 2})
    assert perplexity(model, "the end")["perplexity"] == expected


@pytest.mark.parametrize(("name", "embedding"), [("qwen2", "embed_tokens"), ("gpt2", "wte")])
def test_a_stored_head_is_used_if_it_differs_from_a_tied_embedding(tmp_path, name, embedding):
    weights = write_model(tmp_path, {**CONFIGS[name], "vocab_size": 6000})
    head = next(values.copy() for key, values in weights.items() if embedding in key)

    def run():
        write_safetensors(tmp_path / "model.safetensors", {**weights, "lm_head.weight": head})
        result, logits = generate_with_logits(tmp_path, PROMPT, "--tokens=1")
        return result["hbm_used_bytes"], logits[0]

    tied_bytes, expected = run()
    head[-1] *= -1
    expected[-1] *= -1
    untied_bytes, logits = run()
    assert np.abs(logits - expected).max() < 1e-5 < abs(expected[-1])
    assert tied_bytes < untied_bytes


@pytest.mark.parametrize("options", [[], ["--top-k=1"]])
def test_the_repetition_penalty_lowers_each_earlier_token_once(tmp_path, options):
    write_model(tmp_path, CONFIGS["gpt2"])
    write_json(tmp_path / "generation_config.json", {"repetition_penalty": 1.3})
    result, logits = generate_with_logits(tmp_path, PROMPT, *options)
    assert result["ids"] != logits.argmax(-1).tolist()
    for index, row in enumerate(logits):
        seen = PROMPT + result["ids"][:index]
        row[seen] = np.where(row[seen] < 0, row[seen] * 1.3, row[seen] / 1.3)
    assert result["ids"] == logits.argmax(-1).tolist()


def test_sampling_takes_the_models_parameters_unless_an_option_differs(model):
    def ids(*options):
        return generate(model, PROMPT, *options)["ids"]

    greedy = ids()
    sampled = ids("--seed=1", "--temperature=2", "--top-k=50", "--top-p=0.9")
    narrow = ids("--seed=1", "--temperature=2", "--top-k=3", "--top-p=0.9")
    settings = {"do_sample": True, "temperature": 2, "top_p": 0.9, "max_length": 4096}
    write_json(model / "generation_config.json", settings)
    assert ids("--seed=1") == sampled != greedy
    assert ids("--seed=1", "--top-k=3") == narrow != sampled
    assert ids() == ids("--temperature=0") == greedy


@pytest.mark.parametrize("name", CONFIGURED)
def test_tokenizer_settings_give_the_ids_recorded_from_transformers(tmp_path, name):
    write_files(tmp_path, CONFIGURED[name]())
    results = [tokenize(tmp_path, text) for text in CONFIGURED_TEXTS]
    assert results == RECORDED[f"configured {name}"]


@pytest.mark.parametrize("style", ["gpt2", "llama2"])
@pytest.mark.parametrize("bos", [False, True])
@pytest.mark.parametrize("eos", [False, True])
def test_llamas_class_adds_the_first_and_last_token_as_told(tmp_path, style, bos, eos):
    files = with_settings(
        style, tokenizer_class="LlamaTokenizerFast", add_bos_token=bos, add_eos_token=eos
    )
    ids = {token["content"]: token["id"] for token in files["tokenizer.json"]["added_tokens"]}
    expected = [ids["<s>"]] * bos + [ids["<|end|>"]] + [ids["</s>"]] * eos
    assert tokenize(write_files(tmp_path, files), "<|end|>")["ids"] == expected
