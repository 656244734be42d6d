# SPDX-License-Identifier: MIT
"""A write in the guest reaches the host or fails, and files behave as they do on the host."""

import os
import resource
import shutil
import signal
import subprocess
import tarfile
import tempfile
from pathlib import Path

import pytest
from support import BUILD
from vm_support import ACCEL_VM, BARE, FAILED, PANIC, Vm, listed, output, run

SMALL = [*BARE, "--mem", "256M"]
WRITE_EACH = 'for folder; do cat "$folder/old"; echo new >"$folder/new" && echo wrote; done'


@pytest.fixture(scope="module")
def vm(tmp_path_factory):
    with Vm(*SMALL, cwd=tmp_path_factory.mktemp("work")) as machine:
        yield machine


def folders_with_a_file(top, *names):
    folders = {name: top / name for name in names}
    for folder in folders.values():
        folder.mkdir(parents=True)
        (folder / "old").write_text("old\n")
    return folders


def written(folders):
    return [name for name, folder in folders.items() if (folder / "new").exists()]


def test_each_write_reaches_the_host_or_fails(tmp_path):
    writable = ["home/work, a:b", "home/share\udce9", "home/.cache", "home/.cache/qnpu"]
    writable += ["home/tmp", "elsewhere"]
    folders = folders_with_a_file(tmp_path, "home", "home/keep", *writable)
    script = f"{WRITE_EACH}; mv old ../keep/moved"

    result = run(
        *[*SMALL, "--share", folders["home/share\udce9"]],
        *["/bin/sh", "-c", script, "sh", *folders.values()],
        cwd=folders["home/work, a:b"],
        env={"HOME": folders["home"], "TMPDIR": folders["home/tmp"], "PATH": "/bin"},
    )
    assert (result.returncode, result.stdout) == (1, b"old\n" * 2 + b"old\nwrote\n" * 6)
    assert written(folders) == writable
    assert (folders["home/work, a:b"] / "old").exists()
    assert result.stderr.count(b"Read-only file system") == 3
    assert b"--share DIR" in result.stderr.splitlines()[-1]


def test_scratch_throws_changes_away_except_where_another_rule_keeps_them(tmp_path):
    kept = ["home/.cache/qnpu", "home/work", "both"]
    folders = folders_with_a_file(tmp_path, "home", "home/.cache", "a, b:c", *kept)
    scratch = [f"--scratch={folders[name]}" for name in ("home", "a, b:c", "both")]
    result = run(
        *[*SMALL, "--share", folders["both"], *scratch],
        *["/bin/sh", "-c", f"{WRITE_EACH}; cat ~/new", "sh", *folders.values()],
        cwd=folders["home/work"],
        env={"HOME": folders["home"]},
    )
    assert output(result) == "old\nwrote\n" * 6 + "new\n"
    assert written(folders) == kept


def test_values_in_hbm_can_be_dumped_to_the_working_directory(tmp_path):
    def command(backend):
        settings = ["ACCEL_DUMP=*", f"ACCEL_BACKEND={backend}", f"ACCEL_DUMP_DIR={backend}"]
        return ["env", *settings, BUILD / "examples/graph"]

    def dumped(backend):
        return {path.name: path.read_bytes() for path in tmp_path.glob(f"{backend}/*-000000/*")}

    output(run("--mem", "256M", *command("drm"), cwd=tmp_path))
    subprocess.run(command("sim"), cwd=tmp_path, check=True)
    assert dumped("drm") == dumped("sim") != {}


def test_the_host_refuses_writes_to_the_root_whatever_the_guest_mounts(vm):
    result = vm.sh("mount -o remount,rw / && echo remounted; touch /etc/accel-vm-test")
    assert (result.stdout, b"Read-only file system" in result.stderr) == (b"remounted\n", True)


def test_only_a_command_that_fails_on_a_read_only_folder_gets_the_hint(vm):
    assert b"--share" in vm.sh("touch /etc/accel-vm-test", stderr=subprocess.STDOUT).stdout
    assert b"--share" not in vm.sh("touch /etc/accel-vm-test; true").stderr
    assert b"--share" not in vm.sh("cat /no/such/file").stderr


def test_an_open_file_keeps_its_identity(vm):
    script = """
        open(my $old, "+>", "log"); syswrite($old, "stale lines");
        open(my $new, ">", "log.new"); syswrite($new, "precious"); rename("log.new", "log");
        sysseek($old, 0, 0); sysread($old, my $text, 100); print "$text\n";
        truncate($old, 0) or die;
        open(my $gone, "+>", "gone"); unlink("gone"); truncate($gone, 5000) or die;
        print -s $gone, "\n";
    """
    assert output(vm.run("perl", "-e", script)) == "stale lines\n5000\n"
    assert (vm.cwd / "log").read_text() == "precious"


def test_host_and_guest_see_each_others_changes_at_once(vm):
    with vm.start("exec 3>>chat; while read line; do echo $line >&3; cat answer; done") as guest:
        for word in (b"one\n", b"two\n"):
            (vm.cwd / "next").write_bytes(word.upper())
            (vm.cwd / "next").rename(vm.cwd / "answer")
            os.write(guest.stdin.fileno(), word)
            assert guest.stdout.readline() == word.upper()
            assert (vm.cwd / "chat").read_bytes().endswith(word)


def test_a_program_that_takes_the_pages_of_another_runs_its_own_code(vm):
    """TCG keeps what it has translated until it sees a write to the page."""
    script = """set -e; for i in $(seq 10); do for program in md5sum sha1sum "sort -r" tac; do
        echo 3 >/proc/sys/vm/drop_caches; seq 3 | $program; done; done"""
    on_host = script.replace("echo 3 >/proc/sys/vm/drop_caches;", "")
    assert output(vm.sh(script)) == subprocess.check_output(["sh", "-c", on_host], text=True)


def test_two_nodes_that_append_to_one_file_lose_and_tear_no_line(tmp_path):
    script = """touch up$ACCEL_RANK; until [ -e up0 ] && [ -e up1 ]; do :; done; exec >>log
        for i in $(seq 1000); do printf '%s %s %0300d\\n' $ACCEL_RANK $i 0; done"""
    output(run("--nodes", "2", "--mem", "256M", "bash", "-c", script, cwd=tmp_path))
    expected = [f"{node} {i} {0:0300}" for node in range(2) for i in range(1, 1001)]
    assert sorted((tmp_path / "log").read_text().splitlines()) == sorted(expected)


def test_what_was_written_survives_a_panic(tmp_path):
    script = "exec 3>log 4>~/.cache/qnpu/log; echo a >&3; echo b >&4; echo c >/proc/sysrq-trigger"
    cache = tmp_path / ".cache/qnpu"
    cache.mkdir(parents=True)
    result = run(*SMALL, "/bin/sh", "-c", script, cwd=tmp_path, env={"HOME": tmp_path})
    assert result.returncode == PANIC
    assert ((tmp_path / "log").read_text(), (cache / "log").read_text()) == ("a\n", "b\n")


def test_a_mapping_of_a_process_left_in_the_background_is_written_out(tmp_path):
    script = """if True:
        import mmap, os, time
        ready, done = os.pipe()
        if not os.fork():
            (memory := mmap.mmap(os.open("file", os.O_RDWR), 0))[:] = b"after!"
            os.write(done, b".")
            time.sleep(1000)
        os.read(ready, 1)
    """
    (tmp_path / "file").write_text("before")
    output(run(*SMALL, "/usr/bin/python3", "-IS", "-c", script, cwd=tmp_path))
    assert (tmp_path / "file").read_text() == "after!"


def test_a_full_disk_fails_the_write_and_mv_keeps_its_source(tmp_path):
    (tmp_path / "small").mkdir()
    (tmp_path / "big").write_bytes(content := os.urandom(1 << 20))
    script = "cp big small/a; echo $?; mv big small/b; echo $?; echo text >small/c; echo $?"
    mount = 'mount -t tmpfs -o size=64k small small && exec "$@"'
    unshare = ["unshare", "--map-root-user", "--mount", "sh", "-c", mount, "sh"]
    result = subprocess.run(
        [*unshare, ACCEL_VM, *SMALL, "bash", "-c", script],
        cwd=tmp_path,
        stdin=subprocess.DEVNULL,
        capture_output=True,
    )
    assert (result.stdout, result.stderr.count(b"No space left")) == (b"1\n1\n1\n", 3)
    assert (tmp_path / "big").read_bytes() == content


def test_the_guest_can_look_at_more_files_than_a_process_may_open(tmp_path):
    folder = tmp_path / "home"
    folder.mkdir()
    for number in range(6000):
        (folder / str(number)).write_bytes(b".")
    result = run(
        *[*SMALL, "/bin/sh", "-c", "find ~ -type f -size 1c | wc -l"],
        cwd="/",
        env={"HOME": folder, "PATH": "/bin"},
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (1024, 4096)),
    )
    assert output(result) == "6000\n"


def test_the_death_of_a_file_server_ends_the_vm_and_is_named():
    with Vm(*SMALL) as vm, vm.start("echo up; sleep 1000", stderr=subprocess.PIPE) as process:
        process.stdout.readline()
        status = Path(f"/proc/{listed(vm.name)['qemu_pid']}/stat").read_text()
        supervisor = status.rpartition(")")[2].split()[1]
        first = Path(f"/proc/{supervisor}/task/{supervisor}/children").read_text().split()[0]
        os.kill(int(first), signal.SIGKILL)
        assert process.wait(60) == FAILED
        assert b"virtiofsd, which serves /, died: Killed" in process.stderr.read()


def copy_of_the_vm(top):
    """Root's build folder may be unreadable to other users."""
    built = Path(ACCEL_VM).parents[1]
    for part in ("bin/accel-vm", "lib/qnpu/init"):
        (top / part).parent.mkdir(parents=True)
        shutil.copy(built / part, top / part)
    for part in ("qemu-10.0", "kernel-6.12", "virtiofsd"):
        path = Path("lib/qnpu", part)
        shutil.copytree(built / path, top / path, ignore=lambda *_: ["kbuild", "lib"])
    subprocess.run(["chmod", "-R", "a+rX", top], check=True)
    return top / "bin/accel-vm"


def test_a_user_who_is_not_root_can_use_git_and_tar():
    user = {"user": 65534, "group": 65534, "extra_groups": [100]} if os.geteuid() == 0 else {}
    group = max(user.get("extra_groups", os.getgroups()), default=os.getegid())
    script = f"""set -e; git status --short; tar xf ../files.tar; ls /dev/accel >made
        chgrp {group} made; git status --short"""
    with tempfile.TemporaryDirectory() as name:
        top = Path(name)
        accel_vm = copy_of_the_vm(top)
        top.chmod(0o777)
        with tarfile.open(top / "files.tar", "w") as archive:
            member = tarfile.TarInfo("unpacked")
            member.uid, member.gid, member.mode = 4321, 4321, 0o444
            archive.addfile(member)
        options = {"env": {"HOME": top, "PATH": "/bin"}, "capture_output": True, **user}
        subprocess.run(["git", "init", "-q", top / "repo"], check=True, **options)
        command = [accel_vm, "--mem", "256M", "sh", "-c", script]
        result = subprocess.run(command, cwd=top / "repo", stdin=subprocess.DEVNULL, **options)

        assert output(result) == "?? made\n?? unpacked\n"
        made, unpacked = (top / "repo/made").stat(), (top / "repo/unpacked").stat()
        assert (top / "repo/made").read_text() == "accel0\n"
        assert made.st_uid == unpacked.st_uid == (top / "repo").stat().st_uid != 0
        assert made.st_gid == group
