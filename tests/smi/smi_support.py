# SPDX-License-Identifier: MIT
"""What the tests of accel-smi share."""

import contextlib
import json
import math
import os
import re
import shlex
import subprocess
import urllib.request

from support import BUILD, DIRECT, ROOT, free_port
from vm_support import TIMEOUT, Vm, output

SMI = str(BUILD / "bin/accel-smi")
LOAD = str(BUILD / "tests/smi-load")

# A process's name has 15 bytes at most.
FORMULA = b'=a("b",c)\\'
HOSTILE = b"\x1b[2J\n\xff\xc2\x9bx\xe2\x82"

SAMPLE = re.compile(r"(\w+)(?:\{(.*)\})? (\S+)")
LABEL = re.compile(r'(\w+)="((?:[^"\\]|\\["\\n])*)",?')


def unpacked(program):
    return subprocess.check_output([ROOT / "scripts/setup/operations", program], text=True).strip()


def get(url, **options):
    with DIRECT.open(urllib.request.Request(url, **options), timeout=TIMEOUT) as response:
        return response.read().decode()


class Metrics:
    """Prometheus' text format, parsed."""

    def __init__(self, text):
        self.samples = []
        for line in text.splitlines():
            if not line.startswith("#"):
                name, labels, value = SAMPLE.fullmatch(line).groups(default="")
                assert not LABEL.sub("", labels)
                pairs = {k: json.loads(f'"{v}"') for k, v in LABEL.findall(labels)}
                self.samples.append((name, pairs, float(value)))

    def find(self, name, **labels):
        return [
            (pairs, value)
            for found, pairs, value in self.samples
            if found == f"accel_{name}" and labels.items() <= pairs.items()
        ]

    def __call__(self, name, **labels):
        """The metric's only value, or NaN, which fails every comparison."""
        found = self.find(name, **labels)
        assert len(found) <= 1
        return found[0][1] if found else math.nan

    def health(self, device):
        states = [pairs["state"] for pairs, on in self.find("health", device=device) if on]
        return states[0] if states else None


class Lab(Vm):
    """A VM in which an exporter runs."""

    def __init__(self, devices):
        self.port = free_port()
        super().__init__("--devices", devices, "--forward", f"{self.port}:9400", "--fail-on-report")
        self.exporter = subprocess.Popen(
            self.argv(f"exec {shlex.quote(SMI)} metrics --listen 9400"),
            stdin=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
        )
        assert b"listening on" in self.exporter.stderr.readline()

    def __exit__(self, *_):
        self.exporter.terminate()
        _, complaints = self.exporter.communicate(timeout=TIMEOUT)
        stopped = self.do("stop")
        self.owner.communicate(timeout=TIMEOUT)
        assert (self.exporter.returncode, complaints) == (0, b"")
        output(stopped)

    def page(self):
        return get(f"http://127.0.0.1:{self.port}/metrics")

    def scrape(self):
        return Metrics(self.page())

    def smi(self, *args):
        return self.run(SMI, *args)

    def json(self, *args):
        return json.loads(output(self.smi(*args, "--json")))

    def inject(self, device, *args):
        output(self.do("inject", "--device", device, *args))

    @contextlib.contextmanager
    def load(self, device, work, name=b"load"):
        """Gives the pid of a process that uses the device."""
        command = shlex.join([LOAD, str(device), work, os.fsdecode(name)])
        with self.start(f"exec {command}") as process:
            yield int(process.stdout.readline())
            process.communicate(timeout=TIMEOUT)
