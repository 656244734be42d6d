# SPDX-License-Identifier: MIT
"""Reads what a command and its subcommands print for --help."""

import re
import subprocess
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

ROW = re.compile(r" {2,6}(\S.*?) {2,}(\S.*)")
WORD = r"[a-z][a-z0-9-]*"


@dataclass
class Row:
    """An option or a subcommand, and the lines that describe it."""

    term: str
    lines: list[str]


@dataclass
class Block:
    """Lines of prose, and the indented lines under them."""

    prose: list[str] = field(default_factory=list)
    indented: list[str] = field(default_factory=list)

    def rows(self) -> list[Row]:
        """The indented lines as a table of terms, or nothing if they are not one."""
        matches = [match for line in self.indented if (match := ROW.fullmatch(line))]
        if self.is_example() or not all(re.match(r"-|[a-zA-Z]", match[1]) for match in matches):
            return []
        if not matches:
            options = all(line.lstrip().startswith("-") for line in self.indented)
            return [Row(line.strip(), []) for line in self.indented if options]
        column = Counter(match.start(2) for match in matches).most_common(1)[0][0]
        rows: list[Row] = []
        for line in self.indented:
            if rows and line[:column].isspace():
                rows[-1].lines.append(line[column:])
            elif match := ROW.fullmatch(line):
                rows.append(Row(match[1], [match[2]]))
            elif re.match(r" [^-]", line[column - 1 :]):
                rows.append(Row(line[:column].strip(), [line[column:]]))
            else:
                rows.append(Row(line.strip(), []))
        return rows

    def is_example(self) -> bool:
        return self.prose in (["Example:"], ["Examples:"])


@dataclass
class Help:
    name: str
    usage: list[str]
    blocks: list[Block]
    subcommands: dict[str, "Help"] = field(default_factory=dict)

    def rows(self) -> list[Row]:
        return [row for block in self.blocks for row in block.rows()]

    def summary(self) -> str:
        return re.split(r"\.(?: |$)", " ".join(self.blocks[0].prose))[0]


def parse(name: str, text: str) -> Help:
    lines = text.splitlines()
    if not text.startswith("Usage: "):
        raise SystemExit(f"{name} --help does not begin with 'Usage: '")
    usage = [lines.pop(0).removeprefix("Usage: ")]
    while lines and lines[0].startswith(" "):
        line = lines.pop(0).strip()
        if line.startswith(name.split()[0]):
            usage.append(line)
        else:
            usage[-1] += f" {line}"
    blocks = [Block()]
    for line in lines:
        if line.startswith(" "):
            blocks[-1].indented.append(line)
        elif not line or blocks[-1].indented:
            blocks.append(Block([line] if line else []))
        else:
            blocks[-1].prose.append(line)
    return Help(name, usage, [block for block in blocks if block.prose or block.indented])


def subcommands_in(usage: str) -> list[str]:
    match = re.match(rf"\S+ ({WORD}(?:\|{WORD})*)(?: |$)", usage)
    return match[1].split("|") if match else []


def ask(program: Path, *words: str) -> str:
    result = subprocess.run(
        [program, *words, "--help"], stdin=subprocess.DEVNULL, capture_output=True, text=True
    )
    if result.returncode != 0:
        command = " ".join([program.name, *words, "--help"])
        raise SystemExit(f"{command} ended with status {result.returncode}: {result.stderr}")
    return result.stdout


def read(program: Path) -> Help:
    """A subcommand with no help of its own is described only by its usage lines."""
    text = ask(program)
    top = parse(program.name, text)
    if not top.blocks or not top.blocks[0].prose:
        raise SystemExit(f"{program.name} --help has no sentence after its usage")
    names = [name for line in top.usage for name in subcommands_in(line)]
    if re.match(r"\S+ \[?COMMAND", top.usage[0]):
        names += [row.term for row in top.rows() if re.fullmatch(WORD, row.term)]
    for name in dict.fromkeys(names):
        own, title = ask(program, name), f"{program.name} {name}"
        usage = [line for line in top.usage if name in subcommands_in(line)]
        top.subcommands[name] = Help(title, usage, []) if own == text else parse(title, own)
    return top
