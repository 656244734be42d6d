# SPDX-License-Identifier: MIT
"""Folded constants are computed at each load, so no file keeps the effect of a fault."""

import numpy as np
import pytest
from opt_command import LAUNCH, SAMPLES, given, launch, opt, run

GRAPH = """accel-ir 1
%x = input "x" : f32[4]
%c = constant : f32[4] = [1, 2, 3, 4]
%square = mul %c, %c
%cube = mul %square, %c
%a = mul %x, %square
%y = add %a, %cube
output "y" %y
"""
C = np.arange(1, 5)
EXPECTED = given(4) * C**2 + C**3
FLIP = "inject=bit-flip,job=1"


@pytest.fixture
def graph(tmp_path):
    (tmp_path / "g.ir").write_text(GRAPH)
    return tmp_path / "g.ir"


def is_right(result):
    return np.allclose(result, EXPECTED, atol=1e-5)


def test_a_bit_flip_while_folding_does_not_reach_the_cache(graph, tmp_path):
    cache = {"ACCEL_CACHE_SIZE": None, "ACCEL_CACHE_DIR": tmp_path / "cache"}
    [(compiles, flipped)] = launch(graph, ACCEL_SIM=FLIP, **cache)
    assert compiles == 1 and not is_right(flipped)
    [(compiles, later)] = launch(graph, **cache)
    assert compiles == 0 and is_right(later)


@pytest.mark.parametrize("settings", [FLIP, "timing-only=on"])
@pytest.mark.parametrize("words", [["--emit", "recipe"], ["--passes", "all"]])
def test_a_saved_file_does_not_depend_on_what_the_device_computes(graph, tmp_path, words, settings):
    clean, other = (tmp_path / (name + (".ir" if "all" in words else "")) for name in "ab")
    assert not is_right(launch(graph, ACCEL_SIM=settings)[0][1])
    opt(*words, "-o", clean, graph)
    opt(*words, "-o", other, graph, ACCEL_SIM=settings)
    assert clean.read_bytes() == other.read_bytes()
    assert is_right(launch(other)[0][1])


def test_a_load_fails_if_its_init_job_does(graph, tmp_path):
    opt("--emit", "recipe", "-o", tmp_path / "r", graph)
    message = run(LAUNCH, tmp_path / "r", status=1, ACCEL_SIM="inject=mmu-fault,job=1")
    assert message.startswith(f"{tmp_path / 'r'}: ") and "unmapped address" in message


def test_the_constants_of_an_init_block_are_part_of_the_key(tmp_path):
    text = (SAMPLES / "folded.ir").read_text()
    for value in (3, 5):
        (tmp_path / "g.ir").write_text(text.replace("[] = [3]", f"[] = [{value}]"))
        [(_, y)] = launch(tmp_path / "g.ir", ACCEL_CACHE_SIZE=None, ACCEL_CACHE_DIR=tmp_path)
        np.testing.assert_allclose(y, given(3) * 2 * value, atol=1e-6)


def test_the_sample_with_an_init_job_runs():
    """The sample is folded.ir, compiled."""
    np.testing.assert_allclose(launch(SAMPLES / "folded.recipe")[0][1], given(3) * 6, atol=1e-6)


def test_a_recipe_that_stores_its_folded_constants_still_runs():
    """The sample is GRAPH, as release 0.1 compiled it."""
    assert is_right(launch(SAMPLES / "stored-constants.recipe")[0][1])


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ("%f = folded output=0", "no init block above it has output 0"),
        ("init\nCONSTANT\nend\n%f = folded output=1", "no init block above it has output 1"),
        ("init\nCONSTANT\nend\ninit", "there is an init block already"),
        ("init\nCONSTANT", "the 'end' of the init block"),
        ("init\nend", "the init block has no output"),
        ('init\n%x = input "x" : f32[1]', "not 'input'"),
        ("init\ninit", "not 'init'"),
        ("init\nsymbol T 1..2", "not 'symbol'"),
        ("symbol T 1..2\ninit\n%r = range start=0 : i32[T]", "T is not defined"),
        ("init\nCONSTANT\n%e = exp %c fused_into=%c", "are not fused"),
    ],
)
def test_a_wrong_init_block_is_refused(lines, message):
    text = lines.replace("CONSTANT", '%c = constant : f32[] = [1]\noutput "c" %c')
    assert message in opt("-", text=f"accel-ir 1\n{text}\n", status=1)
