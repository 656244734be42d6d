# SPDX-License-Identifier: MIT
"""accel-bench collective, and accel-opt with --mesh."""

import json

import pytest
from timing_commands import command

BUS_FACTORS = {
    "all-reduce": 4 / 3,
    "reduce-scatter": 2 / 3,
    "all-gather": 2 / 3,
    "all-to-all": 2 / 3,
    "broadcast": 1,
    "send-receive": 1,
}
MARKED = """accel-ir 1
%x = input "x" : f32[4, 10]
%w = input "w" : f32[10, 6]
%m = shard %w mesh_axes=[1, 0] repeat=[1, 0] units=[10, 0] : f32[10, 6]
%y = matmul %x, %w alpha=1 : f32
output "y" %y
"""


def bench(*words, **options):
    return command("accel-bench", "collective", *words, **options)


@pytest.mark.parametrize("op", BUS_FACTORS)
def test_bandwidths_are_counted_as_in_nccl_tests(op):
    dtype = ["f32", "bf16", "f16", "int8"][list(BUS_FACTORS).index(op) % 4]
    words = ["--op", op, "--dtype", dtype, "--ranks=3", "--min-size=96K", "--max-size=200K"]
    result = json.loads(bench(*words, "--json").stdout)
    assert [row["bytes"] for row in result["rows"]] == [96 << 10, 192 << 10]
    for row in result["rows"]:
        for half in filter(None, [row["out_of_place"], row["in_place"]]):
            assert half["wrong"] == 0
            assert half["algbw"] == pytest.approx(row["bytes"] / half["time_us"] / 1e3)
            assert half["busbw"] == pytest.approx(half["algbw"] * BUS_FACTORS[op])


def test_the_table_has_the_known_columns():
    lines = bench("--size=4K").stdout.splitlines()
    halves = ["time", "algbw", "busbw", "#wrong"] * 2
    assert lines[2].split() == ["#", "size", "count", "type", "redop", "root", *halves]
    assert lines[4].split()[:5] == ["4096", "1024", "f32", "sum", "-1"]


def test_a_wrong_element_is_counted_and_fails_the_run():
    done = bench("--size=16", "--op=all-gather", status=1, ACCEL_SIM="inject=bit-flip,rate=1")
    assert "wrong result" in done.stderr


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("--dtype=fp8", "round too much"),
        ("--ranks=3 --mesh=2x2", "not both"),
        ("--size=1K --max-size=4K", "not both"),
        ("--min-size=8K --max-size=4K", "is above"),
    ],
)
def test_options_that_do_not_go_together_are_misuse(words, cause):
    assert cause in bench(*words.split(), status=2).stderr


def test_one_timing_only_chip_stands_for_all():
    words = ["--profile=tpu-v5e", "--mesh=2x2", "--size=8M", "--json"]
    ran, told = (json.loads(bench(*words, *more).stdout) for more in ([], ["--timing-only"]))
    ran, told = ran["rows"][0]["out_of_place"], told["rows"][0]["out_of_place"]
    assert told["wrong"] is None
    assert told["time_us"] == pytest.approx(ran["modelled_us"], rel=0.01)


def test_accel_opt_shows_each_ranks_graph(tmp_path):
    (tmp_path / "marked.ir").write_text(MARKED)
    for rank, rows in enumerate([4, 3, 3]):
        text = command("accel-opt", "--mesh=3", f"--rank={rank}", tmp_path / "marked.ir").stdout
        assert f"f32[{rows}, 6]" in text and f"f32[4, {rows}]" in text and "all_reduce" in text
    (tmp_path / "rank.ir").write_text(text)
    assert command("accel-opt", tmp_path / "rank.ir").stdout == text
    words = ["--profile=tpu-v4", "--emit=asm", "--mesh=3"]
    assert "exchange" in command("accel-opt", *words, tmp_path / "marked.ir").stdout
    assert "already" in command("accel-opt", *words, tmp_path / "rank.ir", status=1).stderr
