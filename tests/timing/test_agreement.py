# SPDX-License-Identifier: MIT
"""Modelled time depends on the work and the profile, and on nothing else."""

import json
import random

import pytest
from llm_command import generate
from small_models import CONFIGS, write_model
from support import BIN
from timing_commands import MODELS, PROFILES, command, estimate, gemm, profile

PROMPT = list(range(1, 41))
NEW_TOKENS = 12
# The vendors' operations a second in bf16 and in 8 bits, and bytes a second.
PEAKS = {
    "gaudi2": (432.6e12, 865.1e12, 2.46e12),
    "gaudi3": (1677.8e12, 1677.8e12, 3.7e12),
    "tpu-v4": (275.3e12, 275.3e12, 1.2e12),
    "tpu-v5e": (197e12, 394e12, 0.82e12),
}


def modelled(result):
    return result["counters"]["modelled_ps"], result["counters"]["modelled_nj"]


def write(tmp_path, name, **changes):
    write_model(tmp_path / "model", {**CONFIGS[name], **changes})
    return tmp_path / "model"


def test_it_is_the_same_for_any_threads_simd_level_and_backend(tmp_path):
    model = write(tmp_path, "llama", hidden_size=384, intermediate_size=1024)
    options = ["--tokens", NEW_TOKENS, "--ignore-eos"]
    times = {
        modelled(generate(model, PROMPT, *options, ACCEL_SIM=settings))
        for settings in ("threads=1", "threads=4", "threads=3,simd=portable", "check=on")
    }
    words = [
        "generate",
        "--model",
        model,
        "--prompt-ids",
        ",".join(map(str, PROMPT)),
        "--json",
        *options,
    ]
    in_vm = command("accel-vm", "--", BIN / "accel-llm", *words, ACCEL_BACKEND="drm")
    result = json.loads(in_vm.stdout)
    assert result["backend"] == "drm" and times == {modelled(result)}


@pytest.mark.parametrize("name", ["gpt2", "gptj", "llama", "qwen2"])
@pytest.mark.parametrize("dtype", ["f32", "bf16"])
def test_an_estimate_is_the_time_of_the_real_run(tmp_path, name, dtype):
    model = write(tmp_path, name)
    real = generate(model, PROMPT, "--tokens", NEW_TOKENS, "--ignore-eos", "--dtype", dtype)
    guess = estimate(model, dtype=dtype, input=len(PROMPT), output=NEW_TOKENS, samples=0)
    assert guess["total_seconds"] == pytest.approx(modelled(real)[0] / 1e12, rel=1e-5)
    assert guess["joules_per_token"] * NEW_TOKENS == pytest.approx(
        modelled(real)[1] / 1e9, rel=1e-5
    )


@pytest.mark.parametrize("tokens", [333, 1000])
def test_a_sample_of_instances_gives_each_op_within_a_percent(tmp_path, tokens):
    sizes = {"hidden_size": 512, "num_attention_heads": 32, "max_position_embeddings": 1024}
    model = write(tmp_path, "llama", **sizes, num_hidden_layers=1)
    llm, ids = BIN / "accel-llm", ",".join(["5"] * tokens)
    # With no fixed costs, which would hide an error.
    chip = "packet-ns=0,launch-ns=0"
    real = profile(
        tmp_path / "real",
        *(
            llm,
            "generate",
            "--model",
            model,
            "--prompt-ids",
            ids,
            "--tokens=1",
            "--dtype=f32",
            "--prefill-chunk=1024",
        ),
        ACCEL_SIM=chip,
    )
    sampled = profile(
        tmp_path / "sampled",
        *(
            llm,
            "estimate",
            "--config",
            model,
            f"--input={tokens}",
            "--output=1",
            "--dtype=f32",
            "--set",
            chip,
        ),
    )
    times = {op["name"]: op["modelled_us"] for op in real["ops"]}
    assert len(sampled["ops"]) > 12
    for op in sampled["ops"]:
        assert op["modelled_us"] == pytest.approx(times[op["name"]], rel=0.01), op["name"]


@pytest.mark.parametrize(("batch", "prompt", "new"), [(1, 1, 1000), (32, 100, 300), (7, 700, 50)])
def test_a_sample_of_steps_is_within_a_percent(batch, prompt, new):
    sizes = {"batch": batch, "input": prompt, "output": new, "profile": "tpu-v4"}
    every = estimate("gpt2", **sizes, samples=0)
    assert estimate("gpt2", **sizes)["total_seconds"] == pytest.approx(
        every["total_seconds"], rel=0.01
    )


def test_a_sample_of_a_long_prompts_steps_is_within_a_percent():
    sizes = {"input": 23000, "output": 1, "profile": "gaudi3"}
    every = estimate("llama3.1-8b", **sizes, samples=0)["total_seconds"]
    assert estimate("llama3.1-8b", **sizes)["total_seconds"] == pytest.approx(every, rel=0.01)


@pytest.mark.parametrize("chip", PROFILES)
def test_a_gemm_is_the_same_with_and_without_arithmetic(chip):
    real = gemm(profile=chip, shape="130x70x300", rounds=1)
    timed = gemm("--timing-only", profile=chip, shape="130x70x300")
    assert real["modelled_us"] == timed["modelled_us"] and timed["profile"] == chip
    assert real["gops"] > 0 and not {"gops", "checked"} & set(timed)


def test_a_gemm_in_the_vm_is_timed_by_its_device():
    bench = f"{BIN / 'accel-bench'} gemm --timing-only --shape 9000x9000x9000 --json"
    script = f"{bench} && {bench} --profile tpu-v4 && {bench} --profile gaudi3"
    chip = ["--profile", "tpu-v4", "--set", "timing-only=on"]
    lines = command(
        "accel-vm", *chip, "--", "sh", "-c", script, ACCEL_BACKEND=None
    ).stdout.splitlines()
    results = [json.loads(line) for line in lines]
    assert [(r["backend"], r["profile"]) for r in results] == [("drm", "tpu-v4")] * 2 + [
        ("sim", "gaudi3")
    ]
    for result in results:
        on_host = gemm("--timing-only", profile=result["profile"], shape="9000x9000x9000")
        assert result["modelled_us"] == on_host["modelled_us"]


def test_generating_on_a_timing_only_device_warns_and_takes_the_same_time(tmp_path):
    model = write(tmp_path, "llama")
    options = ["--tokens", NEW_TOKENS, "--ignore-eos"]
    words = ["generate", "--model", model, "--prompt-ids", "1,2,3", "--json", *options]
    done = command("accel-llm", *words, ACCEL_SIM="timing-only=on")
    assert "the device is timing-only" in done.stderr
    assert modelled(json.loads(done.stdout)) == modelled(generate(model, [1, 2, 3], *options))


@pytest.mark.parametrize("chip", PROFILES)
def test_no_gemm_beats_the_roofline(chip):
    draw = random.Random(chip)
    best = "packet-ns=0,hbm-efficiency=1000,mme-efficiency=1000"
    closest = 0
    for _ in range(40):
        m, n, k = (round(2 ** draw.uniform(0, 15)) for _ in range(3))
        dtype, size, result = draw.choice([("bf16", 2, 2), ("fp8", 1, 2), ("int8", 1, 4)])
        words = [
            "gemm",
            "--timing-only",
            "--json",
            "--profile",
            chip,
            f"--dtype={dtype}",
            f"--shape={m}x{n}x{k}",
        ]
        seconds = (
            json.loads(command("accel-bench", *words, ACCEL_SIM=best).stdout)["modelled_us"] / 1e6
        )
        moved = size * (m * k + k * n) + result * m * n
        bound = max(2 * m * n * k / PEAKS[chip][2 - size], moved / PEAKS[chip][2])
        closest = max(closest, bound / seconds)
    assert 0.9 < closest <= 1


@pytest.mark.parametrize("chip", PROFILES)
@pytest.mark.parametrize(("batch", "prompt"), [(1, 1), (64, 512)])
def test_no_model_beats_the_roofline(tmp_path, chip, batch, prompt):
    config = MODELS / "smollm2-135m.json"
    words = [
        "--config",
        config,
        "--profile",
        chip,
        f"--batch={batch}",
        f"--input={prompt}",
        "--output=0",
    ]
    summary = profile(tmp_path, BIN / "accel-llm", "estimate", *words)
    assert (
        summary["mme_ops"] > 2 * 134e6 * batch * prompt and summary["hbm_traffic_bytes"] > 2 * 134e6
    )
    for op in [summary, *summary["ops"]]:
        bound = max(op["mme_ops"] / PEAKS[chip][0], op["hbm_traffic_bytes"] / PEAKS[chip][2])
        assert op["modelled_us"] / 1e6 >= bound
        assert max(op["modelled_utilization"].values()) <= 1.0001
