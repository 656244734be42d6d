# SPDX-License-Identifier: MIT
"""Run upstream's test-backend-ops, which compares the device with the CPU."""

import csv
import re
import subprocess

from llama_command import environment, run
from support import BIN

QUIET = {"ACCEL_CACHE_SIZE": 0}


def cases():
    """Each as (op, parameters, whether it is supported)."""
    command = [BIN / "test-backend-ops", "support", "--output", "csv"]
    done = subprocess.run(command, env=environment(), capture_output=True, text=True, check=True)
    rows = csv.DictReader(done.stdout.splitlines())
    return [(row["op_name"], row["op_params"], row["supported"] == "1") for row in rows]


def passed(*options, vm=False, **env):
    """How many cases ran. None may fail."""
    command = ["accel-vm", "--", BIN / "test-backend-ops"] if vm else ["test-backend-ops"]
    log = run(*command, "-b", "QNPU0", *options, **QUIET, **env)
    # The backend's log lines can land in the middle of buffered output, so remove them.
    whole = re.sub(r"QNPU0: (recipe|this graph|\d+ graphs).*\n", "", log)
    good, total = map(int, re.search(r"(\d+)/(\d+) tests passed", whole).groups())
    assert good == total and "mme_ops" in log
    return good
