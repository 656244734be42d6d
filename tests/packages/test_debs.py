# SPDX-License-Identifier: MIT
"""The Debian packages, in a fresh system that has nothing else of this machine."""

import shutil

import pytest
from package_support import (
    check_generation,
    check_programs,
    fetch_model,
    make_command,
    run,
    setup_output,
)
from support import BUILD, ROOT

# A kernel's headers bring its image, which nothing here boots.
QUIETLY = ["env", "DEBIAN_FRONTEND=noninteractive", "INITRD=No"]
APT_GET = [
    *QUIETLY,
    "apt-get",
    "-y",
    "--no-install-recommends",
    "-oDpkg::Options::=--force-unsafe-io",
]


class System:
    def __init__(self, root):
        self.root = root

    def run(self, *command):
        return run(ROOT / "scripts/fresh/enter", self.root, *command)

    def install(self, *names):
        ours = {
            path.name.split("_")[0]: f"/srv/{path.name}" for path in self.root.glob("srv/*.deb")
        }
        self.run(*APT_GET, "install", *(ours.get(name, name) for name in names))


@pytest.fixture(scope="module")
def packages():
    run(*make_command("deb"))
    return BUILD / "deb"


@pytest.fixture(scope="module")
def system(packages, tmp_path_factory):
    root = tmp_path_factory.mktemp("fresh") / "root"
    try:
        run(ROOT / "scripts/fresh/create", setup_output("host_suite"), root)
        for path in packages.glob("*.deb"):
            shutil.copy(path, root / "srv")
        shutil.copytree(fetch_model(), root / "srv/gpt2")
        system = System(root)
        system.run(*APT_GET, "update")
        system.install("libaccel0", "qnpu-tools", "qnpu-vm")
        yield system
    finally:
        run("rm", "-rf", "--one-file-system", root)


def test_lintian_finds_nothing(packages):
    # Checking the spelling in the guest's kernel takes minutes.
    run("lintian", "--fail-on=error,warning", "-Xbinaries/spelling", *packages.glob("*.deb"))


def test_the_packages_and_their_dependencies_generate_text_in_the_vm(system):
    check_generation(system.run, "/srv/gpt2")


def test_programs_build_with_pkg_config_and_run(system):
    system.install("libaccel-dev", "gcc", "libc6-dev", "pkg-config", "clang", "lld")
    check_programs(system.run, "/usr/share/doc/libaccel-dev/examples")


def test_dkms_builds_a_module_that_drives_the_device(system):
    release = system.run("accel-vm", "--", "uname", "-r").strip()
    system.install(f"linux-headers-{release}", "qnpu-dkms")
    status = system.run("dkms", "status")
    print(status)
    assert f"{release}, x86_64: installed" in status

    # The guest has its own /lib/modules, so this system's is shown to it elsewhere.
    system.run("mkdir", "/srv/lib")
    system.run("cp", "-al", "/lib/modules", "/srv/lib")
    assert "/updates/dkms/" in system.run("modinfo", "-b/srv", f"-k{release}", "-n", "qnpu")
    load = ["sh", "-ec", 'modprobe --dirname /srv qnpu; exec "$@"', "sh"]
    check_generation(system.run, "/srv/gpt2", ["--module", "none", "--", *load])


def test_purging_leaves_nothing(system):
    system.run(*APT_GET, "purge", "?installed ?source-package(^qnpu$)")
    names = ["-name", "*qnpu*", "-o", "-name", "*libaccel*", "-o", "-name", "accel-*"]
    assert system.run("find", "/usr", "/etc", *names) == ""
