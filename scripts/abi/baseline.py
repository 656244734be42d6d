#!/usr/bin/python3
# SPDX-License-Identifier: MIT
"""Compare libaccel and the public headers with a baseline, or record one.

Additions pass. Changes and removals fail.
"""

import argparse
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import layouts

ABIDW_OPTIONS = (
    "--drop-private-types --drop-undefined-syms --exported-interfaces-only --no-show-locs "
    "--no-corpus-path --no-comp-dir-path --no-elf-needed --no-parameter-names --type-id-style hash"
)
STRUCT = re.compile(
    r"<class-decl name='(\w+)' size-in-bits=[^>]* (id='\w+')>.*?</class-decl>", re.S
)


def describe_library(library: Path, include: Path, facts: list[str]) -> str:
    def hide_private(struct: re.Match[str]) -> str:
        """abidw mistakes a private header for a public one that has the same name."""
        if any(fact.startswith(f"sizeof({struct[1]})") for fact in facts):
            return struct[0]
        opaque = "is-struct='yes' visibility='default' is-declaration-only='yes'"
        return f"<class-decl name='{struct[1]}' {opaque} {struct[2]}/>"

    command = ["abidw", *ABIDW_OPTIONS.split(), "--headers-dir", f"{include}/accel", str(library)]
    text = subprocess.check_output(command, text=True)
    if "<function-decl" not in text:
        sys.exit(f"{library} has no debug information; build it with -g in CFLAGS")
    return STRUCT.sub(hide_private, text)


def compare_library(recorded: Path, current: str) -> list[str]:
    """layouts.py checks the fields of public structs, since it knows which may grow."""
    growing = re.findall(r"<class-decl name='(\w+)'.*\n.*\n *<var-decl name='struct_size'", current)
    with tempfile.TemporaryDirectory() as folder:
        now, rules = Path(folder, "now.abi"), Path(folder, "rules")
        now.write_text(current)
        rules.write_text(
            "".join(
                f"[suppress_type]\nname = {name}\nhas_data_member_inserted_at = end\n"
                for name in sorted(set(growing))
            )
        )
        options = ["--no-added-syms", "--no-default-suppression", "--suppressions", str(rules)]
        result = subprocess.run(
            ["abidiff", *options, recorded, now], capture_output=True, text=True
        )
    return [f"abidiff: {result.stdout}{result.stderr}"] if result.returncode else []


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("action", choices=("check", "record"))
    parser.add_argument("library", type=Path)
    parser.add_argument("include", type=Path)
    parser.add_argument("baseline", type=Path, help="the folder that holds it")
    options = parser.parse_args()
    include = options.include.resolve()
    facts = layouts.facts(include)
    library = describe_library(options.library, include, facts)
    library_file, facts_file = options.baseline / "libaccel.abi", options.baseline / "layouts.txt"

    if options.action == "record":
        options.baseline.mkdir(parents=True, exist_ok=True)
        library_file.write_text(library)
        facts_file.write_text("".join(f"{fact}\n" for fact in facts))
        return 0
    breaks = list(layouts.differences(facts_file.read_text().splitlines(), facts))
    breaks += compare_library(library_file, library)
    if breaks:
        print(*breaks, sep="\n")
        print("This breaks built programs. If that is meant, run 'make abi-baseline'.")
    return int(bool(breaks))


if __name__ == "__main__":
    sys.exit(main())
