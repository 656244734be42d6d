# SPDX-License-Identifier: MIT
"""Each bad model, prompt or command line gives one clear message."""

import re
from pathlib import Path

import numpy as np
import pytest
from llm_command import failure, generate, id_list, output
from small_models import (
    CONFIGS,
    LLAMA,
    edit_json,
    pack_safetensors,
    random_weights,
    unpack_safetensors,
    write_model,
    write_safetensors,
)

EMBEDDING = "model.embed_tokens.weight"
LFS_POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 1\n"


def refusal(model, *options, **env):
    return failure("generate", "--model", model, "--prompt", "the", *options, **env)


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda data: b"", "truncated: it has 0 bytes"),
        (lambda data: data[:100], "truncated: it has 100 bytes"),
        (lambda data: data[:-1], "truncated"),
        (lambda data: data + b"\0", "too long"),
        (lambda data: data[:8] + b"?" + data[9:], "header is corrupt"),
        (lambda data: b"<!DOCTYPE html>", "not a safetensors file"),
        (lambda data: LFS_POINTER, "git lfs pull"),
    ],
)
def test_a_damaged_weights_file_is_named(model, damage, cause):
    path = model / "model.safetensors"
    path.write_bytes(damage(path.read_bytes()))
    message = refusal(model)
    assert str(path) in message and cause in message


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"dtype": "F31"}, '"F31" is unknown'),
        ({"dtype": "I32"}, "has the type I32"),
        ({"shape": [367, 47]}, "need 68996 bytes, but it has 70464"),
        ({"shape": [48, 367]}, "shape [48, 367], but config.json calls for [367, 48]"),
        ({"shape": [-367, -48]}, '"shape" is [-367, -48]'),
        ({"shape": [2**62, 4]}, '"shape" is'),
        ({"shape": [1] * 9}, "more than 8 dimensions"),
        ({"data_offsets": [70464, 0]}, '"data_offsets" is [70464, 0]'),
        ({"data_offsets": [4, 70468]}, "follows a gap"),
        ({"data_offsets": [0, 70656], "shape": [368, 48]}, "overlaps another"),
    ],
)
def test_a_wrong_field_of_a_tensor_is_named(model, change, cause):
    path = model / "model.safetensors"
    header, data = unpack_safetensors(path.read_bytes())
    header[EMBEDDING].update(change)
    path.write_bytes(pack_safetensors(header, data))
    assert cause in refusal(model)


@pytest.mark.parametrize(
    "name", [EMBEDDING, "model.layers.0.self_attn.k_proj.weight", "lm_head.weight"]
)
def test_weights_that_are_not_numbers_give_no_text(model, name):
    weights = random_weights(LLAMA)
    weights[name][:, 5] = np.nan
    write_safetensors(model / "model.safetensors", weights)
    assert "not finite" in refusal(model)


@pytest.mark.parametrize("file", ["config.json", "tokenizer.json", "model.safetensors"])
def test_a_missing_file_is_named(model, file):
    (model / file).unlink()
    assert file in refusal(model)


@pytest.mark.parametrize("file", ["config.json", "tokenizer.json", "generation_config.json"])
def test_truncated_json_is_named_with_its_line(model, file):
    (model / file).write_text('{\n"a": [1,')
    assert f"{file}: invalid JSON at line 2" in refusal(model)


def test_shards_must_be_present_and_distinct(tmp_path):
    write_model(tmp_path, LLAMA, shards=2)
    first, second = sorted(tmp_path.glob("*.safetensors"))
    second.write_bytes(first.read_bytes())
    assert "is in both" in refusal(tmp_path)
    second.unlink()
    assert f"cannot open {second}" in refusal(tmp_path)


@pytest.mark.parametrize(
    ("name", "change", "cause"),
    [
        ("llama", {"model_type": "bert"}, '"bert" is not supported, only gpt2, gptj, llama, qwen2'),
        ("llama", {"model_type": "a\n\x1b[2J\x9b"}, r'"a\x0a\x1b[2J\u009b" is not supported'),
        ("llama", {"model_type": None}, '"model_type" is null'),
        ("llama", {"architectures": ["LlamaForTokenClassification"]}, "LlamaForTokenClass"),
        ("llama", {"quantization_config": {"bits": 4}}, "quantization_config is not supported"),
        ("llama", {"rope_scaling": {"rope_type": "yarn"}}, '"yarn" is not supported'),
        ("llama", {"rope_scaling": {"type": "linear"}}, '"factor" is missing'),
        ("llama", {"rope_theta": None}, '"rope_theta" is null'),
        ("llama", {"partial_rotary_factor": 0.5}, "partial_rotary_factor of 0.5"),
        ("llama", {"hidden_act": "mish"}, '"mish" is not supported'),
        ("llama", {"hidden_size": None}, '"hidden_size" is missing'),
        ("llama", {"hidden_size": "48"}, '"hidden_size" is "48", but must be a whole number'),
        ("llama", {"num_attention_heads": 0}, '"num_attention_heads" is 0'),
        ("llama", {"num_hidden_layers": 10**9}, '"num_hidden_layers" is 1000000000'),
        ("llama", {"num_hidden_layers": 3}, 'no tensor "model.layers.2.input_layernorm.weight"'),
        ("llama", {"num_key_value_heads": 4}, "num_key_value_heads (4) does not divide"),
        ("llama", {"rms_norm_eps": -1}, '"rms_norm_eps" is -1'),
        ("llama", {"eos_token_id": "</s>"}, '"eos_token_id" is "</s>"'),
        ("qwen2", {"use_sliding_window": True}, "use_sliding_window is not supported"),
        ("gpt2", {"n_head": 5}, "n_head (5) does not divide n_embd (48)"),
        ("gptj", {"rotary_dim": 14}, "rotary size (14)"),
    ],
)
def test_a_wrong_or_unsupported_setting_is_named(tmp_path, name, change, cause):
    write_model(tmp_path, CONFIGS[name])
    edit_json(tmp_path / "config.json", **change)
    assert cause in refusal(tmp_path)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (
            ["--prompt-ids", id_list([1] * 97)],
            "has 97 tokens, but the model's context length is 96",
        ),
        (["--prompt-ids", id_list([1] * 90), "--tokens", 8], "--tokens can be at most 7"),
        (["--prompt-ids", "1,367"], "token id 367"),
        (["--prompt", ""], "prompt is empty"),
        (["--prompt-file", "/absent"], "cannot open /absent"),
        (["--prompt", "a", "--logits", "/dev/full"], "No space left"),
    ],
)
def test_a_request_that_cannot_be_met_is_explained(model, options, cause):
    assert cause in failure("generate", "--model", model, *options)


def test_the_default_length_shrinks_to_the_context(model):
    assert len(generate(model, [1] * 90)["ids"]) == 7


def test_a_model_too_big_for_hbm_says_by_how_much(model):
    edit_json(model / "config.json", max_position_embeddings=1 << 22)
    message = refusal(model, "--tokens", 1 << 21, ACCEL_SIM="hbm-size=256M")
    assert "512.0 MiB of that to cache 2097152 tokens" in message
    sizes = re.search(
        r"does not fit in HBM by (\S+) MiB: it needs (\S+) MiB.* and (\S+) MiB of", message
    )
    missing, needed, available = map(float, sizes.groups())
    assert available <= 256 and missing == pytest.approx(needed - available, abs=0.15)


def test_with_no_device_both_ways_to_get_one_are_named(model):
    absent = len(list(Path("/dev/accel").glob("accel*")))
    message = refusal(model, "--device", absent, ACCEL_BACKEND=None)
    assert "accel-vm" in message and "ACCEL_BACKEND=sim" in message


def test_a_file_is_not_a_model(model):
    assert "give the folder" in refusal(model / "config.json")


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("", "no command"),
        ("chat", "unknown command 'chat'"),
        ("fetch", "needs a model's name"),
        ("fetch a b", "unexpected argument 'b'"),
        ("fetch a --tokens 1", "no option '--tokens'"),
        ("generate --prompt a", "needs --model"),
        ("generate --model m", "needs one of --prompt"),
        ("generate --model m --prompt a --prompt-ids 1", "needs one of --prompt"),
        ("generate --model", "--model needs a value"),
        ("generate --tokens -1", "--tokens takes a number from 1 to"),
        ("generate --tokens 1x", "not '1x'"),
        ("generate --dtype f64", "f32, bf16, f16, int8, fp8 or int4"),
        ("generate --temperature nan", "is not negative, not 'nan'"),
        ("generate --top-p 0", "at most 1, not '0'"),
        ("generate --seed 99999999999999999999", "--seed takes"),
        ("generate --model m --prompts f --logits g", "--logits takes one prompt"),
        ("generate --model m --prompt a --calibration f", "--calibration needs --dtype"),
        ("generate --batch 0", "from 1 to 1024"),
        ("perplexity --model m", "needs --file"),
        ("perplexity --model m --file - --dtype fp8 --calibration -", "only one option"),
        ("generate --prompt-ids 1,,2", "commas between"),
    ],
)
def test_misuse_has_status_2(words, cause):
    assert cause in failure(*words.split(), status=2)


@pytest.mark.parametrize("command", [[], ["fetch"], ["generate"], ["tokenize"]])
def test_every_command_has_help_and_a_version(command):
    assert "Example:\n  accel-llm " in output(*command, "--help")
    assert re.fullmatch(r"accel-llm \d+\.\d+\.\d+\n", output(*command, "--version"))
