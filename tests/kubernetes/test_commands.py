# SPDX-License-Identifier: MIT
"""What the commands do with no cluster."""

import os
import subprocess

import pytest
from support import BIN

API = "--api-listen=0", "--service=a/b", "--client-ca=/dev/null"


def run(command, *arguments):
    environment = {"PATH": os.environ["PATH"], "ACCEL_BACKEND": "sim"}
    argv = [BIN / command, *arguments]
    return subprocess.run(argv, capture_output=True, text=True, env=environment, timeout=120)


def test_down_removes_only_what_a_cluster_made(tmp_path):
    for name in "cluster.lock", "keys/ca.key", "node-1/network", "notes/mine":
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    for _ in range(2):
        assert run("accel-cluster", "--state", tmp_path, "down").returncode == 0
        assert sorted(path.name for path in tmp_path.rglob("*")) == ["mine", "notes"]


def test_a_folder_of_the_users_that_has_one_of_our_names_is_refused(tmp_path):
    (tmp_path / "keys").mkdir()
    result = run("accel-cluster", "--state", tmp_path, "down")
    assert result.returncode == 1 and "keys is not a cluster's" in result.stderr
    assert (tmp_path / "keys").exists()


@pytest.mark.parametrize(
    ("command", "status", "cause"),
    [
        (["accel-cluster"], 2, "choose up, down or run"),
        (["accel-cluster", "--state=/nonexistent", "run", "true"], 1, "no cluster runs"),
        (["accel-device-plugin", "--node=a/../b"], 2, "not the name of a node"),
        (["accel-device-plugin", "--folder=/nonexistent"], 1, "cannot enter"),
        (["accel-device-plugin", "--folder=/", "--node=a"], 1, "no Kubernetes pod"),
        (["accel-device-plugin", "--folder=/"], 1, "a simulated device"),
        (["accel-smi", "metrics", *API], 2, "go together"),
        (["accel-smi", "metrics", "--listen=0", *API, "--service=a"], 2, "NAMESPACE/NAME"),
        (["accel-smi", "metrics", "--listen=0", *API], 1, "no Kubernetes pod"),
    ],
)
def test_a_mistake_is_named(command, status, cause):
    result = run(*command)
    assert result.returncode == status and cause in result.stderr
