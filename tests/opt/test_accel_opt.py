# SPDX-License-Identifier: MIT
"""accel-opt as a command."""

import itertools
import json
import re
from xml.etree import ElementTree

import numpy as np
import pytest
from opt_command import BLOCK, LAUNCH, SAMPLES, launch, opt, run

SVG = "{http://www.w3.org/2000/svg}"
SMALL = ("--profile", "gaudi2", "--set", "sram-size=2M", "--set", "hbm-rate=10000000000")
MARKUP = '"</text><b>&amp; \\\\N \\"; ]]> \\x01"'
TALL = """accel-ir 1
symbol T 1..2000
%x = input "x" : f32[T, 16]
%w = input "w" : f32[16, 512]
%v = input "v" : f32[512, 16]
%h = matmul %x, %w alpha=1 : f32
%g = tanh %h
%m = matmul %g, %v alpha=1 : f32
%y = add %m, %x
output "y" %y
"""


def test_reading_and_writing_need_no_device():
    kinds = SAMPLES / "kinds.ir"
    assert opt("-", text=kinds.read_text("utf-8"), ACCEL_BACKEND="none") == kinds.read_text("utf-8")
    assert "launch" in opt(SAMPLES / "affine.recipe", ACCEL_BACKEND="none")
    assert "--profile" in opt("-p", "all", BLOCK, status=1, ACCEL_BACKEND="none")


def test_only_the_chosen_passes_run():
    text = opt("--passes", "dead-code,fuse-attention", BLOCK)
    assert "matmul_attention" in text and 'unused "spare"' in text and "fused_into" not in text
    assert "softmax" in opt("--skip-passes", "fuse-attention", BLOCK)
    assert opt("--skip-passes", "all", BLOCK) == opt(BLOCK)
    assert "cannot run after slice" in opt("-p", "slice,copies", BLOCK, status=1)


@pytest.mark.parametrize("source", [BLOCK.read_text(), TALL], ids=["block", "sliced"])
def test_the_graph_after_any_pass_compiles_to_the_same_bits(tmp_path, source):
    steps = re.split(r"^# ==== (.*)\n", opt(*SMALL, "-e", "steps", "-", text=source), flags=re.M)
    names = [step.removesuffix(": no change") for step in steps[1::2]]
    assert names == ["as read", *(f"after {name}" for name in opt("--list-passes").split())]
    texts = [text for text in steps[2::2] if text.strip()]
    assert len(texts) > 3 and ("end_loop" in texts[-1]) == (source == TALL)
    for number, text in enumerate(texts):
        (tmp_path / f"{number}.ir").write_text(text)
    results = launch(*sorted(tmp_path.iterdir()), ACCEL_SIM="sram-size=2M")
    assert all(np.array_equal(y, results[0][1]) and y.any() for _, y in results)


def test_why_names_both_ops_and_the_cause():
    remarks = json.loads(opt("--emit", "why", "--json", BLOCK))
    reasons = {(r["producer"], r["consumer"]): r["reason"] for r in remarks}
    assert "uses" in reasons['%r sub "attention"', '%y add "mlp"']
    assert reasons['%h matmul "mlp"', '%g gelu "mlp"'] == "matmul is not elementwise"
    assert ('%g gelu "mlp"', '%u mul "mlp"') not in reasons
    shared = opt("-e", "why", "-", text=BLOCK.read_text() + 'output "p" %p\n')
    assert (
        '%p softmax "attention" -> %a matmul "attention": its result has 2 uses [fuse-attention]'
    ) in shared


def plan(*options):
    return json.loads(opt(*SMALL, "-e", "plan", "--json", *options, "-", text=TALL))["values"]


def test_the_plan_follows_the_symbols_and_shows_what_spills():
    whole = ("--skip-passes", "slice")
    assert {(v["memory"], v["bytes"]) for v in plan(*whole)} == {("hbm", 2000 * 512 * 4)}
    assert {(v["memory"], v["bytes"]) for v in plan(*whole, "-s", "T=3")} == {("sram", 3 * 512 * 4)}
    sliced = plan()
    assert len(sliced) > 1 and {v["memory"] for v in sliced} == {"sram"}
    for a, b in itertools.combinations(sliced, 2):
        assert a["offset"] + a["bytes"] <= b["offset"] or b["offset"] + b["bytes"] <= a["offset"]


def test_the_picture_has_a_box_for_each_value_and_names_stay_text():
    text = BLOCK.read_text().replace('"mlp"', MARKUP)
    picture = ElementTree.fromstring(opt("-e", "svg", "-", text=text))
    values = json.loads(opt("-e", "plan", "--json", "-", text=text))["values"]
    titles = [title.text.rsplit(": ", 1)[0] for title in picture.iter(SVG + "title")]
    assert sorted(titles) == sorted(value["name"] for value in values)
    assert f"%h matmul {MARKUP}" in titles


def drawn(*options, text):
    """Renders with Graphviz. Returns the text lines of each SVG group, keyed by its class."""
    svg = run("dot", "-Tsvg", text=opt("-e", "dot", *options, "-", text=text))
    parts = {"node": [], "edge": [], "cluster": [], "graph": []}
    for group in ElementTree.fromstring(svg).iter(SVG + "g"):
        parts[group.get("class")].append([line.text for line in group.iter(SVG + "text")])
    return parts


def test_graphviz_draws_each_node_edge_and_kernel_and_names_stay_text():
    parts = drawn(text=BLOCK.read_text().replace('"mlp"', MARKUP))
    assert (len(parts["node"]), len(parts["edge"])) == (18, 22)
    assert ["%12 gelu", MARKUP, "f32[T, 32]"] in parts["node"]
    assert len(drawn("-p", "all", text=BLOCK.read_text())["cluster"]) == 1


def test_symbols_that_are_not_set_are_as_large_as_the_guards_allow():
    text = TALL + 'symbol past 0..2000\nguard T + past <= 2100 "too long"\n'
    assert "for T=2000, past=100," in opt("-e", "plan", "-", text=text)
    assert "for T=600, past=1500," in opt("-e", "plan", "-s", "past=1500", "-", text=text)
    assert "outside its range" in opt("-e", "plan", "-s", "T=0", "-", text=text, status=1)


def test_a_recipe_file_runs_and_is_listed_down_to_instructions(tmp_path):
    opt("-e", "recipe", "-o", tmp_path / "r", BLOCK)
    (compiles, loaded), (_, compiled) = launch(tmp_path / "r", BLOCK)
    assert compiles == 0 and np.array_equal(loaded, compiled)
    listing = opt(tmp_path / "r")
    assert listing == opt("-e", "asm", BLOCK)
    for part in ("gemm m=size0 n=32 k=32", "wait object=", "addr=tensor1 ", "tile.erf (s0), (t0)"):
        assert part in listing
    assert "opcode=" not in listing


def test_a_recipe_with_e4m3_is_refused_where_that_has_another_range(tmp_path):
    for name in ("kinds", "block"):
        opt("--profile", "gaudi2", "-e", "recipe", "-o", tmp_path / name, SAMPLES / f"{name}.ir")
    message = run(LAUNCH, tmp_path / "kinds", status=1, ACCEL_SIM="e4m3-max=448")
    assert "e4m3-max is 240, and this one's is 448" in message
    assert launch(tmp_path / "block", ACCEL_SIM="e4m3-max=448")[0][1].any()


def test_a_failure_leaves_the_output_as_it_was(tmp_path):
    (tmp_path / "out").write_text("mine")
    assert "-:2:1: there is no op 'x'" in opt(
        "-o", tmp_path / "out", "-", text="accel-ir 1\nx", status=1
    )
    assert (tmp_path / "out").read_text() == "mine"
    assert "zero byte" in opt("/dev/zero", status=1)
    assert "Is a directory" in opt(tmp_path, status=1)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["-e", "png"], "'png' is not one of"),
        (["-p", "inline"], "no pass 'inline'"),
        (["-e", "recipe"], "needs --output"),
        (["-e", "plan", "-s", "N=1"], "no symbol 'N'"),
        (["-e", "plan", "-s", "T"], "not NAME=NUMBER"),
        (["--frob"], "no option '--frob'"),
        (["first.ir", "--json", "second.ir", "--frob"], "no option '--frob'"),
        (["--json", "-zq"], "no option '-zq'"),
        (["--profile", "gaudi2,sram-size=2M"], "takes a profile's name"),
        (["--set", "sram-size=2M"], "goes with --profile"),
        (["more.ir"], "one file, not 2"),
    ],
)
def test_misuse_has_status_2(options, cause):
    assert cause in opt(*options, BLOCK, status=2)


def test_a_value_whose_place_would_pass_the_largest_size_is_refused():
    text = (SAMPLES / "sliced.ir").read_text().replace("start=183*", f"start={2**62 - 1}*")
    assert "a size passes 2^62" in opt("-", text=text, status=1)


def test_the_reference_page_lists_the_ops_that_the_library_has():
    page = (SAMPLES.parents[2] / "docs/ops.md").read_text()
    assert page.endswith(opt("--list-ops")), "run make docs-ops"


def test_a_profile_starts_no_chip_and_gives_its_devices_recipe(tmp_path):
    words = ["--emit", "recipe", BLOCK, "-o"]
    opt(*words, tmp_path / "a", ACCEL_SIM="profile=tpu-v4,sram-size=1M")
    # A chip with this fault cannot boot.
    opt(*words, tmp_path / "b", status=1, ACCEL_SIM="inject=failed-boot")
    opt(*words, tmp_path / "b", "--profile", "tpu-v4", "--set", "sram-size=1M,inject=failed-boot")
    assert (tmp_path / "a").read_bytes() == (tmp_path / "b").read_bytes()


def test_exact_turns_off_the_rules_that_change_rounding():
    text = 'accel-ir 1\n%x = input "x" : f32[8]\n%s = sigmoid %x\n%y = mul %x, %s\noutput "y" %y\n'
    words = ["--profile", "gaudi2", "-p", "algebraic", "-"]
    assert "silu" in opt(*words, text=text)
    assert "silu" not in opt("--exact", *words, text=text)
