# SPDX-License-Identifier: MIT
"""libaccel under every fault in the VM, through a stop of QEMU, and with very many buffers."""

import os
import signal
import time

import pytest
from runtime_support import in_vm, on_sim, passed
from support import BUILD
from vm_support import TIMEOUT, Vm, listed, output

# Longer than the job budget, the stall timeout and the firmware's timeout.
PAUSE_SECONDS = 21


@pytest.mark.parametrize("program", ["tests/runtime-faults", "tests/runtime-scale"])
def test_in_a_boot_of_its_own(program):
    assert passed(in_vm([program])[program])


def test_many_buffers_on_the_sim_backend():
    assert passed(on_sim("tests/runtime-scale"))


def test_a_stop_of_qemu_fails_no_job_and_counts_no_error():
    with Vm("--devices", "2") as vm:
        # Device 0 is stopped amid a time slice, and device 1 between two of them.
        output(vm.do("inject", "--device", "1", "slow,value=50"))
        assert '"active": true' in output(vm.do("inject", "--device", "1", "--list", "--json"))
        qemu = listed(vm.name)["qemu_pid"]
        with vm.start(f"CMOCKA_MESSAGE_OUTPUT=TAP {BUILD}/tests/runtime-pauses") as test:
            assert b"# stop QEMU\n" in iter(test.stdout.readline, b"")
            os.kill(qemu, signal.SIGSTOP)
            try:
                time.sleep(PAUSE_SECONDS)
            finally:
                os.kill(qemu, signal.SIGCONT)
            tap = test.communicate(b"\n", timeout=TIMEOUT)[0].decode()
        assert test.returncode == 0 and "ok 1 - a_pause" in tap, tap
        counts = output(vm.sh("cat /sys/class/accel/*/device/errors/*")).split()
        assert set(counts) == {"0"}
