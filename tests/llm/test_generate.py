# SPDX-License-Identifier: MIT
"""accel-llm generate on small models, against the float64 reference."""

import numpy as np
import pytest
import small_tokenizers
from llm_command import failure, generate, generate_with_logits, id_list, output, tokenize
from reference_model import Reference, softmax
from small_models import (
    CONFIGS,
    LLAMA,
    LLAMA3_ROPE,
    edit_json,
    random_prompt,
    random_weights,
    write_json,
    write_model,
    write_safetensors,
)

# Relative to the largest logit: a few dozen roundings at each type's precision.
TOLERANCE = {"f32": 2e-5, "f16": 4e-3, "bf16": 4e-2}
PROMPT = random_prompt(37)


def check_against_reference(folder, config, weights, *options, prompt=PROMPT, tokens=12):
    result, logits = generate_with_logits(folder, prompt, "--tokens", tokens, *options)
    expected = Reference(config, weights).logits_behind(result)
    error = np.abs(logits - expected).max() / np.abs(expected).max()
    assert error < TOLERANCE[result["dtype"]]
    assert result["ids"] == logits.argmax(-1).tolist()
    assert len(result["ids"]) == tokens
    return result


@pytest.mark.parametrize("name", CONFIGS)
def test_logits_match_the_reference(tmp_path, name):
    check_against_reference(tmp_path, CONFIGS[name], write_model(tmp_path, CONFIGS[name]))


@pytest.mark.parametrize("name", ["gpt2", "gptj", "qwen2"])
@pytest.mark.parametrize("stored", ["F32", "BF16", "F16"])
@pytest.mark.parametrize("dtype", ["f32", "bf16", "f16"])
def test_every_stored_type_runs_in_every_type(tmp_path, name, stored, dtype):
    weights = write_model(tmp_path, CONFIGS[name], stored)
    result = check_against_reference(tmp_path, CONFIGS[name], weights, "--dtype", dtype)
    assert result["dtype"] == dtype


def test_the_default_type_is_the_stored_one(tmp_path):
    write_model(tmp_path, LLAMA, "BF16")
    assert generate(tmp_path, "the")["dtype"] == "bf16"


@pytest.mark.parametrize("dtype", ["f32", "bf16"])
def test_a_tensor_larger_than_the_staging_buffers_arrives_whole(tmp_path, dtype):
    config = {**CONFIGS["qwen2"], "vocab_size": 70_001}
    check_against_reference(tmp_path, config, write_model(tmp_path, config), "--dtype", dtype)


@pytest.mark.parametrize("name", ["gpt2", "llama3"])
@pytest.mark.parametrize("chunk", [1, 7, 36, 37])
def test_a_prompt_may_be_prefilled_in_chunks(tmp_path, name, chunk):
    weights = write_model(tmp_path, CONFIGS[name])
    check_against_reference(tmp_path, CONFIGS[name], weights, "--prefill-chunk", chunk)


@pytest.mark.parametrize("name", ["gpt2", "llama"])
@pytest.mark.parametrize("length", [1, 96])
def test_the_whole_context_can_be_used(tmp_path, name, length):
    weights, prompt = write_model(tmp_path, CONFIGS[name]), random_prompt(length)
    check_against_reference(tmp_path, CONFIGS[name], weights, prompt=prompt, tokens=97 - length)


def test_shards_are_read(tmp_path):
    check_against_reference(tmp_path, LLAMA, write_model(tmp_path, LLAMA, shards=3))


@pytest.mark.parametrize(("old", "new"), [("model.", ""), ("model.embed_tokens", "lm_head")])
def test_other_usual_tensor_names_are_found(tmp_path, old, new):
    weights = write_model(tmp_path, CONFIGS["qwen2"])
    renamed = {name.replace(old, new): values for name, values in weights.items()}
    write_safetensors(tmp_path / "model.safetensors", renamed)
    check_against_reference(tmp_path, CONFIGS["qwen2"], weights)


def test_rope_parameters_is_the_newer_spelling(tmp_path):
    weights = write_model(tmp_path, CONFIGS["llama3"])
    newer = {**LLAMA3_ROPE, "rope_theta": 500.0}
    edit_json(tmp_path / "config.json", rope_scaling=None, rope_theta=None, rope_parameters=newer)
    check_against_reference(tmp_path, CONFIGS["llama3"], weights)


def test_json_reports_the_run(model):
    result = generate(model, 'the "end"\n')
    stored = {name: values.nbytes for name, values in random_weights(LLAMA).items()}
    stored["model.embed_tokens.weight"] //= LLAMA["vocab_size"]
    assert result["prompt_ids"] == tokenize(model, 'the "end"\n')["ids"]
    assert result["text"] == tokenize(model, result["ids"])["text"]
    assert result["weight_bytes"] == sum(stored.values())
    assert (len(result["ids"]), result["stop"], result["backend"]) == (32, "length", "sim")
    assert min(result["load_seconds"], result["prefill_tok_s"], result["decode_tok_s"]) > 0


def test_streamed_text_is_the_text_of_the_json(model):
    args = ["generate", "--model", model, "--prompt", "déjà", "--tokens", 80, "--seed", 1]
    text = generate(model, "déjà", *args[5:])["text"]
    assert output(*args) == f"{text}\n"
    assert output(*args, "--echo") == f"déjà{text}\n"


def test_a_continuation_keeps_its_leading_space(tmp_path):
    tokenizer = small_tokenizers.llama2()
    config = {**CONFIGS["gptj"], "vocab_size": 500}
    weights = write_model(tmp_path, config)
    weights["lm_head.bias"][tokenizer["model"]["vocab"]["▁"]] = 100
    write_safetensors(tmp_path / "model.safetensors", weights)
    write_json(tmp_path / "tokenizer.json", tokenizer)
    assert generate(tmp_path, "the", "--tokens", 2)["text"] == "  "
    assert generate(tmp_path, "", "--tokens", 2)["text"] == " "


def test_generation_ends_with_the_first_stop_id(model):
    ids = generate(model, PROMPT)["ids"]
    assert len(set(ids[:6])) == 6
    edit_json(model / "config.json", eos_token_id=ids[2])
    result = generate(model, PROMPT)
    assert (result["ids"], result["stop"]) == (ids[:3], "eos")
    assert generate(model, PROMPT, "--ignore-eos")["ids"] == ids
    write_json(model / "generation_config.json", {"eos_token_id": [ids[5], ids[4]]})
    assert generate(model, PROMPT)["ids"] == ids[:5]


def test_a_seed_repeats_a_sample(model):
    first = generate(model, PROMPT, "--temperature", 1.5)
    again = generate(model, PROMPT, "--temperature", 1.5, "--seed", first["seed"])
    other = generate(model, PROMPT, "--temperature", 1.5, "--seed", first["seed"] + 1)
    assert first["ids"] == again["ids"] != other["ids"]


@pytest.mark.parametrize(
    "option", ["--temperature=0", "--temperature=1e-320", "--top-k=1", "--top-p=1e-9"]
)
def test_the_narrowest_sampling_is_greedy(model, option):
    assert generate(model, PROMPT, option, "--seed", 1)["ids"] == generate(model, PROMPT)["ids"]


def test_samples_come_from_the_tokens_that_the_filters_keep(model):
    options = ["--top-k", 20, "--top-p", 0.5, "--temperature", 0.8, "--seed", 3, "--tokens", 90]
    result, logits = generate_with_logits(model, [1], *options)
    ranks = [
        int((row > row[token]).sum()) for row, token in zip(logits, result["ids"], strict=True)
    ]
    for row, rank in zip(logits, ranks, strict=True):
        assert softmax(np.sort(row)[::-1][:20] / 0.8)[:rank].sum() < 0.501
    assert max(ranks) >= 3


def test_any_device_can_be_chosen(model):
    on_second = generate(model, PROMPT, "--device", 1, ACCEL_SIM="devices=2")
    assert on_second["ids"] == generate(model, PROMPT)["ids"]
    args = ["generate", "--model", model, "--prompt-ids", id_list(PROMPT), "--device", 2]
    assert "device 2" in failure(*args, ACCEL_SIM="devices=2")


def test_a_new_process_compiles_nothing_for_any_prompt(model, tmp_path):
    cache = {"ACCEL_CACHE_SIZE": None, "ACCEL_CACHE_DIR": tmp_path / "recipes"}
    prompts = [PROMPT, PROMPT[:1], PROMPT[:20], PROMPT]
    results = [generate(model, prompt, "--tokens", 3, **cache) for prompt in prompts]
    assert [result["compiles"] for result in results] == [1, 0, 0, 0]
    assert results[-1]["ids"] == results[0]["ids"]


def test_the_passes_and_sram_can_be_left_out(tmp_path):
    weights = write_model(tmp_path, LLAMA)
    usual = check_against_reference(tmp_path, LLAMA, weights)["counters"]
    plain = check_against_reference(tmp_path, LLAMA, weights, "--skip-passes=all", "--no-sram")
    assert plain["counters"]["sram_write_bytes"] == 0 < usual["sram_write_bytes"]
    assert plain["counters"]["packets"] > usual["packets"]


def test_the_memory_of_attention_is_linear_in_the_length(tmp_path):
    # With one step and no SRAM, any stored attention scores would take 128 MiB of HBM for 1,024
    # tokens.
    heads = {"num_attention_heads": 32, "head_dim": 8, "num_hidden_layers": 1}
    write_model(tmp_path, {**LLAMA, **heads, "max_position_embeddings": 1024})
    options = ["--tokens=1", "--prefill-chunk=1024", "--no-sram"]
    short, long = (
        generate(tmp_path, random_prompt(n), *options)["hbm_used_bytes"] for n in (256, 1024)
    )
    assert short < long <= 4 * short
    assert long < 32 << 20
