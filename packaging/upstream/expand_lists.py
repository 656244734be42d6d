#!/usr/bin/python3
# SPDX-License-Identifier: MIT
"""Expand X-macro tables, which neither Linux's nor QEMU's checkpatch accepts.

A list is '#define LIST(X) X(...) X(...)', and 'LIST(ROW)' makes a table of it.
The files are changed in place.
"""

import argparse
import re
from pathlib import Path

BODY = r"((?:.*\\\n)*.*)\n"
LIST = re.compile(rf"^(?:/\* X\(.*\*/\n)?#define (QNPU_\w+)\(X\){BODY}\n?", re.MULTILINE)
STRING = r'"(?:[^"\\]|\\.)*"'
ITEM = re.compile(rf"(/\*.*?\*/)|X\(((?:{STRING}|[^\")])*)\)", re.DOTALL)
ARGUMENT = re.compile(rf"(?:{STRING}|[^\",])+")


def unfold(body: str) -> str:
    return " ".join(body.replace("\\\n", " ").split())


def substitute(body: str, parameters: list[str], arguments: str) -> str:
    values = dict(zip(parameters, map(str.strip, ARGUMENT.findall(arguments)), strict=True))

    def value(word: re.Match[str]) -> str:
        if word[2] not in values or word[1] in (".", ">"):
            return word[0]
        return f'"{values[word[2]]}"' if word[1] == "#" else word[1] + values[word[2]]

    text = re.sub(rf"(#*|[.>])(\w+|{STRING})", value, body)
    text = re.sub(r"\s*##\s*", "", text)
    return re.sub(rf"= \((\d+|{STRING})\)", r"= \1", text)


def wrap(indent: str, line: str) -> str:
    """A long row is broken before each of its strings."""
    if len(indent + line) > 80:
        margin = indent + " " * (line.find("(") + 1)
        line = re.sub(rf" ({STRING})", rf"\n{margin}\1", line)
    return indent + line


def expand(text: str, name: str, items: str) -> str:
    while use := re.search(rf"^([ \t]*)(.*?)\b{name}\((\w+)\)", text, re.MULTILINE):
        indent, before, row = use.groups()
        macro = re.search(rf"^#define {row}\((.*?)\){BODY}", text[: use.start()], re.MULTILINE)
        if not macro:
            raise SystemExit(f"{name}({row}): {row} is not defined earlier in the same file")
        body, parameters = unfold(macro[2]), re.findall(r"\w+", macro[1])
        # checkpatch lets a macro stay if it has braces, or is a whole statement.
        is_fragment = body.endswith(",") and "{" not in body
        lines = []
        for comment, arguments in ITEM.findall(items):
            if comment:
                lines += [comment] if body.startswith("QNPU_") else []
            elif is_fragment:
                lines.append(substitute(body, parameters, arguments))
            else:
                lines.append(f"{row}({arguments})")
        inner = indent + "    " if before else indent
        table = "\n".join(wrap(inner, line) for line in lines)
        after = text[use.end() :]
        if before:
            table = f"{indent}{before.rstrip()}\n{table}"
        if after.startswith(" "):
            after = f"\n{indent}{after.lstrip()}"
        text = text[: use.start()] + table + after
        if is_fragment and f"({row})" not in text:
            text = text.replace(macro[0], "", 1).replace(f"#undef {row}\n", "", 1)
    return text


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", type=Path, nargs="+")
    sources = {path: path.read_text() for path in parser.parse_args().files}
    lists = {name: unfold(body) for text in sources.values() for name, body in LIST.findall(text)}
    for path, original in sources.items():
        text = LIST.sub("", original)
        for name, items in lists.items():
            text = expand(text, name, items)
        if text != original:
            path.write_text(re.sub(r"\n{3,}", "\n\n", text))


if __name__ == "__main__":
    main()
