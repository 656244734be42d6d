#!/usr/bin/python3
# SPDX-License-Identifier: MIT
"""Print a command's completion for bash, from its --help."""

import argparse
import re
from pathlib import Path

import help_text
from help_text import Help

OPTION = re.compile(r"(?<![\w-])(--?[a-z][\w-]*)(?:[ =](\w[\w|]*))?")
CHOICES = re.compile(r"[a-z0-9]+(\|[a-z0-9]+)+")

# With no words to offer, bash falls back to the names of files.
TEMPLATE = """\
# Made from '{name} --help'.
{function}() {{
    local current=$2 previous=$3 subcommand='' words='' i

    for ((i = 1; i < COMP_CWORD; i++)); do
        [[ ${{COMP_WORDS[i]}} == -- ]] || continue
        if declare -F _command_offset >/dev/null; then
            _command_offset $((i + 1))
        elif ((i + 1 == COMP_CWORD)); then
            mapfile -t COMPREPLY < <(compgen -c -- "$current")
        fi
        return
    done
    ((COMP_CWORD == 1)) || subcommand=${{COMP_WORDS[1]}}
    case $subcommand in
{cases}
    esac
    if ((COMP_CWORD == 1)); then
        words+=' {subcommands}'
    fi
    mapfile -t COMPREPLY < <(compgen -W "$words" -- "$current")
}}
complete -o default -F {function} {name}"""


def case(pattern: str, command: Help) -> str:
    values = {"--help": ""}
    for text in command.usage + [row.term for row in command.rows()]:
        values |= dict(OPTION.findall(text))
    lines = [f"{pattern})", "    case $previous in"]
    for option, value in values.items():
        if value:
            choices = value.replace("|", " ") if CHOICES.fullmatch(value) else ""
            lines.append(f"    {option}) words='{choices}' ;;")
    lines.append(f"    *) [[ $current != -* ]] || words='{' '.join(sorted(values))}' ;;")
    return "\n".join(f"    {line}" for line in [*lines, "    esac", "    ;;"])


def script(command: Help) -> str:
    own_usage = [line for line in command.usage if not help_text.subcommands_in(line)]
    cases = [case(name, each) for name, each in command.subcommands.items()]
    cases.append(case("*", Help(command.name, own_usage, command.blocks)))
    return TEMPLATE.format(
        name=command.name,
        function="_" + command.name.replace("-", "_"),
        cases="\n".join(cases),
        subcommands=" ".join(command.subcommands),
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", type=Path)
    print(script(help_text.read(parser.parse_args().program)))


if __name__ == "__main__":
    main()
