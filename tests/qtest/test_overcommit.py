# SPDX-License-Identifier: MIT
"""HBM on a host with vm.overcommit_memory=2. A guest plays that host."""

import re

import pytest
from support import BUILD
from vm_support import BARE, Vm, output


@pytest.fixture(scope="module")
def strict_host():
    with Vm(*BARE, "--mem", "3G") as vm:
        output(vm.sh("echo 2 >/proc/sys/vm/overcommit_memory"))
        yield vm


def test_sparse_memory_passes_its_tests(strict_host):
    result = strict_host.sh(f"CMOCKA_MESSAGE_OUTPUT=tap {BUILD}/tests/chip-sparse")
    assert "\nok 1 " in output(result)


def test_qemu_has_96_gib_of_hbm_and_gives_back_what_is_freed(strict_host):
    names = "idle_96_gib_device_adds_under_100|freeing_hbm_gives|all_ones_covers"
    result = strict_host.run(BUILD / "tests/qtest", names)
    assert len(re.findall(r"^ok \d", output(result), re.MULTILINE)) == 3


def test_the_sim_backend_runs_a_graph(strict_host):
    output(strict_host.sh(f"ACCEL_BACKEND=sim {BUILD}/examples/graph"))
