# SPDX-License-Identifier: MIT
"""Saving VMs that are hard at work."""

import hashlib
import os
import pty
import select
import socket
import termios

from llm_command import ACCEL_LLM, GPT2, environment, fetch_real
from llm_command import output as llm_output
from snapshot_support import SMALL, fault, refusal, restored, started
from support import BUILD, free_port, wait_until
from vm_support import BARE, FAILED, TIMEOUT, Vm, output, run, unique_name

# With this, a short job lasts until the VM is saved, however fast the host is.
CRAWL = "slow,value=200"


def save_and_stop(name, file, client):
    """Returns the rest of what the client has printed."""
    output(run("save", "--vm", name, "--stop", file))
    printed = client.stdout.read()
    assert client.wait(TIMEOUT) == FAILED
    assert b"the VM has been saved" in client.stderr.read()
    return printed


def test_gpt2_saved_in_mid_generation_finishes_with_the_same_tokens(tmp_path):
    # Sampled, since greedy text soon repeats itself and would hide a lost token.
    args = ["generate", "--model", fetch_real(GPT2), "--prompt", "The snapshot"]
    args += ["--seed", "1", "--tokens", "120", "--ignore-eos"]
    name, file = unique_name(), tmp_path / "vm"
    env = environment(ACCEL_BACKEND=None)
    with started("--migratable", "--name", name, ACCEL_LLM, *args, env=env) as owner:
        before = owner.stdout.read(1)
        assert before, owner.stderr.read()
        output(run("inject", "--vm", name, CRAWL))
        before += save_and_stop(name, file, owner)
    with restored(file, name):
        assert fault(name, "slow")["active"]
        output(run("inject", "--vm", name, "--clear"))
        after = output(run("attach", "--vm", name)).encode()
    assert len(after) > 40
    assert (before + after).decode() == llm_output(*args)


def test_a_collective_goes_on_over_lossy_links_behind_an_iommu_in_qemu_11(tmp_path):
    bench = [BUILD / "bin/accel-bench", "collective", "--size", "2M", "--rounds", "20"]
    options = ["--migratable", "--qemu", "11", "--iommu", "--devices", "2", "--cpus", "2"]
    with Vm(*options, "--mem", "1G") as vm:
        output(vm.do("inject", "link-loss,rate=0.02"))
        output(vm.do("inject", CRAWL))
        with started("exec", "--vm", vm.name, *bench) as client:
            wait_until(lambda: fault(vm.name, "link-loss")["fired"])
            before = save_and_stop(vm.name, tmp_path / "vm", client)
    with restored(tmp_path / "vm", vm.name):
        lost = fault(vm.name, "link-loss")["fired"]
        output(vm.do("inject", "--clear", "slow"))
        choices = refusal(1, "attach", "--vm", vm.name)
        number = choices.rpartition(", ")[2].split()[0]
        # accel-bench fails unless each rank's sums are right.
        assert "all-reduce" in before.decode() + output(vm.do("attach", number))
        assert fault(vm.name, "link-loss")["fired"] > lost


def test_busy_files_and_output_lose_and_repeat_nothing(tmp_path):
    content = os.urandom(1 << 20)
    (tmp_path / "data").write_bytes(content)
    script = "i=0; until [ -e end ]; do cp data copy; echo $((i += 1)) $(md5sum <copy); done"
    name = unique_name()
    args = [*BARE, *SMALL, "--migratable", "--name", name, "sh", "-c", script]
    printed = b""
    for turn in range(3):
        with started(*args, cwd=tmp_path) as owner:
            printed += owner.stdout.readline() + owner.stdout.readline()
            printed += save_and_stop(name, tmp_path / f"vm{turn}", owner)
        args = ["restore", tmp_path / f"vm{turn}"]
    (tmp_path / "end").touch()
    lines = (printed.decode() + output(run(*args))).splitlines()
    digest = hashlib.md5(content).hexdigest()
    assert len(lines) >= 6
    assert lines == [f"{number} {digest} -" for number in range(1, len(lines) + 1)]


def test_a_command_on_a_terminal_gets_the_new_one(tmp_path):
    name = unique_name()
    script = "echo up; read line; stty size; echo $line"
    old, old_slave = pty.openpty()
    args = [*BARE, *SMALL, "--migratable", "--name", name, "sh", "-c", script]
    with started(*args, stdin=old_slave, stdout=old_slave):
        assert os.read(old, 2) == b"up"
        output(run("save", "--vm", name, "--stop", tmp_path / "vm"))
    new, slave = pty.openpty()
    termios.tcsetwinsize(new, (31, 97))
    os.write(new, b"typed\n")
    result = run("restore", tmp_path / "vm", stdin=slave, stdout=slave)
    assert (result.returncode, result.stderr) == (0, b"")
    shown = b""
    while b"31 97\r\ntyped" not in shown:
        assert select.select([new], [], [], 60)[0], shown
        shown += os.read(new, 4096)
    for fd in (old, old_slave, new, slave):
        os.close(fd)


def test_plugged_devices_and_forwarded_ports_are_as_they_were(tmp_path):
    port = free_port()
    with Vm(*SMALL, "--migratable", "--forward", f"{port}:80", detach=True) as vm:
        output(vm.do("plug"))
        output(vm.do("unplug", "--device", "0"))
        output(vm.do("save", "--stop", tmp_path / "vm"))
    output(run("restore", tmp_path / "vm"))
    with vm:
        assert output(vm.sh("ls /dev/accel")) == "accel1\n"
        output(vm.do("plug"))
        output(vm.run(BUILD / "examples/graph"))
        serve = "my $s = IO::Socket::INET->new(Listen => 1, LocalPort => 80); $| = 1; "
        serve += 'print "up\\n"; print {$s->accept} "hello"'
        with started("exec", "--vm", vm.name, "perl", "-MIO::Socket::INET", "-e", serve) as server:
            assert server.stdout.readline() == b"up\n"
            with socket.create_connection(("127.0.0.1", port), TIMEOUT) as connection:
                assert connection.recv(5, socket.MSG_WAITALL) == b"hello"


def test_a_vm_must_be_migratable_to_be_saved(tmp_path):
    with Vm(*BARE, *SMALL) as vm:
        assert "--migratable" in refusal(1, "save", "--vm", vm.name, tmp_path / "vm")
