# SPDX-License-Identifier: MIT
"""accel-vm under KVM. TCG emulates AMD's SVM, so these run nested in a TCG guest on any host."""

import re
import shlex

import pytest
from support import BUILD
from vm_support import ACCEL_VM, BARE, Vm, output

# Everything is emulated twice over.
INNER = [ACCEL_VM, "--boot-timeout", "1500", "--mem", "512M"]
# The outer TCG does not see virtiofsd's writes, and would run stale translated code from a reused
# page. Having the inner guest clear each page first invalidates those translations.
INNER += ["--append", "init_on_alloc=1"]
IS_KVM = "grep -q kvm-clock /sys/devices/system/clocksource/*/available_clocksource"
READER = """
import mmap, os, subprocess, sys
path = "/sys/bus/pci/devices/0000:01:00.0/"
open(path + "enable", "w").write("1")
hbm = mmap.mmap(os.open(path + "resource4", os.O_RDWR), 1 << 16)
hbm[:] = b"Z" * len(hbm)
assert set(hbm[:]) == set(b"Z")
inject = subprocess.Popen([sys.argv[1], "inject", "all-ones"])
seen = set()
while inject.poll() is None:
    seen.add(hbm[:][-1])
print(inject.returncode, seen <= {0x5A, 0xFF}, set(hbm[:]))
hbm[:] = b"Y" * len(hbm)
"""


@pytest.fixture(scope="module")
def host(tmp_path_factory):
    """A guest that has KVM, and only 39 address bits."""
    cpu = ["--qemu-arg=-cpu", "--qemu-arg=max,phys-bits=39,la57=off,erms=off,fsrm=off"]
    options = [*BARE, "--accel", "tcg", "--slots", "0", "--cpus", "2", "--mem", "3G", *cpu]
    with Vm(*options, cwd=tmp_path_factory.mktemp("work")) as vm:
        output(vm.sh("modprobe kvm-amd"))
        yield vm


def under_kvm(host, options, *command):
    script = f"{IS_KVM} && exec {shlex.join(map(str, command))}"
    result = host.run(*INNER, *options, "--", "sh", "-c", script, timeout=1700)
    print(result.stdout.decode())
    return output(result)


def test_the_default_machine_gets_kvm_and_runs_a_checked_gemm(host):
    gemm = [BUILD / "bin/accel-bench", "gemm", "--dtype", "f32", "--shape", "64x64x64"]
    assert re.search(r" checked=[1-9].* backend=drm", under_kvm(host, [], *gemm))


def test_the_quick_driver_tests_pass(host):
    options = ["--devices", "2", "--slots", "2", "--fail-on-report"]
    # One test allocates, and hardly touches, more than the outer guest has.
    options += ["--set", "host-memory=16G"]
    printed = under_kvm(host, options, BUILD / "tests/driver", "--tiers", "quick")
    planned = re.search(r"^1\.\.(\d+)$", printed, re.MULTILINE)
    assert len(re.findall(r"^ok \d", printed, re.MULTILINE)) == int(planned[1]) > 0


def test_vector_loads_of_hbm_give_all_ones_once_the_device_has_left_the_bus(host):
    reader = ["/usr/bin/python3", "-IS", "-c", READER, ACCEL_VM]
    assert under_kvm(host, ["--module", "none"], *reader) == "0 True {255}\n"


@pytest.mark.parametrize(
    ("launcher", "options", "reason"),
    [
        ("", "--slots 4", "4 slots of 128 GiB need 40 address bits and this CPU has 39"),
        ("setpriv --bounding-set -dac_override", "", "cannot be opened: Permission denied"),
    ],
)
def test_it_says_why_it_uses_tcg(host, launcher, options, reason):
    # A property that the device refuses ends QEMU early, so the test need not boot.
    script = f"chmod {'0' if launcher else '600'} /dev/kvm; {launcher} {ACCEL_VM} {options}"
    result = host.sh(f"{script} --set no=such true")
    assert re.search(f"using TCG.*{reason}", result.stderr.decode())
