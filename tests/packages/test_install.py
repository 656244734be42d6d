# SPDX-License-Identifier: MIT
"""`make install`, and the installed copy with the checkout and the cache hidden."""

import os
import re
from pathlib import Path

import pytest
from package_support import (
    attempt,
    check_generation,
    check_programs,
    fetch_model,
    make_command,
    run,
    setup_output,
)
from support import BUILD, ROOT

CACHE = Path(setup_output('echo "$CACHE"'))
COMMANDS = sorted(path.name for path in BUILD.glob("bin/accel-*") if not path.is_symlink())
HIDE = """
    until [ "$1" = -- ]; do
        [ ! -d "$1" ] || mount -t tmpfs hidden "$1"
        shift
    done
    shift
    exec "$@"
"""


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    folder = tmp_path_factory.mktemp("installed") / "qnpu"
    run(*make_command("install", f"PREFIX={folder}"))
    return folder


@pytest.fixture
def hidden(prefix, tmp_path):
    """Runs a command as a user of the installed copy, who has no checkout."""
    unshare = ["unshare", "--mount", *(["--map-root-user"] if os.geteuid() else [])]
    hide = [*unshare, "sh", "-ec", HIDE, "sh", BUILD, ROOT, CACHE, "--"]
    env = {"PATH": f"{prefix}/bin:/usr/bin:/bin", "PKG_CONFIG_PATH": f"{prefix}/lib/pkgconfig"}

    def execute(*command):
        return run(*hide, *command, cwd=tmp_path, env=env)

    assert execute("find", ROOT, CACHE, "-mindepth", "1") == ""
    return execute


def test_the_installed_copy_generates_text_in_the_vm(hidden):
    check_generation(hidden, fetch_model())


def test_programs_outside_the_tree_build_with_pkg_config_and_run(hidden, prefix):
    def with_library(*command):
        return hidden("env", f"LD_LIBRARY_PATH={prefix}/lib", *command)

    check_programs(with_library, prefix / "share/doc/qnpu/examples")


def test_the_guest_can_load_more_modules(hidden):
    script = "/sbin/modprobe dummy; /sbin/rmmod qnpu; /sbin/modprobe qnpu; ls /dev/accel"
    assert hidden("accel-vm", "--", "sh", "-ec", script) == "accel0\n"


def test_no_link_or_search_path_leads_out_of_the_prefix(prefix):
    for path in prefix.rglob("*"):
        assert path.resolve(strict=True).is_relative_to(prefix)
    for name in COMMANDS:
        assert run("patchelf", "--print-rpath", prefix / "bin" / name) == "$ORIGIN/../lib\n"
    assert run("patchelf", "--print-soname", prefix / "lib/libaccel.so") == "libaccel.so.0\n"


def test_the_sources_of_qemu_and_linux_are_named_by_version(prefix):
    text = (prefix / "share/doc/qnpu/SOURCES").read_text()
    qemu = run(prefix / "lib/qnpu/qemu-10.0/qemu-system-x86_64", "--version").split()[3]
    release = run("/sbin/modinfo", "-Fvermagic", prefix / "lib/qnpu/kernel-6.12/qnpu.ko")
    assert f"qemu 1:{qemu}+" in text
    assert f" {re.match(r'[0-9.]+', release)[0]}-" in text
    assert "@" not in text


@pytest.mark.parametrize("name", COMMANDS)
def test_a_manual_page_has_every_word_of_the_help(prefix, name):
    page = attempt("man", "--warnings", "-M", prefix / "share/man", name, env={"MANWIDTH": "999"})
    assert (page.returncode, page.stderr) == (0, "")
    text = run(prefix / "bin" / name, "--help")
    for subcommand in complete(prefix, f"{name} "):
        text += run(prefix / "bin" / name, subcommand, "--help")
    assert set(text.split()) - set(page.stdout.split()) <= {"Usage:", "Example:", "Examples:"}


def complete(prefix, line):
    script = """
        . "$0/share/bash-completion/completions/$1"
        COMP_WORDS=("$@") COMP_CWORD=$(($# - 1))
        "$(complete -p "$1" | awk '{ print $(NF - 1) }')" "$1" "${@: -1}" "${@: -2:1}"
        echo "${COMPREPLY[@]}"
    """
    return run("bash", "-c", script, prefix, *line.split(" ")).split()


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("accel-llm ge", "generate"),
        ("accel-llm generate --top", "--top-k --top-p"),
        ("accel-llm fetch --top", ""),
        ("accel-llm generate --prompt-file ", ""),
        ("accel-bench col", "collective"),
        ("accel-smi cored", "coredump"),
        ("accel-opt --list-p", "--list-passes"),
        ("accel-opt replay --j", "--json"),
        ("accel-vm unp", "unplug"),
        ("accel-vm --iommu --accel ", "tcg kvm"),
        ("accel-vm inject --cl", "--clear"),
        ("accel-vm --cl", ""),
        ("accel-vm -- mapfil", "mapfile"),
    ],
)
def test_completion_offers_what_the_help_lists(prefix, line, words):
    assert complete(prefix, line) == words.split()


def test_uninstall_leaves_just_what_was_there_before(tmp_path):
    destination = tmp_path / "a folder"
    (destination / "opt/bin").mkdir(parents=True, mode=0o750)
    (destination / "opt/lib").mkdir()
    (destination / "opt/lib/libother.so").touch()
    before = {path: path.stat().st_mode for path in destination.rglob("*")}
    places = [f"DESTDIR={destination}", "PREFIX=/opt", "LIBDIR=/opt/lib64"]
    run(*make_command("install", *places))

    env = {"PKG_CONFIG_PATH": f"{destination}/opt/lib64/pkgconfig"}
    assert run("pkg-config", "--libs", "libaccel", env=env).split() == ["-L/opt/lib64", "-laccel"]
    assert f"{destination}/opt/bin/../lib64/" in run("ldd", destination / "opt/bin/accel-llm")
    assert (destination / "opt/lib/udev/rules.d/70-qnpu.rules").is_file()

    # An older version had a file that this one has not.
    manifest = destination / "opt/lib/qnpu/manifest"
    manifest.write_text("/opt/bin/accel-old\n" + manifest.read_text())
    (destination / "opt/bin/accel-old").touch()
    run(*make_command("install", *places))
    assert not (destination / "opt/bin/accel-old").exists()

    run(*make_command("uninstall", *places))
    assert {path: path.stat().st_mode for path in destination.rglob("*")} == before
    assert "nothing is installed in" in attempt(*make_command("uninstall", *places)).stderr


def test_without_the_vm_nothing_is_downloaded(tmp_path):
    cache, prefix = tmp_path / "cache", tmp_path / "prefix"
    run(*make_command("install", "WITH_VM=0", f"PREFIX={prefix}", f"QNPU_CACHE={cache}"))
    assert not cache.exists()
    assert {path.name for path in prefix.glob("bin/*")} == set(COMMANDS) - {"accel-vm"}
    assert sorted(path.name for path in prefix.glob("lib/qnpu/*")) == ["manifest", "tpc"]


def test_a_relative_prefix_is_refused():
    result = attempt(*make_command("install", "PREFIX=~/.local"))
    assert result.returncode != 0
    assert "PREFIX must be an absolute path, not '~/.local'" in result.stderr
