# SPDX-License-Identifier: MIT
"""What the tests of installed copies and of patches share."""

import json
import os
import subprocess
from pathlib import Path

from support import BUILD, ROOT

GPT2 = "openai-community/gpt2"
# The continuation that transformers gives for this prompt.
PROMPT, RECORDED = next(
    iter(json.loads((ROOT / "tests/llm/recorded_gpt2.json").read_bytes()).items())
)
TOKENS = 8
AUTHOR = "Test Suite <tests@qnpu.invalid>"
IDENTITY = {"GIT_AUTHOR_NAME": "Test Suite", "GIT_AUTHOR_EMAIL": "tests@qnpu.invalid"}


def attempt(*command, cwd=None, env=None):
    return subprocess.run(
        [str(word) for word in command],
        cwd=cwd,
        env=os.environ | IDENTITY | (env or {}),
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        errors="replace",
    )


def run(*command, **options):
    result = attempt(*command, **options)
    assert result.returncode == 0, result.stdout[-3000:] + result.stderr[-3000:]
    return result.stdout


def make_command(*arguments):
    return ["make", "-C", ROOT, f"BUILD={BUILD}", *arguments]


def copy_source(folder):
    """The files that a clone would have."""
    folder.mkdir(parents=True)
    run("sh", "-c", 'git ls-files -z | xargs -0 cp --parents -t "$0"', folder, cwd=ROOT)
    return folder


def setup_output(script):
    return run("bash", "-c", f'. "$0"; {script}', ROOT / "scripts/setup/lib.sh").strip()


def fetch_model():
    return Path(run(BUILD / "bin/accel-llm", "fetch", "--if-missing", GPT2).strip())


def check_generation(execute, model, vm_arguments=("--",)):
    """Only the driver can be behind the drm backend, so the text comes from the device."""
    generate = ["accel-llm", "generate", "--model", model, "--prompt", PROMPT, "--dtype", "f32"]
    boot = ["accel-vm", "--fail-on-report", *vm_arguments, "env", "ACCEL_BACKEND=drm"]
    result = json.loads(execute(*boot, *generate, "--tokens", TOKENS, "--json"))
    assert result["ids"] == RECORDED["ids"][:TOKENS]
    print(PROMPT + result["text"])


def check_programs(execute, examples):
    """Each example compares its results with its own, and fails if they differ."""
    script = """
        cc -o graph "$0/graph.c" $(pkg-config --cflags --libs libaccel) -lm
        cc -o tutorial "$0/kernels/host/tutorial.c" $(pkg-config --cflags --libs libaccel)
        cc -o ioctls "$0/ioctls.c" $(pkg-config --cflags libaccel)
        accel-cc "$0/kernels/softmax.c"
        ACCEL_BACKEND=sim ./graph
        ACCEL_BACKEND=drm accel-vm -- sh -ec './ioctls; ./graph; ./tutorial softmax softmax.tpc'
    """
    print(execute("sh", "-ec", script, examples))
