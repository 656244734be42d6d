# SPDX-License-Identifier: MIT
"""A VM starts and ends cleanly, and leaves nothing behind."""

import subprocess
from pathlib import Path

from support import wait_until
from vm_support import ACCEL_VM, BARE, PANIC, Vm, listed, output, processes_marked, run, unique_name


def test_a_run_passes_its_streams_and_status_and_leaves_no_process():
    mark = unique_name()
    result = run("/bin/sh", "-c", "/bin/cat; exit 3", env={"MARK": mark}, input=b"in\n")
    assert (result.returncode, result.stdout, result.stderr) == (3, b"in\n", b"")
    assert processes_marked(mark) == []


def test_sigkill_leaves_no_process_or_file(tmp_path):
    mark = unique_name()
    with subprocess.Popen(
        [ACCEL_VM, *BARE, "--name", mark, "/bin/sh", "-c", "pwd; exec /bin/sleep 1000"],
        cwd="/",
        env={"MARK": mark, "HOME": tmp_path, "TMPDIR": tmp_path, "XDG_RUNTIME_DIR": tmp_path},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
    ) as process:
        try:
            assert process.stdout.readline() == b"/\n"
            assert len(processes_marked(mark)) > 3
        finally:
            process.kill()
    wait_until(lambda: not processes_marked(mark))
    assert mark not in output(run("list"))
    assert list(tmp_path.iterdir()) == []


def test_a_detached_vm_keeps_its_state_until_it_is_stopped():
    with Vm(*BARE, detach=True) as vm:
        qemu = Path(f"/proc/{listed(vm.name)['qemu_pid']}")
        output(vm.sh("sleep 1000 & echo $! >/run/pid"))
        assert output(vm.sh("kill -0 $(cat /run/pid) && echo alive")) == "alive\n"
        output(run("stop", vm.name))
        assert (listed(vm.name), qemu.exists()) == (None, False)


def test_a_panic_gives_its_own_status_and_the_log():
    result = run(*BARE, "sh", "-c", "echo c >/proc/sysrq-trigger", cwd="/tmp")
    assert result.returncode == PANIC
    assert b"Kernel panic - not syncing: sysrq" in result.stderr
    assert b"Call Trace" in result.stderr
