# SPDX-License-Identifier: MIT
"""Run llama.cpp's programs, on the device or on the CPU."""

import json
import os
import re
import signal
import subprocess
import tempfile
import time
import urllib.error
import urllib.request
from pathlib import Path

from support import BIN, BUILD, DIRECT, ROOT, environment_with, free_port

UPSTREAM = BUILD / "lib/qnpu/llama/upstream"
PROSE = ROOT / "tests/llm/prose.txt"
CPU = {"ACCEL_BACKEND": None}
VM = {"ACCEL_BACKEND": "drm"}
WHOLE_LOG = {"LD_PRELOAD": BUILD / "tests/ggml-drain.so"}


def environment(**changes):
    """The sim backend, unless changed. None removes a variable."""
    usual = {"ACCEL_BACKEND": "sim", "ACCEL_SIM": "threads=1", "no_proxy": "127.0.0.1"}
    return environment_with(usual | changes)


def run(program, *args, status=0, **env):
    """Returns stdout and stderr together."""
    with tempfile.TemporaryFile("w+", errors="replace") as file:
        streams = {"stdin": subprocess.DEVNULL, "stdout": file, "stderr": file}
        found = subprocess.call([BIN / program, *map(str, args)], env=environment(**env), **streams)
        file.seek(0)
        log = file.read()
    assert found == status, log[-4000:]
    return log


def real_model(kind="F16"):
    command = [ROOT / "scripts/setup/gguf", BIN, "", kind]
    return subprocess.check_output(command, text=True).strip()


def perplexity(model, *options, **env):
    """Returns the perplexity and the log."""
    options = ["-m", model, "-f", PROSE, "-t", 1, "-v", *options]
    log = run("llama-perplexity", *options, **WHOLE_LOG, **env)
    return float(re.search(r"Final estimate: PPL = ([\d.]+)", log)[1]), log


def counts(log, device=0):
    """The statistics that the backend prints at exit."""
    pattern = rf"QNPU{device}: (\d+) graphs, (\d+) recipes; .* (\d+) jobs and (\d+) mme_ops"
    found = re.findall(pattern, log)[-1]
    return dict(zip(("graphs", "recipes", "jobs", "mme_ops"), map(int, found), strict=True))


class Server:
    """Runs `command`, which is to serve on `port`, while it is entered."""

    def __init__(self, command, port, **env):
        self.command, self.env = [str(word) for word in command], environment(**env)
        self.url = f"http://127.0.0.1:{port}"

    @classmethod
    def of(cls, model, *options, **env):
        port = free_port()
        where = ["--host", "127.0.0.1", "--port", port]
        command = [BIN / "llama-server", "-m", model, "-t", 1, *where, *options]
        return cls(command, port, **WHOLE_LOG, **env)

    def __enter__(self):
        self.output = tempfile.NamedTemporaryFile()  # noqa: SIM115
        self.process = subprocess.Popen(
            self.command,
            stdin=subprocess.DEVNULL,
            stdout=self.output,
            stderr=self.output,
            env=self.env,
            start_new_session=True,
        )
        try:
            self.wait_until(self.is_healthy)
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        if self.process.poll() is None:
            os.killpg(self.process.pid, signal.SIGTERM)
        self.process.wait()

    def wait_until(self, condition):
        deadline = time.monotonic() + 600
        while not condition():
            assert self.process.poll() is None and time.monotonic() < deadline, self.log[-4000:]
            time.sleep(0.05)

    @property
    def log(self):
        return Path(self.output.name).read_text(errors="replace")

    def is_healthy(self):
        try:
            with DIRECT.open(f"{self.url}/health", timeout=30):
                return True
        except OSError:
            return False

    def post(self, path, **body):
        """The answer, or its error."""
        request = urllib.request.Request(self.url + path, json.dumps(body).encode())
        try:
            with DIRECT.open(request, timeout=600) as reply:
                return json.load(reply)
        except urllib.error.HTTPError as error:
            return json.load(error)

    def complete(self, prompt, count=16, **more):
        """Greedy tokens, or the error."""
        fixed = {"temperature": 0, "cache_prompt": False, "return_tokens": True, "ignore_eos": True}
        answer = self.post("/completion", prompt=prompt, n_predict=count, **fixed, **more)
        return answer.get("error") or answer["tokens"]
