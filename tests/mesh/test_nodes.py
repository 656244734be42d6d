# SPDX-License-Identifier: MIT
"""Links between VMs, and accel-vm --nodes."""

import json
import random
import signal
import socket
import subprocess

import pytest
from llm_command import ACCEL_LLM, environment
from small_models import LLAMA, write_model
from support import BUILD
from vm_support import ACCEL_VM, FAILED, MISUSE, TIMEOUT, listed, output, run, unique_name

BENCH = BUILD / "bin/accel-bench"
GUEST = environment(ACCEL_BACKEND=None)


@pytest.fixture(scope="module")
def nodes():
    """The names of two VMs with two devices each."""
    name = unique_name()
    options = ["--nodes=2", "--devices=2", "--fail-on-report", "--mem=1G", "--name", name]
    with subprocess.Popen(
        [ACCEL_VM, *options, "sh", "-c", "echo up; exec sleep 9999"],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
    ) as owner:
        try:
            assert [owner.stdout.readline() for _ in range(2)] == [b"up\n"] * 2
            yield [f"{name}-{node}" for node in range(2)]
        finally:
            owner.terminate()
        assert owner.wait(TIMEOUT) == 128 + signal.SIGTERM
    assert not listed(f"{name}-0") and not listed(f"{name}-1")


def start(name, script, **env):
    return subprocess.Popen(
        [ACCEL_VM, "exec", "--vm", name, "--", "sh", "-c", script],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        env=GUEST | env,
    )


def on_all(names, script, status=0, **env):
    processes = [start(name, script, **env) for name in names]
    texts = [process.communicate(timeout=TIMEOUT)[0] for process in processes]
    assert [process.returncode for process in processes] == [status] * len(names), texts
    return texts


def inject(names, *words):
    for name in names:
        for device in 0, 1:
            output(run("inject", "--vm", name, "--device", device, *words))


def assert_all_reduce_works(names):
    assert json.loads(on_all(names, f"{BENCH} collective --size=1M --json")[0])["ranks"] == 4


def test_each_command_has_its_rank_whatever_the_hosts_is(nodes):
    script = "env | grep -e ^ACCEL_RANK -e ^ACCEL_WORLD | sort"
    assert on_all(nodes, script, ACCEL_RANK="9") == [
        f"ACCEL_RANK={rank}\nACCEL_WORLD_SIZE=2\n" for rank in range(2)
    ]


def test_collectives_are_exact_with_loss_and_reordering(nodes):
    for fault in "link-loss", "link-reorder":
        inject(nodes, f"{fault},rate=0.05")
    on_all(nodes, f"{BUILD}/tests/mesh-collectives")
    for name in nodes:
        faults = json.loads(output(run("inject", "--vm", name, "--list", "--json")))
        fired = {fault["name"]: fault["fired"] for fault in faults}
        assert min(fired["link-loss"], fired["link-reorder"]) > 100
    inject(nodes, "--clear")


def test_a_killed_rank_fails_the_others(nodes):
    endless = f"{BENCH} collective --size=64K --rounds=1000000"
    first = start(nodes[0], endless, ACCEL_COMM_TIMEOUT_MS="999999")
    second = start(nodes[1], f"echo $$; exec {endless}")
    victim = int(second.stdout.readline())
    assert first.stdout.readline().startswith("# all-reduce, 4 ranks")
    on_all(nodes[1:], f"kill -9 {victim}")
    assert "has left (a rank's process" in first.communicate(timeout=TIMEOUT)[0]
    assert (first.returncode, second.wait(TIMEOUT)) == (1, 128 + signal.SIGKILL)
    second.stdout.close()
    assert_all_reduce_works(nodes)


def test_a_dead_link_fails_every_rank_in_time(nodes):
    # Port 6 of chip 0 leads to chip 3.
    output(run("inject", "--vm", nodes[0], "link-down,value=6"))
    for text in on_all(nodes, f"{BENCH} collective", status=1, ACCEL_COMM_TIMEOUT_MS="1500"):
        assert "no answer" in text
    inject(nodes, "--clear")
    assert_all_reduce_works(nodes)


def test_nodes_that_disagree_both_say_how(nodes):
    for text in on_all(nodes, f"{BENCH} collective --size=$((ACCEL_RANK + 1))K", status=1):
        assert "the ranks disagree" in text and "256 f32" in text and "512 f32" in text


def test_devices_that_come_back_in_another_order_keep_their_ranks(nodes, tmp_path):
    for verb, device in ("unplug", 0), ("unplug", 1), ("plug", 1), ("plug", 0):
        output(run(verb, "--vm", nodes[0], "--device", device))
    assert_all_reduce_works(nodes)
    write_model(tmp_path, LLAMA)
    on_all(nodes[:1], f"{ACCEL_LLM} generate --model={tmp_path} --prompt=x --mesh=2 --json")


def test_the_status_is_that_of_the_node_that_failed_and_input_goes_to_the_first():
    script = "echo $ACCEL_RANK $(cat); exit $((ACCEL_RANK * 7))"
    done = run("--nodes=2", "--mem=512M", "sh", "-c", script, input=b"given")
    assert (done.returncode, sorted(done.stdout.splitlines())) == (7, [b"0 given", b"1"])


def test_an_address_in_use_is_named():
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as taken:
        taken.bind((f"127.0.{random.randrange(256)}.7", 0))
        address = "{}:{}".format(*taken.getsockname())
        done = run(
            "--nodes=2",
            "--node=1",
            "--address",
            address.replace(".7:", ".8:"),
            "--address",
            address,
            "true",
        )
    assert done.returncode == FAILED and address in done.stderr.decode()


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--nodes=0 true", "from 1 to 64"),
        ("--nodes=2", "needs a command"),
        ("--nodes=2 --node=2 true", "no node 2"),
        ("--nodes=2 --node=1 true", "once for each of the 2 nodes"),
        ("--nodes=2 --address=127.0.0.1 true", "once for each of the 2 nodes"),
        ("--nodes=2 --address=example true", "IPv4"),
        ("--nodes=2 --devices=0 true", "--devices is 0"),
    ],
)
def test_misuse_is_explained(options, cause):
    done = run(*options.split())
    assert done.returncode == MISUSE and cause in done.stderr.decode()
