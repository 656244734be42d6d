# SPDX-License-Identifier: MIT
"""Each patch applies to its project's whole tree, whose own build then compiles our code."""

import os
import shutil
from pathlib import Path

import pytest
from package_support import run, setup_output
from support import ROOT

JOBS = f"-j{len(os.sched_getaffinity(0))}"


@pytest.fixture
def tree(tmp_path):
    folder = tmp_path / "tree"
    folder.mkdir()
    yield folder
    shutil.rmtree(folder)


def unpack_and_patch(tree, project, *tar_options):
    archive = setup_output(f"{project}_tarball")
    run("tar", "-xf", archive, "--no-same-owner", "--strip-components=1", *tar_options, cwd=tree)
    run(ROOT / "packaging/upstream" / project, tree.parent)
    run("git", "init", cwd=tree)
    run("git", "apply", "--whitespace=error", tree.parent / f"{project}.patch", cwd=tree)
    shutil.rmtree(tree / ".git")


def test_linux_builds_the_driver(tree):
    unpack_and_patch(tree, "linux", "--exclude=*/drivers/gpu/drm/amd/include")
    options = ["64BIT", "PCI", "PCI_MSI", "HWMON", "MODULES", "DRM", "DRM_ACCEL"]
    wanted = "".join(f"CONFIG_{name}=y\n" for name in options) + "CONFIG_DRM_ACCEL_QNPU=m\n"
    (tree / "wanted.config").write_text(wanted)
    run("make", "KCONFIG_ALLCONFIG=wanted.config", "allnoconfig", cwd=tree)
    run("make", JOBS, "KCFLAGS=-Werror", "drivers/accel/qnpu/", cwd=tree)
    assert "__mod_pci_" in run("nm", tree / "drivers/accel/qnpu/qnpu.o")


def test_qemu_builds_the_device(tree):
    unpack_and_patch(tree, "qemu")
    # Debian's archive lacks blobs and wheels, as scripts/setup/qemu explains.
    cache = Path(setup_output('echo "$CACHE"'))
    for name in ("disable-pycotap", "skip-unpack-edk2-blobs"):
        run("patch", "-p1", "-i", cache / f"qemu-10.0-source/debian/patches/{name}.patch", cwd=tree)
    tools = cache / "qemu-10.0-tools/usr"
    env = {"PATH": f"{tools}/bin:/usr/bin:/bin", "PYTHONPATH": f"{tools}/lib/python3/dist-packages"}
    options = (
        "--target-list=x86_64-softmmu --without-default-features --enable-tcg --enable-virtfs "
        "--enable-attr --disable-download --disable-install-blobs --disable-fdt "
        "--disable-debug-info --enable-werror"
    )
    run("./configure", *options.split(), cwd=tree, env=env)

    targets = run(
        "ninja", "-t", "inputs", "qemu-system-x86_64", cwd=tree / "build", env=env
    ).split()
    objects = [name for name in targets if "hw_qnpu_" in name and name.endswith(".o")]
    run("ninja", JOBS, "hw/qnpu/libqnpu-chip.a", *objects, cwd=tree / "build", env=env)
    for source in (ROOT / "qemu-device/pci").glob("*.c"):
        assert any(name.endswith(f"hw_qnpu_pci_{source.name}.o") for name in objects)
