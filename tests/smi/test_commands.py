# SPDX-License-Identifier: MIT
"""accel-smi's options, formats and server, on the sim backend."""

import contextlib
import csv
import http.client
import io
import json
import os
import re
import signal
import socket
import subprocess
import urllib.error
from pathlib import Path

import pytest
from smi_support import SMI, Metrics, get
from support import ROOT
from vm_support import TIMEOUT, output

COMMANDS = ["show", "watch", "query", "topo", "health", "reset", "metrics", "cdi", "coredump"]
ENGINES = ["mme", "tpc", "dma0", "dma1", "nic"]


def environment(sim):
    return {**os.environ, "ACCEL_BACKEND": "sim", "ACCEL_SIM": sim}


def smi(*args, sim="devices=2"):
    return subprocess.run(
        [SMI, *args], env=environment(sim), capture_output=True, timeout=TIMEOUT, check=False
    )


@contextlib.contextmanager
def exporter(address):
    command = [SMI, "metrics", "--listen", address]
    with subprocess.Popen(command, env=environment("devices=2"), stderr=subprocess.PIPE) as process:
        try:
            host, port = re.search(rb"http://(.*):(\d+)/", process.stderr.readline()).groups()
            yield process, host.decode(), int(port)
        finally:
            process.kill()


@pytest.mark.parametrize("command", COMMANDS)
def test_each_command_has_help_and_a_version(command):
    assert f"\n  {command} " in output(smi("--help"))
    assert "Example:" in output(smi(command, "--help"))
    assert output(smi(command, "--version")).startswith("accel-smi ")


@pytest.mark.parametrize(
    ("args", "cause"),
    [
        ("--force", "no option '--force'"),
        ("topo -x", "no option '-x'"),
        ("show 0", "unexpected argument '0'"),
        ("--device", "needs a value"),
        ("--device 0,,1", "empty value"),
        ("-d 0 -d 1", "given twice"),
        ("watch --interval nan", "'nan'"),
        ("watch --count -1", "'-1'"),
        ("health --timeout 0", "'0'"),
        ("query --fields name,hb", "no field 'hb'"),
        ("query --processes --fields power", "no field 'power'"),
        ("query --csv --json", "does not go with"),
        ("reset", "needs --device"),
        ("metrics --listen 65536", "not an address"),
        ("metrics --listen 127.0.0.1", "not an address"),
        ("metrics --listen ::1:0", "not an address"),
    ],
)
def test_misuse_names_its_cause(args, cause):
    result = smi(*args.split())
    assert (result.returncode, result.stdout) == (2, b"")
    assert cause in result.stderr.decode()


@pytest.mark.parametrize(
    ("args", "cause"),
    [("-d 0,2", "no device '2'"), ("reset -d 0", "no PCI reset"), ("cdi", "no node")],
)
def test_what_cannot_be_done_fails_with_its_cause(args, cause):
    result = smi(*args.split())
    assert (result.returncode, result.stdout) == (1, b"")
    assert cause in result.stderr.decode()


def test_csv_and_json_have_the_fields_that_were_asked_for():
    args = ["query", "--fields", "name, hbm.total_bytes,path,temperature", "-d", "sim2,0"]
    sim = "devices=3,hbm-size=1G"
    header = "name,hbm.total_bytes,path,temperature.celsius,temperature.throttle_celsius\n"
    rows = "sim0,1073741824,,35.0,95.0\nsim2,1073741824,,35.0,95.0\n"
    assert output(smi(*args, sim=sim)) == header + rows
    assert output(smi(*args, "--no-header", sim=sim)) == rows
    assert json.loads(output(smi(*args, "--json", sim=sim)))[1] == dict(
        zip(header.strip().split(","), ["sim2", 2**30, None, 35, 95], strict=True)
    )


def test_the_default_query_has_every_field_that_is_listed():
    table = list(csv.reader(io.StringIO(output(smi("query")))))
    assert table[0] == output(smi("query", "--list")).split()
    assert [len(row) for row in table] == [len(table[0])] * 3


def test_watch_prints_as_many_frames_as_asked():
    args = ["watch", "--interval", "0.01", "--count", "3", "-d", "1"]
    frames = [json.loads(line) for line in output(smi(*args, "--json")).splitlines()]
    assert [[device["name"] for device in frame["devices"]] for frame in frames] == [["sim1"]] * 3
    tables = output(smi(*args))
    assert tables.count(" 1 sim1 ") == 3
    assert "\x1b" not in tables


def test_topo_of_a_torus():
    sim = "devices=6,profile=tpu-v5e"
    rows = json.loads(output(smi("topo", "--json", sim=sim)))
    for chip, row in enumerate(rows):
        assert row["topology"] == "torus-3x2"
        for path in row["paths"]:
            other = int(path["to"].removeprefix("sim"))
            hops = abs(chip % 3 - other % 3) + abs(chip // 3 - other // 3)
            assert (path["hops"], path["ports_up"]) == (hops, int(hops == 1))
    first = output(smi("topo", sim=sim)).splitlines()[1]
    assert " ".join(first.split()) == "sim0 0 self 1/1 2 hops 1/1 2 hops 3 hops torus-3x2"


def test_topo_across_a_switch_and_outside_the_fabric():
    rows = json.loads(output(smi("topo", "--json", sim="devices=4,chips=9,chip-id=6")))
    assert [(path["hops"], path["ports"]) for path in rows[0]["paths"]] == [
        (1, 3),
        (2, 0),
        (None, 0),
    ]


def failures(result):
    return {
        (device["name"], test["engine"]): test["error"]
        for device in json.loads(result.stdout)
        for test in device["tests"]
        if not test["ok"]
    }


@pytest.mark.parametrize("profile", ["gaudi2", "gaudi3", "tpu-v4", "tpu-v5e"])
def test_a_healthy_device_passes_each_test(profile):
    lines = output(smi("health", sim=f"profile={profile}")).splitlines()
    assert [line.split() for line in lines] == [["sim0", engine, "ok"] for engine in ENGINES]


def test_each_test_sees_a_result_that_was_not_computed():
    result = smi("health", "--json", sim="timing-only=on")
    assert result.returncode == 1
    assert list(failures(result)) == [("sim0", engine) for engine in ENGINES]
    assert all("timing-only" in error for error in failures(result).values())


@pytest.mark.parametrize(
    ("fault", "cause"), [("bit-flip", "wrong result"), ("mmu-fault", "unmapped address")]
)
def test_health_names_the_device_that_fails(fault, cause):
    result = smi("health", "--json", sim=f"devices=2,inject={fault},rate=1,device=1")
    assert result.returncode == 1
    assert {name for name, _ in failures(result)} == {"sim1"}
    assert cause in failures(result)["sim1", "mme"]


def test_health_gives_up_on_a_hang():
    result = smi("health", "--timeout", "0.05", sim="job-budget-ms=3600000,inject=hang,rate=1")
    assert result.returncode == 1
    assert result.stdout.count(b"FAILED") == len(ENGINES)


def test_heat_shows_as_throttling():
    sim = "devices=2,inject=overheat,value=101,device=1"
    metrics = Metrics(output(smi("metrics", sim=sim)))
    assert [value for _, value in metrics.find("throttled")] == [0, 1]
    assert metrics("temperature_celsius", device="sim1") == 101
    assert re.search(r"sim1 .* throttled .* 101C", output(smi(sim=sim)))


def test_the_manual_names_each_metric():
    manual = (ROOT / "docs/monitoring.md").read_text()
    names = re.findall(r"# TYPE accel_(\w+)", output(smi("metrics")))
    assert names
    assert [name for name in names if f"`{name}`" not in manual] == []


@pytest.mark.parametrize("address", ["0", ":0", "localhost:0"])
def test_the_server_listens_on_loopback_unless_told(address):
    with exporter(address) as (_, host, port):
        assert host == "127.0.0.1"
        sockets = [line.split() for line in Path("/proc/net/tcp").read_text().splitlines()]
        assert [f"0100007F:{port:04X}", "0A"] in [[row[1], row[3]] for row in sockets]


def test_the_server_answers_and_refuses():
    with exporter("127.0.0.2:0") as (_, host, port):
        url = f"http://127.0.0.2:{port}"
        assert Metrics(get(f"{url}/metrics?x=1"))("devices") == 2
        assert get(f"{url}/healthz") == "ok\n"
        with pytest.raises(urllib.error.HTTPError, match="404"):
            get(f"{url}/other")
        with pytest.raises(urllib.error.HTTPError, match="405"):
            get(f"{url}/metrics", method="DELETE")
        taken = smi("metrics", "--listen", f"{host}:{port}")
        assert taken.returncode == 1
        assert b"in use" in taken.stderr


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_clients_that_stall_hold_up_neither_a_scrape_nor_the_end(number):
    with exporter("0") as (process, host, port), socket.create_connection((host, port)) as stalled:
        stalled.sendall(b"GET /metr")
        kept = http.client.HTTPConnection(host, port, timeout=TIMEOUT)
        for _ in range(2):
            kept.request("GET", "/metrics")
            response = kept.getresponse()
            assert b"accel_devices 2" in response.read()
            assert not response.will_close
        process.send_signal(number)
        assert process.communicate(timeout=TIMEOUT)[1] == b""
        assert process.returncode == 0


@pytest.mark.parametrize("sent", [b"", b"GET /metr", b"GET /healthz HTTP/1.1\r\nHost: a\r\n\r\n"])
def test_any_number_of_slow_clients_leave_room_for_a_scrape(sent):
    with exporter("0") as (_, host, port), contextlib.ExitStack() as stack:
        clients = []
        for _ in range(7):
            for _ in range(100):
                clients.append(stack.enter_context(socket.create_connection((host, port), TIMEOUT)))
                clients[-1].sendall(sent)
            assert Metrics(get(f"http://{host}:{port}/metrics"))("devices") == 2
        with clients[0].makefile("rb") as oldest:
            assert oldest.read().endswith(b"ok\n") == sent.endswith(b"\n")
