# SPDX-License-Identifier: MIT
"""pip installs the package into a user's own environment."""

import os
import shutil
import subprocess
import sys

import pytest
from support import BUILD, ROOT

PIP = ["-m", "pip", "--quiet", "--disable-pip-version-check"]
OFFLINE = ["--no-index", "--no-build-isolation"]
SCRIPT = """
import sys, torch
assert torch.compile(lambda x: x * 2, backend="qnpu")(torch.ones(2)).tolist() == [2, 2]
assert sys.modules["qnpu_torch"].__file__.startswith(sys.prefix)
"""


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_it_installs_and_runs(tmp_path, source):
    env = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    # Without build isolation, meson-python looks for Meson on the path.
    env["PATH"] = os.pathsep.join([os.path.dirname(sys.executable), env["PATH"]])
    python = tmp_path / "venv/bin/python"

    def run(*command):
        subprocess.run(command, env=env, cwd=tmp_path, check=True)

    copy = shutil.copytree(ROOT / "integrations/torch", tmp_path / "qnpu/integrations/torch")
    shutil.copytree(ROOT / "include", tmp_path / "qnpu/include")
    run(sys.executable, "-m", "venv", "--without-pip", "--system-site-packages", "venv")
    if source == "wheel":
        run(python, *PIP, "wheel", *OFFLINE, "--no-deps", copy)
        (package,) = tmp_path.glob("*.whl")
    else:
        git = ["git", "-C", "qnpu", "-c", "user.name=test", "-c", "user.email=test@localhost"]
        for words in ["init", "-q"], ["add", "."], ["commit", "-qm", "Add the package"]:
            run(*git, *words)
        package = f"git+file://{tmp_path}/qnpu#subdirectory=integrations/torch"
    run(python, *PIP, "install", *OFFLINE, package)
    del env["ACCEL_LIBRARY"]
    env["LD_LIBRARY_PATH"] = str(BUILD / "lib")
    run(python, "-c", SCRIPT)
