# SPDX-License-Identifier: MIT
"""The set-up scripts: steps happen once, and a broken one never looks complete."""

import hashlib
import http.server
import os
import shutil
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from support import ROOT

SETUP = ROOT / "scripts/setup"
CONTENT = bytes(range(256)) * 4096
HASH = f"SHA256:{hashlib.sha256(CONTENT).hexdigest()}"


@pytest.fixture
def shell(tmp_path):
    def run(script, **env):
        return subprocess.run(
            ["bash", "-c", f'. "{SETUP}/lib.sh"; {script}', "test"],
            env={"PATH": os.environ["PATH"], "QNPU_CACHE": tmp_path, **env},
            capture_output=True,
            text=True,
        )

    return run


@pytest.fixture
def mirror():
    """Serves .content, and breaks off halfway while .flaky."""

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            start = int(self.headers.get("Range", "bytes=0-")[6:-1])
            server.starts.append(start)
            size = len(server.content)
            self.send_response(206 if start else 200)
            self.send_header("Content-Length", size - start)
            self.send_header("Last-Modified", self.date_time_string(10**9))
            if start:
                self.send_header("Content-Range", f"bytes {start}-{size - 1}/{size}")
            self.end_headers()
            self.wfile.write(server.content[start : size // 2 if server.flaky else size])

        def log_message(self, *_):
            pass

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.content, server.flaky, server.starts = CONTENT, False, []
        url = f"http://127.0.0.1:{server.server_port}/file"
        server.fetch = f'download_file {url} "$CACHE/file" {len(CONTENT)} {HASH}'
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


@pytest.fixture
def fetch(shell, mirror, tmp_path):
    config = tmp_path / "apt.conf"
    config.write_text('Acquire::http::Proxy::127.0.0.1 "DIRECT"; Acquire::Retries::Delay "false";')
    return lambda: shell(mirror.fetch, APT_CONFIG=config)


def test_a_step_happens_once_however_many_ask(shell, tmp_path):
    script = 'step() { echo ran >>../count; sleep 0.2; touch made; }; once "$CACHE/x" step'
    with ThreadPoolExecutor(4) as pool:
        results = pool.map(shell, [f'{script}; test -f "$CACHE/x/made"'] * 4)
    assert [result.returncode for result in results] == [0] * 4
    assert (tmp_path / "count").read_text() == "ran\n"


def test_a_step_that_fails_is_started_afresh(shell, tmp_path):
    assert shell('step() { touch half; false; touch rest; }; once "$CACHE/x" step').returncode == 1
    assert not (tmp_path / "x").exists()
    assert shell('once "$CACHE/x" touch whole').returncode == 0
    assert [path.name for path in (tmp_path / "x").iterdir()] == ["whole"]


def test_a_long_command_that_fails_shows_its_log(shell):
    result = shell('logged "$CACHE/log" sh -c "echo the cause; exit 1"; echo went on')
    assert (result.returncode, result.stdout) == (1, "")
    assert "the cause" in result.stderr


def test_a_download_is_resumed_and_not_repeated(fetch, mirror, tmp_path):
    mirror.flaky = True
    assert fetch().returncode == 1
    assert not (tmp_path / "file").exists()
    mirror.flaky, mirror.starts = False, []
    assert [fetch().returncode, fetch().returncode] == [0, 0]
    assert (tmp_path / "file").read_bytes() == CONTENT
    assert mirror.starts == [len(CONTENT) // 2]


def test_a_download_with_the_wrong_hash_is_refused(fetch, mirror, tmp_path):
    mirror.content = CONTENT[::-1]
    assert fetch().returncode == 1
    assert not (tmp_path / "file").exists()
    mirror.content = CONTENT
    assert fetch().returncode == 0
    assert (tmp_path / "file").read_bytes() == CONTENT


@pytest.fixture
def other_linux(tmp_path):
    """Runs a script with only the basic commands on its PATH."""
    folder = tmp_path / "bin"
    folder.mkdir()
    for name in ("bash", "basename", "dirname", "grep", "realpath", "sed", "sort", "uname"):
        (folder / name).symlink_to(shutil.which(name))
    env = {"PATH": folder, "QNPU_CACHE": tmp_path}
    return lambda name, *args: subprocess.run(
        [SETUP / name, *args], env=env, capture_output=True, text=True
    )


def test_without_apt_the_installer_points_to_the_doctor(other_linux):
    result = other_linux("install-packages", "build")
    assert result.returncode == 1
    assert "make doctor" in result.stderr


def test_the_doctor_names_what_is_missing(other_linux):
    result = other_linux("doctor")
    assert result.returncode == 1
    assert "(command ninja)" in result.stdout
    assert "the command apt-get" in result.stdout
    assert "python3-pytest" not in result.stdout
