# SPDX-License-Identifier: MIT
"""--dtype int8, fp8 and int4 on small models, against the float64 reference."""

import numpy as np
import pytest
from llm_command import PROSE, generate, generate_with_logits
from reference_model import Reference
from small_models import CONFIGS, LLAMA, random_prompt, write_model, write_safetensors

DTYPES = ["int8", "fp8", "int4"]
AS_ROUNDING = pytest.approx(1, abs=0.5)
PROMPT = random_prompt(37)
WIDE = {**LLAMA, "hidden_size": 96, "intermediate_size": 160}


def to_steps(x, levels):
    step = np.abs(x).max(-1, keepdims=True) / levels + 1e-30
    return np.round(x / step) * step


def to_four_digits(x):
    fraction, exponent = np.frexp(x)
    return np.ldexp(np.round(fraction * 16) / 16, exponent)


class Rounded(Reference):
    """Plain rounding to each type's precision, with no calibration."""

    def __init__(self, config, weights, dtype):
        super().__init__(config, weights)
        self.dtype = dtype

    def linear(self, name, x, transposed=False):
        matrix = self.weights[f"{name}.weight"]
        matrix = matrix.T if transposed else matrix
        if name.endswith(("lm_head", "wte", "embed_tokens")):
            pass
        elif self.dtype == "int4" and matrix.shape[1] % 32:
            matrix = to_steps(matrix, 127)
        elif self.dtype == "int4":
            matrix = to_steps(matrix.reshape(-1, 32), 8).reshape(matrix.shape)
        elif self.dtype == "int8":
            x, matrix = to_steps(x, 127), to_steps(matrix, 127)
        else:
            x, matrix = to_four_digits(x), to_four_digits(matrix)
        return x @ matrix.T + self.weights.get(f"{name}.bias", 0)


def error(folder, config, weights, dtype, *options, **env):
    """The error of the logits, divided by the error that plain rounding gives."""
    options = ["--tokens", 12, "--dtype", dtype, *options]
    result, logits = generate_with_logits(folder, PROMPT, *options, **env)
    exact = Reference(config, weights).logits_behind(result)
    rounded = Rounded(config, weights, dtype).logits_behind(result)
    return np.linalg.norm(logits - exact) / np.linalg.norm(rounded - exact)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize(
    ("config", "stored"), [(CONFIGS["gpt2"], "F32"), (CONFIGS["gptj"], "F16"), (WIDE, "BF16")]
)
def test_logits_are_near_the_reference(tmp_path, config, stored, dtype):
    weights = write_model(tmp_path, config, stored)
    assert error(tmp_path, config, weights, dtype) == AS_ROUNDING


@pytest.mark.parametrize("profile", ["gaudi2", "gaudi3"])
def test_fp8_fits_the_range_of_each_profile(tmp_path, profile):
    weights, sim = write_model(tmp_path, WIDE), f"profile={profile}"
    assert error(tmp_path, WIDE, weights, "fp8", ACCEL_SIM=sim) == AS_ROUNDING


def test_calibration_keeps_outliers_from_taking_the_range(tmp_path):
    weights = write_model(tmp_path, WIDE)
    for name, values in weights.items():
        if name.endswith("post_attention_layernorm.weight"):
            values[5] *= 200
        elif name.endswith(("gate_proj.weight", "up_proj.weight")):
            values[:, 5] /= 200
    write_safetensors(tmp_path / "model.safetensors", weights)
    assert error(tmp_path, WIDE, weights, "int8") < 0.2


@pytest.mark.parametrize("dtype", DTYPES)
def test_a_matrix_of_zeros_gives_zeros(tmp_path, dtype):
    weights = write_model(tmp_path, WIDE)
    weights["model.layers.0.mlp.up_proj.weight"][:] = 0
    write_safetensors(tmp_path / "model.safetensors", weights)
    assert error(tmp_path, WIDE, weights, dtype) == AS_ROUNDING


def test_a_file_replaces_the_built_in_calibration_text(tmp_path):
    weights, text = write_model(tmp_path, WIDE), tmp_path / "text"
    text.write_text(PROSE.read_text()[:500])
    own = error(tmp_path, WIDE, weights, "int8", "--calibration", text)
    assert error(tmp_path, WIDE, weights, "int8") != own == AS_ROUNDING


def test_a_step_reads_fewer_bytes(tmp_path):
    write_model(tmp_path, WIDE)
    runs = [generate(tmp_path, "x", "--tokens=1", "--dtype", t) for t in ("f32", "int8", "int4")]
    assert [run["dtype"] for run in runs] == ["f32", "int8", "int4"]
    full, eight, four = (run["counters"]["hbm_read_bytes"] for run in runs)
    assert four < eight < full / 2


def test_the_cache_may_have_a_narrower_type(tmp_path):
    weights = write_model(tmp_path / "model", WIDE)

    def distance(dtype):
        options = ["--tokens", 12, "--dtype", "f32", "--kv-dtype", dtype]
        result, logits = generate_with_logits(tmp_path / "model", PROMPT, *options)
        exact = Reference(WIDE, weights).logits_behind(result)
        return np.linalg.norm(logits - exact) / np.linalg.norm(exact)

    assert distance("f32") < 1e-5 < distance("bf16") < 0.02 < distance("fp8") < 0.2
