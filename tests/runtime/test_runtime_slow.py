# SPDX-License-Identifier: MIT
"""libaccel under every fault in the VM, through a stop of QEMU, and with very many buffers."""

import os
import re
import signal
import time

import pytest
from runtime_support import in_vm, on_sim, passed
from support import BUILD
from vm_support import TIMEOUT, Vm, listed, output

# Longer than the job budget, the stall timeout and the firmware's timeout.
PAUSE_SECONDS = 21
FAULTS, SCALE = "tests/runtime-faults", "tests/runtime-scale"


@pytest.fixture(scope="module")
def faults_in_vm():
    return in_vm([FAULTS])[FAULTS]


def errors(tap):
    """Each error that a fault gave, except those that need a bus or depend on a race."""
    lines = set(re.findall(r"^# error (.*)", tap, re.MULTILINE))
    others = r"pcie|dead-firmware|(user_mode|polled) corrupt-completion"
    return sorted(line for line in lines if not re.search(others, line))


def test_every_fault_in_the_vm(faults_in_vm):
    assert passed(faults_in_vm)


def test_both_backends_give_the_same_errors_for_the_same_faults(faults_in_vm):
    expected = errors(faults_in_vm)
    # Eleven faults fail a job on a kernel stream, and four on each kind of user-mode stream.
    assert len(expected) == 11 + 2 * 4
    assert errors(on_sim(FAULTS)) == expected


def test_many_buffers_in_the_vm():
    assert passed(in_vm([SCALE])[SCALE])


def test_many_buffers_on_the_sim_backend():
    assert passed(on_sim(SCALE))


def test_a_stop_of_qemu_fails_no_job_and_counts_no_error():
    with Vm("--devices", "2") as vm:
        # Device 0 is stopped during a time slice, and device 1 between two of them.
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
