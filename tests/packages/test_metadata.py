# SPDX-License-Identifier: MIT
"""What the packages say of their licences and their version is what the tree says."""

import re
import subprocess
from fnmatch import fnmatch

from support import BIN, ROOT

COPYRIGHT = (ROOT / "packaging/debian/copyright").read_text()
DEBIAN_NAMES = {"MIT": "MIT", "GPL-2.0-only": "GPL-2", "GPL-2.0-or-later": "GPL-2+"}


def test_debians_copy_of_the_mit_licence_has_its_very_words():
    copy = COPYRIGHT.rpartition("License: MIT\n")[2].replace("\n .\n", "\n")
    original = (ROOT / "LICENSES/MIT.txt").read_text()
    assert copy.split() == original[original.index("Permission") :].split()


def test_debian_gives_each_file_the_licence_of_its_spdx_line():
    stanzas = re.findall(r"^Files:(.*?)^Copyright:.*?^License: (\S+)", COPYRIGHT, re.M | re.S)
    search = ["git", "grep", "-Eo", "-m1", "SPDX-License-Identifier: [A-Za-z0-9.-]+"]
    for line in subprocess.check_output(search, cwd=ROOT, text=True).splitlines():
        path, _, licence = line.split(":")
        names = [name for files, name in stanzas if any(fnmatch(path, f) for f in files.split())]
        assert names[-1] == DEBIAN_NAMES[licence.strip()], path


def test_the_python_package_has_the_version_of_the_commands():
    project = (ROOT / "integrations/torch/meson.build").read_text()
    printed = subprocess.check_output([BIN / "accel-smi", "--version"], text=True)
    assert f"version: '{printed.split()[-1]}'" in project
