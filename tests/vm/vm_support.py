# SPDX-License-Identifier: MIT
"""What the tests of accel-vm share."""

import contextlib
import json
import os
import shutil
import subprocess
import uuid
from pathlib import Path

from support import BUILD

ACCEL_VM = str(BUILD / "bin/accel-vm")
BARE = ["--devices", "0", "--module", "none"]
TIMEOUT = 400

MISUSE, REPORT, PANIC, FAILED = 2, 122, 123, 125


def run(*args, **options):
    if "input" not in options:
        options.setdefault("stdin", subprocess.DEVNULL)
    options.setdefault("stdout", subprocess.PIPE)
    options.setdefault("stderr", subprocess.PIPE)
    options.setdefault("timeout", TIMEOUT)
    return subprocess.run([ACCEL_VM, *map(str, args)], check=False, **options)


def output(result):
    assert (result.returncode, result.stderr.decode()) == (0, "")
    return result.stdout.decode()


def unique_name():
    return f"test-{uuid.uuid4().hex[:12]}"


def processes_marked(mark):
    """The live processes that have the mark in their environment."""
    found = []
    for path in Path("/proc").glob("[0-9]*/environ"):
        with contextlib.suppress(OSError):
            if mark.encode() in path.read_bytes():
                found.append(int(path.parent.name))
    return found


def listed(name):
    return next(
        (vm for vm in json.loads(output(run("list", "--json"))) if vm["name"] == name), None
    )


class Vm:
    """A named VM for a with block. Unless detached, it also ends if the tests are killed."""

    def __init__(self, *options, cwd=None, env=None, detach=False):
        self.name = unique_name()
        self.cwd = cwd
        self.owner = None
        options = ["--name", self.name, *map(str, options)]
        if detach:
            output(run("--detach", *options, cwd=cwd, env=env))
            return
        self.owner = subprocess.Popen(
            [ACCEL_VM, *options, "sh", "-c", "echo up; read line"],
            cwd=cwd,
            env=env,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )
        assert self.owner.stdout.readline() == b"up\n"

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.do("stop")
        if self.owner:
            self.owner.communicate(timeout=TIMEOUT)

    def do(self, subcommand, *args, **options):
        options.setdefault("cwd", self.cwd)
        return run(subcommand, "--vm", self.name, *args, **options)

    def run(self, *command, **options):
        return self.do("exec", "--", *command, **options)

    def sh(self, script, **options):
        return self.run("/bin/sh", "-c", f"PATH=$PATH:/usr/sbin; {script}", **options)

    def argv(self, script):
        return [ACCEL_VM, "exec", "--vm", self.name, "--", "/bin/sh", "-c", script]

    @contextlib.contextmanager
    def start(self, script, **options):
        for stream in ("stdin", "stdout"):
            options.setdefault(stream, subprocess.PIPE)
        with subprocess.Popen(self.argv(script), cwd=self.cwd, **options) as process:
            try:
                yield process
            finally:
                process.kill()


def kdir(kernel):
    return (BUILD / f"lib/qnpu/kernel-{kernel}/vmlinux").resolve().parent / "build"


def build_buggy(kernel, folder):
    work = shutil.copytree(Path(__file__).parent / "buggy", folder / f"buggy-{kernel}")
    subprocess.run(
        ["make", "-sC", kdir(kernel), f"M={work}", "CONFIG_DEBUG_INFO_BTF_MODULES=", "modules"],
        env={"PATH": os.environ["PATH"]},
        check=True,
    )
    return work / "buggy.ko"
