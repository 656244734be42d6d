# SPDX-License-Identifier: MIT
"""Follows a guide in a copy of the checkout, since guides change the source.

A block whose fence names a file is written to it. In a console block, commands follow "$ ", and
the other lines are what they print, where "..." stands for any text.
"""

import os
import re
import shlex
import subprocess
import uuid

from support import BUILD, ROOT

GUIDES = ROOT / "docs/guides"
BLOCK = re.compile(r"^```(\w+) ?(\S*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)


def copy_checkout(folder):
    """Keeps the files' modification times, so that little is rebuilt."""
    tracked = subprocess.check_output(["git", "ls-files", "-z"], cwd=ROOT)
    copy = ["rsync", "--archive"]
    subprocess.run([*copy, "-0", "--files-from=-", ROOT, folder], input=tracked, check=True)
    other_builds = "asan", "cluster", "coverage", "fuzz", "install", "lint", "tsan"
    left_out = [f"--exclude=/{name}" for name in other_builds]
    subprocess.run([*copy, *left_out, f"{BUILD}/", folder / "build"], check=True)


def follow(name, folder):
    copy_checkout(folder)
    # Names of VMs are shared with the user's own.
    vm = f"lab-{uuid.uuid4().hex[:8]}"
    text = re.sub(r"(--name|--vm) lab\b", rf"\1 {vm}", (GUIDES / name).read_text())
    script = [f"trap 'accel-vm stop --vm {vm}; make cluster-down' ERR"]
    expected = ""
    for kind, path, body in BLOCK.findall(text):
        if path:
            script.append(f"printf %s {shlex.quote(body)} >{path}")
            continue
        assert kind == "console"
        for line in body.splitlines():
            if line.startswith("$ "):
                script.append(line[2:])
            else:
                expected += ".*".join(map(re.escape, line.split("..."))) + "\n"
    environment = {key: value for key, value in os.environ.items() if key != "BUILD"}
    environment["PATH"] = f"{folder}/build/bin:{environment['PATH']}"
    result = subprocess.run(
        ["bash", "-ec", "\n".join(script)],
        cwd=folder,
        env=environment,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        text=True,
    )
    print(result.stdout)
    assert result.returncode == 0
    assert expected and re.fullmatch(expected, result.stdout)
