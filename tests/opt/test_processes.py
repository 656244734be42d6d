# SPDX-License-Identifier: MIT
"""Environment variables on an unmodified program: dumps, debug files, a shared cache."""

import subprocess

import numpy as np
import pytest
from opt_command import BLOCK, LAUNCH, block_values, environment, given, launch, opt, run


def dumped(folder):
    return {path.name: np.load(path) for path in folder.glob("*/*.npy")}


def test_dumps_hold_the_values_that_fusion_would_have_hidden(tmp_path):
    [(_, y)] = launch(BLOCK, ACCEL_DUMP="att*,*:cast", ACCEL_DUMP_DIR=tmp_path)
    files, expected = dumped(tmp_path), block_values()
    assert len(files) == 9
    for name, value in [("4-rms_norm", "n"), ("8-softmax", "p"), ("10-sub", "r")]:
        np.testing.assert_allclose(files[f"{name}-attention.npy"], expected[value], atol=1e-5)
    assert np.array_equal(files["6-view-attention.npy"], files["4-rms_norm-attention.npy"].T)
    bf16 = files["14-cast-mlp.npy"]
    assert bf16.dtype == np.float32 and bf16.any() and not (bf16.view(np.uint32) & 0xFFFF).any()
    assert np.array_equal(y, (bf16 + files["10-sub-attention.npy"]).ravel())


def test_each_type_is_dumped_as_numpy_knows_it(tmp_path):
    types = {
        "f16": "f2",
        "e4m3": "f4",
        "e5m2": "f4",
        "i8": "i1",
        "u8": "u1",
        "i16": "i2",
        "i64": "i8",
    }
    lines = ["accel-ir 1", "%c = constant : f32[] = [3]", 'scope "../é"']
    lines += [f"%{name} = cast %c : {name}" for name in types]
    (tmp_path / "g.ir").write_text("\n".join([*lines, 'output "c" %c']), "utf-8")
    launch(tmp_path / "g.ir", OPTION_DUMP="?*:cast", OPTION_DUMP_DIR=tmp_path / "a/b")
    files = dumped(tmp_path / "a/b")
    for number, kind in enumerate(types.values(), 1):
        value = files[f"{number}-cast-..___.npy"]
        assert (value.dtype, value.shape, value) == (np.dtype(kind), (), 3)


def test_an_input_is_dumped_only_by_number_and_each_launch_apart(tmp_path):
    launch(BLOCK, BLOCK, ACCEL_DUMP="%1,*:input", ACCEL_DUMP_DIR=tmp_path)
    assert [path.name for path in tmp_path.glob("*/*")] == ["1-input.npy"] * 2
    assert np.array_equal(dumped(tmp_path)["1-input.npy"], given(32, 32))
    assert 'matches "nothing"' in run(LAUNCH, BLOCK, status=1, OPTION_DUMP="nothing")


def test_debug_switches_leave_the_graph_as_built_or_after_each_pass(tmp_path):
    launch(BLOCK, ACCEL_DEBUG="graphs", ACCEL_DUMP_DIR=tmp_path / "a")
    assert [path.read_text() for path in (tmp_path / "a").iterdir()] == [opt(BLOCK)]
    launch(BLOCK, ACCEL_DEBUG="passes,validate", ACCEL_DUMP_DIR=tmp_path / "b")
    files = sorted((tmp_path / "b").iterdir())
    assert len(files) == 1 + len(opt("--list-passes").split())
    assert files[-1].read_text() == opt("-p", "all", BLOCK)
    assert 'has "pases"' in run(LAUNCH, BLOCK, status=1, ACCEL_DEBUG="pases")


@pytest.mark.parametrize(
    ("variable", "below"),
    [("ACCEL_CACHE_DIR", "."), ("QNPU_CACHE", "recipes"), ("XDG_CACHE_HOME", "qnpu/recipes")],
)
def test_a_new_process_compiles_only_for_other_hardware(tmp_path, variable, below):
    env = dict.fromkeys(("ACCEL_CACHE_SIZE", "ACCEL_CACHE_DIR", "QNPU_CACHE")) | {
        variable: tmp_path
    }
    runs = [launch(BLOCK, **env)[0] for _ in range(2)]
    assert [compiles for compiles, _ in runs] == [1, 0] and np.array_equal(runs[0][1], runs[1][1])
    assert launch(BLOCK, ACCEL_SIM="e4m3-max=448", **env)[0][0] == 1
    assert len(list((tmp_path / below).glob("*.recipe"))) == 2


def test_another_build_of_the_library_does_not_replay(tmp_path):
    env = {"ACCEL_CACHE_SIZE": None, "ACCEL_CACHE_DIR": tmp_path}
    library = bytearray((LAUNCH.parent.parent / "lib/libaccel.so.0").read_bytes())
    build_id = library.index(b"\x14\0\0\0\x03\0\0\0GNU\0") + 12
    for flip, compiles in [(0, 1), (0, 0), (1, 1)]:
        library[build_id] ^= flip
        (tmp_path / "libaccel.so.0").write_bytes(library)
        assert launch(BLOCK, LD_LIBRARY_PATH=tmp_path, **env)[0][0] == compiles


def test_writers_that_race_and_are_killed_leave_a_sound_cache_within_its_bound(tmp_path):
    graphs = [tmp_path / f"{number}.ir" for number in range(40)]
    for number, path in enumerate(graphs):
        data = ", ".join([str(number)] * 5000)
        path.write_text(
            f"accel-ir 1\n%c = constant : f32[5000] = [{data}]\n"
            '%m = view %c offset=4999 strides=[] : f32[]\noutput "y" %m'
        )
    cache = tmp_path / "cache"
    env = {"ACCEL_CACHE_SIZE": "200K", "ACCEL_CACHE_DIR": cache}
    for lines in range(1, 30, 5):
        writers = [
            subprocess.Popen([LAUNCH, *graphs * 20], env=environment(**env), stdout=subprocess.PIPE)
            for _ in range(4)
        ]
        for writer in writers:
            with writer:
                results = [float(writer.stdout.readline().split()[1]) for _ in range(lines)]
                writer.kill()
            assert results == list(range(lines))
        assert 0 < sum(path.stat().st_size for path in cache.glob("*.recipe*")) <= 200 * 1024
    assert [y[0] for _, y in launch(*graphs, **env)] == list(range(40))
    assert launch(graphs[-1], **env)[0][0] == 0
