# SPDX-License-Identifier: MIT
"""Writes the module in which cffi describes libaccel's functions, structs, enums and constants.

generate_abi.py COMPILER INCLUDE_FOLDER OUTPUT
"""

import re
import subprocess
import sys

import cffi

HEADER = '#include "accel/accel.h"\n'
# The name of each macro that stands for a number.
CONSTANT = re.compile(r'^#define (ACCEL_\w+) +[^"\s]', re.MULTILINE)
# The preprocessor writes this line before the text of each file.
MARKER = re.compile(r'^# \d+ "(.*)".*\n', re.MULTILINE)


def main(compiler: str, include: str, output: str) -> None:
    def preprocess(source: str, *flags: str) -> str:
        command = [compiler, "-E", f"-I{include}", *flags, "-xc", "-"]
        return subprocess.check_output(command, input=source, text=True)

    # cffi cannot evaluate a macro, but it can evaluate an enumerator. The @ keeps the preprocessor
    # from expanding the enumerator's own name, and is removed below.
    names = CONSTANT.findall(preprocess(HEADER, "-dM"))
    enums = "".join(f"enum {{ ACCEL@{name[5:]} = {name} }};\n" for name in sorted(names))
    _, *parts = MARKER.split(preprocess(HEADER + enums))
    declarations = "".join(
        text
        for path, text in zip(parts[::2], parts[1::2], strict=True)
        if path == "<stdin>" or path.startswith(f"{include}/accel/")
    )
    ffi = cffi.FFI()
    ffi.cdef(declarations.replace("ACCEL@", "ACCEL") + "void free(void *);")
    ffi.set_source("qnpu_torch._abi", None)
    ffi.emit_python_code(output)


if __name__ == "__main__":
    main(*sys.argv[1:])
