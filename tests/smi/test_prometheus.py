# SPDX-License-Identifier: MIT
"""The exporter, checked by promtool and scraped by Prometheus."""

import json
import re
import subprocess
import urllib.parse

import pytest
from smi_support import FORMULA, HOSTILE, Lab, get, unpacked
from support import wait_until
from vm_support import output


@pytest.fixture(scope="module")
def programs():
    return unpacked("prometheus") + "/usr/bin"


@pytest.fixture(scope="module")
def lab():
    with Lab(3) as lab:
        yield lab


@pytest.fixture
def ask(programs, lab, tmp_path):
    """Starts Prometheus, and gives a function that puts a query to it."""
    job = {
        "job_name": "qnpu",
        "scrape_interval": "2s",
        "static_configs": [{"targets": [f"127.0.0.1:{lab.port}"]}],
    }
    (tmp_path / "prometheus.yml").write_text(json.dumps({"scrape_configs": [job]}))
    log = tmp_path / "log"
    command = [
        f"{programs}/prometheus",
        "--config.file=prometheus.yml",
        "--storage.tsdb.path=data",
        "--web.listen-address=127.0.0.1:0",
    ]
    with log.open("w") as file, subprocess.Popen(command, cwd=tmp_path, stderr=file) as server:
        try:
            wait_until(lambda: "ready to receive" in log.read_text())
            address = re.search(r'"Listening on" address=(\S+)', log.read_text())[1]

            def query(text):
                url = f"http://{address}/api/v1/query?{urllib.parse.urlencode({'query': text})}"
                return [series["metric"] for series in json.loads(get(url))["data"]["result"]]

            yield query
        finally:
            server.kill()


def promtool(programs, text):
    command = [f"{programs}/promtool", "check", "metrics"]
    return subprocess.run(command, input=text.encode(), capture_output=True, check=False)


def test_promtool_accepts_devices_in_every_state(programs, lab):
    with lab.load(0, "mme", FORMULA), lab.load(1, "idle", HOSTILE):
        lab.inject(2, "all-ones")
        wait_until(lambda: lab.scrape().health("accel2") == "wedged")
        pages = [output(lab.smi("metrics")), lab.page()]
    lab.inject(2, "--clear")
    output(lab.smi("reset", "-d", "2"))
    for page in pages:
        assert page.count("\naccel_device_info{") == 3
        assert page.count("\naccel_process_hbm_bytes{") == 2
        assert output(promtool(programs, page)) == ""
        assert promtool(programs, page.replace('\\"', '"')).returncode != 0


def test_prometheus_follows_work_a_hang_and_a_removal(lab, ask):
    def devices(query):
        return sorted(labels["device"] for labels in ask(query))

    wait_until(lambda: devices("accel_device_info") == ["accel0", "accel1", "accel2"])
    with lab.load(1, "mme", FORMULA):
        wait_until(lambda: devices("accel_utilization_ratio > 0.5") == ["accel1"])
        wait_until(lambda: devices("rate(accel_busy_seconds_total[10s]) > 0.3") == ["accel1"])
        names = [FORMULA.decode()]
        wait_until(lambda: [each["process"] for each in ask("accel_process_hbm_bytes")] == names)

    lab.inject(2, "chip-hang")
    with lab.load(2, "dma1"):
        wait_until(lambda: devices("accel_utilization_ratio > 0.5") == ["accel2"])
        faults = json.loads(output(lab.do("inject", "--device", 2, "--list", "--json")))
        assert [fault["name"] for fault in faults if fault["active"]] == ["chip-hang"]
        output(lab.do("unplug", "--device", 2))
        wait_until(lambda: devices("accel_device_info") == ["accel0", "accel1"])
    wait_until(lambda: ask("up == 1"))
