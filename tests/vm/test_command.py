# SPDX-License-Identifier: MIT
"""A command in the guest behaves as it does under env. One VM serves them all."""

import contextlib
import fcntl
import json
import os
import pty
import random
import select
import signal
import socket
import struct
import subprocess
import termios
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from support import environment_with, free_port, wait_until
from vm_support import ACCEL_VM, FAILED, Vm, listed, output, run

GUEST_PORT = 4000
SERVER = f"""
use IO::Socket::INET;
my $server = IO::Socket::INET->new(LocalAddr => "127.0.0.1:{GUEST_PORT}", Listen => 8) or die;
$| = 1; print "listening\\n"; local $/;
for (1 .. 3) {{ my $client = $server->accept; print $client scalar reverse <$client> }}
"""


@pytest.fixture(scope="module")
def vm(tmp_path_factory):
    port = free_port()
    folder, home = tmp_path_factory.mktemp("work"), tmp_path_factory.mktemp("home")
    options = ["--devices", "2", "--forward", f"{port}:{GUEST_PORT}"]
    with Vm(*options, cwd=folder, env=environment_with({"HOME": home})) as machine:
        machine.port, machine.home = port, home
        yield machine


def test_arguments_arrive_byte_for_byte(vm):
    words = ["", " a  b ", "$(x);'\"\\", "line\nbreak", "--help", "é日本", "\udcff", "x" * 100000]
    result = vm.run("printf", r"%s\0", *words)
    assert result.stdout == b"".join(os.fsencode(word) + b"\0" for word in words)


def test_the_environment_is_exactly_the_callers(vm):
    result = vm.run("/usr/bin/env", "-0", env={"A": "x=y\nz", "EMPTY": ""})
    assert output(result) == "A=x=y\nz\0EMPTY=\0"


def test_directory_umask_and_descriptors_pass_through(vm):
    result = vm.sh("pwd; umask; ls /proc/$$/fd", cwd="/usr/share", umask=0o027)
    assert output(result).split() == ["/usr/share", "0027", "0", "1", "2"]


def test_stdout_stderr_and_status_stay_apart(vm):
    result = vm.sh("echo out >/dev/stdout; echo err >&2; exit 42")
    assert (result.returncode, result.stdout, result.stderr) == (42, b"out\n", b"err\n")


def test_joined_stdout_and_stderr_keep_their_order(vm):
    result = vm.sh("for i in $(seq 50); do echo $i; echo e >&2; done", stderr=subprocess.STDOUT)
    assert result.stdout.decode() == "".join(f"{i}\ne\n" for i in range(1, 51))


@pytest.mark.parametrize(
    ("command", "status"),
    [(["no-such-command"], 127), (["/etc/passwd"], 126), (["sh", "-c", "kill -SEGV $$"], 139)],
)
def test_exit_statuses_follow_the_shells_conventions(vm, command, status):
    assert vm.run(*command, env={"PATH": "/bin"}).returncode == status


def test_binary_input_comes_back_whole(vm):
    data = random.Random(1).randbytes(8 << 20)
    assert vm.run("cat", input=data).stdout == data


def test_input_that_nobody_reads_is_held_back(vm):
    with vm.start("echo up; sleep 1000") as process:
        process.stdout.readline()
        os.set_blocking(process.stdin.fileno(), False)
        sent = 0
        while sent < 4 << 20 and select.select([], [process.stdin], [], 0.5)[1]:
            sent += os.write(process.stdin.fileno(), bytes(65536))
        assert sent < 1 << 20


def test_a_command_need_not_read_its_input(vm):
    with open("/dev/zero") as endless:
        assert output(vm.run("echo", "done", stdin=endless)) == "done\n"


def test_a_reader_that_leaves_gives_sigpipe(vm):
    with vm.start("exec yes") as process:
        assert process.stdout.readline() == b"y\n"
        process.stdout.close()
        assert process.wait(60) == 128 + signal.SIGPIPE


def test_closed_descriptors_are_closed_in_the_guest(vm):
    argv = vm.argv("test ! -e /dev/fd/0 && test ! -e /dev/fd/1 && echo closed >&2")
    result = subprocess.run(["sh", "-c", '"$@" <&- >&-', "sh", *argv], capture_output=True)
    assert (result.returncode, result.stderr) == (0, b"closed\n")


def test_output_that_is_lost_fails_the_run(vm):
    with open("/dev/full", "w") as full:
        result = vm.run("echo", "text", stdout=full)
    assert result.returncode == FAILED
    assert b"No space left" in result.stderr


def test_a_process_in_the_background_does_not_hold_the_run(vm):
    assert output(vm.sh("sleep 1000 & echo left")) == "left\n"


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGUSR1])
def test_signals_reach_the_command(vm, number):
    script = f"trap 'echo caught; exit 7' {number:d}; echo up; while :; do sleep 0.1; done"
    with vm.start(script, preexec_fn=lambda: signal.signal(number, signal.SIG_DFL)) as process:
        process.stdout.readline()
        process.send_signal(number)
        assert (process.stdout.readline(), process.wait(60)) == (b"caught\n", 7)


def test_killing_exec_kills_its_command(vm):
    with vm.start("echo $$; exec sleep 1000") as process:
        pid = int(process.stdout.readline())
    wait_until(lambda: vm.run("test", "-e", f"/proc/{pid}").returncode == 1)


@contextlib.contextmanager
def on_terminal(vm, script):
    master, slave = pty.openpty()
    resize(master, 31, 97)
    before = termios.tcgetattr(slave)
    with vm.start(
        script,
        stdin=slave,
        stdout=slave,
        stderr=slave,
        start_new_session=True,
        preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0),
    ) as process:
        yield master, process
    assert termios.tcgetattr(slave) == before
    os.close(master)
    os.close(slave)


def resize(master, rows, columns):
    fcntl.ioctl(master, termios.TIOCSWINSZ, struct.pack("4H", rows, columns, 0, 0))


def expect(master, text):
    seen = b""
    while text not in seen:
        assert select.select([master], [], [], 60)[0], seen
        seen += os.read(master, 1)


def test_a_terminal_has_its_size_keys_and_ctrl_c(vm):
    script = """stty size; read word; trap 'stty size' WINCH; echo "got $word" >/dev/tty
        while :; do sleep 0.1; done"""
    with on_terminal(vm, script) as (master, process):
        expect(master, b"31 97\r\n")
        assert not termios.tcgetattr(master)[3] & termios.ICANON
        os.write(master, b"hex\x7fy\r")
        expect(master, b"got hey\r\n")
        resize(master, 40, 120)
        expect(master, b"40 120\r\n")
        os.write(master, b"\x03")
        assert process.wait(60) == 130


def test_the_escape_keys_leave_a_command_that_ignores_ctrl_c(vm):
    with on_terminal(vm, "trap '' INT; echo up; sleep 1000") as (master, process):
        expect(master, b"up")
        os.write(master, b"\x1d" * 3)
        assert process.wait(60) == FAILED


def test_no_command_gives_a_shell(vm):
    result = vm.do("exec", input=b"echo $0 $((6 * 7))", env={"SHELL": "/bin/bash"})
    assert output(result) == "/bin/bash 42\n"


def test_each_command_sees_the_hosts_read_only_files_as_they_are(vm):
    for text in ("one", "and then two"):
        (vm.home / "file").write_text(text)
        (vm.home / text).touch()
        names = sorted(path.name for path in vm.home.glob("[!.]*"))
        assert output(vm.sh("ls; cat file", cwd=vm.home)).splitlines() == [*names, text]


def test_the_guest_has_what_driver_tests_need_and_no_network(vm):
    script = """set -e; modprobe vfio-pci; rmmod qnpu; modprobe qnpu; rmmod qnpu
        insmod /run/qnpu/qnpu.ko; test -c /dev/udmabuf -a -d /sys/kernel/debug/dma_buf
        test -d /sys/kernel/tracing/events; ls /dev/accel/ /sys/class/net/"""
    expected = ["/dev/accel/:", "accel0", "accel1", "/sys/class/net/:", "lo"]
    assert output(vm.sh(script)).split() == expected


def test_a_forwarded_port_carries_connections_both_ways(vm):
    def ask(seed):
        data = random.Random(seed).randbytes(600000)
        with socket.create_connection(("127.0.0.1", vm.port), timeout=60) as connection:
            connection.sendall(data)
            connection.shutdown(socket.SHUT_WR)
            return connection.makefile("rb").read() == data[::-1]

    with vm.start(f"perl -e '{SERVER}'") as server, ThreadPoolExecutor() as pool:
        assert server.stdout.readline() == b"listening\n"
        assert all(pool.map(ask, range(3)))
        assert server.wait(60) == 0
    with socket.create_connection(("127.0.0.1", vm.port), timeout=60) as refused:
        assert refused.recv(1) == b""
    assert f"0100007F:{vm.port:04X} 00000000:0000 0A" in Path("/proc/net/tcp").read_text()


def armed(vm, device):
    faults = json.loads(output(vm.do("inject", "--device", device, "--list", "--json")))
    return [fault["name"] for fault in faults if fault["armed"]]


def test_faults_are_armed_and_cleared_from_host_and_guest(vm):
    output(vm.do("inject", "--device", "1", "hang,job=5"))
    output(vm.run(ACCEL_VM, "inject", "--device", "1", "mmu-fault,rate=0.5,seed=3"))
    assert (armed(vm, 0), armed(vm, 1)) == ([], ["hang", "mmu-fault"])
    output(vm.run(ACCEL_VM, "inject", "--device", "1", "--clear", "hang"))
    assert armed(vm, 1) == ["mmu-fault"]
    output(vm.do("inject", "--device", "1", "--clear"))
    assert armed(vm, 1) == []


@pytest.mark.parametrize(
    ("args", "cause"),
    [
        (["inject", 'no"such'], 'no"such'),
        (["inject", "\udcff"], "UTF-8"),
        (["inject", "x" * 2000], "1024 bytes"),
        (["inject", "--device", "2", "hang"], "not plugged in"),
        (["unplug", "--device", "9"], "3 slots"),
        (["plug", "--device", "0"], "already plugged in"),
    ],
)
def test_a_bad_request_names_its_cause(vm, args, cause):
    result = vm.do(*args)
    assert result.returncode == 1
    assert cause in result.stderr.decode()


def test_devices_come_and_go_from_host_and_guest(vm):
    output(vm.do("plug"))
    assert output(vm.run("ls", "/dev/accel")).split() == ["accel0", "accel1", "accel2"]
    assert b"none of the VM's 3 slots" in vm.do("plug").stderr
    assert output(vm.sh(f"'{ACCEL_VM}' unplug --device 2 && ls /dev/accel")) == "accel0\naccel1\n"


def test_a_name_is_listed_and_cannot_be_taken_twice(vm):
    assert listed(vm.name)["state"] == "running"
    assert vm.name in output(run("list"))
    result = run("--name", vm.name, "true")
    assert result.returncode == FAILED
    assert b"already a VM named" in result.stderr


def test_the_guests_clock_shows_the_hosts_time_and_keeps_its_rate(vm):
    def read_clocks(process):
        before = time.time()
        os.write(process.stdin.fileno(), b"\n")
        return before, float(process.stdout.readline()), time.time()

    with vm.start("exec bash -c 'while read; do echo ${EPOCHREALTIME/,/.}; done'") as process:
        read_clocks(process)
        first = read_clocks(process)
        time.sleep(0.5)
        last = read_clocks(process)
    assert first[0] - 5 < first[1] < first[2] + 5
    assert 0.99 * (last[0] - first[2]) < last[1] - first[1] < 1.01 * (last[2] - first[0])
