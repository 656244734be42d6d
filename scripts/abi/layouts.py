# SPDX-License-Identifier: MIT
"""The facts of the public headers that a built program relies on, as the compiler sees them.

A fact is a line, 'NAME = VALUE', or 'NAME >= NUMBER' for what may grow.
"""

import re
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from elftools.elf.elffile import ELFFile

HEADERS = ("accel/*.h", "qnpu/*.h", "uapi/drm/*.h", "tpc/kernel_file.h")
OURS = re.compile(r"(accel|qnpu|drm_qnpu|drm_ioctl_qnpu|tpc_file)_", re.IGNORECASE)
# New fields may replace these.
SPARE = re.compile(r"(reserved|pad)\w*")
# The last name of an enum, if it counts the others.
COUNT = re.compile(r".*_(END|COUNT)")

PRINTER = r"""
#include <stdio.h>
static void integer(const char *name, unsigned long long n) { printf("%s = %#llx\n", name, n); }
static void real(const char *name, double x) { printf("%s = %a\n", name, x); }
static void string(const char *name, const char *text)
{
    printf("%s = \"", name);
    for (; *text; text++)
        printf(*text >= ' ' && *text <= '~' ? "%c" : "\\x%02x", (unsigned char)*text);
    puts("\"");
}
#define SHOW(name, x) _Generic(x, char *: string, float: real, double: real, default: integer)\
    (name, x);
"""


def value(die: Any, attribute: str) -> Any:
    found = die.attributes.get(f"DW_AT_{attribute}")
    return found and found.value


def name_of(die: Any) -> str:
    return (value(die, "name") or b"").decode()


def type_of(die: Any) -> Any:
    """The type under any typedefs and qualifiers; None for void."""
    while "DW_AT_type" in die.attributes:
        die = die.get_DIE_from_attribute("DW_AT_type")
        if die.tag not in ("DW_TAG_typedef", "DW_TAG_const_type", "DW_TAG_volatile_type"):
            return die
    return None


def describe(kind: Any) -> str:
    if kind is None:
        return "void"
    if kind.tag == "DW_TAG_array_type":
        bounds = [value(each, "upper_bound") for each in kind.iter_children()]
        lengths = "".join("[]" if bound is None else f"[{bound + 1}]" for bound in bounds)
        return describe(type_of(kind)) + lengths
    if kind.tag == "DW_TAG_pointer_type":
        return describe(type_of(kind)) + " *"
    if kind.tag == "DW_TAG_subroutine_type":
        parameters = ", ".join(describe(type_of(each)) for each in kind.iter_children())
        return f"{describe(type_of(kind))} ({parameters})"
    return name_of(kind) or "anonymous"


def members(prefix: str, record: Any, start: int) -> Iterator[str]:
    for member in record.iter_children():
        name, kind = name_of(member), type_of(member)
        offset = start + (value(member, "data_member_location") or 0)
        if kind.tag in ("DW_TAG_structure_type", "DW_TAG_union_type") and not name_of(kind):
            yield from members(f"{prefix}.{name}" if name else prefix, kind, offset)
        elif bits := value(member, "bit_size"):
            yield f"{prefix}.{name} = {bits} bits at {8 * start + value(member, 'data_bit_offset')}"
        elif not SPARE.fullmatch(name):
            yield f"{prefix}.{name} = {describe(kind)} at {offset}"


def may_grow(record: Any) -> bool:
    """A struct may grow if callers pass its size. The chip's structs have fixed sizes."""
    first = name_of(next(record.iter_children()))
    return first == "struct_size" or name_of(record).startswith("drm_qnpu_")


def types(program: Path) -> Iterator[str]:
    with program.open("rb") as file:
        for die in next(ELFFile(file).get_dwarf_info().iter_CUs()).get_top_DIE().iter_children():
            if die.tag == "DW_TAG_enumeration_type":
                names = [each for each in die.iter_children() if OURS.match(name_of(each))]
                for each in names:
                    counts = each is names[-1] and COUNT.fullmatch(name_of(each))
                    yield f"{name_of(each)} {'>=' if counts else '='} {value(each, 'const_value')}"
            elif OURS.match(name_of(die)) and value(die, "byte_size") and die.has_children:
                relation = ">=" if may_grow(die) else "="
                yield f"sizeof({name_of(die)}) {relation} {value(die, 'byte_size')}"
                yield from members(name_of(die), die, 0)


def constants(definitions: str) -> Iterator[tuple[str, str]]:
    """The name of each macro that has a value, and an expression for it."""
    for name, parameters, body in re.findall(r"^#define (\w+)(\(.*?\))? (.+)", definitions, re.M):
        if not OURS.match(name) or "##" in body or parameters == "(X)":
            continue
        if parameters:
            for base in (0, 2):
                arguments = range(base, base + parameters.count(",") + 1)
                call = f"{name}({','.join(map(str, arguments))})"
                yield call, call
        else:
            yield name, name


def ioctls(names: list[str]) -> Iterator[tuple[str, str]]:
    """DRM ignores the size in an ioctl's number, which is how a struct can grow."""
    for name in names:
        yield name, f"{name} & ~IOCSIZE_MASK"


def facts(include: Path) -> list[str]:
    headers = [path for pattern in HEADERS for path in sorted(include.glob(pattern))]
    source = "".join(f'#include "{path}"\n' for path in headers)
    libdrm = subprocess.check_output(["pkg-config", "--cflags", "libdrm"], text=True).split()
    compiler = ["gcc", "-std=gnu11", f"-I{include}", f"-I{include}/uapi", *libdrm, "-xc", "-"]
    definitions = subprocess.check_output([*compiler, "-E", "-dM"], input=source, text=True)
    expanded = subprocess.check_output([*compiler, "-E"], input=source, text=True)
    shown = dict(constants(definitions))
    shown |= ioctls(re.findall(r"\bDRM_IOCTL_QNPU_\w+", definitions + expanded))
    calls = "\n".join(f'SHOW("{name}", {expression})' for name, expression in shown.items())
    with tempfile.TemporaryDirectory() as folder:
        program = Path(folder, "constants")
        subprocess.run(
            [*compiler, "-g", "-fno-eliminate-unused-debug-types", "-o", program],
            input=f"{source}{PRINTER}int main(void) {{\n{calls}\n}}\n",
            text=True,
            check=True,
        )
        values = subprocess.check_output([program], text=True).splitlines()
        structure = [fact for fact in types(program) if fact.split()[0] not in shown]
        return structure + sorted(values)


def differences(recorded: list[str], current: list[str]) -> Iterator[str]:
    now = {name: actual for name, _, actual in (fact.split(" ", 2) for fact in current)}
    for name, relation, wanted in (fact.split(" ", 2) for fact in recorded):
        if name not in now:
            yield f"{name} is gone"
        elif int(now[name]) < int(wanted) if relation == ">=" else now[name] != wanted:
            yield f"{name} was {wanted}, and is {now[name]}"
