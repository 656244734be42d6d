# SPDX-License-Identifier: MIT
"""Run accel-llm, and check what every outcome has in common."""

import json
import os
import subprocess
import tempfile
from pathlib import Path

import numpy as np
from support import BIN, environment_with

ACCEL_LLM = BIN / "accel-llm"
GPT2 = "openai-community/gpt2"
PROSE = Path(__file__).with_name("prose.txt")
TIMEOUT = 300


def environment(**changes):
    """The sim backend, no downloads and no cache, unless changed. None removes a variable."""
    usual = {"ACCEL_BACKEND": "sim", "HF_HUB_OFFLINE": "1", "ACCEL_CACHE_SIZE": "0"}
    return environment_with(usual | changes)


def run(*args, stdin=b"", **env):
    words = [arg if isinstance(arg, bytes) else str(arg) for arg in args]
    return subprocess.run(
        [ACCEL_LLM, *words],
        input=stdin,
        capture_output=True,
        env=environment(**env),
        timeout=TIMEOUT,
        check=False,
    )


def output(*args, **env):
    """The standard output of a run that must succeed and say nothing else."""
    result = run(*args, **env)
    assert (result.returncode, result.stderr.decode()) == (0, "")
    return result.stdout.decode()


def failure(*args, status=1, **env):
    """The one line that a failing run must print."""
    result = run(*args, **env)
    message = result.stderr.decode()
    assert (result.returncode, result.stdout) == (status, b""), message
    assert message.startswith("accel-llm: ") and message.count("\n") == 1, message
    return message


def id_list(ids):
    return ",".join(map(str, ids))


def prompt_options(prompt):
    return ["--prompt", prompt] if isinstance(prompt, str) else ["--prompt-ids", id_list(prompt)]


def tokenize(model, prompt):
    """`prompt` is text or a list of ids."""
    return json.loads(output("tokenize", "--model", model, *prompt_options(prompt), "--json"))


def generate(model, prompt, *options, **env):
    args = ["generate", "--model", model, *prompt_options(prompt), "--json", *options]
    return json.loads(output(*args, **env))


def generate_all(model, prompts, *options, **env):
    with tempfile.NamedTemporaryFile("w", suffix=".jsonl") as file:
        file.writelines(json.dumps(prompt) + "\n" for prompt in prompts)
        file.flush()
        args = ["generate", "--model", model, "--prompts", file.name, "--json", *options]
        return json.loads(output(*args, **env))


def perplexity(model, text, *options, **env):
    """`text` is a string, or the bytes of a file."""
    data = text.encode() if isinstance(text, str) else text
    args = ["perplexity", "--model", model, "--file", "-", "--json", *options]
    return json.loads(output(*args, stdin=data, **env))


def generate_with_logits(model, prompt, *options, **env):
    with tempfile.NamedTemporaryFile() as file:
        result = generate(model, prompt, "--logits", file.name, *options, **env)
        return result, np.fromfile(file.name, "<f4").reshape(len(result["ids"]), -1)


def fetch_real(name):
    """The folder of a model from the user's own hub and cache."""
    offline = os.environ.get("HF_HUB_OFFLINE")
    result = run("fetch", "--if-missing", name, HF_HUB_OFFLINE=offline)
    assert result.returncode == 0, result.stderr.decode()
    return Path(result.stdout.decode().strip())
