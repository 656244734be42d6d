# SPDX-License-Identifier: MIT
"""Compares accel-llm with live runs of transformers and tokenizers."""

import shutil
import unicodedata

import numpy as np
import pytest
from llm_command import GPT2, fetch_real, generate, generate_with_logits, tokenize
from small_models import (
    CONFIGS,
    random_prompt,
    write_files,
    write_json,
    write_model,
    write_safetensors,
)
from small_tokenizers import (
    CONFIGURED,
    CONFIGURED_TEXTS,
    STYLES,
    TEXTS,
    gpt2,
    random_ids,
    random_text,
)
from upstream import PROMPTS, Upstream

SMOLLM2 = "HuggingFaceTB/SmolLM2-135M-Instruct"
SCRIPTS = (
    "Han Hiragana Katakana Hangul Bopomofo Latin Greek Cyrillic Arabic Syriac Thaana Devanagari "
    "Bengali Tamil Thai Georgian Mongolian Common Inherited Hani"
)
LONG_PROMPT = " ".join(f"Line {number} says: {PROMPTS[number % 5]}" for number in range(10))
REAL_CASES = [
    *((GPT2, prompt) for prompt in [*PROMPTS, LONG_PROMPT]),
    (SMOLLM2, LONG_PROMPT),
    (SMOLLM2, "<|im_start|>user\nWhat is 12 + 30?<|im_end|>\n<|im_start|>assistant\n"),
]


@pytest.fixture(scope="module")
def upstream():
    with Upstream() as worker:
        yield worker


@pytest.fixture
def logit_error(upstream, tmp_path):
    """The largest difference from transformers' f32, as a share of the largest logit."""

    def measure(model, result, logits):
        path = tmp_path / "expected.npy"
        upstream.save_logits(model, result["prompt_ids"] + result["ids"][:-1], len(logits), path)
        expected = np.load(path)
        return np.abs(logits - expected).max() / np.abs(expected).max()

    return measure


def check_tokenizer(upstream, folder, prompts):
    for prompt, expected in zip(prompts, upstream.tokenize(folder, prompts), strict=True):
        assert tokenize(folder, prompt) == expected, ascii(prompt)


@pytest.mark.parametrize("style", STYLES)
def test_small_tokenizers_agree_on_random_text_and_ids(upstream, tmp_path, style):
    tokenizer = STYLES[style]()
    write_json(tmp_path / "tokenizer.json", tokenizer)
    texts = [random_text(seed, 3 if seed % 4 else 2000) for seed in range(120)]
    ids = [random_ids(seed, tokenizer, 5 if seed % 4 else 2000) for seed in range(40)]
    check_tokenizer(upstream, tmp_path, texts + ids)


@pytest.mark.parametrize("name", [GPT2, SMOLLM2])
def test_real_tokenizers_agree_on_random_text(upstream, name):
    texts = [random_text(seed, 10_000) for seed in range(8)]
    check_tokenizer(upstream, fetch_real(name), TEXTS + texts)


@pytest.mark.parametrize("name", CONFIGURED)
def test_tokenizer_settings_agree_before_and_after_transformers_saves_them(
    upstream, tmp_path, name
):
    ours, theirs = write_files(tmp_path / "ours", CONFIGURED[name]()), tmp_path / "theirs"
    texts = CONFIGURED_TEXTS + TEXTS + [random_text(seed, 200) for seed in range(5)]
    for folder, copy in (ours, theirs), (theirs, None):
        expected = upstream.auto_tokenize(folder, texts, copy)
        assert [tokenize(folder, text) for text in texts] == expected


@pytest.mark.parametrize("form", [r"\p{%s}", r"[^\p{%s}a]", r"[\P{%s}]"])
def test_scripts_have_the_same_characters(upstream, tmp_path, form):
    """The characters of Unicode 3.2, on which every library's tables agree."""
    known = (chr(code) for code in range(1, 0x3400))
    text = "".join(c for c in known if unicodedata.ucd_3_2_0.category(c) != "Cn")
    for script in SCRIPTS.split():
        normalizer = {"type": "Replace", "pattern": {"Regex": form % script}, "content": "#"}
        write_json(tmp_path / "tokenizer.json", {**gpt2(), "normalizer": normalizer})
        check_tokenizer(upstream, tmp_path, [text])


def test_a_stored_head_that_differs_from_a_tied_embedding_agrees(logit_error, tmp_path):
    weights = write_model(tmp_path, CONFIGS["qwen2"])
    weights["lm_head.weight"] = weights["model.embed_tokens.weight"][::-1]
    write_safetensors(tmp_path / "model.safetensors", weights)
    assert logit_error(tmp_path, *generate_with_logits(tmp_path, random_prompt(50))) < 2e-5


@pytest.mark.parametrize("file", ["config.json", "generation_config.json"])
def test_the_repetition_penalty_agrees(upstream, tmp_path, file):
    write_model(tmp_path, CONFIGS["gpt2"])
    prompt = random_prompt(20)
    plain = generate(tmp_path, prompt)["ids"]
    rest = {"eos_token_id": None, **CONFIGS["gpt2"]} if file == "config.json" else {}
    write_json(tmp_path / file, {**rest, "repetition_penalty": 1.3})
    assert generate(tmp_path, prompt)["ids"] == upstream.continue_ids(tmp_path, prompt, 32) != plain


@pytest.mark.parametrize("name", CONFIGS)
def test_small_models_agree_before_and_after_transformers_saves_them(
    upstream, logit_error, tmp_path, name
):
    ours, theirs = tmp_path / "ours", tmp_path / "theirs"
    write_model(ours, CONFIGS[name])
    upstream.save_again(ours, theirs)
    shutil.copy(ours / "tokenizer.json", theirs)
    for folder in (ours, theirs):
        assert logit_error(ours, *generate_with_logits(folder, random_prompt(50))) < 2e-5


@pytest.mark.parametrize(("name", "prompt"), REAL_CASES, ids=range(len(REAL_CASES)))
def test_real_models_give_the_same_32_tokens_in_f32(upstream, logit_error, name, prompt):
    fetch_real(name)
    result, logits = generate_with_logits(name, prompt, "--dtype", "f32")
    expected = upstream.generate(name, prompt, 32)
    assert {key: result[key] for key in expected} == expected
    assert logit_error(name, result, logits) < 1e-4


@pytest.mark.parametrize(("dtype", "tolerance"), [("f16", 5e-3), ("bf16", 4e-2)])
@pytest.mark.parametrize("name", [SMOLLM2, GPT2])
def test_real_models_stay_close_in_16_bits(logit_error, name, dtype, tolerance):
    fetch_real(name)
    assert logit_error(name, *generate_with_logits(name, PROMPTS[0], "--dtype", dtype)) < tolerance
