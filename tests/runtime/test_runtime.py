# SPDX-License-Identifier: MIT
"""What needs several runs of libaccel: equal bits, the examples, and the ABI."""

import re

import pytest
from runtime_support import in_vm, on_sim, output, run
from support import BUILD, ROOT

MME = "tests/runtime-mme"
EXAMPLES = {
    "examples/ioctls": "the device filled 1024 words with 0xc0ffee\n",
    "examples/cmdbuf": "1 x 3 times 3 x 2 is right\n4 x 3 times 3 x 2 is right\n",
    "examples/graph": "rows = 1 is right\nrows = 7 is right\nrows = 64 is right\n",
}


def digests(text):
    found = re.findall(r"^# digest (.*) (\w{16})$", text, re.MULTILINE)
    assert len({digest for _, digest in found}) == 8
    return dict(found)


@pytest.fixture(scope="module")
def guest():
    return in_vm([MME, *EXAMPLES], "--set", "threads=4")


@pytest.fixture(scope="module")
def one_thread():
    return digests(on_sim(MME, "threads=1"))


def test_the_mme_gives_the_same_bits_with_1_and_4_threads(one_thread):
    assert digests(on_sim(MME, "threads=4")) == one_thread


def test_the_mme_gives_the_same_bits_on_both_backends(guest, one_thread):
    assert digests(guest[MME]) == one_thread


def test_every_example_is_tested():
    assert {f"examples/{path.stem}" for path in ROOT.glob("examples/*.c")} == set(EXAMPLES)


@pytest.mark.parametrize("name", EXAMPLES)
def test_an_example_works_in_the_vm(guest, name):
    assert guest[name] == EXAMPLES[name]


@pytest.mark.parametrize("name", ["examples/cmdbuf", "examples/graph"])
def test_an_example_works_on_the_sim_backend(name):
    assert on_sim(name) == EXAMPLES[name]


@pytest.mark.parametrize("name", EXAMPLES)
def test_an_example_with_no_device_says_how_to_get_one(name):
    result = run([BUILD / name])
    assert (result.returncode, result.stdout) == (1, "")
    assert "accel-vm" in result.stderr


def test_the_library_exports_its_public_functions_and_nothing_else():
    headers = "".join(path.read_text() for path in ROOT.glob("include/accel/*.h"))
    code = re.sub(r"/\*.*?\*/", "", headers, flags=re.DOTALL)
    symbols = output(run(["nm", "-D", "--defined-only", BUILD / "lib/libaccel.so"]))
    exported = set(re.findall(r"^\w+ [^A] (\S+?)@@LIBACCEL_0\.[12]$", symbols, re.MULTILINE))
    assert len(exported) == len(re.findall(r"^\w+ [^A] ", symbols, re.MULTILINE))
    assert exported == set(re.findall(r"\b(accel_\w+)\(", code))


def test_the_library_cannot_print_exit_or_abort():
    symbols = output(run(["nm", "-D", "--undefined-only", BUILD / "lib/libaccel.so"]))
    used = set(re.findall(r"^ +U (\w+)", symbols, re.MULTILINE))
    assert "calloc" in used
    assert not used & {"abort", "exit", "_exit", "__assert_fail", "printf", "puts", "perror"}
    assert not used & {"stdout", "stderr"}
