# SPDX-License-Identifier: MIT
"""accel-bench as a command, on the sim backend."""

import csv
import json
import os
import subprocess

import pytest
from support import BIN, ROOT

BENCH = BIN / "accel-bench"


def bench(words, sim="threads=1", stdout=subprocess.PIPE):
    return subprocess.run(
        [BENCH, *words.split()],
        env=os.environ | {"ACCEL_BACKEND": "sim", "ACCEL_SIM": sim},
        stdout=stdout,
        stderr=subprocess.PIPE,
        text=True,
        timeout=120,
        check=False,
    )


def result(words, **kwargs):
    done = bench(f"{words} --rounds 3 --json", **kwargs)
    assert (done.returncode, done.stderr) == (0, "")
    return json.loads(done.stdout)


@pytest.mark.parametrize("layout", ["kn", "nk"])
@pytest.mark.parametrize("dtype", ["f32", "bf16", "f16", "fp8", "e4m3", "e5m2", "int8"])
def test_gemm_is_checked_and_its_rate_follows_from_its_time(dtype, layout):
    got = result(f"gemm --dtype {dtype} --shape 37x301x131 --layout {layout}")
    assert got["dtype"] == dtype.replace("fp8", "e4m3")
    assert (got["m"], got["n"], got["k"], got["layout"]) == (37, 301, 131, layout)
    assert got["backend"] == "sim"
    assert got["gops"] == pytest.approx(2 * 37 * 301 * 131 / got["seconds"] / 1e9, rel=1e-4)
    assert got["min"] <= got["gops"] <= got["max"]


def resnet50():
    path = ROOT / "tools" / "bench" / "resnet50.csv"
    return list(csv.DictReader(path.read_text().splitlines()))


@pytest.mark.parametrize("dtype", ["f32", "bf16"])
def test_every_convolution_of_resnet50_gives_exact_sums(dtype):
    layers = resnet50()
    products = 0
    for layer in layers:
        got = json.loads(
            bench(f"conv --dtype {dtype} --layer {layer['layer']} --rounds 1 --json").stdout
        )
        assert (got["layer"], got["checked"]) == (layer["layer"] + "x1", 256)
        products += int(layer["count"]) * got["gops"] * got["seconds"] / 2
    assert sum(int(layer["count"]) for layer in layers) == 53
    assert products == pytest.approx(4.087, rel=1e-3)


@pytest.mark.parametrize("layer", ["7x8x8x3", "7x8x8x3x1x", "7x8x8x3x0", "7x8x6x3x1x4"])
def test_a_bad_layer_is_misuse(layer):
    done = bench(f"conv --layer {layer}")
    assert done.returncode == 2
    assert f"'{layer}'" in done.stderr


def test_decode_reads_whole_matrices_up_to_the_size():
    got = result("decode --dtype f16 --shape 1x300x100 --size 1M")
    assert got["bytes"] == 18 * 300 * 100 * 2
    assert got["gb_per_s"] == pytest.approx(got["bytes"] / got["seconds"] / 1e9, rel=1e-4)


@pytest.mark.parametrize("direction", ["d2d", "h2d", "d2h"])
@pytest.mark.parametrize(("size", "count"), [("1", 1), ("1001k", 1001 << 10)])
def test_copy_goes_each_way(direction, size, count):
    got = result(f"copy --direction {direction} --size {size}")
    assert (got["direction"], got["bytes"]) == (direction, count)


@pytest.mark.parametrize("stream", ["kernel", "user", "poll"])
def test_latency_is_in_microseconds(stream):
    got = result(f"latency --stream {stream}")
    assert got["stream"] == stream
    assert got["time_us"] == pytest.approx(got["seconds"] * 1e6, rel=1e-4)


def test_eager_times_an_op_and_its_parts():
    got = result("eager --rounds 1")
    assert got["time_us"] == pytest.approx(got["seconds"] * 1e6, rel=1e-4)
    assert min(got["lookup_ns"], got["allocate_ns"], got["driver_allocate_ns"]) > 0


def test_latency_runs_beside_a_long_job_and_many_buffers():
    got = result("latency --long-job --buffers 100")
    assert got["long_job"] is True and got["buffers"] == 100
    assert got["submit_ns"] > 0


def test_text_is_one_line_with_the_unit():
    done = bench("gemm --shape 1x1x1 --rounds 1")
    assert done.returncode == 0
    assert done.stdout.count("\n") == 1
    assert "Gop/s" in done.stdout


def test_any_device_can_be_measured():
    assert result("latency --device 1", sim="devices=2,profile=gaudi3")["profile"] == "gaudi3"


@pytest.mark.parametrize(
    ("words", "named"),
    [
        ("", "no command"),
        ("gem", "'gem'"),
        ("gemm --dtype f64", "'f64'"),
        ("gemm --dtype", "--dtype needs a value"),
        ("gemm --size 1M", "'--size'"),
        ("gemm -zq", "'-zq'"),
        ("gemm 4x4x4", "'4x4x4'"),
        ("gemm --shape 4x4", "'4x4'"),
        ("gemm --shape 4x4x4x4", "'4x4x4x4'"),
        ("gemm --shape 4x0x4", "'4x0x4'"),
        ("gemm --shape 4x-4x4", "'4x-4x4'"),
        ("gemm --shape 18446744073709551617x1x1", "'18446744073709551617x1x1'"),
        ("copy --size 0", "'0'"),
        ("copy --size 1.5G", "'1.5G'"),
        ("copy --size 17179869185G", "'17179869185G'"),
        ("latency --rounds 0", "'0'"),
    ],
)
def test_misuse_names_the_value_and_gives_status_2(words, named):
    done = bench(words)
    assert (done.returncode, done.stdout) == (2, "")
    assert named in done.stderr


@pytest.mark.parametrize(
    "words", ["gemm --shape 16777216x16777216x1", "copy --size 1024G", "latency --device 7"]
)
def test_what_the_device_cannot_do_gives_one_message(words):
    done = bench(words)
    assert (done.returncode, done.stdout) == (1, "")
    assert done.stderr.startswith("accel-bench: ")
    assert done.stderr.count("\n") == 1


def test_a_result_that_cannot_be_written_is_an_error():
    with open("/dev/full", "w") as full:
        done = bench("latency --rounds 1", stdout=full)
    assert done.returncode == 1
    assert "cannot write" in done.stderr


@pytest.mark.parametrize("command", ["", "gemm", "decode", "copy", "latency"])
def test_help_has_an_example(command):
    done = bench(f"{command} --help")
    assert done.returncode == 0
    assert f"Example:\n  accel-bench {command}" in done.stdout


def test_version_names_the_command():
    assert bench("--version").stdout.startswith("accel-bench 0.")
