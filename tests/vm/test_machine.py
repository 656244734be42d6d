# SPDX-License-Identifier: MIT
"""The options that shape the machine, and the rarer ways in which a VM ends."""

import json
import os
import signal
import socket
import subprocess
from pathlib import Path

import pytest
from support import free_port, wait_until
from vm_support import ACCEL_VM, BARE, FAILED, PANIC, Vm, listed, output, run, unique_name


def test_cpus_memory_kernel_arguments_and_console_take_effect():
    script = "nproc; grep MemTotal /proc/meminfo; cat /proc/cmdline"
    options = ["--cpus", "2", "--mem", "0.5G", "--append", "my.word=1", "--console"]
    result = run(*BARE, *options, "sh", "-c", script, env={"PATH": "/bin"})
    cpus, memory, arguments = result.stdout.decode().splitlines()
    assert cpus == "2"
    assert 400 << 10 < int(memory.split()[1]) < 512 << 10
    assert arguments.endswith(" my.word=1")
    assert b"Linux version" in result.stderr


def test_the_largest_machine_has_all_its_devices():
    devices = output(run("--devices", "16", "--profile", "gaudi3", "ls", "/dev/accel")).split()
    assert len(devices) == 16


@pytest.mark.parametrize(
    ("cpu", "options"),
    [
        ("phys-bits=39,vendor=GenuineIntel", []),
        ("phys-bits=39,vendor=GenuineIntel", ["--mem", "1G"]),
        ("phys-bits=39,vendor=AuthenticAMD", ["--profile", "gaudi3"]),
        ("phys-bits=39,vendor=GenuineIntel", ["--profile", "tpu-v5e", "--slots", "16"]),
        ("phys-bits=41,vendor=GenuineIntel", ["--set", "hbm-size=300G"]),
        ("phys-bits=42,vendor=AuthenticAMD", ["--set", "hbm-size=300G"]),
    ],
)
def test_the_slots_fit_in_few_address_bits(cpu, options):
    script = f"{ACCEL_VM} plug && ls /dev/accel"
    result = run(*options, "--qemu-arg=-cpu", f"--qemu-arg=max,la57=off,{cpu}", "sh", "-c", script)
    assert output(result) == "accel0\naccel1\n"


def test_the_iommu_translates_for_the_device():
    assert output(run("--iommu", "cat", "/sys/class/accel/accel0/device/iommu_group/type")) in (
        "DMA\n",
        "DMA-FQ\n",
    )


@pytest.mark.parametrize("kernel", ["6.12", "7"])
def test_files_and_channel_survive_a_suspend(kernel):
    script = """set -e; echo 1 >/sys/module/suspend/parameters/pm_test_delay
        echo platform >/sys/power/pm_test; echo mem >/sys/power/state
        cat /sys/power/suspend_stats/success /etc/os-release"""
    assert (
        output(run("--kernel", kernel, "sh", "-c", script))
        == "1\n" + Path("/etc/os-release").read_text()
    )


def test_the_most_folders_can_be_shared(tmp_path):
    folders = [tmp_path / str(number) for number in range(32)]
    for folder in folders:
        folder.mkdir()
    shares = [f"--share={folder}" for folder in folders]
    made = [folder / "made" for folder in folders]
    output(run(*BARE, *shares, "/bin/touch", *made, env={"HOME": tmp_path}))
    assert len(list(tmp_path.glob("*/made"))) == 32


def test_qemu_11_runs_the_device():
    with Vm("--qemu", "11") as vm:
        assert "qemu-11" in os.readlink(f"/proc/{listed(vm.name)['qemu_pid']}/exe")
        output(vm.do("plug"))
        output(vm.do("unplug"))
        assert output(vm.run("ls", "/dev/accel")) == "accel1\n"


def test_an_idle_device_adds_little_to_qemus_memory():
    def resident_mib(devices):
        with Vm("--devices", devices, "--slots", "1") as vm:
            status = Path(f"/proc/{listed(vm.name)['qemu_pid']}/status").read_text()
            return int(status.split("VmRSS:")[1].split()[0]) >> 10

    assert resident_mib(1) - resident_mib(0) < 100


def test_gdb_finds_the_guest_stopped_and_can_let_it_run():
    port = free_port()
    with subprocess.Popen(
        [ACCEL_VM, *BARE, f"--gdb={port}", "echo", "ran"],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
    ) as process:
        try:
            listening = f"0100007F:{port:04X} 00000000:0000 0A"
            wait_until(lambda: listening in Path("/proc/net/tcp").read_text())
            with socket.create_connection(("127.0.0.1", port), timeout=60) as gdb:
                gdb.sendall(b"$?#3f")
                assert gdb.makefile("rb").read(5) == b"+$T05"
                gdb.sendall(b"+$c#63")
                assert (process.stdout.read(), process.wait()) == (b"ran\n", 0)
        finally:
            process.kill()


def test_a_detached_vm_keeps_its_panic_until_it_is_stopped():
    with Vm(*BARE, detach=True) as vm:
        output(vm.sh("(sleep 0.5; echo c >/proc/sysrq-trigger) &"))
        wait_until(lambda: listed(vm.name)["state"] == "ended")
        for result in (vm.run("true"), vm.do("stop")):
            assert result.returncode == PANIC
            assert b"Kernel panic" in result.stderr
        assert listed(vm.name) is None


def test_the_death_of_qemu_is_reported():
    with Vm(*BARE) as vm, vm.start("echo up; sleep 1000", stderr=subprocess.PIPE) as process:
        process.stdout.readline()
        os.kill(listed(vm.name)["qemu_pid"], signal.SIGKILL)
        assert process.wait(60) == FAILED
        assert b"QEMU died: Killed" in process.stderr.read()


def test_sigterm_ends_a_command_that_will_not_end():
    name = unique_name()
    with subprocess.Popen(
        [ACCEL_VM, *BARE, "--name", name, "sh", "-c", "trap '' TERM; echo up; sleep 1000"],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
    ) as process:
        try:
            process.stdout.readline()
            process.terminate()
            assert process.wait(60) == 128 + signal.SIGTERM
        finally:
            process.kill()
    wait_until(lambda: listed(name) is None)


READER = """
import mmap, os, random, select, sys
path = "/sys/bus/pci/devices/0000:02:00.0/"
open(path + "enable", "w").write("1")
registers = memoryview(mmap.mmap(os.open(path + "resource0", os.O_RDWR), 4096)).cast("I")
print("ready", flush=True)
seen = set()
while not select.select([sys.stdin], [], [], 0)[0]:
    for pause in random.sample(range(200), 50):
        seen.add(registers[0])
        sum(range(pause))
print(*map(hex, seen))
"""


def test_a_device_that_leaves_the_bus_does_not_disturb_accesses_to_another(tmp_path):
    (tmp_path / "reader.py").write_text(READER)
    with (
        Vm("--devices", "2", "--module", "none", cwd=tmp_path) as vm,
        vm.start("/usr/bin/python3 reader.py") as reader,
    ):
        assert reader.stdout.readline() == b"ready\n"
        for _ in range(300):
            output(vm.do("inject", "all-ones"))
            output(vm.do("inject", "--clear"))
        assert reader.communicate(b"\n")[0] == b"0x75706e71\n"
        faults = json.loads(output(vm.do("inject", "--list", "--json")))
        assert {each["name"]: each["fired"] for each in faults}["all-ones"] == 300
