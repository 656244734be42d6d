# SPDX-License-Identifier: MIT
"""CPython's tests of the file system pass in the guest if they pass on the host."""

import json
import os
import shutil
import subprocess

import pytest
from support import ROOT
from vm_support import ACCEL_VM, BARE

RUNNER = """
import json, sys, test, unittest
test.__path__.append(sys.argv[2])
class Result(unittest.TestResult):
    def addSuccess(self, test):
        passed.append(test.id())
passed, result = [], Result()
unittest.defaultTestLoader.loadTestsFromName("test." + sys.argv[1]).run(result)
problems = {test.id(): text for test, text in result.errors + result.failures + result.skipped}
json.dump([passed, problems], open("../results", "w"))
"""


def outcome(folder, suite, *launcher):
    suites = subprocess.check_output(ROOT / "scripts/setup/cpython-tests", text=True)
    work = folder / "work"
    work.mkdir()
    subprocess.run(
        [*launcher, "/usr/bin/python3", "-Bc", RUNNER, suite, suites.strip()],
        cwd=work,
        env={"PATH": os.environ["PATH"], "TMPDIR": work, "LANG": "C.UTF-8"},
        stdin=subprocess.DEVNULL,
        check=True,
    )
    shutil.rmtree(work)
    return json.loads((folder / "results").read_text())


@pytest.mark.parametrize("suite", ["test_os", "test_tempfile", "test_mmap"])
def test_what_passes_on_the_host_passes_in_the_guest(suite, tmp_path):
    on_host, _ = outcome(tmp_path, suite)
    in_guest, problems = outcome(tmp_path, suite, ACCEL_VM, *BARE, "--share", tmp_path)
    print(f"{suite}: {len(on_host)} pass on the host, and {len(in_guest)} in the guest")
    assert len(on_host) > 30
    assert {name: problems.get(name) for name in set(on_host) - set(in_guest)} == {}
