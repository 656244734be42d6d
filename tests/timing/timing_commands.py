# SPDX-License-Identifier: MIT
"""Run the commands that give modelled times."""

import json
import subprocess

from llm_command import TIMEOUT, environment, output
from support import BIN, BUILD, ROOT

MODELS = ROOT / "scripts/silicon/models"
SUBJECT = BUILD / "tests/timing-subject"
PROFILES = ["gaudi2", "gaudi3", "tpu-v4", "tpu-v5e"]
MARKUP = "\"</title><b>&amp; ' ]]> \\ é \x1b[2J\n%s"


def command(program, *args, status=0, cwd=None, **env):
    words = [arg if isinstance(arg, bytes) else str(arg) for arg in args]
    done = subprocess.run(
        [BIN / program, *words],
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        env=environment(**env),
        cwd=cwd,
        timeout=TIMEOUT,
        check=False,
    )
    assert done.returncode == status, done.stderr
    return done


def options_of(settings):
    return [f"--{name.replace('_', '-')}={value}" for name, value in settings.items()]


def config_of(model):
    return MODELS / f"{model}.json" if isinstance(model, str) else model


def estimate(model, *words, **settings):
    args = ["--config", config_of(model), *options_of(settings), *words]
    return json.loads(output("estimate", "--json", *args))


def gemm(*words, **settings):
    return json.loads(
        command("accel-bench", "gemm", "--json", *options_of(settings), *words).stdout
    )


def profile(folder, *words, options=(), **env):
    """The summary of a command that must succeed."""
    command("accel-prof", "-o", folder, *options, "--", *words, **env)
    return json.loads((folder / "ops.json").read_text())
