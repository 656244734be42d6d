# SPDX-License-Identifier: MIT
"""How a VM starts and ends, and that nothing is left of it."""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path

from support import wait_until
from vm_support import ACCEL_VM, BARE, PANIC, Vm, listed, output, processes_marked, run, unique_name


def test_a_run_keeps_only_what_was_written_to_shared_folders(tmp_path):
    folders = {name: tmp_path / f"{name}, a:b" for name in ("work", "home", "cache", "share")}
    for folder in folders.values():
        folder.mkdir()
        (folder / "old").write_text("old\n")
    mark = unique_name()
    env = {"HOME": folders["home"], "QNPU_CACHE": folders["cache"], "MARK": mark}
    script = 'cat; for folder; do cat "$folder/old"; echo new >"$folder/new"; done; exit 3'

    result = run(
        *["--share", folders["share"], "/bin/sh", "-c", script, "sh", *folders.values()],
        cwd=folders["work"],
        env=env,
        input=b"in\n",
    )
    assert (result.returncode, result.stdout, result.stderr) == (3, b"in\n" + b"old\n" * 4, b"")
    kept = [name for name, folder in folders.items() if (folder / "new").exists()]
    assert kept == ["work", "cache", "share"]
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
            assert len(processes_marked(mark)) == 3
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


def test_it_needs_no_root():
    # Root's own build may be where nobody else can reach, so this is a copy.
    user = {"user": 65534, "group": 65534, "extra_groups": []} if os.geteuid() == 0 else {}
    built = Path(ACCEL_VM).parents[1]
    with tempfile.TemporaryDirectory() as name:
        top = Path(name)
        top.chmod(0o777)
        for part in ("bin/accel-vm", "lib/qnpu/init", "lib/qnpu/qemu-10.0", "lib/qnpu/kernel-6.12"):
            (top / part).parent.mkdir(parents=True, exist_ok=True)
            if (built / part).is_dir():
                shutil.copytree(built / part, top / part, ignore=lambda *_: ["kbuild", "lib"])
            else:
                shutil.copy(built / part, top / part)
        subprocess.run(["chmod", "-R", "a+rX", top], check=True)
        result = subprocess.run(
            [top / "bin/accel-vm", "/bin/sh", "-c", "ls /dev/accel >made"],
            cwd=top,
            env={"HOME": top},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            **user,
        )
        assert output(result) == ""
        assert (top / "made").read_text() == "accel0\n"
        assert (top / "made").stat().st_uid != 0
