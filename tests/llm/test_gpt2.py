# SPDX-License-Identifier: MIT
"""The real GPT-2, against ids and text recorded from transformers."""

import json
import os
import subprocess
from pathlib import Path

import pytest
from llm_command import ACCEL_LLM, GPT2, TIMEOUT, environment, fetch_real, generate
from support import BIN, ROOT

RECORDED = json.loads(Path(__file__).with_name("recorded_gpt2.json").read_bytes())


@pytest.fixture(scope="module", autouse=True)
def cached():
    fetch_real(GPT2)


def recorded_fields(result):
    return {key: result[key] for key in ("prompt_ids", "ids", "text")}


@pytest.mark.parametrize("prompt", RECORDED, ids=range(len(RECORDED)))
def test_32_greedy_tokens_equal_the_recorded_ones(prompt):
    assert recorded_fields(generate(GPT2, prompt, "--dtype", "f32")) == RECORDED[prompt]


def test_the_guest_gives_the_same_tokens_through_the_driver():
    prompt = next(iter(RECORDED))
    command = [ACCEL_LLM, "generate", "--model", GPT2, "--prompt", prompt, "--device=1", "--json"]
    printed = subprocess.check_output(
        [BIN / "accel-vm", "--devices", "2", "--", *command],
        stdin=subprocess.DEVNULL,
        env=environment(ACCEL_BACKEND=None, HF_HUB_OFFLINE=None),
        timeout=TIMEOUT,
    )
    result = json.loads(printed)
    assert recorded_fields(result) == RECORDED[prompt]
    assert (result["backend"], result["compiles"]) == ("drm", 1)


def make(*words):
    return subprocess.check_output(
        ["make", "-s", f"BUILD={os.path.relpath(BIN.parent, ROOT)}", *words],
        cwd=ROOT,
        env=environment(MAKEFLAGS=None, MAKELEVEL=None),
        timeout=TIMEOUT,
    ).decode()


def test_make_needs_no_model_or_prompt():
    prompt = "The best way to test a device driver is"
    assert make("run-sim") == prompt + generate(GPT2, prompt)["text"] + "\n"


def test_make_passes_a_prompt_through_as_text(model):
    prompt = 'it\'s "$(error no)" `false` $HOME\\ #;\n -é'
    printed = make("run-sim", f"MODEL={model}", f"PROMPT={prompt}")
    assert printed == prompt + generate(model, prompt)["text"] + "\n"
