# SPDX-License-Identifier: MIT
"""accel-llm with --mesh."""

import json
import os
import subprocess

import pytest
import vm_support
from llm_command import (
    ACCEL_LLM,
    GPT2,
    environment,
    failure,
    fetch_real,
    generate,
    generate_all,
    generate_with_logits,
    perplexity,
)
from reference_model import Reference
from small_models import CONFIGS, LLAMA, random_prompt, write_model
from support import ROOT
from timing_commands import config_of, estimate

MESHES = ["1x2", "2x2", "1x8"]
PROMPTS = ["x", "déjà vu " * 5, "the end", "q z " * 9, "a b", "j" * 17]
TEXT = (ROOT / "tests/llm/prose.txt").read_text()[:2000]


@pytest.mark.parametrize("name", CONFIGS)
def test_logits_match_the_reference_on_each_mesh(tmp_path, name):
    reference = Reference(CONFIGS[name], write_model(tmp_path, CONFIGS[name]))
    for mesh in *MESHES, "3":
        options = ["--tokens", 5, "--mesh", mesh]
        result, logits = generate_with_logits(tmp_path, random_prompt(20), *options)
        expected = reference.logits_behind(result)
        assert logits == pytest.approx(expected, abs=1e-4 * abs(expected).max())
        assert result["counters"]["nic_sent_bytes"] > 0


@pytest.mark.parametrize("model", [GPT2, "HuggingFaceTB/SmolLM2-135M-Instruct"])
def test_a_real_model_gives_one_chips_tokens_and_the_chips_share_the_work(model):
    fetch_real(model)
    prompt, options = "The best way to test a device driver is", ["--dtype=f32", "--tokens=16"]
    one = generate(model, prompt, *options)
    for mesh, chips in zip(MESHES, (2, 4, 8), strict=True):
        split = generate(model, prompt, *options, "--mesh", mesh)
        assert (split["ids"], split["chips"]) == (one["ids"], chips)
        assert split["hbm_used_bytes"] < 1.5 * one["hbm_used_bytes"] / chips
        assert split["counters"]["mme_ops"] == pytest.approx(one["counters"]["mme_ops"], rel=0.01)


@pytest.mark.parametrize("dtype", ["bf16", "f16", "int8", "fp8", "int4"])
@pytest.mark.parametrize("name", ["gpt2", "llama"])
def test_narrow_types_score_as_on_one_chip(tmp_path, name, dtype):
    sizes = {"n_embd": 128} if name == "gpt2" else {"hidden_size": 192, "intermediate_size": 160}
    write_model(tmp_path, CONFIGS[name] | sizes)
    one = perplexity(tmp_path, TEXT, "--dtype", dtype)["perplexity"]
    for mesh in "3", "1x8":
        split = perplexity(tmp_path, TEXT, "--dtype", dtype, "--mesh", mesh)
        assert split["perplexity"] == pytest.approx(one, rel=0.03)


def test_a_model_too_large_for_one_chip_runs_on_four(tmp_path):
    sizes = {"hidden_size": 384, "intermediate_size": 3072, "num_key_value_heads": 6}
    write_model(tmp_path, LLAMA | sizes)
    small = {"ACCEL_SIM": "hbm-size=24M"}
    message = failure("generate", "--model", tmp_path, "--prompt", "x", **small)
    assert "does not fit in HBM" in message and "--mesh" in message
    split = generate(tmp_path, "x", "--mesh", "2x2", **small)
    assert split["ids"] == generate(tmp_path, "x")["ids"]


def test_gpt_j_batches_in_int8_on_four_tpus_in_the_vm(tmp_path):
    write_model(tmp_path / "model", CONFIGS["gptj"])
    (tmp_path / "prompts.jsonl").write_text("".join(json.dumps(p) + "\n" for p in PROMPTS))
    options = ["--dtype=int8", "--tokens=6", "--mesh=2x2"]
    command = [ACCEL_LLM, "generate", "--model=model", "--prompts=prompts.jsonl", "--json"]
    machine = ["--devices", 4, "--profile", "tpu-v5e", "--fail-on-report", "--"]
    env = environment(ACCEL_BACKEND=None)
    done = vm_support.run(*machine, *command, *options, "--batch=4", cwd=tmp_path, env=env)
    result = json.loads(vm_support.output(done))
    alone = generate_all(
        tmp_path / "model", PROMPTS, *options, "--batch=1", ACCEL_SIM="profile=tpu-v5e"
    )
    assert (result["backend"], result["chips"], result["dtype"]) == ("drm", 4, "int8")
    assert [r["ids"] for r in result["results"]] == [r["ids"] for r in alone["results"]]
    assert result["counters"]["jobs"] < alone["counters"]["jobs"] / 2


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ("inject=mmu-fault,job=60,device=2", "rank 2: "),
        ("inject=link-down,job=60,device=1", "gave no answer"),
        ("devices=3", "needs 4 devices, but there are 3"),
    ],
)
def test_a_failure_names_the_chip_that_caused_it(tmp_path, settings, cause):
    write_model(tmp_path, LLAMA | {"max_position_embeddings": 200})
    command = ["generate", "--model", tmp_path, "--prompt=x", "--mesh=4", "--tokens=99", "--json"]
    assert cause in failure(*command, ACCEL_SIM=settings, ACCEL_COMM_TIMEOUT_MS=2000)


def test_dumping_a_mesh_is_refused_and_does_not_hang(tmp_path):
    write_model(tmp_path, LLAMA)
    command = ["generate", "--model", tmp_path, "--prompt=x", "--mesh=2"]
    assert "ACCEL_DUMP" in failure(*command, ACCEL_DUMP="*")


@pytest.mark.parametrize("mesh", ["", "0", "2x", "x2", "2x2x2x2", "-1", "2 x 2", "128x129", "2*2"])
def test_a_bad_mesh_is_misuse(mesh):
    assert "such as 2x4" in failure("estimate", "--config=x", f"--mesh={mesh}", status=2)


@pytest.mark.parametrize("profile", ["tpu-v5e", "tpu-v4"])
def test_gpt_j_6b_is_priced_for_all_its_chips(profile):
    work = {"profile": profile, "dtype": "int8", "batch": 16, "input": 1024, "price": 1.2}
    one, four = estimate("gpt-j-6b", **work), estimate("gpt-j-6b", mesh="2x2", **work)
    assert (four["mesh"], four["chips"], four["replicas"]) == ("2x2", 4, 1)
    assert 1.5 < four["tokens_per_s"] / one["tokens_per_s"] < 4
    assert four["hbm_bytes"] < 0.3 * one["hbm_bytes"]
    assert four["tokens_per_dollar"] == pytest.approx(four["tokens_per_s"] * 3600 / 4.8, rel=1e-4)


def test_an_estimate_on_one_chip_matches_a_run_on_four(tmp_path):
    write_model(tmp_path, CONFIGS["gptj"] | {"vocab_size": 368})
    options = ["--mesh=2x2", "--dtype=f32"]
    ran = generate(tmp_path, [1] * 20, "--tokens=4", *options, ACCEL_SIM="profile=tpu-v5e")
    told = estimate(tmp_path, *options, profile="tpu-v5e", input=20, output=4)
    assert ran["counters"]["modelled_ps"] / 1e12 == pytest.approx(told["total_seconds"], rel=0.05)


def test_replicas_share_the_batch():
    one = estimate("gpt2", profile="tpu-v5e", mesh="1x4", batch=8)
    many = estimate("gpt2", profile="tpu-v5e", mesh="8x4", batch=64)
    assert (many["chips"], many["replicas"]) == (32, 8)
    assert many["tokens_per_s"] == pytest.approx(8 * one["tokens_per_s"], rel=0.01)
    assert many["joules_per_token"] == pytest.approx(one["joules_per_token"], rel=0.01)
    assert estimate("gpt2", mesh="2x4", replicas=8)["token_ms"] == estimate("gpt2")["token_ms"]
    command = ["estimate", "--config", config_of("gpt2"), "--mesh=2x4", "--replicas=4"]
    assert "product of the first sizes" in failure(*command)


@pytest.mark.parametrize("replicas", [1, 256])
def test_a_pod_of_4096_chips_takes_little_of_the_host(replicas):
    words = ["--profile=tpu-v4", "--mesh=16x16x16", f"--replicas={replicas}", "--batch=256"]
    command = [ACCEL_LLM, "estimate", "--config", config_of("llama3.1-70b"), *words, "--json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, env=environment()) as child:
        assert json.load(child.stdout)["chips"] == 4096
        assert os.wait4(child.pid, 0)[2].ru_maxrss * 1024 < 2 << 30
