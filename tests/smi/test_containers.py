# SPDX-License-Identifier: MIT
"""The CDI specification under podman, and the rules under udev."""

import json
import re
import shlex
import subprocess
import tarfile

import pytest
from smi_support import SMI, unpacked
from support import BUILD, ROOT, wait_until
from vm_support import Vm, output

KIND = "qnpu.io/accel"
GRAPH = str(BUILD / "examples/graph")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("containers")


@pytest.fixture(scope="module")
def vm(folder):
    with Vm("--devices", 3, cwd=folder) as vm:
        yield vm


def write_image(path, programs):
    """The programs in /bin, and the libraries that they link with."""
    files = {f"bin/{program.rpartition('/')[2]}": program for program in programs}
    for library in re.findall(r"(/\S+) \(0x", subprocess.check_output(["ldd", *programs]).decode()):
        files["lib/libaccel.so.0" if "libaccel" in library else library[1:]] = library
    with tarfile.open(path, "w", dereference=True) as image:
        for name, source in files.items():
            image.add(source, name)


@pytest.fixture(scope="module")
def container(vm, folder):
    """Gives a function that runs a script in a container with some devices."""
    home = unpacked("podman")
    write_image(folder / "image.tar", [SMI, GRAPH, "/bin/sh"])
    # conmon runs podman again to clean up, so it needs these too.
    variables = [
        f"CONTAINERS_CONF={folder}/containers.conf",
        f"LD_LIBRARY_PATH={home}/usr/lib/x86_64-linux-gnu:{home}/lib/x86_64-linux-gnu",
    ]
    (folder / "containers.conf").write_text(f"""
        [containers]
        seccomp_profile = "{home}/usr/share/containers/seccomp.json"
        default_ulimits = []
        [engine]
        cgroup_manager = "cgroupfs"
        conmon_env_vars = {json.dumps(variables)}
        conmon_path = ["{home}/usr/bin/conmon"]
        events_logger = "none"
        runtime = "crun"
        [engine.runtimes]
        crun = ["{home}/usr/bin/crun"]
        [network]
        network_config_dir = "/run/podman/networks"
    """)
    podman = [
        *("env", *variables),
        f"{home}/usr/bin/podman",
        *("--root=/run/podman/root", "--runroot=/run/podman/run", "--storage-driver=vfs"),
    ]
    output(
        vm.sh(f"""set -e; mkdir -p /run/cdi; mount -t tmpfs none /var/lib
            mountpoint -q /sys/fs/cgroup || mount -t cgroup2 none /sys/fs/cgroup
            {shlex.quote(SMI)} cdi --output /run/cdi/qnpu.json""")
    )
    policy = f"--signature-policy={home}/etc/containers/policy.json"
    output(vm.run(*podman, "import", "--quiet", policy, "image.tar", "localhost/accel"))

    def run(devices, script):
        given = [f"--device={KIND}={device}" for device in devices]
        options = ["--rm", "--pull=never", "--network=none", *given]
        return vm.run(*podman, "run", *options, "localhost/accel", "/bin/sh", "-ec", script)

    return run


def jobs(vm):
    return [row["jobs"] for row in json.loads(output(vm.run(SMI, "query", "--json")))]


def test_a_container_sees_and_computes_on_its_device_alone(vm, container):
    before = jobs(vm)
    lines = output(
        container(
            ["accel1"],
            """echo /dev/accel/*; echo /sys/class/accel/*
            /bin/accel-smi query --fields index,name,chip_id --no-header; /bin/graph""",
        )
    ).splitlines()
    assert lines == [
        "/dev/accel/accel1",
        " ".join(f"/sys/class/accel/accel{i}" for i in range(3)),
        "0,accel1,1",
        *(f"rows = {rows} is right" for rows in (1, 7, 64)),
    ]
    assert [now > then for then, now in zip(before, jobs(vm), strict=True)] == [False, True, False]


def test_devices_are_given_by_number_or_all_at_once(container):
    query = "/bin/accel-smi query --fields index,name --no-header"
    assert output(container(["2", "0"], query)) == "0,accel0\n1,accel2\n"
    assert output(container(["all"], query)) == "0,accel0\n1,accel1\n2,accel2\n"


def test_a_container_with_no_device_is_told_so(container):
    result = container([], "/bin/graph")
    assert result.returncode == 1
    assert b"a container must be given" in result.stderr


def test_a_container_cannot_reset_its_device(container):
    result = container(["accel1"], "/bin/accel-smi reset --device 0")
    assert result.returncode == 1
    assert b"no permission to reset accel1" in result.stderr


def test_udev_gives_each_node_its_group_and_its_link(vm):
    udevadm = shlex.quote(unpacked("udev") + "/bin/udevadm")
    rules = shlex.quote(str(ROOT / "tools/smi/70-qnpu.rules"))
    link = "/dev/accel/by-path/pci-0000:03:00.0-accel"

    def node():
        return vm.sh(f"stat -Lc '%g %a' {link}; realpath -e {link}").stdout.decode().split()

    # The daemon is the same program under another name. It reads only these rules.
    daemon = f"""set -e; mkdir -p /run/udev/rules.d; cp {rules} /run/udev/rules.d
        for rules in /etc/udev/rules.d /lib/udev/rules.d; do
            [ ! -d $rules ] || mount -t tmpfs none $rules
        done
        echo render:x:4321: >/run/group; mount --bind /run/group /etc/group
        ln -s {udevadm} /run/systemd-udevd; exec /run/systemd-udevd"""
    assert node() == []
    with vm.start(f"exec unshare --mount sh -c {shlex.quote(daemon)}"):
        wait_until(lambda: vm.sh(f"{udevadm} control --ping").returncode == 0)
        output(vm.sh(f"{udevadm} trigger --subsystem-match=accel"))
        wait_until(lambda: node() == ["4321", "660", "/dev/accel/accel2"])
        assert len(jobs(vm)) == 3

        output(vm.do("unplug", "--device", 2))
        wait_until(lambda: vm.sh(f"test -L {link}").returncode == 1)
        output(vm.do("plug", "--device", 2))
        wait_until(lambda: node() == ["4321", "660", "/dev/accel/accel2"])
