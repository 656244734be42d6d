# SPDX-License-Identifier: MIT
"""accel-llm estimate."""

import json
import os
import re
import subprocess
import xml.etree.ElementTree as ElementTree

import pytest
from llm_command import environment, failure, output
from support import BIN
from timing_commands import MODELS, command, config_of, estimate

GIB = 1 << 30


def test_the_fields_agree_with_each_other():
    result = estimate("gpt-j-6b", batch=8, input=300, output=100, price=1.5)
    seconds = (result["first_token_ms"] + 99 * result["token_ms"]) / 1000
    assert result["modelled"] is True and "forward_ms" not in result
    assert result["tokens_per_s"] == pytest.approx(800 / seconds, rel=1e-4)
    assert result["cost"] == pytest.approx(1.5 * seconds / 3600, rel=1e-4)
    assert result["cost_per_million_tokens"] == pytest.approx(result["cost"] * 1e6 / 800, rel=1e-4)
    assert 100 < result["joules_per_token"] * result["tokens_per_s"] < 600
    weights, cache = 2 * 6.05e9, 8 * 512 * 28 * 2 * 4096 * 2
    assert weights + cache < result["hbm_bytes"] < 1.05 * (weights + cache)


def test_no_output_is_a_forward_pass_with_all_logits():
    result = estimate("gpt2", batch=4, input=1024, output=0)
    assert (
        result["forward_ms"] > estimate("gpt2", batch=4, input=1024, output=1)["first_token_ms"] / 2
    )
    assert result["hbm_bytes"] > 4 * 1024 * 50257 * 2 and "tokens_per_s" not in result


def test_llama_70b_fits_in_fp8_and_takes_little_of_the_host():
    words = [
        "estimate",
        "--config",
        config_of("llama3.1-70b"),
        "--dtype=fp8",
        "--batch=16",
        "--json",
    ]
    with subprocess.Popen(
        [BIN / "accel-llm", *words], stdout=subprocess.PIPE, env=environment()
    ) as child:
        assert json.load(child.stdout)["hbm_bytes"] > 70e9
        assert os.wait4(child.pid, 0)[2].ru_maxrss * 1024 < GIB


def test_a_model_that_does_not_fit_is_told_by_how_much():
    needed = estimate("llama3.1-70b", "--set=hbm-size=256G")["hbm_bytes"]
    message = failure("estimate", "--config", config_of("llama3.1-70b"))
    short = float(re.search(r"does not fit in HBM by ([\d.]+) GiB", message)[1])
    assert short == pytest.approx(needed / GIB - 96, abs=0.1)


def test_the_memory_that_it_reports_is_enough():
    sizes = {"batch": 40, "input": 300, "output": 20, "dtype": "fp8"}
    needed = estimate("llama2-7b", **sizes)["hbm_bytes"] >> 20
    assert (
        estimate("llama2-7b", f"--set=hbm-size={needed + 16}M", **sizes)["hbm_bytes"] >> 20
        == needed
    )


def test_parameters_types_and_lengths_change_the_estimate():
    def token_ms(*words, **settings):
        return estimate("llama3.1-8b", *words, **settings)["token_ms"]

    usual = token_ms()
    assert 1.6 < token_ms("--set", "hbm-rate=1230000000000") / usual < 2
    assert (
        token_ms("--set", "packet-ns=0", "--set", "launch-ns=0")
        < token_ms("--set=launch-ns=0")
        < usual
    )
    assert token_ms(dtype="int4") < usual < token_ms(dtype="f32")
    long = {"batch": 16, "input": 20000, "output": 4}
    assert token_ms(**long, kv_dtype="fp8") < 0.8 * token_ms(**long)


def test_a_sweep_doubles_the_batch_while_it_fits(tmp_path):
    words = [
        "estimate",
        "--config",
        config_of("gpt-j-6b"),
        "--profile=tpu-v5e",
        "--json",
        "--sweep",
    ]
    done = command("accel-llm", *words, cwd=tmp_path)
    points = json.loads(done.stdout)["points"]
    assert [point["batch"] for point in points] == [1, 2, 4, 8, 16, 32]
    assert "before batch 64: the model does not fit" in done.stderr
    for key in "tokens_per_s", "token_ms":
        assert [point[key] for point in points] == sorted(point[key] for point in points)
    text = "".join(ElementTree.parse(tmp_path / "sweep.svg").getroot().itertext())
    assert "Modelled, not measured" in text and "batch 32" in text
    points = estimate("gpt2", "--plot", tmp_path / "a.svg", batch=3)["points"]
    assert [p["batch"] for p in points] == [1, 2, 3] and (tmp_path / "a.svg").exists()


def test_the_types_that_it_reports_can_be_given_back():
    told = estimate("gpt2", dtype="fp8")
    assert (told["kv_dtype"], told["input_tokens"], told["output_tokens"]) == ("e4m3", 128, 128)
    assert estimate("gpt2", dtype="e4m3", kv_dtype=told["kv_dtype"]) == told


def test_the_table_says_that_it_is_modelled_whatever_the_environment():
    words = ["estimate", "--config", config_of("gpt2")]
    text = output(*words, ACCEL_BACKEND="drm", ACCEL_SIM="profile=tpu-v4,check=on")
    assert text.startswith("Modelled, not measured: gaudi2, bf16") and text == output(*words)


@pytest.mark.parametrize(
    ("words", "status", "cause"),
    [
        (["--profile", "h100"], 1, "tpu-v5e"),
        (["--profile", "gaudi2,devices=0"], 2, "a profile's name"),
        (["--set", "hbm=1"], 1, "hbm-rate"),
        (["--set", "hbm-efficiency=1001"], 1, "hbm-efficiency"),
        (["--input", "1000", "--output", "26"], 1, "context of 1024"),
        (["--batch", "0"], 2, "from 1 to 65536"),
        (
            ["--batch", "65536", "--input", "1024", "--output", "0"],
            1,
            "at most 4194304 tokens",
        ),
        (["--price", "nan"], 2, "--price"),
        (["--kv-dtype", "int4"], 2, "f32, bf16, f16 or fp8"),
        (["--sweep", "--output", "0"], 2, "--sweep needs"),
        (["--batch", "1", "--sweep", "--plot", "/dev/null/a.svg"], 1, "cannot write"),
        (["--config", MODELS], 1, "config.json"),
    ],
)
def test_bad_input_is_named(words, status, cause):
    assert cause in failure("estimate", "--config", config_of("gpt2"), *words, status=status)
