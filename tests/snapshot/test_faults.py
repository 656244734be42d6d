# SPDX-License-Identifier: MIT
"""A VM can be saved and restored after any fault."""

import json
import re

import pytest
from snapshot_support import SMALL, fault, restored
from support import BUILD, ROOT, wait_until
from vm_support import Vm, output, run, unique_name

# The names are needed before any VM runs. The fixture checks them against the device's.
FAULTS = re.findall(r'X\(\w+, "([a-z-]+)"', (ROOT / "qemu-device/chip/inject.h").read_text())

ADDRESS = "0000:01:00.0"
DRIVER = "/sys/bus/pci/drivers/qnpu"
BUDGET = "/sys/module/qnpu/parameters/job_budget_ms"
GEMM = f"{BUILD}/tests/driver ^submit/a_gemm_is_right$"

# What makes a fault fire, unless it fires at once.
JOB = f"{BUILD}/examples/ioctls"
HUNG_JOB = f"echo 200 >{BUDGET}; {JOB}"
RESET = f"echo 1 >/sys/kernel/debug/accel/{ADDRESS}/reset"
FRAMES = f"{BUILD}/tests/driver ^link/two_streams_swap_words"
TRIGGERS = {
    **dict.fromkeys(("hang", "engine-hang", "chip-hang"), HUNG_JOB),
    **dict.fromkeys(("failed-boot", "failed-reset"), RESET),
    **dict.fromkeys(("link-loss", "link-reorder", "link-duplicate", "link-delay"), FRAMES),
}


def sh(vm, script):
    return run("exec", "--vm", vm, "sh", "-c", script, cwd="/")


@pytest.fixture(scope="module")
def healthy(tmp_path_factory):
    """A file with a VM that has had no fault. Restoring it is quicker than a boot."""
    file = tmp_path_factory.mktemp("healthy") / "vm"
    with Vm(*SMALL, "--migratable", "--devices", 2, cwd=ROOT, detach=True) as vm:
        listed = json.loads(output(vm.do("inject", "--list", "--json")))
        assert [each["name"] for each in listed] == FAULTS
        output(vm.do("save", file))
    yield file
    file.unlink()


@pytest.mark.parametrize("name", FAULTS)
def test_a_vm_that_was_saved_after_a_fault_restores_and_computes(healthy, name, tmp_path):
    vm = unique_name()
    with restored(healthy, vm):

        def fire():
            sh(vm, TRIGGERS.get(name, JOB))
            return fault(vm, name)["fired"]

        output(run("inject", "--vm", vm, name))
        wait_until(fire)
        before = fault(vm, name)
        output(run("save", "--vm", vm, "--stop", tmp_path / "vm"))

    with restored(tmp_path / "vm", vm):
        assert fault(vm, name) == before
        output(sh(vm, f"echo {ADDRESS} >{DRIVER}/unbind"))
        output(run("inject", "--vm", vm, "--clear"))
        assert "\nok 1 " in output(sh(vm, f"echo {ADDRESS} >{DRIVER}/bind && {GEMM}"))
