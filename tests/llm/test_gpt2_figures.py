# SPDX-License-Identifier: MIT
"""What quantisation, the compiler and its cache achieve on the real GPT-2."""

import pytest
from llm_command import GPT2, PROSE, fetch_real, generate, generate_all, perplexity

# How an activation rounds depends on the last bits of sums, which vary with the SIMD level.
ONE_LEVEL = {"ACCEL_SIM": "simd=avx2"}


@pytest.fixture(scope="module", autouse=True)
def cached():
    fetch_real(GPT2)


@pytest.fixture(scope="module")
def exact():
    return perplexity(GPT2, PROSE.read_text(), "--dtype=f32")["perplexity"]


@pytest.mark.parametrize(("dtype", "margin"), [("int8", 0.01), ("fp8", 0.03), ("int4", 0.1)])
def test_quantised_perplexity_is_near_that_of_f32(exact, dtype, margin):
    result = perplexity(GPT2, PROSE.read_text(), "--dtype", dtype, **ONE_LEVEL)
    assert result["perplexity"] == pytest.approx(exact, rel=margin)


def traffic_other_than_weights(*options):
    result = generate(GPT2, range(512), "--tokens=1", "--prefill-chunk=512", *options)
    counters = result["counters"]
    assert counters["jobs"] == 1
    return counters["hbm_read_bytes"] + counters["hbm_write_bytes"] - result["weight_bytes"]


def test_the_compiler_cuts_the_hbm_traffic_of_a_prefill_to_a_third():
    plain = traffic_other_than_weights("--skip-passes=all", "--no-sram")
    assert 0 < traffic_other_than_weights() <= plain / 3


def test_after_the_first_prompt_no_length_or_batch_compiles_or_changes_its_tokens(tmp_path):
    cache = {"ACCEL_CACHE_SIZE": None, "ACCEL_CACHE_DIR": tmp_path}
    prompts = [" ".join(PROSE.read_text().split()[:count]) for count in range(1, 33)]
    first = generate(GPT2, prompts[20], "--tokens=8", **cache)
    batch = generate_all(GPT2, prompts, "--tokens=8", **cache)
    others = [generate(GPT2, range(count), "--tokens=2", **cache) for count in (1, 1000)]
    assert [run["compiles"] for run in (first, batch, *others)] == [1, 0, 0, 0]
    assert batch["results"][20]["ids"] == first["ids"]
