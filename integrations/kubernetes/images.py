# SPDX-License-Identifier: MIT
"""Build the manifests' container images from this machine's files, as one OCI archive.

usage: images.py BUILD OUTPUT
"""

import hashlib
import io
import json
import re
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path
from typing import Any

# Maps each path in the image to the host file that is copied there.
Files = dict[str, Path]

OCI = "application/vnd.oci.image"
LIBRARIES = "usr/lib/x86_64-linux-gnu"


def libraries(*programs: Path) -> Files:
    """The system's libraries that the programs load, at the paths that the loader tries."""
    listing = subprocess.check_output(["ldd", *programs], text=True, env={"PATH": "/usr/bin:/bin"})
    paths = re.findall(r"^\t(?:\S+ => )?(/(?:usr/)?lib(?:64|/x86_64)\S+) \(", listing, re.MULTILINE)
    return {path[1:]: Path(path) for path in paths}


def base_files() -> Files:
    names = "sh", "cat", "ls", "readlink", "sleep"
    programs = {
        f"bin/{name}": Path(shutil.which(name, path="/usr/bin:/bin") or name) for name in names
    }
    return programs | libraries(*programs.values())


def tool_files(build: Path) -> Files:
    names = "accel-bench", "accel-device-plugin", "accel-smi"
    files = {f"usr/bin/{name}": build / "bin" / name for name in names}
    files |= {f"usr/lib/{path.name}": path for path in build.glob("lib/libaccel.so.?")}
    # The programs load this one only when they need it.
    files[f"{LIBRARIES}/libcurl.so.4"] = Path(f"/{LIBRARIES}/libcurl.so.4")
    return files | libraries(*files.values())


def llama_files(build: Path) -> Files:
    home = build / "lib/qnpu/llama"
    upstream = home / "upstream"
    found = [upstream / "usr/bin/llama-server", home / "launcher", home / "libggml-qnpu.so"]
    for pattern in "*.so.*", "llama/*.so*", "ggml/*.so":
        found += (upstream / LIBRARIES).glob(pattern)
    return {f"usr/lib/qnpu/llama/{path.relative_to(home)}": path for path in found}


def add(archive: tarfile.TarFile, name: str, content: bytes) -> None:
    entry = tarfile.TarInfo(name)
    entry.size, entry.mode = len(content), 0o755
    archive.addfile(entry, io.BytesIO(content))


def layer(files: Files, links: dict[str, str]) -> bytes:
    content = io.BytesIO()
    names: dict[Path, str] = {}
    with tarfile.open(fileobj=content, mode="w") as archive:
        for name, path in sorted(files.items()):
            first = names.setdefault(path.resolve(), name)
            if first == name:
                add(archive, name, path.read_bytes())
            else:
                links = links | {name: f"/{first}"}
        for name, target in links.items():
            entry = tarfile.TarInfo(name)
            entry.type, entry.linkname = tarfile.SYMTYPE, target
            archive.addfile(entry)
    return content.getvalue()


def add_blob(archive: tarfile.TarFile, kind: str, content: bytes) -> dict[str, Any]:
    digest = hashlib.sha256(content).hexdigest()
    add(archive, f"blobs/sha256/{digest}", content)
    return {"mediaType": f"{OCI}.{kind}", "digest": f"sha256:{digest}", "size": len(content)}


def add_image(
    archive: tarfile.TarFile, name: str, layers: list[dict[str, Any]], command: list[str]
) -> dict[str, Any]:
    config = {
        "architecture": "amd64",
        "os": "linux",
        "config": {"Env": ["PATH=/usr/bin:/bin"], "Cmd": command},
        "rootfs": {"type": "layers", "diff_ids": [each["digest"] for each in layers]},
    }
    manifest = {
        "schemaVersion": 2,
        "mediaType": f"{OCI}.manifest.v1+json",
        "config": add_blob(archive, "config.v1+json", json.dumps(config).encode()),
        "layers": layers,
    }
    keys = "io.containerd.image.name", "org.opencontainers.image.ref.name"
    entry = add_blob(archive, "manifest.v1+json", json.dumps(manifest).encode())
    return entry | {"annotations": dict.fromkeys(keys, f"localhost/{name}:latest")}


def main(build: Path, output: Path) -> None:
    base = base_files()
    tools = {name: path for name, path in tool_files(build).items() if name not in base}
    launcher = {"usr/bin/llama-server": "../lib/qnpu/llama/launcher"}
    contents = layer(base, {}), layer(tools, {}), layer(llama_files(build), launcher)
    with tarfile.open(output, "w") as archive:
        layers = [add_blob(archive, "layer.v1.tar", content) for content in contents]
        images = [
            add_image(archive, "qnpu-pause", layers[:1], ["sleep", "infinity"]),
            add_image(archive, "qnpu", layers[:2], ["accel-smi"]),
            add_image(archive, "qnpu-llama", layers, ["llama-server", "--help"]),
        ]
        add(archive, "oci-layout", b'{"imageLayoutVersion": "1.0.0"}')
        add(archive, "index.json", json.dumps({"schemaVersion": 2, "manifests": images}).encode())


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
