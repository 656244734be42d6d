#!/usr/bin/python3
# SPDX-License-Identifier: MIT
"""Print a command's manual page, from its --help."""

import argparse
import re
import textwrap
from collections.abc import Iterator
from pathlib import Path

import help_text
from help_text import Block, Help


def escape(text: str) -> str:
    for plain, roff in (("\\", r"\e"), ("-", r"\-"), ("'", r"\(aq"), ("`", r"\(ga")):
        text = text.replace(plain, roff)
    return rf"\&{text}" if text.startswith(".") else text


def styled(syntax: str) -> str:
    """Literal text is bold, and placeholders are italic."""
    parts = re.split(r"((?<![\w-])(?:-*[a-z][\w-]*|[A-Z]\w*))", syntax)
    return "".join(
        rf"\f{'I' if part[0].isupper() else 'B'}{escape(part)}\fR" if index % 2 else escape(part)
        for index, part in enumerate(parts)
    )


def verbatim(lines: list[str]) -> Iterator[str]:
    yield from (".PP", ".EX")
    yield from map(escape, textwrap.dedent("\n".join(lines)).splitlines())
    yield ".EE"


def body(block: Block) -> Iterator[str]:
    if block.prose:
        yield ".PP"
        yield from map(escape, block.prose)
    rows = block.rows()
    for row in rows:
        yield from (".TP", styled(row.term))
        aligned = any("  " in line for line in row.lines)
        lines = [escape(line) for line in row.lines] or [r"\&"]
        yield from [".nf", *lines, ".fi"] if aligned else lines
    if block.indented and not rows:
        yield from verbatim(block.indented)


def synopsis(command: Help) -> Iterator[str]:
    for line in command.usage:
        yield from (styled(line), ".br")


def page(command: Help, version: str, date: str, others: list[str]) -> Iterator[str]:
    summary = command.summary()
    yield f'.TH {escape(command.name.upper())} 1 {date} "qnpu {version}" "User Commands"'
    yield from (".nh", ".ad l", ".SH NAME")
    yield rf"{escape(command.name)} \- {escape(summary[0].lower() + summary[1:])}"
    yield ".SH SYNOPSIS"
    yield from synopsis(command)
    yield ".SH DESCRIPTION"
    for block in command.blocks:
        if not block.is_example():
            yield from body(block)
    described = [each for each in command.subcommands.values() if each.blocks]
    if described:
        yield ".SH COMMANDS"
    for subcommand in described:
        yield f".SS {escape(subcommand.name)}"
        yield from synopsis(subcommand)
        for block in subcommand.blocks:
            yield from body(block)
    for block in filter(Block.is_example, command.blocks):
        yield ".SH EXAMPLES"
        yield from verbatim(block.indented)
    yield ".SH SEE ALSO"
    yield ", ".join(rf"\fB{escape(name)}\fR(1)" for name in others if name != command.name)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", type=Path)
    parser.add_argument("version")
    parser.add_argument("date")
    parser.add_argument("others", nargs="+", help="the commands to refer to")
    options = parser.parse_args()
    command = help_text.read(options.program)
    print(*page(command, options.version, options.date, options.others), sep="\n")


if __name__ == "__main__":
    main()
